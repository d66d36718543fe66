"""Handles Helm's requests for its release Secrets, which go to the storage namespace."""

import asyncio
import base64
import contextlib
import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field

import orjson

from helmrunner.api.resources import Object
from helmrunner.helm import storage
from helmrunner.helm.errors import ActionAborted, StorageError
from helmrunner.helm.gateway import rewrites
from helmrunner.helm.gateway.messages import Reply, Request, Send
from helmrunner.helm.gateway.project_check import ProjectWriteCheck
from helmrunner.kube import errors
from helmrunner.release import record
from helmrunner.release.record import Record

_DELETED = Reply(200, b'{"kind": "Status", "apiVersion": "v1", "status": "Success"}')
_STORED = Reply(200, b'{"kind": "Secret", "apiVersion": "v1"}')


class RecordHandler:
    """What an action decides about Helm's requests for records. The defaults change nothing."""

    earlier: Sequence[Record] = ()
    """The revisions from the newest back to the last successful one, before the action."""
    defers_update: Callable[[Record], bool] | None = None
    """Whether to put an update in `deferred_updates`, and tell Helm that it was stored."""
    defers_deletions = False
    """Whether to put deletions in `deferred_deletions`, and tell Helm that they were done."""
    edit_listed: Callable[[Object], Object] | None = None
    """Changes each Secret that Helm lists. It runs in a thread."""

    async def veto_new_record(self, body: bytes) -> str:
        """Gets the body that would create a record. Returns why to refuse it, or nothing."""
        return ""

    async def before_success(self, secret: Object) -> None:
        """Gets the new revision's Secret before it becomes `deployed`. Raising prevents that."""


@dataclass(repr=False)
class Records:
    _send: Send
    _namespace: str
    handler: RecordHandler
    _project_check: ProjectWriteCheck
    _on_written: Callable[[Object, storage.Read], Awaitable[None]]
    _shortcuts: bool
    read: storage.Read = field(default_factory=lambda: storage.DecodedRecords().read)
    stored: dict[str, Object] = field(default_factory=dict)
    """The release Secrets that were written, each as last written."""
    deferred_updates: dict[int, Record] = field(default_factory=dict)
    deferred_deletions: set[str] = field(default_factory=set)
    _newest_version: str = ""
    """The newest record's resourceVersion; "0" if there is no record, empty if unknown."""
    _success_checked: bool = False
    _created: str = ""
    _veto: Exception | None = None

    @contextlib.contextmanager
    def raising_success_veto(self) -> Iterator[None]:
        """Raises the error of `before_success`, which Helm rewords, or in an install ignores."""
        try:
            yield
        except ActionAborted:
            if not self._veto:
                raise
        if self._veto:
            raise self._veto

    async def exchange(self, request: Request) -> Reply:
        request = rewrites.redirect(request, self._namespace)
        name = request.address.name if request.address else ""
        if "labelSelector" in request.query:
            return await self._list_edited(request)
        if request.method == "DELETE" and self.handler.defers_deletions:
            self.deferred_deletions.add(name)
            return _DELETED
        if request.method == "POST":
            if veto := await self.handler.veto_new_record(request.body):
                return Reply.failure(413, "RequestEntityTooLarge", veto)
            refusal = await self._project_check.refusal(request, self.read_new)
            return refusal or await self._write(request)
        if request.method == "PUT":
            return await self._instead_of_updating(request, name) or await self._write(request)
        reply = await self._send(request)
        # A retried deletion gets 404 if the first one went through, and Helm would then fail.
        return _DELETED if (request.method, reply.status) == ("DELETE", 404) else reply

    def newest_written(self) -> Object | None:
        """The Secret of the highest revision that this action wrote."""
        written = self.stored.values()
        return max(written, key=lambda s: int(s["metadata"]["labels"]["version"]), default=None)

    def note_newest(self, newest: Record | None) -> None:
        """Lets Helm's lists come from any cache that has this record."""
        self._newest_version = newest.resource_version if newest else "0"

    def note_edited(self, edited: Record) -> None:
        """Notes that the runner itself has just rewritten a record."""
        self.stored.pop(record.secret_name(edited.name, edited.version), None)
        self.note_newest(edited)

    async def read_new(self, body: bytes) -> Record:
        """The record in Helm's request to create one."""
        return await self.read(secret_in(body, "of the new revision"))

    async def _instead_of_updating(self, request: Request, name: str) -> Reply | None:
        if self.handler.defers_update:
            secret = secret_in(request.body, name)
            if self.handler.defers_update(update := await self.read(secret)):
                self.deferred_updates[update.version] = update
                await self._on_written(secret, self.read)
                return _STORED
        if self._created not in self.stored or not self._reports_success(request, name):
            return None
        checked, self._success_checked = self._success_checked, True
        try:
            if not checked:
                await self.handler.before_success(self.stored[self._created])
        except (ActionAborted, StorageError, errors.KubeError) as error:
            self._veto = error
        return Reply.forbidden("the action has failed") if self._veto else None

    def _reports_success(self, request: Request, name: str) -> bool:
        """Whether this is Helm's first write after a success.

        In an upgrade that is superseding the old revision. A rollback does so after a failure too.
        """
        status = _status_in(request.body)
        if name == self._created:
            return status == record.DEPLOYED
        running = self.stored[self._created]["metadata"]["labels"]["status"]
        return (running, status) == (record.PENDING_UPGRADE, record.SUPERSEDED)

    async def _write(self, request: Request) -> Reply:
        reply = await self._send(rewrites.rename_manager(rewrites.ask_for_json(request)))
        if not reply.ok:
            return reply
        secret = reply.json()
        self.stored[secret["metadata"]["name"]] = secret
        self._newest_version = secret["metadata"]["resourceVersion"]
        if request.method == "POST":
            self._created = secret["metadata"]["name"]
        await self._on_written(secret, self.read)
        # Helm would decode the record in the reply and never use it.
        return reply.with_json(secret | {"data": None}) if self._shortcuts else reply

    async def _list_edited(self, request: Request) -> Reply:
        if not (edit := self.handler.edit_listed):
            return await self._list(request)
        reply = await self._list(rewrites.ask_for_json(request))

        def edited() -> Reply:
            listing = reply.json()
            return reply.with_json(listing | {"items": [*map(edit, listing.get("items") or ())]})

        return await asyncio.to_thread(edited) if reply.ok else reply

    async def _list(self, request: Request) -> Reply:
        if not self._shortcuts or not self._newest_version:
            return await self._send(request)
        if self._newest_version != "0":
            return await self._send(rewrites.from_cache(request, self._newest_version))
        # There is no record, so a cache that has some is behind.
        reply = await self._send(rewrites.from_cache(rewrites.ask_for_json(request), "0"))
        empty = reply.ok and not reply.json().get("items")
        return reply if empty else await self._send(request)


def secret_in(body: bytes, name: str) -> Object:
    """The Secret in a request's body. From protobuf, it has only the record and the status."""
    if body.startswith(b"{"):
        return dict(orjson.loads(body))
    return {
        "metadata": {"name": name, "labels": {"status": _status_in(body)}},
        "data": {"release": base64.b64encode(_entry(body, b"release")).decode()},
    }


def _status_in(body: bytes) -> str:
    if body.startswith(b"{"):
        return str(orjson.loads(body)["metadata"].get("labels", {}).get("status", ""))
    return _entry(body, b"status").decode()


def _entry(body: bytes, key: bytes) -> bytes:
    """A map entry's value. The last match counts, as a label before the data may share its key."""
    pattern = rb"\n\x%02x%s\x12([\x80-\xff]{0,4}[\x00-\x7f])" % (len(key), key)
    value = b""
    for found in re.finditer(pattern, body):
        size = sum((byte & 0x7F) << (7 * place) for place, byte in enumerate(found[1]))
        value = body[found.end() : found.end() + size]
    return value
