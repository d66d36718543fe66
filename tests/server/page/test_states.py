"""One state for each release, in every view and on the command line."""

import asyncio
import json
import re

import pytest
from playwright.async_api import expect

from helmrunner.api.resources import HELM_RELEASE, RELEASE_PROJECT
from helmrunner.release import dependencies, requests
from tests.support.browser import report_running, sign_in, unreconciled
from tests.support.programs import Program, helmrunner
from tests.support.rollout import FOLLOWS
from tests.support.server import rule
from tests.support.statuses import report

CRASH = (
    "Deployment/shop/cart: Pod cart-7d9c5b6f4-x2x9q: container app keeps restarting, and last "
    "exited with code 137 because it ran out of memory"
)
NO_INDEX = "failed to fetch the index: connection refused"
LONG = "customer-notification-dispatcher-for-the-loyalty-programme"
LOOKALIKES = [
    *(f"{LONG}-{region}" for region in ("eu1", "eu2")),
    *(f"customer-notification-dispatcher-{each}-for-loyalty-programmes" for each in ("a", "b")),
]
READABLE = """(all) => all.map((element) => {
    const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
    let [seen, node] = ["", null];
    while ((node = walker.nextNode())) {
        const boxes = [];
        for (let each = node.parentElement; each; each = each.parentElement)
            if (each === element || getComputedStyle(each).overflowX === "hidden")
                boxes.push(each.getBoundingClientRect());
        for (let at = 0; at < node.length; at++) {
            const range = new Range();
            range.setStart(node, at);
            range.setEnd(node, at + 1);
            const { right, bottom } = range.getBoundingClientRect();
            if (boxes.every((box) => right <= box.right + 1 && bottom <= box.bottom + 1))
                seen += node.data[at];
        }
    }
    return seen;
})"""
"""The letters of each element that are not cut off."""
ALL_FIT = """(selector) => [...document.querySelectorAll(selector)].every(
    (each) => each.scrollHeight <= each.offsetHeight)"""


@pytest.fixture
async def create(kube, namespace):
    """Creates a release with these conditions. It is Ready unless they say otherwise."""
    places = {namespace}

    async def create(name, said=None, *, place=namespace, annotations=None, **spec):
        places.add(place)
        obj = unreconciled(place, name, **spec)
        obj["metadata"]["annotations"] = annotations or {}
        await kube.create(HELM_RELEASE, obj)
        await report(kube, place, name, **said or {})

    yield create
    for place in places:
        await kube.request("DELETE", HELM_RELEASE.path(place))


@pytest.fixture
async def of_each_state(create, kube, namespace):
    """Names and shown states, from worst to best."""
    source = f"no artifact available for HelmRepository '{namespace}/none': {NO_INDEX}"
    hold = requests.Hold(cause="rollback", revision="1", by="ann", change="x").text()
    chart = {"spec": {"chart": "redis", "sourceRef": {"kind": "GitRepository", "name": "git"}}}
    await asyncio.gather(
        create("api", {"Ready": ("False", "UpgradeFailed", "it is not ready: key missing")}),
        create("blog", {"Ready": ("False", "SourceNotReady", source)}),
        create("cart", {"Healthy": ("False", "Degraded", CRASH)}),
        create("docs", {"Healthy": ("False", "Missing", "Deployment/shop/docs is missing")}),
        create("edge", {"Ready": ("False", "AwaitingApproval", "change 1 waits")}, chart=chart),
        create("feed", suspend=True),
        create("geo", annotations={requests.HOLD: hold}),
        create("hub", {"Synced": ("False", "OutOfSync", "ConfigMap/shop/hub: /data differs")}),
        create("already-up"),
    )
    await kube.patch(HELM_RELEASE, namespace, "cart", {"spec": {"suspend": True}})
    await report_running(kube, namespace, "already-up", "1.0.0")
    return {
        "api": "Failed",
        "blog": "Failed",
        "cart": "Degraded",
        "docs": "Missing",
        "edge": "Waiting",
        "feed": "Suspended",
        "geo": "Held",
        "hub": "Out of sync",
        "already-up": "Ready",
    }


def names_in(page):
    return page.locator(".releases-row .by-name a")


async def test_the_list_its_counts_and_its_search_show_the_worst_state(
    page, server, users, namespace, of_each_state
):
    token = await users.token("viewer")
    await sign_in(page, server.url, token)
    names, search = names_in(page), page.get_by_role("searchbox")
    await expect(page.locator(".state .status")).to_have_text([*of_each_state.values()])
    await expect(names).to_have_text([*of_each_state])
    await expect(page.locator(".tile strong")).to_have_text(["9", "4", "1", "1", "2", "1"])
    rows = {name: page.locator(f'[data-key="{namespace}/{name}"]') for name in of_each_state}
    await expect(rows["cart"].locator(".state .tag")).to_have_text(["Suspended"])
    await expect(rows["blog"].locator(".why")).to_have_text(
        f"Its source fails: HelmRepository {namespace}/none"
    )
    await expect(rows["edge"].locator(".by-chart")).to_have_text("redisNot installed")

    expected = {
        "failed": ["api", "blog"],
        "failing": ["api", "blog", "cart", "docs"],
        "missing": ["docs"],
        "waiting": ["edge"],
        "suspended": ["cart", "feed"],
        "out of sync": ["hub"],
        "ready": ["already-up"],
    }
    for word, found in expected.items():
        await search.fill(word)
        await expect(names).to_have_text(found)
        answer = await server.api(token).get("/releases", status=word)
        assert [each["name"] for each in answer["items"]] == found
    for text, found in {"redis": "edge", "not-ready memory": "cart", "key missing": "api"}.items():
        await search.fill(text)
        await expect(names).to_have_text([found])

    await page.goto(f"{server.url}/?status=failed,Out-Of-Sync")
    await expect(names).to_have_text(["api", "blog", "hub"])
    await page.goto(f"{server.url}/?status=failed,faild")
    await expect(page.locator(".empty")).to_contain_text("“faild” is not a status")
    await expect(names).to_have_count(0)
    await page.goto(f"{server.url}/?source=GitRepository/{namespace}/git,HelmChart/a/b")
    await expect(names).to_have_text(["edge"])
    await page.get_by_role("link", name="Clear").click()

    await page.keyboard.press("j")
    await page.keyboard.press("x")
    await expect(rows["api"].get_by_role("checkbox")).to_be_checked()

    await page.set_viewport_size({"width": 400, "height": 1400})
    await expect(rows["cart"]).not_to_have_css("height", "54px")
    (seen,) = await rows["cart"].locator(".why").evaluate_all(READABLE)
    assert seen.endswith(CRASH.rpartition(": ")[2])
    assert await page.evaluate("document.documentElement.scrollWidth") <= 400
    await names.get_by_text("geo").click()
    await expect(page.get_by_role("main")).to_contain_text("Held at revision 1 after a rollback")


async def test_the_jump_box_keeps_its_highlight(page, server, users, kube, namespace, create):
    await asyncio.gather(*map(create, ["a", "b", "c", "d"]))
    await sign_in(page, server.url, await users.token("viewer"))
    await page.keyboard.press("Control+k")
    options = page.get_by_role("listbox").get_by_role("option")
    chosen = page.locator('.jump-box [aria-selected="true"] strong')
    await expect(options).to_have_count(4)
    await page.keyboard.press("ArrowDown")
    await kube.delete(HELM_RELEASE, namespace, "a")
    await expect(options).to_have_count(3)
    await expect(chosen).to_have_text("b")
    await report(kube, namespace, "d", Healthy=("False", "Missing", ""))
    await expect(options.first).to_have_text(f"d {namespace}Missing")
    await expect(chosen).to_have_text("b")

    await kube.delete(HELM_RELEASE, namespace, "b")
    await expect(options).to_have_count(2)
    await expect(chosen).to_have_count(0)
    await page.keyboard.press("Enter")
    await page.keyboard.type("missing")
    await page.keyboard.press("Enter")
    await expect(page).to_have_url(f"{server.url}/releases/{namespace}/d")


async def test_long_names_can_be_told_apart(page, server, users, create):
    await create("db")
    for name in LOOKALIKES:
        await create(name, needs=["db"], annotations={FOLLOWS: "db"})
    await sign_in(page, server.url, await users.token("viewer"))

    async def assert_distinct(selector, whole_in=""):
        found = page.locator(selector, has_text="customer")
        await expect(found).to_have_count(len(LOOKALIKES))
        for width in (400, 1360):
            await page.set_viewport_size({"width": width, "height": 850})
            seen = await found.evaluate_all(READABLE)
            assert len(set(seen)) == len(LOOKALIKES), seen
            if whole_in:
                assert sorted(seen) == sorted(LOOKALIKES)
                await page.wait_for_function(ALL_FIT, arg=whole_in)

    await assert_distinct(".releases-row .by-name a", whole_in=".releases-row")
    await page.keyboard.press("g")
    await assert_distinct(".node strong", whole_in=".node")
    await page.keyboard.press("o")
    await assert_distinct(".names a")
    await page.keyboard.press("Control+k")
    await assert_distinct(".jump-name")


async def test_every_project_of_a_namespace_counts(page, server, users, kube, namespace, create):
    await create("web")
    projects = [f"first-{namespace}", f"second-{namespace}"]
    kind = {"apiVersion": RELEASE_PROJECT.api_version, "kind": RELEASE_PROJECT.kind}
    spec = {"namespaces": {"names": [namespace]}, "sources": ["*"]}
    try:
        for name in projects:
            await kube.create(RELEASE_PROJECT, kind | {"metadata": {"name": name}, "spec": spec})
        await sign_in(page, f"{server.url}/?q=second", await users.token("viewer"))
        await page.get_by_label("Project", exact=True).select_option(projects[1])
        await expect(page.locator(".releases-row .by-project span")).to_have_text(projects)
        await names_in(page).click()
        await expect(page.locator(".facts a")).to_have_text(projects)
    finally:
        for name in projects:
            await kube.delete(RELEASE_PROJECT, "", name)


async def test_a_user_who_may_not_watch_sees_the_list_and_why_it_is_not_live(
    page, server, users, kube, namespace, neighbour, create
):
    await create("canary")
    await create("web", annotations={FOLLOWS: "canary"})
    await create("theirs", place=neighbour)
    token = await users.token(name="lister", rules=[rule("get list", "helmreleases")])
    await page.goto(server.url)
    await page.get_by_label("Bearer token").fill(token)
    await page.keyboard.press("Enter")
    note, names = page.locator(".notice", has_text="Not live"), names_in(page)
    await expect(names).to_have_text(["canary", "web"])
    await expect(note).to_contain_text(f"watch helmreleases in {namespace},")
    await expect(page.get_by_role("status", name="Not live")).to_be_visible()

    await users.grant("lister", [rule("list watch", "helmreleases")], namespace=neighbour)
    await report(kube, namespace, "web", Healthy=("False", "Degraded", CRASH))
    await expect(names).to_have_text(["web", "theirs", "canary"])
    await expect(note).not_to_contain_text(neighbour)

    await page.goto(f"{server.url}/rollouts?namespace={namespace}")
    await expect(page.get_by_role("group", name="Degraded")).to_contain_text("web")
    await expect(note).to_be_visible()
    await kube.patch(HELM_RELEASE, namespace, "web", {"spec": {"suspend": True}})
    await expect(page.get_by_role("group", name="Degraded")).to_contain_text("it is suspended")

    await users.grant("lister", [rule("list watch", "helmreleases")])
    await expect(note).to_have_count(0)
    await expect(page.get_by_role("status", name="Live", exact=True)).to_be_visible()


async def test_a_hidden_dependency_looks_the_same_whether_or_not_it_exists(
    page, server, users, kube, namespace, neighbour, create
):
    async def blocked(name, other, why):
        message = f"dependency '{neighbour}/{other}' {why}"
        needs = [{"name": each, "namespace": neighbour} for each in ("fine", other)]
        await create(name, {"Ready": ("False", "DependencyNotReady", message)}, dependsOn=needs)

    await create("fine", place=neighbour)
    await create("one", {"Ready": ("False", "InstallFailed", "")}, place=neighbour)
    await blocked("a", "one", f"is not ready: dependency cycle {namespace}/a -> far/away")
    await blocked("b", "two", "was not found")
    token = await users.token("viewer")
    await sign_in(page, f"{server.url}/graph", token)
    absent = page.locator(".node.absent")
    await expect(absent).to_contain_text(["Not visible to you"] * 3)
    await expect(absent.filter(has_text="Blocks").locator("strong")).to_have_text(["one", "two"])
    await expect(page.locator(".graph .edge.blocking")).to_have_count(2)
    await expect(page.locator(".graph .edge.broken")).to_have_count(0)
    await page.locator(f'.node[data-key="{namespace}/a"]').focus()
    await expect(page.locator(".node.dimmed strong")).to_have_text(["two", "b"])
    await expect(page.locator(".edge.dimmed")).to_have_count(2)
    await page.get_by_role("searchbox").focus()
    await expect(page.locator(".dimmed")).to_have_count(0)
    for name, change in {"paused": {"suspend": True}, "edited": {"interval": "2h"}}.items():
        await blocked(name, "two", "was not found")
        await kube.patch(HELM_RELEASE, namespace, name, {"spec": change})
    await expect(page.locator(f'.node[data-key="{namespace}/edited"]')).to_contain_text("Progress")
    remain = dependencies.waiting_for_dependants([f"{namespace}/a", "far/away"])
    await create("going", {"Ready": ("False", "DependantsRemain", remain)})
    going = await server.api(token).get(f"/releases/{namespace}/going")
    assert f"{namespace}/a, releases that are not visible to you" in going["summary"]["cause"]
    for path in ("", *(f"/{namespace}/{name}" for name in ("a", "b", "paused", "edited", "going"))):
        answer = json.dumps(await server.api(token).get(f"/releases{path}"))
        assert not re.search("is not ready|was not found|far/away", answer)

    await page.locator(f'.node[data-key="{namespace}/b"]').click()
    items = page.locator('[data-key="Depends on"] li')
    await expect(items).to_have_text(
        [f"{neighbour}/fineNot visible to you", f"{neighbour}/twoBlocksNot visible to you"]
    )
    await users.token("viewer", namespace=neighbour)
    await page.go_back()
    await expect(absent).to_have_text([re.compile("two.*Not found")])
    await expect(page.locator(".graph .edge.broken")).to_have_count(4)


async def test_the_controllers_word_shows_in_every_view(
    page, server, users, releases, namespace, kubectl, program_environment
):
    await releases.publish()
    await releases.install("db")
    await releases.install(dependsOn=[{"name": "db"}])
    await releases.patch("db", dependsOn=[{"name": "web"}])
    await releases.ready("db")
    await releases.apply("job", dependsOn=[{"name": "db", "readyExpr": "dep.kind == 'Other'"}])
    await sign_in(page, f"{server.url}/graph", await users.token("viewer"))
    await expect(page.locator(".blocked li")).to_have_text([re.compile("/job.*/db.*readyExpr")])
    await expect(page.locator(".graph .blocking")).to_have_attribute(
        "data-key", f"{namespace}/db {namespace}/job"
    )
    await expect(page.locator(".notice")).to_contain_text("if none of them were Ready")

    await releases.has("Healthy", "True")
    kubectl("delete", "configmap", "web")
    node = page.locator(f'.node[data-key="{namespace}/web"]')
    await expect(node).to_contain_text("Missing")
    run = Program(helmrunner.command, program_environment)
    listed = await asyncio.to_thread(run, "get", "-n", namespace, "--status=failing")
    assert re.fullmatch(r"NAME.*\nweb +Missing .* ConfigMap/\S+ is missing\n", listed)
    await node.click()
    await expect(page.locator(".title .badge")).to_have_text(["Missing", "Out of sync"])
    await expect(page.get_by_role("heading", name="Some objects are missing")).to_be_visible()
