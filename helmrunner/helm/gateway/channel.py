"""One action's way to its cluster."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable, Mapping
from dataclasses import dataclass, field

import aiohttp

from helmrunner.helm.cluster import Cluster
from helmrunner.helm.gateway import discovery_cache, rewrites
from helmrunner.helm.gateway.delete_guard import GONE, DeleteGuard, Spare
from helmrunner.helm.gateway.messages import Reply, Request
from helmrunner.helm.gateway.project_check import Admit, ProjectWriteCheck
from helmrunner.helm.gateway.records import Records
from helmrunner.helm.gateway.recreation import Recreation
from helmrunner.helm.gateway.retries import Retrier
from helmrunner.helm.gateway.seen_objects import SeenObjects
from helmrunner.helm.gateway.wait import fake_status
from helmrunner.helm.gateway.wait.state import Wait
from helmrunner.helm.gateway.wait.waiter import WaiterCalls
from helmrunner.helm.gateway.writes import Writer
from helmrunner.kube import errors, write_fence

WRITES_AT_ONCE = 32
"""Helm creates or deletes all objects of a kind at once, and each write takes a connection."""

_ENDED = Reply.failure(403, "Forbidden", "the action has ended")
_TIMEOUT = aiohttp.ClientTimeout(total=120, sock_connect=10)
_DOCUMENT_SECONDS = 1.0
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
    def __init__(self, cluster: Cluster, rules: Rules, wait: Wait, *, shortcuts: bool) -> None:
        self._shortcuts = shortcuts
        self._cluster = cluster
        self._rules = rules
        self._writes: set[asyncio.Task[Reply]] = set()
        self._turns = asyncio.Semaphore(WRITES_AT_ONCE)
        self._closed = False
        self._fence = write_fence.of_task()
        self._documents: dict[tuple[str, str], tuple[float, Reply]] = {}
        self.wait = wait
        self.faults = Retrier()
        self._guard = DeleteGuard(rules.spare, self._send)
        self.project_check = ProjectWriteCheck(rules.admit, self._send)
        self.seen_objects = SeenObjects(rules.labels)
        self.records = Records(
            self._send,
            rules.storage_namespace,
            self.project_check,
            self.faults,
            wait.note_record,
            shortcuts=shortcuts,
        )
        self.recreation = Recreation(
            self._send, self.records.stored, rules.labels, rules.recreate, self.records.read
        )
        self._writer = Writer(
            self._send,
            self.seen_objects,
            self.recreation,
            rules.labels,
            rules.strict_validation,
            self.exchange,
        )
        self._waiter = WaiterCalls(
            cluster.kube,
            self._send,
            wait,
            self.seen_objects,
            self._guard,
            self.faults,
            rules.labels,
            shortcuts,
        )
        self._written_at: float | None = None
        self.secrets_read: list[bytes] = []
        """The answers to Helm's reads of Secrets, such as a chart's `lookup`, for masking."""

    @property
    def has_written(self) -> bool:
        return bool(self._writes) or self._written_at is not None

    def waiting_since(self) -> float | None:
        """When Helm's latest write ended. Before its first one it is rendering, not waiting."""
        return None if self._writes else self._written_at

    def forget_writes(self) -> None:
        """For a Helm that stored and applied nothing, so that the next one counts as rendering."""
        self._written_at = None

    async def close(self) -> None:
        """After this returns, nothing that Helm sent can still reach the cluster."""
        self._closed = self.faults.closed = True
        self._waiter.close()
        await asyncio.gather(*self._writes, return_exceptions=True)

    async def exchange(self, request: Request) -> Reply:
        if self._closed:
            return _ENDED
        if not request.is_write:
            reply = await self._handle(request)
            self._note_secrets(request, reply)
            return self._rules.amend(request, reply)
        self._waiter.farewell.note_write(request)
        # A write goes on if Helm dies, so that we know whether it happened.
        with self._fence.around_task():
            write = asyncio.create_task(self._write_in_turn(request))
        self._writes.add(write)
        write.add_done_callback(self._write_ended)
        return await asyncio.shield(write)

    def watch(self, request: Request) -> AsyncGenerator[Reply | bytes, None]:
        return self._waiter.watch(request)

    def _note_secrets(self, request: Request, reply: Reply) -> None:
        address = request.address
        if not reply.ok or address is None or (address.group, address.plural) != ("", "secrets"):
            return
        if rewrites.is_storage(request, self._rules.namespace) or rewrites.is_waiter_call(request):
            return
        if reply.body not in self.secrets_read:
            self.secrets_read.append(reply.body)

    async def _write_in_turn(self, request: Request) -> Reply:
        queued = self._turns.locked()
        async with self._turns:
            return _ENDED if queued and self._closed else await self._handle(request)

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
        if changes and (refusal := await self.project_check.write(request, address)):
            self.faults.note(request, refusal)
            return refusal
        if rewrites.is_waiter_call(request) or rewrites.is_legacy_hook_call(request):
            return await self._waiter.list(request, address)
        if self._shortcuts and rewrites.is_look_at_pods(request):
            return fake_status.selected(request) or await self._send(
                rewrites.from_cache(request, "0")
            )
        if address.subresource or (not address.name and request.method == "GET"):
            return await self._send(request)
        if request.is_write:
            self._guard.reveal(address)
        if self._guard.hides(address):
            return GONE
        if rewrites.is_legacy_poll(request):
            return await self._poll(request)
        return await self._object(request)

    async def _document(self, request: Request) -> Reply:
        """Helm asks for discovery once for each object."""
        key = discovery_cache.key_of(request)
        checked_at, reply = self._documents.get(key, (0.0, None))
        if reply is None or not reply.ok or time.monotonic() - checked_at > _DOCUMENT_SECONDS:
            send = discovery_cache.abridging(self._send) if self._shortcuts else self._send
            reply = await self._cluster.documents.get(request, send)
            self._documents[key] = time.monotonic(), reply
        return reply

    async def _poll(self, request: Request) -> Reply:
        reply = await self._send(rewrites.ask_for_json(request))
        await self.wait.note_poll(request, self.seen_objects.note(request, reply))
        return self._waiter.refusal() or reply

    async def _object(self, request: Request) -> Reply:
        request = rewrites.ask_for_json(request)
        reply = await self._guard.instead_of_deleting(request) or await self._writer.send(request)
        address = request.address
        if request.is_write and address and address.group in _EXTENDING_GROUPS:
            self._documents.clear()
        self.wait.note(request, self.seen_objects.note(request, reply))
        return reply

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
                return Reply.of(response, await response.read())
        except errors.KubeError as error:
            return Reply.unavailable(error)
