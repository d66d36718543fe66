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

_REFRESH_SECONDS = 0.5


@dataclass(frozen=True)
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


async def check(view: ReleaseView, query: Query, *, following: bool) -> list[str]:
    """Raises what `read` or `follow` would raise at the start, without waiting for a first line.

    Returns the names of all containers of the selected Pods.
    """
    scope = _PodScope(view, query)
    await scope.begin()
    if not following:
        scope.require_pods()
    return sorted({name for pod in scope.pods for name in _container_names(pod)})


async def read(view: ReleaseView, query: Query) -> AsyncGenerator[Lines | Note]:
    """Yields the log of one container after the other."""
    scope = _PodScope(view, query)
    for note in await scope.begin():
        yield note
    scope.require_pods()
    for pod, name, container in scope.containers():
        if container is None:
            why = "has not restarted" if query.previous else trouble(pod) or "has not started"
            yield Note(f"{pod['metadata']['name']}/{name} has no log: {await scope.mask(why)}")
            continue
        async for item in _stream(scope.cluster.kube, container, query, follow=False):
            yield await scope.masked(item)


async def follow(view: ReleaseView, query: Query) -> AsyncGenerator[Lines | Note]:
    """Streams all logs, also of new Pods and containers. It ends only when a named Pod does."""
    scope = _PodScope(view, query)
    for note in await scope.begin():
        yield note
    if not scope.pods:
        yield Note(f"'{view.release.key}' has no Pods yet")
    kube, key = scope.cluster.kube, view.release.key
    reading: set[_Container] = set()
    async with FanIn[Lines | Note | _Container | None]() as feeds:
        feeds.add(key, _on_change(view.kube, HELM_RELEASE, key.namespace, name=key.name))
        while True:
            for namespace in scope.namespaces:
                if namespace not in feeds:
                    feeds.add(namespace, _on_change(kube, POD, namespace, name=query.pod))
            for _, _, container in scope.containers():
                if container and container not in feeds:
                    reading.add(container)
                    feeds.add(container, _follow_container(kube, container, query))
            # Containers that start from now on are shown from their first line.
            query = replace(query, tail=None, since=None)
            phases = (field(pod, "status", "phase") for pod in scope.pods)
            if query.pod and not reading and set(phases) <= {"Succeeded", "Failed"}:
                return
            items = await feeds.take()
            if None in items:
                scope.view = await scope.view.refreshed()
                await scope.refresh_pods()
            for item in items:
                if isinstance(item, _Container):
                    reading.discard(item)
                    yield Note(f"the log of {item.pod.name}/{item.name} has ended")
                elif item:
                    yield await scope.masked(item)


class _PodScope:
    """The Pods and containers that a query selects, and what to mask in their logs."""

    def __init__(self, view: ReleaseView, query: Query) -> None:
        if view.observed is None:
            raise LookupFailed(view.obstacle)
        if not view.can_mask:
            raise LookupFailed(
                f"the logs may hold values of Secret '{view.secret_values.unread[0]}', which "
                "cannot be masked without the right to read it or Helm's records"
            )
        self.view = view
        self.cluster: Cluster = view.observed
        self.pods: list[Object] = []
        self.namespaces: set[str] = set()
        self._query = query
        self._secrets: frozenset[str] = frozenset()
        self._masker = view.masker

    async def begin(self) -> list[Note]:
        all_pods, unreadable = await self.refresh_pods()
        if unreadable and not all_pods:
            raise LookupFailed("; ".join(unreadable))
        key, query = self.view.release.key, self._query
        if query.pod and not self.pods:
            names = _joined(pod["metadata"]["name"] for pod in all_pods)
            raise LookupFailed(f"'{key}' has no Pod '{query.pod}'; it has {names}")
        if self.pods and not any(self.containers()):
            names = _joined(name for pod in self.pods for name in _container_names(pod))
            raise LookupFailed(f"there is no container '{query.container}'; there is {names}")
        return [Note(note) for note in (*self.view.notes, *unreadable)]

    def require_pods(self) -> None:
        if not self.pods:
            raise LookupFailed(f"'{self.view.release.key}' has no Pods")

    async def refresh_pods(self) -> tuple[list[Object], Collection[str]]:
        """Returns all Pods, selected or not, and notes on what could not be read."""
        objects = await self.view.objects()
        tree = await owner_tree.build(self.cluster, objects.all)
        self._secrets |= objects.secrets
        self._masker = self.view.masker_with(self._secrets)
        if not tree.notes:
            self.namespaces |= {id_.namespace for id_ in objects.all} - {""}
        self.namespaces.add(self.view.release.target_namespace)
        all_pods = [pod for id_ in objects.all for pod in tree.pods(id_)]
        self.pods = [pod for pod in all_pods if self._query.pod in ("", pod["metadata"]["name"])]
        return all_pods, tree.notes

    def containers(self) -> Iterator[tuple[Object, str, _Container | None]]:
        """Each selected container with its Pod and name. It is None if it has no log yet."""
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

    async def mask(self, text: str) -> str:
        return await asyncio.to_thread(self._masker.message, text)

    async def masked(self, item: Lines | Note) -> Lines | Note:
        if isinstance(item, Note):
            return item
        text = await self.mask("\n".join(item.lines))
        return replace(item, lines=tuple(text.split("\n")))


async def _on_change(
    kube: KubeClient, resource: Resource, namespace: str, *, name: str
) -> AsyncIterator[None]:
    """Yields after objects have changed, at most twice a second."""
    fields = f"metadata.name={name}" if name else ""
    async with FanIn[watch.WatchEvent]() as feeds:
        feeds.add(None, watch.follow(kube, resource, namespace, fields=fields, metadata_only=True))
        while await feeds.take():
            yield None
            await asyncio.sleep(_REFRESH_SECONDS)


async def _follow_container(
    kube: KubeClient, container: _Container, query: Query
) -> AsyncIterator[Lines | Note | _Container]:
    """Yields the log, and then the container itself to mark the end."""
    async for item in _stream(kube, container, query, follow=True):
        yield item
    yield container


async def _stream(
    kube: KubeClient, container: _Container, query: Query, *, follow: bool
) -> AsyncIterator[Lines | Note]:
    """Yields whole lines only, so that no secret is split before it is masked."""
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
        async with kube.read(f"{POD.path(*container.pod, 'log')}?{options}") as response:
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


def _joined(names: Iterator[str]) -> str:
    return ", ".join(sorted(set(names))) or "none"
