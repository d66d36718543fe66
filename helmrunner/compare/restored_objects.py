"""Checks a record against the cluster, before a restored HelmRelease trusts it.

A backup can hold the record without the objects, and their workloads start afresh.
"""

import asyncio
from dataclasses import replace

from helmrunner.api.actions import Action
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import CRD
from helmrunner.formats import yaml
from helmrunner.helm import objects
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.gateway.wait.health import Criteria
from helmrunner.helm.objects import Located
from helmrunner.helm.wait.criteria import of_success
from helmrunner.kube import errors
from helmrunner.release import health, inventory, record
from helmrunner.release.objects import manifest
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.record import Record
from helmrunner.release.restore import Restoration

_READS_AT_ONCE = 8


async def verified(
    found: Restoration, release: HelmRelease, cluster: Cluster, stored: Record
) -> Restoration:
    """The restoration with its inventory, or with the reason not to trust the record."""
    try:
        located = await objects.of_record(cluster, stored)
    except yaml.YAMLError:
        return replace(found, doubt=f"the manifest of revision {stored.version} cannot be read")
    action: Action = "install" if stored.version == 1 else "upgrade"
    criteria = await of_success(release, action)
    claimed = located if stored.status == record.DEPLOYED else []
    for start in range(0, len(claimed), _READS_AT_ONCE):
        batch = claimed[start : start + _READS_AT_ONCE]
        whys = await asyncio.gather(*(_problem(cluster, criteria, stored, obj) for obj in batch))
        if why := next(filter(None, whys), ""):
            return replace(found, doubt=why)
    ids = [*(each.id for each in located), *await _crds(release, cluster)]
    return replace(found, inventory=inventory.of(ids))


async def _problem(
    cluster: Cluster, criteria: Criteria | None, stored: Record, each: Located
) -> str:
    id_, name = each.id, f"{each.id} of revision {stored.version}"
    try:
        live = each.resource and await cluster.kube.find(each.resource, id_.namespace, id_.name)
    except errors.Forbidden:
        return f"{name} may not be read"
    if not live:
        return "" if health.expires(each.body) else f"{name} is missing"
    if manifest.helm_release_of(live) not in (None, (stored.namespace, stored.name)):
        return f"{name} belongs to another Helm release"
    if criteria is None or criteria.is_background_job(id_) or health.is_paused(live):
        return ""
    ready = (await criteria.health_of(live)).status is health.Status.CURRENT
    return "" if ready else f"{name} is not ready"


async def _crds(release: HelmRelease, cluster: Cluster) -> list[ObjectId]:
    """The CRDs of the chart's `crds/` folder, which are in no manifest but have origin labels."""
    labels = ",".join(f"{name}={value}" for name, value in release.origin_labels.items())
    try:
        listed = await cluster.kube.list(CRD, labels=labels, metadata_only=True)
    except errors.Forbidden:
        return []
    return [ObjectId(CRD.group, CRD.version, CRD.kind, "", c["metadata"]["name"]) for c in listed]
