"""Fetches a GitRepository's files into a cached archive."""

import asyncio
import contextlib
import dataclasses
import functools
import posixpath
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from helmrunner.api.sources import Artifact, GitRepository
from helmrunner.api.sources.gitrepository import GitInclude, GitReference
from helmrunner.concurrency.lru import LRU
from helmrunner.concurrency.single_flight import SingleFlight
from helmrunner.formats import durations
from helmrunner.helm import chart
from helmrunner.sources import cache, errors
from helmrunner.sources.files import archive, temp_dirs
from helmrunner.sources.git import (
    failures,
    github_app,
    includes,
    objects,
    references,
    remote,
    verification,
)
from helmrunner.sources.git.checkout import Checkout
from helmrunner.sources.git.program import Git
from helmrunner.sources.git.references import ResolvedRef
from helmrunner.sources.lookup import Lookup
from helmrunner.sources.provider import Pulled
from helmrunner.sources.versions.tag_lists import TagLists

Extract = Callable[[GitRepository], cache.OpenedFile]

_AT_ONCE_PER_HOST = 8
_TAGS_PER_COMMIT = 10
_MAX_METADATA_BYTES = 2**20
_REMEMBERED_BYTES = 16 * 2**20


@dataclass(frozen=True)
class _Recipe:
    """Everything besides the commit that decides what an artifact contains."""

    ignore: str | None
    submodules: bool
    sparse: list[str]
    include: list[GitInclude]
    included: list[Artifact]

    @classmethod
    def asked(cls, source: GitRepository, included: list[Artifact]) -> "_Recipe":
        spec, submodules = source.spec, source.spec.recurse_submodules
        return cls(spec.ignore, submodules, spec.sparse_checkout, spec.include, included)

    @classmethod
    def observed(cls, source: GitRepository) -> "_Recipe":
        status = source.status
        return cls(
            status.observed_ignore,
            status.observed_recurse_submodules,
            status.observed_sparse_checkout,
            status.observed_include,
            status.included_artifacts,
        )


@dataclass(frozen=True)
class _Built:
    target: ResolvedRef
    file: cache.Stored
    commit: bytes = b""
    tag: bytes = b""
    """The Git objects are kept, so that each reconcile can verify them without a fetch."""


class GitRepositories:
    def __init__(
        self,
        lookup: Lookup,
        files: cache.Cache,
        extract: Extract,
        tag_lists: TagLists | None = None,
    ) -> None:
        self._tag_lists = tag_lists or TagLists()
        self._lookup = lookup
        self._files = files
        self._extract = extract
        self._builds: SingleFlight[_Built] = SingleFlight()
        self._built: LRU[_Built] = LRU(_REMEMBERED_BYTES)
        self._slots: dict[str, asyncio.Semaphore] = {}
        self._git_checked = False
        self._tokens = github_app.Tokens()

    async def close(self) -> None:
        await self._builds.cancel()
        await self._tokens.close()

    async def fetch(self, source: GitRepository) -> Pulled:
        verification.check_mode(source)
        origin = await remote.of(source, self._lookup)
        recipe = _Recipe.asked(source, await includes.current(source, self._lookup))
        async with self._git(source, origin) as git:
            try:
                target = await references.resolve(git, source.spec.ref)
            finally:
                if git.tags is not None:
                    self._tag_lists.put(source, "", git.tags)
        # After a restart the status's artifact is reused, unless verification needs the objects.
        old, file = source.status.artifact, None
        reusable = recipe == _Recipe.observed(source) and not source.spec.verify
        if reusable and old and old.revision == target.revision:
            file = await self._files.stored(_scope(source, origin, recipe), old.digest)
        if file:
            built = _Built(target, file)
        else:
            built = await self._cached_or_built(source, origin, recipe, target)
        verified = await verification.verify(
            source, self._lookup, built.target, commit=built.commit, tag=built.tag
        )
        subject = objects.subject(built.commit)
        return Pulled(
            built.target.revision,
            built.file,
            summary=f"stored artifact for commit '{subject}'" if subject else "",
            verified=verified,
            observed={
                "included_artifacts": recipe.included,
                "observed_ignore": recipe.ignore,
                "observed_include": recipe.include,
                "observed_recurse_submodules": recipe.submodules,
                "observed_sparse_checkout": recipe.sparse,
                "source_verification_mode": verification.mode(source),
            },
        )

    @contextlib.asynccontextmanager
    async def open(self, source: GitRepository, artifact: Artifact) -> AsyncIterator[Path]:
        origin = await remote.of(source, self._lookup)
        recipe = _Recipe.observed(source)
        if source.status.observed_generation < 1:  # It was never reconciled.
            recipe = _Recipe.asked(source, await includes.current(source, self._lookup))
        elif verification.mode(source) not in ("", source.status.source_verification_mode):
            message = f"the artifact of '{source.key}' has not been verified as spec.verify asks"
            raise errors.VerificationError(message)

        async def restore() -> None:
            target = ResolvedRef(references.commit_of(artifact.revision), pinned=True)
            built = await self._cached_or_built(source, origin, recipe, target)
            if built.file.digest != artifact.digest:
                raise failures.failed(
                    f"the files of '{artifact.revision}' have the digest {built.file.digest}, "
                    f"and the artifact of '{source.key}' has {artifact.digest}"
                )

        scope = _scope(source, origin, recipe)
        async with self._files.open(scope, artifact.digest, restore) as path:
            yield path

    async def ref_for(self, source: GitRepository, text: str) -> GitReference:
        """The `spec.ref` that selects a branch, a tag or a commit of the source's repository."""
        async with self._git(source, await remote.of(source, self._lookup)) as git:
            return await references.ref_for(git, text)

    async def resolve(self, source: GitRepository) -> ResolvedRef:
        """What the spec selects now, without its files."""
        async with self._git(source, await remote.of(source, self._lookup)) as git:
            return await references.resolve(git, source.spec.ref)

    async def tags(self, source: GitRepository) -> list[str]:
        async with self._git(source, await remote.of(source, self._lookup)) as git:
            await git.list_tags()
            return git.tags or []

    async def chart_metadata(
        self, source: GitRepository, ref: str, folder: str
    ) -> dict[str, Any] | None:
        """The folder's Chart.yaml at a full reference, unverified. None if there is none."""
        path = posixpath.normpath(posixpath.join(folder, "Chart.yaml").lstrip("/"))
        async with self._git(source, await remote.of(source, self._lookup)) as git:
            commit = (await references.fetch(git, ResolvedRef("", reference=ref))).commit
            blob = await git.find(f"{commit}:{path}")
            if not blob or int(await git.run("cat-file", "-s", blob)) > _MAX_METADATA_BYTES:
                return None
            files = {"Chart.yaml": await git.run("cat-file", "blob", blob)}
        with errors.wrap(chart.ChartError, errors.INVALID_CHART_REFERENCE, ref):
            return await asyncio.to_thread(chart.metadata_of, files)

    async def signed_objects(self, source: GitRepository, revision: str) -> list[objects.Signed]:
        """A revision's commit, and the annotated tags that point to it."""
        async with self._git(source, await remote.of(source, self._lookup)) as git:
            commit = await references.fetch_commit(git, references.commit_of(revision))
            found = [objects.split_commit(await git.run("cat-file", "commit", commit))]
            for listed in (await references.annotated_tags(git, commit))[:_TAGS_PER_COMMIT]:
                tag = await references.fetch(git, listed)
                if tag.tag and tag.commit == commit:
                    found.append(objects.split_tag(await git.run("cat-file", "tag", tag.tag)))
        return found

    async def _cached_or_built(
        self, source: GitRepository, origin: remote.Remote, recipe: _Recipe, target: ResolvedRef
    ) -> _Built:
        scope = _scope(source, origin, recipe)
        key = (scope, repr(recipe), target)

        async def build() -> _Built:
            async with temp_dirs.folder() as folder:
                checkout = Checkout(folder, submodules=recipe.submodules, sparse=recipe.sparse)
                async with self._git(source, origin, kept_in=folder / "git") as git:
                    fetched = await references.fetch(git, target)
                    commit = await git.run("cat-file", "commit", fetched.commit)
                    tag = await git.run("cat-file", "tag", fetched.tag) if fetched.tag else b""
                    await checkout.write(git, fetched.commit)
                for include, artifact in zip(recipe.include, recipe.included, strict=False):
                    other = await includes.find(source, include, self._lookup)
                    other = other.replace(status=other.status.replace(artifact=artifact))
                    async with self._extract(other) as files:
                        await temp_dirs.run_in_thread(includes.copy, include, files, checkout)
                unwritten = await checkout.complete(recipe.ignore)
                pack = functools.partial(archive.pack_tree, checkout.root, recipe.ignore, unwritten)
                return _Built(fetched, await self._files.create(scope, pack), commit, tag)

        built = self._built.get(key)
        if built is None or not await self._files.stored(scope, built.file.digest):
            built = await self._builds.share(key, build)
            if built.target.commit.startswith(target.commit):
                self._built.put(key, built, weight=1000 + len(built.commit) + len(built.tag))
        return built

    @contextlib.asynccontextmanager
    async def _git(
        self, source: GitRepository, origin: remote.Remote, *, kept_in: Path | None = None
    ) -> AsyncIterator[Git]:
        """An empty repository, and the time that `spec.timeout` gives to work in it."""
        reason = failures.GIT_OPERATION_FAILED
        with errors.wrap(ValueError, reason, "spec.timeout", retryable=False):
            seconds = durations.parse(source.spec.timeout)
        if origin.app:
            origin = origin.with_token(await self._tokens.get(origin.app, seconds))
        host = origin.url.split("/")[2]
        slots = self._slots.setdefault(host, asyncio.Semaphore(_AT_ONCE_PER_HOST))
        try:
            async with slots, temp_dirs.folder() as folder, asyncio.timeout(seconds):
                git = Git(kept_in or folder, origin)
                if not self._git_checked:
                    await git.check_version()
                    self._git_checked = True
                yield git
        except errors.SourceError as error:
            if origin.app and error.reason == errors.AUTHENTICATION_FAILED:
                self._tokens.drop(origin.app)
            raise
        except TimeoutError:
            message = f"cannot fetch '{origin.url}' within the timeout of {source.spec.timeout}"
            raise failures.failed(message) from None
        except OSError as error:
            message = f"cannot check out '{origin.url}': {error.strerror}"
            raise errors.SourceError(errors.STORAGE_OPERATION_FAILED, message) from error


def _scope(source: GitRepository, origin: remote.Remote, recipe: _Recipe) -> cache.Scope:
    # Included files were fetched with other sources' credentials, so they stay in the namespace.
    namespace = source.metadata.namespace if recipe.include else ""
    parts = tuple(part for part in dataclasses.astuple(origin) if part is not None)
    return cache.Scope.of("git", parts, namespace)
