"""Sending Helm's requests for single objects to the API server."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace

import orjson

from helmrunner.api.resources import Object
from helmrunner.helm.gateway import rewrites
from helmrunner.helm.gateway.messages import Reply, Request
from helmrunner.helm.gateway.recreation import Recreation
from helmrunner.helm.gateway.seen_objects import SeenObjects
from helmrunner.helm.objects import conflicts
from helmrunner.helm.outcome import Notice
from helmrunner.kube import errors
from helmrunner.release.objects import fields, managed_fields, merge, secret_data
from helmrunner.release.objects.manifest import ObjectId

_ATTEMPTS = 8
"""For a write that depends on what was read, while others write the object too."""


@dataclass
class Writer:
    _send: Callable[[Request], Awaitable[Reply]]
    _ledger: SeenObjects
    _recreation: Recreation
    _labels: Mapping[str, str]
    _strict_validation: bool
    _exchange: Callable[[Request], Awaitable[Reply]] | None = None
    """Takes a write the way that one of Helm's goes, past the projects and into the ledger."""
    _caught_up: set[str] = field(default_factory=set)

    async def send(self, request: Request) -> Reply:
        if request.method == "GET":
            return await self._read(request)
        request = rewrites.fold_string_data(rewrites.stamp(request, self._labels))
        request = await self._revoking(rewrites.rename_manager(request))
        if not self._strict_validation:
            request = rewrites.relax_validation(request)
        address = request.address
        split = address is not None and self._ledger.has_split_ownership(address)
        if split and rewrites.is_apply(request):
            refusal = await self._gather_ownership(request.path)
            if refusal:
                return refusal
        if (secret := rewrites.applied_secret(request)) and merge.is_emptied_secret(secret):
            found = await self._send(Request("GET", request.path))
            if found.ok:
                secret = merge.keeping_data(orjson.loads(found.body), secret)
                request = replace(request, body=orjson.dumps(secret))
            elif found.status != 404:
                return found
        reply = await self._send(request)
        if reply.status == 422 and request.method == "PATCH" and request.is_write:
            reply = await self._resolve(request, reply)
        return await self._recreation.review(request, reply)

    async def _read(self, request: Request) -> Reply:
        """Helm reads each object just before it patches it, and sends no patch that is empty.

        That patch starts from one revision, so what failed ones, hooks or an uninstalled release
        left is undone here.
        """
        reply, manifests = await self._send(request), self._recreation.manifests
        if request.path in self._caught_up or not self._exchange:
            return reply
        if not reply.ok or not await manifests.is_patching():
            return reply
        self._caught_up.add(request.path)
        for _ in range(_ATTEMPTS):
            if not reply.ok or not (patch := await self._catching_up(reply.body)):
                return reply
            written = await self._exchange(rewrites.json_patch(request.path, patch))
            if written.status != 409:
                break
            reply = await self._send(request)
        return written

    async def _catching_up(self, body: bytes) -> list[Object] | None:
        live = orjson.loads(body)
        manifests, id_ = self._recreation.manifests, ObjectId.of(live)
        baseline, after_failure = await manifests.baseline(id_), manifests.follows_failure
        if merge.is_patch_enough(live, baseline, after_failure=after_failure):
            return None
        stated = await manifests.stated(id_)
        if not stated or not stated.wanted:
            return None
        before = await manifests.before(id_)

        def patch() -> list[Object] | None:
            wanted = stated.wanted
            target = merge.client_side(live, baseline, before, wanted, after_failure=after_failure)
            if target == merge.patched(live, baseline, wanted):
                return None
            return [*merge.json_patch(live, target), rewrites.unchanged_since(live)]

        return await asyncio.to_thread(patch)

    async def _revoking(self, request: Request) -> Request:
        """Makes a client-side patch that drops keys of `stringData` drop them from `data`."""
        if not (patch := rewrites.dropping_string_data(request)) or not request.address:
            return request
        manifests = self._recreation.manifests
        id_ = ObjectId("", "v1", "Secret", request.address.namespace, request.address.name)
        if not (stated := await manifests.stated(id_)):
            return request
        dropped = secret_data.keys(await manifests.baseline(id_)) | secret_data.keys(patch)
        data = dict.fromkeys(dropped - secret_data.keys(stated.wanted))
        data |= secret_data.folded(stated.wanted).get("data") or {}
        rest = {name: value for name, value in patch.items() if name != "stringData"}
        return replace(request, body=orjson.dumps(rest | {"data": data}))

    async def _resolve(self, request: Request, refusal: Reply) -> Reply:
        """If the server refuses only the merged object, writes one without the conflict."""
        if not conflicts.may_be_conflict(errors.from_response(refusal.status, refusal.body)):
            return refusal
        for _ in range(_ATTEMPTS):
            found = await self._send(Request("GET", request.path))
            if not found.ok:
                return refusal if found.status == 404 else found
            reply = await self._write_resolved(request, orjson.loads(found.body)) or refusal
            if reply.status != 409:
                break
        # An apply is sent again, so that the fields are its own.
        return await self._send(request) if reply.ok and rewrites.is_apply(request) else reply

    async def _write_resolved(self, request: Request, live: Object) -> Reply | None:
        """In one write, so that a workload rolls out once. None if no removal helps."""

        async def dry_run(target: Object) -> Object:
            patch = rewrites.json_patch(request.path, merge.json_patch(live, target))
            reply = await self._send(patch.with_query(dryRun="All"))
            if not reply.ok:
                raise errors.from_response(reply.status, reply.body)
            return dict(orjson.loads(reply.body))

        id_, manifests = ObjectId.of(live), self._recreation.manifests
        if rewrites.is_apply(request):
            wanted = orjson.loads(request.body)
            merged = await asyncio.to_thread(merge.applied, live, wanted)
        elif (stated := await manifests.stated(id_)) and (wanted := stated.wanted):
            before = await manifests.before(id_)
            merged = await asyncio.to_thread(merge.three_way, live, before, wanted)
        else:
            return None
        try:
            resolution = await conflicts.resolve(merged, wanted, dry_run)
        except errors.ApiError as error:
            return Reply(error.code, orjson.dumps(error.status))
        patch = [*merge.json_patch(live, resolution.target), rewrites.unchanged_since(live)]
        reply = await self._send(rewrites.json_patch(request.path, patch))
        if reply.ok and resolution.removed:
            self._recreation.notices.append(_removal_notice(merged, resolution))
        return reply

    async def _gather_ownership(self, path: str) -> Reply | None:
        """Returns the server's reply if it would not have it."""
        for _ in range(_ATTEMPTS):
            reply = await self._send(Request("GET", path))
            if reply.ok and (patch := rewrites.ownership_patch(orjson.loads(reply.body))):
                reply = await self._send(rewrites.json_patch(path, patch))
            if reply.status != 409:
                break
        return None if reply.ok or reply.status == 404 else reply


def _removal_notice(merged: Object, resolution: conflicts.Resolution) -> Notice:
    others = [e for e in managed_fields.entries(merged) if not managed_fields.is_ours(e)]
    theirs = merged | {"metadata": {"managedFields": others}}
    places = [
        fields.pointer(path) + (f" (set by {' and '.join(names)})" if names else "")
        for path in resolution.removed
        for names in [fields.managers(theirs, path)]
    ]
    message = f"removed {', '.join(places)}, which the server refuses beside the chart's fields"
    return Notice("ConflictResolved", f"{ObjectId.of(merged)}: {message}", warning=False)
