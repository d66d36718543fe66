"""Passing faults of the API server: repeating a request, and knowing what they are to blame for."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from helmrunner.helm.gateway import rewrites
from helmrunner.helm.gateway.messages import Reply, Request
from helmrunner.kube import errors
from helmrunner.release.record import SECRET_PREFIX

PATIENCE_SECONDS = 4.0
_FIRST_DELAY_SECONDS = 0.1
_PERMANENT = re.compile(
    "failed to create typed (?:patch|live) object|failed to convert (?:new|live) object"
    "|cannot be handled as|request is too large|message larger than max|denied the request"
)
"""The server answers 500 to these, though the fault is in what was sent."""
_GROUP_DOCUMENTS = ("/apis/", "/openapi/")
_GO_SAYS_UNAVAILABLE = "currently unable to handle the request"


def is_passing(error: BaseException) -> bool:
    return isinstance(error, errors.KubeError) and error.transient and not _is_permanent(str(error))


@dataclass(frozen=True)
class _Fault:
    message: str
    fatal: bool
    """Whether Helm cannot do without an answer."""


class Faults:
    """Those that one action has met."""

    def __init__(self) -> None:
        self._unanswered: dict[tuple[str, str, bool, int], _Fault] = {}
        self._failing_since: float | None = None
        self._outlasted_patience = ""
        self._group_unavailable = ""
        self.closed = False

    async def send(self, request: Request, once: Callable[[], Awaitable[Reply]]) -> Reply:
        started, delay = time.monotonic(), _FIRST_DELAY_SECONDS
        while True:
            reply = await once()
            if not (message := self.note(request, reply)):
                return reply
            # In an outage, each of a hundred requests must not wait its own few seconds.
            since = min(started, self._failing_since or started)
            if reply.header("Retry-After").isdecimal():
                delay = max(delay, int(reply.header("Retry-After")))
            if time.monotonic() + delay - since > PATIENCE_SECONDS:
                self._outlasted_patience = message
                return reply
            if reply.status != 429 and not _is_repeatable(request):
                return reply
            await asyncio.sleep(delay)
            if self.closed:
                return reply
            delay = min(delay * 2, 1.0)

    def note(self, request: Request, reply: Reply) -> str:
        """Returns what the fault was, if the reply is one that may soon pass."""
        # All creations of a kind share one path.
        key = (
            request.method,
            request.path,
            request.is_watch,
            request.method == "POST" and hash(request.body),
        )
        if not (message := _fault_in(reply)):
            self._unanswered.pop(key, None)
            self._failing_since = None
            return ""
        of_group = request.address is None and request.path.startswith(_GROUP_DOCUMENTS)
        if of_group and reply.status == 503:
            # Many a cluster has an aggregated API that is always down, and Helm passes it over.
            self._group_unavailable = message
            return ""
        self._unanswered[key] = _Fault(message, fatal=not request.is_watch)
        self._failing_since = self._failing_since or time.monotonic()
        return message

    def behind(self, helm_said: str, *, timed_out: bool) -> str:
        """The fault that explains Helm's failure; empty if there is none."""
        for fault in self._unanswered.values():
            if fault.fatal or timed_out or fault.message in helm_said:
                return fault.message
        group = self._group_unavailable
        if group and (group in helm_said or _GO_SAYS_UNAVAILABLE in helm_said):
            return group
        # An outage that is over has still taken its share of the time.
        return self._outlasted_patience if timed_out else ""


def _fault_in(reply: Reply) -> str:
    if reply.status != 429 and reply.status < 500:
        return ""
    if _is_permanent(reply.body.decode(errors="replace")):
        return ""
    if "protobuf" in reply.header("Content-Type"):
        return f"the API server answered {reply.status}"
    return str(errors.from_response(reply.status, reply.body))


def _is_permanent(text: str) -> bool:
    return _PERMANENT.search(text) is not None


def _is_repeatable(request: Request) -> bool:
    """Whether it does no harm if the first one has reached the server after all."""
    if request.method == "PUT" and (address := request.address):
        # Helm's updates of a record name no resourceVersion, so they cannot conflict.
        return address.name.startswith(SECRET_PREFIX)
    return not request.is_write or request.method == "DELETE" or rewrites.is_apply(request)
