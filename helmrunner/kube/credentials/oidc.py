"""The `oidc` auth-provider, which keeps its tokens in the kubeconfig."""

import asyncio
import base64
import contextlib
import json
import os
import ssl
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote_plus

import aiohttp
import tenacity
import yarl

from helmrunner.formats import yaml
from helmrunner.kube import connection_errors, proxies, sessions, tls
from helmrunner.kube.credentials.base import BlockingCredentials, Login
from helmrunner.kube.errors import ConfigError
from helmrunner.kube.kubeconfig import fields
from helmrunner.kube.kubeconfig.fields import Section

_MARGIN_SECONDS = 10
_TIMEOUT = aiohttp.ClientTimeout(total=30)
_ERRORS = ("invalid_request", "invalid_client", "invalid_grant", "unauthorized_client")
"""The only parts of a refusal that are quoted, since its other text may repeat a token."""


@dataclass(eq=False)
class OidcProvider(BlockingCredentials):
    settings: Section = field(repr=False)
    path: Path
    """The kubeconfig that defines `user`."""
    user: str

    def __post_init__(self) -> None:
        for name in ("idp-issuer-url", "client-id"):
            if not fields.text(self.settings, name):
                raise ConfigError(f"the kubeconfig's oidc auth-provider has no {name}")

    def log_in(self) -> Login:
        if login := self._unexpired():
            return login
        with contextlib.suppress(OSError, ValueError, LookupError):
            # kubectl may have spent our refresh token, and stored the next one.
            self.settings = self._stored()[1]
        if login := self._unexpired():
            return login
        if not fields.text(self.settings, "refresh-token"):
            raise ConfigError("the kubeconfig has no valid id-token, and no refresh-token")
        if not (os.access(self.path, os.W_OK) and os.access(self.path.resolve().parent, os.W_OK)):
            raise ConfigError(f"the id-token has expired, and {self.path} cannot be written")
        tokens = asyncio.run(self._refresh())
        self.settings = self.settings | tokens
        try:
            self._store(tokens)
        except (OSError, ValueError, LookupError) as error:
            raise ConfigError(f"cannot store the new tokens in {self.path}: {error}") from None
        return self._login_of(tokens["id-token"])

    def _unexpired(self) -> Login | None:
        token = fields.text(self.settings, "id-token")
        return login if token and (login := self._login_of(token)).expires > time.time() else None

    def _login_of(self, token: str) -> Login:
        try:
            _, payload, _ = token.split(".")
            expires = float(json.loads(base64.urlsafe_b64decode(payload + "==")).get("exp", 0))
        except (ValueError, TypeError, AttributeError):
            raise ConfigError("the kubeconfig's id-token is not a JWT") from None
        return Login(f"Bearer {token}", expires=expires - _MARGIN_SECONDS)

    async def _refresh(self) -> dict[str, str]:
        issuer, client, secret, refresh_token = (
            fields.text(self.settings, name)
            for name in ("idp-issuer-url", "client-id", "client-secret", "refresh-token")
        )
        _, found = await self._ask("GET", f"{issuer.rstrip('/')}/.well-known/openid-configuration")
        if not isinstance(url := found.get("token_endpoint"), str):
            raise ConfigError(f"cannot refresh the id-token: {issuer} names no token_endpoint")
        form = {"grant_type": "refresh_token", "refresh_token": refresh_token}
        login = {"Authorization": aiohttp.encode_basic_auth(quote_plus(client), quote_plus(secret))}
        status, answer = await self._ask("POST", url, data=form, headers=login)
        if status >= 400:  # Some providers take the client only in the form, which Go tries next.
            form |= {"client_id": client} | ({"client_secret": secret} if secret else {})
            status, answer = await self._ask("POST", url, data=form)
        if status != 200 or not answer.get("id_token"):
            cause = answer["error"] if answer.get("error") in _ERRORS else "no id_token"
            problem = f"{issuer} answered {status} with {cause}"
            raise ConfigError(f"cannot refresh the id-token: {problem}; log in again")
        renewed = answer.get("refresh_token") or refresh_token
        return {"id-token": str(answer["id_token"]), "refresh-token": str(renewed)}

    async def _ask(self, method: str, address: str, **options: Any) -> tuple[int, Section]:
        authority = fields.file_or_data(self.settings, "idp-certificate-authority") or b""
        try:
            url = yarl.URL(address)
            proxy = proxies.from_environment(url.scheme, url.host or "", url.port or 0)
            context = tls.lenient_context(authority, system=not authority)
            async with (
                sessions.create(context, proxy, timeout=_TIMEOUT) as session,
                session.request(method, url, allow_redirects=method == "GET", **options) as reply,
            ):
                body = await reply.read()
        except (aiohttp.ClientError, TimeoutError, ssl.SSLError, ValueError) as error:
            cause = connection_errors.describe(error)
            raise ConfigError(f"cannot refresh the id-token at {address}: {cause}") from None
        with contextlib.suppress(ValueError):
            if isinstance(answer := json.loads(body), dict):
                return reply.status, answer
        return reply.status, {}

    def _stored(self) -> tuple[Section, Section]:
        """The file as it is now, and the provider's settings within it."""
        document = yaml.load(self.path.read_bytes())
        for entry in fields.sections(document if isinstance(document, dict) else {}, "users"):
            provider = fields.section(fields.section(entry, "user"), "auth-provider")
            if entry.get("name") == self.user and (settings := fields.section(provider, "config")):
                return document, settings
        raise LookupError("its user has gone")

    def _store(self, tokens: dict[str, str]) -> None:
        target = self.path.resolve()
        with _locked(self.path), tempfile.TemporaryDirectory(dir=target.parent) as folder:
            document, settings = self._stored()
            settings |= tokens
            new = Path(folder, "config")
            new.write_text(yaml.dump(document), "utf-8")
            found = target.stat()
            new.chmod(found.st_mode)
            with contextlib.suppress(PermissionError):  # Under sudo, the file stays its owner's.
                os.chown(new, found.st_uid, found.st_gid)
            new.replace(target)


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Holds the lock file that kubectl makes while it writes."""
    lock = Path(f"{path}.lock")
    tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(FileExistsError),
        stop=tenacity.stop_after_delay(2),
        wait=tenacity.wait_fixed(0.05),
        reraise=True,
    )(lock.touch, exist_ok=False)
    try:
        yield
    finally:
        lock.unlink()
