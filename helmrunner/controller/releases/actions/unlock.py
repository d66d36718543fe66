"""Marks a revision that a crash left `pending-*` as failed, so that Helm accepts the next one."""

import asyncio

from helmrunner.api import reasons
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.status import Snapshot
from helmrunner.controller.releases.actions import common
from helmrunner.controller.releases.actions.common import ActionContext, Result
from helmrunner.helm.outcome import Outcome
from helmrunner.release import history, transitions
from helmrunner.release.conditions import RELEASED, TEST_SUCCESS


async def unlock(context: ActionContext, release: HelmRelease, pending: Snapshot) -> Result:
    await context.scope.may_start_action()
    stored = await context.helm.storage.get(pending.version)
    if stored is None or stored.status != pending.status:
        return Result(release)
    unlocked = await context.helm.unlock(stored)
    outcome = Outcome(edited=(unlocked,))
    release = await asyncio.to_thread(common.with_revisions, context, release, outcome, "", "")
    message = f"Unlocked Helm {history.describe(pending)} in {pending.status} state"
    release = transitions.without(release, TEST_SUCCESS)
    release = transitions.marked(release, RELEASED, "False", reasons.PENDING_RELEASE, message)
    return common.report(context, Result(transitions.summarized(release)), RELEASED, pending)
