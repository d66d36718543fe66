"""Detects a write that fails on an immutable field, and recreates the object if allowed."""

import asyncio
import time
from dataclasses import dataclass, field

import orjson

from helmrunner.api.resources import Key, Object
from helmrunner.concurrency.backoff import Backoff
from helmrunner.concurrency.retry import retry
from helmrunner.helm.gateway import rewrites
from helmrunner.helm.gateway.manifests import Manifests
from helmrunner.helm.gateway.messages import Reply, Request, Send
from helmrunner.helm.outcome import Notice
from helmrunner.kube import errors
from helmrunner.kube.client import JSON
from helmrunner.release.objects import immutability, merge, rejection
from helmrunner.release.objects.immutability import Refused
from helmrunner.release.objects.manifest import ObjectId

_DELETION_SECONDS = 120
_POLL_SECONDS = 0.2
_BACKOFF = Backoff(0.2, 3.2)


@dataclass
class Recreation:
    send: Send
    manifests: Manifests
    allowed: bool
    refused: dict[ObjectId, Refused] = field(default_factory=dict)
    notices: list[Notice] = field(default_factory=list)

    async def after_write(self, request: Request, reply: Reply) -> Reply:
        """The reply for Helm: `reply` itself, unless that refuses to change an immutable field."""
        if reply.status != 422 or request.method not in ("PATCH", "PUT") or not request.is_write:
            return reply
        status = reply.error().status
        if not rejection.field_causes(status) or not (revision := await self.manifests.newest()):
            return reply
        found = await self.send(Request("GET", request.path))
        if not found.ok:
            return found if found.error().transient else reply
        live = found.json()
        id_ = ObjectId.of(live)
        # The request will not do, since a client-side patch has only the difference.
        desired = await self.manifests.desired(id_)
        fields = immutability.fields_in(status)
        try:
            fields = fields or await self._immutable_by_dry_run(request, status, live, desired)
        except errors.ApiError as error:
            return Reply.of_error(error)
        if not fields:
            return reply
        fields = immutability.narrowed(fields, live, desired)
        release = Key(revision.namespace, revision.name)
        obstacle = immutability.why_not_recreate(live, desired, release)
        if self.allowed and not obstacle:
            tried = await self._try_creation(request, desired)
            if _is_acceptable(tried):
                tried = await self._delete(request.path, live)
                if tried.ok or tried.status == 404:
                    return await self._recreate(request, live, desired, fields)
                obstacle = f"the server would not delete it: {_cause(tried)}"
            else:
                obstacle = f"the server would not accept the new one: {_cause(tried)}"
            if tried.error().transient or tried.status == 409:
                return tried
        self.refused[id_] = Refused(id_, fields, obstacle, rejection.message(status))
        return Reply.failure(422, "Invalid", str(self.refused[id_]))

    async def _immutable_by_dry_run(
        self, update: Request, status: Object, live: Object, desired: Object
    ) -> tuple[str, ...]:
        """The fields whose values the server takes in a new object, but not in this one.

        This finds a CRD's transition rules, whatever their messages. Transient errors are raised.
        """
        if not desired or live["metadata"].get("deletionTimestamp"):
            return ()
        reply = await self._try_creation(update, desired)
        if _is_acceptable(reply):
            patch = rewrites.json_patch(update.path, merge.json_patch(live, desired))
            reply = await self.send(patch.with_query(dryRun="All"))
            if reply.status == 422:
                return immutability.fields_in_both(status, reply.error().status)
        if _is_transient(reply):
            raise reply.error()
        return ()

    async def _try_creation(self, update: Request, desired: Object) -> Reply:
        return await self.send(self._creation(update, desired).with_query(dryRun="All"))

    def _creation(self, update: Request, desired: Object) -> Request:
        path = update.path.rpartition("/")[0]
        whole = rewrites.is_apply(update)
        query = {k: v for k, v in update.query.items() if whole and k == "fieldValidation"}
        body = update.body if whole else orjson.dumps(desired)
        return rewrites.rename_manager(Request("POST", path, query, content_type=JSON, body=body))

    async def _delete(self, path: str, live: Object) -> Reply:
        policy = "Orphan" if immutability.is_stateful_set(live) else "Background"
        options = {"propagationPolicy": policy, "preconditions": {"uid": live["metadata"]["uid"]}}
        body = orjson.dumps(options)
        return await self.send(Request("DELETE", path, content_type=JSON, body=body))

    async def _recreate(
        self, update: Request, live: Object, desired: Object, fields: tuple[str, ...]
    ) -> Reply:
        id_ = ObjectId.of(live)
        if await self._has_gone(update.path, live["metadata"]["uid"]):
            apply = rewrites.is_apply(update)
            creation = rewrites.rename_manager(update) if apply else self._creation(update, desired)
            # Transient errors are retried, because the old object is already gone.
            reply = await retry(
                lambda: self.send(creation), attempts=6, if_result=_is_transient, backoff=_BACKOFF
            )
        else:
            reply = Reply.failure(422, "Invalid", f"{id_} is still held by its finalizers")
        because = f"to change {', '.join(fields)}"
        if not reply.ok:
            message = f"{id_} was deleted {because}, but could not be created again"
            self.notices.append(Notice("RecreateFailed", message))
            return reply
        message, orphaned = f"{id_} was recreated {because}", False
        if immutability.is_stateful_set(live):
            message += "; its Pods were kept"
            if orphaned := immutability.orphans_pods(live, desired):
                message += ", but the new selector does not match them, so delete them by hand"
        self.notices.append(Notice("ObjectRecreated", message, warning=orphaned))
        return reply

    async def _has_gone(self, path: str, uid: str) -> bool:
        deadline = time.monotonic() + _DELETION_SECONDS
        while time.monotonic() < deadline:
            reply = await self.send(Request("GET", path))
            if reply.status == 404 or (reply.ok and reply.json()["metadata"]["uid"] != uid):
                return True
            await asyncio.sleep(_POLL_SECONDS)
        return False


def _is_transient(reply: Reply) -> bool:
    return not reply.ok and reply.error().transient


def _is_acceptable(creation: Reply) -> bool:
    """Whether a dry run passed validation and admission, which come before `AlreadyExists`."""
    return creation.ok or creation.error().reason == "AlreadyExists"


def _cause(reply: Reply) -> str:
    return rejection.message(reply.error().status) or str(reply.error())
