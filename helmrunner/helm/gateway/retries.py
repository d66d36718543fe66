"""Retries Helm's requests after transient errors, and tells whether one made an action fail."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from helmrunner.concurrency.backoff import Backoff
from helmrunner.helm import error_texts
from helmrunner.helm.gateway import rewrites
from helmrunner.helm.gateway.messages import Address, Reply, Request
from helmrunner.kube import errors
from helmrunner.release.objects import rejection
from helmrunner.release.record import SECRET_PREFIX

RETRY_SECONDS = 4.0
_BACKOFF = Backoff(0.1, 1.0)
_QUOTED_CHARACTERS = 80
_GROUP_DOCUMENTS = ("/apis/", "/openapi/")


def is_transient(error: BaseException) -> bool:
    return isinstance(error, errors.KubeError) and error.transient


@dataclass(frozen=True)
class _TransientError:
    message: str
    fatal: bool
    """Whether Helm fails at it. It resumes a watch by itself."""
    read: Address | None
    """The address that Helm could not read, if the request was a read."""


class Retrier:
    """Sends one action's requests, and remembers their transient errors and denials."""

    def __init__(self) -> None:
        self._unanswered: dict[tuple[str, str, bool, int], _TransientError] = {}
        self._failing_since: float | None = None
        self._gave_up_on = ""
        self._group_unavailable = ""
        self.denials: list[str] = []
        """The server's message for each write that admission, a quota or RBAC denied."""
        self.closed = False

    async def send(self, request: Request, once: Callable[[], Awaitable[Reply]]) -> Reply:
        started, delay = time.monotonic(), _BACKOFF.least
        while True:
            reply = self._as_denial(request, await once())
            if not (message := self.note(request, reply)):
                return reply
            # In an outage, each of a hundred requests must not wait its own few seconds.
            since = min(started, self._failing_since or started)
            if reply.header("Retry-After").isdecimal():
                delay = max(delay, int(reply.header("Retry-After")))
            if time.monotonic() + delay - since > RETRY_SECONDS:
                self._gave_up_on = message
                return reply
            if reply.status != 429 and not _is_repeatable(request):
                return reply
            await asyncio.sleep(delay)
            if self.closed:
                return reply
            delay = _BACKOFF.after(delay)

    def _as_denial(self, request: Request, reply: Reply) -> Reply:
        """Turns a denial into a 403. A webhook may choose 404 or 429, which Helm would act on."""
        if reply.status < 400 or request.method == "GET" or _is_protobuf(reply):
            return reply
        error = reply.error()
        if request.is_write and (error.denied or error.code == 403):
            self.denials.append(str(error))
        return Reply.forbidden(str(error)) if error.denied else reply

    def denied(self, helm_error: str) -> bool:
        """Whether Helm failed because of a denial. The failure is then not transient."""
        said = _unquoted(helm_error)
        return rejection.quotes_denial(helm_error) or any(
            _unquoted(each)[:_QUOTED_CHARACTERS] in said for each in self.denials
        )

    def note(self, request: Request, reply: Reply) -> str:
        """Records the reply. Returns its message if it is a transient error."""
        # All creations of a kind share one path.
        created = request.method == "POST" and hash(request.body)
        key = request.method, request.path, request.is_watch, created
        if not (message := _transient_message(reply)):
            self._unanswered.pop(key, None)
            self._failing_since = None
            return ""
        of_group = request.address is None and request.path.startswith(_GROUP_DOCUMENTS)
        if of_group and reply.status == 503:
            # Many clusters have an aggregated API that is always down, and Helm ignores it.
            self._group_unavailable = message
            return ""
        read = request.address if request.method == "GET" else None
        self._unanswered[key] = _TransientError(message, not request.is_watch, read)
        self._failing_since = self._failing_since or time.monotonic()
        return message

    def transient_cause(
        self, helm_error: str, *, timed_out: bool, awaits: Callable[[Address], bool] | None = None
    ) -> str:
        """The transient error that explains Helm's failure; empty if there is none.

        `awaits` is given if objects are known to be unready, and says whether one is at an address.
        Only an error that still keeps Helm from seeing them then explains a timeout.
        """
        if timed_out and awaits:
            for error in self._unanswered.values():
                if error.message in helm_error or (error.read and awaits(error.read)):
                    return error.message
            return ""
        for error in self._unanswered.values():
            if error.fatal or timed_out or error.message in helm_error:
                return error.message
        group = self._group_unavailable
        if group and (group in helm_error or error_texts.UNAVAILABLE in helm_error):
            return group
        # An outage that is over still used up part of the timeout.
        return self._gave_up_on if timed_out else ""


def _transient_message(reply: Reply) -> str:
    if reply.status != 429 and reply.status < 500:
        return ""
    if _is_protobuf(reply):
        text = reply.body.decode(errors="replace")
        permanent = rejection.quotes_denial(text) or errors.is_malformed(text)
        return "" if permanent else f"the API server answered {reply.status}"
    error = reply.error()
    return str(error) if error.transient else ""


def _is_protobuf(reply: Reply) -> bool:
    return "protobuf" in reply.header("Content-Type")


def _unquoted(text: str) -> str:
    return " ".join(text.replace("\\", "").split())


def _is_repeatable(request: Request) -> bool:
    """Whether sending it again is harmless, even if the server did carry out the first one."""
    if request.method == "PUT" and (address := request.address):
        # Helm's updates of a record name no resourceVersion, so they cannot conflict.
        return address.name.startswith(SECRET_PREFIX)
    return not request.is_write or request.method == "DELETE" or rewrites.is_apply(request)
