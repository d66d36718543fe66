"""`status.history`: snapshots of a release's records, newest first."""

from collections.abc import Collection, Iterable, Sequence

from helmrunner.api.actions import TestFilter
from helmrunner.api.status import Snapshot, TestHookStatus
from helmrunner.release import digests, record
from helmrunner.release.record import Record

SNAPSHOT_VERSION = "v2"
KEPT_WITHOUT_TARGET = 5
_TEST_EVENTS = {"test", "test-success"}

History = Sequence[Snapshot]


def snapshot_of(
    stored: Record, *, oci_digest: str = "", action: str = "", algorithm: str = "sha256"
) -> Snapshot:
    return Snapshot(
        api_version=SNAPSHOT_VERSION,
        digest=digests.record_digest(stored.body, oci_digest, algorithm),
        name=stored.name,
        namespace=stored.namespace,
        version=stored.version,
        status=stored.status,
        action=action,
        chart_name=stored.chart.get("name", ""),
        chart_version=stored.chart.get("version", ""),
        app_version=stored.chart.get("appVersion", ""),
        config_digest=digests.values_digest(stored.values, algorithm),
        first_deployed=record.timestamp(stored.info.get("first_deployed")) or record.EPOCH,
        last_deployed=record.timestamp(stored.info.get("last_deployed")) or record.EPOCH,
        deleted=record.timestamp(stored.info.get("deleted")),
        oci_digest=oci_digest,
    )


def rehash(stored: Record, like: Snapshot | None, algorithm: str = "sha256") -> Snapshot:
    """A snapshot whose digest compares with that of `like`, and whose values use `algorithm`."""
    theirs = like.digest.partition(":")[0] if like else ""
    theirs = theirs if theirs in digests.ALGORITHMS else algorithm
    fresh = snapshot_of(stored, oci_digest=like.oci_digest if like else "", algorithm=theirs)
    if theirs == algorithm:
        return fresh
    return fresh.replace(config_digest=digests.values_digest(stored.values, algorithm))


def ordered(history: Iterable[Snapshot]) -> list[Snapshot]:
    return sorted(history, key=lambda snapshot: snapshot.version, reverse=True)


def latest(history: History) -> Snapshot | None:
    return max(history, key=lambda snapshot: snapshot.version, default=None)


def with_records(
    history: History,
    written: Sequence[Record],
    *,
    action: str = "",
    oci_digest: str = "",
    algorithm: str = "sha256",
) -> list[Snapshot]:
    """Adds the newest record, and hashes anew the older ones that were written to."""
    by_version = {snapshot.version: snapshot for snapshot in history}
    for stored in written:
        known = by_version.get(stored.version)
        is_newest = stored is written[0]
        if known:
            fresh = snapshot_of(
                stored,
                oci_digest=known.oci_digest,
                action=(action if is_newest else "") or known.action,
                algorithm=algorithm,
            )
            by_version[stored.version] = fresh.replace(test_hooks=known.test_hooks)
        elif is_newest:
            by_version[stored.version] = snapshot_of(
                stored, oci_digest=oci_digest, action=action, algorithm=algorithm
            )
    return ordered(by_version.values())


def with_edits(history: History, edited: Sequence[Record], *, algorithm: str) -> list[Snapshot]:
    """Hashes anew those of the records that the history knows, and adds none."""
    for stored in edited:
        if any(snapshot.version == stored.version for snapshot in history):
            history = with_records(history, [stored], algorithm=algorithm)
    return list(history)


def with_failed(history: History, versions: Collection[int]) -> list[Snapshot]:
    """Marks revisions as failed. Helm calls them superseded, which makes them rollback targets."""
    return [s.replace(status=record.FAILED) if s.version in versions else s for s in history]


def rollback_target(history: History, *, ignore_tests: bool) -> Snapshot | None:
    for snapshot in ordered(history)[1:]:
        succeeded = snapshot.status in (record.DEPLOYED, record.SUPERSEDED)
        if succeeded and (ignore_tests or not has_failed_test(snapshot)):
            return snapshot
    return None


def trimmed(history: History, *, target: Snapshot | None) -> list[Snapshot]:
    """Keeps the newest snapshots, and `target` for a rollback."""
    snapshots = ordered(history)
    if target is None:
        return snapshots[:KEPT_WITHOUT_TARGET]
    return [*snapshots[: min(snapshots.index(target), KEPT_WITHOUT_TARGET)], target]


def matches(snapshot: Snapshot, stored: Snapshot) -> bool:
    """Whether a record is still as the snapshot saw it. Older formats cannot be checked."""
    return snapshot.api_version != SNAPSHOT_VERSION or snapshot.digest == stored.digest


def test_hooks_of(stored: Record, filters: Sequence[TestFilter]) -> dict[str, TestHookStatus]:
    excluded = {each.name for each in filters if each.exclude}
    included = {each.name for each in filters if not each.exclude}
    hooks = {}
    for hook in stored.hooks:
        name, run = hook.get("name", ""), hook.get("last_run") or {}
        selected = name not in excluded and (name in included or not included)
        if selected and _TEST_EVENTS.intersection(hook.get("events") or ()):
            hooks[name] = TestHookStatus(
                last_started=record.timestamp(run.get("started_at")),
                last_completed=record.timestamp(run.get("completed_at")),
                phase=run.get("phase", ""),
            )
    return hooks


def with_test_results(
    snapshot: Snapshot, stored: Record, filters: Sequence[TestFilter]
) -> Snapshot:
    """Adds the record's test results, if its tests ran to their end after it was deployed."""
    hooks = test_hooks_of(stored, filters)
    # A rollback copies the results of the revision that it goes back to.
    fresh = {
        name: hook if hook.last_started >= snapshot.last_deployed else TestHookStatus()
        for name, hook in hooks.items()
    }
    tested = snapshot.replace(test_hooks=fresh)
    return tested if is_tested(tested) else snapshot


def has_failed_test(snapshot: Snapshot) -> bool:
    return any(hook.phase == "Failed" for hook in (snapshot.test_hooks or {}).values())


def is_tested(snapshot: Snapshot) -> bool:
    """Whether all hooks have succeeded, or one has failed, at which Helm stops."""
    if snapshot.test_hooks is None:
        return False
    phases = {hook.phase for hook in snapshot.test_hooks.values()}
    return "Failed" in phases or phases <= {"Succeeded"}


def describe(snapshot: Snapshot) -> str:
    release = f"{snapshot.namespace}/{snapshot.name}.v{snapshot.version}"
    return f"release {release} with chart {snapshot.chart_name}@{snapshot.chart_version}"
