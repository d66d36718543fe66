"""The other GitRepositories that `spec.include` copies in."""

import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from helmrunner.api.resources import Key
from helmrunner.api.sources import Artifact, GitRepository
from helmrunner.api.sources.gitrepository import GitInclude
from helmrunner.sources import errors
from helmrunner.sources.lookup import Lookup

if TYPE_CHECKING:
    from helmrunner.sources.git.checkout import Checkout

_COPY_FAILURE = "CopyFailure"


async def current(source: GitRepository, lookup: Lookup) -> list[Artifact]:
    artifacts = []
    for include in source.spec.include:
        other = await find(source, include, lookup)
        await _refuse_cycle(source, other, lookup)
        if other.status.artifact is None:
            raise errors.SourceError("NoArtifact", f"the included '{other.key}' has no artifact")
        artifacts.append(other.status.artifact)
    return artifacts


async def find(source: GitRepository, include: GitInclude, lookup: Lookup) -> GitRepository:
    key = Key(source.metadata.namespace, include.repository.name)
    if other := await lookup.source(GitRepository, key):
        return other
    raise errors.SourceError("NotFound", f"the included GitRepository '{key}' was not found")


def keys(source: GitRepository) -> list[Key]:
    return [Key(source.metadata.namespace, each.repository.name) for each in source.spec.include]


def copy(include: GitInclude, files: Path, checkout: "Checkout") -> None:
    """Copies from the included artifact's unpacked files into the checkout. It blocks."""
    from helmrunner.sources.files import archive  # `helmrunner status` needs only `keys`.

    name = include.repository.name
    start = files / archive.relative_path(include.from_path.lstrip("/"))
    if not start.exists():
        message = f"the included '{name}' has no '{include.from_path}'"
        raise errors.SourceError(_COPY_FAILURE, message)
    for file in [start] if start.is_file() else sorted(start.rglob("*")):
        if file.is_file():
            path = f"{include.to_path or name}/{file.relative_to(start)}"
            place = checkout.place(path)
            checkout.count_included(file.stat().st_size)
            action = f"cannot copy the included '{name}' to '{path}'"
            with errors.wrap(OSError, _COPY_FAILURE, action):
                place.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, place)
                shutil.copymode(file, place)


async def _refuse_cycle(source: GitRepository, start: GitRepository, lookup: Lookup) -> None:
    """Refuses a cycle, in which each new artifact would contain the one before it, without end."""
    waiting, seen = [start], {start.key}
    while waiting:
        other = waiting.pop()
        if other.key == source.key:
            message = f"'{source.key}' includes itself by way of '{start.key}'"
            raise errors.SourceError("IncludeCycle", message)
        for key in keys(other):
            if key not in seen and (found := await lookup.source(GitRepository, key)):
                seen.add(key)
                waiting.append(found)
