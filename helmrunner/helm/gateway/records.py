"""Helm's requests for its release records."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

import orjson

from helmrunner.api.resources import Object
from helmrunner.helm.gateway import rewrites
from helmrunner.helm.gateway.checkpoint import Checkpoint
from helmrunner.helm.gateway.faults import Faults
from helmrunner.helm.gateway.messages import Reply, Request

_DELETED = Reply(200, b'{"kind": "Status", "apiVersion": "v1", "status": "Success"}')


class Records:
    def __init__(
        self,
        send: Callable[[Request], Awaitable[Reply]],
        namespace: str,
        checkpoint: Checkpoint,
        faults: Faults,
        on_written: Callable[[Object], Awaitable[None]],
    ) -> None:
        self._send = send
        self._namespace = namespace
        self._checkpoint = checkpoint
        self._faults = faults
        self._on_written = on_written
        self.object_to_record: Callable[[bytes], Awaitable[str]] | None = None
        self.stored: dict[str, Object] = {}
        """The release Secrets that were written, each as last written."""
        self.newest_record = ""
        """The newest record's resourceVersion; "0" if there is no record, empty if unknown."""

    async def exchange(self, request: Request) -> Reply:
        request = rewrites.redirect(request, self._namespace)
        if "labelSelector" in request.query and self.newest_record:
            return await self._list_records(request, self.newest_record)
        if request.method not in ("POST", "PUT"):
            reply = await self._send(request)
            # The answer to a first try may have been lost, and Helm would fail at this one.
            return _DELETED if (request.method, reply.status) == ("DELETE", 404) else reply
        check = self.object_to_record if request.method == "POST" else None
        if check and (objection := await check(request.body)):
            return Reply.failure(413, "RequestEntityTooLarge", objection)
        if request.method == "POST" and (refusal := await self._checkpoint.new_record(request)):
            self._faults.note(request, refusal)
            return refusal
        reply = await self._send(rewrites.rename_manager(rewrites.ask_for_json(request)))
        if reply.ok:
            secret = orjson.loads(reply.body)
            self.stored[secret["metadata"]["name"]] = secret
            self.newest_record = secret["metadata"]["resourceVersion"]
            await self._on_written(secret)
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
