"""Finds and reads the manifests of a release or of `-f`, within limits. These functions block."""

import os
from collections.abc import Iterator
from pathlib import Path

from helmrunner.release.objects import manifest
from helmrunner.sources.manifests import documents
from helmrunner.sources.manifests.errors import ManifestError

MAX_FILES = 20_000
MAX_TOTAL_BYTES = 64 * 2**20
KUSTOMIZATION_NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_SUFFIXES = (".yaml", ".yml", ".json")
_LOCAL_CONFIG = "config.kubernetes.io/local-config"


class SourceFiles:
    def __init__(self, root: Path, *, confined: bool, keep_ciphertext: bool = False) -> None:
        self.root = Path(os.path.realpath(root))
        self.confined = confined
        """Nothing outside the root is read."""
        self.remote_bases = not confined
        """Whether kustomize may fetch the URLs that a kustomization names."""
        self.keep_ciphertext = keep_ciphertext
        """Files that SOPS encrypted are read as they are, and the caller must check for them."""
        self._files = 0
        self._bytes = 0

    def may_fetch(self, reference: str) -> bool:
        """Whether kustomize may have a reference that looks like a URL as it is."""
        return self.remote_bases and not (self.confined and names_a_file(reference))

    def name(self, path: Path) -> str:
        return os.fsencode(os.path.relpath(path, self.root)).decode(errors="replace")

    def resolve(self, path: Path) -> Path | None:
        """The path without links or `..`, or None if it is out of bounds."""
        lexical = Path(os.path.normpath(path))
        real = Path(os.path.realpath(lexical))
        inside = lexical.is_relative_to(self.root) and real.is_relative_to(self.root)
        # At a loop of links, realpath gives up and leaves the rest of the path unresolved.
        inside = inside and Path(os.path.realpath(real)) == real
        return real if inside or not self.confined else None

    def follow(self, path: Path) -> Path:
        if (real := self.resolve(path)) is None:
            raise ManifestError(f"{self.name(path)}: a link that leads outside the source")
        return real

    def content(self, path: Path) -> bytes:
        name = self.name(path)
        real = self.follow(path)
        content = documents.content_of(real, name, keep_ciphertext=self.keep_ciphertext)
        self._files += 1
        self._bytes += len(content)
        if self._files > MAX_FILES:
            raise ManifestError(f"{name}: more than {MAX_FILES} files in all")
        if self._bytes > MAX_TOTAL_BYTES:
            raise ManifestError(f"{name}: more than {MAX_TOTAL_BYTES // 2**20} MiB in all")
        return content

    def text(self, path: Path) -> str:
        return documents.decode(self.content(path), self.name(path))

    def read(self, path: Path, *, text_keys: bool = False) -> list[documents.Document]:
        return self.parse(self.text(path), self.name(path), text_keys=text_keys)

    def parse(self, text: str, name: str, *, text_keys: bool = False) -> list[documents.Document]:
        return documents.parse(
            text, name, keep_ciphertext=self.keep_ciphertext, text_keys=text_keys
        )

    def kustomization(self, folder: Path) -> Path | None:
        found = [name for name in KUSTOMIZATION_NAMES if os.path.lexists(folder / name)]
        if len(found) > 1:
            raise ManifestError(f"{self.name(folder)}: holds both {found[0]} and {found[1]}")
        return folder / found[0] if found else None


def walk(tree: SourceFiles, top: Path, *, strict: bool) -> Iterator[Path]:
    """YAML and JSON files by name, without hidden ones and charts.

    A folder with a kustomization yields only that file. `strict` is for a release, which prunes
    what it does not find: a broken link or an encrypted .env is an error, and no file comes twice.
    """
    pending, seen = [top], set()
    while pending:
        path = pending.pop()
        try:
            real = tree.follow(path) if strict else Path(os.path.realpath(path))
            if strict and not real.exists():
                raise ManifestError(f"{tree.name(path)}: a link that leads nowhere")
            if real in seen:
                continue
            if real.is_dir():
                seen.add(real)
                if file := tree.kustomization(real):
                    yield file
                elif not is_chart(real):
                    entries = sorted(real.iterdir(), reverse=True)
                    pending += [entry for entry in entries if not entry.name.startswith(".")]
            elif path.suffix.lower() in _SUFFIXES:
                seen.update([real] if strict else [])
                yield path
            elif strict and path.suffix.lower() == ".env":
                tree.content(path)  # Raises if it is encrypted: its author expects it to be used.
        except OSError as error:
            raise ManifestError(f"{tree.name(path)}: cannot be read: {error.strerror}") from None


def names_a_file(reference: str) -> bool:
    """Whether kustomize could find a file of this machine by what looks like a URL."""
    return ".." in reference or "file:" in reference.casefold()


def is_chart(folder: Path) -> bool:
    return (folder / "Chart.yaml").is_file()


def is_for_cluster(document: documents.Document) -> bool:
    return manifest.annotations_of(document.body).get(_LOCAL_CONFIG) not in ("true", True)
