"""The HTTP session of Google's and Azure's SDKs. Import it late: `requests` is slow to load."""

import os
import ssl
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

import requests

from helmrunner.cloud import sdk
from helmrunner.cloud.errors import CloudError

_MAX_BYTES = 32 * 2**20


class Session(requests.Session):
    """Follows no redirect, which would repeat a token in a body, and bounds each answer."""

    def __init__(
        self, proxy: str = "", *, seconds: float = sdk.CALL_SECONDS, proxy_http: bool = False
    ) -> None:
        super().__init__()
        self.auth = lambda request: request  # Without one, a login from ~/.netrc would be sent.
        self.hooks["response"].append(self._bound)
        self._deadline = time.monotonic() + seconds
        # A metadata service speaks plain HTTP, so a source's proxy could read its tokens.
        self._proxies = dict.fromkeys(("https", "http") if proxy_http else ("https",), proxy)

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        url = urlsplit(str(request.url))
        if self._proxies.get(url.scheme):
            options["proxies"] = self._proxies
        if options.get("verify") is True:
            options["verify"] = os.environ.get("SSL_CERT_FILE") or True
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
    return getattr(root, "strerror", None) or type(root).__name__
