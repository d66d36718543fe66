"""Works out from the release record which objects Helm waits for.

The pending record names the manifest's objects, and Helm stores it again to say that a hook is
running. The replies to Helm's requests add only where each of those objects is served.
"""

import contextlib
import enum
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, replace

from helmrunner.api.resources import Object
from helmrunner.formats import yaml
from helmrunner.helm import storage
from helmrunner.helm.errors import StorageError
from helmrunner.helm.gateway import manifests
from helmrunner.helm.gateway.messages import Collection, Request
from helmrunner.release import health, record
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
    """The objects and hooks of one action. Without `parse`, as in a test, only the hooks."""

    def __init__(self, parse: Parse | None) -> None:
        self._parse = parse
        self._objects: dict[Collection, dict[str, AwaitedObject]] = {}
        self._manifest: set[ObjectId] | None = None
        """The ids of the manifest's objects, as `manifests.by_id` gives them."""
        self._runs: list[Object] = []
        """The `last_run` of each hook. A rollback's record starts with those of its target."""
        self._starting: set[tuple[str, str]] = set()
        """The kind and name of the running hook, until Helm has created it."""
        self.phase = Phase.HOOKS
        self.started_at = ""
        """When the revision was stored, by the API server's clock."""

    async def note_record(self, secret: Object, read: storage.Read = storage.read) -> None:
        if not (self._parse and record.is_pending(manifest.labels_of(secret).get("status", ""))):
            return
        first = not self.started_at
        self.started_at = secret["metadata"]["creationTimestamp"]
        self.phase = Phase.HOOKS
        with contextlib.suppress(StorageError, yaml.YAMLError):
            pending = await read(secret)
            self._note_hooks(pending)
            if first:
                objects = await self._parse(pending.manifest)
                self._manifest = set(manifests.by_id(objects, pending.namespace))

    def note(self, request: Request, obj: Object | None) -> AwaitedObject | None:
        """Records a request and the object in its reply. Returns its entry, if it is awaited."""
        address = request.address
        if address is None or "dryRun" in request.query:
            return None
        objects = self._objects.setdefault(address.collection, {})
        if request.method == "DELETE":
            objects.pop(address.object_name, None)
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
            objects.pop(id_.name, None)
            return None
        objects[id_.name] = AwaitedObject(id_, hook, expires=health.expires(obj))
        return objects[id_.name]

    def in_collection(self, collection: Collection) -> dict[str, AwaitedObject]:
        """The objects that Helm may wait for in the current phase, by name."""
        known = self._objects.get(collection, {})
        return {name: each for name, each in known.items() if self.find(collection, name)}

    def find(self, collection: Collection, name: str) -> AwaitedObject | None:
        found = self._objects.get(collection, {}).get(name)
        return found if found and found.hook == (self.phase == Phase.HOOKS) else None

    def of_manifest(self) -> set[AwaitedObject]:
        return {o for known in self._objects.values() for o in known.values() if not o.hook}

    def _note_hooks(self, pending: Record) -> None:
        runs = [hook.get("last_run") or {} for hook in pending.hooks]
        self._starting = {
            (hook.get("kind", ""), hook.get("name", ""))
            for hook, run, before in zip(pending.hooks, runs, self._runs or runs, strict=False)
            if run != before and run.get("phase") == "Running"
        }
        self._runs = runs

    def _is_in_manifest(self, request: Request, obj: Object) -> bool:
        if self._manifest is None:  # Helm can read some manifests that we cannot.
            return bool(self.started_at) and request.is_write and not manifest.is_hook(obj)
        id_, hook = ObjectId.of(obj).unversioned, manifest.is_hook(obj)
        generated = request.method == "POST" and "generateName" in obj["metadata"] and not hook
        return id_ in self._manifest or (generated and replace(id_, name="") in self._manifest)
