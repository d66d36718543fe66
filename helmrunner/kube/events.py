"""Kubernetes Events, sent in the background."""

import contextlib
import hashlib
import logging
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

import orjson

from helmrunner.api.meta import KubeObject
from helmrunner.api.resources import EVENT, Object
from helmrunner.concurrency.backoff import Backoff
from helmrunner.concurrency.lru import LRU
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient
from helmrunner.kube.event_queue import EventQueue

_log = logging.getLogger(__name__)

QUEUE_LENGTH = 500
LONGEST_MESSAGE = 16_384
_MAX_SERIES = 4096
_FORWARDED_ANNOTATIONS = "event.toolkit.fluxcd.io/"


class _Series(NamedTuple):
    name: str
    occurrences: int


class EventRecorder(EventQueue):
    """A repeated event raises the count of the first one, as in client-go."""

    def __init__(
        self, kube: KubeClient, component: str, *, forward: Callable[[Object], None] | None = None
    ) -> None:
        super().__init__(self._write, _report_loss, length=QUEUE_LENGTH, backoff=Backoff(0.5, 4))
        self._kube = kube
        self._component = component
        self._forward = forward
        self._series: LRU[_Series] = LRU(_MAX_SERIES)

    def record(
        self,
        obj: KubeObject,
        reason: str,
        message: str,
        *,
        warning: bool = False,
        annotations: Mapping[str, str] | None = None,
    ) -> None:
        """Logs the event and queues it. Never waits and never fails."""
        message = _shortened(message)
        fields = {"kind": obj.resource.kind, **obj.key._asdict(), "reason": reason}
        _log.log(logging.ERROR if warning else logging.INFO, message, extra={"fields": fields})
        forwarded = {
            name: value
            for name, value in obj.metadata.annotations.items()
            if name.startswith(_FORWARDED_ANNOTATIONS)
        }
        event = new_event(obj, reason, message, self._component, warning=warning)
        event["metadata"]["annotations"] = {**forwarded, **(annotations or {})}
        self.put(obj.key, event)
        if self._forward:
            self._forward(event)

    async def _write(self, event: Object) -> None:
        identity = _identity(event)
        series = await self._repeat(identity, event) or await self._create(event)
        self._series.put(identity, series)

    async def _repeat(self, identity: bytes, event: Object) -> _Series | None:
        if not (series := self._series.get(identity)):
            return None
        patch = {"count": series.occurrences + 1, "lastTimestamp": event["lastTimestamp"]}
        try:
            await self._kube.patch(EVENT, event["metadata"]["namespace"], series.name, patch)
        except errors.NotFound:  # Events expire.
            return None
        return _Series(series.name, patch["count"])

    async def _create(self, event: Object) -> _Series:
        with contextlib.suppress(errors.Conflict):  # An earlier attempt lost only its response.
            await self._kube.create(EVENT, event)
        return _Series(event["metadata"]["name"], 1)


def new_event(
    obj: KubeObject, reason: str, message: str, component: str, *, warning: bool = False
) -> Object:
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    name = f"{obj.key.name[:236].rstrip('.-')}.{time.time_ns():x}"
    return {
        "metadata": {"namespace": obj.key.namespace, "name": name},
        "involvedObject": {
            "apiVersion": obj.resource.api_version,
            "kind": obj.resource.kind,
            **obj.key._asdict(),
            "uid": obj.metadata.uid,
            "resourceVersion": obj.metadata.resource_version,
        },
        "type": "Warning" if warning else "Normal",
        "reason": reason,
        "message": message,
        "source": {"component": component},
        "reportingComponent": component,
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }


def _identity(event: Object) -> bytes:
    parts = [event["involvedObject"]["uid"], event["metadata"]["annotations"]]
    parts += [event["type"], event["reason"], event["message"]]
    return hashlib.sha256(orjson.dumps(parts, option=orjson.OPT_SORT_KEYS)).digest()


def _shortened(message: str) -> str:
    # Keep both ends: a failure has its cause at the start, and its log at the end.
    if len(message) <= LONGEST_MESSAGE:
        return message
    half = LONGEST_MESSAGE // 2 - 4
    return f"{message[:half]}\n[...]\n{message[-half:]}"


def _report_loss(event: Object, cause: object) -> None:
    namespace_deleted = isinstance(cause, errors.NotFound) or (
        isinstance(cause, errors.Forbidden) and "NamespaceTerminating" in str(cause.status)
    )
    subject = event["involvedObject"]
    _log.log(
        logging.DEBUG if namespace_deleted else logging.WARNING,
        "the event %s was not recorded: %s",
        event["reason"],
        cause,
        extra={"fields": {name: subject[name] for name in ("kind", "namespace", "name")}},
    )
