import re

import pytest
from playwright.async_api import expect

from helmrunner.api.resources import CONFIG_MAP, POD, RELEASE_PROJECT, SECRET
from helmrunner.sandbox import outcomes
from tests.support import charts
from tests.support.browser import sign_in
from tests.support.server import RBAC

pytestmark = pytest.mark.simulated_node

MARKUP = "<img src=x id=markup>"
PASSWORD = "correct-horse-battery"
TEMPLATES = {
    "configmap.yaml": charts.CONFIG_MAP + "  password: {{ .Values.password }}\n",
    "deployment.yaml": charts.DEPLOYMENT,
    # The names of roles may hold almost anything.
    "role.yaml": f"apiVersion: {RBAC}/v1\nkind: Role\nmetadata:\n  name: {MARKUP}",
}


async def test_a_viewer_finds_out_why_a_release_fails(page, server, users, releases, kube):
    namespace = releases.namespace
    secret = {"metadata": {"namespace": namespace, "name": "values"}}
    await kube.create(SECRET, secret | {"stringData": {"values.yaml": f"password: {PASSWORD}"}})
    await releases.publish(TEMPLATES)
    await releases.install(valuesFrom=[{"kind": "Secret", "name": "values"}])
    await sign_in(page, f"{server.url}/releases/{namespace}/web", await users.token("viewer"))
    cause, rows = page.get_by_role("region", name="Cause"), page.locator(".tree-row")
    await expect(rows).to_have_count(5)
    await expect(rows.filter(has_text=MARKUP)).to_contain_text("Synced")
    await expect(cause).to_have_count(0)

    # The page follows the release into its failure.
    bad = {"outcome": "no-image", "image": "example.invalid/app:typo", "message": MARKUP}
    await releases.patch(values=bad, timeout="6s")
    await expect(cause).to_contain_text("Upgrade failed")
    await expect(cause).to_contain_text("cannot pull image example.invalid/app:typo")
    await expect(rows.first).to_contain_text("Deployment")
    await expect(page.locator('.tree-row[aria-level="3"]', has_text="Degraded")).to_have_count(1)
    await page.get_by_label("Only what needs attention").check()
    await expect(rows.filter(has_text="ConfigMap")).to_have_count(0)
    await page.get_by_label("Only what needs attention").uncheck()

    for name in ("Sync", "Roll back", "Suspend", "Delete"):
        await expect(page.get_by_role("button", name=name, exact=True)).to_be_disabled()
    await page.keyboard.press("s")
    await expect(page.get_by_text("You may not sync this release")).to_be_visible()
    drawer = page.get_by_role("dialog")
    await expect(drawer).to_have_count(0)

    await cause.get_by_role("link", name=re.compile("^Pod ")).click()
    await expect(drawer.get_by_role("list", name="Events")).to_contain_text("Failed to pull image")
    await expect(drawer.get_by_role("button", name="Delete Pod")).to_be_disabled()
    await page.keyboard.press("Escape")
    await rows.filter(has_text="ConfigMap").click()
    await page.reload()
    await expect(drawer.get_by_role("table")).to_contain_text(MARKUP)
    await expect(drawer.get_by_role("table")).to_contain_text("password: <secret>")
    await page.keyboard.press("Escape")
    await expect(page).to_have_url(f"{server.url}/releases/{namespace}/web")

    await page.keyboard.press("3")
    await expect(page.get_by_role("list", name="Revisions").get_by_role("listitem")).to_have_text(
        [re.compile("Revision 2Failed"), re.compile("Revision 1Deployed")]
    )
    image = page.get_by_role("row").filter(has_text="image:")
    await expect(image.locator(".text.removed")).to_contain_text("app:1")
    await expect(image.locator(".text.added mark")).to_have_text("typo")
    await page.get_by_label("From", exact=True).select_option("2")
    await expect(page.get_by_role("heading", name="No differences")).to_be_visible()

    await page.keyboard.press("Escape")
    await page.get_by_role("link", name="Events", exact=True).click()
    events = page.get_by_role("list", name="Events")
    await expect(events).to_contain_text("InstallSucceeded")
    await page.get_by_label("Only warnings").check()
    await expect(events).to_contain_text("UpgradeFailed")
    await expect(events).not_to_contain_text("InstallSucceeded")

    pods = await kube.list(POD, namespace)
    running = next(pod["metadata"]["name"] for pod in pods if pod["status"]["phase"] == "Running")

    async def write_log(*lines):
        patch = {"metadata": {"annotations": {outcomes.LOG: "\n".join(lines)}}}
        await kube.patch(POD, namespace, running, patch)

    await write_log(MARKUP)
    await page.keyboard.press("5")
    lines = page.locator(".log-line:not(.note) > :last-child")
    await expect(lines).to_have_text([MARKUP])
    await write_log(MARKUP, f"\x1b[31mERROR\x1b[0m {PASSWORD} was refused")
    await expect(lines).to_have_text([MARKUP, "ERROR <secret> was refused"])
    await expect(page.locator("#markup")).to_have_count(0)
    await page.get_by_label("Filter lines").fill("REFUSED")
    await expect(page.get_by_role("log").locator("mark")).to_have_text(["refused"])
    await write_log("", "", *(f"line {number}" for number in range(6000)))
    await page.get_by_label("Filter lines").fill("")
    await expect(lines.last).to_have_text("line 5999")
    await expect(lines.last).to_be_in_viewport()
    assert await page.locator(".log-line").count() == 5000


async def test_the_diff_shows_drift_and_what_the_project_forbids(
    page, server, users, releases, kube
):
    namespace = releases.namespace
    await releases.publish()
    await releases.install(version="0.1.0")
    await kube.patch(CONFIG_MAP, namespace, "web", {"data": {"message": "edited by hand"}})
    await sign_in(
        page, f"{server.url}/releases/{namespace}/web/diff", await users.token("operator")
    )
    changed = page.get_by_role("row").filter(has_text="message:")
    await expect(changed.locator("mark")).to_have_text(["edited by hand", "hello"])
    await expect(changed).to_have_count(1)
    await page.get_by_role("button", name="Unified").click()
    await expect(changed).to_have_count(2)

    await releases.publish(version="0.2.0")
    revision = page.get_by_label("Another chart version")
    await revision.fill("0.2.0")
    await revision.press("Enter")
    await expect(page.locator(".text.added").last).to_contain_text("0.2.0")
    await revision.fill("9.9.9")
    await revision.press("Enter")
    await expect(page.locator(".notice", has_text="Could not be compared")).to_contain_text("9.9.9")
    await expect(page.get_by_text("No differences")).to_have_count(0)

    spec = {"namespaces": {"names": [namespace]}, "sources": ["*"]}
    spec["deniedKinds"] = [{"kind": "ConfigMap"}]
    kind = {"apiVersion": RELEASE_PROJECT.api_version, "kind": RELEASE_PROJECT.kind}
    await kube.create(RELEASE_PROJECT, kind | {"metadata": {"name": namespace}, "spec": spec})
    try:
        await page.goto(f"{server.url}/releases/{namespace}/web/diff")
        violation = page.locator(".notice", has_text="Not allowed by the project")
        await expect(violation).to_contain_text("spec.deniedKinds")
        await expect(page.locator(".facts")).to_contain_text(f"Project{namespace}")
    finally:
        await kube.delete(RELEASE_PROJECT, "", namespace)
