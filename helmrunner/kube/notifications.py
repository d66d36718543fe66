"""Posts the events of releases and sources to Flux's notification-controller."""

import contextlib
import functools
import logging
import socket
from collections.abc import AsyncIterator, Callable

import aiohttp

from helmrunner.api import reasons
from helmrunner.api.resources import SOURCE_GROUP, Object
from helmrunner.concurrency.backoff import Backoff
from helmrunner.kube import connection_errors, errors
from helmrunner.kube.event_queue import EventQueue

_log = logging.getLogger(__name__)

QUEUE_LENGTH = 500
_TIMEOUT = aiohttp.ClientTimeout(total=5)
_DUPLICATE = 429
_KUBERNETES_ONLY = {
    reasons.HELM_CHART_CONFIGURED,
    reasons.HELM_CHART_CREATED,
    reasons.HELM_CHART_DELETED,
    "HelmChartSyncErr",
}


@contextlib.asynccontextmanager
async def forwarding(address: str) -> AsyncIterator[Callable[[Object], None]]:
    """Yields a function that queues a Kubernetes Event, and never waits or fails."""
    session = aiohttp.ClientSession(timeout=_TIMEOUT, cookie_jar=aiohttp.DummyCookieJar())
    send = functools.partial(_post, session, address)
    queue = EventQueue(send, _report_loss, length=QUEUE_LENGTH, backoff=Backoff(1, 8))
    async with session, queue:

        def forward(event: Object) -> None:
            subject = event["involvedObject"]
            if event["reason"] not in _KUBERNETES_ONLY:
                queue.put((subject["kind"], subject["namespace"], subject["name"]), event)

        yield forward


async def _post(session: aiohttp.ClientSession, address: str, event: Object) -> None:
    annotations = event["metadata"]["annotations"]
    # Providers show the controller's name and tag by it, so a source keeps the one it has in Flux.
    is_source = event["involvedObject"]["apiVersion"].startswith(f"{SOURCE_GROUP}/")
    payload = {
        "involvedObject": event["involvedObject"],
        "severity": "error" if event["type"] == "Warning" else "info",
        "timestamp": event["lastTimestamp"],
        "message": event["message"],
        "reason": event["reason"],
        **({"metadata": annotations} if annotations else {}),
        "reportingController": "source-controller" if is_source else event["reportingComponent"],
        "reportingInstance": socket.gethostname(),
    }
    try:
        async with session.post(address, json=payload, allow_redirects=False) as response:
            status = response.status
    except (aiohttp.ClientError, TimeoutError) as error:
        raise errors.Unreachable(connection_errors.describe(error)) from error
    if status >= 300 and status != _DUPLICATE:
        raise errors.ApiError(status, {"message": f"it answered {status}"})


def _report_loss(event: Object, cause: object) -> None:
    message = "the event %s did not reach --events-addr: %s"
    extra = {"fields": {key: event["involvedObject"][key] for key in ("kind", "namespace", "name")}}
    _log.warning(message, event["reason"], cause, extra=extra)
