from playwright.async_api import expect

from helmrunner.api.resources import HELM_RELEASE
from tests.support.browser import sign_in
from tests.support.reported_sources import chart_of, create, failed, fetched, source, user_of

MARKUP = '<img src="x" id="markup">'


async def test_a_failing_source_is_shown_once_and_can_be_fetched(
    page, server, users, releases, chart_repository, kube, namespace
):
    await releases.publish()
    await releases.install()
    git = source("GitRepository", "fleet", failed(f"no branch {MARKUP}"), namespace=namespace)
    paused = source("Bucket", "paused", fetched(), namespace=namespace, suspend=True)
    blocked = [user_of(git, f"app-{number}", blocked=True) for number in range(3)]
    others = [user_of(paused, name) for name in ("files", "forms")]
    generated = [chart_of(each, failed("no artifact", "NoSourceArtifact")) for each in blocked[:1]]
    generated += [
        chart_of(each, failed("no Chart.yaml", "InvalidChartReference")) for each in others
    ]
    await create(kube, git, paused, *blocked, *others, *generated)
    await sign_in(page, server.url, await users.token("operator"))
    banner = page.get_by_role("region", name="Failing sources")
    names, search = page.locator(".source-name"), page.get_by_role("searchbox")

    await expect(banner.locator(".notice")).to_have_count(1)
    await expect(banner).to_contain_text(f"No branch {MARKUP}")
    await expect(banner).to_contain_text("3 releases cannot get their charts")
    await search.fill("files")
    await expect(banner).to_be_hidden()
    await search.fill("")
    await banner.get_by_role("link", name="Its releases").click()
    await expect(page.locator(".releases-row")).to_have_count(3)
    await banner.get_by_role("link", name="fleet").click()
    await expect(names).to_have_text(["fleet"])
    await expect(page.locator(".source-user")).to_have_text(["app-0", "app-1", "app-2"])
    await expect(page.locator("#markup")).to_have_count(0)

    await page.get_by_role("link", name="Clear").click()
    await expect(names).to_have_text(["fleet", "paused", "charts"])
    alike = f"The charts of {namespace}/files, {namespace}/forms fail: no Chart.yaml"
    await expect(page.locator(".source-trouble li")).to_have_text([alike])
    await expect(page.get_by_role("button", name="Bucket paused")).to_be_disabled()
    await page.set_viewport_size({"width": 400, "height": 800})
    assert await page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    await search.fill("web")
    await expect(names).to_have_text(["charts"])
    fetch = page.get_by_role("button", name="Fetch now")
    chart_repository.publish(releases.package(name="other"))
    await fetch.click()
    await expect(page.locator(".toast")).to_contain_text("charts was updatedNew revision")
    (chart_repository.directory / "index.yaml").unlink()
    await fetch.click()
    await expect(page.locator(".toast").last).to_contain_text("charts could not be fetched")
    await expect(page.locator(".source")).to_contain_text("1 release still runs on the last")
    await page.locator(".source-user").click()
    await expect(page.get_by_role("heading", name="web", exact=True)).to_be_visible()
    await kube.request("DELETE", HELM_RELEASE.path(namespace))
