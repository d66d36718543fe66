"""Installs a user's files in a temporary sandbox, or upgrades to them from a base."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncGenerator, Callable, Coroutine, Sequence
from pathlib import Path

from helmrunner.concurrency.tasks import cancel_and_wait
from helmrunner.errors import InputError
from helmrunner.files.read import InputFiles
from helmrunner.operations.follow import ReleaseOutcome, Update
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.repository.cluster import Applied, ClusterFiles
from helmrunner.sandbox.check import session, upgrade
from helmrunner.sandbox.check.install import Installer
from helmrunner.sandbox.check.plain import PlainObjects
from helmrunner.sandbox.check.plan import Plan
from helmrunner.sandbox.check.releases import Releases
from helmrunner.sandbox.check.scope import Scope
from helmrunner.sandbox.check.updates import Report

NO_RELEASE = "the files hold no HelmRelease"


async def check(
    given: InputFiles, *, charts: Path | None = None, timeout: float | None
) -> AsyncGenerator[Update]:
    """Yields progress, and one outcome per release. `timeout` starts when the sandbox is ready."""
    if not given.releases:
        raise InputError(NO_RELEASE)
    applied = {ObjectId.of(obj).unversioned: Applied(obj, "") for obj in given.passed_over}
    updates = check_cluster(ClusterFiles("", given, applied), charts=charts, timeout=timeout)
    async with contextlib.aclosing(updates):
        async for update in updates:
            yield update


def check_cluster(
    cluster: ClusterFiles,
    *,
    charts: Path | None = None,
    timeout: float | None,
    schema_urls: Sequence[str] = (),
) -> AsyncGenerator[Update]:
    """Like `check`. A refused plain object has an outcome too. It ignores `cluster.errors`."""
    return _updates_of(functools.partial(_install, Plan(cluster, schema_urls), charts, timeout))


def check_change(
    scope: Scope, *, charts: Path | None = None, timeout: float | None
) -> AsyncGenerator[Update]:
    """Yields outcomes for changed and removed releases, refused objects and deleted claims."""

    async def work(report: Report) -> None:
        async with session.start(charts, report, scope.after.schema_urls) as started:
            await upgrade.run(started, scope, report, timeout)

    return _updates_of(work)


async def _install(plan: Plan, charts: Path | None, timeout: float | None, report: Report) -> None:
    failures = plan.known_failures(plan.releases)
    if len(failures) == len(plan.releases) and not any(map(plan.plain_of, plan.kustomizations)):
        for key, cause in failures.items():
            report(ReleaseOutcome(key, "failed", cause))
        return
    async with session.start(charts, report, plan.schema_urls) as started:
        plain = PlainObjects(started.objects, plan, report, wanted=plan.plain)
        await Installer(Releases(started, plan, report, timeout), plain, plan.releases).run()


async def _updates_of(
    work: Callable[[Report], Coroutine[None, None, None]],
) -> AsyncGenerator[Update]:
    queue: asyncio.Queue[Update | None] = asyncio.Queue()
    task = asyncio.create_task(work(queue.put_nowait))
    task.add_done_callback(lambda _: queue.put_nowait(None))
    try:
        while update := await queue.get():
            yield update
        task.result()
    finally:
        await cancel_and_wait(task)
