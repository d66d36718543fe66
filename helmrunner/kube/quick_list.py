"""Lists objects with http.client, for a command that ends before aiohttp would have been imported.

It covers a direct connection on which all goes well. `KubeClient` covers the rest, so proxies,
impersonation, retries and the wording of errors exist only there.
"""

import asyncio
import contextlib
import dataclasses
import gzip
import zlib
from http.client import HTTPException, HTTPSConnection
from urllib.parse import SplitResult, urlencode, urlsplit

from helmrunner.api.resources import Object, Resource
from helmrunner.formats import json_depth
from helmrunner.kube import proxies
from helmrunner.kube.config import ClusterConfig

PAGE_SIZE = 500
METADATA_LIST = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
_CONNECT_SECONDS = 2
_READ_SECONDS = 30
_FAILURES = (OSError, ValueError, EOFError, zlib.error, HTTPException)
_NOT_A_LIST = (AttributeError, KeyError, TypeError)


def attempt(
    config: ClusterConfig,
    resource: Resource,
    namespace: str,
    *,
    labels: str = "",
    metadata_only: bool = False,
    seconds: float | None = None,
) -> list[Object] | None:
    """What `KubeClient.list` returns, or None if the caller must ask that instead.

    It blocks, so call it outside the event loop. `seconds` limits the login and each read.
    """
    url = urlsplit(config.server)
    is_special = config.impersonate or config.tls_server_name or url.scheme != "https"
    if is_special or _has_proxy(config, url):
        return None
    login = asyncio.run(asyncio.wait_for(config.credentials.login(), seconds))
    if pair := login.key_pair:
        config = dataclasses.replace(config, client_certificate=pair[0], client_key=pair[1])
    headers = {
        "User-Agent": "helmrunner",
        "Accept": METADATA_LIST if metadata_only else "application/json",
        "Accept-Encoding": "identity" if config.disable_compression else "gzip",
    } | ({"Authorization": login.header} if login.header else {})
    query = {"limit": str(PAGE_SIZE)} | ({"labelSelector": labels} if labels else {})
    path, context = url.path + resource.path(namespace), config.ssl_context()
    with contextlib.suppress(*_FAILURES, *_NOT_A_LIST):
        connection = HTTPSConnection(url.netloc, timeout=_CONNECT_SECONDS, context=context)
        items = _items(connection, path, query, headers, seconds or _READ_SECONDS)
        return [
            item | {"apiVersion": resource.api_version, "kind": resource.kind} for item in items
        ]
    return None


def _has_proxy(config: ClusterConfig, url: SplitResult) -> bool:
    chosen = proxies.from_environment(url.scheme, url.hostname or "", url.port or 443)
    return bool(config.proxy_url or chosen)


def _items(
    connection: HTTPSConnection,
    path: str,
    query: dict[str, str],
    headers: dict[str, str],
    seconds: float,
) -> list[Object]:
    found: list[Object] = []
    with contextlib.closing(connection):
        connection.connect()
        connection.sock.settimeout(seconds)
        while True:
            connection.request("GET", f"{path}?{urlencode(query)}", headers=headers)
            response = connection.getresponse()
            if response.status != 200:
                raise ValueError("the request has failed")
            body, is_packed = response.read(), response.getheader("Content-Encoding") == "gzip"
            page = json_depth.loads(gzip.decompress(body) if is_packed else body)
            found += page.get("items") or []
            if not (token := page["metadata"].get("continue")):
                return found
            query = query | {"continue": token}
