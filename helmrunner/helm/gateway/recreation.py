"""Noticing that the server refuses to change a field, and recreating the object if allowed."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field

import orjson

from helmrunner.api.resources import Object
from helmrunner.helm import storage
from helmrunner.helm.gateway import rewrites
from helmrunner.helm.gateway.manifests import Manifests
from helmrunner.helm.gateway.messages import Reply, Request
from helmrunner.helm.outcome import Notice
from helmrunner.kube import errors
from helmrunner.kube.client import JSON
from helmrunner.release.objects import immutability, merge, rejection
from helmrunner.release.objects.immutability import Refused
from helmrunner.release.objects.manifest import ObjectId

_DELETION_SECONDS = 120
_POLL_SECONDS = 0.2
_CREATE_ATTEMPTS = 6


@dataclass
class Recreation:
    send: Callable[[Request], Awaitable[Reply]]
    stored: Mapping[str, Object]
    """The release Secrets that the action has written so far."""
    labels: Mapping[str, str]
    allowed: bool
    read: storage.Read
    refused: dict[ObjectId, Refused] = field(default_factory=dict)
    notices: list[Notice] = field(default_factory=list)
    manifests: Manifests = field(init=False)

    def __post_init__(self) -> None:
        self.manifests = Manifests(self.stored, self.labels, self.read)

    async def review(self, request: Request, reply: Reply) -> Reply:
        """The reply that Helm gets to a write."""
        if reply.status != 422 or request.method not in ("PATCH", "PUT") or not request.is_write:
            return reply
        status = _error(reply).status
        if not rejection.field_causes(status) or not self.stored:
            return reply
        found = await self.send(Request("GET", request.path))
        if not found.ok:
            return found if _error(found).transient else reply
        live = orjson.loads(found.body)
        id_, stated = ObjectId.of(live), await self.manifests.stated(ObjectId.of(live))
        assert stated is not None
        # From the revision being made, since a client-side patch holds only the difference.
        wanted = stated.wanted
        try:
            fields = immutability.fields_in(status) or await self._probe(
                request, status, live, wanted
            )
        except errors.ApiError as error:
            return Reply(error.code, orjson.dumps(error.status))
        if not fields:
            return reply
        fields = immutability.narrowed(fields, live, wanted)
        obstacle = immutability.why_not_recreate(live, wanted, stated.release)
        if self.allowed and not obstacle:
            trial = await self._try_creation(request, wanted)
            if _is_acceptable(trial):
                trial = await self._delete(request.path, live)
                if trial.ok or trial.status == 404:
                    return await self._recreate(request, live, wanted, fields)
                obstacle = f"the server would not delete it: {_objection(trial)}"
            else:
                obstacle = f"the server would not accept the new one: {_objection(trial)}"
            if _error(trial).transient or trial.status == 409:
                return trial
        self.refused[id_] = Refused(id_, fields, obstacle, rejection.message(status))
        return Reply.failure(422, "Invalid", str(self.refused[id_]))

    async def _probe(
        self, update: Request, status: Object, live: Object, wanted: Object
    ) -> tuple[str, ...]:
        """The fields whose values the server takes in a new object, but not in this one.

        That finds a CRD's transition rules, whatever their messages. Raises a transient error.
        """
        if not wanted or live["metadata"].get("deletionTimestamp"):
            return ()
        reply = await self._try_creation(update, wanted)
        if _is_acceptable(reply):
            patch = rewrites.json_patch(update.path, merge.json_patch(live, wanted))
            reply = await self.send(patch.with_query(dryRun="All"))
            if reply.status == 422:
                return immutability.fields_in_both(status, _error(reply).status)
        if not reply.ok and _error(reply).transient:
            raise _error(reply)
        return ()

    async def _try_creation(self, update: Request, wanted: Object) -> Reply:
        return await self.send(self._creation(update, wanted).with_query(dryRun="All"))

    def _creation(self, update: Request, wanted: Object) -> Request:
        path = update.path.rpartition("/")[0]
        whole = rewrites.is_apply(update)
        query = {k: v for k, v in update.query.items() if whole and k == "fieldValidation"}
        body = update.body if whole else orjson.dumps(wanted)
        return rewrites.rename_manager(Request("POST", path, query, content_type=JSON, body=body))

    async def _delete(self, path: str, live: Object) -> Reply:
        options = {
            "propagationPolicy": "Orphan" if immutability.is_stateful_set(live) else "Background",
            "preconditions": {"uid": live["metadata"]["uid"]},
        }
        body = orjson.dumps(options)
        return await self.send(Request("DELETE", path, content_type=JSON, body=body))

    async def _recreate(
        self, update: Request, live: Object, wanted: Object, fields: tuple[str, ...]
    ) -> Reply:
        id_ = ObjectId.of(live)
        if await self._has_gone(update.path, live["metadata"]["uid"]):
            apply = rewrites.is_apply(update)
            reply = await self._create(
                rewrites.rename_manager(update) if apply else self._creation(update, wanted)
            )
        else:
            reply = Reply.failure(422, "Invalid", f"{id_} is still held by its finalizers")
        because = f"to change {', '.join(fields)}"
        if not reply.ok:
            message = f"{id_} was deleted {because}, but could not be created again"
            self.notices.append(Notice("RecreateFailed", message))
            return reply
        message, stranded = f"{id_} was recreated {because}", False
        if immutability.is_stateful_set(live):
            message += "; its Pods were kept"
            if stranded := immutability.orphans_pods(live, wanted):
                message += ", but the new selector does not match them, so delete them by hand"
        self.notices.append(Notice("ObjectRecreated", message, warning=stranded))
        return reply

    async def _has_gone(self, path: str, uid: str) -> bool:
        deadline = time.monotonic() + _DELETION_SECONDS
        while time.monotonic() < deadline:
            reply = await self.send(Request("GET", path))
            if reply.status == 404:
                return True
            if reply.ok and orjson.loads(reply.body)["metadata"]["uid"] != uid:
                return True
            await asyncio.sleep(_POLL_SECONDS)
        return False

    async def _create(self, request: Request) -> Reply:
        """The old object is gone by now, so a passing fault is waited out."""
        for attempt in range(_CREATE_ATTEMPTS - 1):
            reply = await self.send(request)
            if reply.ok or not _error(reply).transient:
                return reply
            await asyncio.sleep(_POLL_SECONDS * 2**attempt)
        return await self.send(request)


def _error(reply: Reply) -> errors.ApiError:
    return errors.from_response(reply.status, reply.body)


def _is_acceptable(creation: Reply) -> bool:
    """The name is found to be taken only after validation and admission have passed."""
    return creation.ok or _error(creation).reason == "AlreadyExists"


def _objection(reply: Reply) -> str:
    error = _error(reply)
    return rejection.message(error.status) or str(error)
