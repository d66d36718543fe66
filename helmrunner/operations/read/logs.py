"""The logs of a release's Pods, those of hooks and tests included."""

import asyncio
import math
from collections.abc import AsyncGenerator, AsyncIterator, Collection, Iterator
from dataclasses import dataclass, replace
from urllib.parse import urlencode

from helmrunner.api.resources import HELM_RELEASE, POD, Key, Object, Resource
from helmrunner.compare import owner_tree
from helmrunner.concurrency.fan_in import FanIn
from helmrunner.helm.cluster import Cluster
from helmrunner.kube import errors, watch
from helmrunner.kube.client import KubeClient
from helmrunner.operations.read.listing import LookupFailed
from helmrunner.operations.read.release_view import ReleaseView
from helmrunner.release.health.kstatus import field
from helmrunner.release.health.pods import trouble

_PAUSE_SECONDS = 0.5


@dataclass(frozen=True, kw_only=True)
class Query:
    pod: str = ""
    container: str = ""
    tail: int | None = None
    since: float | None = None
    """Seconds."""
    previous: bool = False
    timestamps: bool = False


@dataclass(frozen=True)
class Lines:
    pod: str
    container: str
    lines: tuple[str, ...]


@dataclass(frozen=True)
class Note:
    message: str
    failed: bool = False
    """Whether a log that exists could not be read."""


@dataclass(frozen=True)
class _Container:
    pod: Key
    uid: str
    name: str
    restarts: int


async def check(subject: ReleaseView, query: Query, *, following: bool) -> None:
    """Raises what `read` or `follow` would raise at the start, without waiting for a first line."""
    scope = _Scope(subject, query)
    await scope.begin()
    if not following:
        scope.require_pods()


async def read(subject: ReleaseView, query: Query) -> AsyncGenerator[Lines | Note]:
    """One container after the other."""
    scope = _Scope(subject, query)
    for note in await scope.begin():
        yield note
    scope.require_pods()
    for pod, name, container in scope.containers():
        if container is None:
            why = "has not restarted" if query.previous else trouble(pod) or "has not started"
            why = await asyncio.to_thread(scope.mask, why)
            yield Note(f"{pod['metadata']['name']}/{name} has no log: {why}")
            continue
        async for item in _stream(scope.cluster.kube, container, query, follow=False):
            yield await scope.masked(item)


async def follow(subject: ReleaseView, query: Query) -> AsyncGenerator[Lines | Note]:
    """All at once, joined by new Pods and restarted containers. Ends only when a named Pod does."""
    scope = _Scope(subject, query)
    for note in await scope.begin():
        yield note
    if not scope.pods:
        yield Note(f"'{subject.release.key}' has no Pods yet")
    kube, key = scope.cluster.kube, subject.release.key
    reading: set[_Container] = set()
    async with FanIn[Lines | Note | _Container | None]() as feeds:
        feeds.add(key, _changes(subject.kube, HELM_RELEASE, key.namespace, name=key.name))
        while True:
            for namespace in scope.namespaces:
                if namespace not in feeds:
                    feeds.add(namespace, _changes(kube, POD, namespace, name=query.pod))
            for _, _, container in scope.containers():
                if container and container not in feeds:
                    reading.add(container)
                    feeds.add(container, _followed(kube, container, query))
            # What starts from now on is shown from its first line.
            query = replace(query, tail=None, since=None)
            if query.pod and not reading and all(map(_is_finished, scope.pods)):
                return
            items = await feeds.take()
            if None in items:
                scope.subject = await scope.subject.refreshed()
                await scope.look()
            for item in items:
                if isinstance(item, _Container):
                    reading.discard(item)
                    yield Note(f"the log of {item.pod.name}/{item.name} has ended")
                elif item:
                    yield await scope.masked(item)


class _Scope:
    def __init__(self, subject: ReleaseView, query: Query) -> None:
        if subject.observed is None:
            raise LookupFailed(subject.obstacle)
        if not subject.can_mask:
            raise LookupFailed(
                f"the logs may hold values of Secret '{subject.secrecy.unread[0]}', which cannot "
                "be masked without the right to read it or Helm's records"
            )
        self.subject = subject
        self.cluster: Cluster = subject.observed
        self.pods: list[Object] = []
        self.namespaces: set[str] = set()
        self._query = query
        self._secrets: frozenset[str] = frozenset()
        self._masker = subject.masker

    async def begin(self) -> list[Note]:
        every, unseen = await self.look()
        if unseen and not every:
            raise LookupFailed("; ".join(unseen))
        key, query = self.subject.release.key, self._query
        if query.pod and not self.pods:
            names = _choice(pod["metadata"]["name"] for pod in every)
            raise LookupFailed(f"'{key}' has no Pod '{query.pod}'; it has {names}")
        if self.pods and not any(self.containers()):
            names = _choice(name for pod in self.pods for name in _container_names(pod))
            raise LookupFailed(f"there is no container '{query.container}'; there is {names}")
        return [Note(note) for note in (*self.subject.notes, *unseen)]

    def require_pods(self) -> None:
        if not self.pods:
            raise LookupFailed(f"'{self.subject.release.key}' has no Pods")

    async def look(self) -> tuple[list[Object], Collection[str]]:
        """Returns all Pods, chosen or not, and what could not be read."""
        members = await self.subject.members()
        grown = await owner_tree.build(self.cluster, members.all)
        self._secrets |= members.secrets
        self._masker = self.subject.masker_with(self._secrets)
        if not grown.notes:
            self.namespaces |= {id_.namespace for id_ in members.all} - {""}
        self.namespaces.add(self.subject.release.target_namespace)
        every = [pod for id_ in members.all for pod in grown.pods(id_)]
        self.pods = [pod for pod in every if self._query.pod in ("", pod["metadata"]["name"])]
        return every, grown.notes

    def containers(self) -> Iterator[tuple[Object, str, _Container | None]]:
        """None for a container that has no log yet."""
        for pod in self.pods:
            statuses = {
                each["name"]: each
                for role in ("initContainer", "container", "ephemeralContainer")
                for each in field(pod, "status", f"{role}Statuses") or []
            }
            for name in _container_names(pod):
                if self._query.container in ("", name):
                    status = statuses.get(name, {})
                    started = {"running", "terminated"} & {*(status.get("state") or ())}
                    has_log = status.get("lastState") or (started and not self._query.previous)
                    restarts = status.get("restartCount", 0)
                    found = _Container(Key.of(pod), pod["metadata"]["uid"], name, restarts)
                    yield pod, name, found if has_log else None

    def mask(self, text: str) -> str:
        return self._masker.message(text)

    async def masked(self, item: Lines | Note) -> Lines | Note:
        if isinstance(item, Note):
            return item
        text = await asyncio.to_thread(self.mask, "\n".join(item.lines))
        return replace(item, lines=tuple(text.split("\n")))


async def _changes(
    kube: KubeClient, resource: Resource, namespace: str, *, name: str
) -> AsyncIterator[None]:
    """Says that something has changed, at most twice a second."""
    fields = f"metadata.name={name}" if name else ""
    async with FanIn[watch.WatchEvent]() as feeds:
        feeds.add(None, watch.follow(kube, resource, namespace, fields=fields, metadata_only=True))
        while await feeds.take():
            yield None
            await asyncio.sleep(_PAUSE_SECONDS)


async def _followed(
    kube: KubeClient, container: _Container, query: Query
) -> AsyncIterator[Lines | Note | _Container]:
    async for item in _stream(kube, container, query, follow=True):
        yield item
    yield container


async def _stream(
    kube: KubeClient, container: _Container, query: Query, *, follow: bool
) -> AsyncIterator[Lines | Note]:
    """Whole lines only, so that no secret is cut in two before it is masked."""
    given = {
        "container": container.name,
        "tailLines": query.tail,
        "sinceSeconds": None if query.since is None else math.ceil(query.since),
        "follow": "true" if follow else None,
        "previous": "true" if query.previous else None,
        "timestamps": "true" if query.timestamps else None,
    }
    options = urlencode({name: value for name, value in given.items() if value is not None})

    def lines(data: bytes) -> Lines:
        text = data.decode(errors="replace")
        return Lines(container.pod.name, container.name, tuple(text.split("\n")))

    try:
        async with kube.stream("GET", f"{POD.path(*container.pod, 'log')}?{options}") as response:
            if response.status >= 400:
                raise errors.from_response(response.status, await response.read())
            pending: list[bytes] = []
            async for chunk in response.content.iter_any():
                complete, newline, rest = chunk.rpartition(b"\n")
                if newline:
                    yield lines(b"".join([*pending, complete]))
                    pending.clear()
                pending.append(rest)
            if any(pending):
                yield lines(b"".join(pending))
    except errors.Forbidden:
        raise
    except errors.KubeError as error:
        message = f"cannot read the log of {container.pod.name}/{container.name}: {error}"
        yield Note(message, failed=not isinstance(error, errors.NotFound))


def _container_names(pod: Object) -> list[str]:
    roles = ("initContainers", "containers", "ephemeralContainers")
    return [each["name"] for role in roles for each in pod["spec"].get(role) or []]


def _is_finished(pod: Object) -> bool:
    return field(pod, "status", "phase") in ("Succeeded", "Failed")


def _choice(names: Iterator[str]) -> str:
    return ", ".join(sorted(set(names))) or "none"
