"""The settings of single sign-on, from the `--oidc-*` flags of `helmrunner serve`."""

import ssl
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import yarl

from helmrunner.errors import InputError
from helmrunner.kube import tls
from helmrunner.server.auth.oidc.identity import ClaimMapping
from helmrunner.sources import http

CALLBACK = "/oidc/callback"
"""The page to which the provider sends the browser back."""

_MIN_SECRET_LENGTH = 16
_MIN_KEY_LENGTH = 32
_OWN_PARAMETERS = {
    *("client_id", "code_challenge", "code_challenge_method", "nonce", "redirect_uri"),
    *("response_mode", "response_type", "scope", "state", "uri"),
}


@dataclass(frozen=True, kw_only=True)
class OidcSettings:
    """Raises InputError, which names the flag, for a value that cannot work."""

    issuer: str
    client_id: str
    client_secret: str = field(repr=False)
    claims: ClaimMapping = field(default_factory=ClaimMapping)
    external_url: str = ""
    """Empty on loopback, where the address in the browser is used."""
    scopes: tuple[str, ...] = ()
    """Empty for the usual ones, as far as the provider offers them."""
    parameters: tuple[tuple[str, str], ...] = ()
    authority: bytes = field(default=b"", repr=False)
    session_seconds: float = 12 * 3600
    session_keys: tuple[str, ...] = field(default=(), repr=False)
    """The first one encrypts. Without any, the client's secret does."""

    def __post_init__(self) -> None:
        _check_url("--oidc-issuer", self.issuer)
        if self.external_url and _check_url("--oidc-external-url", self.external_url).path != "/":
            raise InputError("--oidc-external-url cannot have a path: the page needs its own host")
        if not self.client_id:
            raise InputError("--oidc-issuer needs --oidc-client-id")
        if not self.client_secret:
            raise InputError("--oidc-issuer needs --oidc-client-secret-file")
        if not self.session_keys and len(self.client_secret) < _MIN_SECRET_LENGTH:
            raise InputError(
                f"the client's secret has fewer than {_MIN_SECRET_LENGTH} characters, too few to "
                "encrypt sessions with; choose a longer one, or give --oidc-session-key-file"
            )
        if any(len(key) < _MIN_KEY_LENGTH for key in self.session_keys):
            raise InputError(
                f"each line of --oidc-session-key-file needs {_MIN_KEY_LENGTH} characters or "
                "more; make one with `openssl rand -base64 32`"
            )
        for name, value in self.parameters:
            if not (name and value):
                raise InputError("--oidc-auth-parameter takes NAME=VALUE")
            if name in _OWN_PARAMETERS:
                raise InputError(f"--oidc-auth-parameter cannot set {name}, which the server sets")
        try:
            tls.lenient_context(self.authority, system=False)
        except ssl.SSLError:
            raise InputError("--oidc-ca-file holds no PEM certificate") from None

    @property
    def origin(self) -> str:
        """`external_url` as a browser writes it."""
        return str(yarl.URL(self.external_url).origin()) if self.external_url else ""


def read_file(flag: str, path: Path | None) -> bytes:
    try:
        content = path.read_bytes() if path else b""
    except OSError as error:
        raise InputError(f"cannot read {flag} {path}: {error.strerror}") from None
    if path and not content:
        raise InputError(f"{flag} {path} is empty")
    return content


def read_lines(flag: str, path: Path | None) -> tuple[str, ...]:
    """The secrets in a file, one a line."""
    text = read_file(flag, path).decode("utf-8-sig", errors="surrogateescape")
    lines = tuple(filter(None, map(str.strip, text.splitlines())))
    if not all(map(str.isprintable, lines)):
        raise InputError(f"{flag} {path} is not plain text; save it as UTF-8")
    if path and not lines:
        raise InputError(f"{flag} {path} is empty")
    # Anyone could guess such a line, and it would pass for a key.
    if any(line.startswith(("#", "-----")) and " " in line for line in lines):
        raise InputError(f"{flag} {path} cannot have comments or PEM blocks")
    return lines


def read_secret(flag: str, path: Path | None) -> str:
    if len(lines := read_lines(flag, path)) > 1:
        raise InputError(f"{flag} {path} has {len(lines)} lines, and must hold only the secret")
    return "".join(lines)


def read_parameters(given: Sequence[str]) -> tuple[tuple[str, str], ...]:
    return tuple(each.partition("=")[::2] for each in given)


def secure_url(text: object) -> yarl.URL | None:
    """The URL, if it has TLS or stays on this machine."""
    try:
        url = yarl.URL(text) if isinstance(text, str) else yarl.URL()
        is_local = url.scheme == "http" and http.is_loopback(url.host or "")
        return url if url.host and url.port and (url.scheme == "https" or is_local) else None
    except ValueError:
        return None


def _check_url(flag: str, text: str) -> yarl.URL:
    if (url := secure_url(text)) is None:
        raise InputError(f"{flag} must be an https:// URL, or http:// on loopback")
    if url.user or url.password or url.query_string or url.fragment:
        raise InputError(f"{flag} cannot have a login, a query or a fragment")
    return url
