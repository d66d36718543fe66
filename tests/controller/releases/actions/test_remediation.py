import pytest

from helmrunner.api import resources
from tests.support import charts
from tests.support.releases import condition, versions

pytestmark = pytest.mark.simulated_node

APP = {
    "cm.yaml": charts.CONFIG_MAP,
    "hook.yaml": charts.job_hook("post-install,post-upgrade"),
    "test.yaml": charts.TEST_POD,
}


async def test_failed_install_is_uninstalled_and_retried(releases):
    await releases.publish(APP)
    await releases.apply(values={"hookOutcome": "fail"}, install={"remediation": {"retries": 1}})
    obj = await releases.stalled()

    assert condition(obj, "Stalled")["message"] == "Failed to install after 2 attempt(s)"
    assert condition(obj, "Ready")["reason"] == "InstallFailed"
    assert "Job/" in condition(obj, "Ready")["message"]
    assert obj["status"]["installFailures"] == 2
    assert releases.history() == ["failed"]
    await releases.event("UninstallSucceeded")
    event = await releases.event("InstallFailed")
    assert event["type"] == "Warning"
    assert "Last Helm logs:" in event["message"]

    await releases.patch(values=None)
    obj = await releases.ready()
    assert "installFailures" not in obj["status"]
    assert condition(obj, "Stalled") is None


async def test_failed_upgrade_is_rolled_back_until_retries_run_out(releases):
    await releases.publish(APP)
    await releases.install(values={"message": "good"}, upgrade={"remediation": {"retries": 1}})
    await releases.patch(values={"message": "bad", "hookOutcome": "fail"})
    obj = await releases.stalled()

    assert releases.history() == ["superseded", "failed", "superseded", "failed", "deployed"]
    assert (await releases.data())["message"] == "good"
    ready = condition(obj, "Ready")
    assert (ready["status"], ready["reason"]) == ("False", "RollbackSucceeded")
    assert "post-upgrade hooks failed" in ready["message"]
    assert condition(obj, "Released")["reason"] == "UpgradeFailed"
    assert (obj["status"]["upgradeFailures"], versions(obj)[0]) == (2, (5, "deployed"))

    assert condition(await releases.reconcile(), "Stalled")
    await releases.patch(values={"message": "good", "hookOutcome": None})
    obj = await releases.ready(revision=5)
    assert condition(obj, "Remediated") is None


async def test_failed_test_is_rolled_back(releases):
    await releases.publish(APP)
    remediation = {"remediateLastFailure": True}
    await releases.install(test={"enable": True}, upgrade={"remediation": remediation})
    await releases.patch(values={"message": "bad", "testOutcome": "fail"})
    obj = await releases.stalled()

    assert condition(obj, "TestSuccess")["reason"] == "TestFailed"
    assert "web-test" in condition(obj, "Ready")["message"]
    assert releases.history() == ["superseded", "superseded", "deployed"]
    assert (await releases.data())["message"] == "hello"


async def test_rolled_back_post_renderer_is_not_taken_for_applied(releases):
    await releases.publish(APP)
    remediation = {"remediateLastFailure": True}
    await releases.install(test={"enable": True}, upgrade={"remediation": remediation})
    patch = "- {op: add, path: /spec/containers/0/command, value: ['false']}"
    kustomize = {"patches": [{"patch": patch, "target": {"kind": "Pod"}}]}
    await releases.patch(postRenderers=[{"kustomize": kustomize}])
    await releases.stalled()
    assert condition(await releases.reconcile(), "Ready")["status"] == "False"

    await releases.patch(postRenderers=None)
    await releases.ready(revision=3)


async def test_failed_upgrade_is_remediated_by_uninstall(releases):
    await releases.publish({"cm.yaml": charts.CONFIG_MAP, "h.yaml": charts.job_hook("pre-upgrade")})
    remediation = {"strategy": "uninstall", "remediateLastFailure": True}
    await releases.install(upgrade={"remediation": remediation})
    before = await releases.find("web", resources.CONFIG_MAP)
    await releases.patch(values={"hookOutcome": "fail"})
    obj = await releases.ready()

    assert condition(obj, "Ready")["reason"] == "InstallSucceeded"
    assert releases.history() == ["deployed"]
    after = await releases.find("web", resources.CONFIG_MAP)
    assert after["metadata"]["uid"] != before["metadata"]["uid"]


async def test_failed_rollback_says_so_and_leaves_no_lock(releases):
    hook = charts.job_hook("pre-rollback", "undo")
    await releases.publish(APP | {"undo.yaml": hook})
    remediation = {"remediateLastFailure": True}
    await releases.install(values={"undoOutcome": "fail"}, upgrade={"remediation": remediation})
    await releases.patch(values={"hookOutcome": "fail"})
    obj = await releases.stalled()

    assert condition(obj, "Ready")["reason"] == "RollbackFailed"
    assert "web-undo" in condition(obj, "Ready")["message"]
    assert releases.history() == ["deployed", "failed", "failed"]


async def test_rollback_without_a_target_stalls(releases):
    await releases.publish(APP)
    await releases.apply(values={"hookOutcome": "fail"}, upgrade={"remediation": {"retries": 3}})
    await releases.stalled()
    await releases.patch(values={"message": "still failing"})
    await releases.stalled("MissingRollbackTarget")
    assert releases.history() == ["failed", "failed"]


@pytest.mark.simulated_node
async def test_no_rollback_goes_to_a_revision_that_never_succeeded(releases):
    await releases.publish({"hook.yaml": charts.JOB_HOOK, "test.yaml": charts.TEST_POD})
    options = {"test": {"enable": True}, "upgrade": {"remediation": {"remediateLastFailure": True}}}
    await releases.apply(values={"hookOutcome": "fail"}, **options)
    await releases.stalled()
    await releases.apply(values={"testOutcome": "fail"}, **options)
    await releases.stalled("MissingRollbackTarget")
    assert releases.history() == ["superseded", "deployed"]
