"""The files that one build may read, and how much of them."""

import os
from pathlib import Path

from helmrunner.sources.manifests import documents
from helmrunner.sources.manifests.errors import ManifestError

MAX_FILES = 20_000
MAX_TOTAL_BYTES = 64 * 2**20
KUSTOMIZATION_NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")


class SourceFiles:
    def __init__(self, root: Path, *, confined: bool, keep_ciphertext: bool = False) -> None:
        self.root = Path(os.path.realpath(root))
        self.confined = confined
        """Nothing outside the root is read, and nothing is fetched."""
        self.keep_ciphertext = keep_ciphertext
        """Files that SOPS encrypted are read as they are, and the caller must check for them."""
        self._files = 0
        self._bytes = 0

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

    def content(self, path: Path) -> bytes:
        name = self.name(path)
        real = self.resolve(path)
        if real is None:
            raise ManifestError(f"{name}: a link that leads outside the source")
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
