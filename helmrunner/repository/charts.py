"""The chart or folder of a release whose source is the checkout, or a generated artifact."""

import contextlib
import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path

import cachetools

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import EXTERNAL_ARTIFACT, HELM_CHART, Key, ObjectRef
from helmrunner.api.sources import HelmChart
from helmrunner.files.read import InputFiles
from helmrunner.release import annotations
from helmrunner.release.chart.source import reference_of
from helmrunner.repository.cluster import ClusterFiles
from helmrunner.repository.tree import Tree
from helmrunner.sources.manifests.source_files import is_chart

_LOCAL_DEPENDENCY = re.compile(r"""file://([^\s"',}]+)""")


@dataclass(frozen=True)
class LocalChart:
    tree: Tree
    path: str
    values_files: tuple[str, ...] = ()
    ignore_missing: bool = False
    by_version: bool = False
    """Whether Flux releases a change of its files only under a new version."""
    by_revision: bool = False
    """Whether Flux adds the commit to its version."""

    # Releases share charts, a diff asks in every round, and nothing changes a tree.
    @cachetools.cached(cachetools.LRUCache(1024))
    def digest(self) -> str:
        """A digest of the files that the chart is packaged from. Blocks."""
        root, total = self.tree.root, hashlib.sha256()
        paths = [_below(root, root, name.lstrip("/")) for name in (self.path, *self.values_files)]
        for path in paths:
            for file in sorted(path.rglob("*")) if path and path.is_dir() else [path]:
                if file and file.is_file():
                    content = file.read_bytes()
                    total.update(repr((file.relative_to(root), content)).encode())
                    if file.name in ("Chart.yaml", "requirements.yaml"):
                        names = _LOCAL_DEPENDENCY.findall(content.decode(errors="replace"))
                        others = (_below(root, file.parent, name) for name in names)
                        paths += [each for each in others if each not in paths]
        return total.hexdigest()


def source_of(release: HelmRelease, files: InputFiles) -> ObjectRef | None:
    """The source that has the release's chart or folder among other files."""
    if not (release.spec.chart or release.spec.chart_ref):
        return None
    ref = reference_of(release)
    if chart := _helm_chart(release, files):
        reference = chart.spec.source_ref
        return ObjectRef(reference.kind, Key(ref.key.namespace, reference.name))
    is_tree = annotations.folder(release) is not None or ref.kind == EXTERNAL_ARTIFACT.kind
    return ref if is_tree else None


def of(release: HelmRelease, cluster: ClusterFiles) -> LocalChart | None:
    ref = source_of(release, cluster.files)
    if (tree := cluster.local.get(ref) if ref else None) is None:
        return None
    if (folder := annotations.folder(release)) is not None:
        return LocalChart(tree, folder)
    if chart := _helm_chart(release, cluster.files):
        spec, by_version = chart.spec, chart.spec.reconcile_strategy == "ChartVersion"
        files = tuple(spec.values_files), spec.ignore_missing_values_files
        return LocalChart(tree, spec.chart, *files, by_version, not by_version)
    # An artifact is a chart's archive, and that has one folder at its top.
    folders = (each.name for each in sorted(tree.root.iterdir()) if is_chart(each))
    return LocalChart(tree, "." if is_chart(tree.root) else next(folders, "."))


def _helm_chart(release: HelmRelease, files: InputFiles) -> HelmChart | None:
    ref = reference_of(release)
    if ref.kind != HELM_CHART.kind or ref in files.problems:
        return None
    template = release.spec.chart
    found = {"spec": template.spec.dump()} if template else files.by_identity.get(ref)
    with contextlib.suppress(ValueError):
        return HelmChart.parse({"spec": {"interval": "1m"} | found["spec"]}) if found else None
    return None


def _below(root: Path, folder: Path, name: str) -> Path | None:
    path = Path(os.path.normpath(folder / name))
    return path if path.is_relative_to(root) else None
