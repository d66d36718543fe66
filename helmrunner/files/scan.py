"""Finds the objects in the files, folders and overlays that a user named.

The scan is lenient, since nothing is pruned by its result and a repository holds many unrelated
files: one that mentions none of our kinds is not parsed.
"""

import asyncio
import json
import os
import re
import sys
from collections.abc import Collection, Iterator
from pathlib import Path

from helmrunner.api.kustomization import KUSTOMIZATION
from helmrunner.files.kinds import RESOURCES
from helmrunner.formats import yaml
from helmrunner.sources.manifests import documents, folder, objects, overlay, source_files
from helmrunner.sources.manifests.documents import Document
from helmrunner.sources.manifests.errors import ManifestError
from helmrunner.sources.manifests.source_files import KUSTOMIZATION_NAMES, SourceFiles

STANDARD_INPUT = "-"
NO_URL = "-f takes no URL; download it, or pipe it to -f -"

_OURS = re.compile(
    r"(?:(?:helm|source|kustomize)\.toolkit|source\.extensions)\.fluxcd\.io/v"
    rf"|kind\W+(?:{'|'.join(RESOURCES)}|ENC)\b"
)


async def read(path: str, *, kustomize: Path) -> list[Document]:
    """The objects at a path. Ciphertext is kept. Raises ManifestError."""
    return await _read(UserFiles(Path.cwd()), path, kustomize)


async def read_in(tree: "UserFiles", path: str, *, kustomize: Path) -> list[Document]:
    """Like `read`, with the settings of `tree`, which notes what was read."""
    return await _read(tree, path, kustomize)


async def read_below(root: Path, path: str, *, kustomize: Path) -> list[Document]:
    """Like `read`, for someone else's files: nothing outside `root` is read or fetched."""
    return await _read(SourceFiles(root, confined=True, keep_ciphertext=True), path, kustomize)


async def _read(tree: SourceFiles, path: str, kustomize: Path) -> list[Document]:
    found, kustomizations = await asyncio.to_thread(_scan, tree, path)
    for file in kustomizations:
        async with folder.time_limit(tree.name(file)):
            found += await overlay.build(tree, file, kustomize=kustomize)
    return list(filter(source_files.is_for_cluster, found))


class UserFiles(SourceFiles):
    """The user's own files. Relative paths and names start at `root`."""

    def __init__(self, root: Path, *, every_kind: bool = False, skipped: Collection[Path] = ()):
        super().__init__(root, confined=False, keep_ciphertext=True)
        self.every_kind = every_kind
        """Whether the files that have none of our kinds are parsed too."""
        self.skipped = skipped
        """Folders that a scan leaves to someone else."""
        self.boundary: Path | None = None
        """If set, nothing outside it is read."""
        self.paths: set[Path] = set()
        """The files that have been read."""
        self.unparsed: list[str] = []
        """The errors in files that have none of our kinds."""

    def resolve(self, path: Path) -> Path | None:
        real = super().resolve(path)
        if real is None or self.boundary is None:
            return real
        inside = real.is_relative_to(self.boundary)
        # A CI job keeps its token in .git/config.
        return real if inside and ".git" not in real.relative_to(self.boundary).parts else None

    def may_fetch(self, reference: str) -> bool:
        return not (self.boundary and source_files.names_a_file(reference))

    def content(self, path: Path) -> bytes:
        self.paths.add(path)
        return super().content(path)

    def name(self, path: Path) -> str:
        relative = super().name(path)
        return str(path) if relative.startswith("../..") else relative


def _scan(tree: SourceFiles, given: str) -> tuple[list[Document], list[Path]]:
    if given == STANDARD_INPUT and not tree.confined:
        return objects_in(tree, sys.stdin.buffer.read(), "standard input"), []
    if "://" in given:
        raise ManifestError(NO_URL)
    path = tree.resolve(tree.root / given) if tree.confined else tree.root / given
    if path is None:
        raise ManifestError(f"{given}: leads outside the files")
    try:
        if path.name in KUSTOMIZATION_NAMES and path.is_file():
            return [], [path.parent.resolve() / path.name]
        if not path.is_dir():
            return objects_in(tree, path.read_bytes(), given), []
        files = list(source_files.walk(tree, path.resolve(), strict=False))
    except OSError as error:
        name = given if tree.confined or error.filename == str(path) else error.filename
        raise ManifestError(f"{name}: cannot be read: {error.strerror}") from None
    kustomizations = [file for file in files if file.name in KUSTOMIZATION_NAMES]
    # A base, a component or a patch counts only as part of the overlay that uses it.
    used = {part for file in kustomizations for part in parts_of(tree, file)}
    own = tree if isinstance(tree, UserFiles) else None
    if own and own.skipped:
        files = [file for file in files if not any(map(file.is_relative_to, own.skipped))]
        kustomizations = [file for file in files if file.name in KUSTOMIZATION_NAMES]
    found = []
    for file in files:
        if file not in used and file.name not in KUSTOMIZATION_NAMES:
            content = tree.content(file)
            text = content.decode(json.detect_encoding(content), errors="replace")
            if _OURS.search(text):
                found += objects_in(tree, content, tree.name(file))
            elif own and own.every_kind and "apiVersion" in text:
                try:
                    found += objects_in(tree, content, tree.name(file))
                except ManifestError as error:
                    own.unparsed.append(str(error))
    roots = [file for file in kustomizations if file not in used and file.parent not in used]
    # If every kustomization is used by another, building any one reports the cycle.
    return found, roots or ([] if own and own.skipped else kustomizations[:1])


def parts_of(tree: SourceFiles, kustomization: Path) -> Iterator[Path]:
    """The files and folders that a kustomization uses. A Component counts as using itself."""
    for document in tree.read(kustomization):
        body = document.body if isinstance(document.body, dict) else {}
        if body.get("kind") == "Component":
            yield kustomization
        for key in ("resources", "bases", "components", "patches", "patchesStrategicMerge"):
            for entry in body[key] if isinstance(body.get(key), list) else ():
                path = entry.get("path") if isinstance(entry, dict) else entry
                if isinstance(path, str) and path.isprintable():
                    yield Path(os.path.realpath(kustomization.parent / path))


def objects_in(tree: SourceFiles, content: bytes, name: str) -> list[Document]:
    text = documents.decode(content, name)
    try:
        found = tree.parse(text, name)
        _refuse_repeated_keys(text, name, found)
        return objects.among([each for each in found if not _is_unnamed_and_unrelated(each)])
    except ManifestError:
        # An upload may hold a chart's template without its Chart.yaml.
        if tree.confined and "templates" in Path(name).parts[:-1] and "{{" in text:
            return []
        raise


def _refuse_repeated_keys(text: str, name: str, found: list[Document]) -> None:
    """Refuses a repeated key as Flux does. The parser would silently keep the last."""
    mappings = (document for document in found if isinstance(document.body, dict))
    starts = {each.line for each in mappings if each.body.get("kind") in (*RESOURCES, "List")}
    lines: dict[yaml.FieldPath, int] = {}
    for path, line in yaml.outline(text):
        if path in lines and "<<" not in path and lines[path[:1]] in starts:
            raise ManifestError(f"{name}:{line}: repeats the key of line {lines[path]}")
        lines[path] = line


def _is_unnamed_and_unrelated(document: Document) -> bool:
    """Whether it has no name and none of our kinds, such as a Job with generateName."""
    body = document.body
    if not isinstance(body, dict) or not isinstance(body.get("kind"), str) or "items" in body:
        return False
    metadata = body.get("metadata")
    is_named = isinstance(metadata, dict) and "name" in metadata
    is_ours = body["kind"] in RESOURCES or KUSTOMIZATION.group in str(body.get("apiVersion"))
    return not (is_named or is_ours) and "apiVersion" in body
