"""Deleting the objects that a release no longer wants, whichever revision made them."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from typing import Literal

from helmrunner.api.resources import Key, Object
from helmrunner.formats import yaml
from helmrunner.helm import objects
from helmrunner.helm.actions import removed_apis
from helmrunner.helm.actions.attempt import Attempt
from helmrunner.helm.outcome import Notice
from helmrunner.helm.storage import revisions
from helmrunner.helm.storage.revisions import RecordedObject
from helmrunner.kube import errors
from helmrunner.release.objects import keep_policy, manifest
from helmrunner.release.objects.keep_policy import Stated
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.record import Record

WhyKeep = Callable[[Object], Awaitable[str | None]]
Propagation = Literal["Background", "Foreground", "Orphan"]

_READS_AT_ONCE = 8


class Pruner:
    """Judges each deletion of one action, Helm's or its own."""

    def __init__(self, attempt: Attempt, why_keep: WhyKeep | None) -> None:
        self._attempt = attempt
        self._why_keep = why_keep
        self._release = Key(attempt.namespace, attempt.store.name)
        self._records: Sequence[Record] = ()
        self._action: revisions.Action = "upgrade"
        self._held: dict[ObjectId, RecordedObject] | None = None
        self._loading = asyncio.Lock()
        self._kept: dict[ObjectId, str] = {}
        self._deleted_by_helm: dict[ObjectId, str] = {}
        """With the UID that each object had."""
        self.propagation: Propagation = "Background"
        self.before_deletion: Callable[[], Awaitable[None]] | None = None
        """Runs before Helm deletes an object of the records, or a hook that has its name."""

    async def begin(self, action: revisions.Action, last: Record | None) -> list[Record]:
        """Returns the records since the last good one."""
        records = await revisions.since_good(self._attempt.store, last)
        # A record of another namespace is of a namesake, which Helm only replaces.
        self._records = [each for each in records if each.namespace == self._attempt.namespace]
        self._action = action
        return list(self._records)

    async def held(self) -> dict[ObjectId, RecordedObject]:
        async with self._loading:
            if self._held is None:
                try:
                    self._held = await self.held_by(self._records)
                except yaml.YAMLError as error:
                    self._held = {}
                    self._note_unreadable(error)
            return self._held

    async def held_by(self, records: Sequence[Record]) -> dict[ObjectId, RecordedObject]:
        """An object whose API version was removed is found in the one that is served."""
        cluster, parsed = self._attempt.cluster, self._attempt.store.parsed
        held = await revisions.objects_of(cluster, records, self._action, parsed)
        if all(each.located.resource for each in held.values()):
            return held
        mapped = []
        for stored in records:
            if removed := await removed_apis.mapping(cluster.kube, stored):
                mapped.append(await asyncio.to_thread(removed_apis.as_mapped, stored, removed))
            else:
                mapped.append(stored)
        return await revisions.objects_of(cluster, mapped, self._action, parsed)

    async def spares(self, live: Object) -> bool:
        """Whether an object that Helm is about to delete must stay."""
        id_ = ObjectId.of(live).unversioned
        # Helm marks no hook as the release's, so most need no look at the manifest.
        only_hook = manifest.is_hook(live) and not manifest.helm_release_of(live)
        held = None if only_hook else (await self.held()).get(id_)
        if held and self.before_deletion:
            await self.before_deletion()
        if await self._keeps(live, held.stated if held else None):
            return True
        self._deleted_by_helm[id_] = live["metadata"]["uid"]
        await self._attempt.before_deleting(live)
        return False

    async def before_success(self, secret: Object) -> None:
        """Deletes what the new revision lacks and Helm has left.

        This precedes the `deployed` status, so no crash or fault can make it be forgotten.
        """
        attempt = self._attempt
        base = revisions.base_of(self._records, self._action)
        # Helm passes over an object that it cannot read.
        skipped = attempt.opening.channel.seen_objects.has_unread()
        if not skipped and all(each is base for each in self._records):
            return
        new = await attempt.opening.channel.records.read(secret)
        try:
            located = await objects.of_record(attempt.cluster, new, attempt.store.parsed)
        except yaml.YAMLError as error:
            self._note_unreadable(error)
            return
        wanted = {each.id.unversioned for each in located}
        hooks = {(hook.get("kind"), hook.get("name")) for hook in new.hooks}
        unwanted = [each for id_, each in (await self.held()).items() if id_ not in wanted]
        for each, live in await self.find(unwanted):
            id_ = each.located.id
            if not (manifest.is_hook(live) and (id_.kind, id_.name) in hooks):
                await self._delete(each, live)

    async def clean_up(self, failed: Record) -> None:
        """`cleanupOnFail`, for a revision that failed after Helm had ended."""
        created = self._attempt.opening.channel.seen_objects.created
        try:
            held = await self.held_by([failed])
            for each, live in await self.find(held[id_] for id_ in held if id_ in created):
                await self._attempt.before_deleting(live)
                await self._delete(each, live)
        except errors.KubeError as error:
            self._attempt.notices.append(Notice("ObjectKept", f"cleanupOnFail: {error}"))

    async def delete(self, unwanted: Iterable[RecordedObject]) -> list[RecordedObject]:
        """Returns those that are being deleted, and may not have gone yet."""
        return [each for each, live in await self.find(unwanted) if await self._delete(each, live)]

    async def find(self, held: Iterable[RecordedObject]) -> list[tuple[RecordedObject, Object]]:
        """Those that exist, in the reverse of the order in which Helm makes them."""
        turn = asyncio.Semaphore(_READS_AT_ONCE)

        async def read(each: RecordedObject) -> Object | None:
            async with turn:
                return await self._read(each)

        held = list(held)[::-1]
        found = []
        answers = await asyncio.gather(*map(read, held), return_exceptions=True)
        for each, live in zip(held, answers, strict=True):
            if isinstance(live, BaseException):
                raise live
            if live:
                found.append((each, live))
        return found

    async def _read(self, held: RecordedObject) -> Object | None:
        resource, id_ = held.located.resource, held.located.id
        if resource is None or not id_.name or (held.stated.keep and not held.stated.leftover):
            return None
        try:
            with _naming(f"cannot tell whether {id_} has gone"):
                return await self._attempt.cluster.kube.find(resource, id_.namespace, id_.name)
        except errors.Forbidden as error:
            if id_.unversioned in self._deleted_by_helm:
                return None  # The right to read it has gone with the release.
            # A revision may have failed for this very reason, and must not block its successors.
            if self._action == "uninstall" and not held.stated.leftover:
                raise
            if id_.unversioned not in self._kept:
                self._kept[id_.unversioned] = str(error)
                self._attempt.notices.append(Notice("ObjectKept", str(error)))
            return None

    async def _delete(self, held: RecordedObject, live: Object) -> bool:
        resource, id_, uid = held.located.resource, held.located.id, live["metadata"]["uid"]
        assert resource is not None, "only an object of a served kind is found"
        if id_.unversioned in self._kept or self._deleted_by_helm.get(id_.unversioned, uid) != uid:
            return False  # Another UID means that someone else has made it anew.
        if live["metadata"].get("deletionTimestamp"):
            return not keep_policy.why_kept(live, self._release, Stated(keep=held.stated.keep))
        if await self._keeps(live, held.stated):
            return False
        with _naming(f"cannot delete {id_}"):
            existed = await self._attempt.cluster.kube.delete(
                resource, id_.namespace, id_.name, propagation=self.propagation, uid=uid
            )
        if existed and held.stated.leftover:
            message = f"deleted {id_}, which revision {max(held.versions)} had left behind"
            self._attempt.notices.append(Notice("LeftoverDeleted", message, warning=False))
        return existed

    async def _keeps(self, live: Object, stated: Stated | None) -> bool:
        id_, attempt = ObjectId.of(live), self._attempt
        if self._kept.get(id_.unversioned) == keep_policy.BY_POLICY:
            return True  # It may have been turned into a hook since, and lost the annotation.
        origin = attempt.helm_release.key
        why: str | None = keep_policy.why_kept(live, self._release, stated, origin=origin)
        if why == keep_policy.BY_POLICY and stated is None and manifest.is_hook(live):
            why = ""  # A hook goes by its own delete policy, or it could not run again.
        why = why or await self._why_out_of_reach(live)
        if not why:
            why = await self._why_keep(live) if self._why_keep else None
        if why is None:
            return False
        if why and id_.unversioned not in self._kept:
            warning = why == keep_policy.HOLDS_DATA
            attempt.notices.append(Notice("ObjectKept", f"{id_} was not deleted: {why}", warning))
        self._kept[id_.unversioned] = why
        return True

    def _note_unreadable(self, error: Exception) -> None:
        """Helm's parser accepts more than ours, and the action must not fail for that."""
        message = f"cannot tell whether Helm leaves objects behind: {error}"
        self._attempt.notices.append(Notice("InventoryBuildFailed", message))

    async def _why_out_of_reach(self, live: Object) -> str:
        """What the release made it may always remove, but a record can name anything."""
        if manifest.origin_of(manifest.labels_of(live)) == self._attempt.helm_release.key:
            return ""
        rules = await self._attempt.opening.channel.project_check.rules()
        found = await rules.of_write(ObjectId.of(live)) if rules else []
        return f"the release did not make it, and {found[0]}" if found else ""


@contextlib.contextmanager
def _naming(what: str) -> Iterator[None]:
    """The error keeps its class, which says whether it is transient."""
    try:
        yield
    except errors.KubeError as error:
        error.args = (f"{what}: {error}",)
        raise
