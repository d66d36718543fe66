"""Previews for a caller who may not read Helm's records or ask for dry runs.

The cluster's HelmRelease is rendered as well, and the two renderings are compared. Both see only
what the caller can, so what is withheld is missing on both sides and makes no difference.
"""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import replace

from helmrunner.api.helmrelease import HelmRelease, ValuesReference
from helmrunner.api.resources import SECRET, Key, Object
from helmrunner.compare import compliance, generated, masking, unified
from helmrunner.compare.compliance import Review, Verdict
from helmrunner.compare.diff import ReleaseDiff, as_applied
from helmrunner.compare.projects import Projects
from helmrunner.compare.render import Choice, Plan, PreviewError, Renderer
from helmrunner.compare.unified import Action, ObjectDiff
from helmrunner.helm import objects
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.preview import Manifests
from helmrunner.kube.client import KubeClient
from helmrunner.kube.errors import Forbidden
from helmrunner.operations.preview import Rendering
from helmrunner.release import annotations, compose, folder_chart, manifest
from helmrunner.release.manifest import ObjectId
from helmrunner.server.upload_view import CallersView
from helmrunner.sources.lookup import LayeredLookup, StaticLookup


class Limited:
    """`before` and `after` have no clusters, and read the cluster's objects and the upload's."""

    def __init__(
        self, before: Renderer, after: Renderer, kube: KubeClient, projects: Projects
    ) -> None:
        self._before = before
        self._after = after
        self._projects = projects
        self._cluster = Cluster(kube)
        self._clusters = CallersView(self._cluster)
        self._review = Review(replace(after, clusters=self._clusters), projects)

    async def render(
        self, release: HelmRelease, choice: Choice, *, hooks: bool, crds: bool
    ) -> Rendering:
        renderer, withheld = await self._renderer(self._after, release)
        found = await renderer.render(release, choice)
        rendering = Rendering.of(release.key, found, hooks=hooks, crds=crds)
        return replace(rendering, warnings=_remarks(withheld))

    async def diff(
        self, release: HelmRelease, live: HelmRelease | None, choice: Choice
    ) -> ReleaseDiff:
        try:
            return await self._diff(release, live, choice)
        except PreviewError as error:
            verdict = await self._review.of_spec(release)
            return ReleaseDiff(release.key, errors=(str(error),), violations=verdict.violations)

    async def _diff(
        self, release: HelmRelease, live: HelmRelease | None, choice: Choice
    ) -> ReleaseDiff:
        renderer, withheld = await self._renderer(self._after, release)
        running = live if live and live.status.history else None
        async with renderer.plan(as_applied(release, live), choice) as plan:
            first = await plan.preview.render()
            if running and not plan.replacement:
                plan, first = _as_upgrade(plan, first)
            verdict = await self._verdict(plan, choice, first)
            old, was_withheld, secrets = await self._current(running)
            secrets |= plan.preview.values.secrets
            stored = old.objects if old else []
            wanted, fresh = await _without_generated(plan, first.objects, stored)
            before = await self._placed(stored, (running or release).target_namespace)
            after = await self._placed(wanted, release.target_namespace)
            crds = _definitions(first, None if plan.replacement else old)
        diffs = await asyncio.to_thread(unified.between, crds[0] + before, crds[1] + after, secrets)
        if annotations.folder(release) is not None:
            diffs = _keeping_precious(diffs, before)
        warnings, errors = _remarks(withheld) + verdict.warnings, verdict.errors
        if plan.replacement:
            warnings += (f"the {plan.replacement} changes, so the release is installed again",)
        if running and withheld != was_withheld:
            errors += ("the change concerns values from a Secret that you may not read",)
        return ReleaseDiff(
            release.key,
            tuple(diffs),
            tuple(masking.mask_text(text, secrets) for text in fresh),
            warnings,
            errors,
            reinstalled=bool(plan.replacement),
            wanted=frozenset(ObjectId.of(obj).unversioned for obj in after),
            violations=compliance.masked(verdict.violations, secrets),
        )

    async def _verdict(self, plan: Plan, choice: Choice, rendered: Manifests) -> Verdict:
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
    ) -> tuple[Manifests | None, list[ValuesReference], frozenset[str]]:
        if live is None:
            return None, [], frozenset()
        renderer, withheld = await self._renderer(self._before, live)
        try:
            async with renderer.plan(live, Choice()) as plan:
                return await plan.preview.render(), withheld, plan.preview.values.secrets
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
                stand_ins.setdefault(key, {})[entry] = masking.MASK if reference.target_path else ""
        secrets = StaticLookup(
            {"kind": SECRET.kind, "metadata": key._asdict(), "stringData": data}
            for key, data in stand_ins.items()
        )
        lookup = LayeredLookup(secrets, renderer.lookup)
        clusters = None if release.spec.kube_config else self._clusters
        return replace(renderer, lookup=lookup, clusters=clusters, from_scratch=True), withheld

    async def _placed(self, rendered: Sequence[Object], namespace: str) -> list[Object]:
        placed = []
        for each in await objects.locate(self._cluster, rendered, namespace):
            metadata = manifest.metadata_of(each.body) | {"namespace": each.id.namespace}
            if not each.id.namespace:
                del metadata["namespace"]
            placed.append(each.body | {"metadata": metadata})
        return placed


async def _without_generated(
    plan: Plan, wanted: list[Object], stored: list[Object]
) -> tuple[list[Object], list[str]]:
    if not stored or wanted == stored:
        return wanted, []
    await asyncio.sleep(1 - time.time() % 1)  # So that a timestamp is another too.
    second = (await plan.preview.render()).objects
    fresh = await asyncio.to_thread(generated.paths, wanted, second)
    wanted = await asyncio.to_thread(generated.carry_over, wanted, second, stored)
    return wanted, [f"{id_}: {', '.join(pointers)}" for id_, pointers in fresh]


def _as_upgrade(plan: Plan, rendered: Manifests) -> tuple[Plan, Manifests]:
    """It was rendered as an install, but an upgrade has its own CRD policy and no namespace."""
    release, default = plan.preview.release, plan.preview.facilities.default_upgrade_crds
    install = release.spec.install.model_copy(update={"create_namespace": False})
    release = release.replace(spec=release.spec.replace(install=install))
    return (
        replace(plan, preview=replace(plan.preview, release=release)),
        replace(rendered, crd_policy=release.spec.upgrade.crds or default),
    )


def _definitions(new: Manifests, old: Manifests | None) -> tuple[list[Object], list[Object]]:
    """Those of `crds/` that the policy would write: as they were, and as they will be."""
    policy = new.crd_policy
    known = {ObjectId.of(crd): crd for crd in (old.crds if old else ())}
    passed_over = {*map(ObjectId.of, new.objects), *(known if policy == "Create" else ())}
    written = [c for c in new.crds if policy != "Skip" and ObjectId.of(c) not in passed_over]
    return [known[id_] for id_ in map(ObjectId.of, written) if id_ in known], written


def _keeping_precious(diffs: list[ObjectDiff], before: list[Object]) -> list[ObjectDiff]:
    free = {ObjectId.of(obj) for obj in before if folder_chart.may_be_pruned(obj)}
    note = f'it is pruned only with the annotation {annotations.PRUNE}: "true"'
    return [
        ObjectDiff(each.id, Action.KEEP, note=note)
        if each.action is Action.PRUNE and folder_chart.is_precious(each.id) and each.id not in free
        else each
        for each in diffs
    ]


def _remarks(withheld: Sequence[ValuesReference]) -> tuple[str, ...]:
    names = dict.fromkeys(each.name for each in withheld)
    return tuple(f"the values of Secret '{n}' are left out, as you may not read it" for n in names)
