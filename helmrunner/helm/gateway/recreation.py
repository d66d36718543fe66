"""Noticing that the server refuses to change a field, and recreating the object if allowed."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace

import orjson

from helmrunner.api.resources import Key, Object
from helmrunner.helm import storage
from helmrunner.helm.gateway import rewrites
from helmrunner.helm.gateway.manifests import Manifests
from helmrunner.helm.gateway.messages import Reply, Request
from helmrunner.helm.outcome import Notice
from helmrunner.kube import errors
from helmrunner.kube.client import JSON
from helmrunner.release import immutability, manifest
from helmrunner.release.immutability import Refused
from helmrunner.release.manifest import ObjectId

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
    refused: dict[ObjectId, Refused] = field(default_factory=dict)
    notices: list[Notice] = field(default_factory=list)
    manifests: Manifests = field(init=False)

    def __post_init__(self) -> None:
        self.manifests = Manifests(self.stored, self.labels)

    async def review(self, request: Request, reply: Reply) -> Reply:
        """The reply that Helm gets to a write."""
        if reply.status != 422 or request.method not in ("PATCH", "PUT") or not request.is_write:
            return reply
        fields = immutability.fields_in(_error(reply).status)
        if not fields or not self.stored:
            return reply
        found = await self.send(Request("GET", request.path))
        if not found.ok:
            return reply
        live = orjson.loads(found.body)
        release, wanted = await self._wanted(live)
        id_, fields = ObjectId.of(live), immutability.narrowed(fields, live, wanted)
        obstacle = immutability.why_not_recreate(live, wanted, release)
        if self.allowed and not obstacle:
            trial = await self.send(self._creation(request, wanted).with_query(dryRun="All"))
            # The name is found to be taken only after validation and admission have passed.
            if trial.ok or _error(trial).reason == "AlreadyExists":
                trial = await self._delete(request.path, live)
                if trial.ok or trial.status == 404:
                    return await self._recreate(request, live, wanted, fields)
                obstacle = f"the server would not delete it: {_objection(trial)}"
            else:
                obstacle = f"the server would not accept the new one: {_objection(trial)}"
            if _error(trial).transient or trial.status == 409:
                return trial
        self.refused[id_] = Refused(id_, fields, obstacle)
        # The server's own words quote whole values, such as a Pod template.
        return Reply.failure(422, "Invalid", str(self.refused[id_]))

    async def _wanted(self, live: Object) -> tuple[Key, Object]:
        """From the revision being made, since a client-side patch holds only the difference."""
        secret = max(self.stored.values(), key=lambda s: int(s["metadata"]["labels"]["version"]))
        pending = await storage.read(secret)
        release, sought = Key(pending.namespace, pending.name), ObjectId.of(live).unversioned
        marks = {
            manifest.RELEASE_NAME_ANNOTATION: release.name,
            manifest.RELEASE_NAMESPACE_ANNOTATION: release.namespace,
        }
        labels = {"app.kubernetes.io/managed-by": "Helm", **self.labels}
        for obj in await asyncio.to_thread(manifest.parse, pending.manifest):
            id_ = ObjectId.of(obj).unversioned
            namespace = sought.namespace and (id_.namespace or release.namespace)
            if replace(id_, namespace=namespace) == sought:
                return release, manifest.with_metadata(obj, labels=labels, annotations=marks)
        return release, {}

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
            if stranded := immutability.strands_pods(live, wanted):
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


def _objection(reply: Reply) -> str:
    """Without the server's message, which may quote a Secret's data."""
    error = _error(reply)
    causes = (error.status.get("details") or {}).get("causes") or []
    fields = ", ".join(dict.fromkeys(cause["field"] for cause in causes if cause.get("field")))
    return f"{fields} is invalid" if fields else f"{error.code} {error.reason}".strip()
