"""Released functions of `controller.releases`. Their `progress` is today's StatusWriter."""

import contextlib
from collections.abc import AsyncIterator

from helmrunner.concurrency.requeue import Requeue
from helmrunner.controller.releases import deletion
from helmrunner.controller.releases.actions import delay_report
from helmrunner.controller.releases.scope import Scope
from helmrunner.controller.releases.services import Services
from helmrunner.controller.releases.status_writer import StatusWriter
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.release import Release
from helmrunner.release.values import Values


async def before_step() -> None:
    """It only ever had an effect inside the controller's own reconcile."""


async def finalize(progress: StatusWriter, services: Services) -> Requeue:
    end = await deletion.reconcile_delete(Scope(services, progress, before_step), progress.staged)
    progress.stage(end.release)
    return end.requeue


async def remove(
    progress: StatusWriter, services: Services, cluster: Cluster, values: Values
) -> bool:
    scope = Scope(services, progress, before_step)
    return not (await deletion.uninstall_current(scope, progress.staged, cluster, values)).failure


@contextlib.asynccontextmanager
async def explained(progress: StatusWriter, helm: Release) -> AsyncIterator[None]:
    async with delay_report.reporting(progress, helm, progress.staged):
        yield
