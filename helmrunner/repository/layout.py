"""Finds the clusters below a folder, and the folders that their Kustomizations build. Blocks.

This reads Kustomizations as they are written, so it only decides where a build starts.
"""

import contextlib
import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from helmrunner.api.kustomization import KUSTOMIZATION
from helmrunner.api.resources import EXTERNAL_ARTIFACT
from helmrunner.files import scan
from helmrunner.release.objects.manifest import as_map, flatten, metadata_of
from helmrunner.sources.manifests import source_files
from helmrunner.sources.manifests.errors import ManifestError
from helmrunner.sources.manifests.source_files import KUSTOMIZATION_NAMES

_CLUSTERS = "clusters"
_BOOTSTRAP_FILES = ("gotk-sync.yaml", "gotk-components.yaml")
_RELEASE = re.compile(r"""(?m)^kind: *["']?HelmRelease\b|"kind": *"HelmRelease\"""")


@dataclass(frozen=True)
class Written:
    """A Kustomization in a file."""

    file: Path
    name: str
    path: str
    source_kind: str


@dataclass(frozen=True)
class Layout:
    kustomizations: list[Written] = field(default_factory=list)
    releases: list[Path] = field(default_factory=list)
    """The files that have a HelmRelease."""
    overlays: list[Path] = field(default_factory=list)
    bootstrapped: set[Path] = field(default_factory=set)

    @classmethod
    def of(cls, top: Path, ignored: Collection[Path]) -> "Layout":
        found = cls()
        for parent, folders, names in os.walk(top):
            folder = Path(parent)
            if source_files.is_chart(folder):
                folders.clear()
                continue
            folders[:] = sorted(n for n in folders if n[0] != "." and folder / n not in ignored)
            for file in (folder / name for name in sorted(names) if name[0] != "."):
                if file.name in KUSTOMIZATION_NAMES:
                    found.overlays.append(file)
                elif file.name in _BOOTSTRAP_FILES and folder != top:
                    found.bootstrapped.add(folder.parent)
                if file.suffix in (".yaml", ".yml", ".json") and file not in ignored:
                    text = _text(file)
                    found.kustomizations.extend(written_in(file, text))
                    found.releases.extend([file] if _RELEASE.search(text) else [])
        return found

    def top(self, start: Path, limit: Path | None) -> Path:
        """The folder that the paths start from, where no Git source says that it is the root."""
        paths = {each.path for each in self._in_checkout if each.path != "."}
        above = [up for up in (start, *start.parents) if not limit or up.is_relative_to(limit)]
        # An OCI artifact may hold only a folder of the repository, such as `kubernetes`.
        files = (each.file for each in self._in_checkout if limit)
        below = sorted({up for file in files for up in file.parents if start in up.parents})
        best = max([*above, *below], key=lambda up: sum(is_folder(up / path) for path in paths))
        if any(is_folder(best / path) for path in paths):
            return best
        return limit or next((up.parent for up in above if up.name == _CLUSTERS), start)

    def built(self, top: Path) -> set[Path]:
        """The folders that the Kustomizations build, except those that they lie in themselves."""
        folders = ((each, top / each.path) for each in self._in_checkout)
        return {folder for each, folder in folders if not each.file.is_relative_to(folder)}

    @property
    def files(self) -> list[Path]:
        return [*self.releases, *(each.file for each in self.kustomizations)]

    def clusters(self, folder: Path, top: Path) -> list[Path]:
        """Where each cluster starts. Empty if `folder` is just some objects."""
        if folder in self.bootstrapped:
            return [folder]
        if not (self.kustomizations or self.bootstrapped):
            return []
        built = self.built(top)
        starts = {f: names for f, names in self._starts() if not any(map(f.is_relative_to, built))}
        starts |= {each / _BOOTSTRAP_FILES[0]: set() for each in self.bootstrapped}
        marked = {
            file: names
            for file, names in starts.items()
            if any(map(file.is_relative_to, self.bootstrapped))
            or _CLUSTERS in file.relative_to(folder.parent).parts[: None if names else -2]
        }
        found = self._split(folder, marked or starts) if starts else [folder]
        if found == [folder]:
            return found if folder.parent.name == _CLUSTERS else []
        is_repository = marked or any(each.is_relative_to(folder) for each in built)
        return found if len(found) > 1 or is_repository or folder.parent.name == _CLUSTERS else []

    @property
    def _in_checkout(self) -> list[Written]:
        return [each for each in self.kustomizations if each.source_kind != EXTERNAL_ARTIFACT.kind]

    def _starts(self) -> Iterator[tuple[Path, set[str]]]:
        """The files that no overlay uses, each with the Kustomizations that it leads to."""
        parts = {file.parent: _parts(file) for file in self.overlays}
        used = {part for each in parts.values() for part in each}
        names = defaultdict[Path, set[str]](set)
        for each in self.kustomizations:
            names[each.file].add(each.name)
        for file in (*names, *self.releases):
            if file not in used and parts.keys().isdisjoint(file.parents):
                yield file, names.get(file, set())
        for file in self.overlays:
            if used.isdisjoint((file, file.parent)) and parts.keys().isdisjoint(file.parents[1:]):
                reached = [file.parent]
                for path in reached:
                    reached += [part for part in parts.get(path, ()) if part not in reached]
                found = {name for path in reached for name in names.get(path, ())}
                is_cluster = file.parent.parent.name == _CLUSTERS
                if found or (is_cluster and not set(reached).isdisjoint(self.releases)):
                    yield file, found

    def _split(self, folder: Path, starts: dict[Path, set[str]]) -> list[Path]:
        if folder in self.bootstrapped or any(file.parent == folder for file in starts):
            return [folder]
        groups = defaultdict[Path, dict[Path, set[str]]](dict)
        for file, names in sorted(starts.items()):
            groups[folder / file.relative_to(folder).parts[0]][file] = names
        found = [each for child, below in groups.items() for each in self._split(child, below)]
        if len(found) == 1:
            is_cluster = folder.parent.name == _CLUSTERS and found[0] not in self.bootstrapped
            return [folder] if is_cluster else found
        counts = Counter(name for each in groups.values() for name in set().union(*each.values()))
        repeats = max(counts.values(), default=0) > 1
        is_list = folder.name == _CLUSTERS or not self.bootstrapped.isdisjoint(found)
        return found if is_list or repeats or len(found) > len(groups) else [folder]


def written_in(file: Path, text: str | None = None) -> list[Written]:
    text, found = _text(file) if text is None else text, []
    # The components define the CRD, and are large.
    if f"{KUSTOMIZATION.group}/v" not in text or file.name == _BOOTSTRAP_FILES[1]:
        return []
    try:
        documents = scan.UserFiles(file.parent).read(file)
        for obj in flatten(document.body for document in documents):
            spec, metadata = as_map(obj.get("spec")), metadata_of(obj)
            if str(obj.get("apiVersion")).startswith(KUSTOMIZATION.group):
                name = f"{metadata.get('namespace', '')}/{metadata.get('name')}".lstrip("/")
                path = os.path.normpath(str(spec.get("path") or "").lstrip("/"))
                found.append(
                    Written(file, name, path, str(as_map(spec.get("sourceRef")).get("kind")))
                )
    except ManifestError:  # It still marks a cluster, whose reader reports it.
        return [Written(file, file.name, ".", "")]
    return found


def besides(clusters: Collection[Path], others: Iterable[Path]) -> list[Path]:
    """Those of the other folders that have files, and neither lie in a cluster nor hold one."""
    return [
        other
        for other in others
        if not any(other.is_relative_to(each) or each.is_relative_to(other) for each in clusters)
        and any(path.is_file() for path in other.rglob("*"))
    ]


def builders_of(path: str, candidates: Iterable[Written]) -> list[Written]:
    """The Kustomizations that seem to build a path of the checkout, the nearest first."""
    found = (e for e in candidates if e.path != "." and f"/{e.path}/" in f"/{path}/")
    return sorted(found, key=lambda each: -len(each.path))


def is_folder(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112 - Path.is_dir raises for a name that is too long.


def _text(file: Path) -> str:
    with contextlib.suppress(OSError):
        content = file.read_bytes() if file.is_file() else b""
        return content.decode(json.detect_encoding(content), errors="replace")
    return ""


def _parts(overlay: Path) -> list[Path]:
    with contextlib.suppress(ManifestError):
        return list(scan.parts_of(scan.UserFiles(overlay.parent), overlay))
    return []
