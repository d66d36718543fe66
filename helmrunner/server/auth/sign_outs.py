"""Tells the other replicas of a sign-out, through an Event in the server's own namespace.

The Event holds only a digest, so reading it gives no session, and forging one ends none.
"""

import asyncio
import hashlib
import logging
import time

from cachetools import TTLCache

from helmrunner.api.resources import EVENT
from helmrunner.kube import errors, watch
from helmrunner.kube.client import KubeClient

_log = logging.getLogger(__name__)

_REASON = "SignedOut"
_KIND = "HelmrunnerSession"
_COMPONENT = "helmrunner-server"
_ANNOUNCE_SECONDS = 3
_MAX_EVENTS_PER_MINUTE = 120
"""Anyone with a token can sign in and out, and must not fill etcd that way."""
_MAX_REMEMBERED = 100_000
_DAY = 24 * 3600


class SignOuts:
    """The sessions that were signed out. A `session` is a secret that identifies one."""

    def __init__(self, kube: KubeClient | None, *, seconds: float) -> None:
        """Each is kept for `seconds`, or a day. Without `kube`, only this replica knows of it."""
        self._kube = kube
        self._digests: TTLCache[str, bool] = TTLCache(_MAX_REMEMBERED, max(seconds, _DAY))
        self._recent: TTLCache[str, bool] = TTLCache(_MAX_EVENTS_PER_MINUTE, 60)

    def __contains__(self, session: str) -> bool:
        return _digest(session) in self._digests

    async def add(self, session: str) -> None:
        self._digests[digest := _digest(session)] = True
        if self._kube is None:
            return
        if len(self._recent) >= _MAX_EVENTS_PER_MINUTE:
            _log.warning("other replicas miss a sign-out: there are too many")
            return
        self._recent[digest] = True
        name = {"namespace": self._kube.config.namespace, "name": f"session-{digest}"}
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        event = {
            "metadata": name,
            "involvedObject": {"kind": _KIND, **name},
            "type": "Normal",
            "reason": _REASON,
            "message": "A session of the web page has ended",
            "source": {"component": _COMPONENT},
            "firstTimestamp": now,
            "lastTimestamp": now,
        }
        try:
            async with asyncio.timeout(_ANNOUNCE_SECONDS):
                await self._kube.create(EVENT, event, manager=_COMPONENT)
        except errors.Conflict:
            pass
        except (errors.KubeError, TimeoutError) as error:
            _log.warning("other replicas miss a sign-out: %s", str(error) or "timed out")

    async def follow(self) -> None:
        """Learns of the other replicas' sign-outs, until it is cancelled."""
        if self._kube is None:
            return
        events = watch.follow(
            self._kube,
            EVENT,
            self._kube.config.namespace,
            fields=f"involvedObject.kind={_KIND},reason={_REASON}",
            metadata_only=True,
            monitor=_Warnings(),
        )
        async for change, event in events:
            if change == "ADDED":
                self._digests[event["metadata"]["name"].removeprefix("session-")] = True


class _Warnings:
    """Logs each cause once while the watch is refused. The server reports outages elsewhere."""

    _logged = ""

    def opened(self) -> None:
        self._logged = ""

    def failed(self, error: errors.KubeError) -> None:
        if not error.transient and str(error) != self._logged:
            self._logged = str(error)
            _log.warning("cannot learn of sign-outs at other replicas: %s", error)


def _digest(session: str) -> str:
    return hashlib.sha256(session.encode(errors="replace")).hexdigest()[:32]
