"""Resolves `spec.ref` to one commit, with Flux's precedence and revision strings."""

import asyncio
import contextlib
import dataclasses
import re
from collections.abc import Iterable
from dataclasses import dataclass

from helmrunner.api.sources.gitrepository import GitReference
from helmrunner.formats import semver
from helmrunner.sources import errors
from helmrunner.sources.git import failures
from helmrunner.sources.git.program import Git

HEADS, TAGS = "refs/heads/", "refs/tags/"
_PEELED = "^{}"
_FETCHED = "refs/fetched/wanted"
_HASH = re.compile(r"[0-9a-fA-F]{7,40}")
_MALFORMED = re.compile(r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|//|@\{|^[/+-]|/$")


@dataclass(frozen=True)
class ResolvedRef:
    commit: str
    """May be abbreviated until it is fetched."""
    label: str = ""
    """What comes before the hash in the revision."""
    reference: str = ""
    """With `pinned`, the branch that must contain the commit."""
    tag: str = ""
    """The hash of the tag object, if the reference is an annotated tag."""
    pinned: bool = False

    @property
    def revision(self) -> str:
        return f"{self.label}@sha1:{self.commit}" if self.label else f"sha1:{self.commit}"


def commit_of(revision: str) -> str:
    commit = revision.rpartition("sha1:")[2]
    if not _HASH.fullmatch(commit):
        raise failures.failed(f"the revision '{revision}' names no commit")
    return commit


async def resolve(git: Git, ref: GitReference | None) -> ResolvedRef:
    """Always asks the server, which also checks that the credentials are still valid."""
    ref = ref or GitReference()
    if ref.commit:
        if not _HASH.fullmatch(ref.commit):
            raise failures.failed(f"'{ref.commit}' is not a commit hash", retryable=False)
        branch = _checked(HEADS + ref.branch) if ref.branch else ""
        await git.list_remote("--heads", patterns=(branch or "HEAD",))
        return ResolvedRef(ref.commit.lower(), ref.branch, branch, pinned=True)
    if ref.name:
        return await _named(git, ref.name.removesuffix(_PEELED), label=ref.name)
    if ref.semver:
        return await _newest(git, ref.semver)
    if ref.tag:
        return await _named(git, TAGS + ref.tag, label=ref.tag)
    branch = ref.branch or "master"
    return await _named(git, HEADS + branch, label=branch)


async def ref_for(git: Git, text: str) -> GitReference:
    """The `spec.ref` for a branch, a tag, a full reference, a hash or an artifact's revision."""
    if "sha1:" in text:
        return GitReference(commit=commit_of(text))
    if text.startswith("refs/") or text == "HEAD":
        return GitReference(name=text)
    if _HASH.fullmatch(text) and len(text) == 40:
        return GitReference(commit=text)
    branch, tag = _checked(HEADS + text), TAGS + text
    listed = await git.list_remote("--heads", "--tags", patterns=(branch, tag))
    if branch in listed and tag in listed:
        message = f"'{text}' is both a branch and a tag; give '{branch}' or '{tag}'"
        raise failures.failed(message, retryable=False)
    if branch in listed:
        return GitReference(branch=text)
    if tag in listed:
        return GitReference(tag=text)
    if _HASH.fullmatch(text):
        return GitReference(commit=text)
    raise failures.absent(f"'{git.remote.url}' has no branch, tag or commit '{text}'")


async def fetch(git: Git, target: ResolvedRef) -> ResolvedRef:
    """Returns what was fetched, since a reference may have moved since it was listed."""
    if target.pinned:
        commit = await fetch_commit(git, target.commit, branch=target.reference)
        return dataclasses.replace(target, commit=commit)
    await git.fetch(f"{target.reference}:{_FETCHED}", depth=1)
    if not (commit := await git.find(f"{_FETCHED}^{{commit}}")):
        raise failures.failed(f"'{target.reference}' does not point to a commit")
    tag = await git.find(f"{_FETCHED}^{{tag}}") if target.tag else ""
    return dataclasses.replace(target, commit=commit, tag=tag)


async def fetch_commit(git: Git, commit: str, *, branch: str = "") -> str:
    """Returns the full hash. History is fetched only where nothing less finds the commit."""
    wanted, depths = f"{branch}:{_FETCHED}", [1, 100, 0]
    if not branch:
        wanted, depths = "refs/*:refs/fetched/all/*", [0]
        if len(commit) == 40:
            # Not every server serves a commit by its hash.
            with contextlib.suppress(failures.UnknownRef):
                await git.fetch(commit, depth=1)
                wanted = ""
    for depth in depths:
        if wanted:
            await git.fetch(wanted, depth=depth)
        if (found := await git.find(f"{commit}^{{commit}}")).startswith(commit):
            return found
    where = f" on the branch '{branch.removeprefix(HEADS)}'" if branch else ""
    raise failures.absent(f"'{git.remote.url}' has no commit '{commit}'{where}")


async def annotated_tags(git: Git, commit: str) -> list[ResolvedRef]:
    listed = await git.list_remote("--tags")
    names = (name for name in listed if listed.get(name + _PEELED) == commit)
    return [_target(listed, name, name) for name in names if not _MALFORMED.search(name)]


async def _named(git: Git, name: str, *, label: str) -> ResolvedRef:
    # These options have the server leave out the rest, such as every pull request.
    only = ["--heads"] if name.startswith(HEADS) else ["--tags"] if name.startswith(TAGS) else []
    patterns = _checked(name), name + _PEELED
    is_tag = name.startswith(TAGS)
    listed = await (git.list_tags() if is_tag else git.list_remote(*only, patterns=patterns))
    if name not in listed:
        kind = {"--heads": "branch", "--tags": "tag"}[only[0]] if only else "reference"
        raise failures.absent(f"'{git.remote.url}' has no {kind} '{label}'")
    return _target(listed, name, label)


async def _newest(git: Git, range_text: str) -> ResolvedRef:
    wanted = _range(range_text)
    listed = await git.list_tags()
    tags = await asyncio.to_thread(_highest, listed, wanted)
    if not tags:
        raise failures.absent(f"no tag of '{git.remote.url}' matches '{range_text}'")
    targets = [_target(listed, TAGS + tag, tag) for tag in tags]
    if len({target.commit for target in targets}) == 1:
        return targets[-1]
    # The tags differ in build metadata alone, so the latest commit wins.
    await git.fetch(*(f"{TAGS}{tag}:{TAGS}{tag}" for tag in tags), depth=1)
    commits = (target.commit for target in targets)
    times = await git.run("log", "--no-walk=unsorted", "--format=%H %ct", *commits, "--")
    committed = dict(line.split() for line in times.decode().splitlines())
    return max(targets, key=lambda target: (int(committed[target.commit]), target.label))


def highest_tags(tags: Iterable[str], range_text: str) -> list[str]:
    """The tags among which `spec.ref.semver` chooses. Several differ in build metadata alone."""
    return _highest(tags, _range(range_text))


def _range(text: str) -> semver.Range:
    with errors.wrap(ValueError, failures.GIT_OPERATION_FAILED, "spec.ref.semver", retryable=False):
        return semver.Range.parse(text)


def _highest(listed: Iterable[str], wanted: semver.Range) -> list[str]:
    matching = []
    for name in sorted(listed):
        with contextlib.suppress(ValueError):
            version = semver.Version.parse(name.removeprefix(TAGS))
            # To Flux, a tag such as v1 or 2024.10 is not a version.
            if re.match(r"v?\d+\.\d+\.\d", version.original) and wanted.matches(version):
                matching.append(version)
    best = max(matching, default=None)
    return [version.original for version in matching if version == best]


def _target(listed: dict[str, str], name: str, label: str) -> ResolvedRef:
    if not re.fullmatch(r"[0-9a-f]{40}", listed[name]):
        raise errors.unsupported("Git repositories with hashes other than SHA-1")
    if peeled := listed.get(name + _PEELED):
        return ResolvedRef(peeled, label, name, tag=listed[name])
    return ResolvedRef(listed[name], label, name)


def _checked(name: str) -> str:
    if _MALFORMED.search(name):
        raise failures.failed(f"{name!r} is not a valid Git reference", retryable=False)
    return name
