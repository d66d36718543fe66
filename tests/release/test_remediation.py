import pytest

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.release import remediation as release_remediation
from helmrunner.release.remediation import RemediationPolicy

RETRY = {"name": "RetryOnFailure"}


def release(action, options, *, failures=0, **spec):
    status = {"lastAttemptedReleaseAction": action, f"{action}Failures": failures}
    spec = {"interval": "1m", action or "install": options, **spec}
    return HelmRelease.parse({"metadata": {"name": "web"}, "spec": spec, "status": status})


@pytest.mark.parametrize(
    ("action", "remediation", "strategy", "last"),
    [
        ("install", {"retries": 3}, "uninstall", False),
        ("install", {"remediateLastFailure": True}, "uninstall", True),
        ("upgrade", {}, "rollback", False),
        ("upgrade", {"retries": -1}, "rollback", False),
        ("upgrade", {"retries": 1, "strategy": "uninstall"}, "uninstall", True),
        ("upgrade", {"retries": 1, "remediateLastFailure": False}, "rollback", False),
    ],
)
def test_remediation_defaults(action, remediation, strategy, last):
    active = RemediationPolicy.active(release(action, {"remediation": remediation}))
    assert (active.remediation, active.remediates_last_failure) == (strategy, last)


@pytest.mark.parametrize("action", ["install", "upgrade"])
@pytest.mark.parametrize(
    ("options", "failures", "exhausted", "interval"),
    [
        ({}, 0, False, None),
        ({}, 1, True, None),
        ({"remediation": {"retries": 2}}, 2, False, None),
        ({"remediation": {"retries": 2}}, 3, True, None),
        ({"remediation": {"retries": -1}}, 99, False, None),
        ({"strategy": RETRY}, 99, False, 300),
        ({"strategy": RETRY | {"retryInterval": "1m30s"}}, 1, False, 90),
    ],
)
def test_retries(action, options, failures, exhausted, interval):
    given = RemediationPolicy.of(release(action, options, failures=failures), action)
    assert (given.exhausted, given.retry_interval) == (exhausted, interval)


@pytest.mark.parametrize(
    ("action", "general", "override", "expected"),
    [
        ("upgrade", True, None, True),
        ("upgrade", True, False, False),
        ("install", False, True, True),
        (None, False, True, False),
    ],
)
def test_the_last_action_decides_whether_tests_count(action, general, override, expected):
    options = {"remediation": {"ignoreTestFailures": override}}
    given = release(action, options, test={"ignoreFailures": general})
    assert release_remediation.ignores_tests(given) is expected
