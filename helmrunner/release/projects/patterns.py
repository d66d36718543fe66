"""Matching names and URLs against a project's patterns."""

import fnmatch
import re
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import unquote

ANY = "*"

_PORTS = {"http": "80", "https": "443", "ssh": "22", "oci": "443"}
_URL = re.compile(
    r"(?P<scheme>[a-z]+)://(?:[^/?#@\\]*@)?(?P<host>[\w.*-]+|\[[0-9a-f:.]+\])"
    r"(?::(?P<port>\d+|\*))?(?P<path>/[^?#]*)?(?P<query>\?[^#]*)?",
    re.ASCII | re.IGNORECASE,
)
_PRINTABLE = re.compile(r"[!-~]{1,2048}")
# Some servers drop what follows a semicolon before they resolve a segment.
_DOT_SEGMENT = re.compile(r"[/?]\.\.?([/?;]|$)|\\")


@dataclass(frozen=True)
class _Address:
    scheme: str
    host: list[str]
    port: str
    path: list[str]


def matches(pattern: str, text: str) -> bool:
    """Whether the text matches. `*` stands for any text, and nothing else is special."""
    return fnmatch.fnmatchcase(text, re.sub(r"[\[?]", r"[\g<0>]", pattern))


def matches_url(pattern: str, url: str) -> bool:
    """Whether the URL matches, part by part, so that no `*` reaches into the next part.

    A URL that programs could read in different ways matches no pattern but `*`.
    """
    if pattern == ANY:
        return True
    wanted, found = _parse(pattern), _parse(url)
    if not (wanted and found and wanted.scheme == found.scheme):
        return False
    same_server = wanted.port in (ANY, found.port) and _matches_parts(wanted.host, found.host)
    return same_server and _matches_parts(wanted.path, found.path)


def is_http_pattern(pattern: str) -> bool:
    parsed = _parse(pattern)
    return pattern == ANY or (parsed is not None and parsed.scheme in ("http", "https"))


def shown(url: str) -> str:
    """The URL without its login and query, which may both be secret."""
    if (found := _URL.fullmatch(url)) is None:
        return "a malformed URL" if re.search("[@?#]", url) else repr(url[:300])
    port = f":{found['port']}" if found["port"] else ""
    return repr(f"{found['scheme']}://{found['host']}{port}{found['path'] or ''}"[:300])


def _parse(url: str) -> _Address | None:
    found = _URL.fullmatch(url) if _PRINTABLE.fullmatch(url) else None
    if found is None:
        return None
    scheme, path, query = found["scheme"].lower(), found["path"] or "", found["query"] or ""
    if (query and scheme not in ("http", "https")) or _DOT_SEGMENT.search(_decoded(path + query)):
        return None
    host, segments = found["host"].lower().split("."), path.removesuffix("/").split("/")[1:]
    if not all(host) or not all(segments):
        return None
    return _Address(scheme, host, found["port"] or _PORTS.get(scheme, ""), segments)


def _decoded(text: str) -> str:
    """The text, percent-decoded as often as a chain of proxies might do it."""
    while (plainer := unquote(text)) != text:
        text = plainer
    return text


def _matches_parts(patterns: Sequence[str], parts: Sequence[str]) -> bool:
    """Whether the parts match. `**` stands for any number of whole parts."""
    reached = {0}
    for pattern in patterns:
        if pattern == "**":
            reached = set(range(min(reached, default=len(parts) + 1), len(parts) + 1))
        else:
            reached = {n + 1 for n in reached if n < len(parts) and matches(pattern, parts[n])}
    return len(parts) in reached
