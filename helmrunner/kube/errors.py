"""What can go wrong between us and an API server."""

from typing import Any

import orjson


class KubeError(Exception):
    transient = False
    """Whether the same request may well succeed later."""


class ConfigError(KubeError):
    """The kubeconfig is missing, malformed or refused."""


class Unreachable(KubeError):
    transient = True


class UnknownKind(KubeError):
    def __init__(self, api_version: str, kind: str) -> None:
        super().__init__(f"the cluster does not serve {kind} in {api_version}")


class ApiError(KubeError):
    """The server's answer was an error, with its `Status` object."""

    def __init__(self, code: int, status: dict[str, Any]) -> None:
        super().__init__(status.get("message") or f"the API server answered {code}")
        self.code = code
        self.status = status
        self.reason: str = status.get("reason", "")
        self.transient = code == 429 or code >= 500


class NotFound(ApiError):
    pass


class Conflict(ApiError):
    """The object already exists, or has changed since it was read."""


class Forbidden(ApiError):
    pass


def from_status(code: int, status: dict[str, Any]) -> ApiError:
    return {403: Forbidden, 404: NotFound, 409: Conflict}.get(code, ApiError)(code, status)


def from_response(code: int, body: bytes) -> ApiError:
    try:
        status = orjson.loads(body)
    except orjson.JSONDecodeError:
        status = None
    if not isinstance(status, dict):
        text = body[:200].decode(errors="replace").strip()
        status = {"message": f"the API server answered {code}: {text}"}
    return from_status(code, status)
