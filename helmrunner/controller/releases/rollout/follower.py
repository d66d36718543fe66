"""Chooses the chart that a follower releases, and says what its source's newest waits for."""

import functools
from dataclasses import dataclass, replace

from helmrunner.api import reasons
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.concurrency.requeue import Requeue
from helmrunner.controller.releases.blocked import Blocked
from helmrunner.controller.releases.inputs.charts import ChartVersion
from helmrunner.controller.releases.requests.annotations import Operation
from helmrunner.controller.releases.scope import Scope
from helmrunner.controller.releases.services import Inputs, Services
from helmrunner.preview.rollout import passed_chart
from helmrunner.release import (
    annotations,
    conditions,
    history,
    holds,
    record,
    requests,
    transitions,
)
from helmrunner.release.health.conditions import why_not_desired
from helmrunner.release.holds import BlockedChange
from helmrunner.release.requests import DesiredChange, Hold, Request
from helmrunner.release.rollout import choice
from helmrunner.release.rollout.charts import ChartId
from helmrunner.release.rollout.choice import PASSED, Passed
from helmrunner.release.strategy import End
from helmrunner.sources.errors import SourceError

_UNLISTED = "the other shards' releases cannot be listed"


@dataclass(frozen=True)
class Choice:
    """For a release that follows none, both inputs are the same and nothing waits."""

    written: HelmRelease
    newest: Inputs
    """With the chart that the source has."""
    chosen: Inputs
    """With the chart to release. It is `newest` if no other may take its place."""
    waiting: BlockedChange | None = None
    """What `newest` waits for."""
    is_running: bool = False
    """Whether the chosen chart is the newest revision's."""

    @functools.cached_property
    def change(self) -> DesiredChange:
        return self.chosen.change(self.written)

    @property
    def blocked(self) -> BlockedChange | None:
        return self.waiting if self.chosen is self.newest else None

    def for_sync(self, request: Request | None) -> "Choice":
        """A sync is for the source's newest chart, unless it names the chosen one's change."""
        if request is None or self.change.is_named(request.change or request.seen):
            return self
        return replace(self, chosen=self.newest, is_running=False)

    def lasting_hold(self, hold: Hold | None) -> Hold | None:
        """A follower's hold ends when a later chart passes, not when one merely appears."""
        change, source = self.change, self.chosen.chart.source
        kept = requests.lasting_hold(hold, change, source)
        if hold is None or not annotations.is_follower(self.written):
            return kept
        if not (kept or hold.version):
            kept = requests.lasting_hold(hold, self.newest.change(self.written), source)
        if kept:
            return kept.replace(change=change.state, version=change.chart_version)
        name = self.chosen.chart.name
        chosen, held = (ChartId(name=name, version=e) for e in (change.chart_version, hold.version))
        stays = self.blocked or self.is_running or chosen.is_older_than(held)
        same_spec = replace(change, chart_version=hold.version).state == hold.change
        return hold if stays and same_spec else None


def check_references(services: Services, release: HelmRelease) -> None:
    follows, own = annotations.follows(release.metadata.annotations), release.metadata.namespace
    for key in follows.keys(own) if follows and services.settings.no_cross_namespace_refs else ():
        if key.namespace != own:
            why = "cross-namespace references have been blocked"
            raise Blocked(
                "AccessDenied", f"can't access 'HelmRelease/{key}', {why}", until="change"
            )


async def choose(
    services: Services, operation: Operation, release: HelmRelease, newest: Inputs
) -> Choice:
    written = operation.as_written
    if not annotations.is_follower(release):
        return Choice(written, newest, newest)
    running = choice.current(release, await _stored(services, release))
    chart, problem = await _identify(services, newest.chart)
    in_range = await _range_of(services, newest.chart)
    members, is_known = services.members.members, await services.members.has_reached(written)
    passed = members.passed(release.key, chart.name) if is_known else []
    waits = members.waits(release.key, chart) if is_known else []
    if (
        not passed
        and waits
        and waits[0].kind == "failed"
        and choice.is_first_install(release, running)
    ):
        # A first install does not wait, but need not take a chart that is known to fail either.
        passed = members.passed(release.key, chart.name, or_under_way=True)
    if in_range and is_known:
        await operation.set_annotation(PASSED, Passed.for_release(written, passed).text())

    change, unknown = newest.change(written), problem or _UNLISTED * (not is_known)
    found = passed_chart.Found[ChartVersion](waits=False)
    if (unknown or waits) and not choice.is_overridden(change):
        fetch = functools.partial(_fetch, services, release)
        found = await passed_chart.find(release, chart, running, passed, in_range, fetch)
    chosen = replace(newest, chart=found.chart) if found.chart else newest
    is_running = running is not None and running.version == chosen.chart.version
    if not found.waits:
        return Choice(written, newest, chosen, is_running=is_running)
    seconds = services.settings.requeue_dependency if unknown or found.may_recover else None
    why = "; ".join([unknown or waits[0].message, *found.problems[:1]])
    waiting = holds.of_leaders(written, change.id, chart.label, why, seconds)
    return Choice(written, newest, chosen, waiting, is_running)


async def keeps_chart(services: Services, running: DesiredChange, now: HelmRelease) -> bool:
    """Whether the spec and the source still select the chart of the running action."""
    was = running.release.spec
    if (now.spec.chart, now.spec.chart_ref) != (was.chart, was.chart_ref):
        return False
    return (await services.charts.resolve(now)).version == running.chart_version


def audit_sync(scope: Scope, request: Request, synced: Choice) -> None:
    """Records that a sync releases a chart without asking the leaders."""
    if request.accepted or not annotations.is_follower(synced.written):
        return
    if request.revision:
        what = f"{request.revision}, whatever its leaders have passed"
    elif blocked := synced.blocked:
        what = f"ahead of its leaders: {blocked.message}"
    else:
        return
    message = f"{request.by or 'someone'} synced {what}"
    scope.emit_event(reasons.LEADERS_OVERRIDDEN, message, warning=True)


def with_waiting(scope: Scope, chosen: Choice, end: End) -> End:
    """Adds what the source's newest chart waits for, if another has taken its place."""
    if chosen.waiting is None or chosen.blocked:
        return end
    seconds, requeue = chosen.waiting.seconds, end.requeue
    if seconds and (
        requeue.kind == "done" or (requeue.kind == "after" and seconds < requeue.seconds)
    ):
        requeue = Requeue.after(seconds)
    return End(_with_synced(scope, chosen, chosen.waiting, end.release), requeue)


def _with_synced(
    scope: Scope, chosen: Choice, waiting: BlockedChange, release: HelmRelease
) -> HelmRelease:
    """Synced is about the chosen chart until that is released."""
    is_ready = conditions.is_true(release.status.conditions, conditions.READY)
    synced = conditions.find(release.status.conditions, holds.SYNCED)
    is_reported = synced is not None and synced.reason in requests.BLOCKING_REASONS
    if is_reported or not is_ready or why_not_desired(release):
        return release
    before = conditions.find(chosen.written.status.conditions, holds.SYNCED)
    if before and before.message == waiting.message:
        # The condition keeps its time, so that waiting writes nothing.
        now = transitions.conditions_of(release).including(before)
        release = transitions.with_conditions(release, now)
    else:
        scope.emit_event(waiting.reason, waiting.message)
    return holds.with_synced(release, waiting)


async def _stored(services: Services, release: HelmRelease) -> ChartId | None:
    """Goes by Helm's storage, since a restored or adopted release has no history."""
    seen, latest = services.records.get(release.key), history.latest(release.status.history)
    if not (seen and latest and seen.snapshot.version == latest.version):
        async with services.open_current(release) as helm:
            seen = await services.observe(release, helm)
    return seen.chart if seen and seen.snapshot.status != record.UNINSTALLED else None


async def _identify(services: Services, chart: ChartVersion) -> tuple[ChartId, str]:
    """The chart, or what is known of it and why. One that is running needs no download."""
    try:
        return await services.charts.identify(chart), ""
    except Blocked as error:
        return ChartId(name=chart.name, version=chart.version), str(error)


async def _range_of(services: Services, chart: ChartVersion) -> choice.InRange | None:
    assert chart.source is not None
    try:
        return await passed_chart.range_of(services.charts.artifacts, chart.source)
    except SourceError:
        return None


async def _fetch(
    services: Services, release: HelmRelease, revision: str, wanted: ChartId
) -> tuple[ChartVersion, ChartId]:
    try:
        found = await services.charts.resolve_passed(release, revision, wanted.content)
        return found, await services.charts.identify(found)
    except Blocked as error:
        raise passed_chart.Unavailable(str(error)) from None
