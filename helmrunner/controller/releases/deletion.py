"""Uninstalls the Helm release of a HelmRelease that is deleted, or whose target has changed."""

import asyncio
import contextlib

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.compare import stored_release
from helmrunner.concurrency.requeue import Requeue
from helmrunner.controller.releases.actions.common import ActionContext, Result
from helmrunner.controller.releases.actions.uninstall import uninstall
from helmrunner.controller.releases.blocked import Blocked
from helmrunner.controller.releases.folders import pruning
from helmrunner.controller.releases.scope import Scope
from helmrunner.controller.releases.services import Services
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.clusters import AccessError
from helmrunner.helm.context import ReleaseOptions
from helmrunner.helm.errors import StorageError
from helmrunner.helm.release import Release
from helmrunner.helm.storage import Storage
from helmrunner.kube import errors
from helmrunner.release import annotations, digests, history, record, restore, strategy, transitions
from helmrunner.release.record import Record
from helmrunner.release.strategy import End
from helmrunner.release.target import Target
from helmrunner.release.values import Values, compose

_REMOTE_SECONDS = 10


async def reconcile_delete(scope: Scope, release: HelmRelease) -> End:
    """Reconciles a deleted HelmRelease. `Requeue.done()` means that the finalizer may go."""
    services = scope.services
    if annotations.cascades(release) and not release.status.history:
        release = scope.stage(await _with_lost_revision(scope, release))
    if not annotations.cascades(release):
        _skip(scope, f"{annotations.CASCADE} is false", warning=False)
    elif _target(release):
        await services.dependencies.check_dependents(release)
        if why := await services.clusters.why_gone(release):
            _skip(scope, why)
        else:
            await services.project_checks.projects_of(release)  # They decide which hooks may run.
            values = Values()
            with contextlib.suppress(Blocked):  # The values only say what to mask.
                values, _ = await services.values.load(release)
            async with services.clusters.of(release) as cluster:
                pruner = pruning.for_revision(scope, release, cluster)
                release = await pruner.before_deletion(release)
                release, failure = await uninstall_current(scope, release, cluster, values)
                if failure:
                    return strategy.back_off(release)
                release = await pruner.after_deletion(release)
    return End(await services.chart_templates.remove(release), Requeue.done())


async def uninstall_current(
    scope: Scope, release: HelmRelease, cluster: Cluster, values: Values
) -> Result:
    """Uninstalls the release that the status names, unless it is someone else's."""
    services, failure = scope.services, None
    services.stop_watching(release.key)
    pruner = pruning.for_revision(scope, release, cluster)
    # When only the target changes, the next install takes the children over.
    pruner.before_action(release, remediating=not release.metadata.deletion_timestamp)
    options = ReleaseOptions(why_keep=pruner.why_keep)
    async with services.open(cluster, release, _target(release), options=options) as helm:
        newest = history.latest(release.status.history)
        try:
            stored = await helm.observe()
        except errors.Forbidden:
            if newest:
                raise
            stored = None  # An account that cannot read records has not made one.
        if newest and (why := await _why_not_ours(services, release, helm, stored)):
            _skip(scope, why)
            newest = None
        elif not newest and stored and stored.owner_uid == release.metadata.uid:
            # The controller died between making the release and writing the status.
            newest = history.snapshot_of(stored)
        if newest:
            release, failure = await uninstall(ActionContext(scope, helm, values), release, newest)
    release = pruner.after_action(release if failure else transitions.forgotten(release))
    return Result(scope.stage(release), failure)


async def _with_lost_revision(scope: Scope, release: HelmRelease) -> HelmRelease:
    """Puts a revision that was made for this HelmRelease back into a status that has lost it."""
    services, where = scope.services, _target(release) or Target.desired(release)
    try:
        async with asyncio.timeout(_REMOTE_SECONDS if release.spec.kube_config else None):
            async with services.clusters.of(release) as cluster:
                stored = await Storage(cluster.kube, where.storage_namespace, where.name).last()
                if stored is None or stored.status == record.UNINSTALLED:
                    return release
                ours = await stored_release.is_made_for(release, cluster, stored)
    except (AccessError, errors.KubeError, StorageError, TimeoutError) as error:
        if isinstance(error, errors.KubeError) and error.transient and not release.spec.kube_config:
            raise
        # With a target, the uninstall reports the error. Without one, deleting needs no access.
        if not _target(release):
            message = "no Helm release was uninstalled, as none could be read"
            scope.emit_event("UninstallSkipped", f"{message}: {str(error) or 'timed out'}")
        return release
    if stored.owner_uid == release.metadata.uid or (
        ours and await _would_continue(services, release, stored)
    ):
        algorithm = services.settings.snapshot_digest_algo
        snapshot = await asyncio.to_thread(history.snapshot_of, stored, algorithm=algorithm)
        return transitions.changed(
            release, history=[snapshot], storage_namespace=where.storage_namespace
        )
    made = "made for an earlier HelmRelease with another spec" if ours else "made elsewhere"
    _skip(scope, f"revision {stored.version} was {made}")
    return release


async def _would_continue(services: Services, release: HelmRelease, stored: Record) -> bool:
    """Whether the spec asks for an earlier HelmRelease's revision, going by the values alone."""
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


async def _why_not_ours(
    services: Services, release: HelmRelease, helm: Release, stored: Record | None
) -> str:
    labelled = stored.owner if stored else None
    if owner := await services.ownership.other_owner(release, helm.target, labelled):
        return f"it belongs to HelmRelease '{owner}'"
    if stored is None or stored.owner == release.key:
        return ""
    # A changed kubeConfig can lead to a release of the same name where the projects deny access.
    why = await services.project_checks.why_target_denied(release, helm)
    if why and (known := history.latest(release.status.history)):
        seen = await asyncio.to_thread(history.rehash, stored, known)
        why = "" if history.matches(known, seen) else why
    return why and f"it was made by someone else, and {why}"


def _skip(scope: Scope, why: str, *, warning: bool = True) -> None:
    message = f"the Helm release is left as it is: {why}"
    scope.emit_event("UninstallSkipped", message, warning=warning)


def _target(release: HelmRelease) -> Target | None:
    """Where the release is, or where an install that left no history may have put it."""
    status = release.status
    if status.history or not status.storage_namespace or not status.last_attempted_release_action:
        return Target.current(release)
    return Target(release.release_name, release.target_namespace, status.storage_namespace)
