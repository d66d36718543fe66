"""Reads from Helm's storage the facts that `release.plan` decides by. Nothing here writes."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import replace

from helmrunner.api import meta
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import HELM_RELEASE
from helmrunner.api.status import Snapshot
from helmrunner.compare import restored_objects
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.errors import StorageError
from helmrunner.helm.storage import Storage
from helmrunner.kube import errors
from helmrunner.release import digests, history, plan, record, remediation, restore, transitions
from helmrunner.release.holds import BlockedChange
from helmrunner.release.observation import Observation
from helmrunner.release.plan import Plan, Stored
from helmrunner.release.record import Record
from helmrunner.release.rollout.charts import ChartId
from helmrunner.release.state import Desired
from helmrunner.release.values import Values, compose


async def forecast(
    release: HelmRelease,
    desired: Desired,
    values: Values,
    cluster: Cluster,
    *,
    held: BlockedChange | None = None,
    syncing: bool = False,
    storage: Storage | None = None,
) -> Plan:
    """The first step of the next reconcile. `syncing` is for one that a sync asks for."""
    storage = storage or Storage(cluster.kube, release.storage_namespace, release.release_name)
    forced = transitions.is_requested(release, meta.FORCE_AT, release.status.last_handled_force_at)
    release = transitions.attempting(release, desired, anew=syncing)
    seen = await observe(release, storage, digests.algorithm_of(desired.values_digest))
    stored = await gather(release, desired, values, cluster, storage, seen) if seen else None
    return plan.decide(release, desired, stored, held=held, forced=forced)


async def observe(
    release: HelmRelease, storage: Storage, algorithm: str, known: Observation | None = None
) -> Observation | None:
    """Observes the newest record. Returns `known`, without opening it, if it is unchanged."""
    expected = storage.newest or known
    revisions = await storage.revisions(known=expected.resource_version if expected else "")
    like = history.latest(release.status.history)
    unchanged = known and revisions and known.resource_version == revisions[0].resource_version
    if known and unchanged and known.snapshot.oci_digest == (like.oci_digest if like else ""):
        return known
    if (stored := await storage.open_newest(revisions)) is None:
        return None
    deployed = next((each.version for each in revisions if each.status == record.DEPLOYED), 0)
    return Observation(
        await asyncio.to_thread(history.rehash, stored, like, algorithm),
        stored.resource_version,
        stored.owner,
        pinned_to=stored.source_revision if stored.pinned else "",
        owner_uid=stored.owner_uid,
        since_deployed=stored.version - deployed,
        chart=ChartId.of(stored),
    )


async def gather(
    release: HelmRelease,
    desired: Desired,
    values: Values,
    cluster: Cluster,
    storage: Storage,
    seen: Observation,
    *,
    permitted: Callable[[], Awaitable[bool]] | None = None,
) -> Stored:
    """Reads the other facts. A release that is in sync or only needs an upgrade costs no request.

    `permitted` is asked before the objects that the newest record names are read.
    """
    found, wanted = Stored(seen), desired.values_digest
    algorithm = digests.algorithm_of(wanted)
    if release.spec.upgrade.preserve_values and seen.snapshot.config_digest != wanted:
        digest = await digest_when_preserved(seen, storage, values, wanted)
        found = replace(found, preserved_digest=digest)
    lost = await _lost_record(release, desired, cluster, storage, seen)
    if lost and (permitted is None or await permitted()):
        restoration = await asyncio.to_thread(restore.of, release, desired, lost, algorithm)
        restoration = await restored_objects.verified(restoration, release, cluster, lost)
        return replace(found, restoration=restoration)
    if plan.may_roll_back(release, seen):
        failed = await _superseded_failures(release, storage)
        known = history.with_failed(release.status.history, failed)
        release = transitions.changed(release, history=known)
        target = await _rollback_target(release, storage, seen.snapshot, algorithm)
        return replace(found, rollback_target=target, superseded_failures=failed)
    return found


async def digest_when_preserved(
    seen: Observation, storage: Storage, values: Values, digest: str
) -> str:
    """What an upgrade with `preserveValues` would store, given values with that digest."""
    if digest not in seen.preserved:
        stored = await storage.get(seen.snapshot.version)
        merged = compose.preserved(values.data, stored.values if stored else {})
        algorithm = digests.algorithm_of(digest)
        result = await asyncio.to_thread(digests.values_digest, merged, algorithm)
        seen.preserved.clear()
        seen.preserved[digest] = result
    return seen.preserved[digest]


async def is_made_for(release: HelmRelease, cluster: Cluster, stored: Record) -> bool:
    """Whether a controller made the record for this HelmRelease, or for one that it replaces."""
    if not await asyncio.to_thread(restore.is_made_for, release, stored):
        return False
    # Another cluster may have a controller of its own, and a HelmRelease of the same name.
    if release.spec.kube_config:
        with contextlib.suppress(errors.Forbidden):
            other = await cluster.kube.find(HELM_RELEASE, *release.key, metadata_only=True)
            return other is None or other["metadata"]["uid"] == release.metadata.uid
    return True


async def _lost_record(
    release: HelmRelease, desired: Desired, cluster: Cluster, storage: Storage, seen: Observation
) -> Record | None:
    """The newest record, if it was made for the release and the status has lost it."""
    stored = await storage.last() if restore.may_apply(release, desired, seen) else None
    if stored is None or stored.resource_version != seen.resource_version:
        return None
    # Beside a history, only the label tells a lost revision from a rollback by hand.
    if release.status.history and stored.made_as != str(stored.version):
        return None
    # A rollback to a revision of plain Helm has no labels, so only the hold tells who made it.
    if stored.owner is None and restore.is_held_at(release, stored):
        return stored
    return stored if await is_made_for(release, cluster, stored) else None


async def _superseded_failures(release: HelmRelease, storage: Storage) -> frozenset[int]:
    failed = set()
    for known in release.status.history:
        if known.status == record.SUPERSEDED:
            with contextlib.suppress(StorageError):
                if (stored := await storage.get(known.version)) and not stored.succeeded:
                    failed.add(known.version)
    return frozenset(failed)


async def _rollback_target(
    release: HelmRelease, storage: Storage, newest: Snapshot, algorithm: str
) -> Snapshot | None:
    """The history's rollback target if intact, or else the last good revision that it lacks."""
    known = [each for each in release.status.history if each.version < newest.version]
    ignore_tests = remediation.ignores_tests(release)
    if wanted := history.rollback_target([newest, *known], ignore_tests=ignore_tests):
        stored = await storage.get(wanted.version)
        now = await asyncio.to_thread(history.rehash, stored, wanted) if stored else None
        return wanted if now and history.matches(wanted, now) else None
    in_history = {each.version for each in known}
    for revision in await storage.revisions():
        if revision.version >= newest.version or revision.version in in_history:
            continue
        try:
            stored = await storage.get(revision.version)
        except StorageError:
            continue
        if stored and (stored.was_uninstalled or stored.namespace != newest.namespace):
            break
        if stored and stored.succeeded:
            found = await asyncio.to_thread(history.snapshot_of, stored, algorithm=algorithm)
            found = history.with_test_results(found, stored, release.spec.test.filters)
            if ignore_tests or not history.has_failed_test(found):
                return found
    return None
