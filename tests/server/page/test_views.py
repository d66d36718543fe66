"""The main views, in Firefox and under axe-core."""

import asyncio

import pytest
from marionette_driver.keys import Keys
from playwright.async_api import expect

from helmrunner.api.resources import CONFIG_MAP, HELM_RELEASE
from helmrunner.sandbox import outcomes
from tests.support import browser, charts
from tests.support.firefox import find_firefox, open_firefox
from tests.support.rollout import FOLLOWS

pytestmark = pytest.mark.simulated_node

WEB = "/releases/{namespace}/web"
LOG = f"annotations:\n        {outcomes.LOG}: level=error starting\n"
TEMPLATES = {
    "configmap.yaml": charts.CONFIG_MAP,
    "deployment.yaml": charts.DEPLOYMENT.replace("annotations:\n", LOG),
}
PALE_TEXT = """() => {
    const text = Object.assign(document.createElement('p'), { textContent: 'pale' });
    document.querySelector('dialog[open] .dialog-body').appendChild(text).style.color = '#ddd';
}"""
# An address, a button to press there, and the element and text that show the view to be complete.
VIEWS = [
    ("/", "", ".releases-row", "lost"),
    ("", "Go to a release", "[role=option]", "web"),
    ("/graph", "", ".node", "follower"),
    ("/rollouts", "", ".stage", "follower"),
    ("/sources", "", "main", "charts"),
    (f"{WEB}/diff", "", ".code", "edited by hand"),
    (f"{WEB}/history", "", ".code", "second"),
    (f"{WEB}/events", "", ".event", "UpgradeSucceeded"),
    (f"{WEB}/logs", "", ".log-line", "starting"),
    (f"{WEB}/values", "", "main", "second"),
    (WEB, "", ".tree-row", "Pod"),
    ("", "Sync", "dialog .code", "edited by hand"),
    (WEB, "Delete", "dialog li", "Deployment"),
    ("/releases/{namespace}/lost", "", ".cause", "not"),
]


@pytest.fixture
async def token(releases, users, kube, namespace):
    """An administrator's, who has a drifted release, its follower and one without a source."""
    await releases.publish(TEMPLATES)
    await releases.apply("lost", source="nowhere")
    await releases.install()
    await releases.patch(values={"message": "second"})
    follower = browser.unreconciled(namespace, "follower", needs=["web"])
    follower["metadata"]["annotations"] = {FOLLOWS: "web"}
    await kube.create(HELM_RELEASE, follower)
    await releases.ready(revision=2)
    await kube.patch(CONFIG_MAP, namespace, "web", {"data": {"message": "edited by hand"}})
    return await users.token("admin")


@pytest.fixture
def firefox(tmp_path):
    with open_firefox(browser.required(find_firefox(), "firefox-esr"), tmp_path) as opened:
        yield opened
    assert opened.script_errors == []


async def test_axe_finds_nothing_serious_in_light_or_dark(page, server, token, namespace):
    await page.goto(server.url)
    await expect(page.get_by_label("Bearer token")).to_be_visible()
    found = {"signing in": await browser.serious_findings(page)}
    await browser.sign_in(page, server.url, token)
    for path, button, selector, text in VIEWS:
        if path:
            await page.goto(server.url + path.format(namespace=namespace))
        if button:
            await page.get_by_role("button", name=button, exact=True).click()
        await expect(page.locator(selector, has_text=text).first).to_be_visible()
        found[f"{path} {button}"] = await browser.serious_findings(page)
    await page.goto(server.url)
    await page.get_by_label("Select all that are shown").check()
    await page.get_by_label("Selection", exact=True).get_by_role("button", name="Sync").click()
    await expect(page.locator("dialog button.primary")).to_be_enabled()
    found["many at once"] = await browser.serious_findings(page)
    assert {view: findings for view, findings in found.items() if findings} == {}

    await page.evaluate(PALE_TEXT)
    assert [each[:21] for each in await browser.serious_findings(page)] == ["light: color-contrast"]


async def test_the_views_work_in_firefox(firefox, server, token, releases):
    def look_around():
        firefox.marionette.navigate(server.url)
        firefox.find("input").send_keys(token, Keys.ENTER)
        firefox.find(".connection", "Live")
        # Firefox holds a request back while another window streams from the same address.
        second = firefox.marionette.open(type="window")["handle"]
        firefox.marionette.switch_to_window(second)
        firefox.marionette.navigate(server.url)
        firefox.find(".connection", "Live")
        for path, button, selector, text in VIEWS:
            if path:
                firefox.marionette.navigate(server.url + path.format(namespace=releases.namespace))
            if button:
                firefox.press(button)
            firefox.find(selector, text)

        # An action, whose outcome arrives through a stream.
        firefox.marionette.navigate(f"{server.url}/?q=web")
        firefox.find(".releases-row", "web")
        firefox.find(".search input").send_keys(Keys.ENTER)
        firefox.find("h1", "web")
        firefox.press("Sync")
        firefox.find("dialog .code", "edited by hand")
        firefox.find("dialog button.primary:enabled", "Sync").click()
        firefox.find(".toast", "Sync of web succeeded")
        firefox.press("Sign out")
        for window in firefox.marionette.window_handles:
            firefox.marionette.switch_to_window(window)
            firefox.find("label", "Bearer token")

    await asyncio.to_thread(look_around)
    assert (await releases.data())["message"] == "second"
