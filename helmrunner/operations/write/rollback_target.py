"""Chooses the revision to roll back to."""

from dataclasses import dataclass

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.operations.read.release_view import ReleaseView
from helmrunner.operations.write.requests import OperationRefused
from helmrunner.release import history, record, remediation
from helmrunner.release.record import Record


@dataclass(frozen=True)
class RollbackTarget:
    version: int
    warnings: tuple[str, ...] = ()


def choose(subject: ReleaseView, version: int | None) -> RollbackTarget:
    """Without a `version`, chooses the last successful revision before the newest."""
    release = subject.release
    if subject.obstacle:
        if version is None:
            raise OperationRefused(f"{subject.obstacle}; name the revision to go back to")
        return RollbackTarget(version, (f"revision {version} is unchecked: {subject.obstacle}",))
    if version is None:
        newest = subject.revision()
        for earlier in subject.records[1:]:
            if _succeeded(release, earlier):
                return RollbackTarget(earlier.version)
        raise OperationRefused(f"{release.key} has no successful revision before {newest.version}")
    target = subject.revision(version)
    if record.is_pending(target.status):
        raise OperationRefused(
            f"revision {version} of {release.key} is unfinished ({target.status})"
        )
    if _succeeded(release, target):
        return RollbackTarget(version)
    return RollbackTarget(version, (f"revision {version} did not succeed",))


def _succeeded(release: HelmRelease, stored: Record) -> bool:
    # Check Helm's description too: a failed rollback marks even a failed revision superseded.
    failed = " failed" in stored.info.get("description", "")
    if failed or stored.status not in (record.DEPLOYED, record.SUPERSEDED):
        return False
    tests = history.test_hooks_of(stored, release.spec.test.filters or ())
    return remediation.ignores_tests(release) or all(
        test.phase != "Failed" for test in tests.values()
    )
