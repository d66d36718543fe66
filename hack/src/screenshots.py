"""Saves each view of the web page in light, in dark and narrow. Started by hack/screenshots."""

import argparse
import asyncio
import sys
import tempfile
from pathlib import Path

import scene
from playwright.async_api import expect

from helmrunner.kube.client import KubeClient
from helmrunner.kube.config import ClusterConfig
from helmrunner.sandbox import programs
from helmrunner.sandbox.cluster import Sandbox
from tests.support import browser
from tests.support.oidc.stand_in import StandIn
from tests.support.server import Server

LOOKS = {"light": ("light", 1360), "dark": ("dark", 1360), "narrow": ("light", 400)}
CHECKOUT, LEDGER = "/releases/shop/checkout", "/releases/payments/ledger"
LONG = f"/releases/{scene.LONG_NAMESPACE}/{scene.LONG_NAME}-europe-west-2"
ALL = "Select all that are shown"
# A name, an address, the labels of what to click, and what shows that the view is complete.
VIEWS = [
    ("fleet", "/", "", ".releases-row"),
    ("no-match", "/?q=nothing", "", ".empty"),
    ("graph", "/graph", "", ".node"),
    ("jump", "/", "Go to a release", "[role=option]"),
    ("shortcuts", "/", "Keyboard shortcuts", "dialog kbd"),
    ("release", CHECKOUT, "", ".tree-row"),
    ("no-chart", "/releases/monitoring/loki", "", ".cause"),
    ("object", f"{CHECKOUT}?object=Deployment/shop/checkout", "", "dialog:has(.event) .code"),
    ("diff", f"{LEDGER}/diff", "", ".code"),
    ("history", f"{CHECKOUT}/history", "", ".code"),
    ("events", f"{CHECKOUT}/events", "", ".event"),
    ("logs", f"{CHECKOUT}/logs", "", ".log-line.error"),
    ("values", f"{CHECKOUT}/values?defaults=true", "", ".values"),
    ("values-diff", f"{CHECKOUT}/values?from=1", "", ".values"),
    ("sync", LEDGER, "Sync", "dialog .code"),
    ("rollback", CHECKOUT, "Roll back", "dialog .code"),
    ("terminate", "/releases/shop/search", "Terminate", ".consequences"),
    ("suspended", "/releases/platform/external-dns", "Resume", "dialog .empty"),
    ("delete", LEDGER, "Delete", ".consequences"),
    ("selection", "/?namespace=shop", ALL, ".releases-row"),
    ("sync-many", "/", f"{ALL}, Sync", "dialog button.primary:enabled"),
    ("not-found", "/releases/shop/nothing", "", ".empty"),
    ("no-rollouts", "/rollouts", "", ".setup"),
]
# These come last, so that their many releases stay out of the other views.
ROLLOUT_VIEWS = [
    ("rollouts", "/rollouts", "", ".group.stopped"),
    ("verifying", "/releases/staging/billing", "", ".countdown"),
    ("follower", "/releases/production/billing", "", ".countdown"),
    ("override", "/releases/production/billing", "Sync", "dialog .code"),
]
LARGE_VIEWS = [
    ("large-fleet", "/", "", "main:has(.notice) .releases-row"),
    ("large-graph", "/graph", "", ".node"),
    ("large-suspend", "/?q=redis", f"{ALL}, Suspend", "dialog button.primary:enabled"),
    ("sources", "/sources", "", ".source"),
    ("long-fleet", "/?q=customer", "", "main:has(.notice) .releases-row"),
    ("long-graph", f"/graph?namespace={scene.LONG_NAMESPACE}", "", ".node"),
    ("long-jump", "/", "Go to a release", "[role=option]"),
    ("long-release", LONG, "", ".tree-row"),
    ("long-history", f"{LONG}/history", "", ".empty"),
    ("long-events", f"{LONG}/events", "", ".event"),
    ("long-logs", f"{LONG}/logs", "", ".log"),
    ("long-values", f"{LONG}/values", "", ".values"),
    ("long-delete", LONG, "Delete", ".consequences"),
]


async def save(page, folder, name):
    for look, (scheme, width) in reversed(LOOKS.items()):
        await page.emulate_media(color_scheme=scheme)
        await page.set_viewport_size({"width": width, "height": 850})
        await page.screenshot(path=folder / f"{name}-{look}.png")
        if await page.evaluate("document.documentElement.scrollWidth > innerWidth"):
            print(f"{name}: the page is wider than {width} px", file=sys.stderr)


async def visit(page, server, folder, views):
    for name, path, labels, complete in views:
        await page.goto(server.url + path)
        for label in filter(None, labels.split(", ")):
            role = "checkbox" if label == ALL else "button"
            await page.get_by_role(role, name=label, exact=True).last.click()
            await page.mouse.move(0, 0)
        try:
            await expect(page.locator(complete).first).to_be_visible(timeout=30_000)
        except AssertionError:
            print(f"{name}: {complete} did not appear", file=sys.stderr)
        await save(page, folder, name)


async def tour(page, server, sandbox, kube, folder):
    await page.goto(server.url)
    await expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    await save(page, folder, "sign-in")
    await page.goto(server.link())
    await expect(page.get_by_role("status", name="Live")).to_be_visible()
    await visit(page, server, folder, VIEWS)
    await scene.build_rollouts(kube)
    await visit(page, server, folder, ROLLOUT_VIEWS)
    await scene.build_long_names(kube)
    await sandbox.stop(programs.CONTROLLER)
    await scene.copy_releases(kube, 1000)
    await visit(page, server, folder, LARGE_VIEWS)
    await page.goto(server.url)
    await expect(page.locator(".releases-row").first).to_be_visible()
    await asyncio.to_thread(server.stop)
    await expect(page.locator(".banner")).to_be_visible()
    await save(page, folder, "disconnected")


async def main(folder, scratch):
    chromium, problems = browser.find_chromium() or sys.exit("chromium is not on PATH"), []
    scene.package_charts(scratch / "charts")
    async with Sandbox.temporary(charts=scratch / "charts") as sandbox:
        provider = StandIn()
        server = Server(*provider.flags(scratch), directory=scratch, kubeconfig=sandbox.kubeconfig)
        try:
            async with KubeClient(ClusterConfig.load(sandbox.kubeconfig)) as kube:
                await scene.build(kube)
                await asyncio.to_thread(server.wait_until_ready)
                async with browser.open_page(chromium, problems) as page:
                    await tour(page, server, sandbox, kube, folder)
        finally:
            server.stop()
            provider.stop()
            for problem in problems:
                print(problem, file=sys.stderr)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("hack/screenshots", description=__doc__.partition(" Sta")[0])
    parser.add_argument("folder", type=Path)
    with tempfile.TemporaryDirectory() as temporary:
        asyncio.run(main(parser.parse_args().folder, Path(temporary)))
