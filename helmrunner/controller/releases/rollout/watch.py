"""Keeps the leaders and followers of all shards current, and says whom a change concerns."""

import asyncio
import contextlib
from collections.abc import Callable

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.meta import ObjectMeta
from helmrunner.api.resources import HELM_RELEASE, Key
from helmrunner.controller.context import Context
from helmrunner.controller.runtime.watch_state import WatchState
from helmrunner.kube import watch
from helmrunner.release import annotations
from helmrunner.release.rollout.leaders import Member, Members

_LONGEST_LAG_SECONDS = 10.0


class MemberWatch:
    """Without shards it reads the store. A shard watches the metadata of all releases instead."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._store = context.store(HelmRelease)
        self._versions: dict[Key, int] = {}
        """For each follower, the resourceVersion that the shard's watch has reached."""
        self._advanced = asyncio.Event()
        self.is_complete = not context.shard.text
        self.members = Members(no_cross_namespace=context.settings.no_cross_namespace_refs)
        self.on_leader_changed: Callable[[Key], None] = lambda _: None
        """Called with a follower of this shard."""
        self.on_followers_changed: Callable[[Key], None] = lambda _: None
        """Called with a leader of this shard."""

    def subscribe(self) -> None:
        """Call it during set-up."""
        context = self._context
        if not context.shard.text:
            self._store.subscribe(self._stored)
            return
        state = WatchState("referenced", HELM_RELEASE, meanwhile="followers wait")
        context.needed_watches.append(state)
        context.watches.start(state, self._watched, context.kube, context.settings.watch_namespace)

    async def has_reached(self, follower: HelmRelease) -> bool:
        """Waits briefly until `members` is as new as the follower, so that no wave is partial."""
        if not self._context.shard.text:
            return self.members.get(follower.key) is not None
        version = int(follower.metadata.resource_version)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LONGEST_LAG_SECONDS):
                while not self.is_complete or self._versions.get(follower.key, 0) < version:
                    await self._advanced.wait()
                return self.members.get(follower.key) is not None
        return False

    def _stored(self, old: HelmRelease | None, new: HelmRelease | None) -> None:
        if changed := new or old:
            self._update(changed.key, new.metadata if new else None)

    def _watched(self, event: watch.WatchEvent) -> None:
        self._advanced.set()
        self._advanced = asyncio.Event()
        if event.type == "SYNCED":
            self.is_complete = True
            for leader in filter(self.members.followers_of, self._store.keys()):
                self.on_followers_changed(leader)
            return
        key, is_gone = Key.of(event.object), event.type == "DELETED"
        metadata = None if is_gone else ObjectMeta.parse(event.object["metadata"])
        if metadata and (key in self._versions or annotations.FOLLOWS in metadata.annotations):
            self._versions[key] = int(metadata.resource_version)
        else:
            self._versions.pop(key, None)
        self._update(key, metadata)

    def _update(self, key: Key, metadata: ObjectMeta | None) -> None:
        members, old = self.members, self.members.get(key)
        new = Member.of(metadata) if metadata and not metadata.deletion_timestamp else None
        if new == old:
            return
        followers, leaders = members.followers_of(key), set(members.leaders_of(key))
        if new:
            members.put(new)
        else:
            members.remove(key)
        if not (self._context.started and self.is_complete):
            return
        followers |= members.followers_of(key)
        asks_the_same = old and new and old.settings == new.settings
        if not (old and new and asks_the_same and old.failures == new.failures):
            # A cycle and a failure concern every release behind this one.
            followers |= members.behind(key)
            leaders.update(members.leaders_of(key))
        for follower in followers:
            if follower in self._store:
                self.on_leader_changed(follower)
        for leader in () if asks_the_same else {key, *leaders}:
            if leader in self._store and members.followers_of(leader):
                self.on_followers_changed(leader)
