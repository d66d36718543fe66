"""How long a failed release waits for its next attempt, and how many attempts use no retry.

Both follow from the status and Helm's storage, so an early reconcile or a restart changes neither.
"""

from dataclasses import dataclass
from datetime import datetime

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.concurrency.backoff import Backoff
from helmrunner.release import conditions, history, record, state
from helmrunner.release.observation import Observation
from helmrunner.release.remediation import RemediationPolicy
from helmrunner.release.state import ReleaseState

MAX_UNFINISHED = 10
"""After this many failed revisions in a row, a transient error uses a retry like any failure."""


@dataclass(frozen=True)
class Delay:
    seconds: float
    """The time that is left."""
    is_interval: bool
    """Whether it is the interval of `RetryOnFailure`, rather than a backoff."""


def failed_in_a_row(release: HelmRelease, seen: Observation | None) -> int:
    """Counts the failed revisions with the same inputs. An attempt that stored none is left out."""
    if seen is None:
        return 0
    known, stored = history.ordered(release.status.history), seen.snapshot
    # A transient error can also occur after Helm has stored a revision as deployed.
    alike = [
        (each.chart_version, each.config_digest) == (stored.chart_version, stored.config_digest)
        for each in known
    ]
    repeats = [*alike, False].index(False) - 1
    if not known and is_unrecorded(release, seen):
        repeats = stored.version
    return min(release.status.failures, max(seen.since_deployed, repeats))


def is_unrecorded(release: HelmRelease, seen: Observation) -> bool:
    """Whether the newest revision is from an attempt whose result never reached the status."""
    status, latest = release.status, history.latest(release.status.history)
    is_new = latest is None or latest.version < seen.snapshot.version
    ours = seen.owner_uid == release.metadata.uid or seen.snapshot.status == record.FAILED
    return is_new and ours and status.last_attempted_release_action is not None


def delay(
    release: HelmRelease, found: ReleaseState, in_a_row: int, backoff: Backoff, now: datetime
) -> Delay | None:
    """The wait before the next attempt. New inputs or `resetAt` end it, by resetting the counts."""
    status, policy = release.status, RemediationPolicy.active(release)
    if policy is None or not status.failures:
        return None
    if release.requested_at not in ("", status.last_handled_reconcile_at):
        return None
    types = [conditions.RELEASED, *[conditions.TEST_SUCCESS] * (found is ReleaseState.FAILED)]
    failures = [c for c in status.conditions if c.type in types and c.status == "False"]
    last = conditions.find(status.conditions, conditions.REMEDIATED) or next(iter(failures), None)
    if last is None or not last.last_transition_time:
        return None
    is_interval = False
    if last.reason in state.TRANSIENT_REASONS:
        # Tripling spreads the MAX_UNFINISHED revisions over a long outage.
        seconds = backoff.delay(in_a_row, 3)
    elif last.type == conditions.REMEDIATED:
        seconds = backoff.delay(policy.failures, 2)
    elif last.reason in state.UNFINISHED_REASONS or policy.retry_interval is None:
        return None
    else:
        # A condition's time is rounded down to the second.
        seconds, is_interval = policy.retry_interval + min(policy.retry_interval, 1), True
    elapsed = (now - datetime.fromisoformat(last.last_transition_time)).total_seconds()
    # A time far in the future is from a wrong clock, and would never be reached.
    return Delay(seconds - elapsed, is_interval) if abs(elapsed) < seconds else None
