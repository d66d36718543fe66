"""The user's own Git checkout: its remotes, its merge base, and the files of a commit."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from helmrunner.api.sources import GitRepository
from helmrunner.errors import InputError
from helmrunner.tools import process

_ADDRESS = re.compile(r"(?:\w+://)?(?:[^/]*@)?([^/:]+)(?::\d+(?=/))?[/:]+(.*?)(?:\.git)?/*")
_USUAL_BRANCHES = frozenset({"main", "master"})
_SUBMODULE = "160000"


@dataclass(frozen=True, eq=False)
class Checkout:
    root: Path
    is_git: bool = False
    revision: str = ""
    addresses: frozenset[str] = frozenset()
    """The remotes, as `address` gives them."""
    branches: frozenset[str] = frozenset()
    """The branches that the files are meant for."""
    ignored: frozenset[Path] = field(default=frozenset(), repr=False)
    """The files and folders that Git ignores, and that no commit would have."""
    problem: str = ""
    """Why git cannot read it, although it is a checkout."""

    @classmethod
    async def at(cls, root: Path) -> "Checkout":
        remotes = await git(root, "remote", "--verbose")
        refs = await git(root, "for-each-ref", "--format=%(symref)", "refs/remotes/*/HEAD")
        defaults = {ref.split("/", 3)[-1] for ref in refs.split()} or _USUAL_BRANCHES
        current = await git(root, "branch", "--show-current")
        commit = await git(root, "rev-parse", "--verify", "--quiet", "HEAD", may_fail=True)
        ignored = await git(root, "ls-files", "-zoi", "--exclude-standard", "--directory")
        return cls(
            root,
            is_git=True,
            revision=f"{current or 'HEAD'}@sha1:{commit or '0' * 40}",
            addresses=frozenset(map(address, re.findall(r"\t(\S+)", remotes))),
            branches=frozenset({*defaults, current}),
            ignored=frozenset(root / name for name in ignored.split("\0") if name),
        )

    def is_followed_by(self, source: GitRepository) -> bool:
        return address(source.spec.url) in self.addresses and branch_of(source) in self.branches

    async def merge_base(self, ref: str) -> str:
        if not self.is_git:
            raise InputError(
                self.problem or f"--base needs a Git checkout, and {self.root} is in none"
            )
        name = "--end-of-options", f"{ref}^{{commit}}"
        commit = await git(self.root, "rev-parse", "--verify", "--quiet", *name, may_fail=True)
        if not commit:
            hint = "fetch it, or name a remote's branch, as in origin/main"
            raise InputError(f"--base: the checkout {self.root} has no ref '{ref}'; {hint}")
        if not (base := await git(self.root, "merge-base", "HEAD", commit, may_fail=True)):
            hint = "if the clone is shallow, run `git fetch --unshallow`"
            raise InputError(f"--base: HEAD and '{ref}' have no common commit; {hint}")
        return base

    async def changed_since(self, commit: str) -> list[str]:
        changed = await git(self.root, "diff", "-z", "--name-only", "--no-renames", commit, "--")
        new = await git(self.root, "ls-files", "-zo", "--exclude-standard")
        return sorted(name for name in f"{changed}\0{new}".split("\0") if name)

    async def files_with(self, text: str) -> list[str]:
        arguments = "grep", "-zlF", "--untracked", "-e", text, "--", "*.yaml", "*.yml"
        found = await git(self.root, *arguments, may_fail=True) if self.is_git else ""
        return [name for name in found.split("\0") if name]


async def export(root: Path, commit: str, destination: Path, index: Path) -> None:
    """Writes a commit's files, and leaves the checkout and its own index alone."""
    variables = {"GIT_INDEX_FILE": str(index), "GIT_LFS_SKIP_SMUDGE": "1"}
    destination.mkdir(exist_ok=True)
    await git(root, "read-tree", "--no-sparse-checkout", commit, variables=variables)
    await git(root, "checkout-index", "--all", f"--prefix={destination}/", variables=variables)
    for entry in (await git(root, "ls-files", "-z", "--stage", variables=variables)).split("\0"):
        about, _, name = entry.partition("\t")
        if about.startswith(_SUBMODULE) and (root / name / ".git").exists():
            try:
                await export(root / name, about.split()[1], destination / name, index)
            except InputError as error:
                raise InputError(f"{error}; fetch the base's commit in submodule {name}") from None


def address(url: str) -> str:
    """The host and the path, which are the same over HTTPS and SSH."""
    match = _ADDRESS.fullmatch(url)
    return (f"{match[1]}/{match[2]}" if match else url).casefold()


def branch_of(source: GitRepository) -> str | None:
    """The branch that the source follows. None for a tag or a commit."""
    ref = source.spec.ref
    if ref is None:
        return "master"
    if ref.name and not ref.commit:
        return ref.name.removeprefix("refs/heads/") if ref.name.startswith("refs/heads/") else None
    return None if ref.commit or ref.semver or ref.tag else ref.branch or "master"


async def git(
    root: Path, *arguments: str, may_fail: bool = False, variables: Mapping[str, str] = {}
) -> str:
    environment = os.environ | {"GIT_OPTIONAL_LOCKS": "0", **variables}
    try:
        finished = await process.run(["git", *arguments], environment=environment, directory=root)
    except process.ProcessError as error:
        raise InputError(f"cannot read the checkout {root}: {error}") from None
    if finished.returncode and not may_fail:
        cause = " ".join(finished.stderr.decode(errors="replace").split())
        raise InputError(f"cannot read the checkout {root}: {cause}")
    return os.fsdecode(finished.stdout).removesuffix("\n")
