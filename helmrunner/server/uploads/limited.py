"""Previews for a caller who may not read Helm's records or ask for dry runs.

The baseline is a render of the cluster's HelmRelease. Both renders see only what the caller can,
so a Secret that the caller may not read is missing on both sides and makes no difference.
"""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from typing import Any

from helmrunner.api.helmrelease import HelmRelease, ValuesReference
from helmrunner.api.resources import SECRET, Key, Object
from helmrunner.compare import unified
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.clusters import AccessError, AccessPolicy, Clusters
from helmrunner.helm.dry_run.render import RenderedManifests
from helmrunner.kube.client import Exchange, KubeClient
from helmrunner.kube.errors import Forbidden
from helmrunner.masking import passwords
from helmrunner.masking.masker import MASK, Masker
from helmrunner.operations.preview.run import Rendering
from helmrunner.preview import diff, secret_lookups
from helmrunner.preview.diff import DiffBaseline, ReleaseDiff, as_applied, with_namespaces
from helmrunner.preview.findings import values as lost_values
from helmrunner.preview.findings.review import Review, inputs_of
from helmrunner.preview.project_checks import PreviewProjectChecks, ProjectFindings
from helmrunner.preview.render import ChartChoice, PreviewError, Renderer, RenderPlan
from helmrunner.projects.reader import ProjectReader
from helmrunner.release.objects.keep_policy import why_kept
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.values import compose
from helmrunner.server.auth.refusal import Refusal
from helmrunner.sources.lookup import LayeredLookup, StaticLookup


class _BaselineError(PreviewError):
    """The cluster's own HelmRelease does not render, which says nothing of the upload."""


class LimitedPreviewer:
    """`before` reads the cluster's sources and `after` the upload's. Neither has clusters."""

    def __init__(
        self, before: Renderer, after: Renderer, kube: KubeClient, projects: ProjectReader
    ) -> None:
        self._before = before
        self._after = after
        self._projects = projects
        self._cluster = Cluster(kube)
        self._clusters = CallerClusters(self._cluster)
        self._checks = PreviewProjectChecks(replace(after, clusters=self._clusters), projects)

    async def render(
        self, release: HelmRelease, choice: ChartChoice, *, hooks: bool, crds: bool
    ) -> Rendering:
        renderer, unreadable = await self._renderer(self._after, release)
        found = await renderer.render(release, choice)
        rendering = Rendering.of(release.key, found, hooks=hooks, crds=crds)
        return replace(rendering, warnings=_warnings(unreadable))

    async def diff(
        self, release: HelmRelease, live: HelmRelease | None, choice: ChartChoice
    ) -> ReleaseDiff:
        try:
            return await self._diff(release, live, choice)
        except _BaselineError as error:
            return replace(await diff.failed(release, error, self._checks), findings=())
        except PreviewError as error:
            return await diff.failed(release, error, self._checks)

    async def _diff(
        self, release: HelmRelease, live: HelmRelease | None, choice: ChartChoice
    ) -> ReleaseDiff:
        renderer, unreadable = await self._renderer(self._after, release)
        running = live if live and live.status.history else None
        async with renderer.plan(as_applied(release, live), choice) as plan:
            new, own = await secret_lookups.render(plan.preview)
            if running and not plan.replacement:
                plan, new = _as_upgrade(plan, new)
            found = await self._check_projects(plan, choice, new)
            old, was_unreadable, secrets, inputs = await self._current(running)
            warnings, errors = _warnings(unreadable) + found.warnings, found.errors
            review = Review(plan.preview.release, "install", plan.replacement or "", running)
            if plan.replacement:
                warnings += (review.add_reinstall(),)
            if running and unreadable != was_unreadable:
                errors += ("the change concerns values from a Secret that you may not read",)
            namespace = (running or release).target_namespace
            old_objects, old_hooks = (old.objects, old.hooks) if old else (None, [])
            before = await with_namespaces(self._cluster, old_objects or [], namespace)
            old_crds, crds = _crds(new, None if plan.replacement else old)
            if running and not plan.replacement:
                same = inputs == inputs_of(plan.preview)
                review.action = "" if same else "upgrade"
            if running and review.action:
                base = functools.partial(self._plan_of, running)
                review.found += await lost_values.lost_since_base(base, plan, new)

            async def compare(desired: list[Object], hooks: list[Object]) -> diff.Compared:
                after = await with_namespaces(self._cluster, desired, release.target_namespace)
                every, values = [*before, *after, *hooks], plan.preview.values
                masker = Masker.of(release, values, objects=every, secrets=secrets | own)
                sides = old_crds + before, crds + after
                diffs = await asyncio.to_thread(unified.between, *sides, masker)
                if diffs and not review.action:
                    review.action = "upgrade"
                await asyncio.to_thread(
                    review.add_crds, old.crds if old else (), new, new.crd_policy
                )
                await asyncio.to_thread(review.add_manifests, before, after)
                kept = {ObjectId.of(obj): why_kept(obj, None, folder=plan.folder) for obj in before}
                return ReleaseDiff(
                    release.key,
                    tuple(each.kept(kept.get(each.id, "")) for each in diffs),
                    warnings=warnings,
                    errors=errors,
                    wanted=frozenset(ObjectId.of(obj).unversioned for obj in after),
                    violations=found.violations,
                ), masker

            baseline = DiffBaseline(
                old_objects, old_hooks, namespace, compare, review, looked_up=False
            )
            return await diff.assemble(self._cluster, plan, new, baseline)

    async def _check_projects(
        self, plan: RenderPlan, choice: ChartChoice, rendered: RenderedManifests
    ) -> ProjectFindings:
        release = plan.preview.release
        if plan.preview.cluster:
            return await self._checks.of_plan(plan, choice, rendered)
        found = await self._checks.of_spec(release)
        if await self._projects.of(release.metadata.namespace):
            warning = "without its kubeConfig, only its sources were checked against the projects"
            return replace(found, warnings=(*found.warnings, warning))
        return found

    async def _current(
        self, live: HelmRelease | None
    ) -> tuple[RenderedManifests | None, list[ValuesReference], frozenset[str], object]:
        if live is None:
            return None, [], frozenset(), None
        renderer, unreadable = await self._renderer(self._before, live)
        try:
            async with renderer.plan(live, ChartChoice()) as plan:
                found, own = await secret_lookups.render(plan.preview)
                values = plan.preview.values
                credentials = await asyncio.to_thread(list, passwords.in_values(values.data))
                secrets = own | values.secrets | {text for _, text in credentials}
                return found, unreadable, secrets, inputs_of(plan.preview)
        except PreviewError as error:
            raise _BaselineError(f"cannot render what the cluster has now: {error}") from None

    @contextlib.asynccontextmanager
    async def _plan_of(self, live: HelmRelease) -> AsyncIterator[RenderPlan]:
        renderer, _ = await self._renderer(self._before, live)
        async with renderer.plan(live, ChartChoice()) as plan:
            yield plan

    async def _renderer(
        self, renderer: Renderer, release: HelmRelease
    ) -> tuple[Renderer, list[ValuesReference]]:
        """The renderer with placeholders for unreadable Secrets, and the references to those."""
        unreadable, placeholders = [], dict[Key, dict[str, str]]()
        for reference in (each for each in release.spec.values_from if each.kind == SECRET.kind):
            key = Key(release.metadata.namespace, reference.name)
            try:
                await renderer.lookup.config(SECRET, key)
            except Forbidden:
                unreadable.append(reference)
                entry = reference.values_key or compose.DEFAULT_KEY
                placeholders.setdefault(key, {})[entry] = MASK if reference.target_path else ""
        secrets = StaticLookup(
            {"kind": SECRET.kind, "metadata": key._asdict(), "stringData": data}
            for key, data in placeholders.items()
        )
        lookup = LayeredLookup(secrets, renderer.lookup)
        clusters = None if release.spec.kube_config else self._clusters
        return replace(renderer, lookup=lookup, clusters=clusters, from_scratch=True), unreadable


def _as_upgrade(
    plan: RenderPlan, rendered: RenderedManifests
) -> tuple[RenderPlan, RenderedManifests]:
    """Turns an install into an upgrade, which has its own CRD policy and creates no namespace."""
    release, default = plan.preview.release, plan.preview.context.default_upgrade_crds
    install = release.spec.install.model_copy(update={"create_namespace": False})
    release = release.replace(spec=release.spec.replace(install=install))
    plan = replace(plan, preview=replace(plan.preview, release=release))
    return plan, replace(rendered, crd_policy=release.spec.upgrade.crds or default)


def _crds(
    new: RenderedManifests, old: RenderedManifests | None
) -> tuple[list[Object], list[Object]]:
    """The CRDs of `crds/` that the policy would write: as they were, and as they will be."""
    policy = new.crd_policy
    known = {ObjectId.of(crd): crd for crd in (old.crds if old else ())}
    skipped = {*map(ObjectId.of, new.objects), *(known if policy == "Create" else ())}
    written = [c for c in new.crds if policy != "Skip" and ObjectId.of(c) not in skipped]
    return [known[id_] for id_ in map(ObjectId.of, written) if id_ in known], written


def _warnings(unreadable: Sequence[ValuesReference]) -> tuple[str, ...]:
    names = dict.fromkeys(each.name for each in unreadable)
    return tuple(f"the values of Secret '{n}' are left out, as you may not read it" for n in names)


class CallerClusters(Clusters):
    """Reads as the caller, not the release's identity, so `lookup` finds only what they can."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster.kube, AccessPolicy())
        self._caller = cluster

    @contextlib.asynccontextmanager
    async def of(self, release: HelmRelease) -> AsyncIterator[Cluster]:
        if release.spec.kube_config:
            raise AccessError("no other cluster is asked")
        yield replace(self._caller, kube=self._caller.kube.intercepted(_forbidden_as_not_found))


@contextlib.asynccontextmanager
async def _forbidden_as_not_found(
    _method: str, _target: str, exchange: Exchange
) -> AsyncIterator[Any]:
    """Replaces a 403 with a 404, because Helm gives up at a 403."""
    async with exchange as response:
        yield Refusal.not_found() if response.status == 403 else response
