"""The remediation settings and failure counts that apply to an install or an upgrade."""

from dataclasses import dataclass
from typing import Literal

from helmrunner.api import reasons
from helmrunner.api.actions import RemediationStrategy
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.formats import durations
from helmrunner.release.objects import immutability

DEFAULT_RETRY_INTERVAL = 300.0

ReleaseAction = Literal["install", "upgrade"]


@dataclass(frozen=True)
class RemediationPolicy:
    action: ReleaseAction
    failures: int
    retries: int
    remediation: RemediationStrategy
    remediates_last_failure: bool
    ignores_tests: bool
    retry_interval: float | None
    """Set under `RetryOnFailure`, which upgrades again instead of remediating."""
    refusal: str = ""
    """The message if an immutable field failed the last attempt. A retry would fail the same."""

    @classmethod
    def of(cls, release: HelmRelease, action: ReleaseAction) -> "RemediationPolicy":
        spec, status = release.spec, release.status
        upgrading = action == "upgrade"
        options = spec.upgrade if upgrading else spec.install
        remediation, strategy = options.remediation, options.strategy
        last, tests = remediation.remediate_last_failure, remediation.ignore_test_failures
        interval = None
        if strategy and strategy.name == "RetryOnFailure":
            given = strategy.retry_interval
            interval = durations.parse(given) if given else DEFAULT_RETRY_INTERVAL
        failures = status.upgrade_failures if upgrading else status.install_failures
        attempted = failures > 0 and status.last_attempted_release_action == action
        if refusal := immutability.refusal_of(release) if attempted else "":
            by_default = upgrading and remediation.retries != 0
            last = interval is None and (by_default if last is None else last)
            interval = None
        return cls(
            action=action,
            failures=failures,
            retries=remediation.retries,
            remediation=(spec.upgrade.remediation.strategy or "rollback")
            if upgrading
            else "uninstall",
            remediates_last_failure=upgrading and remediation.retries > 0 if last is None else last,
            ignores_tests=spec.test.ignore_failures if tests is None else tests,
            retry_interval=interval,
            refusal=refusal,
        )

    @classmethod
    def active(cls, release: HelmRelease) -> "RemediationPolicy | None":
        """The policy of the action that was last attempted."""
        action = release.status.last_attempted_release_action
        return cls.of(release, action) if action else None

    @property
    def exhausted(self) -> bool:
        used_up = self.retry_interval is None and 0 <= self.retries < self.failures
        return used_up or bool(self.refusal)

    @property
    def stall_reason(self) -> str:
        return immutability.REASON if self.refusal else reasons.RETRIES_EXCEEDED

    @property
    def stall_message(self) -> str:
        return self.refusal or f"Failed to {self.action} after {self.failures} attempt(s)"


def ignores_tests(release: HelmRelease) -> bool:
    policy = RemediationPolicy.active(release)
    return policy.ignores_tests if policy else release.spec.test.ignore_failures
