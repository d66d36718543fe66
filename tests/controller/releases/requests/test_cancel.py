import pytest

from helmrunner.api import resources
from helmrunner.release.requests import REQUEST, Request
from tests.support import charts
from tests.support.waiting import eventually

pytestmark = pytest.mark.simulated_node

APP = {"app.yaml": charts.DEPLOYMENT, "hook.yaml": charts.job_hook("pre-upgrade")}
OUTCOME = "sandbox.helmrunner.io/outcome"


async def test_fix_does_not_wait_behind_a_doomed_attempt(releases):
    await releases.publish({"app.yaml": charts.DEPLOYMENT})
    await releases.install(timeout="1h", upgrade={"remediation": {"remediateLastFailure": True}})
    await releases.patch(values={"outcome": "unready"})
    await eventually(lambda: releases.history() == ["deployed", "pending-upgrade"])
    await releases.publish({"app.yaml": charts.DEPLOYMENT.replace(".outcome", ".unset")}, "0.2.0")
    obj = await releases.ready(revision=3)
    assert releases.history() == ["superseded", "failed", "deployed"]
    assert "upgradeFailures" not in obj["status"]
    assert (await releases.event("HealthCheckCanceled"))["type"] == "Normal"

    await releases.patch(values={"unset": "unready"})
    await eventually(lambda: releases.history()[-1] == "pending-upgrade")
    await releases.delete()
    assert releases.history() == []


async def test_fix_that_comes_before_helm_has_started_ends_the_wait_too(releases, webhook):
    await releases.publish({"app.yaml": charts.DEPLOYMENT})
    await releases.install(timeout="1h")

    async def fix_before_the_action(request):
        if "Running 'upgrade'" in str(request["object"]["status"]):
            hook.handler = lambda request: None
            await releases.patch(values={"message": "fixed", "outcome": None}, timeout="2h")

    hook = await webhook(fix_before_the_action, plurals=["helmreleases/status"])
    await releases.patch(values={"outcome": "unready"})
    await releases.ready(revision=3)
    assert "the spec has changed" in (await releases.event("HealthCheckCanceled"))["message"]


async def test_refused_rollback_does_not_end_the_upgrade_that_follows(releases):
    await releases.publish({"app.yaml": charts.DEPLOYMENT})
    await releases.install()
    request = Request(id="one", operation="rollback", revision="9")
    patch = {"metadata": {"annotations": {REQUEST: request.text()}}}
    patch["spec"] = {"values": {"delay": "1s"}}
    await releases.kube.patch(resources.HELM_RELEASE, releases.namespace, "web", patch)
    await releases.ready(revision=2)
    assert releases.history() == ["superseded", "deployed"]


async def test_running_hook_finishes_first(releases, kube, namespace):
    await releases.publish(APP)
    await releases.install(timeout="1h")
    await releases.patch(values={"outcome": "unready", "hookOutcome": "hang"})
    (pod,) = await eventually(lambda: kube.list(resources.POD, namespace, labels="job-name"))
    await releases.patch(values=None)
    assert releases.history() == ["deployed", "pending-upgrade"]

    finish = {"metadata": {"annotations": {OUTCOME: None}}}
    await kube.patch(resources.POD, namespace, pod["metadata"]["name"], finish)
    await releases.ready(revision=3)
    assert "the values have changed" in (await releases.event("HealthCheckCanceled"))["message"]
