"""Checks each request's host, origin, token and size, and adds security headers to responses."""

import ipaddress
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from fastapi import Request
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from helmrunner.server.auth.authentication import Authenticator
from helmrunner.server.auth.throttle import Client
from helmrunner.server.http import cookies, errors
from helmrunner.server.http.cookies import API
from helmrunner.server.http.errors import HttpError, SessionEnded
from helmrunner.server.settings import Settings

MAX_BODY_BYTES = 2 * 2**20
"""It is larger than etcd's limit for one object."""

_PROBES = ("/healthz", "/readyz")
_PUBLIC = {
    ("GET", f"{API}/openapi.json"),
    ("POST", f"{API}/session"),
    ("DELETE", f"{API}/session"),
    ("GET", f"{API}/session/oidc"),
    ("POST", f"{API}/session/oidc"),
    ("POST", f"{API}/session/oidc/callback"),
    ("POST", f"{API}/session/oidc/renew"),
}
_EXPECTED_USER = "x-helmrunner-user"
"""The user whom a window shows. Another window may have changed the cookie since."""
_LIMIT = "helmrunner.max_body_bytes"
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; font-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    # Under no-referrer, a browser would send `Origin: null` with the page's own requests.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


def allow_body(request: Request, max_bytes: int) -> None:
    """Gives one request another limit. Call it before the body is read."""
    request.scope[_LIMIT][0] = max_bytes


@dataclass(eq=False)
class SecurityMiddleware:
    """Authenticates here and not in each route, so that no route can forget it."""

    app: ASGIApp
    settings: Settings
    authenticator: Authenticator

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = False

        async def send_with_headers(message: Message) -> None:
            nonlocal started
            if message["type"] == "http.response.start":
                started, headers = True, MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        request = Request(scope)
        try:
            await self._check_request(request)
            await self.app(scope, _limit_body(request, receive), send_with_headers)
        except Exception as error:
            response = errors.response(error)
            if not started:
                await response(scope, receive, send_with_headers)

    async def _check_request(self, request: Request) -> None:
        path, headers = request.scope["path"], request.headers
        if path not in _PROBES:
            self._check_host(headers.get("host", ""))
        if not path.startswith("/api/"):
            return
        _check_origin(request)
        if (request.method, path) in _PUBLIC:
            return
        if "authorization" in headers:
            scheme, _, token = headers["authorization"].partition(" ")
            if scheme.lower() != "bearer":
                raise HttpError(401, "the Authorization header must be `Bearer TOKEN`")
        elif not (token := cookies.read_session(request)):
            if _EXPECTED_USER in headers:
                raise SessionEnded("you are no longer signed in")
            raise HttpError(401, "send a token as `Authorization: Bearer TOKEN`, or sign in")
        elif request.method != "GET" and "x-requested-with" not in headers:
            raise HttpError(403, "a change made with the cookie needs the header X-Requested-With")
        caller = await self.authenticator.admit(token.strip(), Client.of(request))
        if _EXPECTED_USER in headers and unquote(headers[_EXPECTED_USER]) != caller.user.name:
            raise SessionEnded("someone else has signed in meanwhile", reason="UserChanged")
        request.state.caller = caller

    def _check_host(self, header: str) -> None:
        """Refuses unknown host names, to prevent DNS rebinding."""
        allowed = self.settings.allowed_hosts
        if not allowed and not self.settings.is_local:
            return
        name = header
        try:
            name = urlsplit(f"//{header}").hostname or ""
            ipaddress.ip_address(name)
        except ValueError:
            external = urlsplit(oidc.origin).hostname if (oidc := self.settings.oidc) else None
            if name not in ("localhost", external, *allowed):
                raise HttpError(421, f"this server is not {name!r}; see --allow-host") from None


def _check_origin(request: Request) -> None:
    """Refuses other origins even with a bearer token, which a proxy may add from its own cookie."""
    headers = request.headers
    if site := headers.get("sec-fetch-site"):
        foreign = site not in ("same-origin", "none")
    else:
        origin = headers.get("origin")
        foreign = origin is not None and origin.partition("://")[2] != headers.get("host")
    if foreign:
        raise HttpError(403, "requests from another origin are refused")


def _limit_body(request: Request, receive: Receive) -> Receive:
    limit = request.scope[_LIMIT] = [MAX_BODY_BYTES]
    announced, received = int(request.headers.get("content-length", 0)), 0

    async def bounded() -> Message:
        nonlocal received
        if announced <= limit[0]:
            message = await receive()
            received += len(message.get("body", b""))
            if received <= limit[0]:
                return message
        raise HttpError(413, f"the request's body is larger than {limit[0]} bytes")

    return bounded
