"""Checks, joins and redacts the URLs of sources."""

import re
from typing import NamedTuple
from urllib.parse import quote, unquote, urljoin, urlsplit, urlunsplit

from helmrunner.sources import errors

_PORTS = {"http": 80, "https": 443}


class Origin(NamedTuple):
    scheme: str
    host: str
    port: int

    def covers(self, other: "Origin") -> bool:
        """Whether credentials meant for this origin may be sent to `other`."""
        upgraded = self == ("http", other.host, 80) and other == ("https", self.host, 443)
        return self == other or upgraded


def origin(url: str) -> Origin:
    """Raises for anything but an HTTP or HTTPS URL."""
    try:
        parts = urlsplit(url)
        if parts.scheme not in _PORTS:
            raise refused(url, "only http:// and https:// are allowed")
        if not parts.hostname:
            raise refused(url, "it has no host")
        return Origin(parts.scheme, parts.hostname, parts.port or _PORTS[parts.scheme])
    except ValueError:
        raise refused(url, "its host or port is malformed") from None


def join(base: str, reference: str) -> str:
    try:
        return urljoin(base, reference)
    except ValueError:
        raise refused(reference, "its host or port is malformed") from None


def below(repository: str, reference: str) -> str:
    """Resolves as Helm does: a relative reference inherits the repository's query."""
    base = urlsplit(repository)
    url = join(urlunsplit(base._replace(path=base.path.rstrip("/") + "/", query="")), reference)
    relative = not urlsplit(reference).scheme and not urlsplit(reference).netloc
    if relative and base.query:
        return urlunsplit(urlsplit(url)._replace(query=base.query))
    return url


def login(url: str) -> tuple[str, str] | None:
    parts = urlsplit(url)
    if parts.username is None:
        return None
    return unquote(parts.username), unquote(parts.password or "")


def for_request(url: str) -> str:
    """The URL without its login. Existing escapes stay, because signed URLs depend on them."""
    parts = urlsplit(url)
    path, query = (quote(part, safe="%/:?@[]!$&'()*+,;=") for part in (parts.path, parts.query))
    return urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], path, query, ""))


def redact(url: str) -> str:
    """The URL without its login and query, which may be secret. It may be malformed."""
    scheme, rest = re.findall(r"(?s)^(\w+://)?(.*)", url)[0]
    address, *query = re.split(r"[?#]", rest, maxsplit=1)
    if query and "@" in query[0] and not re.match(r"(?:[^/@]*+@)*+[^/:]++(:\d+)?/", address):
        return f"{scheme}..."  # Perhaps a password with an unescaped "?" or "#".
    return f"{scheme}{address.rpartition('@')[2]}"[:300]


def refused(url: str, why: str) -> errors.SourceError:
    return errors.invalid_url(f"the URL '{redact(url)}' is refused: {why}")
