"""Signs a browser in and out. The cookie holds the whole session, so any replica can read it."""

import importlib.metadata
import logging
import math
import time
from typing import Literal

from fastapi import APIRouter, Request, Response

from helmrunner.server.auth.authentication import Caller
from helmrunner.server.auth.oidc.sessions import ATTEMPT_SECONDS, OidcSessions
from helmrunner.server.auth.throttle import Client
from helmrunner.server.context import Authenticated, Server, Services
from helmrunner.server.http import cookies
from helmrunner.server.http.errors import HttpError, SessionEnded
from helmrunner.server.models.session import (
    BeginSignOn,
    ProviderAnswer,
    ProviderRedirect,
    Session,
    SignIn,
    SingleSignOn,
)

router = APIRouter(prefix="/session", tags=["session"])

VERSION = importlib.metadata.version("helmrunner")
_MAX_TOKEN_LENGTH = 4000
_GRACE_SECONDS = 3600
"""How long a cookie outlasts its session, so that the page can say that it has expired."""
_NO_TOKEN_NEEDED: dict[str, object] = {"security": [{}]}

_audit_log = logging.getLogger("helmrunner.server.audit")


@router.get("")
async def get_session(request: Request, caller: Authenticated) -> Session:
    server = request.app.state.services
    return _session(server, caller, "header" if "authorization" in request.headers else "cookie")


@router.post("", openapi_extra=_NO_TOKEN_NEEDED)
async def sign_in(given: SignIn, request: Request, response: Response, server: Server) -> Session:
    token = server.authenticator.redeem(given.token.strip())
    caller = await server.authenticator.admit(token, Client.of(request))
    if len(token) > _MAX_TOKEN_LENGTH:
        raise HttpError(422, "the token is too long for a cookie; sign in through OIDC")
    _set_cookie(request, response, server, caller, server.authenticator.begin_session(token))
    await _end_former_session(request, server, but=token)
    return _session(server, caller, "cookie")


@router.delete("", status_code=204, openapi_extra=_NO_TOKEN_NEEDED)
async def sign_out(request: Request, response: Response, server: Server) -> None:
    await _end_former_session(request, server)
    cookies.write_session(request, response, "", secure=False)


@router.get("/oidc", openapi_extra=_NO_TOKEN_NEEDED)
async def get_single_sign_on(server: Server) -> SingleSignOn:
    if (oidc := server.authenticator.oidc) is None:
        return SingleSignOn(enabled=False)
    return SingleSignOn(enabled=True, provider=oidc.provider.host, url=oidc.settings.origin)


@router.post("/oidc", openapi_extra=_NO_TOKEN_NEEDED)
async def begin_single_sign_on(
    request: Request, response: Response, server: Server, given: BeginSignOn | None = None
) -> ProviderRedirect:
    """Where to send the browser. It comes back to `/oidc/callback`."""
    origin = f"{'https' if server.settings.tls else 'http'}://{request.headers.get('host', '')}"
    found = await _oidc(server).begin(origin, ask_again=bool(given and given.ask_again))
    secure = _is_secure(request, server)
    cookies.write_attempt(
        request, response, found.state, found.attempt, secure=secure, seconds=ATTEMPT_SECONDS
    )
    return ProviderRedirect(url=found.url, state=found.state)


@router.post("/oidc/callback", openapi_extra=_NO_TOKEN_NEEDED)
async def finish_single_sign_on(
    given: ProviderAnswer, request: Request, response: Response, server: Server
) -> Session:
    oidc, attempt = _oidc(server), cookies.read_attempt(request, given.state)
    async with server.authenticator.code_throttle.attempt(Client.of(request)):
        token = await oidc.finish(
            attempt, state=given.state, code=given.code, issuer=given.iss, error=given.error[:300]
        )
    caller = await server.authenticator.caller(token)
    _set_cookie(request, response, server, caller, token)
    cookies.remove_attempt(request, response, given.state)
    await _end_former_session(request, server, successor=caller)
    _audit("SignedIn", "signed in", caller.user.name)
    return _session(server, caller, "cookie")


@router.post("/oidc/renew", openapi_extra=_NO_TOKEN_NEEDED)
async def renew_single_sign_on(request: Request, response: Response, server: Server) -> Session:
    """Asks the provider again, if that is due. Any other session is left as it is."""
    _oidc(server)
    if not (token := cookies.read_session(request)):
        raise SessionEnded("you are no longer signed in")
    caller = await server.authenticator.renew(token, Client.of(request))
    if caller.token != token:
        _set_cookie(request, response, server, caller, caller.token)
    return _session(server, caller, "cookie")


def _oidc(server: Services) -> OidcSessions:
    if server.authenticator.oidc is None:
        raise HttpError(404, "this server has no single sign-on")
    return server.authenticator.oidc


def _is_secure(request: Request, server: Services) -> bool:
    # Behind a proxy that terminates TLS, only the browser knows the scheme.
    return bool(server.settings.tls) or request.headers.get("origin", "").startswith("https:")


def _set_cookie(
    request: Request, response: Response, server: Services, caller: Caller, value: str
) -> None:
    secure, seconds = _is_secure(request, server), None
    if caller.session:
        oidc = _oidc(server)
        secure = secure or oidc.settings.origin.startswith("https:")
        seconds = math.ceil(oidc.seconds_left(caller.session)) + _GRACE_SECONDS
    cookies.write_session(request, response, value, secure=secure, seconds=seconds)


async def _end_former_session(
    request: Request, server: Services, *, but: str = "", successor: Caller | None = None
) -> None:
    token = cookies.read_session(request)
    if token != but and (name := await server.authenticator.sign_out(token, successor)):
        _audit("SignedOut", "signed out", name)


def _audit(reason: str, message: str, user: str) -> None:
    _audit_log.info("%s %s", user, message, extra={"fields": {"reason": reason, "user": user}})


def _session(server: Services, caller: Caller, method: Literal["cookie", "header"]) -> Session:
    found = Session(
        user=caller.user.name, groups=caller.user.groups, method=method, version=VERSION
    )
    if session := caller.session:
        found.provider = _oidc(server).provider.host
        if session.refresh_token:
            found.renew_in = max(0, round(session.renew_at - time.time(), 1))
    return found
