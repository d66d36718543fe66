"""Reads YAML and JSON files, with errors that name the line. These functions block."""

import json
import re
import stat
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from helmrunner.formats import kustomize_yaml, yaml
from helmrunner.sources.manifests.errors import EncryptedError, ManifestError

MAX_FILE_BYTES = 32 * 2**20

# Every format that SOPS writes has at least its checksum in this form.
_CIPHERTEXT = re.compile(r"ENC\[AES256_GCM,data:[\w+/=\\]*,iv:[\w+/=\\]+,tag:")
_CONFLICT = re.compile(r"^(?:<{7}|>{7})(?: |\r?$)", re.MULTILINE)
_OTHER_BREAK = re.compile(r"\r\n?|[\x85\u2028\u2029](?=---\s)|(?<=\n---)[\x85\u2028\u2029]")
_JSON_ONLY = re.compile(
    r"\\\\|\\u[dD][89abAB]..\\u[dD][c-fC-F]..|[\t\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]"
)
_TYPOS = (
    (re.compile(r"^ *\t"), "is indented with a tab"),
    (re.compile("[:-]\xa0|^ *\xa0"), "has a no-break space"),
    (re.compile(r"^```"), "is a Markdown fence"),
    (re.compile(r"^ *//"), "is a // comment, which JSON and YAML do not have"),
)


@dataclass(frozen=True)
class Document:
    body: Any = field(repr=False)
    file: str
    line: int
    _text: str = field(default="", repr=False, compare=False)
    _path: yaml.FieldPath = field(default=(), repr=False, compare=False)
    _lines: dict[yaml.FieldPath, int] = field(default_factory=dict, repr=False, compare=False)

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"

    def line_of(self, *path: str | int) -> int:
        """The line of a field, or of its nearest written parent. Parses the file again."""
        wanted, best, line = self._path + path, len(self._path), self.line
        for found, number in yaml.outline(self._text, depth=len(wanted)):
            if len(found) >= best and found == wanted[: len(found)]:
                best, line = len(found), number
        return line

    def error(self, problem: str, *path: str | int) -> ManifestError:
        return ManifestError(f"{self.file}:{self.line_of(*path)}: {problem}")

    def typo_hint(self) -> str:
        """A hint at a typo that may have kept the document from being a mapping."""
        return _typo_hint(self._text, self.line)

    def items(self) -> list["Document"]:
        """The entries of a `kind: List`, as documents."""
        prefix = (*self._path, "items")
        paths = (((*prefix, n), item) for n, item in enumerate(self.body["items"] or []))
        return [
            replace(self, body=item, line=self._lines.get(path, self.line), _path=path)
            for path, item in paths
        ]


def read(path: Path, name: str) -> list[Document]:
    """The documents that are not empty. `name` is what messages call the file."""
    return parse(decode(content_of(path, name), name), name)


def has_ciphertext(text: str) -> bool:
    return _CIPHERTEXT.search(text) is not None


def content_of(path: Path, name: str, *, keep_ciphertext: bool = False) -> bytes:
    """The bytes of a file of any format, unless it is encrypted."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise ManifestError(f"{name}: not a regular file")
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ManifestError(f"{name}: cannot be read: {error.strerror}") from None
    if len(content) > MAX_FILE_BYTES:
        raise ManifestError(f"{name}: larger than {MAX_FILE_BYTES // 2**20} MiB")
    encoding = json.detect_encoding(content)
    if not keep_ciphertext and has_ciphertext(content.decode(encoding, errors="replace")):
        raise EncryptedError(name)
    return content


def decode(content: bytes, name: str) -> str:
    """The text, with JSON spelt so that a YAML parser reads it alike."""
    encoding = json.detect_encoding(content)
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content[: error.start].decode(encoding, errors="replace").count("\n") + 1
        raise ManifestError(f"{name}:{line}: not valid text; save the file as UTF-8") from None
    # Use line feeds only: kustomize splits at nothing else, and would silently drop documents.
    text = _OTHER_BREAK.sub("\n", text)
    if not text.lstrip().startswith(("{", "[")):
        return text
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return text
    return _JSON_ONLY.sub(_respell, text)


def parse(
    text: str, name: str, *, keep_ciphertext: bool = False, text_keys: bool = False
) -> list[Document]:
    """With `text_keys`, a key such as `y` stays text. Otherwise it is a boolean, as to kubectl."""
    if not keep_ciphertext and has_ciphertext(text):
        raise EncryptedError(name)
    if marker := _CONFLICT.search(text):
        line = text.count("\n", 0, marker.start()) + 1
        raise ManifestError(f"{name}:{line}: an unresolved merge conflict")
    try:
        bodies = (kustomize_yaml.load_each_with_text_keys if text_keys else yaml.load_each)(text)
    except yaml.YAMLError as error:
        place = name if error.line is None else f"{name}:{error.line}"
        hint = _typo_hint(text, error.line)
        raise ManifestError(f"{place}: invalid YAML: {error.problem}{hint}") from None
    lines: dict[yaml.FieldPath, int] = {}
    for path, line in yaml.outline(text, depth=3):
        if len(path) > 2 and path[1] != "items":
            continue
        if path in lines and path[-1] != "<<":
            missing = "'---'" if len(path) == 2 else "'-'"
            problem = f"repeats the key of line {lines[path]}; is a {missing} missing?"
            raise ManifestError(f"{name}:{line}: {problem}")
        lines[path] = line
    for body in () if keep_ciphertext else bodies:
        if isinstance(body, dict) and isinstance(body.get("sops"), dict) and "mac" in body["sops"]:
            raise EncryptedError(name)
    return [
        Document(body, name, lines[(index,)], text, (index,), lines)
        for index, body in enumerate(bodies)
        if body is not None
    ]


def _typo_hint(text: str, line: int | None) -> str:
    """A hint at a common typo in this line or the one above, which the parser does not name."""
    lines = text.split("\n")
    for number in (line, line - 1) if line else ():
        for pattern, remark in _TYPOS:
            if 0 < number <= len(lines) and pattern.search(lines[number - 1]):
                return f" (line {number} {remark})"
    return ""


def _respell(match: re.Match[str]) -> str:
    found = match[0]
    if found == "\t":
        return " "
    if found == "\\\\":
        return found
    character = found if len(found) == 1 else json.loads(f'"{found}"')
    return f"\\U{ord(character):08x}"
