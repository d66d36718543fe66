"""Which objects Helm will wait for, told from the order of its requests.

Helm stores the pending record, runs the pre-hooks, applies the manifest, prunes, waits for health
and runs the post-hooks. It stores the record again before it creates each hook.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import unquote

from helmrunner.api.resources import Object
from helmrunner.helm.gateway.messages import Collection, Request
from helmrunner.release import kstatus, manifest
from helmrunner.release.health import Health, Status
from helmrunner.release.manifest import ObjectId


@dataclass(frozen=True)
class Subject:
    id: ObjectId
    hook: bool
    expires: bool
    """Whether it is a Job that is removed some time after it has ended."""

    @property
    def is_job(self) -> bool:
        return (self.id.group, self.id.kind) == ("batch", "Job")


class Roster:
    def __init__(self) -> None:
        self._subjects: dict[Collection, dict[str, Subject]] = {}
        self._reads: Counter[tuple[Collection, str]] = Counter()
        self._recorded = False
        self.awaits_health = False
        """Whether a wait that happens now is the one for the manifest's objects."""

    def note_record(self) -> None:
        self._recorded = True
        self._leave_manifest()

    def note(self, request: Request, obj: Object | None) -> Subject | None:
        """Takes in a request and the object in its reply. Returns a subject that is new."""
        address = request.address
        if address is None or not self._recorded or "dryRun" in request.query:
            return None
        name = obj["metadata"]["name"] if obj else unquote(address.name)
        key = (address.collection, name)
        subjects = self._subjects.setdefault(address.collection, {})
        if request.method == "DELETE":
            # Helm reads an object before pruning it, but deletes an old hook unseen.
            if subjects.pop(name, None) or not self._reads[key]:
                self._leave_manifest()
            return None
        if request.method == "GET":
            self._reads[key] += 1
            # An unchanged client-side object is only read, but more often than one that is dropped.
            if self._reads[key] < 2 or name in subjects:
                return None
        if obj is None:
            return None
        # A former hook can keep its annotation, but no hook is read before it is written.
        hook = manifest.is_hook(obj) and not self._reads[key]
        id_ = ObjectId.of(obj)
        self.awaits_health = not hook
        if (id_.group, id_.kind) == ("apps", "Deployment") and obj["spec"].get("paused"):
            subjects.pop(name, None)
            return None
        ttl = kstatus.field(obj, "spec", "ttlSecondsAfterFinished")
        subjects[name] = Subject(id_, hook, expires=id_.group == "batch" and ttl is not None)
        return subjects[name]

    def subjects(self, collection: Collection) -> dict[str, Subject]:
        """Those by name that a wait may be for at present."""
        known = self._subjects.get(collection, {})
        return {name: each for name, each in known.items() if each.hook != self.awaits_health}

    def _leave_manifest(self) -> None:
        self.awaits_health = False
        self._reads.clear()


class Departures:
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
