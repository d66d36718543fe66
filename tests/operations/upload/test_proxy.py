from helmrunner.operations.upload import client
from tests.support import http_server, tunnels


async def test_a_socks_proxy_of_the_environment(monkeypatch, only_loopback):
    async with http_server.serve() as server, tunnels.serve("socks5") as proxy:
        server.files["/api/v1/a"] = b"{}"
        monkeypatch.setenv("HTTP_PROXY", f"socks5://{proxy.address}")
        url = server.url.replace("127.0.0.1", tunnels.HOST)
        assert await client.Connection(url, "token", None).get("/a", {}) == {}
