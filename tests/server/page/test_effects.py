"""Each dialog says what then happens."""

import pytest
import yaml
from playwright.async_api import expect

from helmrunner.api import resources
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import CRD, Resource
from helmrunner.release import requests
from tests.support import charts, origins
from tests.support.browser import sign_in
from tests.support.origins import MANUAL
from tests.support.server import rule
from tests.support.waiting import eventually

STATEFUL_SET = Resource("apps", "v1", "statefulsets", "StatefulSet")
KINDS = [resources.CONFIG_MAP, resources.PERSISTENT_VOLUME_CLAIM, resources.JOB, STATEFUL_SET]
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}


def stateful_set(name, when_deleted):
    pod = {"containers": [{"name": "db", "image": "example.invalid/db:1"}]}
    spec = {
        "selector": {"matchLabels": {"app": name}},
        "template": {"metadata": {"labels": {"app": name}}, "spec": pod},
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": CLAIM}],
        "persistentVolumeClaimRetentionPolicy": {"whenDeleted": when_deleted},
    }
    return template(STATEFUL_SET, name, spec=spec)


def template(resource, name, annotations=None, **fields):
    metadata = {"name": name, "annotations": annotations or {}}
    type_ = {"apiVersion": resource.api_version, "kind": resource.kind}
    return yaml.safe_dump(type_ | {"metadata": metadata} | fields)


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def effect(dialog, action):
    return dialog.locator(f'.effect[data-action="{action}"]')


@pytest.mark.simulated_node
async def test_a_deletion_leaves_what_its_dialog_names(page, server, users, releases, kube):
    namespace, keep = releases.namespace, {"helm.sh/resource-policy": "keep"}
    tidy = {"helm.sh/hook": "pre-delete", "helm.sh/hook-delete-policy": "hook-succeeded"}
    crd = charts.crd(f"{namespace}.example.com", ["size"])
    templates = {
        "a.yaml": charts.CONFIG_MAP,
        "b.yaml": template(resources.PERSISTENT_VOLUME_CLAIM, "uploads", keep, spec=CLAIM),
        "c.yaml": stateful_set("db", "Retain"),
        "d.yaml": stateful_set("cache", "Delete"),
        "e.yaml": charts.job_hook("pre-install", "migrate"),
        "f.yaml": template(resources.CONFIG_MAP, "tidy", tidy),
        "g.yaml": template(resources.CONFIG_MAP, "farewell", {"helm.sh/hook": "post-delete"}),
        "h.yaml": template(resources.CONFIG_MAP, "late"),
    }
    await releases.publish(templates, files={"crds/a.yaml": yaml.safe_dump(crd)})
    await releases.install(install={"disableWait": True}, uninstall={"keepHistory": True})
    await releases.apply("front", dependsOn=[{"name": "web"}], suspend=True)

    async def existing():
        found = [obj for kind in KINDS for obj in await kube.list(kind, namespace)]
        names = {f"{obj['kind']}/{namespace}/{obj['metadata']['name']}" for obj in found}
        if await kube.find(CRD, "", crd["metadata"]["name"]):
            names.add(f"{CRD.kind}/{crd['metadata']['name']}")
        return {name for name in names if not name.endswith("kube-root-ca.crt")}

    async def has_claims():
        return sum("/data-" in name for name in await existing()) == 2

    await eventually(has_claims)
    before, path = await existing(), f"/releases/{namespace}/web"

    # Without the right to manifests, the plan has only what the status lists, and says so.
    limited = server.api(await users.token(rules=[rule("get delete", "helmreleases")]))
    plan = (await limited.call("DELETE", f"{path}?dryRun=true")).expect(200, "is not known")
    assert " ".join(e["action"] for e in plan["effects"]) == "delete uninstall unknown unknown"
    assert "releases that you may not list" in plan["effects"][-1]["message"]
    assert not any(word in str(plan) for word in ("front", "farewell", "resource-policy"))

    await sign_in(page, server.url + path, await users.token("admin"))
    dialog = page.get_by_role("dialog")
    await button(page, "Delete").click()
    await expect(effect(dialog, "uninstall")).to_contain_text("its history is kept")
    await expect(effect(dialog, "wait")).to_contain_text(f"HelmRelease/{namespace}/front")
    await expect(effect(dialog, "run")).to_contain_text(["tidy", "farewell"])
    await expect(dialog.locator(".critical")).to_contain_text("data-cache-0")
    await expect(effect(dialog, "unknown")).to_contain_text(["a hook or an operator removes"])

    # A policy that is put on a live object counts too, although the page is not told of it.
    await kube.patch(resources.CONFIG_MAP, namespace, "late", {"metadata": {"annotations": keep}})
    await dialog.get_by_role("textbox").fill("web")
    await button(dialog, "Delete").click()
    await expect(dialog).to_contain_text("The release has changed")
    await expect(effect(dialog, "keep").filter(has_text="uploads")).to_contain_text("late")
    stays = set(await effect(dialog, "keep").locator(".affected li").all_inner_texts())
    goes = set(await effect(dialog, "delete").locator(".affected li").all_inner_texts())
    assert before <= stays | goes
    await button(dialog, "Delete").click()
    await releases.gone()

    async def is_as_said():
        assert await existing() == stays

    await eventually(is_as_said)
    left = {"uploads", "late", "data-db-0", "web-migrate", "farewell", crd["metadata"]["name"]}
    assert {name.rpartition("/")[2] for name in stays} == left
    assert releases.history() == ["uninstalled"]
    await kube.delete(CRD, "", crd["metadata"]["name"])


@pytest.mark.simulated_node
async def test_suspend_terminate_and_resume_say_what_is_so(page, server, users, releases):
    await releases.publish({"a.yaml": charts.CONFIG_MAP, "b.yaml": charts.DEPLOYMENT})
    await releases.install()
    await releases.patch(values={"outcome": "hang"})
    await eventually(lambda: releases.history()[-1] == "pending-upgrade")
    path, token = f"/releases/{releases.namespace}/web", await users.token("operator")
    await sign_in(page, server.url + path, token)
    dialog, main = page.get_by_role("dialog"), page.get_by_role("main")

    await button(main, "Suspend").click()
    await expect(effect(dialog, "continue")).to_contain_text("upgrade that has begun runs to its")
    await button(dialog, "Suspend").click()
    await expect(button(main, "Resume")).to_be_visible()
    await expect(main).to_contain_text("runs to its end")
    assert releases.history()[-1] == "pending-upgrade"

    await button(main, "Terminate").click()
    await expect(effect(dialog, "stop")).to_contain_text("The running upgrade is stopped")
    await button(dialog, "Terminate").click()
    await expect(main).to_contain_text("after an action was terminated")
    assert releases.history() == ["deployed", "failed"]

    await button(main, "Resume").click()
    await expect(effect(dialog, "hold")).to_contain_text("It stays held")
    await button(dialog, "Resume").click()
    await expect(button(main, "Suspend")).to_be_visible()
    await releases.has("Synced", "False", requests.HELD)
    await expect(main.get_by_role("heading", name="Terminated")).to_be_visible()

    await releases.patch(suspend=True, values={"outcome": None, "message": "new"})
    await expect(button(main, "Resume")).to_be_visible()

    async def resuming():
        answer = await server.api(token).call("POST", f"{path}/resume?dryRun=true")
        return {each["action"]: each["message"] for each in answer.expect(200)["effects"]}

    assert list(found := await resuming()) == ["override", "upgrade"], found
    await releases.patch(dependsOn=[{"name": "absent"}])
    assert "/absent' was not found" in (await resuming())["wait"]
    await releases.patch(dependsOn=None)

    await releases.annotate(MANUAL)
    await releases.until(lambda o: o["status"]["observedGeneration"] == o["metadata"]["generation"])
    await button(main, "Resume").click()
    await expect(effect(dialog, "wait")).to_contain_text("It will still wait")
    said = await effect(dialog, "wait").inner_text()
    await button(dialog, "Resume").click()
    waiting = await releases.has("Synced", "False", requests.AWAITING_APPROVAL)
    assert f"change {requests.waiting_id(HelmRelease.parse(waiting))} waits" in said


async def test_a_sync_that_cannot_work_is_not_offered(
    page, server, users, releases, project, git_repository
):
    once = '{{ if .Release.IsUpgrade }}{{ fail "no upgrades" }}{{ end }}'
    await releases.publish({"a.yaml": charts.CONFIG_MAP, "b.yaml": once})
    await releases.publish({"a.yaml": '{{ fail "no licence" }}'}, version="0.2.0")
    await releases.publish(version="0.3.0")
    await releases.install(version="0.1.0")
    path = f"/releases/{releases.namespace}/web"
    await sign_in(page, server.url + path, await users.token("operator"))
    dialog = page.get_by_role("dialog")

    async def expect_refusal(revision, saying):
        await page.goto(f"{server.url}{path}/diff?revision={revision}")
        await page.get_by_role("button", name=f"Sync to {revision}").click()
        await expect(dialog.locator(".notice").first).to_contain_text("This cannot be released")
        await expect(dialog).to_contain_text(saying)
        await expect(button(dialog, "Sync")).to_be_disabled()
        await expect(dialog.get_by_label("Sync without a complete preview")).to_be_hidden()

    # No upgrade is due, so a sync can still correct drift.
    await button(page, "Sync").click()
    await expect(effect(dialog, "keep")).to_contain_text("Revision 1 is as desired")
    await expect(dialog.get_by_label("Sync without a complete preview")).to_be_visible()

    await expect_refusal("9.9.9", "9.9.9")
    await expect_refusal("0.2.0", "no licence")
    await project(deniedKinds=[{"kind": "ConfigMap"}])
    await expect_refusal("0.3.0", "spec.deniedKinds")
    git_repository.commit(origins.chart_files("0.1.0", "one"))
    await origins.from_git(releases, git_repository)
    await expect_refusal("mian", "has no branch, tag or commit 'mian'")


async def test_a_preview_that_lacks_a_right_leaves_the_choice(page, server, users, releases):
    await releases.publish()
    await users.token(name="deployer")
    await releases.apply(serviceAccountName="deployer", annotations=MANUAL)
    await sign_in(
        page, f"{server.url}/releases/{releases.namespace}/web", await users.token("operator")
    )
    dialog = page.get_by_role("dialog")
    await button(page, "Sync").click()
    await expect(effect(dialog, "unknown")).to_contain_text("the preview is incomplete")
    await expect(dialog).to_contain_text("cannot list resource")
    await expect(button(dialog, "Sync")).to_be_disabled()
    await dialog.get_by_label("Sync without a complete preview").check()
    await button(dialog, "Sync").click()
    await releases.event("Submitted")
