"""Decides a release's next step. The controller, `diff`, `doctor` and the page all ask here.

`compare.stored_release` reads the facts that it needs from Helm's storage.
"""

from dataclasses import dataclass, replace
from datetime import UTC, datetime

from helmrunner.api import reasons
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.status import Snapshot
from helmrunner.concurrency.backoff import Backoff
from helmrunner.release import (
    conditions,
    history,
    holds,
    record,
    remediation,
    requests,
    restore,
    retries,
    state,
    target,
    transitions,
)
from helmrunner.release.holds import BlockedChange
from helmrunner.release.observation import Observation
from helmrunner.release.remediation import RemediationPolicy
from helmrunner.release.restore import Restoration
from helmrunner.release.retries import Delay
from helmrunner.release.state import Desired, Finding, ReleaseState, Stall, Step

_MATCHING = (ReleaseState.IN_SYNC, ReleaseState.UNTESTED)
_AT_ONCE = Backoff()


@dataclass(frozen=True)
class Stored:
    """What Helm's storage has under the name that the spec gives."""

    newest: Observation
    preserved_digest: str = ""
    """The digest of the values that an upgrade with `preserveValues` would store."""
    rollback_target: Snapshot | None = None
    """The revision that a remediation can go back to. It is only read if `may_roll_back`."""
    restoration: Restoration | None = None
    superseded_failures: frozenset[int] = frozenset()
    """The revisions that the history calls superseded, although they never succeeded."""


@dataclass(frozen=True)
class Plan:
    release: HelmRelease
    """The release with the status that the step starts from, rebuilt if it had been lost."""
    state: ReleaseState
    why: str
    step: Step | Stall
    blocked_by: BlockedChange | None = None
    """Set if the step must wait for a person or a window."""
    stored: Snapshot | None = None
    """The newest revision."""
    rollback_target: Snapshot | None = None
    """Set if the step is a rollback."""
    moved: str | None = None
    """The part of the target that has changed, if the step uninstalls the old release for that."""
    restored: bool = False
    """Whether the status was rebuilt from the record just now."""
    unverified: bool = False
    """Whether it was not rebuilt, because the record's objects are missing or not ready."""
    delay: Delay | None = None
    """Set if the step is a retry whose time has not come."""
    unrecorded: bool = False
    """Whether the newest revision is from an attempt whose result never reached the status."""
    outdated: bool = False
    """Whether the step fails a revision that is no longer the desired one."""
    may_be_exempt: bool = True
    """If true, a transient error, a project violation or an interruption counts as no retry."""

    @property
    def settled(self) -> bool:
        """Whether the deployed revision is the desired one, and no other will be made."""
        return self.state in _MATCHING and self.step in (Step.NOTHING, Step.TEST)


def decide(
    release: HelmRelease,
    desired: Desired,
    stored: Stored | None,
    *,
    held: BlockedChange | None = None,
    forced: bool = False,
    backoff: Backoff = _AT_ONCE,
    now: datetime | None = None,
) -> Plan:
    """Rebuilds a lost status, classifies the release, chooses a step, and delays or blocks it.

    `release` must have been through `transitions.attempting`, which resets old failures.
    """
    if move := for_changed_target(release, desired, held):
        return move
    restoration = stored.restoration if stored else None
    unverified = restoration.doubt if restoration else ""
    restored = restoration is not None and not unverified
    if stored and restoration and restored:
        release = restore.restored(release, restoration)
        stored = replace(stored, newest=replace(stored.newest, snapshot=restoration.snapshot))
        forced = False  # The annotation came with the backup, and has had its effect.
    seen = stored.newest if stored else None
    in_a_row = retries.failed_in_a_row(release, seen)
    unrecorded = seen is not None and retries.is_unrecorded(release, seen)
    too_many = unrecorded and in_a_row >= retries.MAX_UNFINISHED and not forced
    if seen and too_many and seen.snapshot.status == record.FAILED:
        release, unrecorded = _with_failure_counted(release, seen.snapshot), False

    finding = _classify(release, desired, stored)
    if stored and finding.state is ReleaseState.FAILED:
        release = _with_rollback_history(release, stored)
    step, why = state.choose(release, finding, forced=forced), unverified or finding.why
    if too_many and finding.state is ReleaseState.UNMANAGED:
        message = f"Gave up after {in_a_row} attempts that left no result"
        step = Stall(reasons.RETRIES_EXCEEDED, message)
    elif stored:
        step, why = _possible_step(release, step, why, stored, in_a_row)

    delay, makes_revision = None, step in (Step.INSTALL, Step.UPGRADE, Step.ROLLBACK)
    if makes_revision and not forced:
        delay = retries.delay(release, finding.state, in_a_row, backoff, now or datetime.now(UTC))
    planned = Plan(
        release,
        finding.state,
        why,
        step,
        stored=seen.snapshot if seen else None,
        rollback_target=stored.rollback_target if stored and step is Step.ROLLBACK else None,
        restored=restored,
        unverified=bool(unverified),
        delay=delay,
        unrecorded=unrecorded,
        outdated=bool(stored and step is Step.FAIL and _differs(release, desired, stored)),
        may_be_exempt=not makes_revision or in_a_row + 1 < retries.MAX_UNFINISHED,
    )
    # A stall takes the place of a remediation, so it waits when one would.
    return _unless_blocked(
        planned, held, Step.ROLLBACK if isinstance(step, Stall) else step, unverified
    )


def for_changed_target(
    release: HelmRelease, desired: Desired, held: BlockedChange | None
) -> Plan | None:
    """The plan to uninstall the old release, if its target has changed. It waits as an upgrade."""
    if (moved := target.change_of(release, desired.chart_name)) is None:
        return None
    why = f"the {moved} has changed"
    planned = Plan(release, ReleaseState.OUT_OF_SYNC, why, Step.UNINSTALL, moved=moved)
    return _unless_blocked(planned, held, Step.UPGRADE)


def may_roll_back(release: HelmRelease, seen: Observation) -> bool:
    """Whether `decide` needs to know the rollback target."""
    active, latest = RemediationPolicy.active(release), history.latest(release.status.history)
    if active is None or active.remediation != "rollback" or active.retry_interval is not None:
        return False
    failed = seen.snapshot.status == record.FAILED
    failed = failed or bool(latest and history.has_failed_test(latest) and not active.ignores_tests)
    return failed and bool(release.status.failures or active.failures)


def _classify(release: HelmRelease, desired: Desired, stored: Stored | None) -> Finding:
    if stored is None:
        return state.classify(release, desired, None)
    finding = state.classify(release, _as_stored(desired, stored), stored.newest.snapshot)
    if stored.newest.pinned_to != desired.pinned_to and finding.state in _MATCHING:
        return Finding(ReleaseState.OUT_OF_SYNC, "the chart is from another commit")
    return finding


def _differs(release: HelmRelease, desired: Desired, stored: Stored) -> bool:
    return bool(state.difference(release, _as_stored(desired, stored), stored.newest.snapshot))


def _as_stored(desired: Desired, stored: Stored) -> Desired:
    return replace(desired, values_digest=stored.preserved_digest or desired.values_digest)


def _possible_step(
    release: HelmRelease, step: Step | Stall, why: str, stored: Stored, failed_in_a_row: int
) -> tuple[Step | Stall, str]:
    """The step that the state calls for, or its substitute if Helm's storage rules it out."""
    if step is Step.INSTALL and not _can_be_replaced(stored.newest, release):
        return Step.UPGRADE, why
    if step is Step.ROLLBACK:
        active = RemediationPolicy.of(release, "upgrade")
        if active.exhausted and failed_in_a_row > retries.MAX_UNFINISHED + 1:
            return Stall.of(active), why
        if stored.rollback_target is None:
            return Step.UPGRADE, f"{why}, and the revision to go back to is gone"
    return step, why


def _unless_blocked(
    planned: Plan, held: BlockedChange | None, counts_as: Step, unverified: str = ""
) -> Plan:
    if held is None or counts_as not in held.steps:
        # A hold shows in Synced even while no step waits. An approval or a window does not.
        shown = held if held and held.reason == requests.HELD else None
        return replace(planned, release=holds.with_synced(planned.release, shown))
    if unverified:
        held = replace(held, message=f"{held.message}; {unverified}")
        planned = replace(planned, release=transitions.without(planned.release, conditions.READY))
    return replace(planned, blocked_by=held)


def _with_rollback_history(release: HelmRelease, stored: Stored) -> HelmRelease:
    """Corrects the history from storage, so that it names the right rollback target."""
    known = history.with_failed(release.status.history, stored.superseded_failures)
    listed = history.rollback_target(known, ignore_tests=remediation.ignores_tests(release))
    if stored.rollback_target and not listed:  # It was made elsewhere, or the status was lost.
        known = history.ordered([*known, stored.rollback_target])
    return transitions.changed(release, history=known)


def _with_failure_counted(release: HelmRelease, stored: Snapshot) -> HelmRelease:
    """Counts an attempt whose result never reached the status as an ordinary failure."""
    action = release.status.last_attempted_release_action or "upgrade"
    release = transitions.changed(release, history=[stored, *release.status.history])
    message = f"Helm {action} was cut short too often, last for {history.describe(stored)}"
    return transitions.failed(
        transitions.without(release, conditions.REMEDIATED),
        conditions.RELEASED,
        f"{action.capitalize()}Failed",
        message,
        uses_retry=True,
    )


def _can_be_replaced(seen: Observation, release: HelmRelease) -> bool:
    status = seen.snapshot.status
    return status == record.UNINSTALLED or (status, seen.owner) == (record.FAILED, release.key)
