"""Reads ahead for Helm, which reads a release's objects one after another.

All reads use the action's own identity, and only for this action. One that fails changes nothing:
Helm's own request is then sent, and Helm gets that reply.
"""

import asyncio
import contextlib
import itertools
import math
import time
from dataclasses import dataclass, field, replace
from urllib.parse import unquote

from helmrunner.api.resources import Resource
from helmrunner.formats import yaml
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.errors import StorageError
from helmrunner.helm.gateway.manifests import Manifests
from helmrunner.helm.gateway.messages import Address, Collection, Reply, Request, Send
from helmrunner.helm.gateway.seen_objects import SeenObjects
from helmrunner.helm.objects import listing
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient

AFTER_READS = 20
"""Lists start after this many reads, so that a small chart pays nothing for them."""
MAX_AGE_SECONDS = 5.0
_MISSES_BEFORE_A_LIST = 3
_MOST_MISSES_BEFORE_A_LIST = 200
"""Beyond this no list is tried any more, which bounds its size."""

_Name = tuple[Collection, str]


@dataclass
class _Names:
    """What is known about the names in one collection."""

    existing: set[str] = field(default_factory=set)
    valid_until: float = -math.inf
    misses: int = 0
    """How often the server has answered 404 since the last list."""
    misses_needed: int = _MISSES_BEFORE_A_LIST


class MissingObjects:
    """Answers from a list that an object does not exist, when Helm checks who owns each new one.

    An object that exists is always read, so no owner is judged by a list.
    """

    def __init__(self, kube: KubeClient, send: Send) -> None:
        self._kube = kube
        self._send = send
        self._misses = 0
        self._names: dict[Collection, _Names] = {}

    async def get(self, request: Request, address: Address) -> Reply:
        known, name = self._names.setdefault(address.collection, _Names()), address.object_name
        is_due = known.misses_needed <= min(known.misses, _MOST_MISSES_BEFORE_A_LIST)
        if is_due and self._misses >= AFTER_READS:
            await self._list(address, known)
        if time.monotonic() < known.valid_until and name not in known.existing:
            return Reply.failure(404, "NotFound", f'{address.plural} "{name}" not found')
        reply = await self._send(request)
        if reply.status == 404:
            self._misses += 1
            known.misses += 1
        return reply

    def forget(self) -> None:
        self._names.clear()

    async def _list(self, address: Address, known: _Names) -> None:
        resource = Resource(address.group, address.version, address.plural, "")
        asked_at, most = time.monotonic(), known.misses_needed * listing.NAMES_PER_READ
        found = await listing.names(self._kube, resource, unquote(address.namespace), most)
        known.misses = 0
        if found is not None:
            known.existing, known.valid_until = found, asked_at + MAX_AGE_SECONDS
        if found is None or time.monotonic() - asked_at > MAX_AGE_SECONDS / 2:
            known.misses_needed *= 4


@dataclass(frozen=True)
class _Early:
    address: Address
    reply: asyncio.Future[Reply]
    asked_at: float


@dataclass(repr=False)
class NextObject:
    """Reads the manifest's next object while Helm writes the current one.

    Only Helm's first read of an object that exists is answered so, and its writes still go one by
    one. A client-side patch would fail for an object that has gone since, so it gets no such read.
    """

    _cluster: Cluster
    _send: Send
    _send_once: Send
    """Sends without retries, and without counting a failure against the action."""
    _manifests: Manifests
    _seen: SeenObjects
    _read: set[_Name] = field(default_factory=set)
    _following: dict[_Name, Address] | None = None
    _current: Address | None = None
    _early: _Early | None = None

    async def get(self, request: Request, address: Address) -> Reply:
        if _name(address) in self._read:
            return await self._send(request)
        self._read.add(_name(address))
        if self._following is None:
            self._following = await self._order()
        early, self._early, self._current = self._early, None, address
        self._start(request, (self._following or {}).get(_name(address)))
        if early and early.address == address:
            reply = await early.reply
            if reply.ok and time.monotonic() - early.asked_at < MAX_AGE_SECONDS:
                return reply
        elif early:
            early.reply.cancel()
        return await self._send(request)

    def note_write(self, request: Request) -> None:
        """Any write but that of the current object may mean a hook, a deletion or the end."""
        if request.address != self._current:
            self.forget()

    def forget(self) -> None:
        if early := self._early:
            self._early = None
            early.reply.cancel()

    def _start(self, like: Request, address: Address | None) -> None:
        if address is None or _name(address) in self._read:
            return
        seen = self._seen.last_seen(*_name(address))
        if seen is None or seen.exists:
            reply = asyncio.ensure_future(self._send_once(replace(like, path=address.path)))
            self._early = _Early(address, reply, time.monotonic())

    async def _order(self) -> dict[_Name, Address]:
        """The address that follows each object in the new revision's manifest."""
        located = []
        with contextlib.suppress(errors.KubeError, StorageError, yaml.YAMLError):
            if not await self._manifests.is_patching():
                located = await self._manifests.located(self._cluster)
        paths = (
            each.resource.path(each.id.namespace, each.id.name)
            for each in located
            if each.resource and each.id.name
        )
        addresses = filter(None, map(Address.parse, paths))
        return {_name(each): following for each, following in itertools.pairwise(addresses)}


def _name(address: Address) -> _Name:
    return address.collection, address.object_name
