"""Works out the events of one watch of releases. It looks only at the namespaces that changed."""

import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from helmrunner.api.resources import Key
from helmrunner.server import visibility
from helmrunner.server.auth.authentication import User
from helmrunner.server.context import Services
from helmrunner.server.http.sse import StreamEvent
from helmrunner.server.models.releases import Release, ReleaseChanges, ReleaseSnapshot
from helmrunner.server.release_cache import Group

Matching = Callable[[Group], Mapping[Key, Release]]
"""Gives the releases of a namespace that the watch is about, in their order."""


@dataclass(frozen=True)
class _Part:
    releases: Mapping[Key, Release]

    @functools.cached_property
    def named(self) -> set[str]:
        return visibility.named_namespaces(self.releases.values())


_NOTHING = _Part({})


class ReleaseFeed:
    def __init__(self, server: Services, matching: Matching, *, or_list: bool) -> None:
        self.following = visibility.Following[_Part](server, or_list)
        self._server = server
        self._matching = matching
        self._parts: dict[Group, _Part] = {}
        self._sent: dict[Key, _Part] = {}
        """By namespace, as a key without a name."""
        self._unwatched: list[str] | None = None
        self._hidden: set[str] = set()

    async def next_event(self, user: User) -> StreamEvent | None:
        """What the user has not been sent yet, if there is anything."""
        server, known = self._server, self._parts
        await server.turns.wait()
        groups = server.releases.groups.values()
        self._parts = {each: known.get(each) or _Part(self._matching(each)) for each in groups}
        found = {each.key: part for each, part in self._parts.items() if part.releases}
        now = await self.following.select(user, found)
        await server.turns.wait()
        named = set[str]().union(*(part.named for part in now.values()))
        hidden = await visibility.hidden_among(server.authorizer, user, named)
        await server.turns.wait()
        unwatched = self.following.unwatched
        is_whole = unwatched != self._unwatched
        before = {} if is_whole else self._sent
        changed = _changed(before, now, rights_differ=hidden != self._hidden)
        items = [visibility.as_seen(each, hidden) if hidden else each for each in changed]
        removed = sorted(map(str, _removed(before, now)))
        self._sent, self._unwatched, self._hidden = now, unwatched, hidden
        if is_whole:
            return "snapshot", ReleaseSnapshot(items=items, unwatched=unwatched)
        changes = ReleaseChanges(items=items, removed=removed)
        return ("change", changes) if items or removed else None


def _changed(
    before: Mapping[Key, _Part], now: Mapping[Key, _Part], *, rights_differ: bool
) -> Iterator[Release]:
    for place in sorted(now):
        part, sent = now[place], before.get(place, _NOTHING)
        if part is sent and not rights_differ:
            continue
        for key, release in part.releases.items():
            is_reworded = rights_differ and (release.depends_on or visibility.is_unmet(release))
            if is_reworded or sent.releases.get(key) is not release:
                yield release


def _removed(before: Mapping[Key, _Part], now: Mapping[Key, _Part]) -> Iterator[Key]:
    for place, sent in before.items():
        if (part := now.get(place, _NOTHING)) is not sent:
            yield from sent.releases.keys() - part.releases.keys()
