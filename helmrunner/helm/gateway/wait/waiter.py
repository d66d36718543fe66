"""Answers the lists and watches of Helm's waiter."""

import asyncio
from collections.abc import AsyncGenerator
from dataclasses import dataclass, field

import orjson

from helmrunner.helm.gateway import rewrites
from helmrunner.helm.gateway.delete_guard import DeleteGuard
from helmrunner.helm.gateway.messages import Address, Collection, Reply, Request, Send
from helmrunner.helm.gateway.retries import Retrier
from helmrunner.helm.gateway.seen_objects import SeenObjects
from helmrunner.helm.gateway.wait.deletions import DeletedEvent, deletion_event
from helmrunner.helm.gateway.wait.state import Wait
from helmrunner.kube import client, errors
from helmrunner.kube.client import KubeClient
from helmrunner.release.objects import manifest

_WATCH_DELAY_SECONDS = 0.25
_RECHECK_SECONDS = 1.0


@dataclass
class WaiterCalls:
    _kube: KubeClient
    _send: Send
    _wait: Wait
    _seen: SeenObjects
    _guard: DeleteGuard
    _retrier: Retrier
    _shortcuts: bool
    deleted_event: DeletedEvent = field(default_factory=DeletedEvent)
    _unlabelled: set[Collection] = field(default_factory=set)
    """Collections in which an awaited object may have lost our labels."""
    _rechecking: asyncio.Task[None] | None = None

    def close(self) -> None:
        if self._rechecking:
            self._rechecking.cancel()

    def refusal(self) -> Reply | None:
        """The reply that ends the wait early. Helm's waiters retry most errors, but not a 403."""
        cause = self._wait.refusal
        return None if cause is None else Reply.forbidden(cause)

    async def list(self, asked: Request, address: Address) -> Reply:
        request, narrowed = self._prepare(asked, address)
        reply = await self._send(request)
        if not reply.ok or self._wait.refusal:
            return self.refusal() or reply
        listing = received = reply.json()
        if kept := self._guard.kept_in(address.collection):
            items = [item for item in listing["items"] if item["metadata"]["name"] not in kept]
            listing = listing | {"items": items}
        if narrowed and self._wait.absent(request, listing):
            self._unlabelled.add(address.collection)
            return await self.list(asked, address)
        try:
            for job in self._wait.expired_jobs(request, listing):
                await self._wait.review_event(address, await deletion_event(self._kube, job))
        except errors.KubeError as error:
            self._retrier.note(request, reply := Reply.unavailable(error))
            return reply
        shown = await self._wait.review_list(request, listing)
        if self._shortcuts:
            self.deleted_event.note_list(request, shown)
        return self.refusal() or (reply if shown is received else reply.with_json(shown))

    async def watch(self, request: Request) -> AsyncGenerator[Reply | bytes, None]:
        """Yields a reply, and if that is a success, the watch's lines."""
        if (address := request.address) is None:
            yield Reply.failure(404, "NotFound", f"cannot watch {request.path}")
            return
        if "sendInitialEvents" in request.query:
            # Helm then lists and watches, as it does with any server that lacks this.
            yield Reply.failure(400, "BadRequest", "list first, then watch")
            return
        if rewrites.is_waiter_call(request) and self._shortcuts:
            if event := self.deleted_event.take_event(request):
                yield Reply(200, b"")
                yield event + b"\n"
                return
            if not self._wait.awaited() and not self._wait.refusal:
                # Helm is most likely done, and each watch costs the server a new connection.
                await asyncio.sleep(_WATCH_DELAY_SECONDS)
        if refusal := self.refusal():
            yield refusal
            return
        self._rechecking = self._rechecking or asyncio.create_task(self._keep_rechecking())
        request, narrowed = self._prepare(request, address)
        started = False
        try:
            opening = self._kube.stream("GET", request.target, headers=request.headers)
            async with opening as response:
                reply = Reply.of(response, b"" if response.ok else await response.read())
                started = True
                self._retrier.note(request, reply)
                yield reply
                self._wait.on_end.add(response.close)
                try:
                    lines = client.lines(response)
                    while not self._wait.refusal and (line := await anext(lines, None)):
                        event = orjson.loads(line)
                        name = manifest.metadata_of(event["object"]).get("name")
                        if name in self._guard.kept_in(address.collection):
                            continue
                        # A watch by labels reports a lost label as a deletion.
                        maybe_lost = narrowed and event["type"] == "DELETED"
                        if maybe_lost and self._wait.needs(address, event["object"]):
                            self._unlabelled.add(address.collection)
                            return  # Helm resumes the watch from before this event.
                        shown = await self._wait.review_event(address, event)
                        yield (line if shown is event else orjson.dumps(shown)) + b"\n"
                finally:
                    self._wait.on_end.discard(response.close)
        except errors.KubeError as error:
            self._retrier.note(request, Reply.unavailable(error))
            if not started:
                yield Reply.unavailable(error)

    def _prepare(self, request: Request, address: Address) -> tuple[Request, bool]:
        """The request to send, and whether it is narrowed to our labels."""
        request, collection = rewrites.ask_for_json(request), address.collection
        if not rewrites.is_waiter_call(request):
            return request, False
        labelled = self._seen.labels_find_all(collection) and collection not in self._unlabelled
        if narrowed := self._shortcuts and labelled:
            request = rewrites.select_by_labels(request, self._seen.labels)
        return rewrites.not_older_than(request, self._seen.newest_version(collection)), narrowed

    async def _keep_rechecking(self) -> None:
        while True:
            await asyncio.sleep(_RECHECK_SECONDS)
            await self._wait.recheck(self._kube)
