"""Fills the `${var}` placeholders, as a Flux Kustomization does after it builds."""

import fnmatch
import re
from collections.abc import Callable, Mapping
from dataclasses import replace

from helmrunner.formats import yaml
from helmrunner.sources.manifests.documents import MAX_FILE_BYTES, Document

OPT_OUT = "kustomize.toolkit.fluxcd.io/substitute"
NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")

# An argument may hold one more level of placeholders, as in ${a:=${b}}.
_PLACEHOLDER = re.compile(
    rf"\$\$\{{|\$\{{(#?)({NAME.pattern})([-:=/#%^,](?:\$\{{[^}}\n]*\}}|[^}}\n])*+)?\}}"
)
_CASES: dict[str, Callable[[str], str]] = {
    "^^": str.upper,
    ",,": str.lower,
    "^": lambda text: text[:1].upper() + text[1:],
    ",": lambda text: text[:1].lower() + text[1:],
}


def substitute(document: Document, variables: Mapping[str, str]) -> tuple[Document, list[str]]:
    """The document filled in, and the placeholders that had to stay."""
    metadata = document.body["metadata"]
    if any((metadata.get(k) or {}).get(OPT_OUT) == "disabled" for k in ("labels", "annotations")):
        return document, []
    # As in Flux, it is the YAML text that is filled, so a value can become a number or a list.
    text = yaml.dump(document.body)
    unfilled: list[str] = []
    try:
        filled = fill(text, variables, unfilled)
    except OverflowError:
        problem = f"larger than {MAX_FILE_BYTES >> 20} MiB once its variables are filled in"
        raise document.error(problem) from None
    try:
        body = document.body if filled == text else yaml.load(filled)
    except yaml.YAMLError as error:
        problem = f"invalid YAML once its variables are filled in: {error.problem}"
        raise document.error(problem) from None
    return replace(document, body=body), list(dict.fromkeys(unfilled))


def fill(text: str, variables: Mapping[str, str], unfilled: list[str]) -> str:
    """The text filled in. Each placeholder without a value is left, and added to `unfilled`."""
    size = 0

    def counted(match: re.Match[str]) -> str:
        nonlocal size
        result = one(match)
        size = _bounded(size + len(result))
        return result

    def one(match: re.Match[str]) -> str:
        length, name, operation = match[1], match[2], match[3] or ""
        if name is None:
            return "${"
        value = variables.get(name)
        if default := re.match(r":?[-=]", operation):
            return value or fill(operation[default.end() :], variables, unfilled)
        if value is None:
            unfilled.append(f"${{{name}}}")
            return match[0]
        result = _transformed(value, fill(operation, variables, unfilled))
        if result is None:
            unfilled.append(f"${{{name}{operation[:2]}...}}")
            return match[0]
        return str(len(result)) if length else result

    return _PLACEHOLDER.sub(counted, text)


def _bounded(size: int) -> int:
    if size > MAX_FILE_BYTES:
        raise OverflowError
    return size


def _transformed(value: str, operation: str) -> str | None:
    """Applies one of the shell's string functions. Returns None for an unknown one."""
    if not operation:
        return value
    if operation in _CASES:
        return _CASES[operation](value)
    if match := re.fullmatch(r":(\d+)(?::(\d+))?", operation):
        return value[int(match[1]) :][: int(match[2]) if match[2] else None]
    if match := re.fullmatch(r"/([/#%]?)((?:\\.|[^/])+)/?(.*)", operation):
        old, new = (part.replace("\\/", "/") for part in (match[2], match[3]))
        _bounded(value.count(old) * len(new))
        pattern = {"#": "^{}", "%": "{}$"}.get(match[1], "{}").format(re.escape(old))
        return re.sub(pattern, lambda _: new, value, count=0 if match[1] == "/" else 1)
    if match := re.fullmatch(r"(##?|%%?)(.*)", operation):
        sizes = range(len(value) + 1)
        for size in reversed(sizes) if len(match[1]) == 2 else sizes:
            cut = size if match[1][0] == "#" else len(value) - size
            head, tail = value[:cut], value[cut:]
            removed, kept = (head, tail) if match[1][0] == "#" else (tail, head)
            if fnmatch.fnmatchcase(removed, match[2]):
                return kept
        return value
    return None
