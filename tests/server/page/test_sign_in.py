import asyncio
import contextlib

from playwright.async_api import expect

from helmrunner.api.resources import HELM_RELEASE
from tests.support.browser import sign_in, unreconciled
from tests.support.ports import free_port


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
