"""What only the status or the UID knew comes back from Helm's storage."""

import asyncio

import pytest
import yaml

from helmrunner.api import meta
from helmrunner.api.resources import CONFIG_MAP, DEPLOYMENT, HELM_RELEASE, NAMESPACE
from helmrunner.release import requests
from tests.controller.releases import test_from_git as from_git
from tests.support import charts
from tests.support.releases import condition, versions
from tests.support.waiting import eventually

pytestmark = pytest.mark.simulated_node

MANUAL = {"helmrunner.io/sync": "manual"}
APP = {"cm.yaml": charts.CONFIG_MAP, "test.yaml": charts.TEST_POD, "hook.yaml": charts.JOB_HOOK}
LABELLED = {"labels": {"team": "a"}}


async def lose(releases, name):
    """Deletes the HelmRelease without its finalizer, and returns what a backup has of it."""
    kube, namespace = releases.kube, releases.namespace
    obj = await releases.find(name)
    await releases.patch(name, suspend=True)
    await releases.until(
        lambda o: o["status"]["observedGeneration"] == o["metadata"]["generation"], name
    )
    await kube.delete(HELM_RELEASE, namespace, name)
    await releases.gone(name)
    kept = {k: obj["metadata"].get(k) or {} for k in ("name", "namespace", "labels", "annotations")}
    return {k: obj[k] for k in ("apiVersion", "kind", "spec")} | {"metadata": kept}


async def restore(releases, backup, annotations=None, **spec):
    backup["metadata"]["annotations"] |= annotations or {}
    backup["spec"] |= spec
    await releases.kube.create(HELM_RELEASE, backup)


async def together(*scenarios):
    async with asyncio.TaskGroup() as group:
        for scenario in scenarios:
            group.create_task(scenario)


async def test_a_restored_release_is_ready_as_it_was(releases, kube):
    async def same(name, annotations, **spec):
        await releases.install(name, **spec)
        if "test" not in spec:
            await releases.reconcile(name, meta.FORCE_AT)
        before = (await releases.ready(name))["status"]
        await restore(releases, await lose(releases, name), annotations)
        after = (await releases.ready(name))["status"]
        assert after["history"] == before["history"][:1]
        for field in ("inventory", "storageNamespace", "observedCommonMetadataDigest"):
            assert after.get(field) == before.get(field)
        await releases.has("Synced", "True", name=name)
        assert versions(await releases.reconcile(name)) == versions({"status": after})
        await releases.delete(name)
        where = spec.get("targetNamespace", releases.namespace), spec.get("releaseName", name)
        assert await kube.find(CONFIG_MAP, *where) is None

    other = f"{releases.namespace}-b"
    await kube.create(NAMESPACE, {"metadata": {"name": other}})
    await releases.publish({k: APP[k] for k in ("cm.yaml", "test.yaml")})
    await together(
        same("manual", MANUAL),
        same("rendered", {}, commonMetadata=LABELLED),
        same("stored", MANUAL, storageNamespace=other, targetNamespace=other, releaseName="far"),
        same("tested", MANUAL, test={"enable": True}, releaseName="other"),
    )
    await kube.delete(NAMESPACE, "", other)


async def test_what_differs_after_a_restore_is_not_taken_for_released(releases, kube):
    async def a_pending_change_still_waits():
        await releases.install("pending", commonMetadata=LABELLED)
        await restore(releases, await lose(releases, "pending"), MANUAL, commonMetadata=None)
        await releases.has("Synced", "False", "AwaitingApproval", "pending")
        await releases.ready("pending", revision=1)

    async def a_missing_object_is_released_again():
        await releases.install("bare")
        backup = await lose(releases, "bare")
        await kube.delete(CONFIG_MAP, releases.namespace, "bare")
        await restore(releases, backup, MANUAL)
        await releases.not_ready("AwaitingApproval", "bare", saying="is missing")
        await releases.annotate(dict.fromkeys(MANUAL), "bare")
        await releases.ready("bare", revision=2)

    async def a_hold_lasts():
        await releases.install("held")
        await releases.install("held", values={"message": "bad"})
        request = requests.Request(id="1", operation="rollback", revision="1")
        await releases.annotate({requests.REQUEST: request.text()}, "held")
        await releases.until(
            lambda o: "outcome" in o["metadata"]["annotations"][requests.REQUEST], "held"
        )
        await restore(releases, await lose(releases, "held"))
        await releases.has("Synced", "False", "Held", "held")
        await releases.ready("held", revision=3)

    async def a_failure_stays_one_and_can_be_rolled_back():
        await releases.install("failed")
        await releases.patch("failed", values={"hookOutcome": "fail"})
        await releases.stalled(name="failed")
        last = {"remediation": {"remediateLastFailure": True}}
        await restore(releases, await lose(releases, "failed"), MANUAL, upgrade=last)
        await releases.not_ready("UpgradeFailed", "failed")
        await releases.annotate(dict.fromkeys(MANUAL), "failed")
        await releases.has("Remediated", "True", "RollbackSucceeded", "failed", saying=".v1 ")

    await releases.publish(APP)
    await together(
        a_pending_change_still_waits(),
        a_missing_object_is_released_again(),
        a_hold_lasts(),
        a_failure_stays_one_and_can_be_rolled_back(),
    )


async def test_a_deletion_uninstalls_only_what_was_made_for_the_release(releases, helm):
    archive = releases.package()
    await releases.publish_archive(archive)
    for name in ("ours", "by-hand", "differing"):
        await releases.install(name)
        backup = await lose(releases, name)
        if name == "by-hand":
            helm("upgrade", name, archive)
        values = {"message": "other"} if name == "differing" else {}
        await restore(releases, backup, values=values, dependsOn=[{"name": "absent"}])
        await releases.not_ready("DependencyNotReady", name)
        await releases.delete(name)

    assert await releases.find("ours", CONFIG_MAP) is None
    assert releases.history("differing") == ["deployed"]
    assert releases.history("by-hand") == ["superseded", "deployed"]
    assert "made elsewhere" in (await releases.event("UninstallSkipped", "by-hand"))["message"]


@pytest.mark.parametrize(("chart", "failing"), [("demo", "hookOutcome"), ("old", "testOutcome")])
async def test_a_failed_adoption_goes_back_to_what_helm_deployed(releases, helm, chart, failing):
    helm("install", "web", releases.package(name=chart), "--set=message=by hand")
    await releases.publish(APP)
    await releases.apply(
        values={failing: "fail"},
        test={"enable": True},
        upgrade={"remediation": {"remediateLastFailure": True}},
    )
    obj = await releases.stalled()
    assert condition(obj, "Remediated")["reason"] == "RollbackSucceeded"
    await releases.reconcile()
    assert (len(releases.history()), (await releases.data())["message"]) == (3, "by hand")


@pytest.mark.parametrize("hanging", ["outcome", "hookOutcome"])
async def test_a_wait_ends_with_its_helmrelease(releases, kube, hanging):
    await releases.publish(
        {"app.yaml": charts.DEPLOYMENT, "hook.yaml": charts.job_hook("post-install")}
    )
    await releases.apply(values={hanging: "hang"}, timeout="30m")
    await eventually(lambda: releases.find("web", DEPLOYMENT))
    await kube.patch(HELM_RELEASE, releases.namespace, "web", {"metadata": {"finalizers": None}})
    await releases.delete()
    if hanging == "outcome":
        await eventually(lambda: releases.history() == ["failed"])

    obj = await releases.install()
    assert versions(obj)[0] == (2, "deployed")
    assert "failures" not in obj["status"]


async def test_a_restored_parent_keeps_and_then_removes_its_children(releases, git_repository):
    await releases.publish()
    fleet = from_git.Fleet(releases, git_repository)
    child = yaml.safe_load(from_git.child("child"))
    child["metadata"]["labels"] = releases.labels
    await fleet.push({"apps/child.yaml": yaml.safe_dump(child)})
    parent = yaml.safe_load(from_git.parent("parent", "./apps"))
    parent["metadata"] |= {"namespace": releases.namespace, "labels": releases.labels}
    await restore(releases, parent)
    await releases.ready("child")
    await releases.ready("parent")

    await restore(releases, await lose(releases, "parent"), MANUAL)
    await releases.ready("parent", revision=1)
    await releases.has("Synced", "True", name="parent")
    await releases.delete("parent")
    assert await releases.find("child", CONFIG_MAP) is None


async def test_doctor_foresees_a_restore_and_an_approval(releases, cluster):
    await releases.publish()
    await releases.install()
    await restore(releases, await lose(releases, "web"), MANUAL, suspend=True)
    said = await from_git.forecast(cluster, releases.namespace, "web")
    assert "once resumed" not in str(said)

    await releases.patch(values={"message": "two"})
    said = await from_git.forecast(cluster, releases.namespace, "web")
    assert "once resumed, wait: AwaitingApproval; then upgrade" in str(said)
    await releases.patch(suspend=False, values=None)
    await releases.ready(revision=1)
