"""One action's way to its cluster."""

import asyncio
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace

import aiohttp
import orjson

from helmrunner.api.resources import Object
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.gateway import documents, expiry, rewrites
from helmrunner.helm.gateway.checkpoint import Admit, Checkpoint
from helmrunner.helm.gateway.farewell import Farewell
from helmrunner.helm.gateway.faults import Faults
from helmrunner.helm.gateway.guard import DeleteGuard, Spare
from helmrunner.helm.gateway.ledger import Ledger
from helmrunner.helm.gateway.messages import Reply, Request
from helmrunner.helm.gateway.recreation import Recreation
from helmrunner.helm.gateway.wait import Wait
from helmrunner.kube import client, errors, fence

_PASSED_HEADERS = ("Content-Type", "ETag", "Location", "Retry-After", "Warning")
_TIMEOUT = aiohttp.ClientTimeout(total=120, sock_connect=10)
_OWNERSHIP_ATTEMPTS = 8
_DOCUMENT_SECONDS = 1.0
_LINGER_SECONDS = 0.25
_EXTENDING_GROUPS = ("apiextensions.k8s.io", "apiregistration.k8s.io")
_GONE = Reply.failure(404, "NotFound", "the object is no longer the release's")
_DELETED = Reply(200, b'{"kind": "Status", "apiVersion": "v1", "status": "Success"}')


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
        self.object_to_record: Callable[[bytes], Awaitable[str]] | None = None
        self._guard = DeleteGuard(rules.spare)
        self._farewell = Farewell()
        self.checkpoint = Checkpoint(rules.admit, self._send)
        self.ledger = Ledger(rules.labels)
        self.stored: dict[str, Object] = {}
        """The release Secrets that were written, each as last written."""
        self.recreation = Recreation(self._send, self.stored, rules.labels, rules.recreate)
        self.newest_record = ""
        """The newest record's resourceVersion; "0" if there is no record, empty if unknown."""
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
            return await self._storage(request)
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
            return _GONE
        if rewrites.is_legacy_poll(request):
            return await self._poll(request)
        return await self._object(request)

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

    async def _storage(self, request: Request) -> Reply:
        request = rewrites.redirect(request, self._rules.storage_namespace)
        if "labelSelector" in request.query and self.newest_record:
            return await self._list_records(request, self.newest_record)
        if request.method not in ("POST", "PUT"):
            reply = await self._send(request)
            # The answer to a first try may have been lost, and Helm would fail at this one.
            return _DELETED if (request.method, reply.status) == ("DELETE", 404) else reply
        check = self.object_to_record if request.method == "POST" else None
        if check and (objection := await check(request.body)):
            return Reply.failure(413, "RequestEntityTooLarge", objection)
        if request.method == "POST" and (refusal := await self.checkpoint.new_record(request)):
            self.faults.note(request, refusal)
            return refusal
        self.wait.note_record()
        reply = await self._send(rewrites.rename_manager(rewrites.ask_for_json(request)))
        if reply.ok:
            secret = orjson.loads(reply.body)
            self.stored[secret["metadata"]["name"]] = secret
            self.newest_record = secret["metadata"]["resourceVersion"]
            # Helm decodes the answer, and then drops it.
            reply = replace(reply, body=orjson.dumps(secret | {"data": None}))
        return reply

    async def _list_records(self, request: Request, not_older_than: str) -> Reply:
        if not_older_than != "0":
            return await self._send(rewrites.from_cache(request, not_older_than))
        # There is no record, so a cache that has some is behind.
        reply = await self._send(rewrites.from_cache(rewrites.ask_for_json(request), "0"))
        empty = reply.ok and not orjson.loads(reply.body).get("items")
        return reply if empty else await self._send(request)

    async def _object(self, request: Request) -> Reply:
        request = rewrites.stamp(rewrites.ask_for_json(request), self._rules.labels)
        if not self._rules.strict_validation:
            request = rewrites.relax_validation(request)
        address = request.address
        split = address is not None and self.ledger.has_split_ownership(address)
        if split and rewrites.is_apply(request):
            refusal = await self._gather_ownership(request.path)
            if refusal:
                return refusal
        reply = await self._instead_of_deleting(request) or await self._send(
            rewrites.rename_manager(request)
        )
        reply = await self.recreation.review(request, reply)
        if request.is_write and address and address.group in _EXTENDING_GROUPS:
            self._documents.clear()
        self.wait.note(request, self.ledger.note(request, reply))
        return reply

    async def _instead_of_deleting(self, request: Request) -> Reply | None:
        if request.method != "DELETE" or not self._rules.spare or not request.address:
            return None
        reply = await self._send(Request("GET", request.path))
        if not reply.ok:
            return reply
        return (
            _GONE if await self._guard.spares(request.address, orjson.loads(reply.body)) else None
        )

    async def _gather_ownership(self, path: str) -> Reply | None:
        """Returns the server's reply if it would not have it."""
        for _ in range(_OWNERSHIP_ATTEMPTS):
            reply = await self._send(Request("GET", path))
            if reply.ok and (patch := rewrites.ownership_patch(orjson.loads(reply.body))):
                request = Request("PATCH", path, content_type=client.PATCH_TYPES["json"])
                request = rewrites.rename_manager(replace(request, body=orjson.dumps(patch)))
                reply = await self._send(request)
            if reply.status != 409:
                break
        return None if reply.ok or reply.status == 404 else reply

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
