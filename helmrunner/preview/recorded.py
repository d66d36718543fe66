"""What Helm's records say that an upgrade starts from."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field

from helmrunner.api.actions import Action
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Object
from helmrunner.compare import desired
from helmrunner.compare.dry_run import UpgradeBase
from helmrunner.helm.actions import removed_apis
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.objects import Located, locate
from helmrunner.helm.storage import revisions
from helmrunner.helm.storage.revisions import RecordedObject
from helmrunner.preview import hooks
from helmrunner.preview.render import RenderPlan, storage_of
from helmrunner.release import record
from helmrunner.release.objects import api_mapping, manifest
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.record import Record


@dataclass(frozen=True, repr=False)
class Recorded:
    """The revisions since the last good one, and their objects with removed APIs mapped."""

    cluster: Cluster
    plan: RenderPlan
    records: Sequence[Record] = ()
    objects: dict[ObjectId, RecordedObject] = field(default_factory=dict)
    base: dict[ObjectId, Located] = field(default_factory=dict)
    """The objects of the revision that Helm works from."""
    warnings: Sequence[str] = ()

    async def still_live(self, *, besides: set[ObjectId]) -> list[tuple[RecordedObject, Object]]:
        """The recorded objects that exist, each with its live object."""
        kube, found = self.cluster.kube, []
        for each in (each for id_, each in self.objects.items() if id_ not in besides):
            resource, id_ = each.located.resource, each.located.id
            if live := resource and id_.name and await kube.find(resource, id_.namespace, id_.name):
                found.append((each, live))
        return found

    async def upgrade_bases(
        self, wanted: Sequence[Located], server_side: bool
    ) -> dict[ObjectId, UpgradeBase]:
        release, last = self.plan.preview.release, self.plan.preview.last
        earlier = {id_: [*each.versions.values()] for id_, each in self.objects.items()}
        for stored in () if server_side else self.records:
            bodies = await asyncio.to_thread(hooks.of_record, stored)
            for hook in await locate(self.cluster, bodies, stored.namespace):
                earlier.setdefault(hook.id.unversioned, []).append(hook)
        return {
            id_: UpgradeBase(
                baseline=_as_recorded(self.base[id_], release) if id_ in self.base else {},
                earlier=[_as_recorded(each, release) for each in earlier.get(id_, ())],
                after_failure=any(each.status != record.DEPLOYED for each in self.records),
                force=bool(last and release.spec.upgrade.force),
            )
            for id_ in (each.id.unversioned for each in wanted)
        }


async def read(cluster: Cluster, plan: RenderPlan) -> Recorded:
    if not plan.records:
        return Recorded(cluster, plan)
    action: Action = "uninstall" if plan.replacement else "upgrade"
    storage = storage_of(cluster, plan.preview.release, plan.replacement)
    records = await revisions.since_good(storage, plan.records[0])
    found = await revisions.objects_of(cluster, records, action)
    mapped, warnings = [], []
    if not all(each.resource for obj in found.values() for each in obj.versions.values()):
        for stored in records:
            rewritten, removed = await removed_apis.mapped(cluster.kube, stored)
            mapped.append(rewritten)
            if changes := "; ".join(api_mapping.describe(*each) for each in removed.items()):
                why = f"revision {stored.version} uses APIs that the cluster no longer serves"
                warnings.append(f"{why}, so its record is rewritten first: {changes}")
        found = await revisions.objects_of(cluster, mapped, action)
    version = base.version if (base := revisions.base_of(records, action)) else None
    in_base = {i: obj.versions[version] for i, obj in found.items() if version in obj.versions}
    return Recorded(cluster, plan, records, found, in_base, warnings)


def _as_recorded(located: Located, release: HelmRelease) -> Object:
    """The object without Helm's labels and annotations, which it adds only when it applies."""
    body = desired.of(located, release, blanks=True)
    return body | {"metadata": manifest.metadata_of(located.body)}
