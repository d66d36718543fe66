"""The sync dialog releases what it shows, or nothing."""

from playwright.async_api import expect

from helmrunner.api.resources import CONFIG_MAP
from helmrunner.release import requests
from tests.support import rollout
from tests.support.browser import sign_in
from tests.support.origins import MANUAL
from tests.support.server import rule


async def open_dialog(page):
    await page.get_by_role("main").get_by_role("button", name="Sync", exact=True).click()
    dialog = page.get_by_role("dialog")
    await expect(dialog).to_contain_text("This approves the change")
    return dialog, dialog.get_by_role("button", name="Sync", exact=True)


async def edit_before_the_post(page, releases):
    async def edit(route):
        await releases.patch(values={"message": "unseen"})
        await releases.has("Synced", "False", requests.AWAITING_APPROVAL)
        await route.continue_()

    await page.route("**/web/sync", edit, times=1)


async def test_what_the_dialog_shows_is_released(page, server, users, releases, chart_repository):
    async def supply(text):
        metadata = {"namespace": releases.namespace, "name": "values"}
        obj = {"metadata": metadata, "data": {"values.yaml": f"message: {text}"}}
        await releases.kube.apply(CONFIG_MAP, {"apiVersion": "v1", "kind": "ConfigMap", **obj})

    await releases.publish()
    await supply("first")
    await releases.install(valuesFrom=[{"kind": "ConfigMap", "name": "values"}])
    await releases.annotate(MANUAL)
    await releases.publish(version="0.2.0")
    await releases.has("Synced", "False", requests.AWAITING_APPROVAL)
    chart_repository.publish(releases.package(version="0.3.0"))
    await supply("second")
    address = f"{server.url}/releases/{releases.namespace}/web"
    await sign_in(page, address, await users.token("operator"))
    toasts = page.get_by_role("status", name="Notifications")

    dialog, confirm = await open_dialog(page)
    await expect(dialog).to_contain_text("message: second")
    await expect(dialog).to_contain_text("version: 0.2.0")
    await confirm.click()
    await expect(toasts).to_contain_text("Sync of web succeeded")
    assert await releases.data() == {"message": "second", "version": "0.2.0"}

    back = requests.Request(id="back", operation="rollback", revision="1")
    await releases.annotate({requests.REQUEST: back.text()})
    await expect(page.get_by_role("main")).to_contain_text("after a rollback")
    dialog, confirm = await open_dialog(page)
    await edit_before_the_post(page, releases)
    await confirm.click()
    await expect(toasts).to_contain_text("nothing was done")
    assert await releases.data() == {"message": "first", "version": "0.1.0"}


async def test_without_a_preview_only_the_change_on_show_is_approved(page, server, users, releases):
    await releases.publish()
    await releases.apply(annotations=MANUAL)
    await releases.has("Synced", "False", requests.AWAITING_APPROVAL)
    rules = [rule("get list watch", "helmreleases"), rule("create", "helmreleases/sync")]
    address = f"{server.url}/releases/{releases.namespace}/web"
    await sign_in(page, address, await users.token(rules=rules))
    _, confirm = await open_dialog(page)
    await edit_before_the_post(page, releases)
    await confirm.click()
    await expect(page.get_by_role("status", name="Notifications")).to_contain_text(
        "nothing was done"
    )
    assert releases.history() == []


async def test_the_dialog_says_that_it_overrides_leaders(page, server, users, releases):
    await releases.publish()
    await releases.install(annotations={rollout.FOLLOWS: "staging"})
    await releases.publish(version="0.2.0")
    await rollout.waits(releases, "web", "was not found")
    address = f"{server.url}/releases/{releases.namespace}/web"
    await sign_in(page, address, await users.token("operator"))
    await expect(page.get_by_role("link", name="Follows staging")).to_be_visible()
    dialog, _ = await open_dialog(page)
    warning = dialog.locator(".effect", has_text="staging was not found")
    await expect(warning).to_contain_text("This sync overrides the leaders")

    await page.keyboard.press("Escape")
    await releases.patch(suspend=True)
    await page.get_by_role("main").get_by_role("button", name="Resume").click()
    await expect(dialog.locator(".effect").first).to_contain_text("its leaders to pass demo@0.2.0")
