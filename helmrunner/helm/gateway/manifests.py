"""Looks an object up in the manifests of the new revision and of earlier ones."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from helmrunner.api.actions import Action
from helmrunner.api.resources import Key, Object
from helmrunner.formats import yaml
from helmrunner.helm.gateway.records import Records
from helmrunner.helm.objects import ManifestCache
from helmrunner.helm.storage import revisions
from helmrunner.release import record
from helmrunner.release.objects import manifest
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.record import Record

_ACTIONS: dict[str, Action] = {"pending-upgrade": "upgrade", "pending-rollback": "rollback"}


@dataclass(frozen=True)
class DesiredObject:
    release: Key
    body: Object
    """With the metadata that Helm and the gateway add. Empty if the new manifest lacks it."""


class Manifests:
    """Parses a manifest only on demand, since server-side apply seldom needs one."""

    def __init__(self, records: Records, labels: Mapping[str, str], cache: ManifestCache) -> None:
        self._records = records
        self._cache = cache
        self._labels = {"app.kubernetes.io/managed-by": "Helm", **labels}
        self._indexes: dict[tuple[int, bool], dict[ObjectId, Object]] = {}

    async def is_patching(self) -> bool:
        """Whether the action is applying a revision on the client side."""
        secret = self._records.newest_written()
        if secret is None or not record.is_pending(_status(secret)):
            return False
        return not (await self._records.read(secret)).server_side

    @property
    def has_revision(self) -> bool:
        return bool(self._records.stored)

    @property
    def _earlier(self) -> Sequence[Record]:
        return self._records.handler.earlier

    @property
    def follows_failure(self) -> bool:
        return any(each.status != record.DEPLOYED for each in self._earlier)

    async def desired(self, id_: ObjectId) -> DesiredObject | None:
        """The object in the new revision. None until the action has stored that."""
        if (secret := self._records.newest_written()) is None:
            return None
        pending = await self._records.read(secret)
        marks = {
            manifest.RELEASE_NAME_ANNOTATION: pending.name,
            manifest.RELEASE_NAMESPACE_ANNOTATION: pending.namespace,
        }
        if body := await self._find(pending, id_):
            body = manifest.with_metadata(body, labels=self._labels, annotations=marks)
            body["metadata"].pop("namespace", None)
            body["metadata"] |= {"namespace": id_.namespace} if id_.namespace else {}
        return DesiredObject(Key(pending.namespace, pending.name), body)

    async def before(self, id_: ObjectId) -> list[Object]:
        """The object in each earlier revision that has it, also as a hook."""
        found = [await self._find(r, id_, hooks=h) for r in self._earlier for h in (False, True)]
        return [obj for obj in found if obj]

    async def baseline(self, id_: ObjectId) -> Object:
        """The object in the one revision that Helm makes its patch from; empty if it has none."""
        status = _status(self._records.newest_written() or {})
        base = revisions.base_of(self._earlier, _ACTIONS.get(status, "install"))
        return await self._find(base, id_) if base else {}

    async def _find(self, revision: Record, id_: ObjectId, *, hooks: bool = False) -> Object:
        key = revision.version, hooks
        if key not in self._indexes:
            texts = (
                [h.get("manifest", "") for h in revision.hooks] if hooks else [revision.manifest]
            )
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


def _status(secret: Object) -> str:
    return str(manifest.labels_of(secret).get("status", ""))
