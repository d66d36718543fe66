"""A Git repository's URL and credentials."""

import asyncio
import base64
import dataclasses
import posixpath
import re
from dataclasses import dataclass, field
from urllib.parse import quote, urlsplit

from helmrunner.api.resources import Key
from helmrunner.api.sources import GitRepository
from helmrunner.sources import errors, urls
from helmrunner.sources.credentials import Secret, refused
from helmrunner.sources.git import failures, github_app
from helmrunner.sources.lookup import Lookup

_PORTS = {"http": 80, "https": 443, "ssh": 22}
_HOST = re.compile(r"[\w:][\w.:-]*")
_SSH_USER = re.compile(r"\w[\w.+@-]*")
_SCP_FORM = re.compile(r"([^/@:]+@[^/:]+):/?(.*)")
_PROXY = re.compile(r"(https?|socks5h?)://(?:([^/]*)@)?([\w.:\[\]-]+)/?")


@dataclass(frozen=True)
class Credentials:
    """They are sent only to the origin of the URL that they were given for."""

    authorization: str = ""
    certificate: bytes = b""
    key: bytes = b""
    identity: bytes = b""
    passphrase: bytes = b""
    known_hosts: bytes = b""


@dataclass(frozen=True)
class Remote:
    url: str
    """It contains no secret."""
    credentials: Credentials = field(default=Credentials(), repr=False)
    authority: bytes = field(default=b"", repr=False)
    proxy: str = field(default="", repr=False)
    app: github_app.App | None = None
    """Its token is not in `credentials`, which name a part of the cache, until `with_token`."""

    @property
    def is_ssh(self) -> bool:
        return self.url.startswith("ssh://")

    def at(self, url: str) -> "Remote":
        """The remote of a redirect or a submodule. Only the same origin gets the credentials."""
        if _origin(self.url).covers(_origin(url)):
            return dataclasses.replace(self, url=_without_secrets(url))
        return Remote(
            _without_secrets(url), Credentials(_login_in(url)), self.authority, self.proxy
        )

    def with_token(self, token: str) -> "Remote":
        login = _basic(github_app.USERNAME, token.encode())
        credentials = dataclasses.replace(self.credentials, authorization=login)
        return dataclasses.replace(self, credentials=credentials)

    def submodule(self, url: str) -> "Remote":
        if url.startswith(("./", "../")):
            parts = urlsplit(self.url)
            url = parts._replace(path=posixpath.normpath(f"{parts.path}/{url}")).geturl()
        elif short := _SCP_FORM.fullmatch(url):
            url = f"ssh://{short[1]}/{short[2]}"
        return self.at(url)

    def redact(self, text: str) -> str:
        """Masks the credentials in git's output, because a server may quote them."""
        scheme, _, token = self.credentials.authorization.partition(" ")
        secrets = [token, self.proxy]
        if scheme == "Basic":
            secrets.append(base64.b64decode(token).partition(b":")[2].decode(errors="replace"))
        for secret in filter(None, secrets):
            text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", "***", text)
        return text


async def of(source: GitRepository, lookup: Lookup) -> Remote:
    spec, namespace = source.spec, source.metadata.namespace
    if spec.provider not in (None, "generic", "github"):
        raise errors.unsupported(f"the provider '{spec.provider}'; use 'generic' with a secretRef")
    origin, is_app = _origin(spec.url), spec.provider == "github"
    if is_app and not (spec.secret_ref and origin.scheme == "https"):
        message = "the provider 'github' needs an https:// URL and a secretRef with a GitHub App"
        raise errors.SourceError(failures.INVALID_PROVIDER, message, retryable=False)
    remote = Remote(_without_secrets(spec.url), Credentials(_login_in(spec.url)))
    if spec.proxy_secret_ref:
        proxy = await Secret.read(lookup, Key(namespace, spec.proxy_secret_ref.name))
        remote = dataclasses.replace(remote, proxy=_proxy(proxy))
    if not spec.secret_ref:
        return remote
    secret = await Secret.read(lookup, Key(namespace, spec.secret_ref.name))
    if remote.is_ssh:
        return dataclasses.replace(remote, credentials=_ssh_credentials(secret))
    await secret.tls_access()  # Its errors name the invalid key, unlike git's.
    app = github_app.read(secret, origin, remote.proxy) if is_app else None
    authorization = "" if app else _authorization(secret, spec.url)
    certificate, key = secret.data.get("tls.crt", b""), secret.data.get("tls.key", b"")
    credentials = Credentials(authorization, certificate, key)
    authority = secret.data.get("ca.crt") or secret.data.get("caFile", b"")
    return dataclasses.replace(remote, credentials=credentials, authority=authority, app=app)


async def usable_identity(credentials: Credentials) -> bytes:
    """The key, decrypted and in OpenSSH's format: ssh cannot read every key that `flux` makes."""
    return await asyncio.to_thread(_convert, credentials.identity.strip(), credentials.passphrase)


def _convert(identity: bytes, passphrase: bytes) -> bytes:
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives import serialization as keys

    load = keys.load_ssh_private_key if b"BEGIN OPENSSH" in identity else keys.load_pem_private_key
    for password in (None, passphrase or None):
        try:
            return load(identity, password).private_bytes(
                keys.Encoding.PEM, keys.PrivateFormat.OpenSSH, keys.NoEncryption()
            )
        except TypeError:
            problem = "is encrypted, and the Secret has no 'password'"
        except (ValueError, UnsupportedAlgorithm):
            problem = "does not open with 'password'" if password else "is not an SSH private key"
            break
    raise errors.SourceError(errors.AUTHENTICATION_FAILED, f"the Secret's 'identity' {problem}")


def _ssh_credentials(secret: Secret) -> Credentials:
    for name in ("identity", "known_hosts"):
        if not secret.data.get(name, b"").strip():
            raise refused(secret.key, f"has no '{name}', which SSH needs")
    identity, known_hosts = secret.data["identity"], secret.data["known_hosts"]
    passphrase = secret.data.get("password", b"")
    return Credentials(identity=identity, passphrase=passphrase, known_hosts=known_hosts)


def _authorization(secret: Secret, url: str) -> str:
    if github_app.is_in(secret):
        message = f"Secret '{secret.key}' is for a GitHub App, but spec.provider is not 'github'"
        raise errors.SourceError(failures.INVALID_PROVIDER, message)
    if token := secret.data.get("bearerToken", b"").strip():
        if not re.fullmatch(rb"[!-~]+", token):
            raise refused(secret.key, "has a 'bearerToken' with spaces or control characters")
        return f"Bearer {token.decode()}"
    # The URL gives what the Secret lacks. Some hosts take a token as the user name alone.
    in_url = urls.login(url) or ("", "")
    username = secret.data.get("username") or in_url[0].encode()
    password = secret.data.get("password") or in_url[1].encode()
    if secret.data.get("password") and not username:
        raise refused(secret.key, "has 'password' but no 'username', and the URL names no user")
    return _basic(username, password) if username or password else ""


def _proxy(secret: Secret) -> str:
    address = _PROXY.fullmatch(secret.data.get("address", b"").decode(errors="replace").strip())
    if not address:
        raise refused(secret.key, "has no http://, https:// or socks5:// URL in 'address'")
    scheme, login, host = address.groups()
    if username := secret.data.get("username"):
        login = f"{quote(username, safe='')}:{quote(secret.data.get('password', b''), safe='')}"
    return f"{scheme}://{login}@{host}" if login else f"{scheme}://{host}"


def _login_in(url: str) -> str:
    login = None if urlsplit(url).scheme == "ssh" else urls.login(url)
    return _basic(login[0].encode(), login[1].encode()) if login else ""


def _basic(username: bytes, password: bytes) -> str:
    return f"Basic {base64.b64encode(username + b':' + password).decode()}"


def _origin(url: str) -> urls.Origin:
    try:
        parts = urlsplit(url)
        if parts.scheme not in _PORTS:
            problem = "only http://, https:// and ssh:// are allowed"
        elif not url.isprintable() or not _HOST.fullmatch(parts.hostname or ""):
            problem = "its host is missing or malformed"
        elif parts.scheme == "ssh" and not _SSH_USER.fullmatch(parts.username or "git"):
            problem = "its user name is malformed"
        elif parts.query or parts.fragment:
            problem = "it has a '?' or a '#'"
        else:
            port = parts.port or _PORTS[parts.scheme]
            return urls.Origin(parts.scheme, parts.hostname or "", port)
    except ValueError:
        problem = "its host or port is malformed (after the host comes '/', not ':')"
    raise urls.refused(url, problem)


def _without_secrets(url: str) -> str:
    parts = urlsplit(url)
    user = f"{parts.username or 'git'}@" if parts.scheme == "ssh" else ""
    return f"{parts.scheme}://{user}{parts.netloc.rpartition('@')[2]}{parts.path}"
