"""Finds the manifests in a folder, for a release of that folder and for `-f`. Blocks."""

import os
from collections.abc import Iterator
from pathlib import Path

from helmrunner.release.objects import manifest
from helmrunner.sources.manifests.documents import Document
from helmrunner.sources.manifests.errors import ManifestError
from helmrunner.sources.manifests.source_files import SourceFiles

_SUFFIXES = (".yaml", ".yml", ".json")
_LOCAL_CONFIG = "config.kubernetes.io/local-config"


def files(tree: SourceFiles, top: Path, *, strict: bool) -> Iterator[Path]:
    """YAML and JSON files by name, without hidden ones and charts.

    A folder with a kustomization yields only that file. `strict` is for a release, which prunes
    what it does not find: a broken link or an encrypted .env is an error, and no file comes twice.
    """
    pending, seen = [top], set()
    while pending:
        path = pending.pop()
        try:
            real = _follow(tree, path) if strict else Path(os.path.realpath(path))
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


def is_chart(folder: Path) -> bool:
    return (folder / "Chart.yaml").is_file()


def is_for_cluster(document: Document) -> bool:
    return manifest.annotations_of(document.body).get(_LOCAL_CONFIG) not in ("true", True)


def _follow(tree: SourceFiles, path: Path) -> Path:
    real = tree.resolve(path)
    if real is None:
        raise ManifestError(f"{tree.name(path)}: a link that leads outside the source")
    if not real.exists():
        raise ManifestError(f"{tree.name(path)}: a link that leads nowhere")
    return real
