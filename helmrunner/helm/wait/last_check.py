"""Judging a revision's objects by reads of our own, once Helm has called it a success."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from helmrunner.api.resources import SECRET, Object, Resource
from helmrunner.formats import yaml
from helmrunner.helm import objects, storage
from helmrunner.helm.actions.attempt import Attempt
from helmrunner.helm.command import HelmFailed
from helmrunner.helm.gateway.wait import state as wait_state
from helmrunner.helm.gateway.wait.health import Criteria
from helmrunner.helm.objects import Located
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

CleanUp = Callable[[Record], Awaitable[None]]


async def run(
    attempt: Attempt, criteria: Criteria, *, timeout: float, clean_up: CleanUp | None = None
) -> None:
    """Raises `HelmFailed`, with the revision pending again, unless every object is healthy."""
    revision = await _newest(attempt)
    if revision is None or revision.status != record.DEPLOYED:
        return
    reopening = _Reopening(attempt, revision)
    try:
        await _check(attempt, revision, reopening, criteria, timeout)
    except (Exception, asyncio.CancelledError) as error:
        # A check that was cut short has not passed either.
        await reopening.do()
        if clean_up and isinstance(error, HelmFailed):
            await clean_up(revision)
        raise


async def _check(
    attempt: Attempt, revision: Record, reopening: "_Reopening", criteria: Criteria, timeout: float
) -> None:
    ran = _hooks_run(revision)
    deadline = time.monotonic() + max(
        timeout - _seconds_in_last_step(revision, ran), SETTLE_SECONDS
    )
    located = await _locate(attempt, revision, deadline)
    post_hook = any(f"post-{attempt.action}" in hook.get("events", ()) for hook in ran)
    reader = _Reader(attempt.cluster.kube, criteria, after_post_hook=post_hook)
    awaited = [each for each in located if _is_awaited(each, criteria)]
    if not (unready := await reader.unready(awaited)):
        return
    await _outwait(attempt, reader, reopening, awaited, unready, deadline)
    await reopening.undo()


async def _outwait(
    attempt: Attempt,
    reader: "_Reader",
    reopening: "_Reopening",
    awaited: list[Located],
    unready: dict[ObjectId, Health],
    deadline: float,
) -> None:
    state = attempt.opening.channel.wait
    failing_since: dict[ObjectId, float] = {}
    while unready:
        state.unverified, now = unready, time.monotonic()
        await reopening.do()
        failed = sorted((id_ for id_, h in unready.items() if h.status == Status.FAILED), key=str)
        failing_since = {id_: failing_since.get(id_, now) for id_ in failed}
        lasting = [id_ for id_, since in failing_since.items() if now - since >= SETTLE_SECONDS]
        if lasting:
            state.early_end = wait_state.EarlyEnd(
                wait_state.failure_of(lasting[0], unready[lasting[0]])
            )
        elif state.interruption is not None:
            state.early_end = wait_state.EarlyEnd(state.interruption, interrupted=True)
        elif now >= deadline and reader.fault:
            raise reader.fault
        elif now >= deadline:
            state.early_end = wait_state.EarlyEnd(wait_state.timeout_of(unready))
        else:
            await asyncio.sleep(_POLL_SECONDS)
            unready = await reader.unready([each for each in awaited if each.id in unready])
            continue
        raise HelmFailed(state.early_end.cause)
    state.unverified = {}


@dataclass
class _Reader:
    kube: KubeClient
    criteria: Criteria
    after_post_hook: bool
    fault: errors.KubeError | None = None
    """What kept the latest round from reading an object."""
    _turns: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_CONCURRENT_READS))

    async def unready(self, awaited: list[Located]) -> dict[ObjectId, Health]:
        self.fault = None
        found = await asyncio.gather(*map(self._judge, awaited))
        pairs = zip(awaited, found, strict=True)
        return {each.id: verdict for each, verdict in pairs if verdict.status != Status.CURRENT}

    async def _judge(self, each: Located) -> Health:
        if each.resource is None:
            return _CURRENT if self.after_post_hook else wait_state.MISSING
        try:
            async with self._turns:
                found = await self._read(each, each.resource)
                if found.status == Status.CURRENT or not (other := await self._preferred(each)):
                    return found
                return await self._read(each, other)
        except errors.KubeError as error:
            if not error.transient:
                return _CURRENT  # A release needs no right to read what it may write.
            self.fault = error
            return Health(Status.IN_PROGRESS, f"it cannot be read: {error}")

    async def _read(self, each: Located, resource: Resource) -> Health:
        id_ = each.id
        brief = kstatus.has_no_status(id_) and not self.criteria.checks.find(id_)
        live = await self.kube.find(resource, id_.namespace, id_.name, metadata_only=brief)
        leaving = live is None or "deletionTimestamp" in live["metadata"]
        if leaving and (self.after_post_hook or health.expires(live or each.body)):
            return _CURRENT
        if live is None:
            return wait_state.MISSING
        live |= {"apiVersion": resource.api_version, "kind": resource.kind}
        return _CURRENT if health.is_paused(live) else await self.criteria.health_of(live)

    async def _preferred(self, each: Located) -> Resource | None:
        """Waiters read a custom resource in the preferred version, whose status may differ."""
        if each.resource is None or "." not in each.id.group:
            return None
        # The verdict on the manifest's version stands if the other cannot be had.
        with contextlib.suppress(errors.Forbidden, errors.NotFound):
            group = await self.kube.request("GET", f"/apis/{each.id.group}")
            version = kstatus.field(group, "preferredVersion", "version")
            if version not in (None, each.id.version):
                other = replace(each.resource, version=version)
                await self.kube.get(other, each.id.namespace, each.id.name, metadata_only=True)
                return other
        return None


class _Reopening:
    """Puts the records back as they were during Helm's wait.

    However the action then ends, even with the controller's death, it is as if that wait had.
    """

    def __init__(self, attempt: Attempt, revision: Record) -> None:
        self._attempt = attempt
        self._stored = attempt.opening.channel.records.stored
        self._changes = {revision.version: (record.DEPLOYED, f"pending-{attempt.action}")}
        self._done: list[int] = []
        for secret in self._stored.values() if attempt.action != "install" else ():
            earlier = storage.RecordMetadata.of(secret)
            if earlier and earlier.status == record.SUPERSEDED:
                self._changes[earlier.version] = (earlier.status, self._before(earlier.version))

    async def do(self) -> None:
        """What the API server refuses is left for the next call."""
        try:
            for version, (_, status) in self._changes.items():
                if version not in self._done:
                    await self._set(version, status)
                    self._done.append(version)
        except errors.KubeError as error:
            self._attempt.log.add(f"warn: cannot mark the revision as pending again: {error}")

    async def undo(self) -> None:
        while self._done:
            version = self._done.pop()
            await self._set(version, self._changes[version][0])

    def _before(self, version: int) -> str:
        """Helm supersedes what was deployed, or if nothing was, the newest revision."""
        seen = self._attempt.edited.get(version) or self._attempt.store.newest
        return seen.status if seen and seen.version == version else record.DEPLOYED

    async def _set(self, version: int, status: str) -> None:
        store = self._attempt.store
        name = record.secret_name(store.name, version)

        def changed(secret: Object) -> Object:
            body = record.decode(secret)
            body["info"]["status"] = status
            # A write of ours that was cancelled may still arrive, and must not cause a conflict.
            del secret["metadata"]["resourceVersion"]
            return record.encode(secret, body)

        secret = await asyncio.to_thread(
            changed, await store.kube.get(SECRET, store.namespace, name)
        )
        self._stored[name] = await store.kube.replace(SECRET, secret)


async def _newest(attempt: Attempt) -> Record | None:
    records = attempt.opening.channel.records
    newest = records.newest_written()
    return await records.read(newest) if newest else await attempt.store.last()


async def _locate(attempt: Attempt, revision: Record, deadline: float) -> list[Located]:
    """Empty if the objects can never be listed, of which InventoryBuildFailed then warns."""
    while True:
        try:
            return await objects.of_record(attempt.cluster, revision, attempt.store.parsed)
        except yaml.YAMLError:
            return []
        except errors.KubeError as error:
            if not error.transient:
                return []
            if time.monotonic() >= deadline:
                raise
        await asyncio.sleep(_POLL_SECONDS)


def _is_awaited(each: Located, criteria: Criteria) -> bool:
    if not each.id.name:
        return False  # The record does not tell a generated name.
    if isinstance(criteria.checks.find(each.id), health.Unawaited):
        return False
    return not health.is_paused(each.body) and not criteria.is_background_job(each.id)


def _hooks_run(revision: Record) -> list[Object]:
    """A rollback's record also has the runs of the revision that it went back to."""
    began = _time(revision.info.get("last_deployed"))
    return [
        hook
        for hook in revision.hooks
        if _time(kstatus.field(hook, "last_run", "started_at")) >= began
    ]


def _seconds_in_last_step(revision: Record, hooks: list[Object]) -> float:
    """Helm's timeout starts anew after each hook."""
    ends = (_time(kstatus.field(hook, "last_run", "completed_at")) for hook in hooks)
    began = max([_time(revision.info.get("last_deployed")), *ends])
    return (datetime.now(UTC) - began).total_seconds()


def _time(text: str | None) -> datetime:
    return datetime.fromisoformat(text) if text else datetime.min.replace(tzinfo=UTC)
