"""Classifies a release into a state, like Flux's state.go, and chooses the step for it."""

import enum
from dataclasses import dataclass

from helmrunner.api import reasons
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.status import Snapshot
from helmrunner.release import conditions, digests, history, projects, record
from helmrunner.release.remediation import RemediationPolicy
from helmrunner.release.rollout import verification

API_SERVER_UNAVAILABLE = "APIServerUnavailable"
HELM_KILLED = "HelmKilled"
TRANSIENT_REASONS = (API_SERVER_UNAVAILABLE, HELM_KILLED)
UNFINISHED_REASONS = (
    *TRANSIENT_REASONS,
    reasons.HEALTH_CHECK_CANCELED,
    reasons.PENDING_RELEASE,
    projects.VIOLATION,
)
"""Reasons of Released=False for an action that was ended from outside, rather than failed."""


class ReleaseState(enum.Enum):
    ABSENT = "Absent"
    LOCKED = "Locked"
    UNINSTALLING = "Uninstalling"
    UNMANAGED = "Unmanaged"
    DEGRADED = "Degraded"
    FAILED = "Failed"
    OUT_OF_SYNC = "OutOfSync"
    UNTESTED = "Untested"
    IN_SYNC = "InSync"
    UNKNOWN = "Unknown"


class Step(enum.Enum):
    NOTHING = "nothing"
    INSTALL = "install"
    UPGRADE = "upgrade"
    TEST = "test"
    UNLOCK = "unlock"
    FAIL = "fail"
    """Marks an upgrade that turned Degraded during its verification as failed."""
    FINISH_UNINSTALL = "finish uninstall"
    """Completes an uninstall that was interrupted."""
    ROLLBACK = "rollback"
    """The rollback remediation."""
    UNINSTALL = "uninstall"
    """The uninstall remediation or, with `Plan.moved`, the removal of the old target's release."""


@dataclass(frozen=True)
class Desired:
    chart_name: str
    chart_version: str
    values_digest: str
    app_version: str = ""
    oci_digest: str = ""
    pinned_to: str = ""
    """The source revision that a sync chose, as `record.revision_label` spells it."""


@dataclass(frozen=True)
class Finding:
    state: ReleaseState
    why: str = ""


@dataclass(frozen=True)
class Stall:
    reason: str
    message: str

    @classmethod
    def of(cls, exhausted: RemediationPolicy) -> "Stall":
        return cls(exhausted.stall_reason, exhausted.stall_message)


def classify(release: HelmRelease, desired: Desired, stored: Snapshot | None) -> Finding:
    """`stored` is a fresh snapshot of the newest record, hashed as the status's newest one is."""
    if stored is None:
        return Finding(ReleaseState.ABSENT, "no release in storage")
    # Helm refuses to upgrade an `unknown` record, as it does a pending one.
    if record.is_pending(stored.status) or stored.status == "unknown":
        return Finding(ReleaseState.LOCKED, f"the release is {stored.status}")
    if stored.status == record.UNINSTALLED:
        return Finding(ReleaseState.ABSENT, "the release was uninstalled")
    if stored.status == record.UNINSTALLING:
        return Finding(ReleaseState.UNINSTALLING, "an uninstall was interrupted")
    latest = history.latest(release.status.history)
    if latest is None:
        return Finding(ReleaseState.UNMANAGED, "found a release that was made elsewhere")
    # The record may be marked as failed already, if a crash came before the status was written.
    if verification.has_failed(release) and (latest.version, latest.status) == (
        stored.version,
        record.DEPLOYED,
    ):
        return Finding(ReleaseState.DEGRADED, verification.cause(release))
    if not history.matches(latest, stored):
        return Finding(ReleaseState.UNMANAGED, "the stored release was changed elsewhere")
    if stored.status == record.FAILED:
        return Finding(ReleaseState.FAILED, "the release has failed")
    if stored.status == record.SUPERSEDED:
        return Finding(
            ReleaseState.OUT_OF_SYNC, "the revision that superseded the newest one is gone"
        )
    if stored.status != record.DEPLOYED:
        return Finding(ReleaseState.UNKNOWN, f"the newest revision has status '{stored.status}'")
    if why := difference(release, desired, stored):
        return Finding(ReleaseState.OUT_OF_SYNC, why)
    if release.spec.test.enable:
        if not history.is_tested(latest):
            return Finding(ReleaseState.UNTESTED, "the release has not been tested")
        policy = RemediationPolicy.active(release)
        if policy and not policy.ignores_tests and history.has_failed_test(latest):
            return Finding(ReleaseState.FAILED, "a test has failed")
    return Finding(ReleaseState.IN_SYNC)


def choose(release: HelmRelease, finding: Finding, *, forced: bool) -> Step | Stall:
    failed_or_unmanaged = finding.state in (ReleaseState.FAILED, ReleaseState.UNMANAGED)
    if failed_or_unmanaged and _install_is_unfinished(release):
        return Step.INSTALL  # An upgrade would skip the install's hooks, and its retries.
    if finding.state is not ReleaseState.FAILED:
        # An action that a transient error ended is repeated, even if only a force asked for it.
        forced = forced or _reason(release, conditions.RELEASED) in TRANSIENT_REASONS
    match finding.state:
        case ReleaseState.ABSENT:
            return _unless_exhausted(Step.INSTALL, RemediationPolicy.of(release, "install"), forced)
        case ReleaseState.OUT_OF_SYNC:
            return _unless_exhausted(Step.UPGRADE, RemediationPolicy.of(release, "upgrade"), forced)
        case ReleaseState.LOCKED:
            return Step.UNLOCK
        case ReleaseState.DEGRADED:
            return Step.FAIL
        case ReleaseState.UNINSTALLING:
            return Step.FINISH_UNINSTALL
        case ReleaseState.UNMANAGED:
            return Step.UPGRADE
        case ReleaseState.UNTESTED:
            return Step.UPGRADE if forced else Step.TEST
        case ReleaseState.FAILED:
            return _after_failure(release, forced)
        case ReleaseState.IN_SYNC | ReleaseState.UNKNOWN:
            return Step.UPGRADE if forced else Step.NOTHING


def difference(release: HelmRelease, desired: Desired, stored: Snapshot) -> str | None:
    """Which input differs from those that the stored revision was made from."""
    if (stored.chart_name, stored.chart_version) != (desired.chart_name, desired.chart_version):
        return "the chart has changed"
    if stored.config_digest != desired.values_digest:
        return "the values have changed"
    spec, status = release.spec, release.status
    latest = history.latest(status.history)
    released_by_old_flux = (
        (latest is None or latest.api_version != history.SNAPSHOT_VERSION)
        and status.observed_generation == release.metadata.generation
        and conditions.is_true(status.conditions, conditions.RELEASED)
        and conditions.find(status.conditions, conditions.REMEDIATED) is None
    )
    if released_by_old_flux:  # It kept neither of the digests below.
        return None
    if digests.post_renderers_digest(spec.post_renderers) != status.observed_post_renderers_digest:
        return "the post-renderers have changed"
    common = digests.common_metadata_digest(spec.common_metadata)
    return (
        None if common == status.observed_common_metadata_digest else "commonMetadata has changed"
    )


def _unless_exhausted(step: Step, policy: RemediationPolicy, forced: bool) -> Step | Stall:
    return Stall.of(policy) if policy.exhausted and not forced else step


def _reason(release: HelmRelease, type_: str) -> str:
    found = conditions.find(release.status.conditions, type_)
    return found.reason if found else ""


def _install_is_unfinished(release: HelmRelease) -> bool:
    status = release.status
    return (
        status.last_attempted_release_action == "install"
        and _reason(release, conditions.RELEASED)
        in (*TRANSIENT_REASONS, reasons.PENDING_RELEASE, projects.VIOLATION)
        and all(each.status not in (record.DEPLOYED, record.SUPERSEDED) for each in status.history)
    )


def _after_failure(release: HelmRelease, forced: bool) -> Step | Stall:
    policy = RemediationPolicy.active(release)
    reason = _reason(release, conditions.RELEASED)
    if (
        reason in UNFINISHED_REASONS
        and _reason(release, conditions.REMEDIATED) not in TRANSIENT_REASONS
    ):
        return Step.UPGRADE
    # A count of zero means that the inputs have changed since the last failure.
    if forced or policy is None or policy.retry_interval is not None or policy.failures <= 0:
        return Step.UPGRADE
    if policy.exhausted and not policy.remediates_last_failure:
        return Stall.of(policy)
    if policy.remediation == "uninstall":
        return Step.UNINSTALL
    if history.rollback_target(release.status.history, ignore_tests=policy.ignores_tests) is None:
        message = "Failed to perform remediation: there is no earlier revision to roll back to"
        return Stall("MissingRollbackTarget", message)
    return Step.ROLLBACK
