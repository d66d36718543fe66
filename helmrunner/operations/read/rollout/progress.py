"""Where one release stands in its rollout. The controller's own word comes before any other."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace

from helmrunner.api import reasons
from helmrunner.api.resources import Key
from helmrunner.operations.read import states
from helmrunner.operations.read.rollout.graph import Graph
from helmrunner.operations.read.rollout.participant import Participant, Pending
from helmrunner.operations.read.rollout.report import Progress, State
from helmrunner.release import conditions, requests
from helmrunner.release.rollout.charts import ChartId

_STOPS: dict[State, re.Pattern[str]] = {
    "Stopped": re.compile("it (failed|turned Degraded) on "),
    "Misconfigured": re.compile("its leader |no other |the releases follow |the time to soak "),
}
"""How the messages of `Members.waits` begin. They also cover leaders that are hidden."""
_REFUSALS = ("AccessDenied", "InvalidAnnotation")


def of(graph: Graph, key: Key) -> Progress:
    release = graph.releases[key]
    summary = release.summary
    now = Progress(name=str(key), state="Ready", version=summary.version, health=summary.health)
    found = _of_status(release, now)
    if found is None:
        own, as_follower = _of_own_run(graph, release, now), _of_follower(graph, release, now)
        found = _combined(own, as_follower) or _passed(graph, release, now)
    return replace(found, wanted="") if found.wanted == found.version else found


def absent_leaders(graph: Graph, key: Key) -> Iterator[Progress]:
    """What stands for the follower's leaders that cannot be shown."""
    release, leaders = graph.releases[key], graph.leaders[key]
    missing = [(str(each), graph.visible.covers(each.namespace)) for each in leaders.absent]
    if leaders.is_empty and release.member.follows and release.member.follows.selector:
        missing = [(release.follows, not graph.is_partial(key))]
    for name, is_visible in missing:
        if is_visible:
            yield Progress(name=name, state="NotFound")
        else:
            yield Progress(name=name, state="NotVisible", message="not visible with your rights")


def _of_status(release: Participant, now: Progress) -> Progress | None:
    """The states that need no look at other releases."""
    summary, attempted = release.summary, release.attempted
    also = "".join(f"; it is {word.lower()}" for word in summary.qualifiers())
    if summary.status in ("Failed", "Stalled"):
        if summary.reason in _REFUSALS:
            return replace(now, state="Misconfigured", message=summary.message + also)
        state: State = "RolledBack" if release.is_rolled_back else "Failed"
        message = summary.cause + also if also else release.failure or summary.message
        return replace(now, wanted=attempted, state=state, message=message)
    if summary.status in states.UNHEALTHY and (also or not release.verified_at):
        return replace(now, state="Degraded", message=summary.cause + also)
    if summary.state == "Suspended":
        return replace(now, state="Suspended", message="nothing is released until it is resumed")
    if summary.held:
        message = release.hold or "held until the spec, chart or values change, or a sync"
        return replace(now, wanted=attempted, state="Held", message=message)
    if summary.state == "Ready" or release.pending:
        return None
    if summary.reason in ("", reasons.DEPENDENCY_NOT_READY):
        return replace(now, state="Waiting", message=summary.message)
    return replace(now, wanted=attempted, state="Upgrading", message=summary.message)


def _of_own_run(graph: Graph, release: Participant, now: Progress) -> Progress | None:
    """A verification under way, or a soak that a follower has yet to see the end of."""
    if release.verified_at:
        message = f"it counts as failed if it turns Degraded before {release.verified_at}"
        return replace(now, state="Verifying", message=message, until=release.verified_at)
    runs, running = release.member.runs, release.running
    run = runs.find(running) if runs else None
    followers = graph.distinct_followers(release.key)
    soaks = {each.member.soak_on(release.member) for each in followers if _lacks(each, running)}
    soaks.discard(math.inf)  # That of an annotation that cannot be read.
    soaks = {each for each in soaks if run and not (run.failed or run.has_passed(each))}
    if not (run and soaks and (end := run.passes_at(max(soaks)))):
        return None
    until = conditions.moment(end)
    message = f"it passes if it stays Ready and Healthy until {until}"
    return replace(now, state="Soaking", message=message, until=until)


def _of_follower(graph: Graph, release: Participant, now: Progress) -> Progress | None:
    key, running = release.key, release.running
    if pending := release.pending:
        found = _of_pending(pending, replace(now, wanted=pending.version))
        is_choosing = release.has_range and pending.reason == requests.AWAITING_LEADERS
        return _with_earlier(graph, release, found) if is_choosing else found
    if (leaders := graph.leaders.get(key)) is None:
        return None
    for wait in graph.waits(key, running):
        if wait.kind == "misconfigured":
            return replace(now, state="Misconfigured", message=wait.message)
    if (newer := next(filter(running.is_older_than, leaders.running), None)) is None:
        return None
    message = f"its spec or its source does not offer {newer.version} yet"
    if first := next(iter(graph.waits(key, newer)), None):
        message += f"; {first.message}"
    elif not (leaders.absent or graph.is_partial(key)):
        message += ", which its leaders have passed"
    until = conditions.moment(first.until) if first and first.until else ""
    return replace(now, state="Behind", message=message, until=until)


def _of_pending(pending: Pending, now: Progress) -> Progress:
    now = replace(now, state="Waiting", message=pending.message, until=pending.until)
    if pending.reason == requests.AWAITING_APPROVAL:
        return replace(now, state="AwaitingApproval")
    if pending.reason == requests.OUTSIDE_WINDOW:
        return replace(now, state="OutsideWindow")
    stops = (state for state, start in _STOPS.items() if start.match(pending.message))
    return replace(now, state=next(stops, now.state))


def _with_earlier(graph: Graph, release: Participant, now: Progress) -> Progress:
    """Adds a version that soaks meanwhile. Synced speaks only of the source's newest."""
    key, running, leaders = release.key, release.running, graph.leaders.get(release.key)
    for chart in leaders.running if leaders else ():
        if running.is_older_than(chart) and chart.is_older_than(chart.replace(version=now.wanted)):
            first = next(iter(graph.waits(key, chart)), None)
            if first and first.until:
                until = conditions.moment(first.until)
                more = f"it takes {chart.version} after {until}, if that passes and is in its range"
                return replace(now, message=f"{now.message}; {more}", until=until)
    return now


def _combined(own: Progress | None, as_follower: Progress | None) -> Progress | None:
    """A release in the middle may soak one version while the next one waits."""
    if not (own and as_follower):
        return own or as_follower
    if as_follower.state == "Misconfigured":
        return as_follower
    if not as_follower.wanted:
        return own
    message = f"{own.message}; as for {as_follower.wanted}, {as_follower.message}"
    return replace(own, message=message)


def _passed(graph: Graph, release: Participant, now: Progress) -> Progress:
    runs, followers = release.member.runs, graph.distinct_followers(release.key)
    run = runs.find(release.running) if runs else None
    soaks = {each.member.soak_on(release.member) for each in followers}
    return replace(now, state="Passed") if run and soaks and run.has_passed(max(soaks)) else now


def _lacks(follower: Participant, chart: ChartId) -> bool:
    """Whether the follower runs an older version, or waits for other files of the same."""
    running = ChartId(name=follower.chart, version=follower.summary.version)
    waiting = running.replace(version=follower.pending.version) if follower.pending else None
    return running.is_older_than(chart) or bool(waiting and waiting.is_version_of(chart))
