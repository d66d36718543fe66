"""Reads what `-f` names, and sorts it into clusters."""

import asyncio
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from helmrunner.api.kustomization import KUSTOMIZATION
from helmrunner.api.resources import HELM_RELEASE, SECRET
from helmrunner.errors import InputError
from helmrunner.files import scan
from helmrunner.files.read import is_encrypted
from helmrunner.files.selection import checkout_of
from helmrunner.repository import cluster_folder, layout
from helmrunner.repository.checkout import Checkout
from helmrunner.repository.cluster_folder import ClusterFolder, Content
from helmrunner.repository.layout import Layout
from helmrunner.sources.manifests.documents import Document
from helmrunner.sources.manifests.errors import ManifestError


@dataclass(frozen=True)
class Start:
    """The objects from which a cluster's Kustomizations are followed."""

    top: Path
    folder: str = ""
    """The path in the checkout, if it is a cluster's."""
    path: str = ""
    """The path in the checkout, if it is a folder with Kustomizations."""
    documents: Sequence[Document] = field(default=(), repr=False)
    copies: Sequence[Document] = field(default=(), repr=False)
    """The documents that may be decrypted copies of others."""
    read: frozenset[Path] = field(default=frozenset(), repr=False)
    candidates: frozenset[Path] = field(default=frozenset(), repr=False)
    """The files below the named folders that have a HelmRelease or a Kustomization."""
    defining: Mapping[str, Sequence[Path]] = field(default_factory=dict, repr=False)
    """The files that define a Kustomization of each name."""
    warnings: list[str] = field(default_factory=list)
    errors: Sequence[str] = ()
    """Why some of the files could not be read."""
    failure: str = ""
    """Why none could."""

    def joined(self, other: "Start") -> "Start":
        return replace(
            self,
            path=self.path or other.path,
            documents=[*self.documents, *other.documents],
            copies=[*self.copies, *other.copies],
            read=self.read | other.read,
            candidates=self.candidates | other.candidates,
            defining={**self.defining, **other.defining},
            warnings=[*self.warnings, *other.warnings],
            errors=[*self.errors, *other.errors],
            failure=self.failure or other.failure,
        )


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
            try:
                return await Checkout.at(root)
            except InputError as error:  # Only a base needs git itself.
                return Checkout(root, problem=str(error))
        first = min(real, key=Path.is_file, default=Path.cwd())
        found = await asyncio.to_thread(_layout, first, frozenset())
        return Checkout(found.top(first if first.is_dir() else first.parent, None))

    async def of(self, checkout: Checkout) -> list[Start]:
        for given in self._paths:
            if given not in self._read:
                self._read[given] = await self._one(given, Path.cwd(), checkout)
        return self._merged(self._read, checkout)

    async def against(self, checkout: Checkout, base: Checkout) -> tuple[list[Start], list[Start]]:
        """Those of the base and of the working tree. A path may exist on only one side."""
        old = {}
        for given, path in self._paths.items():
            there = _moved(path, checkout, base)
            if given == scan.STANDARD_INPUT or there == path:
                self._read[given] = await self._one(given, Path.cwd(), checkout, [])
                old[given] = [_unchanged(given, each, base) for each in self._read[given]]
                continue
            sides = (
                (str(there.relative_to(base.root)), base.root, base),
                (given, Path.cwd(), checkout),
            )
            wanted = there.exists(), os.path.lexists(path) or not there.exists()
            found = [
                await self._one(*s, []) if w else [] for s, w in zip(sides, wanted, strict=True)
            ]
            # A folder that is a cluster on one side is one on the other, whatever is left in it.
            folders = [{each.folder for each in side if each.folder} for side in found]
            for n, side in enumerate(sides):
                if wanted[n] and (more := folders[1 - n] - folders[n]):
                    found[n] = await self._one(*side, sorted(more))
            old[given], self._read[given] = found
            if not wanted[0] and len(self._paths) > 1:
                old[given] = [_as_copies(each, base) for each in found[1] if not each.folder]
        if all(
            given == scan.STANDARD_INPUT or _moved(p, checkout, base) == p
            for given, p in self._paths.items()
        ):
            raise InputError("--base needs files that Git tracks, and -f names none")
        return self._merged(old, base), self._merged(self._read, checkout)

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

    async def _one(
        self, given: str, cwd: Path, checkout: Checkout, others: Sequence[str] | None = None
    ) -> list[Start]:
        """`others` are the clusters of the other side, when there is a base."""
        path, root = Path(os.path.realpath(cwd / given)), checkout.root
        found = await asyncio.to_thread(_layout, path, checkout.ignored)
        is_folder, inside = (
            given != scan.STANDARD_INPUT and path.is_dir(),
            path.is_relative_to(root),
        )
        top = found.top(path if is_folder else path.parent, root) if inside else root
        clusters = []
        if is_folder and inside:
            clusters = await asyncio.to_thread(found.clusters, path, top)
            clusters += layout.besides(clusters, [root / each for each in others or ()])
        followed = bool(found.kustomizations or clusters)
        is_exact = followed or others is not None
        skipped = found.built(top) | (checkout.ignored if is_exact else set())
        defining = defaultdict(list)
        for each in found.kustomizations:
            defining[each.name.rpartition("/")[2]].append(each.file)

        async def start(folder: Path) -> Start:
            below = [each for each in skipped if folder in each.parents]
            reader = ClusterFolder if clusters else scan.UserFiles
            files = reader(cwd, every_kind=True, skipped=below)
            # A pull request must not get a file of this machine into its diff.
            files.boundary = root if others is not None and inside else None
            content = None
            if not clusters:
                try:
                    content = Content(await scan.read_in(files, given, kustomize=self._kustomize))
                    content.warnings = [f"not read: {each}" for each in files.unparsed if is_exact]
                except ManifestError:
                    if not (followed and is_folder):
                        raise
            content = content or await cluster_folder.read(
                files, folder, top, below, self._kustomize
            )
            name = str(folder.relative_to(root)) if inside and is_folder and followed else ""
            return Start(
                top,
                name if clusters else "",
                name,
                content.documents,
                copies=[] if followed else content.documents,
                read=frozenset({path, *files.paths}),
                candidates=frozenset(found.files if followed else ()),
                defining=defining,
                warnings=content.warnings,
                errors=content.errors,
            )

        try:
            return [await start(folder) for folder in clusters or [path]]
        except ManifestError as error:
            return [Start(top, failure=str(error))]

    def _merged(self, found: Mapping[str, list[Start]], checkout: Checkout) -> list[Start]:
        """One for each cluster. What belongs to none, such as a decrypted copy, goes to all."""
        starts = [each for own in found.values() for each in own]
        if len(self._paths) == 1:  # A copy stands for a file that another path has.
            starts = [replace(each, copies=[]) for each in starts]
        clusters = list({each.folder: each for each in starts if each.folder}.values())
        others = [each for each in starts if not each.folder]
        if not clusters:
            clusters = [others.pop(0) if others else Start(checkout.root)]
        for other in others:
            clusters = [each.joined(other) for each in clusters]
        return clusters


def _layout(path: Path, ignored: frozenset[Path]) -> Layout:
    return Layout.of(path, ignored) if path.is_dir() else Layout(layout.written_in(path))


def _moved(path: Path, checkout: Checkout, base: Checkout) -> Path:
    """The path in the base. It stays as it is if no commit can have it."""
    if path.is_relative_to(checkout.root) and not any(map(path.is_relative_to, checkout.ignored)):
        return base.root / path.relative_to(checkout.root)
    return path


def _unchanged(given: str, start: Start, base: Checkout) -> Start:
    """The base's view of what no commit can have, such as a pipe: it is the same there."""
    kinds = {each.body["kind"] for each in start.documents}
    if {HELM_RELEASE.kind, KUSTOMIZATION.kind} & kinds:
        warning = f"Git does not track {given}, so it counts as the same at the base"
        start.warnings.append(warning)
    return replace(start, top=base.root, warnings=[])


def _as_copies(start: Start, base: Checkout) -> Start:
    """The base's view of a new file: it may decrypt the base's files too."""
    secrets = [each for each in start.copies if each.body["kind"] == SECRET.kind]
    is_for_both = len(secrets) == len(start.copies) and not any(
        is_encrypted(e.body) for e in secrets
    )
    return Start(base.root, documents=secrets if is_for_both else [], copies=start.copies)
