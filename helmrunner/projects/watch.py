"""Keeping up with the projects, so that asking about a namespace costs no request."""

import asyncio
import contextlib
import contextvars
import logging
from collections.abc import Callable, Coroutine, Iterable
from typing import Self

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.project import ReleaseProject
from helmrunner.api.resources import NAMESPACE, RELEASE_PROJECT
from helmrunner.api.selectors import Labels
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.project_rules import ProjectRules
from helmrunner.kube import errors, watch
from helmrunner.kube.client import KubeClient, Listing
from helmrunner.projects.reader import ProjectReader, ProjectsUnreadable, parse
from helmrunner.release import projects
from helmrunner.release.objects import manifest
from helmrunner.release.projects import ProjectSet

_log = logging.getLogger(__name__)

POLL_SECONDS = 5.0
"""Between looks for a CRD or a right that is missing."""
_RETRY_SECONDS = 0.5


class ProjectWatch(ProjectReader):
    """It watches from the first question on, and namespaces only once a project needs labels."""

    def __init__(self, kube: KubeClient) -> None:
        super().__init__(kube)
        self._every: tuple[ReleaseProject, ...] = ()
        self._trouble: ProjectsUnreadable | None = None
        self._tried = asyncio.Event()
        self._namespaces: dict[str, Labels] = {}
        self._labels_refused = False
        self._told: dict[str, ProjectSet | None] = {}
        """The last answer about each namespace, or None for an error."""
        self._subscribers: list[Callable[[str], None]] = []
        self._tasks: dict[str, asyncio.Task[None]] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    def subscribe(self, callback: Callable[[str], None]) -> None:
        """It is given each namespace for which `of` may now answer differently than it did."""
        self._subscribers.append(callback)

    async def every(self) -> tuple[ReleaseProject, ...]:
        self._start("projects", self._follow_projects)
        await self._tried.wait()
        if self._trouble:
            raise self._trouble.with_traceback(None)
        return self._every

    async def of(self, namespace: str) -> ProjectSet:
        try:
            every = await self.every()
            found = await self._among(every, namespace)
        except ProjectsUnreadable:
            self._told[namespace] = None
            raise
        self._tell(namespace, found)
        # Reading the labels may have taken a while.
        if namespace in self._namespaces or every != self._every:
            self._announce([namespace])
        return found

    async def last_known(self, namespace: str) -> ProjectSet:
        """For an action that is under way, which a passing fault must not end."""
        return await self._among(self._every, namespace)

    async def last_known_rules(self, release: HelmRelease, cluster: Cluster) -> ProjectRules | None:
        found = await self.last_known(release.metadata.namespace)
        return ProjectRules(found, release, cluster, self.live_labels) if found else None

    async def _labels(self, namespace: str) -> Labels:
        known = self._namespaces.get(namespace)
        return await super()._labels(namespace) if known is None else known

    def _start(self, name: str, follow: Callable[[], Coroutine[None, None, None]]) -> None:
        if name not in self._tasks:
            # In a context of its own, or its log lines would name whoever asked first.
            self._tasks[name] = asyncio.create_task(follow(), context=contextvars.Context())

    async def _follow_projects(self) -> None:
        while True:
            delay = POLL_SECONDS
            try:
                listing = await self._list()
                if listing is None:
                    self._take(())
                else:
                    await self._watch_projects(listing)
                    delay = _RETRY_SECONDS
            except Exception as error:
                trouble = error if isinstance(error, ProjectsUnreadable) else None
                trouble = trouble or ProjectsUnreadable("the ReleaseProjects", error)
                if str(trouble) != str(self._trouble):
                    _log.warning("%s", trouble)
                self._trouble = trouble
                self._tried.set()
                delay = _RETRY_SECONDS if trouble.transient else delay
            await asyncio.sleep(delay)

    async def _watch_projects(self, listing: Listing) -> None:
        """Until the watch breaks. Whether they can still be read, the next list will show."""
        known = {raw["metadata"]["name"]: parse(raw) for raw in listing.items}
        version = listing.resource_version
        self._take(known.values())
        with contextlib.suppress(errors.ApiError, errors.Unreachable):
            while True:
                async for type_, raw in self._kube.watch(RELEASE_PROJECT, resource_version=version):
                    version = raw["metadata"]["resourceVersion"]
                    if type_ == "DELETED":
                        known.pop(raw["metadata"]["name"], None)
                    elif type_ != "BOOKMARK":
                        known[raw["metadata"]["name"]] = parse(raw)
                    self._take(known.values())
                await asyncio.sleep(_RETRY_SECONDS / 10)

    def _take(self, every: Iterable[ReleaseProject]) -> None:
        before = self._every, self._trouble
        self._every, self._trouble = tuple(every), None
        self._tried.set()
        if projects.need_labels(self._every):
            self._start("namespaces", self._follow_namespaces)
        if before != (self._every, None):
            self._announce(list(self._told))

    async def _follow_namespaces(self) -> None:
        while True:
            try:
                async for type_, raw in watch.follow(self._kube, NAMESPACE, metadata_only=True):
                    name = manifest.metadata_of(raw).get("name", "")
                    if type_ == "DELETED":
                        self._namespaces.pop(name, None)
                        self._told.pop(name, None)
                    elif type_ == "SYNCED":
                        self._labels_refused = False
                    else:
                        self._namespaces[name] = manifest.labels_of(raw)
                        self._announce([name])
            except errors.KubeError as error:
                self._namespaces.clear()
                if not self._labels_refused:
                    _log.warning("cannot watch namespaces, so each is read when needed: %s", error)
                    self._labels_refused = True
                    self._announce(list(self._told))
                await asyncio.sleep(POLL_SECONDS * 12)

    def _announce(self, namespaces: Iterable[str]) -> None:
        by_labels = projects.need_labels(self._every)
        for namespace in namespaces:
            labels = self._namespaces.get(namespace)
            if self._trouble or namespace not in self._told:
                continue
            if labels is not None or not by_labels:
                self._tell(namespace, ProjectSet.of(self._every, namespace, labels or {}))
            elif self._labels_refused:
                self._wake(namespace)  # No event will bring its labels, so only asking can tell.

    def _tell(self, namespace: str, now: ProjectSet) -> None:
        before, self._told[namespace] = self._told.get(namespace, now), now
        if now != before:
            self._wake(namespace)

    def _wake(self, namespace: str) -> None:
        for callback in self._subscribers:
            callback(namespace)
