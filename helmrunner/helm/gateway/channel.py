"""Routes the requests of one Helm action to its cluster."""

import asyncio
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import aiohttp

from helmrunner.concurrency.stopwatch import Stopwatch
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.gateway import rewrites
from helmrunner.helm.gateway.delete_guard import GONE, DeleteGuard, ShouldKeep
from helmrunner.helm.gateway.discovery_cache import ActionDiscovery
from helmrunner.helm.gateway.manifests import Manifests
from helmrunner.helm.gateway.messages import Reply, Request
from helmrunner.helm.gateway.project_check import GetRules, ProjectWriteCheck
from helmrunner.helm.gateway.read_ahead import MissingObjects, NextObject
from helmrunner.helm.gateway.records import RecordHandler, Records
from helmrunner.helm.gateway.recreation import Recreation
from helmrunner.helm.gateway.retries import Retrier
from helmrunner.helm.gateway.seen_objects import SeenObjects
from helmrunner.helm.gateway.wait import fake_status
from helmrunner.helm.gateway.wait.state import Wait
from helmrunner.helm.gateway.wait.waiter import WaiterCalls
from helmrunner.helm.gateway.writes import Writer
from helmrunner.helm.objects import ManifestCache
from helmrunner.kube import errors, write_fence

WRITES_AT_ONCE = 32
"""Helm creates or deletes all objects of a kind at once, and each takes a connection of ours."""
SLOW_READS_SECONDS = 5.0
"""Once Helm has waited this long for its reads, it must not hold up the actions that have work."""

_ENDED = Reply.forbidden("the action has ended")
_TIMEOUT = aiohttp.ClientTimeout(total=120, sock_connect=10)


@dataclass(frozen=True)
class ChannelOptions:
    namespace: str
    storage_namespace: str
    labels: Mapping[str, str] = field(default_factory=dict)
    """Added to each object that Helm writes."""
    strict_validation: bool = True
    should_keep: ShouldKeep | None = None
    recreate: bool = False
    """Whether to delete and create an object whose immutable fields must change."""
    project_rules: GetRules | None = None
    manifest_cache: ManifestCache = field(default_factory=ManifestCache)
    record_handler: RecordHandler = field(default_factory=RecordHandler)
    edit_reply: Callable[[Request, Reply], Reply] = lambda _, reply: reply
    """Can change the reply to each of Helm's reads."""
    api_wait: Stopwatch = field(default_factory=Stopwatch)
    """Runs while Helm waits for the reply to a read."""


class Channel:
    def __init__(self, cluster: Cluster, options: ChannelOptions, wait: Wait, shortcuts: bool):
        self._shortcuts = shortcuts
        self._kube = cluster.kube
        self._options = options
        self._writes: set[asyncio.Task[Reply]] = set()
        self._write_slots = asyncio.Semaphore(WRITES_AT_ONCE)
        self._written_at: float | None = None
        self._slow_since: float | None = None
        self._fence = write_fence.of_task()
        self.secrets_read: list[bytes] = []
        """The replies to Helm's reads of Secrets, such as a chart's `lookup`, for masking."""
        self.wait = wait
        self.api_wait = options.api_wait
        self.retrier = Retrier()
        send, labels, handler = self._send, options.labels, options.record_handler
        storage, strict = options.storage_namespace, options.strict_validation
        self._discovery = ActionDiscovery(cluster.documents, send, trim=shortcuts)
        self._guard = guard = DeleteGuard(options.should_keep, send)
        self.project_check = checks = ProjectWriteCheck(options.project_rules, send, self.retrier)
        self.seen_objects = seen = SeenObjects(labels)
        self.records = Records(send, storage, handler, checks, wait.note_record, shortcuts)
        manifests = Manifests(self.records, labels, options.manifest_cache)
        self.recreation = Recreation(send, manifests, allowed=options.recreate)
        self._missing_objects = MissingObjects(cluster.kube, send)
        self._next_object = NextObject(cluster, send, self._send_once, manifests, seen)
        read = self._read_object
        self._writer = Writer(send, self.exchange, read, seen, self.recreation, labels, strict)
        self.waiter = WaiterCalls(cluster.kube, send, wait, seen, guard, self.retrier, shortcuts)

    @property
    def has_written(self) -> bool:
        return bool(self._writes) or self._written_at is not None

    def waiting_since(self) -> float | None:
        """When Helm's latest write ended. Before its first one, only slow reads are waiting."""
        if self._slow_since is None and self.api_wait.seconds > SLOW_READS_SECONDS:
            self._slow_since = time.monotonic()
        return None if self._writes else self._written_at or self._slow_since

    def forget_writes(self) -> None:
        """Lets the next run of Helm count as rendering, after one that changed nothing."""
        self._written_at = None

    async def close(self) -> None:
        """After this returns, nothing that Helm sent can still reach the cluster."""
        self.retrier.closed = True
        self.waiter.close()
        self._next_object.forget()
        await asyncio.gather(*self._writes, return_exceptions=True)

    async def exchange(self, request: Request) -> Reply:
        if self.retrier.closed:
            return _ENDED
        if not request.is_write:
            with self.api_wait.running():
                reply = await self._handle(request)
            is_secret = request.is_for_secrets and not rewrites.is_waiter_call(request)
            of_chart = is_secret and not rewrites.is_storage(request, self._options.namespace)
            if of_chart and reply.ok and reply.body not in self.secrets_read:
                self.secrets_read.append(reply.body)
            return self._options.edit_reply(request, reply)
        self.waiter.deleted_event.note_write(request)
        self._missing_objects.forget()
        self._next_object.note_write(request)
        # A write goes on if Helm dies, so that we know whether it happened.
        with self._fence.around_task():
            write = asyncio.create_task(self._write(request))
        self._writes.add(write)
        write.add_done_callback(self._write_ended)
        return await asyncio.shield(write)

    async def _write(self, request: Request) -> Reply:
        queued = self._write_slots.locked()
        async with self._write_slots:
            return _ENDED if queued and self.retrier.closed else await self._handle(request)

    def _write_ended(self, write: asyncio.Task[Reply]) -> None:
        self._writes.discard(write)
        self._written_at = time.monotonic()

    async def _handle(self, request: Request) -> Reply:
        if (address := request.address) is None:
            if request.method != "GET":
                return Reply.failure(405, "MethodNotAllowed", f"cannot write to {request.path}")
            return await self._discovery.get(request)
        if rewrites.is_storage(request, self._options.namespace):
            return await self.records.exchange(request)
        # The delete guard checks deletions.
        changes = request.is_write and request.method != "DELETE"
        if changes and (refusal := await self.project_check.refusal(request)):
            return refusal
        if rewrites.is_waiter_call(request) or rewrites.is_legacy_hook_call(request):
            return await self.waiter.list(request, address)
        if self._shortcuts and rewrites.is_pod_list(request):
            cached = rewrites.from_cache(request, "0")
            return fake_status.empty_pod_list(request) or await self._send(cached)
        if address.subresource or (not address.name and request.method == "GET"):
            return await self._send(request)
        if request.is_write:
            self._guard.unhide(address)
        if self._guard.hides(address):
            return GONE
        if rewrites.is_legacy_poll(request):
            reply = await self._send(rewrites.ask_for_json(request))
            await self.wait.note_poll(request, self.seen_objects.note(request, reply))
            return self.waiter.refusal() or reply
        request = rewrites.ask_for_json(request)
        reply = await self._guard.instead_of_deleting(request) or await self._writer.send(request)
        self._discovery.invalidate_after(request)
        self.wait.note(request, self.seen_objects.note(request, reply))
        return reply

    async def _read_object(self, request: Request) -> Reply:
        if request.query or request.address is None:
            return await self._send(request)
        # Helm checks who owns the objects before it stores the revision, and writes them after.
        reader = self._next_object if self.records.stored else self._missing_objects
        return await reader.get(request, request.address)

    async def _send(self, request: Request, headers: Mapping[str, str] | None = None) -> Reply:
        return await self.retrier.send(request, lambda: self._send_once(request, headers))

    async def _send_once(self, request: Request, extra: Mapping[str, str] | None = None) -> Reply:
        headers, body = {**request.headers, **(extra or {})}, request.body or None
        try:
            async with self._kube.stream(
                request.method, request.target, headers=headers, body=body, timeout=_TIMEOUT
            ) as response:
                return Reply.of(response, await response.read())
        except errors.KubeError as error:
            return Reply.unavailable(error)
