"""What would happen to a release next. The controller, `diff`, `doctor` and the page all ask here.

`compare.planning` gathers the facts.
"""

from dataclasses import dataclass, replace
from datetime import UTC, datetime

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.status import Snapshot
from helmrunner.concurrency.backoff import Backoff
from helmrunner.release import (
    conditions,
    history,
    record,
    remediation,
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
    """What Helm's storage holds under the name that the spec gives."""

    newest: Observation
    preserved_digest: str = ""
    """Of the values that an upgrade with `preserveValues` would store."""
    rollback_target: Snapshot | None = None
    """The revision that a remediation can go back to. Looked for if `may_roll_back`."""
    restoration: Restoration | None = None
    superseded_failures: frozenset[int] = frozenset()
    """The revisions that the history calls superseded, although they never succeeded."""


@dataclass(frozen=True)
class Plan:
    release: HelmRelease
    """With what its status had lost put back, which the step relies on."""
    state: ReleaseState
    why: str
    step: Step | Stall
    withheld: BlockedChange | None = None
    """Set if the step must wait for a person or a window."""
    stored: Snapshot | None = None
    """The newest revision."""
    rollback_target: Snapshot | None = None
    """Set if the step is a rollback."""
    moved: str | None = None
    """What has changed such that the step uninstalls the old release, and an install follows."""
    restored: bool = False
    """Whether the status was rebuilt from the record just now."""
    doubt: str = ""
    """Why it was not, although the record was made for this HelmRelease."""
    delay: Delay | None = None
    """Set if the step is a retry whose time has not come."""
    unnoted: bool = False
    """Whether the newest revision is from an attempt whose result never reached the status."""
    excuses_faults: bool = True
    """Whether a fault that cuts the step short would use up no retry."""

    @property
    def settled(self) -> bool:
        """Whether the deployed revision is the wanted one, and no other will be made."""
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
    """`release` has been through `transitions.attempting`, which forgets outdated failures."""
    if moved := target.change_of(release, desired.chart_name):
        withheld = held if held and Step.UPGRADE in held.steps else None
        why = f"the {moved} has changed"
        return Plan(release, ReleaseState.OUT_OF_SYNC, why, Step.UNINSTALL, withheld, moved=moved)
    found = stored.restoration if stored else None
    doubt, restored = found.doubt if found else "", found is not None and not found.doubt
    if stored and found and restored:
        release = restore.restored(release, found)
        stored = replace(stored, newest=replace(stored.newest, snapshot=found.snapshot))
        forced = False  # The annotation came with the backup, and has had its effect.
    seen = stored.newest if stored else None
    in_a_row = retries.failed_in_a_row(release, seen)
    unnoted = seen is not None and retries.is_unnoted(release, seen)
    spent = unnoted and in_a_row >= retries.MAX_CUT_SHORT and not forced
    if seen and spent and seen.snapshot.status == record.FAILED:
        release, unnoted = _with_failure_counted(release, seen.snapshot), False
    finding = _classify(release, desired, stored)
    if stored and stored.superseded_failures and finding.state is ReleaseState.FAILED:
        known = history.with_failed(release.status.history, stored.superseded_failures)
        release = transitions.changed(release, history=known)
    if stored and stored.rollback_target and finding.state is ReleaseState.FAILED:
        release = _with_target(release, stored.rollback_target)
    step = state.choose(release, finding, forced=forced)
    why = doubt or finding.why
    if step is Step.INSTALL and seen and not _can_be_replaced(seen, release):
        step = Step.UPGRADE
    if spent and finding.state is ReleaseState.UNMANAGED:
        step = Stall("RetriesExceeded", f"Gave up after {in_a_row} attempts that left no result")
    waits = held is not None and (Step.ROLLBACK if isinstance(step, Stall) else step) in held.steps
    if step is Step.ROLLBACK and stored:
        active = RemediationPolicy.of(release, "upgrade")
        if active.exhausted and in_a_row > retries.MAX_CUT_SHORT + 1:
            step = Stall(active.stall_reason, active.stall_message)
        elif stored.rollback_target is None:
            step, why = Step.UPGRADE, f"{why}, and the revision to go back to is gone"
            waits = held is not None and step in held.steps
    delay = None
    if step in (Step.INSTALL, Step.UPGRADE, Step.ROLLBACK) and not forced:
        moment = now or datetime.now(UTC)
        delay = retries.delay(release, finding.state, in_a_row, backoff, moment)
    return Plan(
        release,
        finding.state,
        why,
        step,
        withheld=held if waits else None,
        stored=seen.snapshot if seen else None,
        rollback_target=stored.rollback_target if stored and step is Step.ROLLBACK else None,
        restored=restored,
        doubt=doubt,
        delay=delay,
        unnoted=unnoted,
        excuses_faults=in_a_row + 1 < retries.MAX_CUT_SHORT,
    )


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
    desired = replace(desired, values_digest=stored.preserved_digest or desired.values_digest)
    finding = state.classify(release, desired, stored.newest.snapshot)
    if stored.newest.pinned_to != desired.pinned_to and finding.state in _MATCHING:
        return Finding(ReleaseState.OUT_OF_SYNC, "the chart is from another commit")
    return finding


def _with_target(release: HelmRelease, found: Snapshot) -> HelmRelease:
    """The history lacks a revision that was made elsewhere, or before the status was lost."""
    known = release.status.history
    if history.rollback_target(known, ignore_tests=remediation.ignores_tests(release)):
        return release
    return transitions.changed(release, history=history.ordered([*known, found]))


def _with_failure_counted(release: HelmRelease, stored: Snapshot) -> HelmRelease:
    """Makes an ordinary failure of an attempt that the controller did not see to its end."""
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
