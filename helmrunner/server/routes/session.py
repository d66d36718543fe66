"""Signs a browser in and out. The cookie holds the token, so any replica can read it."""

import importlib.metadata
from typing import Any, Literal

from fastapi import APIRouter, Request, Response

from helmrunner.server.auth.authentication import Caller
from helmrunner.server.context import Authenticated, Server
from helmrunner.server.http import middleware
from helmrunner.server.http.errors import HttpError
from helmrunner.server.models.session import Session, SignIn

router = APIRouter(prefix="/session", tags=["session"])

VERSION = importlib.metadata.version("helmrunner")
_MAX_COOKIE_LENGTH = 4000
_COOKIE: dict[str, Any] = {"path": middleware.API, "httponly": True, "samesite": "strict"}
_NO_TOKEN_NEEDED: dict[str, object] = {"security": [{}]}


@router.get("")
async def get_session(request: Request, caller: Authenticated) -> Session:
    return _session(caller, "header" if "authorization" in request.headers else "cookie")


@router.post("", openapi_extra=_NO_TOKEN_NEEDED)
async def sign_in(given: SignIn, request: Request, response: Response, server: Server) -> Session:
    token = server.authenticator.redeem(given.token.strip())
    caller = await server.authenticator.caller(token)
    if len(token) > _MAX_COOKIE_LENGTH:
        raise HttpError(422, "the token is too long for a cookie; sign in through an OIDC proxy")
    # Behind a proxy that terminates TLS, only the browser knows the scheme.
    secure = bool(server.settings.tls) or request.headers.get("origin", "").startswith("https:")
    response.set_cookie(middleware.cookie_name(request), token, secure=secure, **_COOKIE)
    return _session(caller, "cookie")


@router.delete("", status_code=204, openapi_extra=_NO_TOKEN_NEEDED)
async def sign_out(request: Request, response: Response, server: Server) -> None:
    name = middleware.cookie_name(request)
    server.authenticator.end_session(request.cookies.get(name, ""))
    response.delete_cookie(name, **_COOKIE)


def _session(caller: Caller, method: Literal["cookie", "header"]) -> Session:
    return Session(user=caller.user.name, groups=caller.user.groups, method=method, version=VERSION)
