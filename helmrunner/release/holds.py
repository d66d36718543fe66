"""Why a wanted change is not being released."""

from dataclasses import dataclass
from datetime import UTC, datetime

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key
from helmrunner.release import annotations, conditions, requests, transitions
from helmrunner.release.requests import Hold
from helmrunner.release.state import Step

SYNCED = "Synced"


@dataclass(frozen=True)
class BlockedChange:
    reason: str
    message: str
    steps: frozenset[Step]
    seconds: float | None = None
    """How soon it ends by itself."""


def of(
    release: HelmRelease,
    change: str,
    hold: Hold | None,
    *,
    approved: bool = False,
    behind: Key | None = None,
) -> BlockedChange | None:
    """What stands in the way of a change right now. Tests and remediations never wait.

    `behind` is a dependency whose own change is withheld.
    """
    if hold:
        return of_hold(hold)
    if approved or requests.approves(requests.request_of(release), change):
        return None
    sync = f"`helmrunner sync {release.metadata.name}`"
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


def needs_approval(release: HelmRelease) -> bool:
    """Whether a change would wait for a sync right now, as far as the object itself tells."""
    try:
        return bool(requests.waiting_id(release) or of(release, "", None))
    except ValueError:  # The controller reports a bad annotation.
        return False


def of_hold(hold: Hold) -> BlockedChange:
    who = f" by {hold.by}" if hold.by else ""
    what = {
        "rollback": f"rolled back to revision {hold.revision}",
        "revision": f"synced to {hold.revision}",
        "terminate": "terminated",
    }[hold.cause]
    message = f"{what}{who}; held until the spec, chart or values change, or `helmrunner sync`"
    mending = {Step.UNLOCK, Step.FINISH_UNINSTALL}
    steps = frozenset() if hold.cause == "revision" else frozenset(Step) - mending
    return BlockedChange(requests.HELD, message, steps)


def of_moved_revision(hold: Hold) -> BlockedChange:
    """For a held branch or tag that no longer stands for what the sync released."""
    held = of_hold(hold)
    message = f"{held.message}; {hold.revision} has moved since, which only a sync releases"
    return BlockedChange(held.reason, message, frozenset({Step.INSTALL, Step.UPGRADE}))


def has_pending_change(release: HelmRelease) -> bool:
    synced = conditions.find(release.status.conditions, SYNCED)
    return synced is not None and synced.reason in (
        requests.AWAITING_APPROVAL,
        requests.OUTSIDE_WINDOW,
    )


def with_synced(release: HelmRelease, withholding: BlockedChange | None) -> HelmRelease:
    """Sets Synced, or gives it back to whoever compares the objects."""
    if withholding:
        return transitions.marked(release, SYNCED, "False", withholding.reason, withholding.message)
    synced = conditions.find(release.status.conditions, SYNCED)
    ours = synced is not None and synced.reason in requests.BLOCKING_REASONS
    return transitions.without(release, SYNCED) if ours else release


def while_blocked(
    release: HelmRelease, withholding: BlockedChange, *, running: bool
) -> HelmRelease:
    """Ready goes on describing the revision that is there."""
    release = transitions.summarized(transitions.without(release, conditions.RECONCILING))
    ready = conditions.find(release.status.conditions, conditions.READY)
    if ready is None or ready.status == "Unknown" or (ready.status == "True" and not running):
        why = withholding.reason, withholding.message
        release = transitions.marked(release, conditions.READY, "False", *why)
    if conditions.is_true(release.status.conditions, conditions.READY):
        release = transitions.without(release, conditions.STALLED)
    return with_synced(release, withholding)
