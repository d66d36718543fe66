"""Released functions of `controller.releases`. Their `progress` is today's Scope."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any

from helmrunner.concurrency import tasks
from helmrunner.controller.releases import deletion
from helmrunner.controller.releases.actions import delay_report


async def before_step() -> None:
    """It only ever had an effect inside the controller's own reconcile."""


async def finalize(progress: Any, services: Any) -> Any:
    release, requeue = await deletion.reconcile_delete(progress, progress.staged)
    progress.stage(release)
    return requeue


async def remove(progress: Any, services: Any, cluster: Any, values: Any) -> bool:
    _, failure = await deletion.uninstall_current(progress, progress.staged, cluster, values)
    return failure is None


@contextlib.asynccontextmanager
async def explained(progress: Any, helm: Any) -> AsyncIterator[None]:
    async with tasks.background(delay_report.report(progress, helm, progress.staged)):
        yield
