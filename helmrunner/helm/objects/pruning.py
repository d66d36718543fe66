"""Deletes the objects that a release no longer has, whichever revision created them."""

import asyncio
import contextlib
import itertools
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from helmrunner.api.resources import Key, Object
from helmrunner.concurrency.tasks import run_all
from helmrunner.formats import yaml
from helmrunner.helm import objects
from helmrunner.helm.actions import removed_apis
from helmrunner.helm.actions.run import ActionRun
from helmrunner.helm.context import WhyKeep
from helmrunner.helm.objects import listing
from helmrunner.helm.outcome import Notice
from helmrunner.helm.project_rules import ProjectRules
from helmrunner.helm.storage import revisions
from helmrunner.helm.storage.revisions import RecordedObject
from helmrunner.kube import errors
from helmrunner.release.objects import keep_policy, manifest
from helmrunner.release.objects.keep_policy import Stated
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.record import Record

_READS_AT_ONCE = 8
_DELETIONS_AT_ONCE = 8

_Found = tuple[RecordedObject, Object]
"""An object of the records, with its live state."""


@dataclass(repr=False)
class Pruner:
    """Decides on each deletion of one action, and deletes what Helm leaves behind."""

    _run: ActionRun
    _why_keep: WhyKeep | None
    _before_deletion: Callable[[], Awaitable[None]]

    def __post_init__(self) -> None:
        self._release = Key(self._run.namespace, self._run.storage.name)
        self._records: Sequence[Record] = ()
        self._recorded: dict[ObjectId, RecordedObject] | None = None
        self._loading = asyncio.Lock()
        self._reads = asyncio.Semaphore(_READS_AT_ONCE)
        self._kept: dict[ObjectId, str] = {}
        self._deleted_by_helm: dict[ObjectId, str] = {}
        """The UID of each object that Helm was allowed to delete."""

    async def load(self, last: Record | None) -> Sequence[Record]:
        """Reads and returns the records since the last successful one."""
        records = await revisions.since_good(self._run.storage, last)
        # A record with another namespace is of another release of this name. Its objects stay.
        self._records = [each for each in records if each.namespace == self._run.namespace]
        return self._records

    async def recorded(self) -> dict[ObjectId, RecordedObject]:
        async with self._loading:
            if self._recorded is None:
                try:
                    self._recorded = await self.recorded_in(self._records)
                except yaml.YAMLError as error:
                    self._recorded = {}
                    self._note_unreadable(error)
            return self._recorded

    async def recorded_in(self, records: Sequence[Record]) -> dict[ObjectId, RecordedObject]:
        """The objects of the records, with removed API versions mapped to served ones."""
        cluster, parsed = self._run.cluster, self._run.storage.parsed
        recorded = await revisions.objects_of(cluster, records, self._run.action, parsed)
        if all(each.located.resource for each in recorded.values()):
            return recorded
        mapped = [(await removed_apis.mapped(cluster.kube, each))[0] for each in records]
        return await revisions.objects_of(cluster, mapped, self._run.action, parsed)

    async def should_keep(self, live: Object) -> bool:
        """Whether an object that Helm is about to delete must stay."""
        id_ = ObjectId.of(live).unversioned
        # Hooks lack Helm's release annotations, so most need no lookup in the manifest.
        only_hook = manifest.is_hook(live) and not manifest.helm_release_of(live)
        recorded = None if only_hook else (await self.recorded()).get(id_)
        if recorded:
            await self._before_deletion()
        if await self._keeps(live, recorded.stated if recorded else None):
            return True
        self._deleted_by_helm[id_] = live["metadata"]["uid"]
        await self._run.before_deleting(live)
        return False

    async def delete_leftovers(self, secret: Object) -> None:
        """Deletes what the new revision lacks and Helm has left.

        It runs before the record becomes `deployed`, so that a retry repeats it after any failure.
        """
        run = self._run
        base = revisions.base_of(self._records, self._run.action)
        # Helm skips an object that it cannot read.
        skipped = run.seen_objects.has_unread()
        if not skipped and all(each is base for each in self._records):
            return
        new = await run.records.read(secret)
        try:
            located = await objects.of_record(run.cluster, new, run.storage.parsed)
        except yaml.YAMLError as error:
            self._note_unreadable(error)
            return
        wanted = {each.id.unversioned for each in located}
        hooks = {(hook.get("kind"), hook.get("name")) for hook in new.hooks}
        unwanted = [each for id_, each in (await self.recorded()).items() if id_ not in wanted]
        await self._delete_all(
            (each, live)
            for each, live in await self.find(unwanted)
            if not (
                manifest.is_hook(live) and (each.located.id.kind, each.located.id.name) in hooks
            )
        )

    async def clean_up(self, failed: Record) -> None:
        """`cleanupOnFail`, for a revision that failed after Helm had ended."""
        created = self._run.seen_objects.created
        try:
            recorded = await self.recorded_in([failed])
            found = await self.find(recorded[id_] for id_ in recorded if id_ in created)
            for _, live in found:
                await self._run.before_deleting(live)
            await self._delete_all(found)
        except errors.KubeError as error:
            self._run.notices.append(Notice("ObjectKept", f"cleanupOnFail: {error}"))

    async def delete(self, unwanted: Iterable[RecordedObject]) -> list[RecordedObject]:
        """Deletes the objects that need not be kept, and returns them. They may still exist."""
        return await self._delete_all(await self.find(unwanted))

    async def find(self, recorded: Iterable[RecordedObject]) -> list[_Found]:
        """The objects that exist, with their live state, in the reverse of Helm's install order."""
        recorded = list(recorded)[::-1]
        gone = await listing.missing(self._run.cluster.kube, (each.located for each in recorded))
        recorded = [each for each in recorded if each.located.id not in gone]
        answers = await asyncio.gather(*map(self._read, recorded), return_exceptions=True)
        if failures := [each for each in answers if isinstance(each, BaseException)]:
            raise failures[0]
        pairs = zip(recorded, answers, strict=True)
        return [(each, live) for each, live in pairs if live and isinstance(live, dict)]

    async def _read(self, recorded: RecordedObject) -> Object | None:
        resource, id_ = recorded.located.resource, recorded.located.id
        kept_by_helm = recorded.stated.keep and not recorded.stated.leftover
        if resource is None or not id_.name or kept_by_helm:
            return None
        try:
            with _prefixed(f"cannot tell whether {id_} has gone"):
                async with self._reads:
                    return await self._run.cluster.kube.find(resource, id_.namespace, id_.name)
        except errors.Forbidden as error:
            if id_.unversioned in self._deleted_by_helm:
                return None  # The right to read it has gone with the release.
            # A revision may have failed for lack of this right, and must not block later ones.
            if self._run.action == "uninstall" and not recorded.stated.leftover:
                raise
            if id_.unversioned not in self._kept:
                self._kept[id_.unversioned] = str(error)
                self._run.notices.append(Notice("ObjectKept", str(error)))
            return None

    async def _delete_all(self, found: Iterable[_Found]) -> list[RecordedObject]:
        """Deletes kind by kind, and like Helm many objects of one kind in parallel."""
        deleted = []
        for _, group in itertools.groupby(found, lambda pair: pair[0].located.resource):
            pairs = list(group)
            if len(pairs) < listing.MANY:
                done = [await self._delete(*pair) for pair in pairs]
            else:
                done = await run_all(lambda pair: self._delete(*pair), pairs, _DELETIONS_AT_ONCE)
            deleted += [each for each, _ in itertools.compress(pairs, done)]
        return deleted

    async def _delete(self, recorded: RecordedObject, live: Object) -> bool:
        resource, id_, uid = recorded.located.resource, recorded.located.id, live["metadata"]["uid"]
        assert resource is not None, "only an object of a served kind is found"
        if id_.unversioned in self._kept or self._deleted_by_helm.get(id_.unversioned, uid) != uid:
            return False  # Another UID means that someone else has recreated it.
        if live["metadata"].get("deletionTimestamp"):
            return not keep_policy.why_kept(live, self._release, Stated(keep=recorded.stated.keep))
        if await self._keeps(live, recorded.stated):
            return False
        propagation: Any = "Background"
        if self._run.action == "uninstall":
            propagation = self._run.helm_release.spec.uninstall.deletion_propagation.capitalize()
        with _prefixed(f"cannot delete {id_}"):
            existed = await self._run.cluster.kube.delete(
                resource, id_.namespace, id_.name, propagation=propagation, uid=uid
            )
        if existed and recorded.stated.leftover:
            message = f"deleted {id_}, which revision {max(recorded.versions)} had left behind"
            self._run.notices.append(Notice("LeftoverDeleted", message, warning=False))
        return existed

    async def _keeps(self, live: Object, stated: Stated | None) -> bool:
        id_, run, origin = ObjectId.of(live), self._run, self._run.helm_release.key
        if self._kept.get(id_.unversioned) == keep_policy.BY_POLICY:
            return True  # It may have been turned into a hook since, and lost the annotation.
        why: str | None = keep_policy.why_kept(live, self._release, stated, origin=origin)
        if why == keep_policy.BY_POLICY and stated is None and manifest.is_hook(live):
            why = ""  # A hook follows its own delete policy, or it could not run again.
        why = why or await self._why_projects_deny(live)
        why = why or (await self._why_keep(live) if self._why_keep else None)
        if why is None:
            return False
        if why and id_.unversioned not in self._kept:
            warning = why == keep_policy.HOLDS_DATA
            run.notices.append(Notice("ObjectKept", f"{id_} was not deleted: {why}", warning))
        self._kept[id_.unversioned] = why
        return True

    def _note_unreadable(self, error: Exception) -> None:
        """Only warns of an unreadable manifest, since Helm's parser accepts more than ours."""
        message = f"cannot tell whether Helm leaves objects behind: {error}"
        self._run.notices.append(Notice("InventoryBuildFailed", message))

    async def _why_projects_deny(self, live: Object) -> str:
        origin = self._run.helm_release.key
        if manifest.origin_of(manifest.labels_of(live)) == origin:
            return ""  # The projects need not be read.
        return await why_projects_deny(await self._run.project_rules(), live, origin)


async def why_projects_deny(rules: ProjectRules | None, live: Object, origin: Key) -> str:
    """Checks objects without the release's origin labels, as a tenant can forge a record."""
    if rules is None or manifest.origin_of(manifest.labels_of(live)) == origin:
        return ""
    found = await rules.of_write(ObjectId.of(live))
    return f"the release did not make it, and {found[0]}" if found else ""


@contextlib.contextmanager
def _prefixed(what: str) -> Iterator[None]:
    """Prefixes an error's message and keeps its class, which says whether it is transient."""
    try:
        yield
    except errors.KubeError as error:
        error.args = (f"{what}: {error}",)
        raise
