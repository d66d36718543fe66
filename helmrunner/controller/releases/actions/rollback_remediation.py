"""Rolls back to an earlier revision, and reports the result in the Remediated condition."""

import functools

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.status import Snapshot
from helmrunner.controller.releases.actions.common import ActionContext, Result, report, run_helm
from helmrunner.release import history, inventory, record, transitions
from helmrunner.release.conditions import REMEDIATED


async def rollback_remediation(
    context: ActionContext, release: HelmRelease, target: Snapshot
) -> Result:
    failed = {each.version for each in release.status.history if each.status == record.FAILED}
    call = functools.partial(context.helm.rollback, target.version, context.values)
    release, failure, outcome, _ = await run_helm(
        context, release, "rollback", call, oci_digest=target.oci_digest
    )
    if outcome.objects is not None:
        listed = inventory.after_rollback(release.status.inventory, outcome.objects)
        release = transitions.changed(release, inventory=listed)
    what = f"Helm rollback to previous {history.describe(target)}"
    if failure:
        known = history.with_failed(release.status.history, failed)
        release = transitions.changed(release, history=known)
        reason, message = failure.exemption or "RollbackFailed", f"{what} failed: {failure.cause}"
        # Each failed rollback stores one more revision, so they use retries too.
        counts = not failure.had_no_effect and not failure.exemption
        release = transitions.failed(release, REMEDIATED, reason, message, uses_retry=counts)
    else:
        release = transitions.remediated(release, "RollbackSucceeded", f"{what} succeeded")
    return report(context, Result(release, failure), REMEDIATED, target)
