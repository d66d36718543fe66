"""Previews for a caller who may not read Helm's records or ask for dry runs.

The cluster's HelmRelease is rendered as well, and the two renderings are compared. Both see only
what the caller can, so what is withheld is missing on both sides and makes no difference.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from helmrunner.api.helmrelease import HelmRelease, ValuesReference
from helmrunner.api.resources import SECRET, Key, Object
from helmrunner.compare import unified
from helmrunner.compare.unified import DiffAction, ObjectDiff
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.dry_run.render import RenderedManifests
from helmrunner.kube.client import KubeClient
from helmrunner.kube.errors import Forbidden
from helmrunner.masking import passwords
from helmrunner.masking.masker import MASK, Masker
from helmrunner.operations.preview.run import Rendering
from helmrunner.preview import hooks as hook_changes
from helmrunner.preview import secret_lookups
from helmrunner.preview.diff import ReleaseDiff, as_applied, with_namespaces
from helmrunner.preview.project_checks import PreviewProjectChecks, ProjectFindings
from helmrunner.preview.render import ChartChoice, PreviewError, Renderer, RenderPlan
from helmrunner.preview.second_render import RandomValueFilter
from helmrunner.projects import checks
from helmrunner.projects.reader import ProjectReader
from helmrunner.release import annotations
from helmrunner.release.objects import keep_policy
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.values import compose
from helmrunner.server.uploads.caller_cluster import CallerClusters
from helmrunner.sources.lookup import LayeredLookup, StaticLookup


class LimitedPreviewer:
    """`before` and `after` have no clusters, and read the cluster's objects and the upload's."""

    def __init__(
        self, before: Renderer, after: Renderer, kube: KubeClient, projects: ProjectReader
    ) -> None:
        self._before = before
        self._after = after
        self._projects = projects
        self._cluster = Cluster(kube)
        self._clusters = CallerClusters(self._cluster)
        self._review = PreviewProjectChecks(replace(after, clusters=self._clusters), projects)

    async def render(
        self, release: HelmRelease, choice: ChartChoice, *, hooks: bool, crds: bool
    ) -> Rendering:
        renderer, withheld = await self._renderer(self._after, release)
        found = await renderer.render(release, choice)
        rendering = Rendering.of(release.key, found, hooks=hooks, crds=crds)
        return replace(rendering, warnings=_remarks(withheld))

    async def diff(
        self, release: HelmRelease, live: HelmRelease | None, choice: ChartChoice
    ) -> ReleaseDiff:
        try:
            return await self._diff(release, live, choice)
        except PreviewError as error:
            verdict = await self._review.of_spec(release)
            return ReleaseDiff(release.key, errors=(str(error),), violations=verdict.violations)

    async def _diff(
        self, release: HelmRelease, live: HelmRelease | None, choice: ChartChoice
    ) -> ReleaseDiff:
        renderer, withheld = await self._renderer(self._after, release)
        running = live if live and live.status.history else None
        async with renderer.plan(as_applied(release, live), choice) as plan:
            first, own = await secret_lookups.render(plan.preview)
            if running and not plan.replacement:
                plan, first = _as_upgrade(plan, first)
            verdict = await self._verdict(plan, choice, first)
            old, was_withheld, secrets = await self._current(running)
            steadying = RandomValueFilter(plan.preview, first)
            wanted = await steadying.objects(old.objects) if old else first.objects
            stored, old_hooks = (old.objects, old.hooks) if old else ([], [])
            was, now = (running or release).target_namespace, release.target_namespace
            before = await with_namespaces(self._cluster, stored, was)
            after = await with_namespaces(self._cluster, wanted, now)
            hooks_before = await with_namespaces(self._cluster, old_hooks, was)
            hooks_after = await with_namespaces(
                self._cluster, await steadying.hooks(old_hooks), now
            )
            crds = _definitions(first, None if plan.replacement else old)
        masker = Masker.of(
            release,
            plan.preview.values,
            objects=[*before, *after, *hooks_before, *hooks_after],
            secrets=secrets | own,
        )
        diffs = await asyncio.to_thread(unified.between, crds[0] + before, crds[1] + after, masker)
        folder = None
        if annotations.folder(release) is not None:
            folder = keep_policy.Folder.of(release, replacing=bool(plan.replacement))
        diffs = _with_kept(diffs, before, folder)
        diffs += await asyncio.to_thread(hook_changes.between, hooks_before, hooks_after, masker)
        warnings, errors = _remarks(withheld) + verdict.warnings, verdict.errors
        if plan.replacement:
            warnings += (f"the {plan.replacement} changes, so the release is installed again",)
        if running and withheld != was_withheld:
            errors += ("the change concerns values from a Secret that you may not read",)
        return ReleaseDiff(
            release.key,
            tuple(diffs),
            await asyncio.to_thread(tuple, map(masker.field, steadying.generated)),
            warnings,
            errors,
            reinstalled=bool(plan.replacement),
            wanted=frozenset(ObjectId.of(obj).unversioned for obj in after),
            violations=await asyncio.to_thread(checks.masked, verdict.violations, masker),
        )

    async def _verdict(
        self, plan: RenderPlan, choice: ChartChoice, rendered: RenderedManifests
    ) -> ProjectFindings:
        release = plan.preview.release
        if plan.preview.cluster:
            return await self._review.of_plan(plan, choice, rendered)
        verdict = await self._review.of_spec(release)
        if await self._projects.of(release.metadata.namespace):
            remark = "without its kubeConfig, only its sources were held to the projects' rules"
            return replace(verdict, warnings=(*verdict.warnings, remark))
        return verdict

    async def _current(
        self, live: HelmRelease | None
    ) -> tuple[RenderedManifests | None, list[ValuesReference], frozenset[str]]:
        if live is None:
            return None, [], frozenset()
        renderer, withheld = await self._renderer(self._before, live)
        try:
            async with renderer.plan(live, ChartChoice()) as plan:
                found, own = await secret_lookups.render(plan.preview)
                values = plan.preview.values
                credentials = await asyncio.to_thread(list, passwords.in_values(values.data))
                return found, withheld, own | values.secrets | {text for _, text in credentials}
        except PreviewError as error:
            raise PreviewError(f"cannot render what the cluster has now: {error}") from None

    async def _renderer(
        self, renderer: Renderer, release: HelmRelease
    ) -> tuple[Renderer, list[ValuesReference]]:
        """With stand-ins for the Secrets that the caller may not read."""
        withheld, stand_ins = [], dict[Key, dict[str, str]]()
        for reference in (each for each in release.spec.values_from if each.kind == SECRET.kind):
            key = Key(release.metadata.namespace, reference.name)
            try:
                await renderer.lookup.config(SECRET, key)
            except Forbidden:
                withheld.append(reference)
                entry = reference.values_key or compose.DEFAULT_KEY
                stand_ins.setdefault(key, {})[entry] = MASK if reference.target_path else ""
        secrets = StaticLookup(
            {"kind": SECRET.kind, "metadata": key._asdict(), "stringData": data}
            for key, data in stand_ins.items()
        )
        lookup = LayeredLookup(secrets, renderer.lookup)
        clusters = None if release.spec.kube_config else self._clusters
        return replace(renderer, lookup=lookup, clusters=clusters, from_scratch=True), withheld


def _as_upgrade(
    plan: RenderPlan, rendered: RenderedManifests
) -> tuple[RenderPlan, RenderedManifests]:
    """It was rendered as an install, but an upgrade has its own CRD policy and no namespace."""
    release, default = plan.preview.release, plan.preview.context.default_upgrade_crds
    install = release.spec.install.model_copy(update={"create_namespace": False})
    release = release.replace(spec=release.spec.replace(install=install))
    return (
        replace(plan, preview=replace(plan.preview, release=release)),
        replace(rendered, crd_policy=release.spec.upgrade.crds or default),
    )


def _definitions(
    new: RenderedManifests, old: RenderedManifests | None
) -> tuple[list[Object], list[Object]]:
    """Those of `crds/` that the policy would write: as they were, and as they will be."""
    policy = new.crd_policy
    known = {ObjectId.of(crd): crd for crd in (old.crds if old else ())}
    passed_over = {*map(ObjectId.of, new.objects), *(known if policy == "Create" else ())}
    written = [c for c in new.crds if policy != "Skip" and ObjectId.of(c) not in passed_over]
    return [known[id_] for id_ in map(ObjectId.of, written) if id_ in known], written


def _with_kept(
    diffs: list[ObjectDiff], before: list[Object], folder: keep_policy.Folder | None
) -> list[ObjectDiff]:
    reasons = {ObjectId.of(obj): keep_policy.why_kept(obj, None, folder=folder) for obj in before}
    return [
        ObjectDiff(each.id, DiffAction.KEEP, note=why)
        if each.action is DiffAction.PRUNE and (why := reasons.get(each.id))
        else each
        for each in diffs
    ]


def _remarks(withheld: Sequence[ValuesReference]) -> tuple[str, ...]:
    names = dict.fromkeys(each.name for each in withheld)
    return tuple(f"the values of Secret '{n}' are left out, as you may not read it" for n in names)
