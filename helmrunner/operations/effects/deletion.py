"""What deleting a HelmRelease would do. It follows `controller/releases/deletion.py`."""

import asyncio
import contextlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import HELM_CHART, HELM_RELEASE, Key, Object
from helmrunner.cloud.identities import Identities
from helmrunner.compare import stored_release
from helmrunner.concurrency.tasks import run_all
from helmrunner.formats import yaml
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.clusters import AccessError, AccessPolicy, Clusters
from helmrunner.helm.errors import StorageError
from helmrunner.helm.storage import Storage
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient
from helmrunner.operations.effects import Effect, uninstall
from helmrunner.operations.read import listing
from helmrunner.operations.read.listing import LookupFailed
from helmrunner.operations.read.release_view import ReleaseView, open_view_in
from helmrunner.operations.write.delete import why_left_running, why_not_finalized
from helmrunner.projects.reader import ProjectReader
from helmrunner.release import annotations, conditions, dependencies, inventory, ownership, record
from helmrunner.release.objects import manifest
from helmrunner.release.record import Record
from helmrunner.release.target import Target

_READ_SECONDS = 30.0
_KUSTOMIZATION = "kustomize.toolkit.fluxcd.io"
HIDDEN_DEPENDANTS = Effect("unknown", "releases that you may not list can depend on it too")

Naming = Callable[[Hashable], Sequence[Key] | None]
"""The releases that have an `ownership.address`, or None if all must be listed to find them."""


async def of(
    release: HelmRelease,
    kube: KubeClient,
    clusters: Clusters,
    *,
    cascade: bool,
    dependants: Sequence[Key] = (),
    naming: Naming = lambda address: None,
    projects: ProjectReader | None = None,
    for_caller: bool = False,
    with_manifests: bool = True,
    seconds: float = _READ_SECONDS,
) -> list[Effect]:
    """`for_caller` is as for `open_view_in`. Without manifests, only the status names objects."""
    found = by_object_alone(release, cascade=cascade, dependants=dependants)
    if why_left_running(release, cascade=cascade):
        return found
    try:
        async with asyncio.timeout(seconds):
            try:
                if why := await clusters.why_gone(release):
                    return [*found, *_left_running(release, why)]
            except AccessError as error:
                message = "it is left running if its ServiceAccount or kubeconfig is gone"
                found.append(_doubt(f"{message}: {error}"))
            async with open_view_in(clusters, kube, release, for_caller=for_caller) as view:
                view = replace(view, projects=projects)
                found += await _by_records(view, naming, with_manifests)
        return sorted(found, key=lambda each: each.severity != "critical")
    except (errors.KubeError, LookupFailed) as error:
        why = str(error)
    except TimeoutError:
        why = f"its cluster did not answer in {seconds:.0f}s"
    return [*found, *_unreachable(release, why)]


def by_object_alone(
    release: HelmRelease, *, cascade: bool, dependants: Sequence[Key] = ()
) -> list[Effect]:
    """The effects that the HelmRelease alone decides."""
    why = why_left_running(release, cascade=cascade)
    left = _left_running(release, why) if why else ()
    return [*_of_others(release, dependants), *_of_object(release), *left]


async def for_user(kube: KubeClient, release: HelmRelease, *, cascade: bool) -> list[Effect]:
    """With the rights of a command's user, who may be unable to list other namespaces."""
    others, is_all = await _readable_releases(kube, release)
    dependants = [each.key for each in others if release.key in dependencies.keys_of(each)]
    async with Clusters(kube, AccessPolicy(), Identities.of_user(kube)) as clusters:
        found = await of(release, kube, clusters, cascade=cascade, dependants=dependants)
    return found if is_all else [*found, HIDDEN_DEPENDANTS]


async def _readable_releases(
    kube: KubeClient, release: HelmRelease
) -> tuple[list[HelmRelease], bool]:
    """Also returns whether those are all."""
    for namespace in ("", release.key.namespace):
        with contextlib.suppress(errors.Forbidden):
            objects = await listing.objects(kube, namespace)
            return await asyncio.to_thread(list, _parsed(objects)), not namespace
    return [], False


def _parsed(objects: list[Object]) -> Iterator[HelmRelease]:
    for each in objects:
        with contextlib.suppress(LookupFailed):
            yield listing.parsed(each)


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
    deleted = release.metadata.replace(deletion_timestamp=conditions.timestamp())
    try:
        annotations.check(release.replace(metadata=deleted))  # Few of them block a deletion.
    except annotations.InvalidAnnotation as error:
        message = f"the deletion goes no further until this is mended: {error}"
        yield Effect("wait", message, severity="warning")


def _left_running(release: HelmRelease, why: str) -> Iterator[Effect]:
    if target := Target.current(release):
        message = f"the Helm release {target} is left running: {why}"
        yield Effect("keep", message, _listed(release), "warning")


def _by_status(release: HelmRelease, why: str) -> Iterator[Effect]:
    target = Target.current(release) or Target.desired(release)
    yield Effect("uninstall", f"the Helm release {target} is uninstalled")
    message = f"which of its objects stay, and which hooks run, is not known: {why}"
    yield Effect("unknown", message, _listed(release), "warning")


def _unreachable(release: HelmRelease, why: str) -> Iterator[Effect]:
    if (target := Target.current(release)) is None:
        yield _doubt(f"the status names no Helm release, but one made for it is uninstalled: {why}")
        return
    message = (
        f"the Helm release {target} is uninstalled if the controller can read it; "
        "until then the HelmRelease stays"
    )
    yield Effect("uninstall", message, severity="warning")
    yield Effect("unknown", f"what goes and stays is not known: {why}", _listed(release), "warning")


async def _by_records(view: ReleaseView, naming: Naming, with_manifests: bool) -> list[Effect]:
    release, cluster = view.release, view.cluster
    if cluster is None or view.obstacle:
        return list(_unreachable(release, view.obstacle))
    target = Target.current(release) or Target.desired(release)
    try:
        # The view leaves out records that may be someone else's.
        last = await Storage(cluster.kube, target.storage_namespace, target.name).last()
        if last is None or last.status == record.UNINSTALLED:
            return [Effect("skip", "there is no Helm release to uninstall"), *_pruned(release)]
        if why := await _why_not_its_own(view, cluster, target, last, naming):
            message = f"the Helm release {target} is left running: {why}"
            pruned = list(_pruned(release))
            return [Effect("keep", message, () if pruned else _listed(release), "warning"), *pruned]
        found = [_doubt(each) for each in _doubts(view, target, last)]
        if not with_manifests:
            return [*found, *_by_status(release, "you may not see the release's manifests")]
        if not view.records:
            return [*found, *_by_status(release, "its records are not proven to be its own")]
        return [*found, *map(_doubt, view.skipped), *await uninstall.of(view, cluster)]
    except (StorageError, yaml.YAMLError):  # Their messages may quote a manifest.
        return list(_unreachable(release, "Helm's records cannot be parsed"))
    except (errors.KubeError, LookupFailed) as error:  # An object's name may hold a secret.
        return list(_unreachable(release, await asyncio.to_thread(_masked, view, str(error))))


async def _why_not_its_own(
    view: ReleaseView, cluster: Cluster, target: Target, last: Record, naming: Naming
) -> str:
    release = view.release
    if last.owner_uid == release.metadata.uid:
        return ""
    if owner := await _other_owner(view.kube, release, target, last.owner, naming):
        # The server's caller may be unable to see another namespace.
        is_hidden = view.ownership and owner.namespace != release.key.namespace
        return f"it belongs to {'another HelmRelease' if is_hidden else f'HelmRelease {owner}'}"
    if release.status.history or await stored_release.is_made_for(release, cluster, last):
        return ""
    return f"revision {last.version} was made elsewhere"


async def _other_owner(
    kube: KubeClient, release: HelmRelease, target: Target, labelled: Key | None, naming: Naming
) -> Key | None:
    """As `Ownership.other_owner` of the controller, among the releases that `kube` can list."""
    if labelled == release.key:
        return None
    if (keys := naming(ownership.address(release, target))) is None:
        others, _ = await _readable_releases(kube, release)
    else:
        named = [labelled] if labelled and labelled.namespace else []
        wanted = {*keys, *named} - {release.key}
        objects = await run_all(lambda key: kube.find(HELM_RELEASE, *key), sorted(wanted))
        others = list(_parsed([each for each in objects if each]))
    if any(each.key == labelled and ownership.names(each, target) for each in others):
        return labelled
    return ownership.rival_of(release, target, others)


def _doubts(view: ReleaseView, target: Target, last: Record) -> Iterator[str]:
    release, left = view.release, f"the Helm release {target} is left running"
    # The server can list every HelmRelease, so it has found any other owner.
    if last.owner not in (None, release.key) and view.ownership is None:
        yield f"{left} if HelmRelease {last.owner} still names it"
    elif not release.status.history and last.owner_uid != release.metadata.uid:
        yield f"{left} unless it has this spec's values: it was made for an earlier HelmRelease"


def _pruned(release: HelmRelease) -> Iterator[Effect]:
    """A folder's inventory can outlast its Helm release, as after a failed install."""
    if uninstall.is_folder(release) and (listed := _listed(release)):
        message = "these are pruned unless they are kept, which uninstalls a HelmRelease among them"
        yield Effect("delete", message, listed, "critical")


def _doubt(message: str) -> Effect:
    return Effect("unknown", message, severity="warning")


def _masked(view: ReleaseView, text: str) -> str:
    return view.masker.message(text)


def _listed(release: HelmRelease) -> tuple[str, ...]:
    return tuple(map(str, inventory.objects_in(release.status.inventory)))
