import json

import pytest

from helmrunner.api import meta, resources
from tests.support import charts
from tests.support.releases import condition, versions
from tests.support.waiting import eventually

pytestmark = pytest.mark.simulated_node

APP = {"cm.yaml": charts.CONFIG_MAP, "app.yaml": charts.DEPLOYMENT, "test.yaml": charts.TEST_POD}


async def test_install_test_upgrade_and_uninstall(releases, helm, namespace):
    await releases.publish(APP, metadata={"appVersion": "7"})
    obj = await releases.install(values={"message": "one"}, test={"enable": True})

    assert obj["metadata"]["finalizers"] == [meta.FINALIZER]
    assert [(c["type"], c["reason"]) for c in obj["status"]["conditions"]][:1] == [
        ("Ready", "TestSucceeded")
    ]
    assert condition(obj, "Released")["message"] == (
        f"Helm install succeeded for release {namespace}/web.v1 with chart demo@0.1.0"
    )
    status = obj["status"]
    assert status["helmChart"] == f"{namespace}/{namespace}-web"
    assert status["history"][0]["testHooks"]["web-test"]["phase"] == "Succeeded"
    assert status["history"][0]["configDigest"] == status["lastAttemptedConfigDigest"]
    assert status["inventory"]["entries"] == [
        {"id": f"{namespace}_web__ConfigMap", "v": "v1"},
        {"id": f"{namespace}_web_apps_Deployment", "v": "v1"},
    ]
    assert json.loads(helm("get", "values", "web", "-o", "json")) == {"message": "one"}
    deployment = await releases.find("web", resources.DEPLOYMENT)
    assert deployment["status"]["readyReplicas"] == 1
    event = await releases.event("InstallSucceeded")
    assert event["metadata"]["annotations"] == {
        "helm.toolkit.fluxcd.io/revision": "0.1.0",
        "helm.toolkit.fluxcd.io/app-version": "7",
        "helm.toolkit.fluxcd.io/token": status["lastAttemptedConfigDigest"],
    }

    unchanged = await releases.reconcile()
    before, after = (
        [c for c in each["conditions"] if c["type"] not in ("Synced", "Healthy")]
        for each in (status, unchanged["status"])
    )
    assert after == before
    assert releases.history() == ["deployed"]

    await releases.publish(APP, "0.2.0")
    obj = await releases.ready(revision=2)
    assert versions(obj) == [(2, "deployed"), (1, "superseded")]
    assert await releases.data() == {"message": "one", "version": "0.2.0"}

    await releases.install(test={"enable": True})
    assert (await releases.data())["message"] == "hello"
    assert releases.history() == ["superseded", "superseded", "deployed"]

    await releases.delete()
    assert releases.history() == []
    assert await releases.find("web", resources.DEPLOYMENT) is None
    assert await releases.find(f"{namespace}-web", resources.HELM_CHART) is None


async def test_suspended_release_is_left_alone_even_when_deleted(releases):
    await releases.publish()
    await releases.install(values={"message": "one"})
    await releases.patch(suspend=True, values={"message": "two"})
    await releases.until(lambda obj: obj["status"]["observedGeneration"] == 2)
    assert (await releases.data())["message"] == "one"

    await releases.patch(suspend=False)
    await releases.ready(revision=2)
    await releases.patch(suspend=True)
    await releases.delete()
    assert releases.history() == ["superseded", "deployed"]
    assert (await releases.data())["message"] == "two"


async def test_interval_notices_a_release_removed_by_hand(releases, controller, helm):
    await releases.publish()
    await releases.install(interval="1s")
    with controller.paused():  # Or a reconcile could join in the uninstall, and finish it first.
        helm("uninstall", "web")
    await eventually(lambda: releases.history() == ["deployed"])


async def test_failed_uninstall_keeps_the_finalizer(releases):
    await releases.publish({"cm.yaml": charts.CONFIG_MAP, "h.yaml": charts.job_hook("pre-delete")})
    await releases.install(values={"hookOutcome": "fail"})
    await releases.kube.delete(resources.HELM_RELEASE, releases.namespace, "web")
    await releases.not_ready("UninstallFailed", saying="web-hook")
    assert releases.history() == ["uninstalling"]
    assert await releases.find("web", resources.CONFIG_MAP)

    await releases.patch(uninstall={"disableHooks": True})
    await releases.gone()
    assert releases.history() == []


async def test_waiting_releases_hold_up_no_other(own_releases, start_controller):
    start_controller("--concurrent=1", "--graceful-shutdown-timeout=0s")
    await own_releases.publish(APP)
    for name in ("stuck-1", "stuck-2"):
        await own_releases.apply(name, values={"outcome": "unready"}, timeout="5m")
        await eventually(lambda name=name: own_releases.find(name, resources.DEPLOYMENT))
    await own_releases.install()
    assert own_releases.history("stuck-1") == ["pending-install"]


async def test_restart_makes_no_revision_and_unlocks(own_releases, start_controller):
    releases = own_releases
    controller = start_controller()
    await releases.publish({"cm.yaml": charts.CONFIG_MAP, "hook.yaml": charts.JOB_HOOK})
    before = await releases.install("calm")
    await releases.install()
    await releases.patch(values={"hookOutcome": "hang"})
    await eventually(lambda: releases.history() == ["deployed", "pending-upgrade"])
    controller.kill()

    await releases.patch(values={"hookOutcome": None, "message": "after"})
    start_controller()
    obj = await releases.ready(revision=3)
    assert releases.history() == ["superseded", "failed", "deployed"]
    assert versions(obj) == [(3, "deployed"), (1, "superseded")], "revision 1 can be rolled back to"
    assert "pending-upgrade" in (await releases.event("PendingRelease"))["message"]
    assert (await releases.reconcile("calm"))["status"]["history"] == before["status"]["history"]
    assert releases.history("calm") == ["deployed"]
