"""What a sync, a rollback or a termination would do."""

from collections.abc import Iterator
from dataclasses import replace

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.operations import outcomes
from helmrunner.operations.effects import Effect, steps
from helmrunner.operations.effects.steps import Dependencies
from helmrunner.operations.write.requests import overridden_leaders
from helmrunner.preview.diff import ReleaseDiff
from helmrunner.release import annotations, holds, projects, requests
from helmrunner.release.state import Step

_UNTIL = "until a sync, or a change of its spec, chart or values"


def refusal(diff: ReleaseDiff | None) -> str:
    """Why the controller could not release the diff. Empty if it may be able to."""
    if diff is None:
        return ""
    return projects.describe(diff.violations) or ("; ".join(diff.errors) if diff.fails else "")


def of_sync(
    release: HelmRelease, diff: ReleaseDiff | None, needs: Dependencies, revision: str = ""
) -> list[Effect]:
    if refusal(diff):
        return []
    if stall := steps.of_stall(release):
        return [stall]
    found = list(needs.doubts())
    if needs.unmet:
        message = f"the sync fails and releases nothing for as long as {needs.unmet}"
        found.append(Effect("wait", message, severity="warning"))
    found += _overridden(release, diff, needs, revision)
    if diff is None or diff.errors:
        why = "the preview is incomplete" if diff else "you may not see the release's manifests"
        found.append(Effect("unknown", f"what would change is not known: {why}", (), "warning"))
    if diff and diff.forecast:
        first = steps.of_plan(diff.forecast.synced)
        found.append(
            replace(first, message=f"without that, {first.message}") if needs.unmet else first
        )
        if diff.forecast.synced.settled and diff.out_of_sync:
            found.append(Effect("run", "the objects that have drifted are corrected"))
    if revision:
        found.append(Effect("hold", f"it is then held at {revision}, {_UNTIL}"))
    return found


def _overridden(
    release: HelmRelease, diff: ReleaseDiff | None, needs: Dependencies, revision: str
) -> Iterator[Effect]:
    forecast = diff.forecast if diff else None
    if hold := requests.hold_of(release):
        message = f"this ends the hold: it was {holds.cause_of(hold)}"
        yield Effect("override", message, severity="warning")
    if forecast and forecast.synced.settled:
        return
    leaders = overridden_leaders(release, other_chart=bool(revision))
    if forecast and forecast.leaders and not leaders:
        leaders = f"this sync overrides the leaders of {release.key}: {forecast.leaders.message}"
    elif not (forecast or leaders) and annotations.is_follower(release):
        leaders = overridden_leaders(release, other_chart=True)
    if leaders:
        yield Effect("override", leaders, severity="warning")
    if forecast and forecast.synced.step is Step.INSTALL:
        return  # An install waits for no window.
    if opening := holds.next_opening(release):
        message = f"this sync overrides its window, which opens {opening:%a %Y-%m-%d %H:%M %Z}"
        yield Effect("override", message, severity="warning")
    if needs.behind:
        message = f"this sync goes ahead of the waiting change of its dependency {needs.behind}"
        yield Effect("override", message, severity="warning")


def of_rollback(release: HelmRelease, version: int, diff: ReleaseDiff | None) -> list[Effect]:
    if refusal(diff):
        return []
    if stall := steps.of_bad_annotation(release):
        return [stall]
    found = []
    if action := outcomes.running_action(release):
        message = f"the running {action} stops waiting for its objects, and ends first"
        found.append(Effect("stop", message, severity="warning"))
    found.append(Effect("rollback", f"Helm makes a new revision from revision {version}"))
    if diff is None:
        message = "what would change is not known: you may not see the release's manifests"
        found.append(Effect("unknown", message, severity="warning"))
    return [*found, Effect("hold", f"it is then held, {_UNTIL}")]


def of_terminate(release: HelmRelease) -> list[Effect]:
    """Call it after `requests.check`."""
    found = []
    if request := requests.open_request_of(release):
        who = request.by or "someone"
        found.append(Effect("stop", f"the {request.operation} that {who} asked for ends"))
    if action := outcomes.running_action(release):
        message = f"the running {action} is stopped, and a revision that it has begun is failed"
        found.append(Effect("stop", message, severity="warning"))
        found.append(Effect("keep", "the objects that it has written stay as they are"))
    else:
        found.append(Effect("keep", "Helm is not running, so no object changes"))
    return [*found, Effect("hold", f"nothing is retried or rolled back {_UNTIL}")]
