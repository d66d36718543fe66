import pytest

from helmrunner.api import meta, resources
from tests.support import charts, pod_outcomes
from tests.support.releases import condition

pytestmark = pytest.mark.simulated_node

REFUSED = "{{ if .Values.refused }}apiVersion: v1\nkind: ConfigMap\nmetadata: {name: Bad}{{ end }}"
APP = {"cm.yaml": charts.CONFIG_MAP, "refused.yaml": REFUSED, "test.yaml": charts.TEST_POD}


async def test_retry_on_failure_never_remediates_and_stays_bounded(releases):
    await releases.publish(APP)
    strategy = {"strategy": {"name": "RetryOnFailure", "retryInterval": "10ms"}}
    remediation = {"remediation": {"remediateLastFailure": True}}
    await releases.apply(values={"refused": True}, install=strategy, upgrade=strategy | remediation)
    obj = await releases.until(lambda o: o["status"].get("upgradeFailures", 0) >= 7)
    assert len(obj["status"]["history"]) <= 6
    assert condition(obj, "Stalled") is condition(obj, "Remediated") is None

    await releases.patch(values=None)
    obj = await releases.ready()
    assert "failures" not in obj["status"]
    assert len(releases.history()) == 5


async def test_force_and_reset_fire_once(releases):
    await releases.publish(APP)
    await releases.install()
    await releases.annotate({meta.FORCE_AT: "without requestedAt"})
    await releases.reconcile()
    assert releases.history() == ["deployed"]
    obj = await releases.reconcile("web", meta.FORCE_AT)
    assert obj["status"]["lastHandledForceAt"] == obj["status"]["lastHandledReconcileAt"]
    await releases.reconcile()
    assert releases.history() == ["superseded", "deployed"]

    await releases.patch(values={"refused": True})
    await releases.stalled()
    assert (await releases.reconcile())["status"]["upgradeFailures"] == 1
    assert (await releases.reconcile("web", meta.FORCE_AT))["status"]["upgradeFailures"] == 2
    assert (await releases.reconcile("web", meta.RESET_AT))["status"]["upgradeFailures"] == 1
    assert releases.history()[2:] == ["failed"] * 3


async def test_ignored_and_filtered_tests(releases):
    await releases.publish(APP)
    failing = {"testOutcome": "fail"}
    obj = await releases.install(values=failing, test={"enable": True, "ignoreFailures": True})
    assert condition(obj, "TestSuccess")["reason"] == "TestFailed"
    assert "installFailures" not in obj["status"]

    filters = [{"name": "web-test", "exclude": True}]
    obj = await releases.install(
        "web", values=failing | {"message": "two"}, test={"enable": True, "filters": filters}
    )
    assert obj["status"]["history"][0]["testHooks"] == {}
    assert condition(obj, "Ready")["message"].endswith("no test hooks")
    await releases.reconcile()
    assert releases.history() == ["superseded", "deployed"]


async def test_failing_rollbacks_come_to_an_end(releases):
    await releases.publish(APP | {"undo.yaml": charts.job_hook("pre-rollback", "undo")})
    await releases.install(values={"undoOutcome": "fail"}, upgrade={"remediation": {"retries": 1}})
    await releases.patch(values={"refused": True})
    await releases.stalled()
    assert releases.history() == ["deployed", "failed", "failed"]


async def test_new_name_or_namespace_removes_the_old_release(releases, kube, namespace):
    await releases.publish()
    await releases.install()
    await releases.install(releaseName="renamed")
    assert (releases.history(), releases.history("renamed")) == ([], ["deployed"])
    assert await releases.find("web", resources.CONFIG_MAP) is None

    other = f"{namespace}-b"
    spec = {"releaseName": "renamed", "targetNamespace": other}
    await releases.install(**spec, install={"createNamespace": True})
    assert await releases.find("renamed", resources.CONFIG_MAP) is None
    assert await kube.find(resources.CONFIG_MAP, other, "renamed")

    await releases.install(**spec, storageNamespace=other)
    assert releases.history("renamed") == []
    assert releases.history("renamed", "-n", other) == ["deployed"]
    await releases.delete()
    await kube.delete(resources.NAMESPACE, "", other)


async def test_new_chart_name_reinstalls_unless_in_place(releases):
    async def uid():
        return (await releases.find("web", resources.CONFIG_MAP))["metadata"]["uid"]

    await releases.publish()
    await releases.publish(name="other")
    await releases.install()
    first = await uid()
    await releases.install(chart="other", upgrade={"chartNameChangeStrategy": "InPlaceUpdate"})
    assert (await uid(), releases.history()) == (first, ["superseded", "deployed"])
    await releases.install(uninstall={"keepHistory": True})
    assert await uid() != first


async def test_long_release_name_is_shortened(releases):
    await releases.publish()
    name = "a-very-long-name-" * 3 + "at-last"
    obj = await releases.install(name)
    shortened = obj["status"]["history"][0]["name"]
    assert (len(shortened), shortened[:40]) == (53, name[:40])
    assert releases.history(shortened) == ["deployed"]


async def test_object_that_released_nothing_uninstalls_nothing(releases):
    await releases.publish({"cm.yaml": charts.CONFIG_MAP + "{{ .Values.a.b }}"})
    await releases.install(values={"a": {"b": ""}})
    await releases.patch(suspend=True)
    await releases.delete()
    await releases.apply()
    await releases.not_ready("UpgradeFailed")
    await releases.delete()
    assert releases.history() == ["deployed"]


async def test_post_renderer_edited_during_an_upgrade_takes_effect(releases):
    second_hangs = 'eq .Release.Revision 2 | ternary "hang" ""'
    hook = charts.JOB_HOOK.replace(".Values.hookOutcome", second_hangs)
    await releases.publish({"cm.yaml": charts.CONFIG_MAP, "hook.yaml": hook})
    await releases.install()
    await releases.patch(commonMetadata={"labels": {"turn": "first"}})
    await releases.has("Ready", "Unknown", "Progressing")
    await releases.patch(commonMetadata={"labels": {"turn": "second"}})
    await pod_outcomes.change(releases.kube, releases.namespace, "hang")
    await releases.ready(revision=3)
    live = await releases.find("web", resources.CONFIG_MAP)
    assert live["metadata"]["labels"]["turn"] == "second"
