"""Sends Helm's reads and writes of single objects to the API server, and corrects them."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace

import orjson

from helmrunner.api.resources import Object
from helmrunner.concurrency.retry import retry
from helmrunner.helm.gateway import rewrites
from helmrunner.helm.gateway.messages import Reply, Request, Send, dry_run
from helmrunner.helm.gateway.recreation import Recreation
from helmrunner.helm.gateway.seen_objects import SeenObjects
from helmrunner.helm.objects import conflicts
from helmrunner.helm.outcome import Notice
from helmrunner.kube import errors
from helmrunner.release.objects import fields, managed_fields, merge, secret_data
from helmrunner.release.objects.manifest import ObjectId


@dataclass
class Writer:
    _send: Send
    _exchange: Send
    """Sends a write as if Helm had, so that the project check and `SeenObjects` see it."""
    _read_for_helm: Send
    """May answer from what was read ahead, so it will not do for a read of our own."""
    _seen_objects: SeenObjects
    _recreation: Recreation
    _labels: Mapping[str, str]
    _strict_validation: bool
    _reverted: set[str] = field(default_factory=set)

    async def send(self, request: Request) -> Reply:
        if request.method == "GET":
            return await self._read(request)
        request = rewrites.fold_string_data(rewrites.add_labels(request, self._labels))
        request = await self._dropping_secret_keys(rewrites.rename_manager(request))
        if not self._strict_validation:
            request = rewrites.relax_validation(request)
        split = request.address and self._seen_objects.has_split_ownership(request.address)
        if split and rewrites.is_apply(request):
            merged = await _retry_on_conflict(lambda: self._merge_ownership(request.path))
            if not merged.ok and merged.status != 404:
                return merged
        if (secret := rewrites.applied_secret(request)) and merge.is_emptied_secret(secret):
            found = await self._send(Request("GET", request.path))
            if found.ok:
                secret = merge.keeping_data(found.json(), secret)
                request = replace(request, body=orjson.dumps(secret))
            elif found.status != 404:
                return found
        reply = await self._send(request)
        if reply.status == 422 and request.method == "PATCH" and request.is_write:
            reply = await self._resolve(request, reply)
        return await self._recreation.after_write(request, reply)

    async def _read(self, request: Request) -> Reply:
        """Before a client-side patch, reverts what failed revisions, hooks or an uninstall left.

        Helm patches from one revision only. It reads each object first, but sends no empty patch,
        so the read is the one request that is sure to come.
        """
        reply = await self._read_for_helm(request)
        is_first = reply.ok and request.path not in self._reverted
        if not is_first or not await self._recreation.manifests.is_patching():
            return reply
        self._reverted.add(request.path)
        unused = [reply]

        async def revert() -> Reply:
            found = unused.pop() if unused else await self._send(request)
            if not found.ok or not (patch := await self._revert_patch(found.json())):
                return found
            return await self._exchange(rewrites.json_patch(request.path, patch))

        return await _retry_on_conflict(revert)

    async def _revert_patch(self, live: Object) -> list[Object] | None:
        manifests, id_ = self._recreation.manifests, ObjectId.of(live)
        baseline, after_failure = await manifests.baseline(id_), manifests.follows_failure
        if merge.is_patch_enough(live, baseline, after_failure=after_failure):
            return None
        if not (desired := await manifests.desired(id_)):
            return None
        before = await manifests.before(id_)

        def patch() -> list[Object] | None:
            target = merge.client_side(live, baseline, before, desired, after_failure=after_failure)
            if target == merge.patched(live, baseline, desired):
                return None
            return [*merge.json_patch(live, target), rewrites.unchanged_since(live)]

        return await asyncio.to_thread(patch)

    async def _dropping_secret_keys(self, request: Request) -> Request:
        """Makes a client-side patch that drops keys of `stringData` drop them from `data`."""
        manifests, patch = self._recreation.manifests, rewrites.dropping_string_data(request)
        if not patch or not request.address or not manifests.records.stored:
            return request
        id_ = ObjectId("", "v1", "Secret", request.address.namespace, request.address.name)
        desired = await manifests.desired(id_)
        dropped = secret_data.keys(await manifests.baseline(id_)) | secret_data.keys(patch)
        data = dict.fromkeys(dropped - secret_data.keys(desired))
        data |= secret_data.folded(desired).get("data") or {}
        rest = {name: value for name, value in patch.items() if name != "stringData"}
        return replace(request, body=orjson.dumps(rest | {"data": data}))

    async def _resolve(self, request: Request, refusal: Reply) -> Reply:
        """If the server refuses only the merged object, writes one without the conflict."""
        if not conflicts.may_be_conflict(refusal.error()):
            return refusal

        async def write() -> Reply:
            found = await self._send(Request("GET", request.path))
            if not found.ok:
                return refusal if found.status == 404 else found
            return await self._write_resolved(request, found.json()) or refusal

        reply = await _retry_on_conflict(write)
        # An apply is sent again, so that its field manager owns the fields.
        return await self._send(request) if reply.ok and rewrites.is_apply(request) else reply

    async def _write_resolved(self, request: Request, live: Object) -> Reply | None:
        """Removes and updates in one write, so a workload rolls out once. None if it cannot."""

        async def try_out(target: Object) -> Object:
            patch = rewrites.json_patch(request.path, merge.json_patch(live, target))
            return await dry_run(self._send, patch)

        id_, manifests = ObjectId.of(live), self._recreation.manifests
        if rewrites.is_apply(request):
            desired = orjson.loads(request.body)
            merged = await asyncio.to_thread(merge.applied, live, desired)
        elif desired := await manifests.desired(id_):
            before = await manifests.before(id_)
            merged = await asyncio.to_thread(merge.three_way, live, before, desired)
        else:
            return None
        try:
            resolution = await conflicts.resolve(merged, desired, try_out)
        except errors.ApiError as error:
            return Reply.of_error(error)
        patch = [*merge.json_patch(live, resolution.target), rewrites.unchanged_since(live)]
        reply = await self._send(rewrites.json_patch(request.path, patch))
        if reply.ok and resolution.removed:
            self._recreation.notices.append(_removal_notice(merged, resolution))
        return reply

    async def _merge_ownership(self, path: str) -> Reply:
        reply = await self._send(Request("GET", path))
        if reply.ok and (patch := rewrites.ownership_patch(reply.json())):
            return await self._send(rewrites.json_patch(path, patch))
        return reply


async def _retry_on_conflict(write: Callable[[], Awaitable[Reply]]) -> Reply:
    return await retry(write, attempts=8, if_result=lambda reply: reply.status == 409)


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
