"""What the revision being made, and those before it, say about an object."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from helmrunner.api import yaml
from helmrunner.api.resources import Key, Object
from helmrunner.helm import storage
from helmrunner.release import manifest, record
from helmrunner.release.manifest import ObjectId
from helmrunner.release.record import Record


@dataclass(frozen=True)
class Stated:
    release: Key
    server_side: bool
    wanted: Object
    """With what Helm and the gateway add. Empty if the new manifest lacks the object."""


class Manifests:
    """Parses a manifest only when asked about an object, which an ordinary action never does."""

    def __init__(self, stored: Mapping[str, Object], labels: Mapping[str, str]) -> None:
        self._stored = stored
        self._labels = {"app.kubernetes.io/managed-by": "Helm", **labels}
        self.earlier: Sequence[Record] = ()
        """The revisions from the newest back to the last good one, as before the action."""
        self._pending: tuple[str, Record] | None = None
        self._parsed: dict[int, dict[ObjectId, Object]] = {}

    @property
    def follows_failure(self) -> bool:
        """Whether the action has begun to apply a revision over some that did not succeed."""
        unfinished = any(each.status != record.DEPLOYED for each in self.earlier)
        return unfinished and bool(self._stored) and record.is_pending(self._label("status"))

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
        return Stated(Key(pending.namespace, pending.name), pending.server_side, wanted)

    async def before(self, id_: ObjectId) -> list[Object]:
        """The object in each earlier revision that has it."""
        return [obj for each in self.earlier if (obj := await self._find(each, id_))]

    async def baseline(self, id_: ObjectId) -> Object:
        """The object in the one revision that Helm makes its patch from; empty if it has none."""
        status = self._label("status")
        if not self.earlier or status == "pending-install":
            return {}
        deployed = [each for each in self.earlier if each.status == record.DEPLOYED]
        chosen = deployed[0] if deployed and status == "pending-upgrade" else self.earlier[0]
        return await self._find(chosen, id_)

    def _secret(self) -> Object:
        return max(self._stored.values(), key=lambda s: int(s["metadata"]["labels"]["version"]))

    def _label(self, name: str) -> str:
        return str(self._secret()["metadata"]["labels"].get(name, ""))

    async def _newest(self) -> Record:
        version = self._label("version")
        if self._pending is None or self._pending[0] != version:
            self._pending = version, await storage.read(self._secret())
        return self._pending[1]

    async def _find(self, revision: Record, id_: ObjectId) -> Object:
        if revision.version not in self._parsed:
            self._parsed[revision.version] = await asyncio.to_thread(_by_id, revision)
        sought = id_.unversioned
        return self._parsed[revision.version].get(sought, {})


def _by_id(revision: Record) -> dict[ObjectId, Object]:
    """Each object is also filed without a namespace, since only the server knows its scope."""
    try:
        objects = manifest.parse(revision.manifest)
    except yaml.YAMLError:
        return {}
    found = {}
    for obj in objects:
        id_ = ObjectId.of(obj).unversioned
        for namespace in ("", id_.namespace or revision.namespace):
            found[replace(id_, namespace=namespace)] = obj
    return found
