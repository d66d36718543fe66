"""Checks the health of a revision's objects once more, after Helm has reported success."""

import asyncio
import contextlib
import sys
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from helmrunner.api.resources import SECRET, Object, Resource
from helmrunner.concurrency.backoff import Backoff
from helmrunner.concurrency.retry import retry
from helmrunner.formats import yaml
from helmrunner.helm import objects
from helmrunner.helm.actions.run import ActionRun
from helmrunner.helm.command import HelmFailed
from helmrunner.helm.gateway.wait.health import Criteria
from helmrunner.helm.gateway.wait.state import MISSING, EarlyEnd, failure_of, timeout_of
from helmrunner.helm.objects import Located, listing
from helmrunner.helm.storage import RecordMetadata, edited
from helmrunner.helm.wait.criteria import of_success
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient
from helmrunner.release import health, record
from helmrunner.release.health import Health, Status, kstatus
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.record import Record

SETTLE_SECONDS = 3.0
"""How long a failure must last to count, and the least time that an unready object gets."""
_POLL_SECONDS = 1.0
_CONCURRENT_READS = 8
_CURRENT = Health(Status.CURRENT)


async def verify(run: ActionRun, clean_up: Callable[[Record], Awaitable[None]]) -> None:
    """Raises `HelmFailed`, with the revision pending again, unless every object is healthy."""
    release, action = run.helm_release, run.action
    if (criteria := await of_success(release, action)) is None:
        return
    cleans_up = action != "install" and getattr(release.spec, action).cleanup_on_fail
    newest = run.records.newest_written()
    revision = await run.records.read(newest) if newest else await run.storage.last()
    if revision is None or revision.status != record.DEPLOYED:
        return
    pending = _PendingStatus(run, revision)
    try:
        await _check(run, revision, pending, criteria)
    except (Exception, asyncio.CancelledError) as error:
        # A check that was cut short has not passed either.
        await pending.set()
        if cleans_up and isinstance(error, HelmFailed):
            await clean_up(revision)
        raise


async def _check(
    run: ActionRun, revision: Record, pending: "_PendingStatus", criteria: Criteria
) -> None:
    ran = _hooks_run(revision)
    remaining = run.helm_release.timeout(run.action) - _seconds_in_last_step(revision, ran)
    deadline = time.monotonic() + max(remaining, SETTLE_SECONDS)
    located = await _locate(run, revision, deadline)
    post_hook = any(f"post-{run.action}" in hook.get("events", ()) for hook in ran)
    reader = _Reader(
        run.cluster.kube, criteria, run.helm_release.origin_labels, after_post_hook=post_hook
    )
    awaited = [each for each in located if _is_awaited(each, criteria)]
    if not (unready := await reader.unready(awaited)):
        return
    wait = run.wait
    failing_since: dict[ObjectId, float] = {}
    while unready:
        wait.unverified, now = unready, time.monotonic()
        await pending.set()
        failed = sorted((id_ for id_, h in unready.items() if h.status == Status.FAILED), key=str)
        failing_since = {id_: failing_since.get(id_, now) for id_ in failed}
        lasting = [id_ for id_, since in failing_since.items() if now - since >= SETTLE_SECONDS]
        if lasting:
            wait.early_end = EarlyEnd(failure_of(lasting[0], unready[lasting[0]]))
        elif wait.interruption is not None:
            wait.early_end = EarlyEnd(wait.interruption, interrupted=True)
        elif now >= deadline and reader.error:
            raise reader.error
        elif now >= deadline:
            wait.early_end = EarlyEnd(timeout_of(unready))
        else:
            await asyncio.sleep(_POLL_SECONDS)
            unready = await reader.unready([each for each in awaited if each.id in unready])
            continue
        raise HelmFailed(wait.early_end.cause)
    wait.unverified = {}
    await pending.revert()


@dataclass
class _Reader:
    kube: KubeClient
    criteria: Criteria
    labels: dict[str, str]
    after_post_hook: bool
    error: errors.KubeError | None = None
    """The transient error that kept the latest round from reading an object."""
    _slots: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_CONCURRENT_READS))

    async def unready(self, awaited: list[Located]) -> dict[ObjectId, Health]:
        self.error = None
        listed = await listing.labelled(
            self.kube, awaited, self.labels, metadata_only=self._needs_only_metadata
        )
        results = await asyncio.gather(*(self._health(e, listed.get(e.id)) for e in awaited))
        pairs = zip(awaited, results, strict=True)
        return {each.id: found for each, found in pairs if found.status != Status.CURRENT}

    def _needs_only_metadata(self, id_: ObjectId) -> bool:
        return kstatus.has_no_status(id_) and not self.criteria.checks.find(id_)

    async def _health(self, each: Located, listed: Object | None) -> Health:
        if each.resource is None:
            return _CURRENT if self.after_post_hook else MISSING
        try:
            async with self._slots:
                found = await self._read(each, each.resource, listed)
                if found.status == Status.CURRENT or not (other := await self._preferred(each)):
                    return found
                return await self._read(each, other)
        except errors.KubeError as error:
            if not error.transient:
                return _CURRENT  # A release needs no right to read what it may write.
            self.error = error
            return Health(Status.IN_PROGRESS, f"it cannot be read: {error}")

    async def _read(
        self, each: Located, resource: Resource, listed: Object | None = None
    ) -> Health:
        id_, brief = each.id, self._needs_only_metadata(each.id)
        live = listed or await self.kube.find(
            resource, id_.namespace, id_.name, metadata_only=brief
        )
        gone = live is None or "deletionTimestamp" in live["metadata"]
        if gone and (self.after_post_hook or health.expires(live or each.body)):
            return _CURRENT
        if live is None:
            return MISSING
        live |= {"apiVersion": resource.api_version, "kind": resource.kind}
        return _CURRENT if health.is_paused(live) else await self.criteria.health_of(live)

    async def _preferred(self, each: Located) -> Resource | None:
        """A custom resource's preferred version, which Helm's waiter reads, if it is another."""
        if each.resource is None or "." not in each.id.group:
            return None
        # The health in the manifest's version counts if the other cannot be read.
        with contextlib.suppress(errors.Forbidden, errors.NotFound):
            group = await self.kube.request("GET", f"/apis/{each.id.group}")
            version = kstatus.field(group, "preferredVersion", "version")
            if version not in (None, each.id.version):
                other = replace(each.resource, version=version)
                await self.kube.get(other, each.id.namespace, each.id.name, metadata_only=True)
                return other
        return None


class _PendingStatus:
    """Puts the records back as they were during Helm's wait.

    If the check then fails, or the controller dies, the records look as after a failed wait.
    """

    def __init__(self, run: ActionRun, revision: Record) -> None:
        self._run = run
        self._stored = run.records.stored
        self._changes = {revision.version: (record.DEPLOYED, f"pending-{run.action}")}
        self._done: list[int] = []
        for secret in self._stored.values() if run.action != "install" else ():
            earlier = RecordMetadata.of(secret)
            if earlier and earlier.status == record.SUPERSEDED:
                self._changes[earlier.version] = (earlier.status, self._before(earlier.version))

    async def set(self) -> None:
        """Marks the revision as pending. A write that fails is repeated by the next call."""
        try:
            for version, (_, status) in self._changes.items():
                if version not in self._done:
                    await self._set(version, status)
                    self._done.append(version)
        except errors.KubeError as error:
            self._run.log.add(f"warn: cannot mark the revision as pending again: {error}")

    async def revert(self) -> None:
        while self._done:
            version = self._done.pop()
            await self._set(version, self._changes[version][0])

    def _before(self, version: int) -> str:
        """The status before Helm superseded a revision: the deployed one, or else the newest."""
        seen = self._run.edited.get(version) or self._run.storage.newest
        return seen.status if seen and seen.version == version else record.DEPLOYED

    async def _set(self, version: int, status: str) -> None:
        storage = self._run.storage
        name = record.secret_name(storage.name, version)
        secret = await storage.kube.get(SECRET, storage.namespace, name)
        # Write unconditionally: a cancelled write of ours may still arrive, and would conflict.
        del secret["metadata"]["resourceVersion"]
        secret = await asyncio.to_thread(edited, secret, lambda b: b["info"].update(status=status))
        self._stored[name] = await storage.kube.replace(SECRET, secret)


async def _locate(run: ActionRun, revision: Record, deadline: float) -> list[Located]:
    """The revision's objects, or none after a permanent error. The inventory warns of that."""
    try:
        return await retry(
            lambda: objects.of_record(run.cluster, revision, run.storage.parsed),
            attempts=sys.maxsize,
            if_error=lambda error: isinstance(error, errors.KubeError) and error.transient,
            backoff=Backoff(_POLL_SECONDS, _POLL_SECONDS),
            seconds=deadline - time.monotonic(),
        )
    except (errors.KubeError, yaml.YAMLError) as error:
        if isinstance(error, errors.KubeError) and error.transient:
            raise
        return []


def _is_awaited(each: Located, criteria: Criteria) -> bool:
    if not each.id.name:
        return False  # The record does not have a generated name.
    if isinstance(criteria.checks.find(each.id), health.Unawaited):
        return False
    return not health.is_paused(each.body) and not criteria.is_background_job(each.id)


def _hooks_run(revision: Record) -> list[Object]:
    """The hooks that this revision ran. A rollback's record also has those of its target."""
    began = _time(revision.info, "last_deployed")
    return [hook for hook in revision.hooks if _time(hook, "last_run", "started_at") >= began]


def _seconds_in_last_step(revision: Record, hooks: list[Object]) -> float:
    """The time since the last hook ended, when Helm's timeout started again."""
    ends = (_time(hook, "last_run", "completed_at") for hook in hooks)
    began = max([_time(revision.info, "last_deployed"), *ends])
    return (datetime.now(UTC) - began).total_seconds()


def _time(obj: Object, *path: str) -> datetime:
    text = kstatus.field(obj, *path)
    return datetime.fromisoformat(text) if text else datetime.min.replace(tzinfo=UTC)
