"""Reads the values of placeholders from `--var` and `--vars-from`. Blocks."""

import base64
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from helmrunner.errors import InputError
from helmrunner.files import validate
from helmrunner.files.substitution import NAME
from helmrunner.sources.manifests import documents, objects
from helmrunner.sources.manifests.errors import ManifestError

_MANIFEST = re.compile(r"""^[^\S\n]*(?:\{|["']?(?:kind|apiVersion)["']?\s*:)""", re.MULTILINE)
_ASSIGNMENT = re.compile(
    rf"""(?:export\s+)?({NAME.pattern})\s*=(?:\s*"((?:\\.|[^"\\])*)"|\s*'([^']*)'|(?!\s*["'])(.*?))"""
    r"(?:\s+#.*)?"
)


@dataclass(frozen=True)
class Variables:
    values: dict[str, str] = field(repr=False)
    secrets: frozenset[str] = field(repr=False)
    """The values that came from a Secret."""


def load(assignments: Iterable[str], files: Iterable[Path]) -> Variables:
    """Loads the variables. A later file overrides an earlier one, and an assignment both."""
    values, secrets = {}, set()
    for file in files:
        try:
            for name, value, is_secret in _entries(file):
                # Flux drops line breaks, such as the one that `echo | base64` leaves.
                values[name] = value.replace("\n", "")
                if is_secret:
                    secrets.add(values[name])
        except ManifestError as error:
            raise InputError(str(error)) from None
    for number, assignment in enumerate(assignments, start=1):
        name, equals, value = assignment.partition("=")
        if not (equals and NAME.fullmatch(name)):
            form = "NAME=VALUE with a name of letters, digits and '_'"
            raise InputError(f"--var number {number} is not {form}")
        values[name] = value.replace("\n", "")
    return Variables(values, frozenset(secrets))


def _entries(file: Path) -> Iterator[tuple[str, str, bool]]:
    # The file may be a pipe, as in <(sops -d vars.yaml).
    try:
        text = documents.decode(file.read_bytes(), str(file))
    except OSError as error:
        raise InputError(f"{file}: cannot be read: {error.strerror}") from None
    if documents.has_ciphertext(text):
        raise InputError(f"{file}: encrypted with SOPS; pass --vars-from <(sops -d {file})")
    if _MANIFEST.search(text):
        yield from _manifest_entries(text, file)
        return
    for number, line in enumerate(map(str.strip, text.split("\n")), start=1):
        if not line or line.startswith("#"):
            continue
        if not (match := _ASSIGNMENT.fullmatch(line)):
            raise InputError(f"{file}:{number}: expected NAME=VALUE, or a ConfigMap or Secret")
        unescaped = re.sub(r'\\(["\\])', r"\1", match[2] or "")
        yield match[1], unescaped or match[3] or (match[4] or "").strip(), False


def _manifest_entries(text: str, file: Path) -> Iterator[tuple[str, str, bool]]:
    found = objects.required(documents.parse(text, str(file)))
    holders = [document for document in found if document.body["kind"] in ("ConfigMap", "Secret")]
    if not holders:
        raise InputError(f"{file}: holds no ConfigMap or Secret")
    for document in holders:
        obj = validate.checked(document)
        is_secret = obj["kind"] == "Secret"
        for name, value in obj.get("data", {}).items():
            try:
                yield name, base64.b64decode(value).decode() if is_secret else value, is_secret
            except ValueError:
                raise document.error(f"data.{name} is not text in base64", "data", name) from None
        for name, value in obj.get("stringData", {}).items():
            yield name, value, is_secret
