"""Kubernetes Events, sent in the background."""

import contextlib
import hashlib
import logging
import time
from collections.abc import Callable, Mapping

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
_FORWARDED_ANNOTATIONS = "event.toolkit.fluxcd.io/"


class EventRecorder(EventQueue):
    """A repeated event raises the count of the first one, as in client-go."""

    def __init__(
        self, kube: KubeClient, component: str, *, forward: Callable[[Object], None] | None = None
    ) -> None:
        super().__init__(self._write, _report_loss, length=QUEUE_LENGTH, backoff=Backoff(0.5, 4))
        self._kube = kube
        self._component = component
        self._forward = forward
        self._series: LRU[tuple[str, int]] = LRU(4096)
        """The name and the count of each Event that was written."""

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
        if len(message) > LONGEST_MESSAGE:
            # Keep both ends: a failure has its cause at the start, and its log at the end.
            half = LONGEST_MESSAGE // 2 - 4
            message = f"{message[:half]}\n[...]\n{message[-half:]}"
        fields = {"kind": obj.resource.kind, **obj.key._asdict(), "reason": reason}
        _log.log(logging.ERROR if warning else logging.INFO, message, extra={"fields": fields})
        own = obj.metadata.annotations
        forwarded = {name: own[name] for name in own if name.startswith(_FORWARDED_ANNOTATIONS)}
        event = new_event(obj, reason, message, self._component, warning=warning)
        event["metadata"]["annotations"] = {**forwarded, **(annotations or {})}
        self.put(obj.key, event)
        if self._forward:
            self._forward(event)

    async def _write(self, event: Object) -> None:
        identity = _identity(event)
        if series := self._series.get(identity):
            name, count = series
            patch = {"count": count + 1, "lastTimestamp": event["lastTimestamp"]}
            with contextlib.suppress(errors.NotFound):  # Events expire.
                await self._kube.patch(EVENT, event["metadata"]["namespace"], name, patch)
                self._series.put(identity, (name, count + 1))
                return
        with contextlib.suppress(errors.Conflict):  # An earlier attempt lost only its response.
            await self._kube.create(EVENT, event)
        self._series.put(identity, (event["metadata"]["name"], 1))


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


def _report_loss(event: Object, cause: object) -> None:
    namespace_deleted = isinstance(cause, errors.NotFound) or (
        isinstance(cause, errors.Forbidden) and "NamespaceTerminating" in str(cause.status)
    )
    level = logging.DEBUG if namespace_deleted else logging.WARNING
    extra = {"fields": {key: event["involvedObject"][key] for key in ("kind", "namespace", "name")}}
    _log.log(level, "the event %s was not recorded: %s", event["reason"], cause, extra=extra)
