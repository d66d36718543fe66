"""Hands a HelmRelease over from one shard to another, so that the two never write it at once.

A shard claims the object before its first Helm step, renews the claim while it acts, and removes
it when the result is saved. Labels and claim are on one object, so its resourceVersion decides
whether the move or the claim came first. No two machines' clocks are ever compared.
"""

import asyncio
import contextlib
import logging
import math
import secrets
from collections.abc import Awaitable, Callable

import orjson

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key, Object
from helmrunner.concurrency import tasks
from helmrunner.concurrency.requeue import Requeue
from helmrunner.controller.context import Context
from helmrunner.controller.releases.extensions import Claim, Default
from helmrunner.controller.runtime import status
from helmrunner.kube import errors, write_fence
from helmrunner.kube.client import FIELD_MANAGER

_log = logging.getLogger(__name__)

CLAIM = "shards.helmrunner.io/claim"
_LONGEST_CLAIM = 3600.0


class Moved(Exception):
    """The release now belongs to another shard, so no further action may start."""


class ShardClaims:
    """Runs `reconcile` only while no other shard may be writing the release."""

    def __init__(
        self,
        context: Context,
        reconcile: Callable[[Key, Claim], Awaitable[Requeue]],
        *,
        enqueue: Callable[[Key], None],
        forget: Callable[[HelmRelease], None],
    ) -> None:
        self._context = context
        self._reconcile = reconcile
        self._enqueue = enqueue
        self._forget = forget
        self._store = context.store(HelmRelease)
        self._claims: dict[Key, _ShardClaim] = {}
        self._first_seen: dict[Key, float] = {}
        """When another shard's claim was first seen as it is now."""
        self._store.subscribe(self._changed)

    async def reconcile(self, key: Key) -> Requeue:
        release = self._store.get(key)
        if release and (text := _claim_on(release)):
            shard, seconds = _read(text, self._context.settings.leader_election_lease_duration)
            if shard != self._context.shard.text:
                since = self._first_seen.setdefault(key, write_fence.now())
                if (left := since + seconds - write_fence.now()) > 0:
                    _log.info("waiting up to %.0fs for shard '%s' to let go", left, shard)
                    return Requeue.after(left, jitter=False)
                _log.warning("taking over from shard '%s', which has gone silent", shard)
            with contextlib.suppress(errors.NotFound):
                await _write(self._context, release, None, lambda now: _claim_on(now) == text)
            return Requeue.now()
        if release is None or not self._context.shard.text:
            return await self._reconcile(key, Default())
        claim = self._claims[key] = _ShardClaim(self._context, release)
        try:
            return await claim.run(self._reconcile(key, claim))
        finally:
            del self._claims[key]
            if claim.moved:
                self._forget(release)

    def _changed(self, old: HelmRelease | None, new: HelmRelease | None) -> None:
        if old is None:
            return
        if new is None and (claim := self._claims.get(old.key)):
            claim.left_shard()
        if new is None or _claim_on(new) != _claim_on(old):
            was_waiting = self._first_seen.pop(old.key, None) is not None
            if was_waiting and new and not _claim_on(new):
                self._enqueue(old.key)
            elif was_waiting and new:
                self._first_seen[old.key] = write_fence.now()


class _ShardClaim(Claim):
    """The claim of one reconcile. A fence blocks its writes, Helm's too, once the claim is lost."""

    def __init__(self, context: Context, release: HelmRelease) -> None:
        self._context = context
        self._release = release
        self._fence = write_fence.Fence()
        self._abort = asyncio.timeout(None)
        self._may_have_claimed = False
        self._renewing: asyncio.Task[None] | None = None
        self.moved = False

    async def run(self, work: Awaitable[Requeue]) -> Requeue:
        try:
            with self._fence.around_task():
                async with self._abort:
                    return await work
        except (TimeoutError, write_fence.Fenced):
            if self._fence.seconds_left:
                raise
            return Requeue.backoff()
        finally:
            await self._remove()

    def left_shard(self) -> None:
        self.moved = True
        if self._renewing is None:  # Without a claim, the new shard does not wait.
            self._cancel()

    async def acquire(self) -> None:
        if self._renewing is None and not self.moved:
            self._may_have_claimed = True
            if await self._renew(self._is_in_shard):
                self._renewing = asyncio.create_task(self._keep_renewing())
        if self.moved or self._renewing is None:
            raise Moved

    async def _renew(self, allowed: Callable[[HelmRelease], bool]) -> bool:
        settings = self._context.settings
        deadline = write_fence.now() + settings.leader_election_renew_deadline
        claim = {
            "shard": self._context.shard.text,
            "seconds": settings.leader_election_lease_duration,
            "heartbeat": secrets.token_hex(4),
        }
        text = orjson.dumps(claim).decode()
        if _claim_on(await _write(self._context, self._release, text, allowed)) != text:
            return False
        self._fence.keep_open_until(deadline)
        return True

    async def _keep_renewing(self) -> None:
        period = self._context.settings.leader_election_retry_period
        while left := self._fence.seconds_left:
            try:
                async with asyncio.timeout(left):
                    await asyncio.sleep(period)
                    if not await self._renew(
                        lambda now: self._is_ours(now) or self._is_in_shard(now)
                    ):
                        break
            except errors.NotFound:  # No shard can take over an object that is gone.
                return self._fence.keep_open_until(math.inf)
            except (errors.KubeError, TimeoutError) as error:
                _log.warning("cannot renew the claim: %s", str(error) or "timed out")
        _log.warning("the claim is lost, so the running action is cancelled")
        return self._cancel()

    def _cancel(self) -> None:
        self._fence.close()
        with contextlib.suppress(RuntimeError):  # The reconcile has ended, or is being cancelled.
            self._abort.reschedule(0)

    async def _remove(self) -> None:
        if self._renewing:
            await tasks.cancel_and_wait(self._renewing)
            if not self._fence.seconds_left:
                return  # A write may still be on its way, so the claim is left to expire.
        if self._may_have_claimed:
            try:
                async with asyncio.timeout(self._context.settings.leader_election_retry_period):
                    await _write(self._context, self._release, None, self._is_ours)
            except errors.NotFound:
                pass
            except (errors.KubeError, TimeoutError) as error:
                _log.warning("cannot remove the claim: %s", str(error) or "timed out")

    def _is_ours(self, now: HelmRelease) -> bool:
        return _read(_claim_on(now), 0)[0] == self._context.shard.text

    def _is_in_shard(self, now: HelmRelease) -> bool:
        free = not _claim_on(now) or self._is_ours(now)
        return free and self._context.shard.matches(now.metadata.labels)


async def _write(
    context: Context, release: HelmRelease, text: str | None, allowed: Callable[[HelmRelease], bool]
) -> HelmRelease:
    store = context.store(HelmRelease)
    if store.get(release.key) is None:  # Our watch no longer shows it.
        live = store.remember(await context.kube.get(store.resource, *release.key))
        if live.metadata.uid != release.metadata.uid:
            message = f"HelmRelease {release.key} was deleted and created again"
            raise errors.NotFound(404, {"message": message, "reason": "NotFound"})
        release = live

    def change(now: HelmRelease) -> Object:
        return {"metadata": {"annotations": {CLAIM: text}}} if allowed(now) else {}

    return await status.patch_guarded(context.kube, store, release, change, manager=FIELD_MANAGER)


def _claim_on(release: HelmRelease) -> str:
    return release.metadata.annotations.get(CLAIM, "")


def _read(text: str, default_seconds: float) -> tuple[str | None, float]:
    """The claim's shard and duration. An unreadable claim counts as another shard's."""
    try:
        claim = orjson.loads(text)
        return str(claim["shard"]), min(_LONGEST_CLAIM, float(claim["seconds"]))
    except (KeyError, TypeError, ValueError):
        return None, default_seconds
