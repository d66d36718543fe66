"""HTTP sessions that connect directly, or through an HTTP, HTTPS or SOCKS5 proxy."""

import ssl
from collections.abc import Sequence
from typing import Any

import aiohttp
import yarl
from aiohttp.client_proto import ResponseHandler
from multidict import CIMultiDict

from helmrunner.concurrency import threads
from helmrunner.kube.errors import ConfigError

_SOCKS = ("socks5", "socks5h")
_SOCKS_PORT = 1080


class SocksError(aiohttp.ClientConnectionError):
    """The proxy cannot be reached or has refused. The message holds no login."""


def create(
    context: ssl.SSLContext,
    proxy: str | None,
    *,
    middlewares: Sequence[aiohttp.ClientMiddlewareType] = (),
    **options: Any,
) -> aiohttp.ClientSession:
    """A session on the running loop. As in Go, `context` also verifies an HTTPS proxy."""
    url = parse_proxy(proxy) if proxy else None
    # The pool is unbounded, because watches keep their connections for minutes.
    pool: dict[str, Any] = {"ssl": context, "limit": 0, "resolver": threads.Resolver()}
    if url and url.scheme in _SOCKS:
        connector: aiohttp.TCPConnector = SocksConnector(url, **pool)
    else:
        connector = aiohttp.TCPConnector(**pool)
        if url:
            options["proxy"] = url.origin()  # aiohttp's errors would quote a login in the URL.
        if url and (url.user or url.password):
            middlewares = [*middlewares, _proxy_login(url)]
    return aiohttp.ClientSession(
        connector=connector,
        headers={"User-Agent": "helmrunner"} | options.pop("headers", {}),
        cookie_jar=aiohttp.DummyCookieJar(),
        middlewares=middlewares,
        **options,
    )


def is_socks(proxy: str) -> bool:
    return proxy.partition("://")[0].lower() in _SOCKS


def parse_proxy(proxy: str) -> yarl.URL:
    try:
        url = yarl.URL(proxy)
        if url.host and url.scheme in ("http", "https", *_SOCKS):
            return url
    except ValueError:
        pass
    raise ConfigError("the proxy's address is not an http://, https:// or socks5:// URL")


def _proxy_login(proxy: yarl.URL) -> aiohttp.ClientMiddlewareType:
    login = aiohttp.encode_basic_auth(proxy.user or "", proxy.password or "")
    header = {"Proxy-Authorization": login}

    async def add(
        request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        # With TLS the login belongs in the CONNECT, where the server does not see it.
        if request.is_ssl():
            request.proxy_headers = CIMultiDict(request.proxy_headers or {}, **header)
        else:
            request.headers.update(header)
        return await send(request)

    return add


class SocksConnector(aiohttp.TCPConnector):
    """Lets the proxy resolve names. aiohttp-socks' connector would ignore `tls-server-name`."""

    def __init__(self, proxy: yarl.URL, **options: Any) -> None:
        super().__init__(**options)
        self._socks = proxy

    async def _create_connection(
        self, req: aiohttp.ClientRequest, traces: Any, timeout: aiohttp.ClientTimeout
    ) -> ResponseHandler:
        import python_socks
        from python_socks.async_.asyncio import Proxy

        url, kind = self._socks, python_socks.ProxyType.SOCKS5
        if not url.host:
            raise SocksError("the proxy's address has no host")
        assert req.port is not None
        proxy = Proxy(kind, url.host, url.port or _SOCKS_PORT, url.user, url.password, rdns=True)
        try:
            sock = await proxy.connect(req.host, req.port, timeout=timeout.sock_connect)
        except (python_socks.ProxyError, python_socks.ProxyTimeoutError, OSError) as error:
            raise SocksError(str(error)) from error
        _, protocol = await self._wrap_existing_connection(
            self._factory,
            sock=sock,
            ssl=self._get_ssl_context(req),
            server_hostname=(req.server_hostname or req.host) if req.is_ssl() else None,
            req=req,
            timeout=timeout,
        )
        return protocol
