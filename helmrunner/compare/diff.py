"""What would change in the cluster if HelmReleases were released as they are given."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key, Object
from helmrunner.compare import compliance, generated, masking
from helmrunner.compare.changes import Changes
from helmrunner.compare.compliance import Review
from helmrunner.compare.projects import Projects
from helmrunner.compare.render import Choice, Plan, PreviewError, Renderer
from helmrunner.compare.unified import Action, ObjectDiff
from helmrunner.helm import postrender
from helmrunner.helm.errors import Refusal
from helmrunner.helm.preview import Preview
from helmrunner.release import annotations, compose, digests, fields, manifest, record, requests
from helmrunner.release.manifest import ObjectId
from helmrunner.release.projects import Violation
from helmrunner.release.record import Record

StoredSecrets = Callable[[HelmRelease, Sequence[Record]], Awaitable[frozenset[str]]]
"""Which of the stored revisions' values may have come from a Secret."""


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

    @property
    def differs(self) -> bool:
        return bool(self.objects) or self.reinstalled

    def dump(self) -> Object:
        return {
            **self.key._asdict(),
            "differs": self.differs,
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
    projects: Projects | None = None
    """By default they are read with the renderer's own rights."""

    async def of(
        self, release: HelmRelease, live: HelmRelease | None, choice: Choice
    ) -> ReleaseDiff:
        """`live` is the HelmRelease as the cluster has it, which may be `release` itself."""
        try:
            async with self.renderer.plan(as_applied(release, live), choice) as plan:
                return await self._compare(plan, live, choice)
        except PreviewError as error:
            verdict = await self._review.of_spec(release)
            return ReleaseDiff(release.key, errors=(str(error),), violations=verdict.violations)

    @property
    def _review(self) -> Review:
        return Review(self.renderer, self.projects)

    async def _compare(self, plan: Plan, live: HelmRelease | None, choice: Choice) -> ReleaseDiff:
        preview = plan.preview
        assert preview.cluster is not None
        secrets = preview.values.secrets
        if plan.records:
            secrets |= await self.stored_secrets(live or preview.release, plan.records)
        stored = await asyncio.to_thread(
            manifest.parse, plan.current.manifest if plan.current else ""
        )
        first = await preview.render()
        wanted, fresh = await _without_generated(preview, first.objects, stored)
        changes = Changes(preview.cluster, plan, secrets)
        settled = choice == Choice() and live is not None and _is_settled(plan, live)
        verdict = await self._review.of_plan(plan, choice, None if settled else first)
        if settled:
            wanted = stored  # There will be no upgrade, whatever one would render.
        else:
            await changes.prepare(first)
        await changes.compare(wanted, stored)

        def masked(texts: Sequence[str]) -> tuple[str, ...]:
            return tuple(masking.mask_text(text, secrets) for text in texts)

        return ReleaseDiff(
            preview.release.key,
            tuple(changes.diffs),
            masked(fresh),
            masked([*_remarks(plan, live), *changes.warnings, *verdict.warnings]),
            masked([*changes.errors, *verdict.errors]),
            reinstalled=bool(plan.replacement),
            wanted=frozenset(changes.wanted),
            violations=compliance.masked(verdict.violations, secrets),
        )


def as_applied(release: HelmRelease, live: HelmRelease | None) -> HelmRelease:
    """A HelmRelease from a file, with the status that it would have once applied."""
    return release.replace(status=live.status) if live else release


def together(diffs: Sequence[ReleaseDiff], releases: Sequence[HelmRelease]) -> list[ReleaseDiff]:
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
            if each.id.unversioned in diff.wanted & other.wanted
        ]
        claims = {i: d.key for d in others if {diff.key, d.key} <= parents for i in d.wanted}
        objects = tuple(
            ObjectDiff(each.id, Action.KEEP, note=f"it is moving to HelmRelease {claimant}")
            if each.action is Action.PRUNE and (claimant := claims.get(each.id.unversioned))
            else each
            for each in diff.objects
        )
        result.append(replace(diff, objects=objects, warnings=(*diff.warnings, *shared)))
    return result


async def _without_generated(
    preview: Preview, wanted: list[Object], stored: list[Object]
) -> tuple[list[Object], list[str]]:
    """`wanted` with its generated values as they are stored, and a list of where they are."""
    by_id = {ObjectId.of(obj): obj for obj in stored}
    if all(by_id.get(ObjectId.of(obj)) == obj for obj in wanted):
        return wanted, []
    await asyncio.sleep(1 - time.time() % 1)  # So that a timestamp is another too.
    second = (await preview.render()).objects
    fresh = await asyncio.to_thread(generated.paths, wanted, second)
    wanted = await asyncio.to_thread(generated.carry_over, wanted, second, stored)
    if doubtful := await asyncio.to_thread(generated.checksums, wanted, stored):
        for id_, path in sorted(doubtful & await _random_checksums(preview), key=str):
            fresh.append((id_, [fields.pointer(path)]))
            wanted = [
                fields.keeping(obj, by_id[id_], [path]) if ObjectId.of(obj) == id_ else obj
                for obj in wanted
            ]
    return wanted, [f"{id_}: {', '.join(pointers)}" for id_, pointers in fresh]


async def _random_checksums(preview: Preview) -> set[tuple[ObjectId, fields.Path]]:
    """A chart that keeps its password by `lookup` hashed a random one when it was installed."""
    alone = replace(preview, cluster=None)
    try:
        one, other = [(await alone.render()).objects for _ in range(2)]
    except Refusal:
        return set()
    return await asyncio.to_thread(generated.checksums, one, other)


def _is_settled(plan: Plan, live: HelmRelease) -> bool:
    """Whether the release runs this chart, with these values and post-renderers."""
    preview, last = plan.preview, plan.preview.last
    if last is None or last.status != record.DEPLOYED or last.pinned:
        return False
    spec, chart, values = preview.release.spec, preview.chart, preview.values.data
    if spec.upgrade.preserve_values:
        values = compose.preserved(values, last.values)
    if postrender.is_needed(spec) and spec.post_render_strategy != live.spec.post_render_strategy:
        return False
    return (
        (last.chart.get("name"), last.chart.get("version")) == (chart.name, chart.version)
        and not any(fields.differences(last.values, values))
        and any(snapshot.version == last.version for snapshot in live.status.history)
        and digests.post_renderers_digest(spec.post_renderers)
        == live.status.observed_post_renderers_digest
        and digests.common_metadata_digest(spec.common_metadata)
        == live.status.observed_common_metadata_digest
    )


def _remarks(plan: Plan, live: HelmRelease | None) -> Iterator[str]:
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
