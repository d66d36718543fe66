"""Passing faults of the API server: repeating a request, and knowing what they are to blame for."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from helmrunner.helm.gateway import rewrites
from helmrunner.helm.gateway.messages import Address, Reply, Request
from helmrunner.kube import errors
from helmrunner.release.record import SECRET_PREFIX

RETRY_SECONDS = 4.0
_FIRST_DELAY_SECONDS = 0.1
_QUOTED_CHARACTERS = 80
_GROUP_DOCUMENTS = ("/apis/", "/openapi/")
_GO_SAYS_UNAVAILABLE = "currently unable to handle the request"


def is_transient(error: BaseException) -> bool:
    return isinstance(error, errors.KubeError) and error.transient


@dataclass(frozen=True)
class _Fault:
    message: str
    fatal: bool
    """Whether Helm cannot do without an answer."""
    read: Address | None
    """What Helm could not read, if that is what it tried."""


class Retrier:
    """Those that one action has met."""

    def __init__(self) -> None:
        self._unanswered: dict[tuple[str, str, bool, int], _Fault] = {}
        self._failing_since: float | None = None
        self._outlasted_patience = ""
        self._group_unavailable = ""
        self.denials: list[str] = []
        """What the server said to each write that admission, a quota or a lack of rights ended."""
        self.closed = False

    async def send(self, request: Request, once: Callable[[], Awaitable[Reply]]) -> Reply:
        started, delay = time.monotonic(), _FIRST_DELAY_SECONDS
        while True:
            reply = self._as_denial(request, await once())
            if not (message := self.note(request, reply)):
                return reply
            # In an outage, each of a hundred requests must not wait its own few seconds.
            since = min(started, self._failing_since or started)
            if reply.header("Retry-After").isdecimal():
                delay = max(delay, int(reply.header("Retry-After")))
            if time.monotonic() + delay - since > RETRY_SECONDS:
                self._outlasted_patience = message
                return reply
            if reply.status != 429 and not _is_repeatable(request):
                return reply
            await asyncio.sleep(delay)
            if self.closed:
                return reply
            delay = min(delay * 2, 1.0)

    def _as_denial(self, request: Request, reply: Reply) -> Reply:
        """Helm and the gateway would act on the code that a webhook chose, such as 404 or 429."""
        if reply.status < 400 or request.method == "GET" or _is_protobuf(reply):
            return reply
        error = errors.from_response(reply.status, reply.body)
        if request.is_write and (error.denied or error.code == 403):
            self.denials.append(str(error))
        return Reply.failure(403, "Forbidden", str(error)) if error.denied else reply

    def denied(self, helm_said: str) -> bool:
        """Whether Helm failed for a denial, which no other fault then excuses."""
        said = _unquoted(helm_said)
        return errors.quotes_denial(helm_said) or any(
            _unquoted(each)[:_QUOTED_CHARACTERS] in said for each in self.denials
        )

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
        read = request.address if request.method == "GET" else None
        self._unanswered[key] = _Fault(message, not request.is_watch, read)
        self._failing_since = self._failing_since or time.monotonic()
        return message

    def transient_cause(
        self, helm_said: str, *, timed_out: bool, awaits: Callable[[Address], bool] | None = None
    ) -> str:
        """The fault that explains Helm's failure; empty if there is none.

        `awaits` is given if objects are known to be unready, and says whether one is at an address.
        Only a fault that still keeps Helm from seeing them then explains a timeout.
        """
        if timed_out and awaits:
            for fault in self._unanswered.values():
                if fault.message in helm_said or (fault.read and awaits(fault.read)):
                    return fault.message
            return ""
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
    if _is_protobuf(reply):
        text = reply.body.decode(errors="replace")
        lasting = errors.quotes_denial(text) or errors.is_malformed(text)
        return "" if lasting else f"the API server answered {reply.status}"
    error = errors.from_response(reply.status, reply.body)
    return str(error) if error.transient else ""


def _is_protobuf(reply: Reply) -> bool:
    return "protobuf" in reply.header("Content-Type")


def _unquoted(text: str) -> str:
    return " ".join(text.replace("\\", "").split())


def _is_repeatable(request: Request) -> bool:
    """Whether it does no harm if the first one has reached the server after all."""
    if request.method == "PUT" and (address := request.address):
        # Helm's updates of a record name no resourceVersion, so they cannot conflict.
        return address.name.startswith(SECRET_PREFIX)
    return not request.is_write or request.method == "DELETE" or rewrites.is_apply(request)
