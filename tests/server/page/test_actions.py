import pytest
from playwright.async_api import expect

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import CONFIG_MAP, POD
from helmrunner.release import requests
from tests.support import charts
from tests.support.browser import sign_in
from tests.support.waiting import eventually

pytestmark = pytest.mark.simulated_node

TEMPLATES = {"configmap.yaml": charts.CONFIG_MAP, "deployment.yaml": charts.DEPLOYMENT}


async def test_each_action_is_previewed_and_then_done(page, server, users, releases, kube):
    namespace = releases.namespace
    await releases.publish(TEMPLATES)
    await releases.install(values={"message": "first"})
    await sign_in(page, f"{server.url}/releases/{namespace}/web", await users.token("admin"))
    dialog, main = page.get_by_role("dialog").last, page.get_by_role("main")
    toasts = page.get_by_role("status", name="Notifications")

    def button(name, within=main):
        return within.get_by_role("button", name=name, exact=True)

    async def expect_preview(before, after):
        row = dialog.get_by_role("row").filter(has_text="message:")
        await expect(row.locator("mark")).to_have_text([before, after])

    async def message():
        return (await releases.data())["message"]

    await expect(button("Roll back")).to_have_attribute("title", "There is no earlier revision")
    await expect(button("Terminate")).to_have_count(0)

    # Looking at a preview, and leaving it, asks for nothing.
    await releases.annotate({"helmrunner.io/sync": "manual"})
    await releases.patch(values={"message": "second"})
    await expect(main).to_contain_text("A change is waiting")
    await page.keyboard.press("s")
    await expect_preview("first", "second")
    await expect(button("Cancel", dialog)).to_be_focused()
    await page.keyboard.press("Enter")
    await expect(dialog).to_have_count(0)
    assert requests.REQUEST not in (await releases.find())["metadata"]["annotations"]

    # A change that comes while the preview is open takes its place.
    await button("Sync").click()
    await expect_preview("first", "second")
    await releases.patch(values={"message": "third"})
    waiting = await releases.has("Synced", "False", requests.AWAITING_APPROVAL)
    await expect(dialog).to_contain_text(requests.attempted_change(HelmRelease.parse(waiting)))
    await expect_preview("first", "third")
    await expect(dialog).to_contain_text("The release has changed")
    await button("Sync", dialog).click()
    await expect(toasts).to_contain_text("Sync of web succeeded")
    assert await message() == "third"

    await page.keyboard.press("3")
    await page.get_by_role("link", name="Revision 1").click()
    await button("Roll back to this").click()
    await expect_preview("third", "first")
    await button("Roll back", dialog).click()
    await expect(toasts).to_contain_text("Rollback of web succeeded")
    await expect(main).to_contain_text(f"after a rollback by {users.full_name('admin')}")
    await expect(page.get_by_role("link", name="Revision 3")).to_be_visible()
    assert await message() == "first"

    await button("Suspend").click()
    await expect(dialog).to_contain_text("spec.suspend: true")
    await button("Suspend", dialog).click()
    await expect(button("Sync")).to_have_attribute("title", "Resume it first")
    await releases.annotate({"helmrunner.io/sync": None})
    assert (await releases.patch(values={"message": "fourth", "outcome": "hang"}))["spec"][
        "suspend"
    ]
    await button("Resume").click()
    await expect_preview("first", "fourth")
    await button("Resume", dialog).click()

    await eventually(lambda: releases.history()[-1:] == ["pending-upgrade"])
    await button("Terminate").click()
    await expect(dialog).to_contain_text("Nothing is retried")
    await button("Terminate", dialog).click()
    await expect(main).to_contain_text("after an action was terminated")
    assert releases.history()[-1] == "failed"

    await page.keyboard.press("1")
    link = page.locator('.tree-row[aria-level="3"] a').first
    pod = await link.locator("strong").inner_text()
    await link.click()
    await button("Delete Pod", dialog).click()
    await expect(dialog).to_contain_text("starts another")
    await button("Delete Pod", dialog).click()
    await releases.gone(pod, POD)
    await expect(dialog).to_have_count(0)

    await button("Delete").click()
    await expect(dialog).to_contain_text(f"ConfigMap/{namespace}/web")
    await dialog.get_by_label("Leave the Helm release running").check()
    await expect(dialog).to_contain_text("cascade is off")
    await dialog.get_by_label("Leave the Helm release running").uncheck()
    await expect(dialog).to_contain_text("Uninstall")
    await dialog.get_by_role("textbox").fill("we")
    await expect(button("Delete", dialog)).to_be_disabled()
    await dialog.get_by_role("textbox").fill("web")
    await page.keyboard.press("Enter")
    await expect(main).to_contain_text(f"{namespace}/web was deleted")
    assert await kube.find(CONFIG_MAP, namespace, "web") is None


async def test_a_stale_plan_or_a_refusal_stays_in_the_dialog(page, server, users, releases):
    await releases.publish()
    await releases.install()
    await releases.annotate({"helmrunner.io/cascade": "false"})
    address = f"{server.url}/releases/{releases.namespace}/web"
    await sign_in(page, address, await users.token("admin"))
    dialog = page.get_by_role("dialog")
    await page.get_by_role("button", name="Delete").click()
    await dialog.get_by_role("textbox").fill("web")

    # The page is not told of this change, which turns a harmless deletion into an uninstall.
    await expect(dialog).to_contain_text("cascade is false")
    await releases.annotate({"helmrunner.io/cascade": None})
    await page.keyboard.press("Enter")
    await expect(dialog).to_contain_text("Uninstall")
    await expect(dialog).to_contain_text("The release has changed")
    assert "deletionTimestamp" not in (await releases.find())["metadata"]

    await dialog.get_by_label("Leave the Helm release running").check()
    await expect(dialog).to_contain_text("cascade is off")
    await dialog.get_by_role("textbox").focus()
    refusal = {"code": 503, "reason": "Unavailable", "message": "the cluster cannot be reached"}
    await page.route("**/web?cascade=false", lambda r: r.fulfill(status=503, json=refusal), times=1)
    await page.keyboard.press("Enter")
    await expect(dialog.get_by_role("alert")).to_have_text("The cluster cannot be reached")
    await dialog.get_by_role("button", name="Delete").click()
    await releases.gone()
    assert releases.history() == ["deployed"]
