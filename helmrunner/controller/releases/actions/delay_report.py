"""Adds to the status what a slow action is waiting for."""

import asyncio
import logging

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.controller.releases.scope import Scope
from helmrunner.helm.release import Release
from helmrunner.kube import errors
from helmrunner.release import transitions
from helmrunner.release.conditions import PROGRESSING, READY, RECONCILING

SLOW_SECONDS = 15
"""The time before the first report, and between reports."""

_WAITING_FOR = ", waiting for:\n"

_log = logging.getLogger(__name__)


async def report(scope: Scope, helm: Release, release: HelmRelease) -> None:
    """Runs until it is cancelled. The action's own status write then replaces the report.

    A cancelled report cannot land after that write, because both name a resourceVersion.
    """
    reported = ""
    while True:
        await asyncio.sleep(SLOW_SECONDS)
        if (delay := await helm.explain_delay()) == reported:
            continue
        try:
            await scope.write_status(_with_delay(release, delay))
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
