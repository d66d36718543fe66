"""Why a request failed, in words that hold no credentials."""

import email.utils
import time
from dataclasses import dataclass

import aiohttp

from helmrunner.sources import errors, urls
from helmrunner.sources.http.bodies import Document


@dataclass(frozen=True)
class Elsewhere:
    """A host that a request was redirected to, and its WWW-Authenticate headers."""

    origin: urls.Origin
    challenges: list[str]


class StatusError(errors.SourceError):
    """An HTTP error status that a retry would not change."""

    answer: Document | None = None
    """The headers of the source's own server, with the start of the body of a 301 or a 400."""

    def __init__(
        self, message: str, status: int, challenges: list[str], elsewhere: Elsewhere | None = None
    ) -> None:
        reason = errors.AUTHENTICATION_FAILED if status in (401, 403) else errors.FAILED
        super().__init__(reason, message, absent=status == 404)
        self.status = status
        self.challenges = challenges
        """The WWW-Authenticate headers. Those of a host we were redirected to are left out."""
        self.elsewhere = elsewhere


class Busy(errors.TransientError):
    """The server answered 408, 429 or 5xx."""

    def __init__(self, message: str, status: int, retry_after: float) -> None:
        super().__init__(errors.FAILED, message)
        self.status = status
        self.retry_after = retry_after


class UntrustedCertificate(errors.TransientError):
    """The server speaks TLS, but no trusted authority signed its certificate."""


class NotTLS(errors.TransientError):
    """The server answered the TLS handshake in another protocol, such as plain HTTP."""


async def check_status(url: str, response: aiohttp.ClientResponse, *, same_origin: bool) -> None:
    if response.status == 200 or (response.status, response.method) == (201, "POST"):
        return
    message, challenges = _summary(url, response), response.headers.getall("WWW-Authenticate", [])
    if same_origin:
        error = StatusError(message, response.status, challenges)
        body = await response.content.read(4096) if response.status in (301, 400) else b""
        error.answer = Document(body, response.headers, "")
        raise error
    raise StatusError(message, response.status, [], Elsewhere(urls.origin(url), challenges))


def busy(url: str, response: aiohttp.ClientResponse) -> Busy | None:
    if response.status not in (408, 429) and response.status < 500:
        return None
    seconds = _retry_after(response.headers.get("Retry-After", ""))
    return Busy(_summary(url, response), response.status, seconds)


def _retry_after(header: str) -> float:
    """The header is a number of seconds, or a date."""
    if header.isdecimal():
        return float(header)
    try:
        return email.utils.parsedate_to_datetime(header).timestamp() - time.time()
    except (OverflowError, ValueError):
        return 0


def _summary(url: str, response: aiohttp.ClientResponse) -> str:
    cause = f"{response.status} {(response.reason or '')[:80]}".strip()
    return f"{response.method} {urls.redact(url)}: {cause}"


def transient(method: str, url: str, cause: str, error: object = None) -> errors.TransientError:
    message = f"{method} {urls.redact(url)}: {cause}"
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return UntrustedCertificate(errors.FAILED, message)
    if getattr(getattr(error, "os_error", error), "reason", None) == "WRONG_VERSION_NUMBER":
        return NotTLS(errors.FAILED, message)
    return errors.TransientError(errors.FAILED, message)
