"""The one state of a release that every view shows: the worst that is true, with its cause."""

import re
from collections.abc import Mapping
from typing import Literal, NamedTuple, get_args

from helmrunner.api import reasons
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.meta import Condition
from helmrunner.release import conditions, requests

Status = Literal[
    "Stalled",
    "Failed",
    "Degraded",
    "Missing",
    "Deleting",
    "Progressing",
    "Waiting",
    "Suspended",
    "Held",
    "OutOfSync",
    "Ready",
    "Deleted",
]
ORDER: tuple[Status, ...] = get_args(Status)
"""From worst to best. Only a watch reports the last."""
UNHEALTHY: tuple[Status, ...] = ("Degraded", "Missing")
FAILING: tuple[Status, ...] = ("Stalled", "Failed", *UNHEALTHY)
UNDER_WAY: tuple[Status, ...] = ("Deleting", "Progressing", "Waiting")

WAITING_REASONS = (reasons.DEPENDENCY_NOT_READY, *requests.WAITING_REASONS)
UNSEEN = "no controller has seen this spec yet"
_DELETING_REASONS = (
    reasons.DEPENDANTS_REMAIN,
    reasons.CHILDREN_REMAIN,
    reasons.AWAITING_TAKEOVER,
    "UninstallSucceeded",
)
_HEALTH_REASONS = ("Progressing", "Suspended", *UNHEALTHY)
_DIAGNOSED = re.compile(r"(Helm \w+ failed .*?): .*\n\w+/\S+: (?:Pod \S+: )?(.+)")


class State(NamedTuple):
    status: Status
    cause: str = ""


class Assessment(NamedTuple):
    """The sync status or the health of a release's objects."""

    word: str = "Unknown"
    message: str = ""


def of(
    release: HelmRelease, *, sync: Assessment | None = None, health: Assessment | None = None
) -> State:
    """`sync` and `health` are those of the live objects, and take the place of the conditions."""
    said = _latest_word(release)
    sync, health = sync or sync_in(said), health or health_in(said)
    found = _of_deletion(said) if release.metadata.deletion_timestamp else None
    found = found or _of_failure(said) or _of_health(health) or _of_rest(release, sync, health)
    return State(found.status, one_line(found.cause))


def current(release: HelmRelease) -> dict[str, Condition]:
    """The conditions about the current spec, by type."""
    generation = release.metadata.generation
    return {c.type: c for c in release.status.conditions if c.observed_generation == generation}


def sync_in(said: Mapping[str, Condition]) -> Assessment:
    if (synced := said.get(conditions.SYNCED)) is None:
        return Assessment()
    word = {"True": "Synced", "False": "OutOfSync"}.get(synced.status, "Unknown")
    return Assessment(word, synced.message)


def health_in(said: Mapping[str, Condition]) -> Assessment:
    if (healthy := said.get(conditions.HEALTHY)) is None:
        return Assessment()
    otherwise = {"True": "Healthy", "False": "Degraded"}.get(healthy.status, "Unknown")
    word = healthy.reason if healthy.reason in _HEALTH_REASONS else otherwise
    return Assessment(word, healthy.message)


def one_line(message: str) -> str:
    """The first line. A failed action's diagnosis takes the place of Helm's own error."""
    if found := _DIAGNOSED.match(message):
        return f"{found[1]}: {found[2]}"
    first, *rest = message.strip().split("\n", 2)
    return f"{first} {rest[0].strip()}" if rest and first.endswith(":") else first


def blames_source(cause: str, source: str) -> bool:
    """Whether the cause only passes on the error of the source `Kind/namespace/name`."""
    kind, _, key = source.partition("/")
    if not source or kind == "HelmChart" or cause.endswith(reasons.SOURCE_BEING_FETCHED):
        return False
    is_passed_on = f"no artifact available for {kind} " in cause
    return is_passed_on or cause.startswith(f"{kind} '{key}' is not ready: ")


def _latest_word(release: HelmRelease) -> dict[str, Condition]:
    """Suspending makes a new generation that is never reconciled, so older conditions stand."""
    if release.spec.suspend and not release.metadata.deletion_timestamp:
        return {each.type: each for each in release.status.conditions}
    return current(release)


def _with(said: Mapping[str, Condition], type_: str, status: str) -> Condition | None:
    return found if (found := said.get(type_)) and found.status == status else None


def _failed(said: Mapping[str, Condition]) -> Condition | None:
    ready = _with(said, conditions.READY, "False")
    return (
        ready if ready and ready.reason not in (conditions.PROGRESSING, *WAITING_REASONS) else None
    )


def _of_deletion(said: Mapping[str, Condition]) -> State:
    """Objects go missing during a deletion, so only a failure of the deletion itself is worse."""
    if (failed := _failed(said)) is None:
        return State("Deleting")
    if failed.reason in _DELETING_REASONS:
        return State("Deleting", failed.message)
    return State("Failed", f"it cannot be deleted: {one_line(failed.message)}")


def _of_failure(said: Mapping[str, Condition]) -> State | None:
    stalled = _with(said, conditions.STALLED, "True")
    if (failed := _failed(said) or stalled) is None:
        return None
    cause, remediated = failed.message, _with(said, conditions.REMEDIATED, "True")
    types = conditions.TEST_SUCCESS, conditions.RELEASED
    action = next(filter(None, (_with(said, each, "False") for each in types)), None)
    if action and remediated and remediated.reason == failed.reason:
        # Ready describes the remediation, which has succeeded, and not the failure.
        undone = "rolled back" if remediated.reason.startswith("Rollback") else "uninstalled"
        cause = f"{one_line(action.message)}; it was {undone}"
    return State("Stalled" if stalled else "Failed", cause)


def _of_health(health: Assessment) -> State | None:
    return next((State(each, health.message) for each in UNHEALTHY if each == health.word), None)


def _of_rest(release: HelmRelease, sync: Assessment, health: Assessment) -> State:
    ready = _latest_word(release).get(conditions.READY)
    if release.spec.suspend:
        return State("Suspended", ready.message if ready and ready.status == "False" else "")
    if ready is None:
        return State("Progressing", UNSEEN)
    if ready.status != "True":
        return State("Waiting" if ready.reason in WAITING_REASONS else "Progressing", ready.message)
    if health.word == "Progressing":
        return State("Progressing", health.message)
    if waiting := requests.waiting_change(release):
        return State("Waiting", waiting)
    if release.metadata.annotations.get(requests.HOLD):
        synced = conditions.find(release.status.conditions, conditions.SYNCED)
        return State("Held", synced.message if synced and synced.reason == requests.HELD else "")
    return State("OutOfSync", sync.message) if sync.word == "OutOfSync" else State("Ready")
