"""The Kubernetes API client: the same verbs for every kind, on plain dictionaries.

It is not the `kubernetes` package's client, because the gateway forwards raw requests and the
write fence needs a hook at the moment of sending.
"""

import asyncio
import contextlib
import copy
import re
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self, cast

import aiohttp
import orjson
import yarl
from multidict import CIMultiDict

from helmrunner.api.resources import Object, Resource
from helmrunner.concurrency.backoff import Backoff
from helmrunner.concurrency.retry import retry
from helmrunner.formats import json_depth
from helmrunner.kube import errors, quick_list
from helmrunner.kube.burst_limit import BurstLimit
from helmrunner.kube.config import ClusterConfig
from helmrunner.kube.retry_after import RetryAfter
from helmrunner.kube.transport import Transport
from helmrunner.kube.write_fence import Fence

FIELD_MANAGER = "helm-controller"
"""The same name as Flux's, so that field ownership survives a migration in either direction."""

JSON = "application/json"
PATCH_TYPES = {
    "merge": "application/merge-patch+json",
    "json": "application/json-patch+json",
    "strategic": "application/strategic-merge-patch+json",
    "apply": "application/apply-patch+yaml",
}
_METADATA = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
_METADATA_LIST = quick_list.METADATA_LIST
WATCH_GRACE_SECONDS = 10.0
"""A watch counts as stalled once it outlasts the server's own deadline by this much."""
_PAGE_SIZE = quick_list.PAGE_SIZE
_TIMEOUT = aiohttp.ClientTimeout(total=70, sock_connect=10)
_STREAM_TIMEOUT = aiohttp.ClientTimeout(total=None, sock_connect=10)

_Objects = list[Object]  # Within `KubeClient`, `list` is the method.
Query = Mapping[str, str | int | None]
Exchange = contextlib.AbstractAsyncContextManager[Any]
"""Entering it sends a request and gives the response."""
Interceptor = Callable[[str, str, Exchange], Exchange]
"""Gets the method, target and exchange of a request. It may refuse it or replace the response."""


@dataclass(frozen=True)
class Principal:
    """Someone without credentials for the cluster, whom a client impersonates."""

    user: str
    groups: tuple[str, ...]
    guard: Callable[[str], Interceptor]
    """Checks the principal's right to impersonate a user. The API server would check only ours."""


@dataclass(frozen=True)
class Listing:
    items: list[Object]
    resource_version: str


class KubeClient:
    """A connection to one cluster, as one identity."""

    def __init__(self, config: ClusterConfig, *, fence: Fence | None = None) -> None:
        self.config = config
        self.user = config.impersonate
        """The impersonated user; empty for the credentials' own identity."""
        self.fence = fence or Fence()
        self._burst_limit = BurstLimit()
        self._interceptors: tuple[Interceptor, ...] = ()
        self._waits = True
        self._principal: Principal | None = None
        self._transport = Transport(config)
        self._session = self.new_session()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._session.close()

    def impersonating(self, user: str) -> "KubeClient":
        """The same connections, acting as `user`. Close only the original."""
        view = copy.copy(self)
        view.user = user
        if self._principal and user:
            return view.intercepted(self._principal.guard(user))
        return view

    def on_behalf_of(self, principal: Principal) -> "KubeClient":
        """The same connections, as if the credentials were the principal's. Close the original."""
        view = copy.copy(self)
        view.user, view._principal = "", principal
        return view

    def intercepted(self, interceptor: Interceptor) -> "KubeClient":
        """The same connections, with `interceptor` around each request. Close only the original."""
        view = copy.copy(self)
        view._interceptors = (*self._interceptors, interceptor)
        return view

    def without_waiting(self) -> "KubeClient":
        """The same connections, ignoring `Retry-After`. Close only the original."""
        view = copy.copy(self)
        view._waits = False
        return view

    def for_cluster(self, config: ClusterConfig) -> "KubeClient":
        """A client of another cluster, behind the same fence. The caller closes it."""
        return KubeClient(config, fence=self.fence)

    def new_session(self) -> aiohttp.ClientSession:
        """A session on the running loop that trusts the cluster. It adds no Authorization."""
        return self._transport.new_session(trace_configs=[self.fence.tracing()])

    async def get(
        self, resource: Resource, namespace: str, name: str, *, metadata_only: bool = False
    ) -> Object:
        accept = _METADATA if metadata_only else JSON
        return await self.request("GET", resource.path(namespace, name), accept=accept)

    async def find(
        self, resource: Resource, namespace: str, name: str, *, metadata_only: bool = False
    ) -> Object | None:
        try:
            return await self.get(resource, namespace, name, metadata_only=metadata_only)
        except errors.NotFound:
            return None

    async def list(
        self,
        resource: Resource,
        namespace: str = "",
        *,
        labels: str = "",
        fields: str = "",
        metadata_only: bool = False,
    ) -> _Objects:
        """The matching objects; an empty `namespace` means all namespaces."""
        pages = self.pages(
            resource, namespace, labels=labels, fields=fields, metadata_only=metadata_only
        )
        return [item async for page in pages for item in page.items]

    async def pages(
        self,
        resource: Resource,
        namespace: str = "",
        *,
        labels: str = "",
        fields: str = "",
        metadata_only: bool = False,
        size: int = 0,
    ) -> AsyncGenerator[Listing, None]:
        limit = size or _PAGE_SIZE
        query: Query = {"labelSelector": labels, "fieldSelector": fields, "limit": limit}
        accept = _METADATA_LIST if metadata_only else JSON
        while True:
            page = await self.request("GET", resource.path(namespace), query=query, accept=accept)
            items = page.get("items") or []
            for item in items:
                item |= {"apiVersion": resource.api_version, "kind": resource.kind}
            yield Listing(items, page["metadata"].get("resourceVersion", ""))
            if not page["metadata"].get("continue"):
                return
            query = {**query, "continue": page["metadata"]["continue"]}

    async def list_cached(self, resource: Resource, namespace: str, *, labels: str) -> _Objects:
        """Metadata from the API server's cache: no scan of etcd, but perhaps a moment behind."""
        query = {"labelSelector": labels, "resourceVersion": "0"}
        path = resource.path(namespace)
        page = await self.request("GET", path, query=query, accept=_METADATA_LIST)
        return page.get("items") or []

    async def watch(
        self,
        resource: Resource,
        namespace: str = "",
        *,
        resource_version: str,
        labels: str = "",
        fields: str = "",
        metadata_only: bool = False,
        seconds: int = 60,
        on_open: Callable[[], object] = lambda: None,
    ) -> AsyncGenerator[tuple[str, Object], None]:
        """One watch, as (event type, object). The server ends it after `seconds`."""
        query: Query = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": resource_version,
            "labelSelector": labels,
            "fieldSelector": fields,
            "timeoutSeconds": seconds,
        }
        target = _with_query(resource.path(namespace), query)
        headers = {"Accept": _METADATA if metadata_only else JSON}
        timeout = aiohttp.ClientTimeout(total=seconds + WATCH_GRACE_SECONDS, sock_connect=10)
        async with self.stream("GET", target, headers=headers, timeout=timeout) as response:
            if response.status >= 400:
                raise error_of(response, await response.read())
            on_open()
            async for line in lines(response):
                event = self._parse(line, errors.Unreachable)
                if event["type"] == "ERROR":
                    raise errors.from_status(event["object"].get("code", 500), event["object"])
                yield event["type"], event["object"]

    async def create(
        self,
        resource: Resource,
        obj: Object,
        *,
        manager: str = FIELD_MANAGER,
        subresource: str = "",
    ) -> Object:
        metadata = obj.get("metadata", {})
        name = metadata["name"] if subresource else ""
        path = resource.path(metadata.get("namespace", ""), name, subresource)
        return await self.request("POST", path, query={"fieldManager": manager}, body=obj)

    async def replace(
        self,
        resource: Resource,
        obj: Object,
        *,
        manager: str = FIELD_MANAGER,
        subresource: str = "",
        dry_run: bool = False,
    ) -> Object:
        query = {"fieldManager": manager, "dryRun": "All" if dry_run else None}
        return await self.request("PUT", _path(resource, obj, subresource), query=query, body=obj)

    async def apply(
        self,
        resource: Resource,
        obj: Object,
        *,
        manager: str = FIELD_MANAGER,
        subresource: str = "",
        dry_run: bool = False,
    ) -> Object:
        """Server-side apply, taking over conflicting fields."""
        path, type_ = _path(resource, obj, subresource), PATCH_TYPES["apply"]
        query = {"fieldManager": manager, "force": "true", "dryRun": "All" if dry_run else None}
        return await self.request("PATCH", path, query=query, body=obj, content_type=type_)

    async def patch(
        self,
        resource: Resource,
        namespace: str,
        name: str,
        patch: Object | _Objects,
        *,
        kind: Literal["merge", "json", "strategic"] = "merge",
        manager: str = FIELD_MANAGER,
        subresource: str = "",
    ) -> Object:
        path, type_ = resource.path(namespace, name, subresource), PATCH_TYPES[kind]
        query = {"fieldManager": manager}
        return await self.request("PATCH", path, query=query, body=patch, content_type=type_)

    async def delete(
        self,
        resource: Resource,
        namespace: str,
        name: str,
        *,
        propagation: Literal["Background", "Foreground", "Orphan"] = "Background",
        uid: str | None = None,
        grace_seconds: int | None = None,
    ) -> bool:
        """Returns whether there was such an object."""
        options = {
            "propagationPolicy": propagation,
            "preconditions": {"uid": uid},
            "gracePeriodSeconds": grace_seconds,
        }
        try:
            await self.request("DELETE", resource.path(namespace, name), body=options)
        except errors.NotFound:
            return False
        return True

    async def request(
        self,
        method: str,
        path: str,
        *,
        query: Query | None = None,
        body: Any = None,
        content_type: str = JSON,
        accept: str = JSON,
    ) -> Object:
        target = _with_query(path, query or {})
        data = None if body is None else orjson.dumps(body)
        headers = {"Accept": accept, "Content-Type": content_type}

        waits = RetryAfter()

        async def attempt() -> Object:
            while True:
                exchange = self.stream(method, target, headers=headers, body=data, timeout=_TIMEOUT)
                async with self._burst_limit.slot(), exchange as response:
                    content = await response.read()
                if response.status < 300:
                    return self._parse(content, errors.KubeError)
                error = error_of(response, content)
                if not (self._waits and _is_retryable(method, error) and await waits.wait(error)):
                    raise error

        def retryable(error: Exception) -> bool:
            waited = self._waits and getattr(error, "retry_after", None) is not None
            return not waited and _is_retryable(method, error)

        try:
            return await attempt()  # The first attempt skips the overhead of `retry`.
        except errors.KubeError as error:
            if not retryable(error):
                raise
        await asyncio.sleep(0.1)
        return await retry(attempt, attempts=3, if_error=retryable, backoff=Backoff(0.25, 0.5))

    @contextlib.asynccontextmanager
    async def read(self, target: str) -> AsyncIterator[aiohttp.ClientResponse]:
        """A successful response whose body is still to come, such as a log."""
        waits = RetryAfter()
        while True:
            async with self.stream("GET", target) as response:
                if response.status < 300:
                    yield response
                    return
                error = error_of(response, await response.read())
            if not await waits.wait(error):
                raise error

    @contextlib.asynccontextmanager
    async def stream(
        self,
        method: str,
        target: str,
        *,
        headers: Mapping[str, str] | None = None,
        body: bytes | None = None,
        timeout: aiohttp.ClientTimeout = _STREAM_TIMEOUT,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """The raw response to an encoded path and query, whatever its status."""
        headers = dict(headers or {})
        exchange: Exchange = self._send(method, target, headers, data=body, timeout=timeout)
        for interceptor in self._interceptors:
            exchange = interceptor(method, target, exchange)
        async with exchange as response:
            yield response

    @contextlib.asynccontextmanager
    async def _send(
        self, method: str, target: str, headers: dict[str, str], **options: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        credentials, transport = self.config.credentials, self._transport
        try:
            for may_retry in (True, False):
                login = await credentials.login()
                if self._principal and not self.user:
                    who = self._principal
                    identity = transport.headers(login, who.user, who.groups)
                else:
                    identity = transport.headers(login, self.user)
                sent = CIMultiDict(headers)
                sent.update(identity)
                async with self._session.request(
                    method,
                    yarl.URL(self.config.server + target, encoded=True),
                    headers=sent,
                    ssl=transport.context(login),
                    allow_redirects=False,
                    server_hostname=self.config.tls_server_name,
                    **options,
                ) as response:
                    # Retry a 401 once with new credentials, as the token may just have rotated.
                    refused = may_retry and response.status == 401
                    if not (refused and await credentials.replace_login(login)):
                        yield response
                        return
        except (aiohttp.ClientError, TimeoutError) as error:
            raise transport.unreachable(error) from error

    def _parse(self, content: bytes, error: type[errors.KubeError]) -> Object:
        try:
            return cast(Object, json_depth.loads(content))
        except orjson.JSONDecodeError:
            raise error(f"{self.config.server} did not answer in JSON") from None


def error_of(response: aiohttp.ClientResponse, body: bytes) -> errors.ApiError:
    error = errors.from_response(response.status, body)
    seconds = response.headers.get("Retry-After", "")
    if error.transient and re.fullmatch("[0-9]{1,9}", seconds):
        error.retry_after = int(seconds)
    return error


def lines(response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    """A body's complete lines, however long."""
    return split_lines(response.content.iter_any())


async def split_lines(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    pending: list[bytes] = []
    async for chunk in chunks:
        *complete, rest = chunk.split(b"\n")
        for end in complete:
            if line := b"".join([*pending, end]):
                yield line
            pending.clear()
        pending.append(rest)


def _path(resource: Resource, obj: Object, subresource: str) -> str:
    return resource.path(obj["metadata"].get("namespace", ""), obj["metadata"]["name"], subresource)


def _with_query(path: str, query: Query) -> str:
    present = {name: value for name, value in query.items() if value is not None and value != ""}
    return f"{path}?{yarl.URL().with_query(present).raw_query_string}" if present else path


def _is_retryable(method: str, error: Exception) -> bool:
    # A write is retried only after 401 and 429, which prove that it was not applied.
    if isinstance(error, errors.ApiError) and error.code in (401, 429):
        return True
    return method == "GET" and errors.is_transient(error)
