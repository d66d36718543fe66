"""Adds to the status what a slow action is waiting for."""

import asyncio
import contextlib
import logging

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.concurrency import tasks
from helmrunner.controller.releases.status_writer import StatusWriter
from helmrunner.helm.release import Release
from helmrunner.kube import errors
from helmrunner.release import transitions
from helmrunner.release.conditions import PROGRESSING, READY, RECONCILING

SLOW_SECONDS = 15
"""The time before the first report, and between reports."""

_WAITING_FOR = ", waiting for:\n"

_log = logging.getLogger(__name__)


def reporting(
    status: StatusWriter, helm: Release, running: HelmRelease
) -> contextlib.AbstractAsyncContextManager[object]:
    """Reports while the block runs. The next status write replaces the report.

    A report that is cancelled cannot land after that write, because both name a resourceVersion.
    """
    return tasks.background(_report(status, helm, running))


async def _report(status: StatusWriter, helm: Release, release: HelmRelease) -> None:
    reported = ""
    while True:
        await asyncio.sleep(SLOW_SECONDS)
        if (delay := await helm.explain_delay()) == reported:
            continue
        try:
            await status.write(_with_delay(release, delay))
        except errors.KubeError as error:
            _log.info("cannot say what the action is waiting for: %s", error)
        else:
            reported = delay


def _with_delay(release: HelmRelease, delay: str) -> HelmRelease:
    for type_ in (RECONCILING, READY):
        old = transitions.conditions_of(release).get(type_)
        if delay and old and old.reason == PROGRESSING:
            message = old.message + _WAITING_FOR + delay
            release = transitions.marked(release, type_, old.status, old.reason, message)
    return release
