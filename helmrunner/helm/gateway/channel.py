"""One action's way to its cluster."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable, Mapping
from dataclasses import dataclass, field, replace

import aiohttp

from helmrunner.api.resources import Object
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.gateway import documents, expiry, rewrites
from helmrunner.helm.gateway.checkpoint import Admit, Checkpoint
from helmrunner.helm.gateway.farewell import Farewell
from helmrunner.helm.gateway.faults import Faults
from helmrunner.helm.gateway.guard import GONE, DeleteGuard, Spare
from helmrunner.helm.gateway.ledger import Ledger
from helmrunner.helm.gateway.messages import Reply, Request
from helmrunner.helm.gateway.records import Records
from helmrunner.helm.gateway.recreation import Recreation
from helmrunner.helm.gateway.wait import Wait
from helmrunner.helm.gateway.writes import Writer
from helmrunner.kube import client, errors, fence

_PASSED_HEADERS = ("Content-Type", "ETag", "Location", "Retry-After", "Warning")
_TIMEOUT = aiohttp.ClientTimeout(total=120, sock_connect=10)
_DOCUMENT_SECONDS = 1.0
_LINGER_SECONDS = 0.25
_EXTENDING_GROUPS = ("apiextensions.k8s.io", "apiregistration.k8s.io")


@dataclass(frozen=True)
class Rules:
    namespace: str
    storage_namespace: str
    labels: Mapping[str, str] = field(default_factory=dict)
    strict_validation: bool = True
    spare: Spare | None = None
    recreate: bool = False
    admit: Admit | None = None
    amend: Callable[[Request, Reply], Reply] = lambda _, reply: reply
    """Has the last word on what Helm reads."""


class Channel:
    def __init__(self, cluster: Cluster, rules: Rules, wait: Wait) -> None:
        self._cluster = cluster
        self._rules = rules
        self._writes: set[asyncio.Task[Reply]] = set()
        self._closed = False
        self._fence = fence.of_task()
        self._documents: dict[tuple[str, str], tuple[float, Reply]] = {}
        self.wait = wait
        self.faults = Faults()
        self._guard = DeleteGuard(rules.spare, self._send)
        self._farewell = Farewell()
        self.checkpoint = Checkpoint(rules.admit, self._send)
        self.ledger = Ledger(rules.labels)
        self.records = Records(
            self._send, rules.storage_namespace, self.checkpoint, self.faults, self._note_record
        )
        self.recreation = Recreation(self._send, self.records.stored, rules.labels, rules.recreate)
        self._writer = Writer(
            self._send, self.ledger, self.recreation, rules.labels, rules.strict_validation
        )
        self._written_at: float | None = None

    @property
    def has_written(self) -> bool:
        return bool(self._writes) or self._written_at is not None

    def waiting_since(self) -> float | None:
        """When Helm's latest write ended. Before its first one it is rendering, not waiting."""
        return None if self._writes else self._written_at

    async def close(self) -> None:
        """After this returns, nothing that Helm sent can still reach the cluster."""
        self._closed = self.faults.closed = True
        await asyncio.gather(*self._writes, return_exceptions=True)

    async def exchange(self, request: Request) -> Reply:
        if self._closed:
            return Reply.failure(403, "Forbidden", "the action has ended")
        if not request.is_write:
            return self._rules.amend(request, await self._handle(request))
        self._farewell.note_write(request)
        # A write goes on if Helm dies, so that we know whether it happened.
        with self._fence.around_task():
            write = asyncio.create_task(self._handle(request))
        self._writes.add(write)
        write.add_done_callback(self._write_ended)
        return await asyncio.shield(write)

    async def watch(self, request: Request) -> AsyncGenerator[Reply | bytes, None]:
        """Yields a reply, and if that is a success, the watch's lines."""
        if "sendInitialEvents" in request.query:
            # Helm then lists and watches, as it does with any server that lacks this.
            yield Reply.failure(400, "BadRequest", "list first, then watch")
            return
        if refusal := self._refusal():
            yield refusal
            return
        request = rewrites.ask_for_json(request)
        if rewrites.is_waiter_call(request):
            if event := self._farewell.take_event(request):
                yield Reply(200, b"")
                yield event + b"\n"
                return
            request = self._for_waiter(request)
            if not self.wait.awaited():
                # Helm is most likely done, and each watch costs the server a new connection.
                await asyncio.sleep(_LINGER_SECONDS)
        started = False
        try:
            async with self._cluster.kube.stream(
                "GET", request.target, headers=request.headers
            ) as response:
                body = b"" if response.ok else await response.read()
                started = True
                self.faults.note(request, _reply(response, body))
                yield _reply(response, body)
                self.wait.on_end.add(response.close)
                try:
                    lines = client.lines(response)
                    while not self.wait.refusal and (line := await anext(lines, None)):
                        if address := request.address:
                            if self._guard.hides_event(address.collection, line):
                                continue
                            line = self.wait.review_event(address.collection, line)
                        yield line + b"\n"
                finally:
                    self.wait.on_end.discard(response.close)
        except errors.KubeError as error:
            self.faults.note(request, _unavailable(error))
            if not started:
                yield _unavailable(error)

    def _write_ended(self, write: asyncio.Task[Reply]) -> None:
        self._writes.discard(write)
        self._written_at = time.monotonic()

    async def _handle(self, request: Request) -> Reply:
        address = request.address
        if address is None:
            if request.method != "GET":
                return Reply.failure(405, "MethodNotAllowed", f"cannot write to {request.path}")
            return await self._document(request)
        if rewrites.is_storage(request, self._rules.namespace):
            return await self.records.exchange(request)
        # A deletion is for `Rules.spare` to judge.
        changes = request.is_write and request.method != "DELETE"
        if changes and (refusal := await self.checkpoint.write(request, address)):
            self.faults.note(request, refusal)
            return refusal
        if rewrites.is_waiter_call(request):
            return await self._list_for_waiter(self._for_waiter(request))
        if rewrites.is_legacy_hook_call(request):
            return await self._list_for_waiter(request)
        if rewrites.is_look_at_pods(request):
            return await self._send(rewrites.from_cache(request, "0"))
        if address.subresource or (not address.name and request.method == "GET"):
            return await self._send(request)
        if request.is_write:
            self._guard.reveal(address)
        if self._guard.hides(address):
            return GONE
        if rewrites.is_legacy_poll(request):
            return await self._poll(request)
        return await self._object(request)

    async def _note_record(self, secret: Object) -> None:
        self.wait.note_record()

    async def _document(self, request: Request) -> Reply:
        """Helm asks for discovery once for each object."""
        key = documents.key_of(request)
        checked_at, reply = self._documents.get(key, (0.0, None))
        if reply is None or not reply.ok or time.monotonic() - checked_at > _DOCUMENT_SECONDS:
            reply = await self._cluster.documents.get(request, self._send)
            self._documents[key] = time.monotonic(), reply
        return reply

    async def _list_for_waiter(self, request: Request) -> Reply:
        reply = await self._send(rewrites.ask_for_json(request))
        if reply.ok and not self.wait.refusal and request.address:
            collection = request.address.collection
            body = self._guard.filter_list(collection, reply.body)
            try:
                for job in self.wait.gone_unseen(request, body):
                    event = await expiry.deletion_event(self._cluster.kube, job)
                    self.wait.review_event(collection, event)
            except errors.KubeError as error:
                self.faults.note(request, _unavailable(error))
                return _unavailable(error)
            reply = replace(reply, body=self.wait.review_list(request, body))
            self._farewell.note_list(request, reply.body)
        return self._refusal() or reply

    async def _poll(self, request: Request) -> Reply:
        reply = await self._send(rewrites.ask_for_json(request))
        self.wait.note_poll(request, self.ledger.note(request, reply))
        return self._refusal() or reply

    def _refusal(self) -> Reply | None:
        """Helm's waiters try again after most errors, but give up at a 403."""
        cause = self.wait.refusal
        return None if cause is None else Reply.failure(403, "Forbidden", cause)

    async def _object(self, request: Request) -> Reply:
        request = rewrites.ask_for_json(request)
        reply = await self._guard.instead_of_deleting(request) or await self._writer.send(request)
        address = request.address
        if request.is_write and address and address.group in _EXTENDING_GROUPS:
            self._documents.clear()
        self.wait.note(request, self.ledger.note(request, reply))
        return reply

    def _for_waiter(self, request: Request) -> Request:
        if (address := request.address) is None:
            return request
        if self.ledger.labels_find_all(address.collection):
            request = rewrites.narrow(request, self._rules.labels)
        return rewrites.not_older_than(request, self.ledger.newest_version(address.collection))

    async def _send(self, request: Request, headers: Mapping[str, str] | None = None) -> Reply:
        return await self.faults.send(request, lambda: self._send_once(request, headers))

    async def _send_once(self, request: Request, headers: Mapping[str, str] | None) -> Reply:
        try:
            async with self._cluster.kube.stream(
                request.method,
                request.target,
                headers={**request.headers, **(headers or {})},
                body=request.body or None,
                timeout=_TIMEOUT,
            ) as response:
                return _reply(response, await response.read())
        except errors.KubeError as error:
            return _unavailable(error)


def _reply(response: aiohttp.ClientResponse, body: bytes) -> Reply:
    headers = [(name, v) for name in _PASSED_HEADERS for v in response.headers.getall(name, ())]
    return Reply(response.status, body, tuple(headers))


def _unavailable(error: errors.KubeError) -> Reply:
    return Reply.failure(503, "ServiceUnavailable", str(error))
