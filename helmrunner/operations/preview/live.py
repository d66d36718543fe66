"""Diffs one cluster's files against the live cluster, with the releases that they would remove."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.kustomization import KUSTOMIZATION
from helmrunner.api.resources import HELM_RELEASE, Key, Object, ObjectRef, Resource
from helmrunner.compare import unified
from helmrunner.concurrency.tasks import run_all
from helmrunner.errors import ExpectedError
from helmrunner.helm.chart import Chart
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient
from helmrunner.operations.preview import run
from helmrunner.operations.preview.files import Previews, with_masked_keys
from helmrunner.operations.read.release_view import open_view, parse_record
from helmrunner.preview.diff import ReleaseDiff, Report
from helmrunner.preview.findings import failures
from helmrunner.preview.findings.review import Review
from helmrunner.preview.local_source import SAME_VERSION
from helmrunner.preview.merge_files import normalize
from helmrunner.preview.render import ChartChoice, PreviewError
from helmrunner.release import annotations, history
from helmrunner.release.objects import manifest
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.repository import charts, pruning
from helmrunner.repository.cluster import Applied, ClusterFiles, id_of, name_of, ref_of
from helmrunner.repository.sources import BOOTSTRAP

_BOOTSTRAP_SPEC = {"prune": True, "sourceRef": {"kind": "GitRepository", "name": BOOTSTRAP}}


async def diff(previews: Previews, cluster: ClusterFiles, kube: KubeClient) -> Report:
    notes = [*cluster.warnings]
    parents = any(annotations.folder(each) is not None for each in cluster.files.releases)
    is_followed = bool(cluster.kustomizations or cluster.folder)
    live = await _live(kube, cluster, notes) if is_followed or parents else {}
    cluster = _as_in_cluster(cluster, live)
    async with previews.open(cluster, kube) as (own, _):
        differ = run.differ(own.renderer, kube)

        async def one(release: HelmRelease) -> ReleaseDiff:
            if why := _why_not_applied(cluster, release, live):
                return ReleaseDiff(release.key, warnings=(f"not compared: {why}",))
            try:
                choice = await own.choice(release, previews.choice)
            except PreviewError as error:
                return ReleaseDiff(release.key, errors=(str(error),))
            running = await run.find_live(release, kube)
            found = await differ.of(release, running, choice)
            warnings = [*cluster.release_warnings.get(release.key, ()), *found.warnings]
            if running and found.objects and previews.choice == ChartChoice():
                warnings += await _of_version(cluster, release, running, choice)
            is_new = is_followed and running is None
            found = replace(found, errors=cluster.placed(release, found.errors))
            return replace(found, warnings=tuple(warnings), presence="added" if is_new else "")

        releases = previews.selected(cluster)
        diffs = await run.diff_each(releases, cluster.files, one, on_progress=previews.on_progress)

    async def removal(id_: ObjectId) -> ReleaseDiff:
        release = HelmRelease.parse(live[id_].body)
        if why := pruning.why_kept(id_, live, cluster) or pruning.why_installed(release):
            return ReleaseDiff(release.key, presence="kept", warnings=(f"it stays, since {why}",))
        return await _removed(kube, release.key)

    gone = [i for i in pruning.dropped(live, cluster) if i.kind == HELM_RELEASE.kind]
    if previews.choice == ChartChoice():
        diffs += await run_all(removal, [i for i in gone if previews.name in (None, i.name)])
    previews.require_any(diffs, [cluster])
    if is_followed and not previews.name:
        notes.append("only releases are compared with a cluster; --base compares the other objects")
    return Report(
        with_masked_keys(diffs, cluster.files.secrets), errors=cluster.errors, warnings=notes
    )


async def _live(
    kube: KubeClient, cluster: ClusterFiles, notes: list[str]
) -> dict[ObjectId, Applied]:
    """The cluster's Kustomizations and HelmReleases, each with the owner that its labels name."""
    found: list[Object] = []
    resources = [KUSTOMIZATION] * bool(cluster.kustomizations or cluster.folder) + [HELM_RELEASE]
    for resource in resources:
        found += await _list(kube, resource, cluster, notes)
    releases = (HelmRelease.parse(obj) for obj in found if obj["kind"] == HELM_RELEASE.kind)
    every = (*releases, *cluster.files.releases)
    parents = {each.key for each in every if annotations.folder(each) is not None}
    live = {}
    for obj in found:
        labels, owner = manifest.labels_of(obj), None
        if name := labels.get("kustomize.toolkit.fluxcd.io/name"):
            namespace = labels.get("kustomize.toolkit.fluxcd.io/namespace", "")
            owner = ObjectRef(KUSTOMIZATION.kind, Key(namespace, name))
        elif (parent := manifest.origin_of(labels)) in parents and parent:
            owner = ObjectRef(HELM_RELEASE.kind, parent)
        live[ObjectId.of(obj).unversioned] = Applied(obj, "the cluster", owner)
    return live


async def _list(
    kube: KubeClient, resource: Resource, cluster: ClusterFiles, notes: list[str]
) -> list[Object]:
    found: list[Object] = []
    try:
        found = await kube.list(resource)
    except errors.NotFound:
        return []
    except errors.Forbidden:
        known = sorted({id_.namespace for id_ in cluster.applied if id_.kind == resource.kind})
        readable = []
        for namespace in known:
            try:
                found += await kube.list(resource, namespace)
                readable.append(namespace)
            except (errors.Forbidden, errors.NotFound):
                continue
        where = f"only in {', '.join(readable)}" if readable else "nowhere"
        notes.append(f"you may list {resource.plural} {where}, so a removal may not show")
    return [each | {"apiVersion": resource.api_version, "kind": resource.kind} for each in found]


def _as_in_cluster(cluster: ClusterFiles, live: Mapping[ObjectId, Applied]) -> ClusterFiles:
    """Adds what only the cluster knows: a suspension by hand, and the bootstrap Kustomization."""
    applied = dict(cluster.applied)
    own = {i: each for i, each in live.items() if i.kind == KUSTOMIZATION.kind}
    for id_, each in own.items():
        spec = each.body.get("spec", {})
        if id_ in applied and spec.get("suspend") and "suspend" not in applied[id_].body["spec"]:
            body = applied[id_].body
            applied[id_] = replace(
                applied[id_], body=body | {"spec": body["spec"] | {"suspend": True}}
            )
        is_top = each.owner is None or id_of(each.owner) == id_
        if is_top and cluster.path and normalize(spec.get("path", "")) == cluster.path:
            applied.setdefault(id_, replace(each, owner=None))
    if cluster.folder and not own:
        ref = ObjectRef(KUSTOMIZATION.kind, Key(BOOTSTRAP, BOOTSTRAP))
        applied.setdefault(id_of(ref), Applied({"spec": _BOOTSTRAP_SPEC}, cluster.folder))
    return replace(cluster, applied=applied)


def _why_not_applied(
    cluster: ClusterFiles, release: HelmRelease, live: Mapping[ObjectId, Applied]
) -> str:
    id_, owner = id_of(ref_of(release)), cluster.owner_of(release)
    running = live.get(id_)
    if owner is None and running and running.owner and id_of(running.owner) in cluster.applied:
        owner = running.owner
    if owner and cluster.is_suspended(owner):
        return f"{name_of(owner)} is suspended"
    if not (owner and owner.kind == KUSTOMIZATION.kind):
        return ""
    bodies = (each.body for each in (cluster.applied[id_], running) if each)
    return next(
        filter(None, (pruning.why_not_applied(e, exists=bool(running)) for e in bodies)), ""
    )


async def _of_version(
    cluster: ClusterFiles, release: HelmRelease, running: HelmRelease, choice: ChartChoice
) -> list[str]:
    local, latest = charts.of(release, cluster), history.latest(running.status.history)
    if not (local and local.by_version and latest and choice.packaged):
        return []
    version = (await asyncio.to_thread(Chart.read, choice.packaged)).version
    return [SAME_VERSION.format(version)] if version == latest.chart_version else []


async def _removed(kube: KubeClient, key: Key) -> ReleaseDiff:
    found = ReleaseDiff(key, presence="removed")
    unread = (failures.not_compared("The objects of the removed release cannot be read"),)
    try:
        async with open_view(kube, key) as view:
            if not view.records:
                notes = tuple(view.notes)
                return replace(found, warnings=notes, findings=unread if notes else ())
            objects, hooks = await asyncio.to_thread(parse_record, view.revision())
            diffs = await asyncio.to_thread(unified.between, objects, [], view.masker)
            found = replace(found, objects=tuple(diffs), warnings=tuple(view.notes))
            review = await asyncio.to_thread(Review.of_uninstall, view.release, objects, hooks)
            return await asyncio.to_thread(found.with_findings, review, view.masker)
    except (ExpectedError, errors.KubeError) as error:
        return replace(found, warnings=(f"its objects are not listed: {error}",), findings=unread)
