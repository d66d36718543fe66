"""The folder of manifests that a HelmRelease releases instead of a chart."""

import asyncio
import contextlib
import re
import tempfile
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from pathlib import Path

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Object
from helmrunner.api.sources import Source
from helmrunner.helm.chart import Chart, metadata_of, pack
from helmrunner.release.chart import from_folder
from helmrunner.release.chart.source import artifact_of
from helmrunner.release.objects import manifest
from helmrunner.sources.artifacts import Artifacts
from helmrunner.sources.manifests.errors import ManifestError
from helmrunner.sources.manifests.folder import build

_SUFFIXES = (".yaml", ".yml", ".json")
_WORD = re.compile(rb"[a-z0-9][-a-z0-9.]*")


@dataclass(frozen=True)
class FolderContent:
    objects: list[Object] = field(repr=False)
    version: str
    revision: str


class UnreadableFolder(Exception):
    pass


async def read(
    artifacts: Artifacts, source: Source, folder: str, *, kustomize: Path
) -> FolderContent:
    revision = artifact_of(source).revision
    async with artifacts.extracted(source) as root:
        try:
            objects = await build(root, folder, kustomize=kustomize)
        except ManifestError as error:
            where = f"{source.kind} '{source.key}' at {revision}"
            raise UnreadableFolder(f"cannot read the manifests of {where}: {error}") from None
    return FolderContent(objects, await asyncio.to_thread(from_folder.version, objects), revision)


@contextlib.asynccontextmanager
async def as_chart(content: FolderContent, release: HelmRelease) -> AsyncIterator[Chart]:
    # Helm adopts a CRD that was applied ahead of it only if it has the release's metadata.
    needed = from_folder.needed_crds(content.objects)
    crds = tuple(manifest.marked_for(crd, release) for crd in needed)

    def write(path: Path) -> Chart:
        files = from_folder.files(content.objects, revision=content.revision)
        path.write_bytes(pack(from_folder.NAME, files))
        return Chart(path, metadata_of(files), has_crds=False, crds_ahead=crds, has_schema=False)

    with tempfile.TemporaryDirectory(prefix="helmrunner-chart-") as directory:
        yield await asyncio.to_thread(write, Path(directory, "chart.tgz"))


async def words_outside(artifacts: Artifacts, source: Source, folder: str) -> frozenset[str]:
    """The names that the manifests of other folders mention, and so may be meant to define."""

    def scan(root: Path) -> frozenset[str]:
        ours = (root / folder.strip("/")).resolve()
        paths = (path for path in root.resolve().rglob("*") if path.suffix in _SUFFIXES)
        files = (path for path in paths if path.is_file() and not path.is_relative_to(ours))
        words = (word for file in files for word in _WORD.findall(file.read_bytes()))
        return frozenset(word.decode() for word in words)

    async with artifacts.extracted(source) as root:
        return await asyncio.to_thread(scan, root)
