"""Looks an object up in the manifests of the new revision and of earlier ones."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from helmrunner.api.actions import Action
from helmrunner.api.resources import Object
from helmrunner.formats import yaml
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.gateway.records import Records
from helmrunner.helm.objects import Located, ManifestCache, of_record
from helmrunner.helm.storage import revisions
from helmrunner.release import record
from helmrunner.release.objects import manifest
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.record import Record

_ACTIONS: dict[str, Action] = {"pending-upgrade": "upgrade", "pending-rollback": "rollback"}


@dataclass(repr=False)
class Manifests:
    """Parses a manifest only on demand, since most actions need none of the earlier ones."""

    records: Records
    _labels: Mapping[str, str]
    _cache: ManifestCache
    _indexes: dict[tuple[int, bool], dict[ObjectId, Object]] = field(default_factory=dict)

    async def newest(self) -> Record | None:
        """The revision that the action is making. None until it has stored one."""
        secret = self.records.newest_written()
        return await self.records.read(secret) if secret else None

    async def is_patching(self) -> bool:
        """Whether the action is applying a revision on the client side."""
        newest = await self.newest() if record.is_pending(self._status()) else None
        return newest is not None and not newest.server_side

    async def located(self, cluster: Cluster) -> list[Located]:
        """The objects of the revision that the action is applying, in the manifest's order."""
        newest = await self.newest() if record.is_pending(self._status()) else None
        return await of_record(cluster, newest, self._cache) if newest else []

    @property
    def follows_failure(self) -> bool:
        return any(each.status != record.DEPLOYED for each in self.records.handler.earlier)

    async def desired(self, id_: ObjectId) -> Object:
        """The object in the new revision, with the metadata that Helm and we add, or empty."""
        if not (newest := await self.newest()) or not (obj := await self._find(newest, id_)):
            return {}
        labels = {"app.kubernetes.io/managed-by": "Helm", **self._labels}
        marks = {
            manifest.RELEASE_NAME_ANNOTATION: newest.name,
            manifest.RELEASE_NAMESPACE_ANNOTATION: newest.namespace,
        }
        obj = manifest.with_metadata(obj, labels=labels, annotations=marks)
        obj["metadata"].pop("namespace", None)
        obj["metadata"] |= {"namespace": id_.namespace} if id_.namespace else {}
        return obj

    async def before(self, id_: ObjectId) -> list[Object]:
        """The object in each earlier revision that has it, also as a hook."""
        earlier = self.records.handler.earlier
        found = [await self._find(r, id_, hooks=h) for r in earlier for h in (False, True)]
        return [obj for obj in found if obj]

    async def baseline(self, id_: ObjectId) -> Object:
        """The object in the one revision that Helm makes its patch from; empty if it has none."""
        action = _ACTIONS.get(self._status(), "install")
        base = revisions.base_of(self.records.handler.earlier, action)
        return await self._find(base, id_) if base else {}

    def _status(self) -> str:
        return str(manifest.labels_of(self.records.newest_written() or {}).get("status", ""))

    async def _find(self, revision: Record, id_: ObjectId, *, hooks: bool = False) -> Object:
        key = revision.version, hooks
        if key not in self._indexes:
            texts = [hook.get("manifest", "") for hook in revision.hooks]
            texts = texts if hooks else [revision.manifest]
            try:
                objects = [obj for text in texts for obj in await self._cache.objects(text)]
            except yaml.YAMLError:
                objects = []
            self._indexes[key] = by_id(objects, revision.namespace)
        return self._indexes[key].get(id_.unversioned, {})


def by_id(objects: Iterable[Object], default_namespace: str) -> dict[ObjectId, Object]:
    """Indexes each object with and without a namespace, since only the server knows its scope."""
    found = {}
    for obj in objects:
        id_ = ObjectId.of(obj).unversioned
        for namespace in ("", id_.namespace or default_namespace):
            found[replace(id_, namespace=namespace)] = obj
    return found
