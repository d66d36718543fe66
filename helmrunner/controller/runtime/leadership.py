"""Leader election: no two controllers, ours or Flux's, may act on the same releases."""

import asyncio
import contextlib
import hashlib
import logging
from collections.abc import AsyncIterator

from helmrunner.api.resources import LEASE, Key, Object
from helmrunner.concurrency.tasks import cancel_and_wait
from helmrunner.controller.errors import LeadershipLost, StartError
from helmrunner.controller.settings import FLUX_NAMESPACE, Settings
from helmrunner.kube import errors, lease, write_fence
from helmrunner.kube.client import KubeClient

_log = logging.getLogger(__name__)
_UNSHARDED = "helm-controller-leader-election"
_RELEASE_TIMEOUT = 5.0


def lease_name(selector: str) -> str:
    if not selector:
        return _UNSHARDED
    return f"{_UNSHARDED}-{hashlib.sha256(selector.encode()).hexdigest()[:8]}"


def overlaps(ours: str, other: str) -> bool:
    """Whether two Leases cover some of the same releases. Different shards are taken not to."""
    return ours == other or (other.startswith(_UNSHARDED) and _UNSHARDED in (ours, other))


class Leadership:
    """Holds our Lease if leader election is on, and always checks for rival controllers.

    A rival holds a Lease that overlaps ours, in our namespace or in Flux's.
    """

    def __init__(self, kube: KubeClient, settings: Settings) -> None:
        self.fence = write_fence.Fence()
        """Guards the writes of every client but `kube`, which must be able to write the Lease."""
        self.standing_by = False
        self.trouble: errors.KubeError | None = None
        """Why the latest request for the Leases failed."""
        self._kube = kube
        self._settings = settings
        self._period = settings.leader_election_retry_period
        self._electing = settings.enable_leader_election
        namespace = settings.runtime_namespace or kube.config.namespace
        self._key = Key(namespace, lease_name(settings.watch_label_selector))
        duration = settings.leader_election_lease_duration
        self._candidate = lease.Candidate(kube, self._key, duration=duration)
        self._renewals: dict[Key, object] = {}
        self._last_listed: dict[str, list[Object]] = {}
        self._unreadable: set[str] = set()

    async def acquire(self) -> None:
        """Returns once this process may act. Once it has stood by, no error makes it give up."""
        try:
            if self._electing:
                await self._stand_by()
            elif rival := await self._check_for_rival():
                raise StartError(
                    f"another controller is running: {rival}. "
                    "Stop it, or pass --enable-leader-election to wait for it"
                )
        except errors.KubeError as error:
            raise StartError(f"cannot use the Lease {self._key}: {error}") from error

    async def keep(self) -> LeadershipLost:
        """Returns, with the fence closed, once this process may act no longer."""
        checks = [self._until_rival()]
        if self._electing:
            checks += [self._until_taken(), self._until_overdue()]
        tasks = [asyncio.create_task(check) for check in checks]
        try:
            return LeadershipLost(f"stopped at once: {await next(asyncio.as_completed(tasks))}")
        finally:
            self.fence.close()
            await cancel_and_wait(*tasks)

    async def release(self) -> None:
        self.fence.close()
        if not (self._electing and self._settings.leader_election_release_on_cancel):
            return
        try:
            async with asyncio.timeout(_RELEASE_TIMEOUT):
                await self._candidate.release()
        except (errors.KubeError, TimeoutError) as error:
            _log.warning("cannot give up the Lease %s: %s", self._key, str(error) or "timed out")

    async def _stand_by(self) -> None:
        reported = ""
        while True:
            try:
                async with self._noting_errors():
                    obstacle = await self._rival() or await self._claim()
            except errors.KubeError as error:
                if not (self.standing_by or isinstance(error, errors.Conflict)):
                    raise
                if str(error) != reported:
                    _log.warning("cannot take the Lease %s: %s", self._key, error)
                reported = str(error)
            else:
                self.standing_by = bool(obstacle)
                if not obstacle:
                    _log.info("took the Lease %s as %s", self._key, self._candidate.identity)
                    return
                if obstacle != reported:
                    _log.info("standing by: %s", reported := obstacle)
            await asyncio.sleep(self._period)

    @contextlib.asynccontextmanager
    async def _timeout(self) -> AsyncIterator[None]:
        """Limits a request to half the renew deadline, which leaves time for a second try."""
        try:
            async with asyncio.timeout(self._settings.leader_election_renew_deadline / 2):
                yield
        except TimeoutError:
            raise errors.Unreachable("the API server did not answer in time") from None

    @contextlib.asynccontextmanager
    async def _noting_errors(self) -> AsyncIterator[None]:
        try:
            async with self._timeout():
                yield
        except errors.KubeError as error:
            self.trouble = None if isinstance(error, errors.Conflict) else error
            raise
        self.trouble = None

    async def _check_for_rival(self) -> str:
        async with self._noting_errors():
            return await self._rival()

    async def _claim(self) -> str:
        """Takes or renews the Lease. Returns who holds it instead, if anyone."""
        # The deadline counts from before the request, so it ends before any other candidate's.
        deadline = write_fence.now() + self._settings.leader_election_renew_deadline
        async with self._timeout():
            holder = await self._candidate.claim()
        if holder != self._candidate.identity:
            return f"{holder} holds the Lease {self._key}"
        self.fence.keep_open_until(deadline)
        return ""

    async def _until_taken(self) -> str:
        while True:
            await asyncio.sleep(self._period)
            try:
                if self.fence.seconds_left and (successor := await self._claim()):
                    return successor
            except errors.KubeError as error:
                _log.warning("cannot renew the Lease %s: %s", self._key, error)

    async def _until_overdue(self) -> str:
        while left := self.fence.seconds_left:
            await asyncio.sleep(min(left, self._period))
        deadline = self._settings.leader_election_renew_deadline
        return f"the Lease {self._key} was not renewed for {deadline:g}s"

    async def _until_rival(self) -> str:
        while True:
            await asyncio.sleep(self._period)
            was_working = self.trouble is None
            try:
                if rival := await self._check_for_rival():
                    return rival
            except errors.KubeError as error:
                if was_working:
                    _log.warning("cannot look for other controllers: %s", error)

    async def _rival(self) -> str:
        for namespace in dict.fromkeys([self._key.namespace, FLUX_NAMESPACE]):
            for found in await self._leases(namespace):
                key = Key.of(found)
                is_ours = self._electing and key == self._key
                if not is_ours and overlaps(self._key.name, key.name) and self._is_held(found):
                    return f"{lease.holder(found)} holds the Lease {key}"
        return ""

    def _is_held(self, found: Object) -> bool:
        # A Lease that is being renewed is held, even if its holder's clock is behind ours.
        renewal = found.get("spec", {}).get("renewTime")
        renewed = self._renewals.get(Key.of(found), renewal) != renewal
        self._renewals[Key.of(found)] = renewal
        return lease.is_current(found) or (renewed and bool(lease.holder(found)))

    async def _leases(self, namespace: str) -> list[Object]:
        try:
            self._last_listed[namespace] = await self._kube.list(LEASE, namespace)
        except errors.Forbidden as error:
            if namespace not in self._unreadable:
                self._unreadable.add(namespace)
                _log.warning("a controller in %s would go unnoticed: %s", namespace, error)
        # The last list still counts, because an API server that is starting refuses everyone.
        return self._last_listed.get(namespace, [])
