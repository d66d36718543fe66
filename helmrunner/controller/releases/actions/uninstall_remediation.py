"""Uninstalls a failed release, and reports the result in the Remediated condition."""

import functools

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.status import Snapshot
from helmrunner.controller.releases.actions.common import ActionContext, Result, report, run_helm
from helmrunner.release import history, transitions
from helmrunner.release.conditions import REMEDIATED


async def uninstall_remediation(
    context: ActionContext, release: HelmRelease, failed: Snapshot
) -> Result:
    call = functools.partial(context.helm.uninstall, context.values)
    release, failure, _, _ = await run_helm(
        context, release, "uninstall", call, recorded_as="uninstall-remediation"
    )
    what = f"Helm uninstall remediation for {history.describe(failed)}"
    if failure:
        reason, message = failure.exemption or "UninstallFailed", f"{what} failed: {failure.cause}"
        release = transitions.failed(release, REMEDIATED, reason, message, uses_retry=False)
    else:
        release = transitions.changed(release, inventory=None)
        release = transitions.remediated(release, "UninstallSucceeded", f"{what} succeeded")
    return report(context, Result(release, failure), REMEDIATED, failed)
