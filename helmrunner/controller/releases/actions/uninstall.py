"""Uninstalls a release that is deleted or moved, and reports that in the Released condition."""

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.status import Snapshot
from helmrunner.controller.releases.actions.common import ActionContext, Result, report, run_helm
from helmrunner.release import history, transitions
from helmrunner.release.conditions import RELEASED, REMEDIATED, TEST_SUCCESS


async def uninstall(context: ActionContext, release: HelmRelease, newest: Snapshot) -> Result:
    helm, values = context.helm, context.values
    run = await run_helm(context, release, "uninstall", lambda: helm.uninstall(values))
    release = transitions.without(run.release, TEST_SUCCESS, REMEDIATED)
    if failure := run.failure:
        reason = failure.exemption or "UninstallFailed"
        message = f"Helm uninstall failed for {history.describe(newest)}: {failure.cause}"
        release = transitions.failed(release, RELEASED, reason, message, uses_retry=False)
    else:
        message = f"Helm uninstall succeeded for {history.describe(newest)}"
        release = transitions.marked(release, RELEASED, "False", "UninstallSucceeded", message)
        release = transitions.summarized(transitions.changed(release, inventory=None))
    return report(context, Result(release, failure), RELEASED, newest)
