"""What blocks a change: a hold, a missing approval, a window, a leader or a dependency."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key
from helmrunner.release import annotations, conditions, requests, transitions
from helmrunner.release.health.conditions import why_not_desired
from helmrunner.release.requests import Hold
from helmrunner.release.state import Step

SYNCED = conditions.SYNCED
_REPAIRS = {Step.UNLOCK, Step.FINISH_UNINSTALL}


@dataclass(frozen=True)
class BlockedChange:
    reason: str
    message: str
    steps: frozenset[Step]
    """The steps that must wait."""
    seconds: float | None = None
    """The time until it ends by itself, if it does."""


def of(
    release: HelmRelease,
    change: str,
    hold: Hold | None,
    *,
    approved: bool = False,
    behind: Key | None = None,
    leaders: BlockedChange | None = None,
) -> BlockedChange | None:
    """What blocks a change right now. Only a hold makes tests and remediations wait too.

    `behind` is a dependency whose own change is blocked. `leaders` is from `of_leaders`.
    """
    if hold:
        return of_hold(hold)
    if leaders:
        return leaders
    if approved or requests.approves(requests.request_of(release), change):
        return None
    sync = _sync(release)
    if annotations.is_manual(release):
        steps = frozenset({Step.INSTALL, Step.UPGRADE})
        return BlockedChange(requests.AWAITING_APPROVAL, f"change {change} waits for {sync}", steps)
    window, now = annotations.window(release), datetime.now(UTC)
    if window is None or window.is_open(now):
        message = f"change {change} waits for that of its dependency {behind}, or for {sync}"
        steps = frozenset({Step.UPGRADE})
        return BlockedChange(requests.AWAITING_APPROVAL, message, steps) if behind else None
    opening = window.next_opening(now)
    message = f"change {change} waits until {opening:%a %Y-%m-%d %H:%M %Z}, or for {sync}"
    seconds = opening.timestamp() - now.timestamp()
    return BlockedChange(requests.OUTSIDE_WINDOW, message, frozenset({Step.UPGRADE}), seconds)


def next_opening(release: HelmRelease) -> datetime | None:
    """When its window opens. None if it is open, or if there is none."""
    window, now = annotations.window(release), datetime.now(UTC)
    return None if window is None or window.is_open(now) else window.next_opening(now)


def of_leaders(
    release: HelmRelease, change: str, chart: str, why: str, seconds: float | None = None
) -> BlockedChange:
    """Blocks a follower's change to a chart that its leaders have not passed."""
    message = (
        f"change {change} waits for its leaders to pass {chart}, or for {_sync(release)}: {why}"
    )
    steps = frozenset({Step.INSTALL, Step.UPGRADE})
    return BlockedChange(requests.AWAITING_LEADERS, message, steps, seconds)


def read_leaders(message: str) -> tuple[str, str] | None:
    """The chart's version and `why` in a message from `of_leaders`. The CRD has no such fields."""
    found = re.search(r"to pass \S*?@(\S+), or for `[^`]*`: (.*)", message, re.DOTALL)
    return (found[1], found[2]) if found else None


def _sync(release: HelmRelease) -> str:
    return f"`helmrunner sync {release.metadata.name}`"


def needs_approval(release: HelmRelease) -> bool:
    """Whether a change would wait for a sync right now, going by the object alone."""
    try:
        return bool(requests.waiting_id(release) or of(release, "", None))
    except ValueError:  # The controller reports a bad annotation.
        return False


def cause_of(hold: Hold) -> str:
    who = f" by {hold.by}" if hold.by else ""
    what = {
        "rollback": f"rolled back to revision {hold.revision}",
        "revision": f"synced to {hold.revision}",
        "terminate": "terminated",
        "local": f"synced to local files ({hold.revision})",
    }[hold.cause]
    return what + who


def of_hold(hold: Hold) -> BlockedChange:
    message = f"{cause_of(hold)}; held until the spec, chart or values change, or `helmrunner sync`"
    steps = frozenset() if hold.cause in ("revision", "local") else frozenset(Step) - _REPAIRS
    return BlockedChange(requests.HELD, message, steps)


def of_moved_revision(hold: Hold) -> BlockedChange:
    """Blocks the upgrade to a held branch or tag that has moved since the sync."""
    held = of_hold(hold)
    message = f"{held.message}; {hold.revision} has moved since, which only a sync releases"
    return BlockedChange(held.reason, message, frozenset({Step.INSTALL, Step.UPGRADE}))


def of_lost_files(hold: Hold, why: str) -> BlockedChange:
    """Keeps the deployed revision, as after a rollback, when the held local files are gone."""
    held = of_hold(hold)
    return BlockedChange(held.reason, f"{held.message}; {why}", frozenset(Step) - _REPAIRS)


def is_behind(release: HelmRelease) -> bool:
    """Whether its dependants' changes must wait for its own.

    A follower that runs the newest passed version of its range is not behind. With frequent
    releases, a newer version is always waiting.
    """
    synced = conditions.find(release.status.conditions, SYNCED)
    if synced and synced.reason == requests.AWAITING_LEADERS:
        return why_not_desired(release) is not None
    return requests.has_pending_change(release)


def with_synced(release: HelmRelease, blocked: BlockedChange | None) -> HelmRelease:
    """Shows a blocked change in Synced, or else leaves that condition to the health monitor."""
    if blocked:
        return transitions.marked(release, SYNCED, "False", blocked.reason, blocked.message)
    synced = conditions.find(release.status.conditions, SYNCED)
    ours = synced is not None and synced.reason in requests.BLOCKING_REASONS
    return transitions.without(release, SYNCED) if ours else release


def while_blocked(release: HelmRelease, blocked: BlockedChange, *, running: bool) -> HelmRelease:
    """The status while a change waits. Ready goes on describing the deployed revision."""
    release = transitions.summarized(transitions.without(release, conditions.RECONCILING))
    ready = conditions.find(release.status.conditions, conditions.READY)
    if ready is None or ready.status == "Unknown" or (ready.status == "True" and not running):
        release = transitions.not_ready(release, blocked.reason, blocked.message)
    if conditions.is_true(release.status.conditions, conditions.READY):
        release = transitions.without(release, conditions.STALLED)
    return with_synced(release, blocked)
