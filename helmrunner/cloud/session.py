"""The HTTP session of the providers' SDKs. Import it late: `requests` is slow to load."""

import functools
import os
import ssl
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter

from helmrunner.cloud import sdk
from helmrunner.cloud.errors import CloudError
from helmrunner.kube import proxies, tls

_MAX_BYTES = 32 * 2**20


class Session(requests.Session):
    """Follows no redirect, which would repeat a token in a body, and bounds each answer."""

    def __init__(
        self,
        proxy: str = "",
        *,
        seconds: float = sdk.CALL_SECONDS,
        proxy_http: bool = False,
        ca_bundle: str | None = None,
    ) -> None:
        super().__init__()
        self.trust_env = False  # It would send a login from ~/.netrc, and read NO_PROXY unlike Go.
        self.mount("https://", _Adapter(ca_bundle or os.environ.get("REQUESTS_CA_BUNDLE")))
        self.hooks["response"].append(self._bound)
        self._deadline = time.monotonic() + seconds
        self._proxy = proxy
        # A metadata service speaks plain HTTP. A proxy would read its tokens, or ask its own.
        self._proxied_ports = {"https": 443} | ({"http": 80} if proxy_http else {})

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        url = urlsplit(str(request.url))
        options["proxies"] = {}
        if port := self._proxied_ports.get(url.scheme):
            origin = url.scheme, url.hostname or "", url.port or port
            options["proxies"][url.scheme] = self._proxy or proxies.from_environment(*origin)
        options |= {"allow_redirects": False, "timeout": min(sdk.REQUEST_SECONDS, self._left())}
        try:
            return super().send(request, **options)
        except requests.RequestException as error:
            host = url.netloc.rpartition("@")[2]
            raise CloudError(f"cannot reach {host}: {_cause(error)}") from None

    def json(self, method: str, url: str, **options: Any) -> Any:
        response = self.request(method, url, **options)
        if response.status_code != 200:
            status = f"{response.status_code} {response.reason}"
            raise CloudError(f"{method} {url.partition('?')[0]}: {status}")
        return response.json()

    def _left(self) -> float:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise CloudError("the provider took too long")
        return left

    def _bound(self, response: requests.Response, **_: object) -> None:
        if response.is_redirect:
            response.close()
            raise CloudError(f"{urlsplit(response.url).hostname} answered with a redirect")
        stream = response.raw.stream

        def bounded(*arguments: Any, **options: Any) -> Iterator[bytes]:
            size = 0
            for chunk in stream(*arguments, **options):
                self._left()
                if (size := size + len(chunk)) > _MAX_BYTES:
                    raise CloudError(f"an answer is larger than {_MAX_BYTES >> 20} MiB")
                yield chunk

        response.raw.stream = bounded


class _Adapter(HTTPAdapter):
    """Trusts what sources do. `requests` would take one file, and load it for each connection."""

    def __init__(self, ca_bundle: str | None) -> None:
        super().__init__()
        self._trusted = ca_bundle, os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")

    def build_connection_pool_key_attributes(self, *arguments: Any, **options: Any) -> Any:
        host, _ = super().build_connection_pool_key_attributes(*arguments, **options)
        return host, {"ssl_context": _context(*self._trusted)}

    def cert_verify(self, *_: Any, **__: Any) -> None:
        """The context verifies, so no file is added to it."""


@functools.lru_cache(maxsize=4)
def _context(ca_bundle: str | None, *_variables: str | None) -> ssl.SSLContext:
    file = Path(ca_bundle) if ca_bundle and not Path(ca_bundle).is_dir() else None
    context = tls.lenient_context(file.read_bytes() if file else b"", system=True)
    if ca_bundle and not file:
        context.load_verify_locations(capath=ca_bundle)
    # urllib3 calls this for each connection, and OpenSSL would free what another thread is reading.
    context.set_alpn_protocols = lambda _: None  # type: ignore[method-assign,assignment]
    return context


def _cause(error: requests.RequestException) -> str:
    """The library's own message quotes the URL, with its query."""
    if isinstance(error, requests.exceptions.ProxyError):
        return "the proxy failed"
    if isinstance(error, requests.Timeout):
        return "timed out"
    root: BaseException = error
    while deeper := root.__cause__ or root.__context__:
        root = deeper
    if isinstance(root, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted: {root.verify_message}"
    if isinstance(root, ConnectionResetError):
        return "the server closed the connection"
    return getattr(root, "strerror", None) or type(root).__name__
