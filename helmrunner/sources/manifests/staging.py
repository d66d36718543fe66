"""A checked copy of a kustomization and of everything it refers to.

kustomize only ever sees this copy, in which each reference is one that we wrote. So even a
reference that it parses differently from us cannot reach another file or the network.
"""

import difflib
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from helmrunner.formats import yaml
from helmrunner.sources.manifests import fields, objects
from helmrunner.sources.manifests.documents import Document
from helmrunner.sources.manifests.errors import ManifestError
from helmrunner.sources.manifests.source_files import KUSTOMIZATION_NAMES, SourceFiles

MAX_NESTING = 32

_REMOTE = re.compile(r"(?i)[a-z][a-z0-9+.-]*:[/:]|[\w-]+@[\w.-]+[:/]|github\.com[:/]")


@dataclass(frozen=True)
class _Reference:
    document: Document
    path: yaml.FieldPath
    folder: Path
    """The folder that the reference is relative to."""

    def error(self, problem: str) -> ManifestError:
        field = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in self.path)
        return self.document.error(f"{field.lstrip('.')} {problem}", *self.path)

    def child(self, key: str | int) -> "_Reference":
        return _Reference(self.document, (*self.path, key), self.folder)


class StagingArea:
    """Copies kustomizations into a directory, and never changes the originals. It blocks."""

    def __init__(
        self, tree: SourceFiles, directory: Path, sink: Callable[[Path, bytes], None] | None = None
    ) -> None:
        """With `sink`, the copies go to that function, and nothing is written."""
        self._write = sink or write
        self._tree = tree
        self._directory = directory
        self._done: set[Path] = set()
        self._open: list[Path] = []
        self._extras = 0
        self.has_remote = False
        """Whether the copy names a URL, and so builds more than the files that were read."""
        self._handlers: dict[fields.Role, Callable[[str, _Reference], str]] = {
            fields.Role.RESOURCE: self._resource,
            fields.Role.YAML: self._yaml,
            fields.Role.PATCH: self._patch,
            fields.Role.INLINE: self._inline,
            fields.Role.ENV: self._env,
            fields.Role.DATA: self._data,
            fields.Role.PLUGIN: self._plugin,
        }

    def add(self, file: Path) -> Path:
        """Copies a kustomization, and returns the folder of the copy."""
        folder = file.parent
        if folder not in self._done:
            document = self._kustomization(file)
            self._open.append(folder)
            top = _Reference(document, (), folder)
            body = self._rewrite(document.body, fields.KUSTOMIZATION, top)
            self._open.pop()
            self._write(self._mirror(file), yaml.as_json(body).encode())
            self._done.add(folder)
        return self._mirror(folder)

    def _kustomization(self, file: Path) -> Document:
        found = self._tree.read(file)
        if len(found) != 1 or not isinstance(found[0].body, dict):
            place = found[-1].place if found else self._tree.name(file)
            raise ManifestError(f"{place}: a kustomization must be exactly one mapping")
        document = found[0]
        for key, value in document.body.items():
            if key.casefold() in fields.HELM:
                if value:
                    raise document.error(f"{key} is not allowed; use a HelmRelease", key)
            elif key.casefold() not in map(str.casefold, fields.KNOWN):
                close = difflib.get_close_matches(key[:40], fields.KNOWN, n=1)
                hint = f"; did you mean '{close[0]}'?" if close else ""
                raise document.error(f"not a field of a kustomization{hint}", key)
        if not self._open and document.body.get("kind") == "Component":
            raise document.error("a Component cannot be built on its own", "kind")
        return document

    def _rewrite(self, value: Any, shape: fields.Shape | None, at: _Reference) -> Any:
        if shape is None or value is None or value == "":
            return value
        if isinstance(value, list):
            return [self._rewrite(item, shape, at.child(n)) for n, item in enumerate(value)]
        if isinstance(shape, dict):
            if not isinstance(value, dict):
                raise at.error("must be a mapping")
            # kustomize matches keys without regard to case.
            return {
                key: self._rewrite(item, shape.get(key.casefold()), at.child(key))
                for key, item in value.items()
            }
        if not isinstance(value, str):
            raise at.error("must be a string")
        if self._is_remote(value, at) and self._tree.may_fetch(value):
            self.has_remote = True
            return value
        return self._handlers[shape](value, at)

    def _is_remote(self, value: str, at: _Reference) -> bool:
        if "\n" in value or not _REMOTE.match(value.strip()):
            return False
        return "://" in value or not os.path.lexists(at.folder / value)

    def _locate(self, value: str, at: _Reference) -> Path:
        if self._is_remote(value, at):
            raise at.error("is remote; only files of the same source may be used")
        if not value.isprintable():
            raise at.error("is not a path")
        path = self._tree.resolve(at.folder / value)
        if path is None or (self._tree.confined and value.startswith("/")):
            raise at.error("leads outside the source")
        if not os.path.lexists(path):
            # Quote only a plain path: the value may be a misplaced secret, or a URL with a login.
            named = f": {self._tree.name(path)}" if re.fullmatch(r"[\w./ -]+", value) else ""
            raise at.error(f"does not exist{named}")
        return path

    def _resource(self, value: str, at: _Reference) -> str:
        path = self._locate(value, at)
        name = self._tree.name(path)
        if path.is_dir():
            if path in self._open:
                raise at.error("makes a cycle of kustomizations")
            if len(self._open) >= MAX_NESTING:
                raise at.error(f"nests kustomizations more than {MAX_NESTING} deep")
            if (file := self._tree.kustomization(path)) is None:
                raise at.error(f"is a folder without a kustomization: {name}")
            self.add(file)
        elif path.name.casefold() in map(str.casefold, KUSTOMIZATION_NAMES):
            raise at.error("names a kustomization's file; name its folder")
        elif path not in self._done:
            text = self._tree.text(path)
            objects.refuse_duplicates(objects.required(self._tree.parse(text, name)))
            self._write(self._mirror(path), text.encode())
            self._done.add(path)
        return self._relative(self._mirror(path), at)

    def _yaml(self, value: str, at: _Reference) -> str:
        path = self._locate(value, at)
        text = self._tree.text(path)
        self._tree.parse(text, self._tree.name(path))
        return self._extra(text.encode(), at)

    def _patch(self, value: str, at: _Reference) -> str:
        if _is_inline(value):
            return self._extra(self._inline(value, at).encode(), at)
        return self._yaml(value, at)

    def _inline(self, value: str, at: _Reference) -> str:
        self._parse_inline(value, at)
        return value

    def _env(self, value: str, at: _Reference) -> str:
        return self._extra(self._tree.text(self._locate(value, at)).encode(), at)

    def _data(self, value: str, at: _Reference) -> str:
        key, source = value.split("=", 1) if "=" in value else (Path(value).name, value)
        if self._is_remote(value, at):
            source = value
        if self._is_remote(source, at) and self._tree.may_fetch(value):
            self.has_remote = True
            return value
        return f"{key}={self._extra(self._tree.content(self._locate(source, at)), at)}"

    def _plugin(self, value: str, at: _Reference) -> str:
        if _is_inline(value):
            found = self._parse_inline(value, at)
        elif (path := self._locate(value, at)).is_dir():
            # A folder's kustomization could patch any path into a configuration after our check.
            raise at.error("is a folder; list its files instead")
        else:
            found = self._tree.read(path)
        checked = []
        for document in objects.required(found):
            shape = fields.BUILTINS.get(document.body["kind"])
            if shape is None or document.body["apiVersion"] != "builtin":
                raise at.error("is a plugin or a function, which is not allowed")
            checked.append(self._rewrite(document.body, shape, _Reference(document, (), at.folder)))
        return self._extra(yaml.dump_all(checked).encode(), at)

    def _parse_inline(self, value: str, at: _Reference) -> list[Document]:
        try:
            return self._tree.parse(value, f"{at.document.file} (inline)")
        except ManifestError as error:
            raise at.error(f"is invalid: {error}") from None

    def _mirror(self, path: Path) -> Path:
        top = self._tree.root if self._tree.confined else path.anchor
        return self._directory / "source" / path.relative_to(top)

    def _extra(self, content: bytes, at: _Reference) -> str:
        """Writes a numbered copy for one reference, so that it cannot replace another file."""
        self._extras += 1
        path = self._directory / str(self._extras)
        self._write(path, content)
        return self._relative(path, at)

    def _relative(self, path: Path, at: _Reference) -> str:
        # kustomize never takes a path that starts with "./" for a URL.
        return "./" + os.path.relpath(path, self._mirror(at.folder))


def _is_inline(value: str) -> bool:
    return "\n" in value or value.lstrip().startswith("{")


def write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
