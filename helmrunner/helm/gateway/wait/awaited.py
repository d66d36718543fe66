"""Which objects Helm waits for, as the release record tells.

The pending record names the manifest's objects, and Helm stores it again to say that a hook is
running. The replies to Helm's requests add only where each of those objects is served.
"""

import contextlib
import enum
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, replace
from urllib.parse import unquote

from helmrunner.api.resources import Object
from helmrunner.formats import yaml
from helmrunner.helm import storage
from helmrunner.helm.errors import StorageError
from helmrunner.helm.gateway.messages import Collection, Request
from helmrunner.release import health, record
from helmrunner.release.health import Health, Status
from helmrunner.release.objects import manifest
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.record import Record

Parse = Callable[[str], Awaitable[Iterable[Object]]]


class Phase(enum.Enum):
    HOOKS = enum.auto()
    """Before the manifest is applied, and from the first hook after that."""
    MANIFEST = enum.auto()
    HEALTHY = enum.auto()
    """Helm has been shown that every object of the manifest is healthy."""


@dataclass(frozen=True)
class AwaitedObject:
    id: ObjectId
    hook: bool
    expires: bool
    """Whether it is a Job that is removed some time after it has ended."""


class AwaitedObjects:
    """Without `parse`, as for a test or an uninstall, it has only hooks."""

    def __init__(self, parse: Parse | None) -> None:
        self._parse = parse
        self._subjects: dict[Collection, dict[str, AwaitedObject]] = {}
        self._manifest: set[ObjectId] | None = None
        """Each object twice, as the record does not tell whether its kind has namespaces."""
        self._runs: list[object] | None = None
        """The `last_run` of each hook. A rollback's record starts with those of its target."""
        self._starting: set[tuple[str, str]] = set()
        """The kind and name of the running hook, until Helm has created it."""
        self.phase = Phase.HOOKS
        self.started_at = ""
        """When the revision was stored, by the API server's clock."""

    async def note_record(self, secret: Object, read: storage.Read) -> None:
        if not (self._parse and record.is_pending(manifest.labels_of(secret).get("status", ""))):
            return
        first = not self.started_at
        self.started_at = secret["metadata"]["creationTimestamp"]
        self.phase = Phase.HOOKS
        with contextlib.suppress(StorageError, yaml.YAMLError):
            pending = await read(secret)
            self._note_hooks(pending)
            if first:
                ids = (ObjectId.of(obj).unversioned for obj in await self._parse(pending.manifest))
                self._manifest = {
                    replace(id_, namespace=namespace)
                    for id_ in ids
                    for namespace in ("", id_.namespace or pending.namespace)
                }

    def note(self, request: Request, obj: Object | None) -> AwaitedObject | None:
        """Takes in a request and the object in its reply. Returns that object's subject."""
        address = request.address
        if address is None or "dryRun" in request.query:
            return None
        subjects = self._subjects.setdefault(address.collection, {})
        if request.method == "DELETE":
            subjects.pop(unquote(address.name), None)
            return None
        if obj is None:
            return None
        id_ = ObjectId.of(obj)
        if request.is_write and (id_.kind, id_.name) in self._starting:
            # A hook may have the name of an object of the manifest.
            self._starting.clear()
            hook = True
        elif self._is_in_manifest(request, obj):
            self.phase, hook = Phase.MANIFEST, False
        elif request.is_write and self.phase == Phase.HOOKS:
            hook = True
        else:
            return None
        if health.is_paused(obj):
            subjects.pop(id_.name, None)
            return None
        subjects[id_.name] = AwaitedObject(id_, hook, expires=health.expires(obj))
        return subjects[id_.name]

    def subjects(self, collection: Collection) -> dict[str, AwaitedObject]:
        """Those by name that a wait may be for at present."""
        known = self._subjects.get(collection, {})
        return {name: each for name, each in known.items() if self._is_due(each)}

    def subject(self, collection: Collection, name: str) -> AwaitedObject | None:
        found = self._subjects.get(collection, {}).get(name)
        return found if found and self._is_due(found) else None

    def manifest_subjects(self) -> set[AwaitedObject]:
        return {s for known in self._subjects.values() for s in known.values() if not s.hook}

    def _is_due(self, subject: AwaitedObject) -> bool:
        return subject.hook == (self.phase == Phase.HOOKS)

    def _note_hooks(self, pending: Record) -> None:
        runs = [hook.get("last_run") or {} for hook in pending.hooks]
        self._starting = {
            (hook.get("kind", ""), hook.get("name", ""))
            for hook, run, before in zip(pending.hooks, runs, self._runs or runs, strict=False)
            if run != before and run.get("phase") == "Running"
        }
        self._runs = list(runs)

    def _is_in_manifest(self, request: Request, obj: Object) -> bool:
        if self._manifest is not None:
            id_ = ObjectId.of(obj).unversioned
            generated = request.method == "POST" and "generateName" in obj["metadata"]
            if generated and not manifest.is_hook(obj) and replace(id_, name="") in self._manifest:
                return True
            return id_ in self._manifest
        # Helm can read some manifests that we cannot.
        return bool(self.started_at) and request.is_write and not manifest.is_hook(obj)


class PendingDeletions:
    """Objects that outlast their deletion. One is awaited once Helm has looked and found it."""

    def __init__(self) -> None:
        self._deleted: dict[Collection, dict[str, ObjectId]] = {}
        self.awaited: dict[ObjectId, Health] = {}

    def add(self, collection: Collection, obj: Object) -> None:
        if "deletionTimestamp" in obj["metadata"]:
            self._deleted.setdefault(collection, {})[obj["metadata"]["name"]] = ObjectId.of(obj)

    def concern(self, collection: Collection) -> bool:
        return bool(self._deleted.get(collection))

    def see(self, collection: Collection, name: str, obj: Object | None) -> None:
        if (id_ := self._deleted.get(collection, {}).get(name)) is None:
            return
        if obj is None or "deletionTimestamp" not in obj["metadata"]:
            del self._deleted[collection][name]
            self.awaited.pop(id_, None)
            return
        finalizers = ", ".join(obj["metadata"].get("finalizers") or [])
        held = f", but is held by finalizer {finalizers}" if finalizers else ""
        self.awaited[id_] = Health(Status.TERMINATING, f"it is being deleted{held}")

    def see_list(self, collection: Collection, items: Iterable[Object], *, whole: bool) -> None:
        listed = {item["metadata"]["name"]: item for item in items}
        for name in list(self._deleted.get(collection, ())):
            if whole or name in listed:
                self.see(collection, name, listed.get(name))
