"""The objects that a folder defines, in plain files and in kustomizations."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from pathlib import Path

from helmrunner.api.resources import Object
from helmrunner.sources.manifests import objects, overlay, source_files
from helmrunner.sources.manifests.documents import Document
from helmrunner.sources.manifests.errors import ManifestError
from helmrunner.sources.manifests.source_files import KUSTOMIZATION_NAMES, SourceFiles

MAX_OBJECTS = 20_000
KUSTOMIZE_SECONDS = 120.0
"""The time limit for all the kustomizations of a folder together."""


async def build(root: Path, folder: str, *, kustomize: Path) -> list[Object]:
    """Every object of a folder in someone else's source, or a `ManifestError`; never a part."""
    return [document.body for document in await read(root, folder, kustomize=kustomize)]


async def read(
    root: Path, folder: str, *, kustomize: Path, confined: bool = True
) -> list[Document]:
    """The objects with their places: plain files by name, then kustomizations by name.

    Without `confined`, paths may leave `root`, and kustomize gets our environment and may fetch
    remote bases, which are not checked. That is only for a user's own files.
    """
    tree = SourceFiles(root, confined=confined)
    top = await asyncio.to_thread(_locate, tree, folder)
    found, kustomizations = await asyncio.to_thread(_scan, tree, top)
    deadline = asyncio.get_running_loop().time() + KUSTOMIZE_SECONDS
    for file in kustomizations:
        try:
            async with asyncio.timeout_at(deadline):
                found += await overlay.build(tree, file, kustomize=kustomize)
        except TimeoutError:
            problem = f"kustomize did not finish in {KUSTOMIZE_SECONDS:g} seconds"
            raise ManifestError(f"{tree.name(file)}: {problem}") from None
        _limit(found)
    if not found:
        raise ManifestError(f"folder '{tree.name(top)}' holds no Kubernetes object", absent=True)
    await asyncio.to_thread(objects.refuse_duplicates, found)
    return found


@contextlib.asynccontextmanager
async def time_limit(name: str) -> AsyncIterator[None]:
    """Limits the build of one kustomization, where each has a limit of its own."""
    try:
        async with asyncio.timeout(KUSTOMIZE_SECONDS):
            yield
    except TimeoutError:
        raise ManifestError(f"{name}: kustomize did not finish in time") from None


def _locate(tree: SourceFiles, folder: str) -> Path:
    if not folder.isprintable():
        raise ManifestError(f"folder {folder!r} is not a path")
    # As in Flux, a leading slash means the top of the source.
    top = tree.resolve(tree.root / (folder.lstrip("/") if tree.confined else folder))
    if top is None:
        raise ManifestError(f"folder '{folder}' leads outside the source")
    try:
        next(top.iterdir(), None)
        is_chart = source_files.is_chart(top)
    except FileNotFoundError:
        raise ManifestError(f"folder '{folder}' does not exist", absent=True) from None
    except OSError as error:
        raise ManifestError(f"folder '{folder}' cannot be read: {error.strerror}") from None
    if is_chart and not tree.kustomization(top):
        message = f"folder '{folder}' is a Helm chart, not a folder of manifests"
        raise ManifestError(message, absent=True)
    return top


def _scan(tree: SourceFiles, top: Path) -> tuple[list[Document], list[Path]]:
    found: list[Document] = []
    kustomizations: list[Path] = []
    for path in source_files.walk(tree, top, strict=True):
        if path.name in KUSTOMIZATION_NAMES:
            kustomizations.append(path)
        else:
            documents = tree.read(path, text_keys=True)
            found += filter(source_files.is_for_cluster, objects.among(documents))
            _limit(found)
    return found, kustomizations


def _limit(found: list[Document]) -> None:
    if len(found) > MAX_OBJECTS:
        raise ManifestError(f"{found[-1].file}: more than {MAX_OBJECTS} objects in all")
