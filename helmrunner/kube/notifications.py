"""Posting the events of releases to Flux's notification-controller."""

import contextlib
import logging
import socket
from collections.abc import AsyncIterator, Callable

import aiohttp
import tenacity

from helmrunner.api.resources import HELM_RELEASE, Object
from helmrunner.kube.event_queue import EventQueue

_log = logging.getLogger(__name__)

LANE_LENGTH = 500
_TIMEOUT = aiohttp.ClientTimeout(total=5)
_DUPLICATE = 429
_KUBERNETES_ONLY = {
    "HelmChartConfigured",
    "HelmChartCreated",
    "HelmChartDeleted",
    "HelmChartSyncErr",
}


class _Refused(Exception):
    pass


class _Unavailable(Exception):
    pass


@contextlib.asynccontextmanager
async def forwarding(address: str) -> AsyncIterator[Callable[[Object], None]]:
    """Gives a function that takes a Kubernetes Event, and never waits or fails."""
    async with (
        aiohttp.ClientSession(timeout=_TIMEOUT, cookie_jar=aiohttp.DummyCookieJar()) as session,
        EventQueue(
            lambda event: _post(session, address, _payload(event)), _report_loss, length=LANE_LENGTH
        ) as lanes,
    ):

        def forward(event: Object) -> None:
            subject = event["involvedObject"]
            if subject["kind"] == HELM_RELEASE.kind and event["reason"] not in _KUBERNETES_ONLY:
                lanes.put((subject["namespace"], subject["name"]), event)

        yield forward


def _payload(event: Object) -> Object:
    annotations = event["metadata"]["annotations"]
    return {
        "involvedObject": event["involvedObject"],
        "severity": "error" if event["type"] == "Warning" else "info",
        "timestamp": event["lastTimestamp"],
        "message": event["message"],
        "reason": event["reason"],
        **({"metadata": annotations} if annotations else {}),
        "reportingController": event["reportingComponent"],
        "reportingInstance": socket.gethostname(),
    }


@tenacity.retry(
    retry=tenacity.retry_if_exception_type(_Unavailable),
    stop=tenacity.stop_after_attempt(5),
    wait=tenacity.wait_exponential(),
    reraise=True,
)
async def _post(session: aiohttp.ClientSession, address: str, payload: Object) -> None:
    try:
        async with session.post(address, json=payload, allow_redirects=False) as response:
            status = response.status
    except (aiohttp.ClientError, TimeoutError) as error:
        raise _Unavailable(str(error) or "timed out") from error
    if status >= 300 and status != _DUPLICATE:
        raise (_Unavailable if status >= 500 else _Refused)(f"it answered {status}")


def _report_loss(event: Object, cause: object) -> None:
    subject = event["involvedObject"]
    _log.warning(
        "the event %s did not reach --events-addr: %s",
        event["reason"],
        cause,
        extra={"fields": {name: subject[name] for name in ("kind", "namespace", "name")}},
    )
