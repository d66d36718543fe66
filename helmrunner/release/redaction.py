"""Keeping values out of messages."""

import base64
import json
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any
from urllib import parse

from helmrunner.release.values import Values

MASK = "<secret>"
MIN_SECRET_LENGTH = 4
MIN_VALUE_LENGTH = 8
"""Shorter ones are mostly plain words, which a message needs too, unless it quotes them."""

_WORD = re.compile("[A-Za-z0-9]+")
# Helm quotes a whole client-side patch when the server refuses it.
_QUOTED_PATCH = re.compile(r'patch: Invalid value: "(?:[^"\\]|\\.)*"')
# The server quotes a field of the wrong type.
_MISTYPED_FIELD = re.compile(r"&?value\.valueUnstructured\{Value:.*\}")


def redact(text: str, values: Values, *, keep: Collection[str] = ()) -> str:
    """Masks what came from Secrets, and replaces other values by their paths.

    `keep` lists words that stay although they are also values, such as an object's name.
    """
    text = _QUOTED_PATCH.sub("patch: Invalid value", text)
    text = _MISTYPED_FIELD.sub("a value of another type", text)
    paths = {value: path for path, value in strings_in(values.data)}
    replacements = {
        form: f"<value of {path}>"
        for value, path in paths.items()
        if value not in keep and _may_occur(value, text)
        for form in _forms(value, MIN_VALUE_LENGTH) | _quoted(value)
        if form in text and form not in keep
    }
    patterns = {form: rf"(?<![A-Za-z0-9]){re.escape(form)}(?![A-Za-z0-9])" for form in replacements}
    # A name such as `web-frontend` stays whole although `frontend` is a value.
    for word in keep:
        if word not in patterns and any(form in word for form in replacements):
            patterns[word] = re.escape(word)
    text = mask_secrets(text, values.secrets)
    if not patterns:
        return text
    longest_first = sorted(patterns, key=len, reverse=True)
    pattern = re.compile("|".join(patterns[form] for form in longest_first))
    return pattern.sub(lambda match: replacements.get(match[0], match[0]), text)


def mask_secrets(text: str, secrets: Iterable[str]) -> str:
    present = (secret for secret in secrets if _may_occur(secret, text))
    forms = {form for secret in present for form in _forms(secret, MIN_SECRET_LENGTH)}
    spans = sorted(
        match.span()
        for form in forms
        if form in text
        for match in re.finditer(re.escape(form), text)
    )
    parts, done = [], 0
    for start, end in spans:
        if start >= done:  # Otherwise it overlaps the one before, and shares its mask.
            parts += [text[done:start], MASK]
        done = max(done, end)
    return "".join([*parts, text[done:]])


def strings_in(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    """Every string in a structure, with its path."""
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from strings_in(item, f"{path}.{name}" if path else name)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from strings_in(item, f"{path}[{index}]")


def _may_occur(value: str, text: str) -> bool:
    """Far cheaper than `_forms`: all of them but base64 and single lines keep each word."""
    word = _WORD.search(value)
    return not word or "\n" in value or word[0] in text or any(f in text for f in _encoded(value))


def _encoded(value: str) -> set[str]:
    return {base64.b64encode(v.encode(errors="replace")).decode() for v in {value, value.strip()}}


def _quoted(value: str) -> set[str]:
    short = MIN_SECRET_LENGTH <= len(value) < MIN_VALUE_LENGTH
    return {f"{quote}{value}{quote}" for quote in ("'", '"', '\\"')} if short else set()


def _forms(value: str, shortest: int) -> set[str]:
    """The ways in which a chart or an error may spell a value."""
    stripped = value.strip()
    if len(stripped) < shortest:
        return set()
    escaped = json.dumps(stripped, ensure_ascii=False)[1:-1]
    forms = {
        stripped,
        escaped,
        json.dumps(escaped, ensure_ascii=False)[1:-1],
        stripped.replace("'", "''"),
        parse.quote(stripped, safe="", errors="replace"),
        parse.quote_plus(stripped, errors="replace"),
        escaped.replace("<", "\\u003c").replace(">", "\\u003e").replace("&", "\\u0026"),
    }
    forms |= _encoded(value)
    if "\n" in stripped:
        lines = (line.strip() for line in stripped.splitlines())
        forms |= {line for line in lines if len(line) >= MIN_VALUE_LENGTH}
    return forms
