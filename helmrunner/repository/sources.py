"""The files that a source stands for: the checkout's, another origin's, or a generated artifact."""

import asyncio
import itertools
import json
import shutil
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass, field
from pathlib import Path

from helmrunner.api.resources import EXTERNAL_ARTIFACT, GIT_REPOSITORY, Key, Object, ObjectRef
from helmrunner.api.sources import SOURCE_KINDS, GitRepository
from helmrunner.cloud.identities import Identities
from helmrunner.files import read
from helmrunner.release.chart.source import artifact_of
from helmrunner.repository import artifact_generator, placeholders
from helmrunner.repository.artifact_generator import ArtifactGenerator
from helmrunner.repository.checkout import Checkout, address, branch_of
from helmrunner.repository.cluster import name_of
from helmrunner.repository.references import References
from helmrunner.repository.tree import Tree
from helmrunner.sources import revisions
from helmrunner.sources.artifacts import Artifacts
from helmrunner.sources.errors import SourceError
from helmrunner.sources.files import archive, ignore
from helmrunner.sources.files.temp_dirs import run_in_thread
from helmrunner.sources.manifests.errors import ManifestError

BOOTSTRAP = "flux-system"
_SUSPENDED = "is suspended, so changes to its files are shown, but wait until it is resumed"


class Trees:
    """Makes each tree once, for all clusters and for both sides of a diff."""

    def __init__(self, work: Path, cache: Path) -> None:
        self.cache = cache
        self._places = (work / f"tree-{number}" for number in itertools.count())
        self._made: dict[Hashable, Tree | ManifestError] = {}
        self._locks = defaultdict[Hashable, asyncio.Lock](asyncio.Lock)

    async def get(self, key: Hashable, make: Callable[[Path], Awaitable[Tree]]) -> Tree:
        async with self._locks[key]:
            if key not in self._made:
                try:
                    self._made[key] = await make(next(self._places))
                except (ManifestError, SourceError, OSError) as error:
                    self._made[key] = ManifestError(str(error))
        if isinstance(found := self._made[key], ManifestError):
            raise found
        return found


@dataclass
class Sources:
    """The sources of one cluster. `tree` raises ManifestError."""

    trees: Trees
    checkout: Checkout
    top: Path
    """The folder that a bootstrap source holds, if that is no GitRepository."""
    references: References
    bootstrap: set[ObjectRef] = field(default_factory=set)
    """The sources that are known to be the checkout."""
    warnings: list[str] = field(default_factory=list)

    def is_known(self, ref: ObjectRef) -> bool:
        """Whether the objects so far are enough to make the tree."""
        if generator := self._generator(ref):
            inputs = [each for each in generator.sources.values() if not self._generator(each)]
            return all(map(self.is_known, inputs))
        return ref in self.bootstrap or self.references.find(ref) is not None

    async def is_local(self, ref: ObjectRef) -> bool:
        """Whether the files must come from `tree`, since fetching would not give them."""
        if ref in self.bootstrap or self._generator(ref):
            return True
        if ref.kind != GIT_REPOSITORY.kind:
            return False
        if (source := await self._git(ref)) is None:
            return bool(self.checkout.is_git or self.checkout.problem) and ref.key.name == BOOTSTRAP
        others = [await self._git(each) for each in self.bootstrap]
        own = address(source.spec.url), branch_of(source)
        alike = own[1] and own in [(address(e.spec.url), branch_of(e)) for e in others if e]
        return bool(alike) or self.checkout.is_followed_by(source)

    async def tree(self, ref: ObjectRef, above: tuple[ObjectRef, ...] = ()) -> Tree:
        name = name_of(ref)
        if ref in above:
            raise ManifestError(f"{name} is made from itself")
        above = (*above, ref)
        if generator := self._generator(ref):
            self.warnings += [
                f"ArtifactGenerator '{generator.key}' {_SUSPENDED}"
            ] * generator.suspended
            return await self._generated(generator, ref.key.name, above)
        if (found := self.references.find(ref)) and found.problems:
            raise ManifestError(f"{name} cannot be used: {found.problems[0]}")
        if await self.is_local(ref):
            tree = await self._of_checkout(ref)
        elif source := await self.references.content(ref):
            tree = await self._fetched(source)
        else:
            made = ", and no ArtifactGenerator makes it" * (ref.kind == EXTERNAL_ARTIFACT.kind)
            raise ManifestError(f"{name} is not among the files{made}")
        git = await self._git(ref)
        return await self._with_includes(tree, git, above) if git and git.spec.include else tree

    async def _git(self, ref: ObjectRef) -> GitRepository | None:
        found = await self.references.content(ref) if ref.kind == GIT_REPOSITORY.kind else None
        return GitRepository.parse(found) if found else None

    def _generator(self, ref: ObjectRef) -> ArtifactGenerator | None:
        if ref.kind != EXTERNAL_ARTIFACT.kind:
            return None
        every = (*self.references.objects.by_ref.values(), *self.references.earlier.by_ref.values())
        models = (each.model for each in every if isinstance(each.model, ArtifactGenerator))
        own = [each for each in models if each.key.namespace == ref.key.namespace]
        named = [e for e in own if any(each.name == ref.key.name for each in e.spec.artifacts)]
        return next(iter(named or [each for each in own if each.spec.path_pattern]), None)

    async def _generated(
        self, generator: ArtifactGenerator, name: str, above: tuple[ObjectRef, ...]
    ) -> Tree:
        inputs = {alias: await self.tree(ref, above) for alias, ref in generator.sources.items()}

        async def make(place: Path) -> Tree:
            return artifact_generator.build(generator, name, inputs, place)

        return await self.trees.get((generator.model_dump_json(), name, *inputs.values()), make)

    async def _of_checkout(self, ref: ObjectRef) -> Tree:
        checkout, spec = self.checkout, (await self.references.content(ref) or {}).get("spec", {})
        top = checkout.root if ref.kind == GIT_REPOSITORY.kind else self.top
        patterns = spec.get("ignore")
        self.warnings += [f"{name_of(ref)} {_SUSPENDED}"] * bool(spec.get("suspend"))
        if (git := await self._git(ref)) and branch_of(git) is None:
            effect = "so the working tree is shown, but applies only once it is released there"
            self.warnings.append(f"{name_of(ref)} follows no branch, {effect}")
        if sparse := spec.get("sparseCheckout"):
            kept = "".join(f"!/{Path(each.lstrip('/'))}/\n" for each in sparse)
            patterns = f"/*\n{kept}{patterns or ''}"

        def copy(place: Path) -> Tree:
            names = archive.copy_tree(top, place, ignore.for_tree(top, patterns), checkout.ignored)
            real, prefix = {name: str(path) for name, path in names.items()}, f"{checkout.root}/"
            origins = {name: path.removeprefix(prefix) for name, path in real.items()}
            links = frozenset(name for name, path in real.items() if path != f"{top}/{name}")
            return Tree(place, checkout.revision, origins, links=links)

        return await self.trees.get((top, patterns), lambda place: run_in_thread(copy, place))

    async def _fetched(self, source: Object) -> Tree:
        source, warnings = await self.references.anonymous(source)
        self.warnings += warnings
        label, spec = f"{source['kind']} '{Key.of(source)}'", source.get("spec", {})
        if why := why_unreachable(source):
            raise ManifestError(f"{label} {why}")
        spec.pop("include", None)
        needed = [
            await self.references.content(e) for e in read.references(source, credentials=True)
        ]

        async def make(place: Path) -> Tree:
            model = SOURCE_KINDS[source["kind"]].parse(source)
            try:
                async with Artifacts.for_objects(
                    filter(None, needed),
                    self.trees.cache,
                    cloud=Identities.of_user(None),
                    user_logins=True,
                ) as artifacts:
                    fetched = await revisions.at(artifacts, model, "")
                    async with artifacts.open(fetched) as path:
                        await run_in_thread(archive.extract, path, place)
            except SourceError as error:
                raise ManifestError(f"cannot fetch {label}: {error}") from None
            return Tree(place, artifact_of(fetched).revision, label=label)

        return await self.trees.get((label, json.dumps([spec, needed])), make)

    async def _with_includes(
        self, tree: Tree, source: GitRepository, above: tuple[ObjectRef, ...]
    ) -> Tree:
        parts = []
        for each in source.spec.include:
            ref = ObjectRef(GIT_REPOSITORY.kind, Key(source.key.namespace, each.repository.name))
            parts.append((each, await self.tree(ref, above)))

        def copy(place: Path) -> Tree:
            shutil.copytree(tree.root, place)
            for include, other in parts:
                start = other.root / archive.relative_path(include.from_path.lstrip("/"))
                name = (include.to_path or include.repository.name).lstrip("/")
                if not start.exists():
                    raise ManifestError(f"the included {other.name(include.from_path)} is missing")
                end = place / archive.relative_path(name)
                end.parent.mkdir(parents=True, exist_ok=True)
                if start.is_dir():
                    shutil.copytree(start, end, dirs_exist_ok=True)
                else:
                    shutil.copyfile(start, end)
            return Tree(place, tree.revision, tree.origins, tree.label)

        return await self.trees.get((tree, *parts), lambda place: run_in_thread(copy, place))


def why_unreachable(source: Object) -> str:
    spec = source.get("spec", {})
    unknown = placeholders.among([spec.get("url"), spec.get("endpoint")])
    return "cannot be fetched, since its address depends on a secret" if unknown else ""
