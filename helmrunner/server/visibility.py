"""Which releases a caller may follow, and what a release may say of those that they may not see."""

import asyncio
import contextlib
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar

from helmrunner.api import reasons
from helmrunner.api.resources import Key
from helmrunner.operations.read import states
from helmrunner.operations.read.blocker import Blocker
from helmrunner.release import dependencies
from helmrunner.server.auth.authentication import User
from helmrunner.server.auth.authorization import EVERYWHERE, Authorizer, Permission
from helmrunner.server.context import Services
from helmrunner.server.http.errors import HttpError
from helmrunner.server.models.releases import Release

T = TypeVar("T")
ALL_NAMESPACES = "*"
UNMET_REASONS = (reasons.DEPENDENCY_NOT_READY, reasons.DEPENDANTS_REMAIN)
"""The reasons whose messages tell of other releases."""


@dataclass
class Following(Generic[T]):
    """What one stream may send. With `or_list`, `list` gives a copy at each recheck interval."""

    server: Services
    or_list: bool
    unwatched: list[str] = field(default_factory=list)
    """The namespaces that the last `select` only listed, or `*` for all."""
    _granted: str = ""
    """The namespace in which `require` has found `watch`, perhaps for one name only."""
    _listed: dict[Key, T] = field(default_factory=dict)
    _listed_at: float = 0

    async def require(self, user: User, key: Key) -> None:
        try:
            await self.server.authorizer.require(user, Permission.WATCH, key)
            self._granted = key.namespace
        except HttpError as error:
            self._granted = ""
            if error.status_code != 403 or not self.or_list:
                raise
            await self.server.authorizer.require(user, Permission.LIST, Key(key.namespace, ""))

    async def select(self, user: User, found: Mapping[Key, T]) -> dict[Key, T]:
        authorizer, present = self.server.authorizer, {key.namespace for key in found}
        watched = present & {self._granted}
        if others := present - watched:
            watched |= await authorizer.namespaces(user, Permission.WATCH, others)
        selected = {key: each for key, each in found.items() if key.namespace in watched}
        if not self.or_list or await authorizer.allows(user, Permission.WATCH, EVERYWHERE):
            self.unwatched = []
            return selected
        listed = await authorizer.namespaces(user, Permission.LIST, present - watched)
        is_all = not (watched or self._granted) and await authorizer.allows(
            user, Permission.LIST, EVERYWHERE
        )
        before, self.unwatched = self.unwatched, [ALL_NAMESPACES] if is_all else sorted(listed)
        is_due = time.monotonic() - self._listed_at >= self.server.settings.recheck_seconds
        if is_due or self.unwatched != before:
            self._listed = {key: each for key, each in found.items() if key.namespace in listed}
            self._listed_at = time.monotonic()
        return self._listed | selected if self._listed else selected

    async def wait(self, changed: asyncio.Event) -> None:
        """Also ends without an event, since permissions change and what is listed falls due."""
        waited = time.monotonic() - self._listed_at if self.unwatched else 0
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(changed.wait(), self.server.settings.recheck_seconds - waited)


async def hidden_namespaces(
    authorizer: Authorizer, user: User, releases: Collection[Release], *messages: str
) -> set[str]:
    """Those that the releases or messages name and the user may not read, existing or not."""
    return await hidden_among(authorizer, user, named_namespaces(releases, *messages))


def named_namespaces(releases: Collection[Release], *messages: str) -> set[str]:
    unmet = {*messages, *(each.message for each in releases if is_unmet(each))}
    keys = {key for each in releases for key in each.depends_on}
    return set(map(_namespace, keys.union(*map(_keys_in, unmet))))


async def hidden_among(authorizer: Authorizer, user: User, named: set[str]) -> set[str]:
    return named - await _readable(authorizer, user, named) if named else set()


def is_unmet(release: Release) -> bool:
    """Whether its message tells the state of a dependency, or names its dependants."""
    return release.reason in UNMET_REASONS


def as_seen(release: Release, hidden: Collection[str]) -> Release:
    """Marks the dependencies in the `hidden` namespaces, and says nothing of their state."""
    unseen = tuple(key for key in release.depends_on if _namespace(key) in hidden)
    seen = replace(release, hidden_dependencies=unseen) if unseen else release
    if not is_unmet(release):
        return seen
    why = reworded(release.message, release.namespace, hidden)
    if why == release.message:
        return seen
    cause = why if release.cause == states.one_line(release.message) else release.cause
    blocker = release.blocker and Blocker(name=release.blocker.name, cause=why)
    return replace(seen, blocker=blocker, cause=cause, message=why)


def reworded(message: str, namespace: str, hidden: Collection[str]) -> str:
    """A message with one of `UNMET_REASONS`, for a reader of the release in `namespace`."""
    keys = _keys_in(message)
    unseen = [key for key in keys if _namespace(key) in hidden and _namespace(key) != namespace]
    if not unseen:
        return message
    if dependencies.read_dependants(message):
        seen = [key for key in keys if key not in unseen]
        return dependencies.waiting_for_dependants([*seen, "releases that are not visible to you"])
    what = "which is not" if keys[0] in unseen else "in a cycle that is not all"
    return f"it waits for dependency '{keys[0]}', {what} visible to you"


def _keys_in(message: str) -> list[str]:
    key = dependencies.named_in(message)
    if key is None:
        return [*dependencies.read_dependants(message)]
    return [str(key), *dependencies.read_cycle(message)]


async def _readable(authorizer: Authorizer, user: User, among: Collection[str]) -> set[str]:
    listed = await authorizer.namespaces(user, Permission.LIST, among)
    rest = {*among} - listed
    return listed | (await authorizer.namespaces(user, Permission.WATCH, rest) if rest else set())


def _namespace(key: str) -> str:
    return key.partition("/")[0]
