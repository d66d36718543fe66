"""What only the status or the UID knew comes back from Helm's storage."""

import asyncio

import pytest
import yaml

from helmrunner.api import meta
from helmrunner.api.resources import CONFIG_MAP, DEPLOYMENT, HELM_CHART, HELM_RELEASE, NAMESPACE
from helmrunner.release import requests
from tests.controller.releases.folders import test_from_git as from_git
from tests.support import charts
from tests.support.controller import DEDICATED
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


async def roll_back(releases, name):
    request = requests.Request(id="1", operation="rollback", revision="1")
    await releases.annotate({requests.REQUEST: request.text()}, name)
    await releases.until(
        lambda o: "Succeeded" in o["metadata"]["annotations"][requests.REQUEST], name
    )


async def delete_at_once(releases, backup):
    """Restores it with its finalizer, and deletes it before the controller has seen it."""
    name, metadata = backup["metadata"]["name"], backup["metadata"]
    hidden = metadata | {"labels": {DEDICATED: "nobody"}, "finalizers": [meta.FINALIZER]}
    await restore(releases, backup | {"metadata": hidden})
    await releases.kube.delete(HELM_RELEASE, releases.namespace, name)
    shown = {"metadata": {"labels": {DEDICATED: None} | metadata["labels"]}}
    await releases.kube.patch(HELM_RELEASE, releases.namespace, name, shown)
    await releases.gone(name)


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
        await roll_back(releases, "held")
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


@pytest.mark.parametrize("kind", ["held", "preserving", "rolled back since"])
async def test_a_deletion_before_the_status_is_rebuilt_leaves_nothing(releases, kind):
    await releases.publish()
    for values in ({"first": 1}, {"second": 2}):
        await releases.install(values=values, upgrade={"preserveValues": kind == "preserving"})
    if kind == "held":
        await roll_back(releases, "web")
    backup = await lose(releases, "web")

    if kind == "rolled back since":
        await restore(releases, backup, dependsOn=[{"name": "absent"}])
        await roll_back(releases, "web")
        await releases.delete()
    else:
        await delete_at_once(releases, backup)
    assert releases.history() == []
    await releases.gone(f"{releases.namespace}-web", HELM_CHART)


async def test_a_hold_at_a_revision_of_plain_helm_is_restored(releases, helm):
    helm("install", "web", releases.package(), "--set=message=by hand")
    await releases.publish()
    await releases.install()
    await roll_back(releases, "web")
    backup = await lose(releases, "web")

    await delete_at_once(releases, backup)
    assert len(releases.history()) == 3, "no project has judged this record yet"
    await restore(releases, backup)
    await releases.ready(revision=3)
    await releases.delete()
    assert releases.history() == []


async def test_a_hold_outlasts_the_generation_of_its_helmchart(releases, kube):
    chart = f"{releases.namespace}-web"
    await releases.publish(files={"a.yaml": "a: 1", "b.yaml": "message: bad"})
    await releases.install()
    await releases.patch(chart={"spec": {"valuesFiles": ["b.yaml"]}})
    await releases.ready(revision=2)
    await roll_back(releases, "web")
    backup = await lose(releases, "web")
    await kube.delete(HELM_CHART, releases.namespace, chart)
    await releases.gone(chart, HELM_CHART)

    await restore(releases, backup)
    obj = await releases.ready()
    assert obj["status"]["lastAttemptedRevision"] == "0.1.0+1"
    assert (await releases.data())["message"] == "hello"
    await releases.patch(chart={"spec": {"valuesFiles": ["a.yaml"]}})
    await releases.ready(revision=4)


async def test_a_restored_status_does_not_outrank_a_failed_test(releases, kube):
    await releases.publish(APP)
    retry = {"strategy": {"name": "RetryOnFailure", "retryInterval": "1h"}}
    status = (await releases.install(values={"testOutcome": "fail"}, install=retry))["status"]
    await restore(releases, await lose(releases, "web"), suspend=True)
    await releases.until(lambda o: o["status"]["observedGeneration"] == 1)
    status["conditions"] = [each | {"observedGeneration": 9} for each in status["conditions"]]
    await kube.patch(
        HELM_RELEASE, releases.namespace, "web", {"status": status}, subresource="status"
    )

    await releases.patch(suspend=False, test={"enable": True})
    obj = await releases.has("Reconciling", "True", saying="retrying after 1h")
    assert condition(obj, "Ready")["reason"] == "TestFailed"
    assert releases.history() == ["deployed"]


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


@pytest.fixture
async def fleet(releases, git_repository):
    """Has the HelmRelease `parent`, with the child `child` and the ConfigMap `plain`."""
    await releases.publish()
    fleet = from_git.Fleet(releases, git_repository)
    child = yaml.safe_load(from_git.child("child"))
    child["metadata"]["labels"] = releases.labels
    await fleet.push(
        {
            "apps/child.yaml": yaml.safe_dump(child),
            "apps/plain.yaml": from_git.document(CONFIG_MAP, "plain"),
        }
    )
    parent = yaml.safe_load(from_git.parent("parent", "./apps"))
    parent["metadata"] |= {"namespace": releases.namespace, "labels": releases.labels}
    await restore(releases, parent)
    await releases.ready("child")
    await releases.ready("parent")
    return fleet


async def test_a_parent_that_is_deleted_at_once_removes_its_children(releases, fleet):
    await delete_at_once(releases, await lose(releases, "parent"))
    assert await releases.find("child", CONFIG_MAP) is None


async def test_a_restored_parent_keeps_and_then_removes_its_children(releases, fleet):
    await restore(releases, await lose(releases, "parent"), MANUAL)
    await releases.ready("parent", revision=1)
    await releases.has("Synced", "True", name="parent")
    await releases.delete("parent")
    assert await releases.find("child", CONFIG_MAP) is None


async def test_a_parent_that_must_upgrade_prunes_a_dropped_child(releases, fleet, kube):
    backup = await lose(releases, "parent")
    await kube.delete(CONFIG_MAP, releases.namespace, "plain")
    await fleet.push({"apps/child.yaml": None})

    await restore(releases, backup)
    await releases.ready("parent", revision=2)
    await releases.gone("child")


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
