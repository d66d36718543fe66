"""Talks to the OpenID provider. Authlib makes the requests and validates the ID tokens.

They are sent with our own HTTP sessions, for the same proxies and TLS as everywhere else.
"""

import contextlib
import json
import logging
import time
from collections.abc import Awaitable, Mapping
from typing import Any, cast
from urllib.parse import quote

import aiohttp
import yarl
from authlib.integrations.base_client.async_openid import AsyncOpenIDMixin
from authlib.integrations.base_client.errors import InvalidIDTokenError
from authlib.oauth2.auth import ClientAuth
from authlib.oauth2.rfc6749.parameters import prepare_grant_uri, prepare_token_request
from authlib.oauth2.rfc7009.parameters import prepare_revoke_token_request
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from joserfc.jwk import KeySetSerialization

from helmrunner.api.resources import Object
from helmrunner.concurrency.ttl_cache import AsyncTTLCache
from helmrunner.kube import connection_errors, proxies, sessions, tls
from helmrunner.server.auth.oidc.settings import OidcSettings, secure_url
from helmrunner.server.http.errors import HttpError

_log = logging.getLogger(__name__)

_TIMEOUT = aiohttp.ClientTimeout(total=10)
_MAX_ANSWER_BYTES = 2**20
_CLOCK_SKEW_SECONDS = 60
_USUAL_SCOPES = ("email", "profile", "groups", "offline_access")
_ENDPOINTS = ("authorization_endpoint", "token_endpoint", "jwks_uri")
_OPTIONAL_ENDPOINTS = ("userinfo_endpoint", "revocation_endpoint")
_CLIENT_ERRORS = ("invalid_client", "unauthorized_client")
_REFUSALS = (400, 401, 403)
_TIME_ERRORS = ("in the future", "not yet valid", "is expired")
_FORM = {"Content-Type": "application/x-www-form-urlencoded"}


class GrantRefused(Exception):
    """The provider has refused a code or a refresh token."""


class Provider(AsyncOpenIDMixin):
    """Raises HttpError with 503 while the provider is down, and 502 for an unusable answer."""

    jwks_refresh_interval = 0  # ID tokens come only from the provider, so no caller can force this.

    def __init__(self, settings: OidcSettings, *, seconds: float) -> None:
        """`seconds` is how long its configuration and its keys are kept."""
        self.client_id = settings.client_id
        self.host = yarl.URL(settings.issuer).host or ""
        self._settings = settings
        self._tls = tls.lenient_context(settings.authority, system=not settings.authority)
        self._documents = AsyncTTLCache[Object](seconds)
        self._logins = _logins(settings.client_id, settings.client_secret)
        self._proven: ClientAuth | None = None
        """The way of sending the client's secret that the provider has last accepted."""

    async def load_server_metadata(self) -> Object:
        return await self._documents.get("metadata", self._discover)

    async def fetch_jwk_set(self, force: bool = False) -> KeySetSerialization:
        url = (await self.load_server_metadata())["jwks_uri"]
        found = self._get(url) if force else self._documents.get("keys", lambda: self._get(url))
        return cast(KeySetSerialization, await found)

    async def authorization_url(
        self, redirect_uri: str, *, state: str, nonce: str, verifier: str, ask_again: bool
    ) -> str:
        metadata = await self.load_server_metadata()
        offered = _listed(metadata, "scopes_supported") or _USUAL_SCOPES[:2]
        scopes = self._settings.scopes or [each for each in _USUAL_SCOPES if each in offered]
        more = dict(self._settings.parameters)
        if ask_again:  # `max_age` asks for the same, and not every provider takes two prompts.
            more |= {"max_age": "0"} if "prompt" in more else {"prompt": "login"}
        return prepare_grant_uri(
            metadata["authorization_endpoint"],
            self._settings.client_id,
            "code",
            redirect_uri,
            list(dict.fromkeys(["openid", *scopes])),
            state,
            nonce=nonce,
            code_challenge=create_s256_code_challenge(verifier),
            code_challenge_method="S256",
            **more,
        )

    async def redeem(
        self, code: str, redirect_uri: str, *, nonce: str, verifier: str
    ) -> tuple[Object, Object]:
        """The tokens, and the claims of the ID token."""
        tokens = await self._grant(
            "authorization_code", code=code, redirect_uri=redirect_uri, code_verifier=verifier
        )
        parsed = self.parse_id_token(tokens, nonce, leeway=_CLOCK_SKEW_SECONDS)
        if (claims := await self._validated(parsed)) is None:
            raise self._unusable("it sent no ID token")
        return tokens, claims

    async def refresh(self, token: str, original: Object) -> tuple[Object, Object | None]:
        """The tokens, and the claims of the ID token if there is a new one."""
        tokens = await self._grant("refresh_token", refresh_token=token)
        parsed = self.parse_refreshed_id_token(tokens, original, leeway=_CLOCK_SKEW_SECONDS)
        return tokens, await self._validated(parsed)

    async def user_claims(self, access_token: str, subject: str) -> Object:
        """What the UserInfo endpoint says. Nothing if there is none, or it is not for us."""
        if not (url := (await self.load_server_metadata()).get("userinfo_endpoint")):
            return {}
        status, claims = await self._ask("GET", url, {"Authorization": f"Bearer {access_token}"})
        if status != 200 or not claims:
            _log.info("the UserInfo endpoint answered %s, without claims in JSON", status)
            return {}
        if claims.get("sub") != subject:
            raise self._unusable("its UserInfo is about someone else than its ID token")
        return claims

    async def revoke(self, refresh_token: str) -> None:
        if url := (await self.load_server_metadata()).get("revocation_endpoint"):
            body, _ = prepare_revoke_token_request(refresh_token, "refresh_token")
            status, _ = await self._post(url, body)
            if status >= 300:
                raise self._unusable(f"it answered {status} to a revocation")

    async def _discover(self) -> Object:
        issuer = self._settings.issuer
        found = await self._get(f"{issuer.rstrip('/')}/.well-known/openid-configuration")
        if found.get("issuer") != issuer:
            named = f"{found.get('issuer')!r:.200}"
            raise self._unusable(f"it calls itself {named}, but the issuer is set to {issuer!r}")
        for name in (*_ENDPOINTS, *filter(found.get, _OPTIONAL_ENDPOINTS)):
            if not secure_url(found.get(name)):
                raise self._unusable(f"its {name} is not an https:// URL")
        # Only the provider may be able to sign, and HMAC's key would be shared.
        name = "id_token_signing_alg_values_supported"
        offered = _listed(found, name)
        return found | {name: [each for each in offered if not str(each).startswith("HS")]}

    async def _grant(self, grant_type: str, **fields: Any) -> Object:
        await self.fetch_jwk_set()  # First, since the grant may be spent by the request.
        url = (await self.load_server_metadata())["token_endpoint"]
        status, answer = await self._post(url, prepare_token_request(grant_type, **fields))
        error = f"{answer.get('error', status)!s:.60}"
        if _refuses_client(status, answer):
            raise self._unusable(f"it refuses this server's client id or secret ({error})")
        if status in _REFUSALS:
            raise GrantRefused(error)
        if status != 200 or not isinstance(answer.get("access_token"), str):
            raise self._unusable(f"it answered {status}, without tokens")
        return answer

    async def _validated(self, parsed: Awaitable[Mapping[str, Any] | None]) -> Object | None:
        try:
            claims = await parsed
        except InvalidIDTokenError as error:
            cause = f"{error.description or error.error!s:.200}"
            if any(words in cause for words in _TIME_ERRORS):
                cause += "; the provider's clock or this server's may be wrong"
        except (AttributeError, LookupError, TypeError, ValueError):
            cause = "it is malformed, or the provider's keys are"
        else:
            return None if claims is None else dict(claims)
        raise HttpError(401, f"the provider's ID token is not valid: {cause}")

    async def _get(self, url: str) -> Object:
        status, answer = await self._ask("GET", url, {})
        if status != 200 or not answer:
            raise self._unusable(f"{url} answered {status}, without the expected JSON")
        return answer

    async def _post(self, url: str, body: str) -> tuple[int, Object]:
        """Tries each way of sending the secret, as discovery cannot say which is our client's."""
        metadata, refusals = await self.load_server_metadata(), []
        offered = _listed(metadata, "token_endpoint_auth_methods_supported")
        logins = [login for method, login in self._logins if method in offered]
        logins = logins or [login for _, login in self._logins]
        for login in sorted(logins, key=lambda each: each is not self._proven):
            _, headers, form = login.prepare("POST", url, dict(_FORM), body)
            status, answer = await self._ask("POST", url, headers, form)
            if "access_token" in answer:
                self._proven = login
            # Some providers refuse a client and a grant alike, with a bare status.
            is_unclear = status in _REFUSALS and not answer.get("error")
            if not (_refuses_client(status, answer) or (is_unclear and login is not self._proven)):
                return status, answer
            refusals.append((status, answer))
        return min(refusals, key=lambda each: _refuses_client(*each))

    async def _ask(
        self, method: str, address: str, headers: Mapping[str, str], body: str | None = None
    ) -> tuple[int, Object]:
        url, content = yarl.URL(address), b""
        proxy = proxies.from_environment(url.scheme, url.host or "", url.port or 0)
        headers = {"Accept": "application/json", **headers}
        try:
            async with (
                sessions.create(self._tls, proxy, timeout=_TIMEOUT, headers=headers) as session,
                session.request(method, url, data=body, allow_redirects=False) as response,
            ):
                async for chunk in response.content.iter_any():
                    if len(content := content + chunk) > _MAX_ANSWER_BYTES:
                        raise self._unusable("its answer is too large")
        except (aiohttp.ClientError, OSError) as error:
            raise self._unavailable(connection_errors.describe(error)) from None
        if response.status in (408, 429) or response.status >= 500:
            raise self._unavailable(f"it answered {response.status}")
        with contextlib.suppress(ValueError, RecursionError):
            if isinstance(answer := json.loads(content), dict):
                return response.status, answer
        return response.status, {}

    def _unavailable(self, cause: str) -> HttpError:
        message = f"the sign-in provider {self.host} is not available: {cause}"
        return HttpError(503, message, reason="ProviderFailed")

    def _unusable(self, cause: str) -> HttpError:
        message = f"the sign-in provider {self.host} cannot be used: {cause}"
        return HttpError(502, message, reason="ProviderFailed")


def lifetime(claims: Object) -> float:
    """The seconds for which a valid ID token counts from now. The provider's clock may differ."""
    left = claims["exp"] + _CLOCK_SKEW_SECONDS - time.time()
    return float(min(claims["exp"] - claims["iat"], left))


def _logins(client_id: str, secret: str) -> list[tuple[str, ClientAuth]]:
    basic, post = "client_secret_basic", "client_secret_post"
    found = [(method, ClientAuth(client_id, secret, method)) for method in (basic, post)]
    # Not every provider undoes the percent-encoding that the standard asks for.
    if (both := client_id + secret).isascii() and quote(both, safe="") != both:
        found.append((basic, ClientAuth(client_id, secret, basic, encode_client_credentials=False)))
    return found


def _refuses_client(status: int, answer: Object) -> bool:
    error = answer.get("error")
    return error in _CLIENT_ERRORS or (status == 401 and error != "invalid_grant")


def _listed(metadata: Object, name: str) -> list[Any]:
    return found if isinstance(found := metadata.get(name), list) else []
