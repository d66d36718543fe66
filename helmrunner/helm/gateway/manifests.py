"""What the revision being made, and those before it, say about an object."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from helmrunner.api.resources import Key, Object
from helmrunner.formats import yaml
from helmrunner.helm import storage
from helmrunner.helm.storage import revisions
from helmrunner.release import record
from helmrunner.release.objects import manifest
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.record import Record

_ACTIONS: dict[str, revisions.Action] = {
    "pending-upgrade": "upgrade",
    "pending-rollback": "rollback",
}


@dataclass(frozen=True)
class Stated:
    release: Key
    wanted: Object
    """With what Helm and the gateway add. Empty if the new manifest lacks the object."""


class Manifests:
    """Parses a manifest only when asked about an object, as server-side apply seldom does."""

    def __init__(
        self, stored: Mapping[str, Object], labels: Mapping[str, str], read: storage.Read
    ) -> None:
        self._stored = stored
        self._read = read
        self._labels = {"app.kubernetes.io/managed-by": "Helm", **labels}
        self.earlier: Sequence[Record] = ()
        """The revisions from the newest back to the last good one, as before the action."""
        self._pending: tuple[str, Record] | None = None
        self._parsed: dict[tuple[int, bool], dict[ObjectId, Object]] = {}

    async def is_patching(self) -> bool:
        """Whether the action is applying a revision on the client side."""
        if not self._stored or not record.is_pending(self._label("status")):
            return False
        return not await self.is_server_side()

    @property
    def follows_failure(self) -> bool:
        return any(each.status != record.DEPLOYED for each in self.earlier)

    async def is_server_side(self) -> bool:
        return (await self._newest()).server_side

    async def stated(self, id_: ObjectId) -> Stated | None:
        """None until the action has stored a revision."""
        if not self._stored:
            return None
        pending = await self._newest()
        marks = {
            manifest.RELEASE_NAME_ANNOTATION: pending.name,
            manifest.RELEASE_NAMESPACE_ANNOTATION: pending.namespace,
        }
        if wanted := await self._find(pending, id_):
            wanted = manifest.with_metadata(wanted, labels=self._labels, annotations=marks)
            wanted["metadata"].pop("namespace", None)
            wanted["metadata"] |= {"namespace": id_.namespace} if id_.namespace else {}
        return Stated(Key(pending.namespace, pending.name), wanted)

    async def before(self, id_: ObjectId) -> list[Object]:
        """The object in each earlier revision that has it, also as a hook."""
        found = [await self._find(r, id_, hooks=h) for r in self.earlier for h in (False, True)]
        return [obj for obj in found if obj]

    async def baseline(self, id_: ObjectId) -> Object:
        """The object in the one revision that Helm makes its patch from; empty if it has none."""
        base = revisions.base_of(self.earlier, _ACTIONS.get(self._label("status"), "install"))
        return await self._find(base, id_) if base else {}

    def _secret(self) -> Object:
        return max(self._stored.values(), key=lambda s: int(s["metadata"]["labels"]["version"]))

    def _label(self, name: str) -> str:
        return str(self._secret()["metadata"]["labels"].get(name, ""))

    async def _newest(self) -> Record:
        version = self._label("version")
        if self._pending is None or self._pending[0] != version:
            self._pending = version, await self._read(self._secret())
        return self._pending[1]

    async def _find(self, revision: Record, id_: ObjectId, *, hooks: bool = False) -> Object:
        key = revision.version, hooks
        if key not in self._parsed:
            self._parsed[key] = await asyncio.to_thread(_by_id, revision, hooks)
        return self._parsed[key].get(id_.unversioned, {})


def _by_id(revision: Record, hooks: bool) -> dict[ObjectId, Object]:
    """Each object is also filed without a namespace, since only the server knows its scope."""
    texts = [hook.get("manifest", "") for hook in revision.hooks] if hooks else [revision.manifest]
    try:
        objects = [obj for text in texts for obj in manifest.parse(text)]
    except yaml.YAMLError:
        return {}
    found = {}
    for obj in objects:
        id_ = ObjectId.of(obj).unversioned
        for namespace in ("", id_.namespace or revision.namespace):
            found[replace(id_, namespace=namespace)] = obj
    return found
