"""Finding what Helm would load from elsewhere while it compiles a `values.schema.json`.

Helm follows `$ref` and `$schema` to any file or URL. This errs on the side of caution: a JSON
pointer can make a schema of any object, even of an example, so every object is taken for one.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urljoin

import orjson

_OWN_URL = "file:///values.schema.json"
_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
_DRAFT = re.compile(
    r"https?://json-schema\.org/(?:draft-0([467])/|draft/(2019)-09/|draft/2020-12/)?schema#?"
)
_LATEST = 2020
_ALL_DRAFTS = frozenset([4, 6, 7, 2019, _LATEST])
# Spellings that Go and Python resolve alike.
_PLAIN = re.compile(r"(?:https?://[a-z0-9.-]++(?::\d++)?)?/?(?:[\w.~@+-]++/?)*+", re.ASCII)
# Spellings that Go resolves to the same URL each time, so that a bare fragment stays inside.
_STABLE = re.compile(
    r"(?:[A-Za-z]++://[\w.:-]*+)?/?(?:[\w.~@+% -]++/?)*+(?:\?[\w=&.%-]++)?", re.ASCII
)
SOME_URL = "?"
# Go reads all that is not Unicode as one character, so two such keys would become one.
_NOT_UNICODE = re.compile("[\ud800-\udfff\ufffd]")
_MAX_URL_CHARACTERS = 2000
_URN = re.compile(r"urn:[\w.:-]+", re.ASCII)
_MAX_BASES = 8


class Unreadable(ValueError):
    pass


@dataclass(frozen=True)
class _Scope:
    bases: frozenset[str | None]
    """Each URL that Helm may resolve references against. None is one that we cannot tell."""
    drafts: frozenset[int]
    certain: bool
    """Whether Helm is sure to take the object for a schema, and so to know it by its `$id`."""


@dataclass(frozen=True)
class Reference:
    """A keyword that may lead out of its document."""

    node: dict[str, Any] = field(repr=False)
    keyword: str
    text: str
    url: str
    """Without the fragment. Empty unless it surely leads to this HTTP or HTTPS URL."""


def outside_reference(schema: bytes) -> str | None:
    """The first reference that may lead out of the document."""
    return next((each.text for each in outside_references(parse(schema))), None)


def parse(schema: bytes) -> Any:
    """The document. Numbers stay as they are written, since Helm reads them exactly."""
    if not (text := schema.decode("utf-8-sig", errors="replace")).strip():
        return None
    numbers: dict[str, Any] = {"parse_int": orjson.Fragment, "parse_float": orjson.Fragment}
    try:
        return json.loads(text, object_pairs_hook=_mapping, parse_constant=_no_number, **numbers)
    except Unreadable:
        raise
    except (ValueError, RecursionError) as error:
        raise Unreadable(getattr(error, "msg", "it is nested too deeply")) from None


def _no_number(name: str) -> None:
    raise Unreadable(f"{name} is not a number")


def dump(document: Any) -> bytes:
    try:
        return orjson.dumps(document)
    except orjson.JSONEncodeError as error:
        raise Unreadable(str(error)) from None


def outside_references(document: Any, url: str = _OWN_URL) -> list[Reference]:
    """`url` is where the document is from. A fetched one's reference to that counts as outside."""
    inside: set[str | None] = set()
    found, references = [], []
    own = url if url in (_OWN_URL, SOME_URL) else _resolve(None, url) or SOME_URL
    for node, scope in _objects(document, own):
        if isinstance(dialect := node.get("$schema"), str) and not _DRAFT.fullmatch(dialect):
            found.append(Reference(node, "$schema", dialect, _url(dialect, set())))
        if scope.certain and len(scope.bases) == 1:
            inside |= scope.bases - {None, SOME_URL}
        references += [(node, k, scope) for k in _REFERENCES if isinstance(node.get(k), str)]
    inside = inside | {url} if url == _OWN_URL else inside - {url}
    for node, keyword, scope in references:
        address = node[keyword].partition("#")[0]
        targets = {_resolve(base, address) for base in scope.bases}
        if None in targets or (address and not all(map(_is_built_in, targets - inside))):
            found.append(Reference(node, keyword, node[keyword], _url(address, targets)))
    return found


def _url(reference: str, targets: set[str | None]) -> str:
    for candidate in (reference.partition("#")[0], *(targets if len(targets) == 1 else ())):
        if candidate and candidate.startswith(("http://", "https://")):
            return candidate
    return ""


def _mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if any(_NOT_UNICODE.search(key) for key, _ in pairs):
        raise Unreadable("a key is not valid Unicode")
    return dict(pairs)


def _objects(document: Any, url: str | None) -> Iterator[tuple[dict[str, Any], _Scope]]:
    declared = _drafts(document) if isinstance(document, dict) else None
    pending = [(document, _Scope(frozenset([url]), declared or frozenset([_LATEST]), True))]
    while pending:
        node, outer = pending.pop()
        if isinstance(node, list):
            pending += [(item, _Scope(outer.bases, outer.drafts, False)) for item in node]
        elif isinstance(node, dict):
            scope = _enter(node, outer)
            yield node, scope
            holders = ("definitions", "$defs") if min(scope.drafts) >= 2019 else ("definitions",)
            for name, child in node.items():
                if scope.certain and name in holders and isinstance(child, dict):
                    pending += [(each, scope) for each in child.values()]
                elif isinstance(child, dict | list):
                    pending.append((child, _Scope(scope.bases, scope.drafts, False)))


def _enter(node: dict[str, Any], outer: _Scope) -> _Scope:
    drafts = outer.drafts | _drafts(node)
    identities = {_identity(node, draft) for draft in drafts}
    if not outer.certain:
        identities.add("")
    bases = frozenset(_resolve(base, each) for base in outer.bases for each in identities)
    return _Scope(bases if len(bases) <= _MAX_BASES else frozenset([None]), drafts, outer.certain)


def _drafts(node: dict[str, Any]) -> frozenset[int]:
    """The drafts that the node's `$schema` may stand for."""
    if not isinstance(dialect := node.get("$schema"), str):
        return frozenset()
    found = _DRAFT.fullmatch(dialect)
    return frozenset([int(found[1] or found[2] or _LATEST)]) if found else _ALL_DRAFTS


def _identity(node: dict[str, Any], draft: int) -> str:
    identity = node.get("id" if draft == 4 else "$id")
    if not isinstance(identity, str) or (draft < 2019 and "$ref" in node):
        return ""
    return identity.partition("#")[0]


def _resolve(base: str | None, address: str) -> str | None:
    if not address:
        return base
    if len(address) + len(base or "") > _MAX_URL_CHARACTERS:
        return None
    if _URN.fullmatch(address):
        return address
    absolute = "://" in address
    if not _STABLE.fullmatch(address) or (not absolute and (base or "urn:").startswith("urn:")):
        return None
    if not _PLAIN.fullmatch(address):
        return SOME_URL
    if absolute:
        return SOME_URL if "/." in address else address
    return urljoin(base, address) if base and base != SOME_URL else SOME_URL


def _is_built_in(url: str | None) -> bool:
    """Whether Helm loads nothing for the URL: a draft's own schema, or an unknown URN."""
    return bool(url and (_DRAFT.fullmatch(url) or _URN.fullmatch(url)))
