"""Uninstalling the release that a HelmRelease's status points to."""

import asyncio
import contextlib
from dataclasses import replace

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.compare import stored_release
from helmrunner.concurrency.requeue import Requeue
from helmrunner.controller.releases.actions.run import Steps
from helmrunner.controller.releases.blocked import Blocked
from helmrunner.controller.releases.folders.pruning import FolderPruner
from helmrunner.controller.releases.services import Services
from helmrunner.controller.releases.status_writer import StatusWriter
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.clusters import AccessError
from helmrunner.helm.errors import StorageError
from helmrunner.helm.release import Release
from helmrunner.helm.storage import Storage
from helmrunner.kube import errors
from helmrunner.release import annotations, digests, history, record, restore, transitions
from helmrunner.release.chart import from_folder
from helmrunner.release.record import Record
from helmrunner.release.target import Target
from helmrunner.release.values import Values, compose

_REMOTE_SECONDS = 10


async def finalize(progress: StatusWriter, services: Services) -> Requeue:
    """The pass over a deleted object. `Requeue.done()` means that the finalizer may go."""
    if annotations.cascades(progress.release) and not progress.release.status.history:
        await _recall(progress, services)
    release = progress.release
    if not annotations.cascades(release):
        message = f"the Helm release is left as it is: {annotations.CASCADE} is false"
        progress.event("UninstallSkipped", message)
    elif _target(release):
        await services.ordering.check_dependents(release)
        if why := await services.clusters.why_gone(release):
            message = f"the Helm release is left as it is: {why}"
            progress.event("UninstallSkipped", message, warning=True)
        else:
            await services.enforcement.governance(release)  # It decides which hooks may run.
            values = Values()
            with contextlib.suppress(Blocked):  # They only say what to mask.
                values, _ = await services.values.load(release)
            async with services.clusters.of(release) as cluster:
                family = (
                    FolderPruner(services.children, progress, cluster)
                    if _has_folder(release)
                    else None
                )
                if family:
                    if release.status.inventory is None and (where := Target.current(release)):
                        await family.recall(
                            Storage(cluster.kube, where.storage_namespace, where.name)
                        )
                    await family.remove_children()
                if not await remove(progress, services, cluster, values):
                    return Requeue.backoff()
                if family:
                    await family.remove_leftovers()
    progress.release = await services.templates.remove(progress.release)
    return Requeue.done()


async def _recall(progress: StatusWriter, services: Services) -> None:
    """Puts a release that was made for this HelmRelease back into a status that has lost it."""
    release = progress.release
    where = _target(release) or Target.desired(release)
    try:
        async with asyncio.timeout(_REMOTE_SECONDS if release.spec.kube_config else None):
            async with services.clusters.of(release) as cluster:
                stored = await Storage(cluster.kube, where.storage_namespace, where.name).last()
                if stored is None or stored.status == record.UNINSTALLED:
                    return
                ours = await stored_release.is_made_for(release, cluster, stored)
    except (AccessError, errors.KubeError, StorageError, TimeoutError) as error:
        if isinstance(error, errors.KubeError) and error.transient and not release.spec.kube_config:
            raise
        if _target(release):
            return  # The uninstall reports it.
        # An object that never had access must not need any in order to go.
        why = f"no Helm release was uninstalled, as none could be read: {str(error) or 'timed out'}"
        progress.event("UninstallSkipped", why)
        return
    snapshot = await asyncio.to_thread(
        history.snapshot_of, stored, algorithm=services.settings.snapshot_digest_algo
    )
    if stored.owner_uid == release.metadata.uid or (
        ours and await _would_continue(release, services, stored)
    ):
        progress.release = transitions.changed(
            release, history=[snapshot], storage_namespace=where.storage_namespace
        )
    else:
        made = "made for an earlier HelmRelease with another spec" if ours else "made elsewhere"
        message = f"the Helm release is left as it is: revision {stored.version} was {made}"
        progress.event("UninstallSkipped", message, warning=True)


async def _would_continue(release: HelmRelease, services: Services, stored: Record) -> bool:
    """Whether it asks for its predecessor's revision, as far as can be told without the chart."""
    if release.status.last_attempted_release_action:
        return False
    if restore.is_held_at(release, stored):
        return True
    try:
        values, _ = await services.values.load(release)
    except Blocked:
        return False

    def has_values() -> bool:
        preserves = release.spec.upgrade.preserve_values
        wanted = compose.preserved(values.data, stored.values) if preserves else values.data
        return digests.values_digest(wanted) == digests.values_digest(stored.values)

    return await asyncio.to_thread(has_values)


async def remove(
    progress: StatusWriter, services: Services, cluster: Cluster, values: Values
) -> bool:
    """Returns whether the release is gone. If not, the conditions say why."""
    release = progress.release
    services.stop_watching(release.key)
    family = FolderPruner(services.children, progress, cluster) if _has_folder(release) else None
    # When only the target changes, the next install takes the children over.
    with (
        family.acting(remediating=not release.metadata.deletion_timestamp)
        if family
        else contextlib.nullcontext()
    ):
        return await _uninstall(progress, services, cluster, values, family)


async def _uninstall(
    progress: StatusWriter,
    services: Services,
    cluster: Cluster,
    values: Values,
    family: FolderPruner | None,
) -> bool:
    release = progress.release
    async with services.hold(cluster, release, _target(release)) as held:
        helm = held.with_options(
            replace(held.options, why_keep=family.why_keep if family else None)
        )
        newest = history.latest(release.status.history)
        try:
            stored = await helm.observe()
        except errors.Forbidden:
            if newest:
                raise
            stored = None  # Then it cannot have made one either.
        labelled = stored.owner if stored else None
        if newest and (
            owner := await services.ownership.other_owner(release, helm.target, labelled)
        ):
            message = f"the Helm release is left as it is: it belongs to HelmRelease '{owner}'"
            progress.event("UninstallSkipped", message, warning=True)
            newest = None
        elif newest and stored and (why := await _why_denied(progress, services, helm, stored)):
            message = f"the Helm release is left as it is: it was made by someone else, and {why}"
            progress.event("UninstallSkipped", message, warning=True)
            newest = None
        elif not newest and stored and stored.owner_uid == release.metadata.uid:
            # The controller died between making the release and noting it.
            newest = history.snapshot_of(stored)
        steps = Steps(progress, helm, values, services.settings.snapshot_digest_algo)
        if newest and (await steps.uninstall(newest)).error:
            progress.release = transitions.retrying(progress.release)
            return False
    progress.release = transitions.forgotten(progress.release)
    return True


async def _why_denied(
    progress: StatusWriter, services: Services, helm: Release, stored: Record
) -> str:
    """Its own release it may always remove, but a changed kubeConfig can lead to a namesake."""
    release = progress.release
    if stored.owner == release.key:
        return ""
    why = await services.enforcement.why_out_of_reach(release, helm)
    if why and (known := history.latest(release.status.history)):
        seen = await asyncio.to_thread(history.rehash, stored, known)
        return "" if history.matches(known, seen) else why
    return why


def _has_folder(release: HelmRelease) -> bool:
    latest = history.latest(release.status.history)
    return from_folder.is_one(latest) if latest else annotations.folder(release) is not None


def _target(release: HelmRelease) -> Target | None:
    status = release.status
    if status.history or not status.storage_namespace or not status.last_attempted_release_action:
        return Target.current(release)
    return Target(release.release_name, release.target_namespace, status.storage_namespace)
