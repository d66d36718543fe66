"""What would change in the cluster if HelmReleases were released as they are given."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key, Object
from helmrunner.compare.unified import DiffAction, ObjectDiff
from helmrunner.helm import objects as locating
from helmrunner.helm.cluster import Cluster
from helmrunner.masking import passwords
from helmrunner.preview import hooks, secret_lookups
from helmrunner.preview import next_change as outlooks
from helmrunner.preview.changes import ObjectChanges
from helmrunner.preview.next_change import NextChange
from helmrunner.preview.project_checks import PreviewProjectChecks
from helmrunner.preview.render import (
    ChartChoice,
    PreviewError,
    Renderer,
    RenderPlan,
    fetches_nothing,
)
from helmrunner.preview.second_render import RandomValueFilter
from helmrunner.projects import checks
from helmrunner.projects.reader import ProjectReader
from helmrunner.release import annotations, record, requests
from helmrunner.release.objects import manifest
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.projects import Violation
from helmrunner.release.record import Record

StoredSecrets = Callable[[HelmRelease, Sequence[Record]], Awaitable[frozenset[str]]]
"""Which of the stored revisions' values may have come from a Secret."""


@dataclass(frozen=True)
class Baseline:
    """What tells whose record the hooks were compared with."""

    owner: Key | None
    objects: frozenset[ObjectId] = field(repr=False)


@dataclass(frozen=True)
class ReleaseDiff:
    """All of it is safe to show."""

    key: Key
    objects: tuple[ObjectDiff, ...] = ()
    generated: tuple[str, ...] = ()
    """The fields that the chart makes up afresh each time, which count as no difference."""
    warnings: tuple[str, ...] = ()
    errors: tuple[str, ...] = ()
    """Why the comparison is incomplete."""
    reinstalled: bool = False
    wanted: frozenset[ObjectId] = field(default=frozenset(), repr=False)
    violations: tuple[Violation, ...] = ()
    """Why the release's projects will keep the controller from making these changes."""
    baseline: Baseline | None = None
    change: str = ""
    """The id of the inputs that were compared. Empty unless a sync could release them."""

    @property
    def differs(self) -> bool:
        return bool(self.objects) or self.reinstalled

    @property
    def out_of_sync(self) -> bool:
        return any(not each.hook for each in self.objects) or self.reinstalled

    def dump(self) -> Object:
        return {
            **self.key._asdict(),
            "differs": self.differs,
            "change": self.change,
            "objects": [each.dump() for each in self.objects],
            "generated": list(self.generated),
            "warnings": list(self.warnings),
            "errors": list(self.errors),
            "reinstalled": self.reinstalled,
            "violations": [each.dump() for each in self.violations],
        }


@dataclass(frozen=True)
class Differ:
    """The renderer must have `clusters`. An error about one release is in that one's result."""

    renderer: Renderer
    stored_secrets: StoredSecrets
    projects: ProjectReader | None = None
    """By default they are read with the renderer's own rights."""

    async def of(
        self, release: HelmRelease, live: HelmRelease | None, choice: ChartChoice
    ) -> ReleaseDiff:
        """`live` is the HelmRelease as the cluster has it, which may be `release` itself."""
        release = as_applied(release, live)
        try:
            async with self.renderer.plan(
                release, choice, as_fetched=fetches_nothing(release)
            ) as plan:
                outlook = await outlooks.of(plan, release, live, choice)
                return await self._compare(plan, live, choice, outlook)
        except PreviewError as error:
            verdict = await self._review.of_spec(release)
            return ReleaseDiff(release.key, errors=(str(error),), violations=verdict.violations)

    @property
    def _review(self) -> PreviewProjectChecks:
        return PreviewProjectChecks(self.renderer, self.projects)

    async def _compare(
        self, plan: RenderPlan, live: HelmRelease | None, choice: ChartChoice, outlook: NextChange
    ) -> ReleaseDiff:
        preview, current = plan.preview, plan.current
        assert preview.cluster is not None
        secrets = preview.values.secrets
        if plan.records:
            secrets |= await self.stored_secrets(live or preview.release, plan.records)
        stored, old_hooks = await asyncio.to_thread(_contents, current)
        first, own = await secret_lookups.render(preview)
        secrets |= own | await asyncio.to_thread(passwords.of, stored + old_hooks)
        steadying = RandomValueFilter(preview, first)
        wanted = await steadying.objects(stored)
        changes = ObjectChanges(preview.cluster, plan, secrets)
        settled = outlook.settled
        verdict = await self._review.of_plan(plan, choice, None if settled else first)
        if settled:
            wanted = stored  # There will be no upgrade, whatever one would render.
        else:
            await changes.prepare(first)
        await changes.compare(wanted, stored)
        masker, diffs = changes.masker, changes.diffs
        if not settled:
            namespace = current.namespace if current else ""
            before = await with_namespaces(preview.cluster, old_hooks, namespace)
            after = await steadying.hooks(old_hooks)
            after = await with_namespaces(preview.cluster, after, preview.release.target_namespace)
            diffs += await asyncio.to_thread(hooks.between, before, after, masker)

        async def masked(texts: Sequence[str]) -> tuple[str, ...]:
            return await asyncio.to_thread(tuple, map(masker.field, texts))

        return ReleaseDiff(
            preview.release.key,
            tuple(diffs),
            await masked(steadying.generated),
            await masked(
                [*_remarks(plan, live), *outlook.remarks, *changes.warnings, *verdict.warnings]
            ),
            await masked([*changes.errors, *verdict.errors]),
            reinstalled=bool(plan.replacement),
            wanted=frozenset(changes.wanted),
            violations=await asyncio.to_thread(checks.masked, verdict.violations, masker),
            baseline=Baseline(current.owner, frozenset(changes.stored)) if current else None,
            change=outlook.change,
        )


def as_applied(release: HelmRelease, live: HelmRelease | None) -> HelmRelease:
    """A HelmRelease from a file, with the status that it would have once applied."""
    return release.replace(status=live.status) if live else release


def across_releases(
    diffs: Sequence[ReleaseDiff], releases: Sequence[HelmRelease]
) -> list[ReleaseDiff]:
    """Adds what shows only across releases: objects that two of them want, and ones that move."""
    parents = {each.key for each in releases if annotations.folder(each) is not None}
    clusters = {
        e.key: e.spec.kube_config and (e.key.namespace, e.spec.kube_config) for e in releases
    }
    result = []
    for diff in diffs:
        others = [d for d in diffs if d is not diff and clusters[d.key] == clusters[diff.key]]
        shared = [
            f"{each.id} is also rendered by HelmRelease {other.key}"
            for each in diff.objects
            for other in others
            if not each.hook and each.id.unversioned in diff.wanted & other.wanted
        ]
        claims = {i: d.key for d in others if {diff.key, d.key} <= parents for i in d.wanted}
        objects = tuple(
            ObjectDiff(each.id, DiffAction.KEEP, note=f"it is moving to HelmRelease {claimant}")
            if each.action is DiffAction.PRUNE
            and not each.hook
            and (claimant := claims.get(each.id.unversioned))
            else each
            for each in diff.objects
        )
        result.append(replace(diff, objects=objects, warnings=(*diff.warnings, *shared)))
    return result


async def with_namespaces(
    cluster: Cluster, rendered: Sequence[Object], namespace: str
) -> list[Object]:
    """Each with the namespace that it would really be in, or none."""
    result = []
    for each in await locating.locate(cluster, rendered, namespace):
        metadata = manifest.metadata_of(each.body) | {"namespace": each.id.namespace}
        if not each.id.namespace:
            del metadata["namespace"]
        result.append(each.body | {"metadata": metadata})
    return result


def _contents(stored: Record | None) -> tuple[list[Object], list[Object]]:
    return (manifest.parse(stored.manifest), hooks.of_record(stored)) if stored else ([], [])


def _remarks(plan: RenderPlan, live: HelmRelease | None) -> Iterator[str]:
    last = plan.preview.last
    if plan.replacement:
        yield (
            f"the {plan.replacement} changes, so the release is uninstalled, with all of its "
            "objects, and installed again"
        )
    if last and last.owner not in (None, plan.preview.release.key):
        yield (
            f"the Helm release was made for HelmRelease {last.owner}; "
            "this one stalls while that one still names it"
        )
    if last and record.is_pending(last.status):
        yield f"revision {last.version} is {last.status}, so the chart was rendered as an install"
    if plan.preview.release.spec.suspend:
        yield "it is suspended, so nothing changes until it is resumed"
    if live and requests.HOLD in live.metadata.annotations:
        yield "it is held; a sync, or a change of its spec, chart or values, releases it"
