"""Logs in to GitHub as an App: its private key buys an installation's short-lived token."""

import asyncio
import dataclasses
import re
import time
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import orjson

from helmrunner.api.resources import Key
from helmrunner.cloud.errors import CloudError
from helmrunner.cloud.principal import text_of
from helmrunner.cloud.tokens import Expiring, TokenCache
from helmrunner.sources import errors, urls
from helmrunner.sources.credentials import Secret, refused
from helmrunner.sources.http import ANONYMOUS, Access, Http, StatusError

USERNAME = b"x-access-token"
PUBLIC_API = "https://api.github.com"
_ID, _KEY, _URL = "githubAppID", "githubAppPrivateKey", "githubAppBaseURL"
_INSTALLATION, _OWNER = "githubAppInstallationID", "githubAppInstallationOwner"
_FORMS = {_ID: "[0-9]+", _INSTALLATION: "[0-9]+", _OWNER: "[A-Za-z0-9][A-Za-z0-9_-]*"}
_TLS_KEYS = ("ca.crt", "tls.crt", "tls.key", "caFile", "certFile", "keyFile")
_MAX_ANSWER_BYTES = 4 * 2**20


@dataclass(frozen=True)
class App:
    """All that decides a token. Only a source with the very same private key shares one."""

    secret: Key
    id: str
    installation: str
    owner: str
    api: str
    private_key: bytes = field(repr=False)
    tls: tuple[tuple[str, bytes], ...] = field(repr=False)
    proxy: str = field(repr=False)


def is_in(secret: Secret) -> bool:
    return bool(secret.data.get(_ID))


def read(secret: Secret, repository: urls.Origin, proxy: str) -> App:
    text = {name: text_of(secret.data, name) for name in (*_FORMS, _KEY, _URL)}
    for name in (_ID, _KEY):
        if not text[name]:
            raise refused(secret.key, f"has no '{name}', which the provider 'github' needs")
    if bool(text[_INSTALLATION]) == bool(text[_OWNER]):
        raise refused(secret.key, f"must have exactly one of '{_INSTALLATION}' and '{_OWNER}'")
    for name, form in _FORMS.items():
        if text[name] and not re.fullmatch(form, text[name]):
            kind = "an account's name" if name == _OWNER else "a number"
            raise refused(secret.key, f"has a '{name}' that is not {kind}")
    api = text[_URL].rstrip("/") or PUBLIC_API
    if not re.fullmatch(r"https://[^\s@?#]+", api):
        raise refused(secret.key, f"has a '{_URL}' that is not a plain https:// URL")
    # Whoever may write a GitRepository must not be able to send the token to a host of theirs.
    if urls.origin(api).host not in (repository.host, f"api.{repository.host}"):
        problem = f"is for the GitHub at {api}, so its token is not sent to {repository.host}"
        raise refused(secret.key, f"{problem}; for GitHub Enterprise, set '{_URL}'")
    if proxy.startswith("socks"):
        raise errors.unsupported("a SOCKS proxy with the provider 'github'")
    tls = tuple((name, secret.data[name]) for name in _TLS_KEYS if name in secret.data)
    ids = text[_ID], text[_INSTALLATION], text[_OWNER]
    return App(secret.key, *ids, api, text[_KEY].encode(), tls, proxy)


class Tokens:
    def __init__(self) -> None:
        self._http = Http()
        self._cache = TokenCache[App]()

    async def close(self) -> None:
        await self._http.close()

    async def get(self, app: App, timeout: float) -> str:
        async def obtain() -> Expiring[str]:
            try:
                return await self._create(app, timeout)
            except errors.SourceError as error:
                raise CloudError(str(error)) from error  # The cache then keeps a valid token.

        action = f"cannot log in as the GitHub App of Secret '{app.secret}'"
        with errors.wrap(CloudError, errors.AUTHENTICATION_FAILED, action):
            return await self._cache.get(app, obtain)

    def drop(self, app: App) -> None:
        self._cache.drop(lambda each: each == app)

    async def _create(self, app: App, timeout: float) -> Expiring[str]:
        access = await Secret(app.secret, dict(app.tls)).tls_access() or ANONYMOUS
        assertion = await asyncio.to_thread(_assertion, app)
        access = dataclasses.replace(access, token=assertion, proxy=app.proxy)
        try:
            installation = app.installation or await self._installation(app, access, timeout)
            url = f"{app.api}/app/installations/{installation}/access_tokens"
            answer = await self._call("POST", url, access, timeout)
            if not re.fullmatch("[!-~]+", answer["token"]):
                raise ValueError
            expires = datetime.fromisoformat(answer["expires_at"]).timestamp()
        except StatusError as error:
            installed = _INSTALLATION if app.installation else _OWNER
            advice = {
                401: f"; check '{_ID}', '{_KEY}' and this machine's clock",
                403: "; the installation may be suspended, or over its rate limit",
                404: f"; the App has no such installation, or '{installed}' or '{_URL}' is wrong",
            }
            raise errors.failed(f"{error}{advice.get(error.status, '')}") from None
        except (LookupError, TypeError, ValueError):
            raise errors.failed(f"{app.api} does not answer as GitHub's API does") from None
        return Expiring(answer["token"], expires)

    async def _installation(self, app: App, access: Access, timeout: float) -> int:
        async def of(kind: str) -> int:
            url = f"{app.api}/{kind}/{app.owner}/installation"
            return int((await self._call("GET", url, access, timeout))["id"])

        try:
            return await of("orgs")
        except StatusError as error:
            if error.status != 404:
                raise
        return await of("users")

    async def _call(self, method: str, url: str, access: Access, timeout: float) -> Any:
        answer = await self._http.read(
            url,
            method=method,
            access=access,
            accept="application/vnd.github+json",
            max_bytes=_MAX_ANSWER_BYTES,
            timeout=timeout,
        )
        return orjson.loads(answer.body)


def _assertion(app: App) -> str:
    """The JWT that proves the App's identity. It starts in the past, since clocks differ."""
    import jwt
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    try:
        key = load_pem_private_key(app.private_key, None)
    except (TypeError, ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, RSAPrivateKey):
        raise errors.failed(f"'{_KEY}' is not an unencrypted PEM RSA private key")
    now = int(time.time())
    return jwt.encode({"iss": app.id, "iat": now - 60, "exp": now + 300}, key, "RS256")
