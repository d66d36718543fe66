"""Suspending, resuming and syncing the releases that are selected in the list."""

import asyncio

from playwright.async_api import expect

from helmrunner.api.resources import HELM_RELEASE
from helmrunner.release import requests
from tests.support import charts, rollout
from tests.support.browser import sign_in, unreconciled
from tests.support.origins import MANUAL
from tests.support.server import rule

# The API server refuses the value only when Helm writes it, so no preview can fail on it.
HOOK = """\
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-{{ .Values.hook | default "hook" }}
  annotations: {helm.sh/hook: pre-upgrade}
"""
CLAIM = """\
{{ if .Values.claim }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: {{ .Release.Name }}}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
{{ end }}
"""


class Bulk:
    def __init__(self, page, namespace):
        self.page, self.namespace = page, namespace
        self.bar = page.get_by_role("region", name="Selection")
        self.dialog = page.get_by_role("dialog")
        self.all = page.get_by_label("Select all that are shown")

    def box(self, name):
        return self.page.get_by_label(f"Select {self.namespace}/{name}", exact=True)

    def row(self, name):
        return self.dialog.get_by_role("listitem", name=f"{self.namespace}/{name}", exact=True)

    async def open(self, verb):
        await self.bar.get_by_role("button", name=verb).click()

    async def press(self, name):
        await self.dialog.locator("footer").get_by_role("button", name=name, exact=True).click()

    async def expect_totals(self, *totals):
        await expect(self.dialog.locator(".bulk-totals .tag")).to_have_text(list(totals))


async def test_a_sync_of_many_has_one_preview_and_each_outcome(page, server, users, releases):
    names = ["breaks", "changes", "data", "follower", "good", "idle", "theirs"]
    templates = {"a.yaml": charts.CONFIG_MAP, "b.yaml": HOOK, "c.yaml": CLAIM}
    await releases.publish(templates)
    no_wait = {"install": {"disableWait": True}}
    await asyncio.gather(
        *(releases.install(n, values={"claim": n == "data"}, **no_wait) for n in names)
    )
    for name in names:
        await releases.annotate({rollout.FOLLOWS: "absent"} if name == "follower" else MANUAL, name)
    await releases.patch("breaks", values={"hook": "NOT_A_NAME"})
    await releases.patch("data", values={"claim": False})
    await releases.patch("idle", suspend=True)
    await releases.publish(templates, version="0.2.0")
    await rollout.waits(releases, "follower", "demo@0.2.0")
    for name in set(names) - {"idle", "follower"}:
        await releases.until(lambda o: o["status"]["lastAttemptedRevision"] == "0.2.0", name)
    rules = [rule("get list watch", "helmreleases", "helmreleases/manifests")]
    rules.append(rule("create", "helmreleases/sync", resourceNames=names[:-1]))
    await sign_in(page, server.url, await users.token(rules=rules))
    bulk = Bulk(page, releases.namespace)

    await expect(bulk.box("theirs")).to_be_visible()
    await bulk.all.check()
    await bulk.open("Sync")
    await bulk.expect_totals("Critical: 1", "Overrides: 1", "Ready to go: 3", "Skipped: 2")
    await expect(bulk.row("data")).to_contain_text("which can delete its volume")
    await expect(bulk.row("follower")).to_contain_text("overrides the leaders")
    await expect(bulk.row("idle")).to_contain_text("is suspended")
    await expect(bulk.row("theirs")).to_contain_text("may not create helmreleases/sync")
    await bulk.row("good").get_by_text("Diff of 1 object").click()
    await expect(bulk.row("good")).to_contain_text("version: 0.2.0")

    await bulk.row("data").get_by_role("checkbox").uncheck()
    await releases.patch("changes", values={"message": "unseen"})
    await releases.has("Synced", "False", requests.AWAITING_APPROVAL, "changes")
    await bulk.press("Sync 4 releases")
    await bulk.expect_totals("Failed: 1", "Not done: 1", "Done: 2", "Left out: 1", "Skipped: 2")
    await expect(bulk.row("breaks")).to_contain_text("Helm upgrade failed")
    await expect(bulk.row("changes")).to_contain_text("has changed since the preview")
    await expect(bulk.row("good")).to_contain_text("Helm upgrade succeeded")
    upgraded = [name for name in names if (await releases.data(name))["version"] == "0.2.0"]
    assert upgraded == ["follower", "good"]

    await releases.patch("breaks", values={"hook": None})
    await releases.has("Synced", "False", requests.AWAITING_APPROVAL, "breaks")
    await bulk.press("Retry 2")
    await bulk.press("Sync 2 releases")
    await bulk.expect_totals("Done: 4", "Left out: 1", "Skipped: 2")
    assert (await releases.data("changes"))["message"] == "unseen"


async def test_only_what_is_selected_and_shown_is_suspended(page, server, users, kube, namespace):
    names = [f"{group}-{n}" for group in ("api", "db") for n in range(6)]
    for name in names:
        await kube.create(HELM_RELEASE, unreconciled(namespace, name, suspend=name == "api-0"))
    await sign_in(page, f"{server.url}/?sort=name", await users.token("operator"))
    bulk = Bulk(page, namespace)

    async def suspended():
        found = await kube.list(HELM_RELEASE, namespace)
        return [each["metadata"]["name"] for each in found if each["spec"].get("suspend")]

    await bulk.box("api-0").click()
    await bulk.box("api-5").click(modifiers=["Shift"])
    await page.get_by_role("link", name="db-1").focus()
    await page.keyboard.press("x")
    await expect(bulk.bar).to_contain_text("7 selected")
    assert await bulk.all.evaluate("(box) => box.indeterminate")
    await page.get_by_role("searchbox").fill("api-")
    await expect(bulk.bar).to_contain_text("6 selected1 more hidden by the filters")

    # The calls are held back, to count them and to stop between them.
    held, release = [], asyncio.Event()

    async def hold(route):
        held.append(route)
        await release.wait()
        await route.continue_()

    await page.route("**/suspend", hold)
    await bulk.open("Suspend")
    await expect(bulk.dialog).to_contain_text("1 selected release that the filters hide")
    await expect(bulk.row("api-0")).to_contain_text("is already suspended")
    await bulk.press("Suspend 5 releases")
    await bulk.expect_totals("Running: 3", "Queued: 2", "Skipped: 1")
    await page.mouse.click(2, 2)  # A click beside the dialog does not stop it.
    await bulk.press("Stop")
    release.set()
    await bulk.expect_totals("Not started: 2", "Done: 3", "Skipped: 1")
    assert (len(held), await suspended()) == (3, names[:4])
    await bulk.press("Retry 2")
    await bulk.expect_totals("Ready to go: 2", "Done: 3", "Skipped: 1")
    # A suspension releases nothing, so a late change does not keep it from being made.
    await kube.patch(HELM_RELEASE, namespace, "api-4", {"spec": {"interval": "2h"}})
    await bulk.press("Suspend 2 releases")
    await bulk.expect_totals("Done: 5", "Skipped: 1")
    assert await suspended() == names[:6]
    await bulk.press("Close")

    await bulk.open("Resume")
    await expect(bulk.row("api-0")).to_contain_text("none")
    await bulk.press("Resume 6 releases")
    await bulk.expect_totals("Done: 6")
    assert await suspended() == []
    await bulk.press("Close")

    # A release that goes leaves the selection, and one that goes after the preview is named.
    await kube.delete(HELM_RELEASE, namespace, "api-5")
    await expect(bulk.bar).to_contain_text("5 selected1 more hidden")
    await bulk.open("Suspend")
    await bulk.expect_totals("Ready to go: 5")
    await kube.delete(HELM_RELEASE, namespace, "api-0")
    release.clear()
    await bulk.press("Suspend 5 releases")
    await bulk.expect_totals("Running: 3", "Queued: 2")
    await page.keyboard.press("Escape")
    await expect(bulk.dialog).to_have_count(0)
    release.set()
    left = f"Not done: 1 ({namespace}/api-0) Not started: 2 ({namespace}/api-3, {namespace}/api-4)"
    await expect(page.locator(".toast")).to_contain_text(f"{left} Done: 2")
    assert await suspended() == ["api-1", "api-2"]


async def test_a_sync_starts_after_its_dependencies_even_in_a_cycle(page, server):
    script = """async (graph) => {
        const { runAll } = await import('/static/js/bulk/batch.js');
        const log = [];
        async function start({ name }) {
            log.push(`+${name}`);
            await new Promise(requestAnimationFrame);
            log.push(`-${name}`);
            if (name === 'changed') throw { status: 409, message: 'it has changed' };
            return { warnings: [] };
        }
        const rows = Object.entries(graph).map(([name, dependsOn]) => ({
            release: { namespace: 'a', name, dependsOn },
        }));
        const { signal } = new AbortController();
        await runAll({ atOnce: 8, ordered: true, start }, rows, () => {}, signal);
        return log;
    }"""
    await page.goto(server.url)
    graph = {"web": ["a/db", "a/unselected"], "db": [], "x": ["a/y"], "y": ["a/x"]}
    log = await page.evaluate(script, graph | {"changed": [], "unstarted": ["a/changed"]})
    assert log.index("-db") < log.index("+web")
    assert sorted(each[1:] for each in log if each[0] == "-") == sorted([*graph, "changed"])
