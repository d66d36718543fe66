"""Diffs a HelmRelease against its Helm records and the live objects."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Object
from helmrunner.helm.errors import ActionAborted
from helmrunner.masking import passwords
from helmrunner.preview import diff, hooks, next_change, render, secret_lookups
from helmrunner.preview.changes import ObjectChanges
from helmrunner.preview.diff import ComparedRecord, DiffBaseline, ReleaseDiff
from helmrunner.preview.findings import Finding, failures, values
from helmrunner.preview.findings.review import Action, Review
from helmrunner.preview.next_change import NextChange
from helmrunner.preview.project_checks import PreviewProjectChecks
from helmrunner.preview.render import ChartChoice, PreviewError, Renderer, RenderPlan
from helmrunner.projects.reader import ProjectReader
from helmrunner.release import record, requests
from helmrunner.release.objects import manifest
from helmrunner.release.record import Record

StoredSecrets = Callable[[HelmRelease, Sequence[Record]], Awaitable[frozenset[str]]]
"""Which of the stored revisions' values may have come from a Secret."""


@dataclass(frozen=True)
class Differ:
    """Needs a renderer with `clusters`. An error about a release goes into its diff."""

    renderer: Renderer
    stored_secrets: StoredSecrets
    projects: ProjectReader | None = None
    """Reads the projects. The default has the renderer's own rights."""

    async def of(
        self, release: HelmRelease, live: HelmRelease | None, choice: ChartChoice
    ) -> ReleaseDiff:
        """Diffs `release`. `live` is the cluster's HelmRelease, which may be `release` itself."""
        release = diff.as_applied(release, live)
        as_fetched = render.fetches_nothing(release)
        lost: list[Finding] = []
        upcoming = NextChange()
        try:
            async with self.renderer.plan(release, choice, as_fetched=as_fetched) as plan:
                upcoming = await next_change.of(plan, release, live, choice)
                try:
                    return await self.of_plan(plan, live, choice, upcoming)
                except ActionAborted as error:
                    if failures.may_be_for_a_value(str(error)):
                        lost = await values.lost_since_running(
                            self.renderer, plan, values.NOT_RENDERED
                        )
                    raise
        except PreviewError as error:
            found = await diff.failed(release, error, self._checks, lost)
            # Some charts refuse every upgrade, which does not matter while none is due.
            fails = found.fails and not upcoming.settled
            return replace(found, fails=fails, forecast=upcoming.forecast)

    @property
    def _checks(self) -> PreviewProjectChecks:
        return PreviewProjectChecks(self.renderer, self.projects)

    async def of_plan(
        self, plan: RenderPlan, live: HelmRelease | None, choice: ChartChoice, upcoming: NextChange
    ) -> ReleaseDiff:
        """Call it inside the plan's block."""
        dry_run, current, settled = plan.preview, plan.current, upcoming.settled
        assert dry_run.cluster is not None
        secrets = dry_run.values.secrets
        if plan.records:
            secrets |= await self.stored_secrets(live or dry_run.release, plan.records)
        stored = await asyncio.to_thread(manifest.parse, current.manifest) if current else []
        old_hooks = await asyncio.to_thread(hooks.of_record, current) if current else []
        rendered, own = await secret_lookups.render(dry_run)
        secrets |= own | await asyncio.to_thread(passwords.of, stored + old_hooks)
        action: Action = "" if settled else "upgrade" if dry_run.last else "install"
        review = Review(dry_run.release, action, plan.replacement or "", previous=live)
        changes = ObjectChanges(dry_run.cluster, plan, secrets, review)
        reinstall = [review.add_reinstall()] if plan.replacement else []
        if current and not settled:
            review.found += await values.lost_since_running(self.renderer, plan, rendered)

        async def compare(desired: list[Object], _: object) -> diff.Compared:
            found = await self._checks.of_plan(plan, choice, None if settled else rendered)
            if not settled:
                await changes.prepare(rendered)
            # Without an upgrade only drift shows, whatever the chart would render.
            await changes.compare(stored if settled else desired, stored)
            masker = changes.masker
            blockers = tuple(_blockers(plan, live))
            warnings = *reinstall, *_warnings(plan), *blockers, *upcoming.warnings
            warnings += tuple(changes.warnings)
            errors, right = [*changes.errors, *found.errors], changes.missing_right
            compared = ComparedRecord(current.owner, frozenset(changes.stored)) if current else None
            return ReleaseDiff(
                dry_run.release.key,
                tuple(changes.diffs),
                warnings=await asyncio.to_thread(masker.fields, warnings + found.warnings),
                errors=await asyncio.to_thread(masker.fields, errors),
                wanted=frozenset(changes.wanted),
                violations=found.violations,
                baseline=compared,
                change=upcoming.change,
                forecast=upcoming.forecast,
                blockers=await asyncio.to_thread(masker.fields, blockers + upcoming.waiting),
                missing_right=await asyncio.to_thread(masker.field, right or found.missing_right),
            ), masker

        namespace = current.namespace if current else ""
        baseline = DiffBaseline(stored, None if settled else old_hooks, namespace, compare, review)
        return await diff.assemble(dry_run.cluster, plan, rendered, baseline)


def _warnings(plan: RenderPlan) -> Iterator[str]:
    last = plan.preview.last
    if last and last.owner not in (None, plan.preview.release.key):
        effect = "this one stalls while that one still names it"
        yield f"the Helm release was made for HelmRelease {last.owner}; {effect}"
    if last and record.is_pending(last.status):
        yield f"revision {last.version} is {last.status}, so the chart was rendered as an install"


def _blockers(plan: RenderPlan, live: HelmRelease | None) -> Iterator[str]:
    if plan.preview.release.spec.suspend:
        yield "it is suspended, so nothing changes until it is resumed"
    if live and requests.HOLD in live.metadata.annotations:
        yield "it is held; a sync, or a change of its spec, chart or values, releases it"
