import asyncio
import itertools
import re

import pytest
from playwright.async_api import expect

from helmrunner.api.resources import HELM_RELEASE, RELEASE_PROJECT
from tests.support.browser import sign_in, unreconciled

MARKUP = '<img src="x" id="markup"><b>no chart</b>'


@pytest.fixture
async def listed(kube, namespace):
    """Creates releases in the test's namespace, and takes them away before the next test."""
    turns = asyncio.Semaphore(8)

    async def create(name, **options):
        async with turns:
            await kube.create(HELM_RELEASE, unreconciled(namespace, name, **options))

    async def report(name, status, reason, message=""):
        ready = {"type": "Ready", "status": status, "reason": reason, "message": message}
        ready |= {"observedGeneration": 1, "lastTransitionTime": "2026-01-01T00:00:00Z"}
        patch = {"status": {"observedGeneration": 1, "conditions": [ready]}}
        await kube.patch(HELM_RELEASE, namespace, name, patch, subresource="status")

    yield create, report
    await kube.request("DELETE", HELM_RELEASE.path(namespace))


@pytest.fixture
async def project(kube, namespace):
    spec = {"namespaces": {"names": [namespace]}, "sources": ["*"]}
    kind = {"apiVersion": RELEASE_PROJECT.api_version, "kind": RELEASE_PROJECT.kind}
    await kube.create(RELEASE_PROJECT, kind | {"metadata": {"name": namespace}, "spec": spec})
    yield namespace
    await kube.delete(RELEASE_PROJECT, "", namespace)


async def test_a_thousand_releases(page, server, users, kube, namespace, listed, project):
    create, report = listed
    await asyncio.gather(*(create(f"app-{number}") for number in range(997)))
    await create("billing", labels={"team": "money"})
    await create("paused", suspend=True)
    await create("zebra")
    await report("billing", "True", "InstallSucceeded")
    await report("zebra", "False", "InstallFailed", MARKUP)
    await sign_in(page, server.url, await users.token("viewer"))
    rows, names = page.locator(".releases-row"), page.locator(".releases-row a")
    search, tiles = page.get_by_role("searchbox"), page.locator(".tile strong")

    await expect(tiles).to_have_text(["1,000", "1", "997", "0", "1", "1"])
    await expect(names.first).to_have_text("zebra")
    await expect(rows.first).to_contain_text(MARKUP)
    await expect(page.locator("#markup")).to_have_count(0)
    assert (await names.all_inner_texts())[1:12] == [f"app-{number}" for number in range(11)]
    assert await rows.count() < 40

    # A new failure rises to the top, and the row that has the focus keeps it.
    await page.keyboard.press("j")
    await page.keyboard.press("j")
    await report("app-500", "False", "UpgradeFailed", "the disk is full")
    await expect(names.first).to_have_text("app-500")
    await expect(names.nth(2)).to_be_focused()
    await expect(names.nth(2)).to_have_text("app-0")

    # A first install that waits for approval is not ready, but has not failed either.
    await report("app-1", "False", "AwaitingApproval")
    await expect(tiles.nth(2)).to_have_text("996")
    await search.fill("waiting")
    await expect(rows).to_contain_text(["Waiting"])
    await expect(names).to_have_text(["app-1"])
    await search.fill("")
    await expect(tiles.nth(1)).to_have_text("2")

    await names.first.focus()
    await page.keyboard.press("End")
    await expect(names.last).to_have_text("billing")
    await expect(names.last).to_be_in_viewport()
    await page.mouse.wheel(0, -20_000)
    await expect(page.get_by_role("link", name="app-620", exact=True)).to_be_in_viewport()
    assert await rows.count() < 40
    await page.get_by_role("link", name="app-620", exact=True).click()
    await expect(page.get_by_role("heading", level=1)).to_have_text("app-620")
    await page.go_back()
    await expect(page.get_by_role("link", name="app-620", exact=True)).to_be_in_viewport()

    await page.keyboard.press("/")
    await page.keyboard.type("disk FULL")
    await expect(names).to_have_text(["app-500"])
    await search.fill("team=money")
    await expect(names).to_have_text(["billing"])
    await search.fill("no such thing")
    await page.get_by_role("link", name="Clear the filters").click()
    await expect(search).to_have_value("")

    await page.get_by_role("link", name=re.compile("^Failing")).click()
    await page.get_by_label("Project").select_option(project)
    await page.get_by_label("Namespace").select_option(namespace)
    await page.get_by_role("button", name="Release", exact=True).click()
    await page.get_by_role("button", name="Release", exact=True).click()
    await page.reload()
    await expect(names).to_have_text(["zebra", "app-500"])
    await expect(page.get_by_label("Project")).to_have_value(project)
    await kube.delete(HELM_RELEASE, namespace, "zebra")
    await expect(names).to_have_text(["app-500"])
    await page.goto(f"{server.url}/?project=another")
    await expect(page.get_by_role("heading", name="No release matches")).to_be_visible()

    await page.keyboard.press("Control+k")
    await page.keyboard.type("app-99")
    await page.keyboard.press("ArrowDown")
    await page.keyboard.press("Enter")
    await expect(page).to_have_url(f"{server.url}/releases/{namespace}/app-990")


async def test_the_dependency_graph(page, server, users, namespace, listed):
    create, report = listed
    needs = {
        "database": [],
        "backend": ["database", "absent"],
        "frontend": ["backend", "database"],
        "chicken": ["egg"],
        "egg": ["chicken"],
        "alone": [],
    }
    for name, others in needs.items():
        await create(name, needs=others)
    await report("database", "True", "InstallSucceeded")
    await sign_in(page, server.url, await users.token("viewer"))
    await page.keyboard.press("g")

    def node(name):
        return page.locator(f'.node[data-key="{namespace}/{name}"]')

    await expect(page.locator(".node")).to_have_count(6)
    await expect(node("absent")).to_contain_text("Not found")
    await expect(page.get_by_text("closes a cycle")).to_be_visible()
    await expect(page.locator(".graph .edge")).to_have_count(6)
    boxes = [await node(name).bounding_box() for name in ("database", "backend", "frontend")]
    assert all(a["x"] + a["width"] < b["x"] for a, b in itertools.pairwise(boxes))
    await expect(page.locator(".graph .edge.blocking")).to_have_count(0)
    for name, other in {"backend": "absent", "chicken": "egg", "egg": "chicken"}.items():
        message = f"dependency '{namespace}/{other}' is not ready"
        await report(name, "False", "DependencyNotReady", message)
    await expect(page.locator(".graph .edge.blocking")).to_have_count(3)
    await expect(node("absent")).to_contain_text("Blocks")
    await expect(page.get_by_text("Its releases wait for each other")).to_be_visible()
    await report("backend", "True", "InstallSucceeded")
    await expect(page.locator(".graph .edge.blocking")).to_have_count(2)

    await node("database").hover()
    await expect(page.locator(".node:not(.dimmed) strong")).to_have_text(
        ["database", "backend", "frontend"]
    )
    await page.get_by_role("searchbox").fill("egg")
    await expect(page.locator(".node")).to_have_count(2)
    await page.get_by_role("searchbox").fill("alone")
    await expect(page.get_by_role("heading", name="No dependencies")).to_be_visible()
    await page.get_by_role("searchbox").fill("frontend")
    await node("backend").click()
    await expect(page.locator("section", has_text="Needed by")).to_contain_text("frontend")

    await page.keyboard.press("?")
    await expect(page.get_by_role("dialog", name="Keyboard shortcuts")).to_be_visible()
    await page.keyboard.press("Escape")
    await expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")
    await page.get_by_role("button", name="Theme: system").click()
    await page.reload()
    await expect(page.locator("body")).to_have_css("background-color", "rgb(12, 15, 21)")
