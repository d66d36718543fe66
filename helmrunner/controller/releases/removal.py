"""Uninstalling the release that a HelmRelease's status points to."""

import contextlib

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.controller.releases.blocked import Blocked
from helmrunner.controller.releases.progress import Progress
from helmrunner.controller.releases.services import Services
from helmrunner.controller.releases.steps import Steps
from helmrunner.controller.workers import Next
from helmrunner.helm.cluster import Cluster
from helmrunner.release import history, transitions
from helmrunner.release.target import Target
from helmrunner.release.values import Values


async def finalize(progress: Progress, services: Services) -> Next:
    """The pass over a deleted object. `Next.done()` means that the finalizer may go."""
    release = progress.release
    if _target(release):
        if why := await services.clusters.why_gone(release):
            message = f"the Helm release is left as it is: {why}"
            progress.event("UninstallSkipped", message, warning=True)
        else:
            values = Values()
            with contextlib.suppress(Blocked):  # They only say what to mask.
                values, _ = await services.values.load(release)
            async with services.clusters.of(release) as cluster:
                if not await remove(progress, services, cluster, values):
                    return Next.backoff()
    await services.templates.remove(progress)
    return Next.done()


async def remove(progress: Progress, services: Services, cluster: Cluster, values: Values) -> bool:
    """Returns whether the release is gone. If not, the conditions say why."""
    release = progress.release
    services.drift.forget(release.key)
    async with services.runner.hold(cluster, release, _target(release)) as helm:
        newest = history.latest(release.status.history)
        stored = None if newest else await helm.observe()
        if stored and stored.owner_uid == release.metadata.uid:
            # The controller died between making the release and noting it.
            newest = history.snapshot_of(stored)
        steps = Steps(progress, helm, values, services.settings.snapshot_digest_algo)
        if newest and (await steps.uninstall(newest)).error:
            progress.release = transitions.retrying(progress.release)
            return False
    progress.release = transitions.forgotten(progress.release)
    return True


def _target(release: HelmRelease) -> Target | None:
    status = release.status
    if status.history or not status.storage_namespace or not status.last_attempted_release_action:
        return Target.current(release)
    return Target(release.release_name, release.target_namespace, status.storage_namespace)
