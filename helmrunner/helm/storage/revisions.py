"""The revisions since the last successful one, and the objects in their manifests.

Helm compares with one manifest only, so it leaves behind what the other revisions created.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from helmrunner.api.actions import Action
from helmrunner.formats import yaml
from helmrunner.helm import objects
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.errors import StorageError
from helmrunner.helm.objects import Located
from helmrunner.helm.storage import Storage
from helmrunner.release import record
from helmrunner.release.objects import manifest
from helmrunner.release.objects.keep_policy import Stated
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.record import Record


@dataclass(frozen=True)
class RecordedObject:
    """An object that is in the manifest of at least one of the revisions."""

    located: Located
    """The object in the newest such revision."""
    stated: Stated
    """The input of `keep_policy.why_kept`."""
    versions: dict[int, Located]
    """The object in each such revision, newest first."""


async def since_good(storage: Storage, last: Record | None) -> list[Record]:
    """The records from `last`, the newest, back to the last successful one if there is one.

    It makes no request if `last` is deployed. An uninstalled release has none.
    """
    if last is None or last.status == record.UNINSTALLED:
        return []
    if last.status == record.DEPLOYED:
        return [last]
    older = [each for each in await storage.revisions() if each.version < last.version]
    has_deployed = any(each.status == record.DEPLOYED for each in older)
    found = [last]
    for revision in older:
        if found[-1].succeeded and (found[-1].status == record.DEPLOYED or not has_deployed):
            break
        try:
            stored = await storage.get(revision.version)
        except StorageError:
            continue  # Helm skips an unreadable record too.
        if stored is None:
            continue
        if stored.was_uninstalled:
            break
        if last.status == record.UNINSTALLING and stored.succeeded and not has_deployed:
            return [last]  # `last` was deployed until the uninstall changed its status.
        found.append(stored)
    return found


def base_of(records: Sequence[Record], action: Action) -> Record | None:
    """The one of `since_good`'s records whose manifest Helm works from."""
    if action == "install" or not records:
        return None
    deployed = action == "upgrade" and records[-1].status == record.DEPLOYED
    return records[-1] if deployed else records[0]


async def objects_of(
    cluster: Cluster,
    records: Sequence[Record],
    action: Action = "upgrade",
    parsed: objects.ManifestCache | None = None,
) -> dict[ObjectId, RecordedObject]:
    """The objects of `since_good`'s records, by their ids without version."""
    base, parsed = base_of(records, action), parsed or objects.ManifestCache()
    recorded: dict[ObjectId, RecordedObject] = {}
    for stored, before in zip(records, [*records[1:], None], strict=False):
        try:
            documents = await parsed.documents(stored.manifest)
        except yaml.YAMLError:
            if stored is base:
                raise
            continue
        since = "" if stored.succeeded else _earliest_write(stored, before)
        for document in documents:
            # Helm's uninstall skips a document that has a resource policy, whatever its value.
            has_policy = manifest.RESOURCE_POLICY in manifest.annotations_of(document)
            skipped = action == "uninstall" and has_policy and not manifest.is_kept(document)
            seen_by_helm, bodies = stored is base and not skipped, manifest.flatten([document])
            for each in await objects.locate(cluster, bodies, stored.namespace):
                keep = manifest.is_kept(document) or manifest.is_kept(each.body)
                new = RecordedObject(each, Stated(keep, leftover=True), {})
                known = recorded.get(each.id.unversioned, new)
                leftover = known.stated.leftover and not seen_by_helm
                recorded[each.id.unversioned] = RecordedObject(
                    known.located if known.located.resource else each,
                    replace(known.stated, leftover=leftover, failed_since=since),
                    known.versions | {stored.version: each},
                )
    return recorded


def _earliest_write(stored: Record, before: Record | None) -> str:
    """The earliest time at which `stored`, or a pruned revision before it, created objects."""
    if stored.version == 1 or (before and before.version == stored.version - 1):
        return stored.started
    return before.started if before else record.EPOCH
