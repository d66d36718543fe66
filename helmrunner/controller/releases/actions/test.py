"""Runs the newest revision's test hooks, and reports the result in the TestSuccess condition."""

from dataclasses import replace

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.controller.releases.actions.common import ActionContext, Result, report, run_helm
from helmrunner.release import history, remediation, transitions
from helmrunner.release.conditions import TEST_SUCCESS


async def test(context: ActionContext, release: HelmRelease) -> Result:
    """A failed test uses a retry of the install or upgrade before it, unless tests are ignored."""
    release = transitions.deployed_as_desired(release)
    helm, values = context.helm, context.values
    run = await run_helm(context, release, "test", lambda: helm.test(values), recorded_as="")
    failure = run.failure
    newest, *older = history.ordered(run.release.status.history)
    if stored := run.outcome.record:
        newest = newest.replace(test_hooks=history.test_hooks_of(stored, release.spec.test.filters))
    if failure and (failure.exemption or not history.has_failed_test(newest)):
        # No test of this run failed because of the release, so it stays untested.
        newest, failure = newest.replace(test_hooks=None), replace(failure, had_no_effect=True)
    release = transitions.changed(run.release, history=[newest, *older])
    if failure:
        reason = failure.exemption or "TestFailed"
        message = f"Helm test failed for {history.describe(newest)}: {failure.cause}"
        counts = not failure.had_no_effect and not remediation.ignores_tests(release)
        release = transitions.failed(release, TEST_SUCCESS, reason, message, uses_retry=counts)
    else:
        release = transitions.tested(release)
    return report(context, Result(release, failure), TEST_SUCCESS, newest)
