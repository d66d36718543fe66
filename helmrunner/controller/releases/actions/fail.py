"""Marks an upgrade that turned Degraded during its verification as failed, in Helm's record too.

The record is what later reconciles, a restore and a rollback's choice of a target go by.
"""

import asyncio

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.status import Snapshot
from helmrunner.controller.releases.actions import common
from helmrunner.controller.releases.actions.common import ActionContext, Result
from helmrunner.helm.outcome import Outcome
from helmrunner.release import history, record, transitions
from helmrunner.release.conditions import RELEASED
from helmrunner.release.rollout import verification


async def fail(
    context: ActionContext, release: HelmRelease, degraded: Snapshot, *, is_outdated: bool
) -> Result:
    await context.scope.may_start_action()
    storage, cause = context.helm.storage, verification.cause(release)
    first, marked = verification.first_revision(release) or degraded.version, []
    for version in range(first, degraded.version + 1):
        if (stored := await storage.get(version)) and stored.status != record.FAILED:
            stored = await storage.mark_failed(stored, f'Upgrade "{stored.name}" failed: {cause}')
        marked += [stored] if stored else []
    outcome = Outcome(edited=tuple(marked))
    release = await asyncio.to_thread(common.with_revisions, context, release, outcome, "", "")
    message = f"Helm upgrade failed for {history.describe(degraded)}: {cause}"
    release = transitions.failed_verification(release, message, is_outdated=is_outdated)
    return common.report(context, Result(release), RELEASED, degraded)
