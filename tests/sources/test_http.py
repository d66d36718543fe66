import email.utils
import ssl
import time

import pytest
from aiohttp import web

from helmrunner.kube import tls
from helmrunner.sources import http, urls
from helmrunner.sources.errors import SourceError
from tests.support import http_server, tunnels
from tests.support.certificates import self_signed


@pytest.fixture
async def read():
    client = http.Http()
    yield lambda url, timeout=30, **more: client.read(url, max_bytes=99, timeout=timeout, **more)
    await client.close()


def answers(*statuses, **headers):
    left = list(statuses)

    async def handler(request):
        return web.Response(status=left.pop(0), body=await request.read(), headers=headers)

    return handler


async def test_headers_and_json_stay_on_their_origin_and_each_url_is_vetted(server, other, read):
    server.files["/a"] = other.files["/a"] = answers(201, 201)
    server.redirect("/away", f"{other.url}/a")
    seen = []
    options = {"method": "POST", "headers": {"X-Key": "hush"}, "json": [1], "permit": seen.append}
    assert (await read(f"{server.url}/a", **options)).body == b"[1]"
    assert (await read(f"{server.url}/away", **options)).body == b""
    assert [r.headers.get("X-Key") for r in server.requests + other.requests] == [
        "hush",
        "hush",
        None,
    ]
    assert seen == [f"{server.url}/a", f"{server.url}/away", f"{other.url}/a"]


async def test_a_busy_server_is_asked_three_times(server, read):
    server.files = {"/a": answers(429, 503, 200), "/b": answers(502, 502, 502, 200)}
    await read(f"{server.url}/a")
    with pytest.raises(SourceError, match="502 Bad Gateway"):
        await read(f"{server.url}/b")
    assert (server.count("/a"), server.count("/b")) == (3, 3)


async def test_retry_after_is_obeyed_within_the_timeout(server, read, monkeypatch):
    waits, sleep = [], http.asyncio.sleep
    monkeypatch.setattr(http.asyncio, "sleep", lambda seconds: waits.append(seconds) or sleep(0))
    server.files["/a"] = answers(429, 200, **{"Retry-After": "7"})
    await read(f"{server.url}/a")
    assert waits == [7]
    for later in ("3600", email.utils.formatdate(time.time() + 3600, usegmt=True)):
        server.files["/a"] = answers(429, 200, **{"Retry-After": later})
        with pytest.raises(SourceError, match="429 Too Many Requests"):
            await read(f"{server.url}/a")
    server.files["/a"] = answers(429, 200, **{"Retry-After": "soon"})
    await read(f"{server.url}/a")


@pytest.mark.parametrize("excluded", ["10.0.0.0/8", "*.corp.invalid", "other.invalid,*"])
def test_no_proxy_has_the_forms_of_go(monkeypatch, excluded):
    monkeypatch.setenv("HTTPS_PROXY", "127.0.0.1:1")
    origin = urls.origin("https://10.1.2.3" if "/" in excluded else "https://git.corp.invalid")
    monkeypatch.setenv("NO_PROXY", "other.invalid")
    assert http.proxy_for(origin) == "http://127.0.0.1:1"
    monkeypatch.setenv("NO_PROXY", excluded)
    assert http.proxy_for(origin) is None


@pytest.mark.parametrize("scheme", ["socks5", "socks5h"])
async def test_a_socks_proxy_of_the_environment(server, read, monkeypatch, only_loopback, scheme):
    server.files["/a"] = b"a"
    url = f"{server.url.replace('127.0.0.1', tunnels.HOST)}/a"
    async with tunnels.serve("socks5", login=True) as proxy:
        monkeypatch.setenv("HTTP_PROXY", f"{scheme}://me:hunter2@{proxy.address}")
        with pytest.raises(SourceError, match="the SOCKS proxy failed") as caught:
            await read(url, timeout=10)
        assert "hunter2" not in str(caught.value)
        monkeypatch.setenv("HTTP_PROXY", f"{scheme}://{tunnels.LOGIN}{proxy.address}")
        assert (await read(url)).body == (await read(f"{server.url}/a")).body == b"a"
    assert proxy.targets == [tunnels.HOST]


async def test_a_plain_certificate_in_ssl_cert_file_is_trusted(read, monkeypatch, tmp_path):
    certificate, key = self_signed("server")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_key_pair(context, certificate.encode(), key.encode())
    async with http_server.serve(tls=context) as server:
        server.files["/a"] = b"a"
        with pytest.raises(SourceError, match="not trusted"):
            await read(f"{server.url}/a")
        (tmp_path / "ca.pem").write_text(certificate)
        with monkeypatch.context() as mounted:  # The file has no link with its hash.
            mounted.setenv("SSL_CERT_DIR", str(tmp_path))
            assert (await read(f"{server.url}/a")).body == b"a"
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert (await read(f"{server.url}/a")).body == b"a"
    flags = (await http.system_tls()).verify_flags
    assert ssl.VERIFY_X509_PARTIAL_CHAIN in flags
    assert ssl.VERIFY_X509_STRICT not in flags
