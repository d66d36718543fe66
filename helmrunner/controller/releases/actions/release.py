"""What an install and an upgrade have in common: the status that they leave."""

from helmrunner.api import reasons
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.controller.releases.actions import common
from helmrunner.controller.releases.actions.common import ActionContext, HelmCall, Result
from helmrunner.formats import durations
from helmrunner.release import inventory, transitions
from helmrunner.release.conditions import RELEASED
from helmrunner.release.objects import immutability
from helmrunner.release.remediation import ReleaseAction
from helmrunner.release.state import Desired


async def run_release(
    context: ActionContext,
    release: HelmRelease,
    action: ReleaseAction,
    desired: Desired,
    call: HelmCall,
) -> Result:
    """A failure uses a retry only if it stored a revision and the release itself caused it."""
    run = await common.run_helm(context, release, action, call, oci_digest=desired.oci_digest)
    took = durations.format(round(run.seconds, 3))
    release = transitions.changed(run.release, last_attempted_release_action_duration=took)
    if run.outcome.objects is not None:
        release = transitions.changed(release, inventory=inventory.of(run.outcome.objects))
    if failure := run.failure:
        message = (
            f"Helm {action} failed for release {context.helm.target} with chart "
            f"{desired.chart_name}@{desired.chart_version}: {failure.cause}"
        )
        reason = f"{action.capitalize()}Failed"
        reason = reasons.HEALTH_CHECK_CANCELED if failure.interrupted else reason
        reason = failure.exemption or (immutability.REASON if failure.immutable else reason)
        counts = not (failure.had_no_effect or failure.exemption or failure.interrupted)
        release = transitions.failed(release, RELEASED, reason, message, uses_retry=counts)
    else:
        ignored = [each.message for each in run.outcome.notices if each.ignored_field]
        release = transitions.released(release, action, remarks=ignored)
    return common.report(context, Result(release, failure), RELEASED, desired)
