"""Reads what `-f` names, and sorts it into clusters."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from helmrunner.api.kustomization import KUSTOMIZATION
from helmrunner.api.resources import SECRET
from helmrunner.files import scan
from helmrunner.files.selection import checkout_of
from helmrunner.repository import layout
from helmrunner.repository.checkout import Checkout
from helmrunner.repository.layout import Layout
from helmrunner.sources.manifests.documents import Document
from helmrunner.sources.manifests.errors import ManifestError

_MAX_NAMES = 5


@dataclass(frozen=True)
class Start:
    """The objects from which a cluster's Kustomizations are followed."""

    top: Path
    folder: str = ""
    """The path in the checkout, if it is a cluster's."""
    path: str = ""
    """The path in the checkout, if it is a folder with Kustomizations."""
    documents: Sequence[Document] = field(default=(), repr=False)
    single: Sequence[Document] = field(default=(), repr=False)
    """The documents from files that were named one by one, which may be decrypted copies."""
    read: frozenset[Path] = field(default=frozenset(), repr=False)
    candidates: frozenset[Path] = field(default=frozenset(), repr=False)
    """The files below the named folders that have a HelmRelease or a Kustomization."""
    defining: Mapping[str, Sequence[Path]] = field(default_factory=dict, repr=False)
    """The files that define a Kustomization of each name."""
    warnings: Sequence[str] = ()
    error: str = ""

    def joined(self, other: "Start") -> "Start":
        return replace(
            self,
            path=self.path or other.path,
            documents=[*self.documents, *other.documents],
            single=[*self.single, *other.single],
            read=self.read | other.read,
            candidates=self.candidates | other.candidates,
            defining={**self.defining, **other.defining},
            warnings=[*self.warnings, *other.warnings],
            error=self.error or other.error,
        )


class _ClusterFolder(scan.UserFiles):
    """Flux builds it with kustomize, for which a key such as `y` is text and no boolean."""

    def parse(self, text: str, name: str, *, text_keys: bool = False) -> list[Document]:
        return super().parse(text, name, text_keys=True)


class Starts:
    def __init__(self, paths: Sequence[str], kustomize: Path) -> None:
        self._paths = {given: Path(os.path.realpath(given)) for given in paths}
        self._kustomize = kustomize
        self._read: dict[str, list[Start]] = {}

    async def checkout(self) -> Checkout:
        """The checkout that the files lie in, or else the folder that their paths start from."""
        real = [path for path in self._paths.values() if path.is_dir() or path.is_file()]
        gone = [path for given, path in self._paths.items() if not os.path.lexists(given)]
        if root := next(filter(None, map(checkout_of, real + gone or [Path.cwd()])), None):
            return await Checkout.at(root)
        first = min(real, key=Path.is_file, default=Path.cwd())
        found = await asyncio.to_thread(_layout, first, frozenset())
        return Checkout(found.top(first if first.is_dir() else first.parent, None))

    async def of(self, checkout: Checkout, *, base: Checkout | None = None) -> list[Start]:
        """Those of the working tree. With `base`, a path may be one that only the base has."""
        for given, path in self._paths.items():
            if base and not os.path.lexists(path) and _moved(path, checkout, base).exists():
                self._read[given] = []
            elif given not in self._read:
                self._read[given] = await self._one(given, Path.cwd(), checkout, bool(base))
        return _merged([each for found in self._read.values() for each in found], checkout)

    async def of_base(self, checkout: Checkout, base: Checkout) -> list[Start]:
        """What no commit can have, such as a decrypted copy, is the same on both sides."""
        found = []
        for given, path in self._paths.items():
            there, here = _moved(path, checkout, base), self._read[given]
            kinds = {each.body["kind"] for start in here for each in start.documents}
            is_copy = not there.exists() and kinds == {SECRET.kind} and len(self._paths) > 1
            if given == scan.STANDARD_INPUT or there == path or is_copy:
                found += [replace(each, top=base.root) for each in here]
            elif there.exists():
                found += await self._one(str(there.relative_to(base.root)), base.root, base, True)
        return _merged(found, base)

    async def elsewhere(self, checkout: Checkout, read: frozenset[str]) -> list[str]:
        """Warns of each named path that another Kustomization builds, and so may change."""
        paths = {
            given: str(path.relative_to(checkout.root))
            for given, path in self._paths.items()
            if path.is_relative_to(checkout.root) and not any(e.folder for e in self._read[given])
        }
        names = await checkout.files_with(f"{KUSTOMIZATION.group}/v") if paths else []
        files = (checkout.root / name for name in names if name not in read and name[0] != ".")
        written = [each for file in files for each in layout.written_in(file)]
        return [
            f"{given} seems to be built by Kustomization '{found[0].name}' "
            f"({found[0].file.relative_to(checkout.root)}), whose namespace, patches and variables "
            "are not applied here; to follow it, give the cluster's folder with -f"
            for given, path in paths.items()
            if (found := layout.builders_of(path, written))
        ]

    async def _one(self, given: str, cwd: Path, checkout: Checkout, exact: bool) -> list[Start]:
        path, root = Path(os.path.realpath(cwd / given)), checkout.root
        found = await asyncio.to_thread(_layout, path, checkout.ignored)
        is_folder, inside = (
            given != scan.STANDARD_INPUT and path.is_dir(),
            path.is_relative_to(root),
        )
        top = found.top(path if is_folder else path.parent, root) if inside else root
        folders = await asyncio.to_thread(found.clusters, path, top) if is_folder else [path]
        followed = bool(found.kustomizations or found.bootstrapped)
        skipped = found.built(top) | (checkout.ignored if followed or exact else set())
        candidates = frozenset([*found.releases, *(each.file for each in found.kustomizations)])
        starts, defining = [], dict[str, list[Path]]()
        for each in found.kustomizations:
            defining.setdefault(each.name.rpartition("/")[2], []).append(each.file)
        for folder in folders:
            is_cluster = inside and is_folder and (folder != path or found.is_cluster(folder))
            name = str(folder.relative_to(root)) if inside and is_folder else ""
            start = Start(top, name if is_cluster else "", name if followed or is_cluster else "")
            below = [each for each in skipped if folder in each.parents]
            reader = _ClusterFolder if is_cluster else scan.UserFiles
            files = reader(cwd, every_kind=True, skipped=below)
            # A pull request must not get a file of this machine into its diff.
            files.boundary = root if exact and inside else None
            named = given if folder == path else os.path.relpath(folder, cwd)
            try:
                documents = await scan.read_in(files, named, kustomize=self._kustomize)
            except ManifestError as error:
                starts.append(replace(start, error=str(error)))
                continue
            start = replace(start, documents=documents, single=[] if is_folder else documents)
            start = replace(start, read=frozenset({path, *files.paths}), defining=defining)
            if followed or exact:
                warnings = [f"not read: {each}" for each in files.unparsed]
                start = replace(start, candidates=candidates, warnings=warnings)
            starts.append(start)
        return starts


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MAX_NAMES} more" if len(names) > _MAX_NAMES else ""
    return ", ".join(names[:_MAX_NAMES]) + more


def _layout(path: Path, ignored: frozenset[Path]) -> Layout:
    return Layout.of(path, ignored) if path.is_dir() else Layout(layout.written_in(path))


def _moved(path: Path, checkout: Checkout, base: Checkout) -> Path:
    """The path in the base. It stays as it is if no commit can have it."""
    if path.is_relative_to(checkout.root) and not any(map(path.is_relative_to, checkout.ignored)):
        return base.root / path.relative_to(checkout.root)
    return path


def _merged(starts: list[Start], checkout: Checkout) -> list[Start]:
    """One for each cluster. What belongs to none, such as a decrypted copy, goes to all."""
    clusters = list({each.folder: each for each in starts if each.folder}.values())
    others = [each for each in starts if not each.folder]
    if not clusters:
        clusters = [others.pop(0) if others else Start(checkout.root)]
    for other in others:
        clusters = [each.joined(other) for each in clusters]
    return clusters
