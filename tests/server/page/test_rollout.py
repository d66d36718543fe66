from datetime import UTC, datetime

from playwright.async_api import expect

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import HELM_RELEASE
from helmrunner.release import holds
from tests.support.browser import report_running, sign_in, unreconciled
from tests.support.rollout import FOLLOWS, VERIFY_FOR
from tests.support.statuses import report

MARKUP = '<img src="x" id="markup">'


async def test_stages_are_live_and_count_down(page, server, users, kube, namespace, neighbour):
    async def create(place, name, version, annotations):
        obj = unreconciled(place, name)
        obj["metadata"]["annotations"] = annotations
        created = await kube.create(HELM_RELEASE, obj)
        await report_running(kube, place, name, version)
        return HelmRelease.parse(created)

    await page.clock.install(time=datetime.now(UTC))
    token = await users.token("operator")
    await sign_in(page, f"{server.url}/rollouts", token)
    await expect(page.locator(".setup")).to_contain_text(FOLLOWS)

    await create(neighbour, "web", "7.7.7", {})
    await create(namespace, "canary", "1.1.0", {VERIFY_FOR: "2h30m"})
    await report(kube, namespace, "canary", Verified=("Unknown", "Verifying", "it may fail"))
    web = await create(namespace, "web", "1.0.0", {FOLLOWS: f"canary,{neighbour}/web"})
    waiting = holds.of_leaders(web, "abc", "demo@1.1.0", MARKUP)
    await report(kube, namespace, "web", Synced=("False", waiting.reason, waiting.message))
    await expect(page.locator(".group > :first-child .status")).to_have_text(
        ["Verifying", "Not visible", "Waiting"]
    )
    await expect(page.locator(".stage").last).to_contain_text("1.0.0 → 1.1.0")
    await expect(page.locator(".stage").last).to_contain_text(MARKUP)
    assert "7.7.7" not in (await server.api(token).call("GET", "/rollouts")).text
    first, second = [await each.bounding_box() for each in await page.locator(".stage").all()]
    assert first["y"] == second["y"]

    asked = []
    page.on("request", lambda request: asked.append(request.url))
    await expect(page.get_by_role("timer")).to_contain_text("2h ")
    await page.clock.set_system_time(datetime.now(UTC).timestamp() + 3600)
    await expect(page.get_by_role("timer")).to_contain_text("1h ")
    assert asked == []

    await page.set_viewport_size({"width": 360, "height": 800})
    assert await page.evaluate("document.documentElement.scrollWidth") <= 360
    await page.get_by_role("link", name=f"{namespace}/canary").click()
    await expect(page.get_by_role("main")).to_contain_text("The upgrade is being verified")
    await page.go_back()
    await page.get_by_role("link", name=f"{namespace}/web").click()
    await page.get_by_role("link", name="See the rollout").click()
    await expect(page.get_by_role("search")).to_contain_text("Only web")

    await users.token("operator", namespace=neighbour)
    await expect(page.locator(".stage").first).to_contain_text("7.7.7")
    await kube.request("DELETE", HELM_RELEASE.path(namespace))
    await expect(page.locator(".empty")).to_contain_text("No rollout matches")


async def test_folded_names_are_drawn_once_they_are_opened(page, server, users, kube, namespace):
    async def follower(name):
        obj = unreconciled(namespace, name)
        obj["metadata"]["annotations"] = {FOLLOWS: "canary"}
        await kube.create(HELM_RELEASE, obj)

    for name in "abcdefg":
        await follower(name)
    await sign_in(page, f"{server.url}/rollouts", await users.token("viewer"))
    folded = page.locator("details li")
    await expect(page.locator("summary")).to_have_text("3 more")
    await expect(folded).to_have_count(0)
    await page.locator("summary").click()
    await expect(folded).to_have_count(3)
    await follower("h")
    await expect(folded).to_have_count(4)
    await expect(folded.last).to_be_visible()
    await kube.request("DELETE", HELM_RELEASE.path(namespace))
