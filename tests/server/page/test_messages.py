import ast
import re
from datetime import UTC, datetime
from pathlib import Path

import pytest
from playwright.async_api import expect

import helmrunner
from helmrunner.api.resources import HELM_RELEASE
from tests.support import charts
from tests.support.browser import sign_in, unreconciled

SOURCE = Path(helmrunner.__file__).parent
ACTION = re.compile(r"helmrunner (sync|diff|rollback|terminate|suspend|resume|delete)|--change")


def advice_in_the_source():
    """Each text that names an action's command, in the code whose messages can reach the page."""
    for package in ("controller", "release", "operations/write", "operations/read", "preview"):
        for path in (SOURCE / package).rglob("*.py"):
            if not ACTION.search(source := path.read_text()):
                continue
            nodes = list(ast.walk(ast.parse(source)))
            left_out = {node.value for node in nodes if isinstance(node, ast.Expr)}  # Docstrings.
            left_out |= {v for n in nodes if isinstance(n, ast.JoinedStr) for v in n.values}
            for node in nodes:
                is_text = isinstance(node, ast.JoinedStr | ast.Constant) and node not in left_out
                if is_text and ACTION.search(text := ast.unparse(node)):
                    yield text


async def test_no_message_sends_the_reader_to_a_command_or_shows_backticks(page, server):
    await page.goto(server.url)
    script = """async (texts) => {
        const { message } = await import('/static/js/ui/message.js');
        const { h } = await import('/static/js/lib/dom.js');
        return texts.map((text) => h('p', message(text)).innerHTML);
    }"""
    advice = list(advice_in_the_source())
    assert len(advice) > 5
    assert [text for text in await page.evaluate(script, advice) if ACTION.search(text)] == []
    given = ["web is suspended; `helmrunner resume` it first", "with `<b>` or ` alone"]
    assert await page.evaluate(script, given) == [
        "Web is suspended; resume it first",
        "With <code>&lt;b&gt;</code> or ` alone",
    ]


async def test_a_toast_about_an_outage_ends_with_it(page, server, users, kube, namespace):
    await kube.create(HELM_RELEASE, unreconciled(namespace, "web"))
    await page.clock.install(time=datetime.now(UTC))
    await sign_in(page, server.url, await users.token("viewer"))
    toast = page.locator(".toast")
    await page.route("**/api/v1/**", lambda route: route.abort())
    await page.get_by_role("button", name="Check now").click()
    await expect(toast).to_contain_text("server does not answer")
    async with page.expect_event("requestfailed", lambda request: "/session" in request.url):
        await page.clock.fast_forward(6000)
    await expect(toast).to_be_visible()
    await page.unroute_all()
    await expect(toast).to_have_count(0)


@pytest.mark.simulated_node
async def test_the_containers_on_offer_are_the_chosen_pods(page, server, users, releases):
    def deployment(name, *containers):
        text = charts.DEPLOYMENT.replace("{{ .Release.Name }}", name)
        more = "".join(
            f"        - {{name: {each}, image: example.invalid/x}}\n" for each in containers
        )
        return text + more

    await releases.publish({"a.yaml": deployment("a", "proxy"), "b.yaml": deployment("b", "cron")})
    await releases.install()
    address = f"{server.url}/releases/{releases.namespace}/web/logs"
    await sign_in(page, address, await users.token("viewer"))
    containers = page.get_by_label("container", exact=True)
    await expect(containers.locator("option")).to_have_text(
        ["All containers", "app", "cron", "proxy"]
    )
    await page.get_by_label("Pod", exact=True).select_option(index=1)
    await expect(containers.locator("option")).to_have_text(["All containers", "app", "proxy"])
    await containers.select_option("proxy")
    await page.reload()
    await expect(containers.locator("option")).to_have_text(["All containers", "app", "proxy"])
