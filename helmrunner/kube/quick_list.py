"""Lists objects without aiohttp, for a command that ends before aiohttp would have been imported.

It covers a direct connection on which all goes well. `KubeClient` covers the rest, so proxies,
impersonation, retries and the wording of errors exist only there.
"""

import asyncio
import contextlib
import dataclasses
import gzip
import ssl
import zlib
from urllib.parse import SplitResult, urlencode, urlsplit

from helmrunner.api.resources import Object, Resource
from helmrunner.formats import json_depth
from helmrunner.kube import proxies
from helmrunner.kube.config import ClusterConfig

PAGE_SIZE = 500
METADATA_LIST = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
_CONNECT_SECONDS = 2
_PAGE_SECONDS = 30


async def attempt(
    config: ClusterConfig,
    resource: Resource,
    namespace: str,
    *,
    labels: str = "",
    metadata_only: bool = False,
) -> list[Object] | None:
    """What `KubeClient.list` returns, or None if the caller must ask that instead."""
    url = urlsplit(config.server)
    if config.impersonate or url.scheme != "https" or _has_proxy(config, url):
        return None
    context = config.ssl_context()
    login = await config.credentials.login()
    if pair := login.key_pair:
        renewed = dataclasses.replace(config, client_certificate=pair[0], client_key=pair[1])
        context = renewed.ssl_context()
    headers = {
        "Host": url.netloc,
        "User-Agent": "helmrunner",
        "Accept": METADATA_LIST if metadata_only else "application/json",
        "Accept-Encoding": "identity" if config.disable_compression else "gzip",
    } | ({"Authorization": login.header} if login.header else {})
    query = {"limit": str(PAGE_SIZE)} | ({"labelSelector": labels} if labels else {})
    found: list[Object] = []
    with contextlib.suppress(OSError, ValueError, EOFError, zlib.error):
        while True:
            target = f"{url.path}{resource.path(namespace)}?{urlencode(query)}"
            page = await _get(url, context, config.tls_server_name, _request(target, headers))
            type_ = {"apiVersion": resource.api_version, "kind": resource.kind}
            found += [item | type_ for item in page.get("items") or []]
            if not page["metadata"].get("continue"):
                return found
            query["continue"] = page["metadata"]["continue"]
    return None


def _has_proxy(config: ClusterConfig, url: SplitResult) -> bool:
    chosen = proxies.from_environment(url.scheme, url.hostname or "", url.port or 443)
    return bool(config.proxy_url or chosen)


def _request(target: str, headers: dict[str, str]) -> bytes:
    """In HTTP/1.0, whose answer has no chunks and ends with the connection."""
    lines = [f"GET {target} HTTP/1.0", *(f"{name}: {value}" for name, value in headers.items())]
    if not all(line.isprintable() for line in lines):
        raise ValueError("the request would hold a control character")
    return "\r\n".join([*lines, "", ""]).encode("ascii")


async def _get(
    url: SplitResult, context: ssl.SSLContext, server_name: str | None, request: bytes
) -> Object:
    async with asyncio.timeout(_CONNECT_SECONDS):
        reader, writer = await asyncio.open_connection(
            url.hostname, url.port or 443, ssl=context, server_hostname=server_name, limit=2**20
        )
    try:
        writer.write(request)
        async with asyncio.timeout(_PAGE_SECONDS):
            head, _, body = (await reader.read()).partition(b"\r\n\r\n")
    finally:
        writer.transport.abort()
    if head.split()[1:2] != [b"200"]:
        raise ValueError("the request has failed")
    # An answer that was cut short does not parse.
    page: Object = json_depth.loads(gzip.decompress(body) if body[:2] == b"\x1f\x8b" else body)
    return page
