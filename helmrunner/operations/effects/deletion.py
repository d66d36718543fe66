"""What deleting a HelmRelease would do. It follows `controller/releases/deletion.py`."""

import asyncio
import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import HELM_CHART, HELM_RELEASE, Key, Object
from helmrunner.cloud.identities import Identities
from helmrunner.compare import stored_release
from helmrunner.formats import yaml
from helmrunner.helm.clusters import AccessError, AccessPolicy, Clusters
from helmrunner.helm.errors import StorageError
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient
from helmrunner.operations.effects import Effect, uninstall
from helmrunner.operations.read import listing
from helmrunner.operations.read.listing import LookupFailed
from helmrunner.operations.read.release_view import ReleaseView, open_view_in
from helmrunner.operations.write.delete import why_left_running, why_not_finalized
from helmrunner.projects.reader import ProjectReader
from helmrunner.release import annotations, dependencies, inventory, record
from helmrunner.release.objects import manifest
from helmrunner.release.target import Target

_READ_SECONDS = 30.0
_KUSTOMIZATION = "kustomize.toolkit.fluxcd.io"


async def of(
    release: HelmRelease,
    kube: KubeClient,
    clusters: Clusters,
    *,
    cascade: bool,
    dependants: Sequence[Key] = (),
    projects: ProjectReader | None = None,
    for_caller: bool = False,
    with_manifests: bool = True,
) -> list[Effect]:
    """`for_caller` is as for `open_view_in`. Without manifests, only the status is read."""
    found = [*_of_others(release, dependants), *_of_object(release)]
    if why := why_left_running(release, cascade=cascade):
        return [*found, *_left_running(release, why)]
    if not with_manifests:
        return [*found, *_by_status(release, "you may not see the release's manifests")]
    try:
        async with asyncio.timeout(_READ_SECONDS):
            with contextlib.suppress(AccessError, errors.Forbidden):
                if why := await clusters.why_gone(release):
                    return [*found, *_left_running(release, why)]
            async with open_view_in(clusters, kube, release, for_caller=for_caller) as view:
                found += await _by_records(replace(view, projects=projects))
        return sorted(found, key=lambda each: each.severity != "critical")
    except (errors.KubeError, LookupFailed) as error:
        why = str(error)
    except TimeoutError:
        why = f"its cluster did not answer in {_READ_SECONDS:.0f}s"
    return [*found, *_by_status(release, why)]


async def for_user(kube: KubeClient, release: HelmRelease, *, cascade: bool) -> list[Effect]:
    """With the rights of a command's user, who may be unable to list other namespaces."""
    others: list[Object] = []
    for namespace in ("", release.key.namespace):
        with contextlib.suppress(errors.Forbidden):
            others = await listing.objects(kube, namespace)
            break
    dependants = [Key.of(each) for each in others if release.key in _dependencies_of(each)]
    async with Clusters(kube, AccessPolicy(), Identities.of_user(kube)) as clusters:
        return await of(release, kube, clusters, cascade=cascade, dependants=dependants)


def _dependencies_of(obj: Object) -> list[Key]:
    with contextlib.suppress(LookupFailed):
        return dependencies.keys_of(listing.parsed(obj))
    return []


def _of_others(release: HelmRelease, dependants: Sequence[Key]) -> Iterator[Effect]:
    if dependants:
        names = tuple(f"{HELM_RELEASE.kind}/{key}" for key in sorted(dependants))
        message = "the releases that depend on it keep running, but release no further change"
        yield Effect("wait", message, names, "warning")
    labels, again = release.metadata.labels, "and can create it again while its files have it"
    if (parent := manifest.origin_of(labels)) and parent != release.key:
        yield Effect("continue", f"HelmRelease {parent} applies it, {again}", severity="warning")
    elif name := labels.get(f"{_KUSTOMIZATION}/name"):
        owner = Key(labels.get(f"{_KUSTOMIZATION}/namespace", ""), name)
        yield Effect("continue", f"Kustomization {owner} applies it, {again}", severity="warning")


def _of_object(release: HelmRelease) -> Iterator[Effect]:
    own = (f"{HELM_RELEASE.kind}/{release.key}",)
    chart = (f"{HELM_CHART.kind}/{release.status.helm_chart}",) if release.status.helm_chart else ()
    if why_not_finalized(release):
        yield Effect("delete", "the HelmRelease is deleted", own)
        if chart:
            yield Effect("keep", "its HelmChart stays, as no controller cleans up", chart)
        return
    what = "the HelmRelease and its HelmChart are" if chart else "the HelmRelease is"
    yield Effect("delete", f"{what} deleted", own + chart)
    try:
        annotations.check(release)
    except annotations.InvalidAnnotation as error:
        message = f"the deletion goes no further until this is mended: {error}"
        yield Effect("wait", message, severity="warning")


def _left_running(release: HelmRelease, why: str) -> Iterator[Effect]:
    if target := Target.current(release):
        message = f"the Helm release {target} is left running: {why}"
        yield Effect("keep", message, _listed(release), "warning")


def _by_status(release: HelmRelease, why: str) -> Iterator[Effect]:
    if (target := Target.current(release)) is None:
        message = f"the status names no Helm release, but one made for it is uninstalled: {why}"
        yield Effect("unknown", message, severity="warning")
        return
    yield Effect("uninstall", f"the Helm release {target} is uninstalled")
    message = f"which of its objects stay, and which hooks run, is not known: {why}"
    yield Effect("unknown", message, _listed(release), "warning")


async def _by_records(view: ReleaseView) -> list[Effect]:
    release = view.release
    if not view.records and (why := view.obstacle or "; ".join(view.skipped)):
        return list(_by_status(release, why))
    if view.cluster is None or not view.records or view.records[0].status == record.UNINSTALLED:
        return [Effect("skip", "there is no Helm release to uninstall")]
    last, doubts = view.records[0], []
    name = f"the Helm release {last.namespace}/{last.name}"
    if last.owner not in (None, release.key):
        doubts.append(f"{name} is left running if HelmRelease {last.owner} still names it")
    elif not release.status.history and last.owner_uid != release.metadata.uid:
        if not await stored_release.is_made_for(release, view.cluster, last):
            message = f"{name} is left running: revision {last.version} was made elsewhere"
            return [Effect("keep", message, severity="warning")]
        earlier = "it was made for an earlier HelmRelease"
        doubts.append(f"{name} is left running unless it has this spec's values: {earlier}")
    try:
        found = await uninstall.of(view, view.cluster)
    except (StorageError, yaml.YAMLError):  # Their messages may quote a manifest.
        return list(_by_status(release, "Helm's records cannot be parsed"))
    doubts += view.skipped
    return [*(Effect("unknown", each, severity="warning") for each in doubts), *found]


def _listed(release: HelmRelease) -> tuple[str, ...]:
    return tuple(map(str, inventory.objects_in(release.status.inventory)))
