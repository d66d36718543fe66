"""The server's cookies. No script can read them, and no other site can have them sent."""

import itertools
import re
from typing import Any

from fastapi import Request, Response

from helmrunner.server.http.errors import HttpError

API = "/api/v1"
COOKIE = "helmrunner-session"
PART_LENGTH = 4040
"""A browser keeps 4096 bytes of a cookie's name and value."""

_MAX_PARTS = 8
_MAX_ATTEMPTS = 5
_NAME = re.compile(r"[-.\w]+", re.ASCII)
_SESSION: dict[str, Any] = {"path": API, "httponly": True, "samesite": "strict"}
_ATTEMPT: dict[str, Any] = _SESSION | {"path": f"{API}/session/oidc"}


def cookie_name(request: Request) -> str:
    """The name includes the port, since a browser shares cookies between the ports of a host."""
    port = request.headers.get("host", "").rpartition(":")[2]
    return f"{COOKIE}-{port}" if port.isdecimal() else COOKIE


def read_session(request: Request) -> str:
    parts = (request.cookies.get(name, "") for name in _part_names(request))
    return "".join(itertools.takewhile(bool, parts))


def write_session(
    request: Request, response: Response, value: str, *, secure: bool, seconds: int | None = None
) -> None:
    """A long value takes several cookies, and an empty one removes them all."""
    if len(value) > _MAX_PARTS * PART_LENGTH:
        problem = "your groups do not fit in the session's cookies"
        raise HttpError(422, f"{problem}; ask your administrator to name those that matter")
    for index, name in enumerate(_part_names(request)):
        if part := value[index * PART_LENGTH :][:PART_LENGTH]:
            response.set_cookie(name, part, seconds, secure=secure, **_SESSION)
        elif index == 0 or name in request.cookies:
            response.delete_cookie(name, **_SESSION)


def read_attempt(request: Request, state: str) -> str:
    return request.cookies.get(_attempt_name(request, state), "")


def write_attempt(
    request: Request, response: Response, state: str, value: str, *, secure: bool, seconds: int
) -> None:
    """Each attempt has its own cookie, so that several windows can sign in at once."""
    earlier = [name for name in request.cookies if name.startswith(_attempt_name(request, ""))]
    for name in earlier[: 1 - _MAX_ATTEMPTS]:  # A browser lists the oldest first.
        if _NAME.fullmatch(name):
            response.delete_cookie(name, **_ATTEMPT)
    response.set_cookie(_attempt_name(request, state), value, seconds, secure=secure, **_ATTEMPT)


def remove_attempt(request: Request, response: Response, state: str) -> None:
    response.delete_cookie(_attempt_name(request, state), **_ATTEMPT)


def _part_names(request: Request) -> list[str]:
    name = cookie_name(request)
    return [name, *(f"{name}.{index}" for index in range(1, _MAX_PARTS))]


def _attempt_name(request: Request, state: str) -> str:
    return f"{cookie_name(request)}.attempt.{state[:12]}"
