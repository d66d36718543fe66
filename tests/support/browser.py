"""Real Chromium, found on PATH and kept on loopback."""

import contextlib
import os
import re
import shutil

import pytest
from axe_playwright_python.base import AXE_SCRIPT
from playwright.async_api import async_playwright, expect

from helmrunner.api.resources import HELM_RELEASE
from tests.support.controller import DEDICATED

_NAMES = ("chromium", "chromium-browser", "google-chrome")
_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-first-run",
    "--no-proxy-server",
]
PATIENCE_MS = 20_000
_RUN_AXE = "axe.run({resultTypes: ['violations'], preload: false}).then((all) => all.violations)"
_SKIPPED = "a test of the web page needs"


def find_chromium():
    return next(filter(None, map(shutil.which, _NAMES)), None)


@contextlib.asynccontextmanager
async def open_page(chromium, problems, **options):
    """A page whose script errors and policy violations are added to `problems`."""

    def on_console(message):
        # Chromium itself reports each refusal of the API, and each request while a server is down.
        is_api = "/api/v1/" in message.location["url"] and "Failed to load" in message.text
        is_handled = is_api or "ERR_CONNECTION_REFUSED" in message.text
        if message.type in ("error", "warning") and not is_handled:
            problems.append(message.text)

    expect.set_options(timeout=PATIENCE_MS)
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium, args=_FLAGS)
        try:
            size = {"viewport": {"width": 1360, "height": 850}, "reduced_motion": "reduce"}
            page = await browser.new_page(**size | options)
            page.set_default_timeout(PATIENCE_MS)
            page.on("console", on_console)
            page.on("pageerror", lambda error: problems.append(error.stack or error.message))
            yield page
        finally:
            await browser.close()


async def sign_in(page, url, token):
    await page.goto(url)
    await page.get_by_label("Bearer token").fill(token)
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("status", name="Live")).to_be_visible()


def unreconciled(namespace, name, *, labels=None, needs=(), **spec):
    """A HelmRelease that no controller looks at, so that a test can write its status."""
    labels = {DEDICATED: "nobody"} | (labels or {})
    chart = {"spec": {"chart": "demo", "sourceRef": {"kind": "HelmRepository", "name": "none"}}}
    depends_on = [{"name": other} for other in needs]
    return {
        "apiVersion": HELM_RELEASE.api_version,
        "kind": HELM_RELEASE.kind,
        "metadata": {"namespace": namespace, "name": name, "labels": labels},
        "spec": {"interval": "1h", "chart": chart, "dependsOn": depends_on} | spec,
    }


async def report_running(kube, namespace, name, version):
    """Gives such a release the history of one that runs this version of the chart `demo`."""
    snapshot = dict.fromkeys(["name", "namespace", "digest", "configDigest"], "x")
    snapshot |= dict.fromkeys(["firstDeployed", "lastDeployed"], "2026-01-01T00:00:00Z")
    snapshot |= {"version": 1, "status": "deployed", "chartName": "demo", "chartVersion": version}
    patch = {"status": {"history": [snapshot]}}
    await kube.patch(HELM_RELEASE, namespace, name, patch, subresource="status")


async def serious_findings(page):
    """What axe-core rates as serious or critical in the page as it is, in light and in dark."""
    if not await page.evaluate("'axe' in window"):
        await page.evaluate(AXE_SCRIPT)
    found = []
    for scheme in ("dark", "light"):
        await page.emulate_media(color_scheme=scheme)
        result = await page.evaluate(_RUN_AXE)
        found += [
            f"{scheme}: {rule['id']} at {node['target']}: {node['failureSummary']}"
            for rule in result
            for node in rule["nodes"]
            if node["impact"] in ("serious", "critical")
        ]
    return found


def required(path, package):
    """The path of a program that was looked for. Without one, the test is skipped or fails."""
    if path:
        return path
    if os.environ.get("HELMRUNNER_REQUIRE_BROWSER"):
        pytest.fail(f"{_SKIPPED} {package} on PATH", pytrace=False)
    return pytest.skip(f"{_SKIPPED} {package} on PATH")


@pytest.fixture(scope="session")
def chromium():
    return required(find_chromium(), "chromium")


@pytest.fixture
async def page(chromium):
    """Fails the test on any script error, console error or breach of the content policy."""
    problems = []
    async with open_page(chromium, problems) as opened:
        yield opened
    assert problems == []


def pytest_terminal_summary(terminalreporter):
    reasons = " ".join(str(each.longrepr) for each in terminalreporter.stats.get("skipped", []))
    if missing := re.findall(rf"{_SKIPPED} (\S+)", reasons):
        programs = ", ".join(sorted(set(missing)))
        notice = f"THE WEB PAGE WAS NOT FULLY TESTED: {len(missing)} tests need {programs} on PATH"
        terminalreporter.write_sep("!", notice, yellow=True, bold=True)
