import json

from playwright.async_api import expect

from helmrunner.api.resources import HELM_RELEASE, HELM_REPOSITORY
from helmrunner.release.chart.outdated import ANNOTATION
from tests.support import http_server
from tests.support.browser import report_running, sign_in, unreconciled

MARKUP = '<img src="x" id="markup">'
FOUND = {
    "billing": {"behind": "major", "patch": "1.0.4", "minor": "1.7.0", "major": "2.1.0"},
    "cache": {"behind": "patch", "patch": "1.0.1", "running": "1.0.0+1", "allowed": "1.0.0"},
    "legacy": {"behind": "none", "deprecated": True, "note": "its files are older"},
    "nightly": {"note": f"it follows the branch '{MARKUP}'"},
    # Its upgrade has failed, so the newest version is the one that its row shows.
    "upgraded": {"behind": "major", "major": "1.0.0", "running": "0.9.0"},
    "web": None,
}


async def test_the_list_shows_filters_and_checks_versions(page, server, users, kube, namespace):
    for name, found in FOUND.items():
        obj = unreconciled(namespace, name, suspend=True)
        if found:
            text = json.dumps(found | {"chartVersion": "1.0.0"})
            obj["metadata"]["annotations"] = {ANNOTATION: text}
        await kube.create(HELM_RELEASE, obj)
        await report_running(kube, namespace, name, "1.0.0")
    await sign_in(page, server.url, await users.token("viewer"))
    names, tags = page.locator(".releases-row a"), page.locator(".newer:visible")
    choice, check = (
        page.get_by_label("Chart versions"),
        page.get_by_role("button", name="Check now"),
    )

    newer = ["New major version 2.1.0", "New patch version 1.0.1"]
    await expect(tags).to_have_text([*newer, "Deprecated", "Unchecked"])
    await expect(tags.nth(1)).to_have_attribute("title", "Newest patch 1.0.1")
    await expect(page.locator(".releases-row", has_text="legacy")).to_contain_text("are older")
    for wanted, expected in (
        ("outdated", ["billing", "cache", "upgraded"]),
        ("major", ["billing", "upgraded"]),
        ("deprecated", ["legacy"]),
        ("unknown", ["nightly"]),
    ):
        await choice.select_option(wanted)
        await expect(names).to_have_text(expected)
    await page.reload()
    await expect(page.locator(".releases-row")).to_contain_text(MARKUP)
    await expect(page.locator("#markup")).to_have_count(0)

    await choice.select_option("")
    await page.set_viewport_size({"width": 390, "height": 800})
    await expect(tags).to_have_count(4)
    tag, state = [await each.first.bounding_box() for each in (tags, page.locator(".state"))]
    assert tag["x"] + tag["width"] <= state["x"]
    await check.click()
    await expect(page.locator(".toast")).to_contain_text("6 checks failed: HelmRepository")
    await expect(tags).to_have_text(["Check failed"] * 6)
    async with http_server.serve() as http:
        http.publish("demo", "1.2.0")
        metadata = unreconciled(namespace, "none")["metadata"]
        kind = {"apiVersion": HELM_REPOSITORY.api_version, "kind": HELM_REPOSITORY.kind}
        await kube.create(HELM_REPOSITORY, kind | {"metadata": metadata, "spec": {"url": http.url}})
        await check.click()
        await expect(tags).to_have_text(["New minor version 1.2.0"] * 6)
        assert len(http.requests) == 1
    # What was asked for outlasts a change that leaves the version alone.
    await kube.patch(HELM_RELEASE, namespace, "web", {"spec": {"suspend": False}})
    await expect(page.locator(".releases-row", has_text="web")).to_contain_text("Progressing")
    await expect(tags).to_have_text(["New minor version 1.2.0"] * 6)
    await kube.request("DELETE", HELM_RELEASE.path(namespace))
