import contextlib
from urllib.parse import parse_qsl, urlsplit

import pytest
from playwright.async_api import expect

from helmrunner.api.resources import EVENT, HELM_RELEASE
from tests.support.browser import open_page, serious_findings, unreconciled
from tests.support.oidc.glewlwyd import PASSWORD
from tests.support.server import Server
from tests.support.waiting import eventually

# Glewlwyd resets or replaces its form when its own requests return. None returns within a script.
FILL_AND_SUBMIT = """(fields) => {
  const { elements } = document.forms.passwordForm;
  for (const [name, text] of Object.entries(fields)) {
    elements[name].setRangeText(text, 0, elements[name].value.length);
    elements[name].dispatchEvent(new Event("input", { bubbles: true }));
  }
  elements.loginbut.click();
}"""
TAKE_TURN = """async () => {
  const { inTurn } = await import("/static/js/lib/api.js");
  return new Promise((taken) => inTurn(() => new Promise((end) => taken({ end }))));
}"""


@pytest.fixture
async def window(chromium):
    """Like `page`, but the provider's own pages may miss a file."""
    problems = []
    async with open_page(chromium, problems) as opened:
        context = await opened.context.browser.new_context(viewport=opened.viewport_size)
        context.set_default_timeout(20_000)
        context.on("weberror", lambda found: problems.append(found.error.message))
        yield await context.new_page()
    assert problems == []


def provider_button(page):
    return page.get_by_role("button", name="Continue with 127.0.0.1")


async def log_in(page, name, after=""):
    """Goes through glewlwyd's own pages. Returns the address to which it sends the browser."""
    await provider_button(page).click()
    await expect(page.get_by_role("textbox", name="Login")).to_have_value(after)
    await page.evaluate(FILL_AND_SUBMIT, {"username": name, "password": PASSWORD})
    await expect(page.get_by_role("heading", name=f"Hello {name}")).to_be_visible()
    async with page.expect_request("**/oidc/callback?*") as back:
        await page.get_by_role("button", name="Continue").click()
    return (await back.value).url


@contextlib.asynccontextmanager
async def between_renewals(page):
    """Glewlwyd spends a refresh token for nothing if it is changed or stopped during a renewal."""
    turn = await page.evaluate_handle(TAKE_TURN)
    yield
    await turn.evaluate("({ end }) => end()")


@pytest.fixture
async def real(glewlwyd, stand_in, cluster, tools, tmp_path):
    """A server for glewlwyd, which is down while the server starts."""
    glewlwyd.stop()
    flags = *stand_in.flags(tmp_path), f"--oidc-issuer={glewlwyd.issuer}"
    with Server(*flags, directory=tmp_path, kubeconfig=cluster.kubeconfig).running() as server:
        yield server


async def test_a_working_day_with_a_real_provider(window, real, glewlwyd, users, kube, namespace):
    page, alert = window, window.get_by_role("alert")
    await kube.create(HELM_RELEASE, unreconciled(namespace, "web"))
    operators, link = await users.group("operator"), f"{real.url}/releases/{namespace}/web?a=b"

    await page.goto(link)
    await expect(provider_button(page)).to_be_focused()
    await page.keyboard.press("Enter")
    await expect(alert).to_contain_text("provider 127.0.0.1 is not available: Connection refused")
    assert "single sign-on does not work yet" in real.log
    assert await real.api(await users.token()).get("/session")

    await glewlwyd.start()
    await glewlwyd.add_client(real.url)
    await glewlwyd.put_user("ada", [operators])
    await glewlwyd.put_user("bob", [])
    callback = await log_in(page, "ada")
    await expect(page.get_by_role("banner")).to_contain_text("ada@example.com")
    assert page.url == link

    # Its refresh tokens work once, so two windows must not renew at the same time.
    second = await page.context.new_page()
    await second.goto(real.url)
    await expect(second.get_by_role("link", name="web", exact=True)).to_be_visible()
    await page.get_by_role("button", name="Suspend").click()
    await page.get_by_role("dialog").get_by_role("button", name="Suspend").click()

    async def audited():
        return [each["message"] for each in await kube.list(EVENT, namespace)]

    assert await eventually(audited) == ["suspended by oidc:ada@example.com"]
    await eventually(lambda: glewlwyd.log.count("Refresh token generated") >= 3)

    async with between_renewals(page):
        await glewlwyd.put_user("ada", [], is_new=False)
    await expect(second.get_by_role("heading", name="No releases to show")).to_be_visible()

    await second.get_by_role("button", name="Sign out").click()
    await expect(provider_button(page)).to_be_visible()
    await expect(provider_button(second)).to_be_visible()
    assert glewlwyd.working_refresh_tokens() == 0
    assert "oidc:ada@example.com signed out" in real.log

    await second.goto(callback)
    await expect(second.get_by_role("alert")).to_contain_text("This sign-in was already used")
    await second.close()
    await log_in(page, "bob", after="ada")  # The provider asks again, though it still knows ada.
    await expect(page.get_by_role("banner")).to_contain_text("bob@example.com")

    async with between_renewals(page):
        glewlwyd.stop()
    await expect(alert.filter(has_text="provider 127.0.0.1 is not available").first).to_be_visible()
    await page.reload()
    await expect(page.get_by_role("heading", name="not available right now")).to_be_visible()
    await expect(page.get_by_role("banner")).to_have_count(0)
    await glewlwyd.start()
    await expect(page.get_by_role("banner")).to_contain_text("bob@example.com")


async def test_a_wrong_state_a_used_code_and_an_expired_session(page, sso_server, stand_in):
    alert, start = page.get_by_role("alert"), f"{sso_server.url}/graph?status=failing"

    async def is_refused(saying):
        await expect(alert).to_contain_text(saying)
        assert await page.evaluate("fetch('/api/v1/releases').then((r) => r.status)") == 401

    async def answer_with(change):
        """Stops on the way to the provider, and comes back with a changed answer."""
        await page.route(f"{stand_in.issuer}/**", lambda route: route.fulfill(status=204), times=1)
        async with page.expect_request(f"{stand_in.issuer}/**") as leaving:
            await provider_button(page).click()
        answer = stand_in.authorize((await leaving.value).url) | change
        query = "&".join(f"{name}={value}" for name, value in answer.items())
        await page.goto(f"{sso_server.url}/oidc/callback?{query}")

    stand_in.seconds, stand_in.answer = 3, {"refresh_token": None}
    await page.goto(start)
    async with page.expect_request("**/oidc/callback?*") as back:
        await provider_button(page).click()
    used = dict(parse_qsl(urlsplit((await back.value).url).query))["code"]
    await page.get_by_role("banner").get_by_text("ada@example.com").wait_for()
    assert (page.url, await page.evaluate("document.cookie")) == (start, "")
    await is_refused("The session has expired; sign in again")
    await page.reload()
    await is_refused("The session has expired; sign in again")

    await answer_with({"code": used})
    await is_refused("code as used or expired")
    await answer_with({"error": "access_denied", "error_description": "<b>no</b>"})
    await is_refused("did not sign you in: <b>no</b> (access_denied)")
    assert page.url == start
    await answer_with({"state": "wrong", "error": "call this number"})
    await is_refused("began in another browser")
    await expect(alert).not_to_contain_text("number")

    await page.get_by_text("Use a token instead").click()
    await expect(page.get_by_label("Bearer token")).to_be_focused()
    assert await serious_findings(page) == []
