"""Reads the files of a cluster's own folder that Flux would apply, each on its own.

Flux builds the folder as a whole. Here one broken file does not hide the others' releases.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from helmrunner.files import scan
from helmrunner.repository.build import manifests_below
from helmrunner.sources.files import ignore
from helmrunner.sources.manifests.documents import Document
from helmrunner.sources.manifests.errors import ManifestError


class ClusterFolder(scan.UserFiles):
    """Flux builds it with kustomize, for which a key such as `y` is text and no boolean."""

    def parse(self, text: str, name: str, *, text_keys: bool = False) -> list[Document]:
        return super().parse(text, name, text_keys=True)


@dataclass
class Content:
    documents: list[Document] = field(default_factory=list, repr=False)
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


async def read(
    files: scan.UserFiles, folder: Path, top: Path, skipped: Collection[Path], kustomize: Path
) -> Content:
    """`top` is where the ignore rules start. Raises ManifestError if nothing can be read."""
    found, rules = Content(), ignore.for_tree(top, None) if folder.is_relative_to(top) else None
    try:
        paths = [folder] if files.kustomization(folder) else list(manifests_below(files, folder))
    except OSError as error:
        raise ManifestError(f"{files.name(folder)}: cannot be read: {error.strerror}") from None
    for path in paths:
        try:
            file = files.kustomization(path) if path.is_dir() else None
            name = files.name(file or path)
            if any(map(path.is_relative_to, skipped)):
                continue
            if rules and rules(str((file or path).relative_to(top))):
                continue
            if file:
                found.documents += await scan.read_in(files, name, kustomize=kustomize)
            elif objects := scan.objects_in(files, files.content(path), name):
                found.documents += objects
            elif files.read(path):
                found.errors.append(f"{name}: no Kubernetes object, so Flux would apply nothing")
            if path.is_symlink():
                found.warnings.append(f"{name}: a link, which Flux's source-controller leaves out")
        except ManifestError as error:
            found.errors.append(str(error))
    return found
