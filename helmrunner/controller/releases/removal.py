"""Uninstalling the release that a HelmRelease's status points to."""

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.controller.releases.progress import Progress
from helmrunner.controller.releases.steps import Steps
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.runner import HelmRunner
from helmrunner.release import history, transitions
from helmrunner.release.target import Target
from helmrunner.release.values import Values


async def remove(progress: Progress, runner: HelmRunner, cluster: Cluster, values: Values) -> bool:
    """Returns whether the release is gone. If not, the conditions say why."""
    release = progress.release
    target = Target.current(release) or _attempted_target(release)
    if target:
        async with runner.hold(cluster, release, target) as helm:
            newest = history.latest(release.status.history)
            if newest is None and (stored := await helm.observe()) and stored.owner == release.key:
                # The controller died between making the release and noting it.
                newest = history.snapshot_of(stored)
            if newest and (await Steps(progress, helm, values).uninstall(newest)).error:
                progress.release = transitions.retrying(progress.release)
                return False
    progress.release = transitions.forgotten(progress.release)
    return True


def _attempted_target(release: HelmRelease) -> Target | None:
    status = release.status
    if not status.storage_namespace or not status.last_attempted_release_action:
        return None
    return Target(release.release_name, release.target_namespace, status.storage_namespace)
