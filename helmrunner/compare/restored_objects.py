"""Checking a record against the cluster, before a restored HelmRelease trusts it.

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
from helmrunner.helm.wait import criteria as wait_criteria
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
    """With its inventory, or with a doubt."""
    try:
        located = await objects.of_record(cluster, stored)
    except yaml.YAMLError:
        return replace(found, doubt=f"the manifest of revision {stored.version} cannot be read")
    action: Action = "install" if stored.version == 1 else "upgrade"
    criteria = await wait_criteria.criteria_of_success(release, action)
    claimed = located if stored.status == record.DEPLOYED else []
    for start in range(0, len(claimed), _READS_AT_ONCE):
        batch = claimed[start : start + _READS_AT_ONCE]
        doubts = await asyncio.gather(*(_doubt(cluster, criteria, stored, each) for each in batch))
        if doubt := next(filter(None, doubts), ""):
            return replace(found, doubt=doubt)
    ids = [*(each.id for each in located), *await _crds(release, cluster)]
    return replace(found, inventory=inventory.of(ids))


async def _doubt(cluster: Cluster, criteria: Criteria | None, stored: Record, each: Located) -> str:
    id_ = each.id
    try:
        live = each.resource and await cluster.kube.find(each.resource, id_.namespace, id_.name)
    except errors.Forbidden:
        return f"{id_} of revision {stored.version} may not be read"
    if not live:
        return "" if health.expires(each.body) else f"{id_} of revision {stored.version} is missing"
    if manifest.helm_release_of(live) not in (None, (stored.namespace, stored.name)):
        return f"{id_} of revision {stored.version} belongs to another Helm release"
    if criteria is None or criteria.is_background_job(id_) or health.is_paused(live):
        return ""
    ready = (await criteria.health_of(live)).status is health.Status.CURRENT
    return "" if ready else f"{id_} of revision {stored.version} is not ready"


async def _crds(release: HelmRelease, cluster: Cluster) -> list[ObjectId]:
    """Those of the chart's `crds/` folder are in no manifest, but carry the origin labels."""
    labels = ",".join(f"{name}={value}" for name, value in release.origin_labels.items())
    try:
        listed = await cluster.kube.list(CRD, labels=labels, metadata_only=True)
    except errors.Forbidden:
        return []
    return [ObjectId(CRD.group, CRD.version, CRD.kind, "", c["metadata"]["name"]) for c in listed]
