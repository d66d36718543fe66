"""Carries out the copy operations of one artifact."""

import hashlib
import os
import posixpath
import shutil
import tarfile
import tempfile
from collections.abc import Callable, Mapping
from itertools import takewhile
from pathlib import Path
from typing import Any

from helmrunner.api.artifact_generator import CopyOperation
from helmrunner.formats import globs, go_yaml, yaml
from helmrunner.release.values import compose
from helmrunner.repository.artifact_generator import paths
from helmrunner.repository.tree import Tree
from helmrunner.sources.errors import SourceError
from helmrunner.sources.files import archive, ignore
from helmrunner.sources.manifests import documents
from helmrunner.sources.manifests.errors import ManifestError
from helmrunner.tools import tar

_TARBALLS = (".tar.gz", ".tgz")


class Staging:
    def __init__(self, root: Path) -> None:
        root.mkdir(parents=True)
        self.origins: dict[str, str] = {}
        self._root = root
        self._counter = archive.SizeCounter()

    def apply(self, operation: CopyOperation, trees: Mapping[str, Tree]) -> None:
        alias, _, source = operation.from_[1:].partition("/")
        if not operation.to.startswith("@artifact/"):
            raise ManifestError("`to` must start with @artifact/")
        copy = self._copy_matches if paths.is_glob(source) else self._copy_path
        try:
            copy(operation, trees[alias], source, _clean(operation.to.partition("/")[2]))
        except (SourceError, globs.InvalidGlob) as error:
            raise ManifestError(str(error)) from None
        except (FileExistsError, IsADirectoryError, NotADirectoryError) as error:
            path = os.path.relpath(error.filename, self._root)
            raise ManifestError(f"a file and a folder conflict at '{path}'") from None
        except OSError as error:
            raise ManifestError(str(error.strerror)) from None

    def finish(self) -> str:
        """Removes what Flux leaves out of every artifact, and returns a digest of the rest."""
        ignored, digest = ignore.defaults(), hashlib.sha256()
        for path, is_folder in list(paths.walk(self._root)):
            if is_folder:
                continue
            if ignored(path):
                (self._root / path).unlink()
                self.origins.pop(path, None)
                continue
            with (self._root / path).open("rb") as file:
                content = hashlib.file_digest(file, "sha256").digest()
            digest.update(os.fsencode(path) + b"\0" + content)
        return f"sha256:{digest.hexdigest()}"

    def _copy_path(self, operation: CopyOperation, tree: Tree, source: str, target: str) -> None:
        source = _clean(source)
        if not (tree.root / source).exists():
            raise ManifestError("the source has no such file or folder")
        is_folder = (tree.root / source).is_dir()
        excluded = _exclusion(operation, source if is_folder else "")
        if not is_folder and excluded(source):
            return
        if operation.strategy != "Extract":
            # A folder goes below the target even if either path ends in a slash.
            if is_folder or operation.to.endswith("/") or (self._root / target).is_dir():
                target = posixpath.join(target, posixpath.basename(source))
            self._copy(operation, tree, source, target, excluded)
        elif is_folder or not source.lower().endswith(_TARBALLS):
            raise ManifestError("Extract needs a .tar.gz or .tgz file")
        else:
            self._extract(tree, source, target)

    def _copy_matches(self, operation: CopyOperation, tree: Tree, glob: str, target: str) -> None:
        extracts = operation.strategy == "Extract"
        fixed = takewhile(lambda part: not paths.is_glob(part), glob.split("/"))
        excluded = _exclusion(operation, _clean("/".join(fixed)))
        if not (found := paths.find(tree.root, glob, doublestar=extracts)):
            raise ManifestError("no file matches")
        if not (kept := [path for path in found if not excluded(path)]):
            raise ManifestError("every file that matches is excluded")
        # Only `folder/**` drops the folder. Every other glob keeps the whole path.
        dropped = glob.removesuffix("**") if glob.endswith("/**") else ""
        for path in kept:
            if not extracts:
                below = posixpath.join(target, path.removeprefix(dropped))
                self._copy(operation, tree, path, below, excluded)
            elif path.lower().endswith(_TARBALLS):
                self._extract(tree, path, target)

    def _copy(
        self,
        operation: CopyOperation,
        tree: Tree,
        source: str,
        target: str,
        excluded: Callable[[str], bool],
    ) -> None:
        if (tree.root / source).is_dir():
            # Flux overwrites the files below a folder, even with the strategy Merge.
            self._copy_folder(tree, source, target, excluded)
        elif operation.strategy == "Merge" and (self._root / target).is_file():
            base = _values(self._root / target, self.origins.pop(target, target))
            merged = compose.merge(base, _values(tree.root / source, tree.name(source)))
            (self._root / target).write_bytes(go_yaml.encode(merged))
        else:
            self._copy_file(tree, source, target)

    def _copy_folder(
        self, tree: Tree, source: str, target: str, excluded: Callable[[str], bool]
    ) -> None:
        for path, is_folder in paths.walk(tree.root, source, skip=excluded):
            if not is_folder:
                below = path.removeprefix(source).lstrip("/")
                self._copy_file(tree, path, posixpath.join(target, below))

    def _copy_file(self, tree: Tree, source: str, target: str) -> None:
        file, found = self._root / archive.relative_path(target), (tree.root / source).stat()
        self._counter.add(found.st_size)
        file.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(tree.root / source, file)
        file.chmod(tar.normal_mode(found.st_mode))
        self.origins.pop(target, None)
        if source in tree.origins:
            self.origins[target] = tree.origins[source]

    def _extract(self, tree: Tree, source: str, target: str) -> None:
        with tempfile.TemporaryDirectory(dir=self._root) as scratch:
            archive.extract(tree.root / source, Path(scratch))
            try:
                with tarfile.open(tree.root / source, "r:gz") as tarball:
                    has_links = any(member.issym() or member.islnk() for member in tarball)
            except tarfile.TarError:
                raise ManifestError(f"{tree.name(source)} is not compressed with gzip") from None
            if has_links:
                raise ManifestError(f"{tree.name(source)} has a link, which Flux does not extract")
            self._copy_folder(Tree(Path(scratch)), "", target, lambda _: False)


def _clean(path: str) -> str:
    """The path without `.` and `..`, and empty for the root. It raises if it leads outside."""
    return "/".join(archive.relative_path(posixpath.normpath(path)).parts)


def _exclusion(operation: CopyOperation, base: str) -> Callable[[str], bool]:
    """A pattern matches a path from the root or from `base`, or without a slash also its name."""
    patterns = [(globs.matcher(each, "doublestar"), "/" in each) for each in operation.exclude]
    return lambda path: any(
        matches(path)
        or matches(path.removeprefix(f"{base}/"))
        or (not has_slash and matches(posixpath.basename(path)))
        for matches, has_slash in patterns
    )


def _values(path: Path, name: str) -> dict[str, Any]:
    """All the documents of a file, merged."""
    try:
        bodies = yaml.load_all(documents.content_of(path, name, keep_ciphertext=True))
    except yaml.YAMLError as error:
        place = name if error.line is None else f"{name}:{error.line}"
        raise ManifestError(f"{place}: invalid YAML: {error.problem}") from None
    values: dict[str, Any] = {}
    for body in bodies:
        if not isinstance(body, dict):
            raise ManifestError(f"{name}: Merge needs a YAML mapping")
        values = compose.merge(values, body)
    return values
