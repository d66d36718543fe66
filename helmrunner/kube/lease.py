"""Leader election on Leases, by client-go's rules so that Flux can take part."""

import contextlib
import math
import socket
import uuid
from datetime import UTC, datetime

from helmrunner.api.resources import LEASE, Key, Object
from helmrunner.kube import errors, write_fence
from helmrunner.kube.client import KubeClient
from helmrunner.kube.retry import retry_on_conflict


def holder(lease: Object) -> str:
    return str(lease.get("spec", {}).get("holderIdentity") or "")


def is_current(lease: Object) -> bool:
    """Whether the Lease has a holder and has not expired, assuming that our clocks agree."""
    spec = lease.get("spec", {})
    if not holder(lease) or not spec.get("renewTime"):
        return False
    age = datetime.now(UTC) - datetime.fromisoformat(spec["renewTime"])
    return age.total_seconds() < _duration(lease)


class Candidate:
    """One process's claim on one Lease. Every write is guarded by the resourceVersion."""

    def __init__(self, kube: KubeClient, key: Key, *, duration: float) -> None:
        self.key = key
        self.identity = f"{socket.gethostname()}_{uuid.uuid4()}"
        # A wait that the server asks for could outlast the Lease, so the caller sets the pace.
        self._kube = kube.without_waiting()
        self._duration = math.ceil(duration)
        self._seen: Object = {}
        self._seen_at = 0.0

    async def claim(self) -> str:
        """Takes or renews the Lease if it may, and returns who holds it. Raises `Conflict`."""
        found = await self._kube.find(LEASE, *self.key)
        # A deleted Lease counts until it expires, because its holder may not have noticed.
        if found and found.get("spec") != self._seen.get("spec"):
            self._see(found)
        # Expiry counts from when we saw the Lease change, so that clocks need not agree.
        expired = write_fence.now() - self._seen_at >= _duration(self._seen)
        if holder(self._seen) not in ("", self.identity) and not expired:
            return holder(self._seen)
        self._see(await self._take(found))
        return self.identity

    async def release(self) -> None:
        """Lets another take over at once. Does nothing to a Lease that is not ours."""

        async def clear_holder() -> None:
            found = await self._kube.find(LEASE, *self.key)
            if found and holder(found) == self.identity:
                found["spec"] |= {"holderIdentity": "", "leaseDurationSeconds": 1}
                await self._kube.replace(LEASE, found)

        with contextlib.suppress(errors.Conflict):  # A cancelled renewal may still be applied.
            await retry_on_conflict(clear_holder, attempts=3)

    def _see(self, lease: Object) -> None:
        self._seen, self._seen_at = lease, write_fence.now()

    async def _take(self, lease: Object | None) -> Object:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec: Object = {"holderIdentity": self.identity, "leaseDurationSeconds": self._duration}
        spec["renewTime"] = now
        if not lease:
            spec |= {"acquireTime": now, "leaseTransitions": 0}
            return await self._kube.create(LEASE, {"metadata": self.key._asdict(), "spec": spec})
        spec = lease.get("spec", {}) | spec
        if holder(lease) != self.identity:
            spec |= {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", 0) + 1}
        return await self._kube.replace(LEASE, lease | {"spec": spec})


def _duration(lease: Object) -> int:
    return int(lease.get("spec", {}).get("leaseDurationSeconds") or 0)
