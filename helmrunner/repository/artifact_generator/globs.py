"""The two kinds of glob that source-watcher uses: Go's own, and those of doublestar."""

import os
import posixpath
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import re2

from helmrunner.sources.files import archive
from helmrunner.sources.manifests.errors import ManifestError

_CLASS = r"\[(?:\\.|[^\]\\])+\]"
_GO_TOKEN = re.compile(rf"\\.|{_CLASS}|.", re.DOTALL)
_DOUBLESTAR_TOKEN = re.compile(
    rf"\\.|{_CLASS}|(?<![^/{{,])\*\*(?:/|(?![^,}}]))|/\*\*(?![^,}}])|.", re.DOTALL
)
_WILDCARDS = {"*": "[^/]*", "?": "[^/]", "**": ".*", "**/": "(?:.*/)?", "/**": "(?:/.*)?"}
_OPTIONS = re2.Options()
_OPTIONS.dot_nl, _OPTIONS.log_errors = True, False


def is_glob(path: str) -> bool:
    return any(character in path for character in "*?[]")


def literal(text: str) -> str:
    return "".join(f"\\x{{{ord(character):x}}}" for character in text)


def fullmatch(expression: str, path: str) -> Any:
    """RE2 matches, because a few wildcards can make `re` backtrack for hours."""
    return _compiled(expression).fullmatch(os.fsencode(path).decode(errors="replace"))


def matcher(pattern: str, *, doublestar: bool) -> Callable[[str], bool]:
    """Only with `doublestar` does `**` cross folders, and do `{a,b}` and `[!a]` work."""
    parts, depth = [], 0
    for token in (_DOUBLESTAR_TOKEN if doublestar else _GO_TOKEN).findall(pattern):
        if token in ("[", "\\"):
            raise _invalid(pattern)
        if doublestar and (token == "{" or (depth and token in ",}")):
            depth += {"{": 1, "}": -1}.get(token, 0)
            parts.append({"{": "(?:", ",": "|", "}": ")"}[token])
        elif token.startswith("["):
            parts.append(_character_class(token[1:-1], "^!" if doublestar else "^"))
        else:
            parts.append(_WILDCARDS.get(token) or literal(token[-1]))
    expression = "".join(parts)
    try:
        _compiled(expression)
    except re2.error:
        raise _invalid(pattern) from None
    return lambda path: fullmatch(expression, path) is not None


def find(root: Path, pattern: str, *, doublestar: bool) -> list[str]:
    """The files and folders that match, in the order in which Flux copies them."""
    if doublestar:
        matches = matcher(pattern, doublestar=True)
        found = [path for path, _ in walk(root) if matches(path)]
        return sorted(found, key=lambda path: posixpath.dirname(path).split("/"))
    found = [""]
    for part in re.sub(r"^\./(?=[^/]*$)", "", pattern).split("/"):
        matches = matcher(part, doublestar=False)
        below = (path for folder in found for path, _ in walk(root, folder, depth=1))
        found = [path for path in below if matches(posixpath.basename(path))]
    return found


def walk(
    root: Path,
    folder: str = "",
    *,
    depth: int = archive.MAX_DEPTH,
    skip: Callable[[str], bool] = lambda _: False,
) -> Iterator[tuple[str, bool]]:
    """Each path below a folder, from `root` on and sorted, and whether it is a folder."""
    if not depth or not (root / folder).is_dir():
        return
    for entry in sorted(os.scandir(root / folder), key=lambda entry: entry.name):
        if not skip(path := posixpath.join(folder, entry.name)):
            yield path, entry.is_dir()
            if entry.is_dir():
                yield from walk(root, path, depth=depth - 1, skip=skip)


def _character_class(text: str, negations: str) -> str:
    negated = text[0] in negations
    members = re.findall(r"\\.|.", text[negated:], re.DOTALL)
    ranges = "".join(each if each == "-" else literal(each[-1]) for each in members)
    return f"[{'^' * negated}{ranges}]"


@lru_cache(maxsize=1024)
def _compiled(expression: str) -> Any:
    return re2.compile(expression, _OPTIONS)


def _invalid(pattern: str) -> ManifestError:
    return ManifestError(f"'{pattern}' is not a valid glob")
