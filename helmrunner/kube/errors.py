"""The errors of requests to an API server."""

import contextlib
import re
from typing import Any

import orjson

from helmrunner.errors import ExpectedError
from helmrunner.release.objects import rejection

_MALFORMED = re.compile(
    "failed to create typed (?:patch|live) object|failed to convert (?:new|live) object"
    "|cannot be handled as|request is too large|message larger than max"
)
"""Messages of invalid requests that get a plain 500. Only text tells them from etcd's errors."""


class KubeError(ExpectedError):
    transient = False
    """Whether the same request may succeed later."""


class ConfigError(KubeError):
    """The kubeconfig is missing, malformed or refused."""


class ExecNotAllowed(ConfigError):
    """The kubeconfig runs a program, which needs --insecure-kubeconfig-exec."""


class Unreachable(KubeError):
    transient = True


class UnknownKind(KubeError):
    def __init__(self, api_version: str, kind: str) -> None:
        super().__init__(f"the cluster does not serve {kind} in {api_version}")


class ApiError(KubeError):
    """An error response of the API server, with its `Status` object."""

    retry_after: int | None = None
    """The seconds that the server asked us to wait, if the error is transient."""

    def __init__(self, code: int, status: dict[str, Any]) -> None:
        super().__init__(status.get("message") or f"the API server answered {code}")
        self.code = code
        self.status = status
        self.reason: str = status.get("reason", "")
        self.denied = rejection.is_denial(status)
        """Whether an admission webhook or policy refused. Its code and reason then mean nothing."""
        self.malformed = code >= 500 and not self.denied and is_malformed(str(self))
        self.transient = (code == 429 or code >= 500) and not self.denied and not self.malformed


class NotFound(ApiError):
    pass


class Conflict(ApiError):
    """The object already exists, or has changed since it was read."""


class Forbidden(ApiError):
    pass


def is_transient(error: BaseException) -> bool:
    return isinstance(error, KubeError) and error.transient


def is_malformed(message: str) -> bool:
    """Whether a 500 was caused by the request, rather than by the server's state."""
    return _MALFORMED.search(message) is not None


def from_status(code: int, status: dict[str, Any]) -> ApiError:
    if code != 403 and rejection.is_denial(status):
        return ApiError(code, status)  # A webhook's 404 does not mean that the object has gone.
    return {403: Forbidden, 404: NotFound, 409: Conflict}.get(code, ApiError)(code, status)


def from_response(code: int, body: bytes) -> ApiError:
    with contextlib.suppress(orjson.JSONDecodeError):
        if isinstance(status := orjson.loads(body), dict):
            return from_status(code, status)
    text = body[:200].decode(errors="replace").strip()
    return from_status(code, {"message": f"the API server answered {code}: {text}"})
