"""Reads the clusters that `-f` names, in the working tree and at a base."""

import contextlib
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from helmrunner.api.kustomization import Kustomization
from helmrunner.errors import InputError
from helmrunner.files import read
from helmrunner.files.selection import chart_of
from helmrunner.files.variables import Variables
from helmrunner.repository import bootstrap, change, checkout, unused
from helmrunner.repository.build import Builder
from helmrunner.repository.change import Change
from helmrunner.repository.checkout import Checkout
from helmrunner.repository.cluster import EMPTY, ClusterFiles
from helmrunner.repository.objects import Checked, Objects
from helmrunner.repository.owners import Owners
from helmrunner.repository.reach import Reach
from helmrunner.repository.references import References
from helmrunner.repository.sources import Sources, Trees
from helmrunner.repository.start import Start, Starts
from helmrunner.repository.walk import Walk
from helmrunner.sources.files import temp_dirs
from helmrunner.sources.lookup import Lookup
from helmrunner.sources.manifests.errors import ManifestError

_Name = tuple[str, str]
"""A cluster's folder, and the kubeconfig through which its Kustomizations reach another."""


@dataclass(frozen=True)
class Request:
    paths: Sequence[str]
    kustomize: Path
    cache: Path
    namespace: str = "default"
    """For the objects that `paths` name themselves, if they have none."""
    variables: Variables = field(default_factory=lambda: Variables({}, frozenset()))
    live: Lookup | None = None
    """The cluster, for the Secrets, ConfigMaps and sources that the files do not show."""
    on_progress: Callable[[int, int], None] = lambda done, total: None


@dataclass(frozen=True)
class _Followed:
    files: ClusterFiles
    walk: Walk | None = None
    """None if not even the start could be read."""


@contextlib.asynccontextmanager
async def read_repository(request: Request) -> AsyncIterator["Repository"]:
    """The trees in the results exist until the block ends."""
    starts = Starts(request.paths, request.kustomize)
    async with temp_dirs.folder() as work:
        yield Repository(request, starts, await starts.checkout(), work)


class Repository:
    """Its methods raise InputError for what stops all clusters. `only` names one cluster."""

    def __init__(self, request: Request, starts: Starts, own: Checkout, work: Path) -> None:
        self._request, self._starts, self._checkout, self._work = request, starts, own, work
        self._builder = Builder(request.kustomize, work)
        self._trees = Trees(work, request.cache)
        self._bases: dict[str, tuple[Checkout, list[Start], list[Start]]] = {}
        self.base = ""
        """The commit that `changes` has compared with."""

    async def clusters(self, *, only: str = "") -> list[ClusterFiles]:
        starts = await self._starts.of(self._checkout)
        folders = [each.folder for each in starts]
        found = await self._side(_chosen(starts, only, folders), self._checkout, strict=True)
        clusters = [_named(each.files, name, [*found], folders) for name, each in found.items()]
        notes = [] if only else unused.never_applied(self._checkout, starts, clusters)
        return await self._with_notes(clusters, notes)

    async def changes(self, ref: str, *, whole: bool = False, only: str = "") -> list[Change]:
        """Without `whole`, the Kustomizations that the change cannot reach have no objects."""
        self.base = await self._checkout.merge_base(ref)
        base, old, new = await self._base(self.base)
        folders = [each.folder for each in (*new, *old)]
        old, new = _chosen(old, only, folders), _chosen(new, only, folders)
        edited = await self._checkout.changed_since(self.base)
        reach = None if whole else Reach()
        in_chart = any(
            chart_of(each.root, name) for each in (self._checkout, base) for name in edited
        )
        while True:
            before = await self._side(old, base, reach=reach)
            after = await self._side(new, self._checkout, reach=reach, before=before, strict=True)
            names = list(after | before)
            changes = _changes(before, after)
            sides = [side for each in changes for side in (each.before, each.after)]
            if reach is None:
                break
            # A file that no Kustomization reads may still become part of a chart.
            grown = [reach.add_charts() if in_chart or unused.unread(edited, sides) else False]
            grown += [reach.extend(each.before, each.after, each.changed) for each in changes]
            if not any(grown):
                break
        notes = [] if only else unused.never_read(self._checkout, edited, sides)
        named = [_named(c.after, n, names, folders) for n, c in zip(names, changes, strict=True)]
        named = await self._with_notes(named, notes)
        return [replace(each, after=files) for each, files in zip(changes, named, strict=True)]

    async def _base(self, commit: str) -> tuple[Checkout, list[Start], list[Start]]:
        if commit not in self._bases:
            root = self._work / f"base-{commit}"
            await checkout.export(self._checkout.root, commit, root, self._work / "index")
            # The revision stays, or every chart that has it in its version would differ.
            base = replace(self._checkout, root=root, ignored=frozenset())
            self._bases[commit] = base, *await self._starts.against(self._checkout, base)
        return self._bases[commit]

    async def _with_notes(self, found: list[ClusterFiles], notes: list[str]) -> list[ClusterFiles]:
        read = frozenset[str]().union(*(each.read for each in found))
        notes += await self._starts.elsewhere(self._checkout, read)
        if self._checkout.problem and any(each.kustomizations or each.local for each in found):
            notes.append(f"its remotes and .gitignore do not count: {self._checkout.problem}")
        return [replace(each, warnings=(*each.warnings, *notes)) for each in found[:1]] + found[1:]

    async def _side(
        self,
        starts: list[Start],
        files: Checkout,
        *,
        reach: Reach | None = None,
        before: dict[_Name, _Followed] | None = None,
        strict: bool = False,
    ) -> dict[_Name, _Followed]:
        found: dict[_Name, _Followed] = {}

        def new_walk(start: Start, name: _Name, earlier: Objects) -> Walk:
            request, copies = self._request, [each.body for each in start.copies]
            copies = [each for each in copies if not read.is_encrypted(each)]
            # Which of several clusters the live one is, is unknown.
            live = request.live if len(starts) == 1 and not name[1] else None
            references = References(Objects(), live, earlier)
            sources = Sources(self._trees, files, start.top, references)
            variables = request.variables.values
            owners = Owners(self._builder, request.kustomize, sources, variables, copies, reach)
            old = before[name].walk if before and name in before else None
            held = None if before is None else old.objects if old else Objects()
            is_whole = bool(start.folder) and not name[1]
            return Walk(owners, held, request.on_progress, is_whole, is_remote=bool(name[1]))

        for start in starts:
            try:
                walk = await self._follow(start, lambda e, s=start: new_walk(s, (s.folder, ""), e))
            except ManifestError as error:
                if strict and len(starts) == 1:
                    raise InputError(str(error)) from None
                found[start.folder, ""] = _Followed(replace(EMPTY, errors=(str(error),)))
                continue
            walks = {(start.folder, ""): walk}
            for target, group in _by_target(walk).items():
                other = walks[start.folder, target] = new_walk(
                    start, (start.folder, target), walk.objects
                )
                other.sources.bootstrap, other.references.partial = walk.sources.bootstrap, True
                for each in group:
                    other.add(replace(each, applied=replace(each.applied, owner=None)))
                await other.run()
                other.warnings += [
                    f"{e.id} is not followed to a third cluster" for e in other.remote
                ]
            for name, done in walks.items():
                result = await done.result(self._request.variables.secrets)
                found[name] = _Followed(replace(result, path=start.path), done)
        return found

    async def _follow(self, start: Start, new_walk: Callable[..., Walk]) -> Walk:
        """Starts again if a Kustomization was built without something that turned up later."""
        earlier = Objects()
        while True:
            walk, deleted = new_walk(earlier), earlier.deleted
            await bootstrap.run(walk, start, self._request.namespace)
            references = walk.references
            late = [ref for ref in walk.missing if references.find(ref) or references.maker(ref)]
            if not (late or walk.missing & earlier.deleted - deleted):
                return walk
            earlier.add_from(walk.objects, late)


def _by_target(walk: Walk) -> dict[str, list[Checked]]:
    found = defaultdict(list)
    for each in walk.remote:
        assert isinstance(each.model, Kustomization)
        references = (each.model.spec.kube_config or {}).values()
        names = [str(r.get("name")) for r in references if isinstance(r, dict)]
        found[f"{each.model.key.namespace}/{'+'.join(names)}"].append(each)
    return found


def _changes(before: dict[_Name, _Followed], after: dict[_Name, _Followed]) -> list[Change]:
    found: dict[_Name, Change] = {}
    for name in after | before:
        old, new = before[name].files if name in before else EMPTY, after.get(name)
        decided = dict.fromkeys(() if new else old.applied, "the cluster's folder is gone")
        if name[1]:  # Its Kustomizations are objects of the cluster that has the kubeconfig.
            own = found[name[0], ""]
            decided = dict.fromkeys(old.applied, "its Kustomization stays") | dict(own.removed)
        if new and new.walk is None:
            found[name] = Change(old, replace(old, errors=new.files.errors, warnings=()))
        else:
            found[name] = change.between(old, new.files if new else EMPTY, decided)
    return list(found.values())


def _short(folder: str, folders: Sequence[str]) -> str:
    names = [Path(each).name for each in set(folders)]
    return Path(folder).name if len(set(names)) == len(names) else folder


def _named(
    files: ClusterFiles, name: _Name, names: Sequence[_Name], folders: Sequence[str]
) -> ClusterFiles:
    folder, target = name
    own = _short(folder, folders) if len({each[0] for each in names}) > 1 else ""
    shown = f"{own} via {target}".strip() if target else own
    return replace(files, name=shown, folder="" if target else folder)


def _chosen(starts: list[Start], only: str, folders: Sequence[str]) -> list[Start]:
    known = [each for each in dict.fromkeys(folders) if each]
    wanted = [each for each in known if only in (each, _short(each, folders))]
    if only and not wanted:
        names = ", ".join(_short(each, folders) for each in known)
        have = f"they have {names}" if names else "they are no cluster's folder"
        raise InputError(f"--cluster: the files have no cluster '{only}'; {have}")
    return [each for each in starts if not only or each.folder in wanted]
