import asyncio
import contextlib
import re

from playwright.async_api import expect

from helmrunner.api.resources import HELM_RELEASE
from tests.support import faulty_proxy
from tests.support.browser import sign_in, unreconciled
from tests.support.ports import free_port
from tests.support.server import Server
from tests.support.waiting import eventually


async def test_signing_in_and_out(page, server, users, namespace):
    addresses = []
    page.on("request", lambda request: addresses.append(request.url))
    field = page.get_by_label("Bearer token")

    await page.goto(f"{server.url}/graph?status=failing")
    await expect(field).to_be_focused()
    await field.fill("not-a-token")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("alert")).to_contain_text("token")

    token = await users.token("viewer")
    await field.fill(token)
    await page.get_by_role("button", name="Sign in").click()
    await expect(page.get_by_role("banner")).to_contain_text(f"{namespace}:viewer")
    await expect(page.get_by_role("heading", name="No releases to show")).to_be_visible()
    assert page.url == f"{server.url}/graph?status=failing"
    readable = await page.evaluate(
        "JSON.stringify([document.cookie, localStorage, sessionStorage])"
    )
    assert readable == '["",{},{}]'

    await page.context.clear_cookies()
    await page.evaluate("dispatchEvent(new Event('online'))")
    await expect(page.get_by_role("alert")).to_contain_text("Your session has ended")

    link = server.link()
    await page.goto(link)
    await expect(page.get_by_role("banner")).to_contain_text("admin")
    assert page.url == f"{server.url}/"
    await page.get_by_role("button", name="Sign out").click()
    await expect(field).to_be_visible()
    await page.goto(link)
    await expect(page.get_by_role("alert")).to_contain_text("link")
    entries = await page.evaluate("navigation.entries().map((entry) => entry.url)")
    assert not [url for url in addresses + entries if token in url or "token=" in url]
    assert all(url.startswith(server.url) for url in addresses)

    # As behind an OIDC proxy: there is no form, and nothing to sign out of.
    await page.set_extra_http_headers({"Authorization": f"Bearer {token}"})
    await page.goto(f"{server.url}/releases/{namespace}/nothing")
    await expect(page.get_by_text(f"There is no release {namespace}/nothing")).to_be_visible()
    await expect(page.get_by_role("button", name="Sign out")).to_have_count(0)
    await page.goto(f"{server.url}/releases/default/theirs")
    await expect(page.get_by_role("alert")).to_contain_text("may not get helmreleases 'theirs'")


async def test_every_window_follows_the_cookie(page, server, users, kube, namespace):
    await kube.create(HELM_RELEASE, unreconciled(namespace, "web"))
    context, streams = await page.context.browser.new_context(), set()
    context.on("request", lambda request: "/watch" in request.url and streams.add(request))
    for event in ("requestfinished", "requestfailed"):
        context.on(event, streams.discard)
    first, second, frozen = [await context.new_page() for _ in range(3)]
    # This one misses what the others tell it, as a tab does that the browser has put to sleep.
    await frozen.add_init_script("BroadcastChannel.prototype.addEventListener = () => {}")
    await sign_in(first, server.url, await users.token("viewer"))
    for window in (second, frozen):
        await window.goto(server.url)
        await expect(window.locator(".releases-row a")).to_have_text(["web"])

    await first.get_by_role("button", name="Sign out").click()
    for window in (first, second, frozen):
        await expect(window.get_by_label("Bearer token")).to_be_visible()
    await eventually(lambda: not streams)

    await first.get_by_label("Bearer token").fill(await users.token(name="next"))
    await first.keyboard.press("Enter")
    await expect(second.get_by_role("banner")).to_contain_text(f"{namespace}:next")
    await expect(second.get_by_role("heading", name="No releases to show")).to_be_visible()

    # No window makes a request for someone whom it does not show, even if nothing has told it.
    await context.clear_cookies()
    await context.request.post(
        f"{server.url}/api/v1/session", data={"token": await users.token("operator")}
    )
    suspend = f"/releases/{namespace}/web/suspend"
    script = "(p) => import('/static/js/lib/api.js').then((api) => void api.call('POST', p))"
    await second.evaluate(script, suspend)
    await expect(second.get_by_role("banner")).to_contain_text(f"{namespace}:operator")
    assert not (await kube.get(HELM_RELEASE, namespace, "web"))["spec"].get("suspend")


async def test_an_outage_of_the_cluster_is_no_refused_sign_in(page, users, kube, tools, tmp_path):
    token, alert = await users.token("viewer"), page.get_by_role("alert")
    outage = "API server is not available: cannot reach https://127.0.0.1"
    async with faulty_proxy.serve(kube, tmp_path) as proxy:
        server = Server("--no-link", directory=tmp_path, kubeconfig=proxy.kubeconfig)
        try:
            await asyncio.to_thread(server.wait_until_ready)
            fault = proxy.fail("reviews", faulty_proxy.DROP)
            await page.goto(server.url)
            await page.get_by_label("Bearer token").fill(token)
            await page.keyboard.press("Enter")
            await expect(alert).to_contain_text("Your sign-in could not be checked")
            await expect(alert).to_contain_text(outage)
            fault.end()
            await page.keyboard.press("Enter")
            await expect(page.get_by_role("status", name="Live")).to_be_visible()

            fault = proxy.fail("reviews", faulty_proxy.DROP)
            await expect(alert).to_contain_text(outage)
            await expect(page.get_by_role("status", name="Disconnected")).to_be_visible()
            await page.reload()
            await expect(alert).to_contain_text("the server closed the connection")
            await expect(page.get_by_text(re.compile("token|sign", re.I))).to_have_count(0)
            fault.end()
            await expect(page.get_by_role("status", name="Live")).to_be_visible()
        finally:
            await asyncio.to_thread(server.stop)


class Cable:
    """Relays a port of its own to the server's, until it is pulled."""

    def __init__(self, server):
        self._target = server.address.split(":")
        self._port = free_port()
        self._writers = []
        self.url = f"http://127.0.0.1:{self._port}"

    async def plug(self):
        self._listener = await asyncio.start_server(self._relay, "127.0.0.1", self._port)

    def pull(self):
        self._listener.close()
        for writer in self._writers:
            writer.transport.abort()

    async def _relay(self, near_reader, near_writer):
        async def copy(reader, writer):
            with contextlib.closing(writer), contextlib.suppress(ConnectionError):
                while data := await reader.read(2**16):
                    writer.write(data)

        self._writers.append(near_writer)
        far_reader, far_writer = await asyncio.open_connection(*self._target)
        await asyncio.gather(copy(near_reader, far_writer), copy(far_reader, near_writer))


async def test_a_lost_connection_is_shown_and_restored(page, server, users, kube, namespace):
    await kube.create(HELM_RELEASE, unreconciled(namespace, "before"))
    cable, names = Cable(server), page.locator(".releases-row a")
    await cable.plug()
    try:
        await sign_in(page, cable.url, await users.token("viewer"))
        await expect(names).to_have_text(["before"])

        cable.pull()
        await expect(page.get_by_role("alert")).to_contain_text("may be out of date")
        await expect(page.get_by_role("status", name="Disconnected")).to_be_visible()
        await names.click()
        await expect(page.get_by_role("heading", name="Cannot reach the server")).to_be_visible()
        await page.go_back()
        await kube.create(HELM_RELEASE, unreconciled(namespace, "meanwhile"))
        await kube.delete(HELM_RELEASE, namespace, "before")
        await expect(names).to_have_text(["before"])

        await cable.plug()
        await expect(names).to_have_text(["meanwhile"])
        await expect(page.get_by_role("alert")).to_have_count(0)
    finally:
        cable.pull()
