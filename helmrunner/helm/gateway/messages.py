"""The HTTP requests and replies that pass through the gateway, as plain data."""

import functools
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple
from urllib.parse import unquote, urlencode

import aiohttp
import orjson

from helmrunner.api.resources import Object
from helmrunner.kube import errors
from helmrunner.kube.client import JSON

_PASSED_HEADERS = ("Content-Type", "ETag", "Location", "Retry-After", "Warning")


class Collection(NamedTuple):
    group: str
    plural: str
    namespace: str


@dataclass(frozen=True)
class Address:
    """The parts of an object's or a collection's path, still percent-encoded."""

    group: str
    version: str
    namespace: str
    plural: str
    name: str = ""
    subresource: str = ""

    @classmethod
    def parse(cls, path: str) -> "Address | None":
        match path.strip("/").split("/"):
            case ["api", version, *rest] if rest:
                group = ""
            case ["apis", group, version, *rest] if rest:
                pass
            case _:
                return None
        namespace = ""
        if len(rest) > 2 and rest[0] == "namespaces" and rest[2] not in ("status", "finalize"):
            namespace, rest = rest[1], rest[2:]
        return cls(group, version, namespace, rest[0], "".join(rest[1:2]), "/".join(rest[2:]))

    @property
    def path(self) -> str:
        root = f"/apis/{self.group}" if self.group else "/api"
        scope = f"namespaces/{self.namespace}" if self.namespace else ""
        parts = (root, self.version, scope, self.plural, self.name, self.subresource)
        return "/".join(part for part in parts if part)

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}".removeprefix("/")

    @property
    def object_name(self) -> str:
        return unquote(self.name)

    @property
    def collection(self) -> Collection:
        return Collection(self.group, self.plural, self.namespace)


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: Mapping[str, str] = field(default_factory=dict)
    accept: str = JSON
    content_type: str = ""
    body: bytes = b""

    @functools.cached_property
    def address(self) -> Address | None:
        return Address.parse(self.path)

    @property
    def target(self) -> str:
        return f"{self.path}?{urlencode(self.query)}" if self.query else self.path

    @property
    def headers(self) -> dict[str, str]:
        sent = {"Accept": self.accept, "Content-Type": self.content_type}
        return {name: value for name, value in sent.items() if value}

    @property
    def is_write(self) -> bool:
        return self.method not in ("GET", "HEAD") and "dryRun" not in self.query

    @property
    def is_for_secrets(self) -> bool:
        return self.address is not None and self.address.collection[:2] == ("", "secrets")

    @property
    def is_watch(self) -> bool:
        return self.query.get("watch") in ("true", "1")

    def with_query(self, **parameters: str) -> "Request":
        return replace(self, query={**self.query, **parameters})


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes
    headers: tuple[tuple[str, str], ...] = (("Content-Type", JSON),)

    @classmethod
    def failure(cls, code: int, reason: str, message: str) -> "Reply":
        status = {"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code}
        return cls(code, orjson.dumps(status | {"reason": reason, "message": message}))

    @classmethod
    def forbidden(cls, message: str) -> "Reply":
        return cls.failure(403, "Forbidden", message)

    @classmethod
    def unavailable(cls, cause: Exception | str) -> "Reply":
        return cls.failure(503, "ServiceUnavailable", str(cause))

    @classmethod
    def of_error(cls, error: errors.ApiError) -> "Reply":
        return cls(error.code, orjson.dumps(error.status))

    @classmethod
    def of(cls, response: aiohttp.ClientResponse, body: bytes) -> "Reply":
        passed = ((name, v) for name in _PASSED_HEADERS for v in response.headers.getall(name, ()))
        return cls(response.status, body, tuple(passed))

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    def header(self, name: str) -> str:
        return next((value for key, value in self.headers if key == name), "")

    def json(self) -> Any:
        return orjson.loads(self.body)

    def with_json(self, body: Object) -> "Reply":
        return replace(self, body=orjson.dumps(body))

    def error(self) -> errors.ApiError:
        return errors.from_response(self.status, self.body)


Send = Callable[[Request], Awaitable[Reply]]


def object_in(body: bytes) -> Object:
    """The JSON object in a body; empty if it has anything else."""
    try:
        found = orjson.loads(body)
    except orjson.JSONDecodeError:
        return {}
    return found if isinstance(found, dict) else {}


async def dry_run(send: Send, request: Request) -> Object:
    """The object as the write would leave it. Raises `ApiError` if the server refuses."""
    reply = await send(request.with_query(dryRun="All"))
    if not reply.ok:
        raise reply.error()
    return dict(reply.json())


def is_complete_list(request: Request, listing: Object) -> bool:
    """Whether the list is neither one page nor filtered by fields, so what it lacks is gone."""
    partial = request.query.keys() & {"continue", "fieldSelector"}
    return not partial and not listing["metadata"].get("continue")
