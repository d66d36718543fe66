"""Having an action say why it is slow, and why it failed."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.controller.releases.status_writer import StatusWriter
from helmrunner.helm.release import Release
from helmrunner.kube import errors
from helmrunner.release import transitions
from helmrunner.release.conditions import PROGRESSING, READY, RECONCILING

SLOW_SECONDS = 15
"""Before the first look at what an action awaits, and between looks."""

_AWAITING = ", waiting for:\n"

_log = logging.getLogger(__name__)


@contextlib.asynccontextmanager
async def explained(progress: StatusWriter, helm: Release) -> AsyncIterator[None]:
    """Around one action."""
    reporter = asyncio.create_task(_report_delay(progress, helm))
    try:
        yield
    finally:
        # A write that is cut off here cannot land after a later one: both name a resourceVersion.
        reporter.cancel()
        progress.release = _awaiting(progress.release, "")


async def _report_delay(progress: StatusWriter, helm: Release) -> None:
    reported = ""
    while True:
        await asyncio.sleep(SLOW_SECONDS)
        if (delay := await helm.explain_delay()) == reported:
            continue
        progress.release = _awaiting(progress.release, delay)
        try:
            await progress.save()
        except errors.KubeError as error:
            _log.info("cannot say what the action is waiting for: %s", error)
        else:
            reported = delay


def _awaiting(release: HelmRelease, delay: str) -> HelmRelease:
    for type_ in (RECONCILING, READY):
        old = transitions.conditions_of(release).get(type_)
        if old and old.reason == PROGRESSING:
            message = old.message.partition(_AWAITING)[0] + (_AWAITING + delay if delay else "")
            if message != old.message:
                release = transitions.marked(release, type_, old.status, old.reason, message)
    return release
