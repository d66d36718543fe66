"""Faults of the API server use no retry, and never cause a remediation or a stall."""

import asyncio

import pytest

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.helm.errors import ActionError
from helmrunner.release import state
from helmrunner.release.state import Finding, ReleaseState, Step
from tests.support import charts, faulty_proxy
from tests.support.releases import condition

UNAVAILABLE = "APIServerUnavailable"
TEMPLATES = {
    "configmap.yaml": charts.CONFIG_MAP,
    "deployment.yaml": charts.DEPLOYMENT,
    "test.yaml": charts.TEST_POD,
}


async def test_transient_errors_in_every_action(own_releases, start_controller, kube, tmp_path):
    releases = own_releases

    def counters(obj):
        return obj["status"].get("installFailures", 0), obj["status"].get("upgradeFailures", 0)

    async def outlasts(fault, name, type_="Released"):
        obj = await releases.has(type_, "False", UNAVAILABLE, name)
        fault.end()
        assert not condition(obj, "Stalled")
        return obj

    async def brief_faults_leave_no_trace():
        faults = [
            proxy.fail("PATCH .*/configmaps/brief", faulty_proxy.DROP, times=2),
            proxy.fail("PATCH .*/deployments/brief", 429, times=2),
            proxy.fail(r"PUT .*/secrets/.*\.brief\.", 500, times=2),
        ]
        obj = await releases.install("brief")
        assert [fault.hits for fault in faults] == [2, 2, 2]
        assert (obj["status"]["history"][0]["version"], counters(obj)) == (1, (0, 0))

    async def install_is_taken_up_again():
        fault = proxy.fail("PATCH .*/configmaps/new", faulty_proxy.DROP)
        await releases.apply("new")
        await outlasts(fault, "new")
        obj = await releases.ready("new")
        assert (condition(obj, "Ready")["reason"], counters(obj)) == ("InstallSucceeded", (0, 0))

    async def test_is_run_again():
        fault = proxy.fail("(POST|PATCH) .*/pods", body=b"tested-test")
        await releases.apply("tested", test={"enable": True})
        await outlasts(fault, "tested", "TestSuccess")
        obj = await releases.has("Ready", "True", "TestSucceeded", "tested")
        assert (obj["status"]["history"][0]["version"], counters(obj)) == (1, (0, 0))

    async def blind_wait_is_no_failure():
        await releases.install("blind", upgrade={"remediation": {"remediateLastFailure": True}})
        fault = proxy.fail(r"GET .*/deployments\?.*blind")
        await releases.patch("blind", timeout="8s", values={"replicas": 2})
        await outlasts(fault, "blind")
        obj = await releases.ready("blind")
        assert (condition(obj, "Ready")["reason"], counters(obj)) == ("UpgradeSucceeded", (0, 0))

    async def rollback_is_tried_again():
        await releases.install("back", upgrade={"remediation": {"remediateLastFailure": True}})
        fault = proxy.fail("PATCH .*/configmaps/back", body=b"hello")
        bad = {"message": "bad", "outcome": "hang"}
        await releases.patch("back", upgrade={"timeout": "3s"}, values=bad)
        await outlasts(fault, "back", "Remediated")
        obj = await releases.stalled(name="back")
        assert condition(obj, "Remediated")["reason"] == "RollbackSucceeded"
        assert counters(obj) == (0, 1)
        assert (await releases.data("back"))["message"] == "hello"

    async with faulty_proxy.serve(kube, tmp_path) as proxy:
        controller = await asyncio.to_thread(start_controller, f"--kubeconfig={proxy.kubeconfig}")
        await releases.publish(TEMPLATES)
        async with asyncio.TaskGroup() as group:
            group.create_task(brief_faults_leave_no_trace())
            group.create_task(install_is_taken_up_again())
            group.create_task(test_is_run_again())
            group.create_task(blind_wait_is_no_failure())
            group.create_task(rollback_is_tried_again())
        await asyncio.to_thread(controller.stop)


async def test_a_field_of_the_wrong_type_is_a_real_failure(bench):
    wrong = charts.DEPLOYMENT.replace("{{ .Values.replicas | default 1 }}", "many")
    with pytest.raises(ActionError, match="expected numeric") as caught:
        await bench.install(bench.chart({"deployment.yaml": wrong}))
    assert not caught.value.transient


@pytest.mark.parametrize(
    ("reasons", "step"),
    [
        ({"Released": UNAVAILABLE}, Step.UPGRADE),
        ({"Released": "HelmKilled"}, Step.UPGRADE),
        ({"Released": "HealthCheckCanceled"}, Step.UPGRADE),
        ({"Released": "PendingRelease"}, Step.UPGRADE),
        ({"Released": "PendingRelease", "Remediated": UNAVAILABLE}, Step.UNINSTALL),
        ({"Released": "UpgradeFailed"}, Step.UNINSTALL),
    ],
)
def test_earlier_failures_do_not_decide_after_a_transient_error(reasons, step):
    said = {"status": "False", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"}
    remediation = {"retries": 1, "strategy": "uninstall"}
    release = HelmRelease.parse(
        {
            "metadata": {"name": "web", "namespace": "apps"},
            "spec": {"interval": "1h", "upgrade": {"remediation": remediation}},
            "status": {
                "lastAttemptedReleaseAction": "upgrade",
                "upgradeFailures": 1,
                "conditions": [said | {"type": t, "reason": r} for t, r in reasons.items()],
            },
        }
    )
    assert state.choose(release, Finding(ReleaseState.FAILED), forced=False) is step
