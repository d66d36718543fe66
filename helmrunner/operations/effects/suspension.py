"""What suspending or resuming a release would do."""

import contextlib
from collections.abc import Iterator

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.operations import outcomes
from helmrunner.operations.effects import Effect, steps
from helmrunner.operations.effects.requests import refusal
from helmrunner.operations.effects.steps import Dependencies
from helmrunner.preview.diff import ReleaseDiff
from helmrunner.preview.next_change import Forecast
from helmrunner.release import annotations, holds, inventory, requests
from helmrunner.release.chart import from_folder
from helmrunner.release.state import Stall, Step


def of_suspend(release: HelmRelease) -> list[Effect]:
    if release.spec.suspend:
        return []
    found, then = [], ""
    if release.metadata.deletion_timestamp:
        message = "it is being deleted, so the HelmRelease goes even if the uninstall has not ended"
        found.append(Effect("delete", message, severity="critical"))
    if action := outcomes.running_action(release):
        message = (
            f"the {action} that has begun runs to its end, with any test or rollback that "
            "follows; only `helmrunner terminate` stops it"
        )
        found.append(Effect("continue", message, severity="warning"))
        then = "after that, "
    elif request := _open_request(release):
        message = f"the {request.operation} that {request.by or 'someone'} asked for is refused"
        if request.operation != "terminate":
            found.append(Effect("fail", f"{message}, unless it has begun", severity="warning"))
    message = f"{then}`spec.suspend: true` stops upgrades, retries and drift correction"
    found.append(Effect("stop", message))
    listed = inventory.objects_in(release.status.inventory)
    if children := tuple(map(str, filter(from_folder.is_child, listed))):
        message = "this does not suspend the HelmReleases that it applies"
        found.append(Effect("continue", message, children, "warning"))
    return [*found, Effect("keep", "its objects keep running")]


def of_resume(release: HelmRelease, diff: ReleaseDiff | None, needs: Dependencies) -> list[Effect]:
    """Without a `diff`, it goes by the HelmRelease alone, and says so."""
    if not release.spec.suspend:
        return []
    if stall := steps.of_stall(release):
        return [stall]
    found = list(needs.doubts())
    if needs.unmet:
        found.append(_waits(needs.unmet))
    forecast = diff.forecast if diff else None
    found += _by_plan(release, forecast, needs) if forecast else _by_object(release, needs)
    if why := refusal(diff):
        found = [each for each in found if each.action in ("wait", "hold", "override", "unknown")]
        return [*found, Effect("fail", f"its spec cannot be released: {why}", severity="critical")]
    if diff is None or diff.errors:
        why = "; ".join(diff.errors) if diff else "you may not see the release's manifests"
        found.append(Effect("unknown", f"what would change is not known: {why}", (), "warning"))
    return found


def _by_plan(release: HelmRelease, forecast: Forecast, needs: Dependencies) -> Iterator[Effect]:
    hold, planned, change = forecast.hold, forecast.unasked, forecast.change
    assert planned is not None, "the preview of a suspended release has it"
    if hold:
        message = f"it stays held, and the spec is not released: {holds.of_hold(hold).message}"
        yield Effect("hold", message, severity="warning")
        return
    if requests.hold_of(release):
        message = "its hold ends, since the spec, the chart or the values have changed"
        yield Effect("override", message, severity="warning")
    blocked = holds.of(
        release,
        change.id,
        None,
        approved=change.is_approved,
        behind=needs.behind,
        leaders=forecast.leaders,
    )
    step = Step.UPGRADE if planned.moved else planned.step
    first = steps.of_plan(planned)
    if blocked and step in (Step.UNLOCK, Step.FINISH_UNINSTALL, Step.FAIL):
        yield from (first, _waits(blocked.message))  # Nothing blocks these repairs.
        return
    if blocked and not isinstance(step, Stall) and step in blocked.steps:
        yield _waits(blocked.message)
    elif not needs.unmet or first.action == "keep":
        yield first
        return
    yield Effect(first.action, f"only then, {first.message}", severity=first.severity)


def _by_object(release: HelmRelease, needs: Dependencies) -> Iterator[Effect]:
    if hold := requests.hold_of(release):
        message = f"unless it has changed, it stays held: {holds.of_hold(hold).message}"
        yield Effect("hold", message, severity="warning")
    elif waiting := outcomes.blocking_condition(release):
        yield _waits(waiting.message)
    elif blocked := holds.of(release, "", None, behind=needs.behind):
        yield _waits(blocked.message.replace("change ", "any change", 1))
    elif leaders := release.metadata.annotations.get(annotations.FOLLOWS):
        yield _waits(f"a new chart waits for its leaders ({leaders})")


def _waits(why: str) -> Effect:
    return Effect("wait", f"it will still wait: {why}", severity="warning")


def _open_request(release: HelmRelease) -> requests.Request | None:
    with contextlib.suppress(ValueError):
        return requests.open_request_of(release)
    return None
