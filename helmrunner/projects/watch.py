"""Watches the ReleaseProjects, so that finding those of a namespace costs no request."""

import asyncio
import contextvars
import logging
from collections.abc import Callable, Coroutine, Iterable
from typing import Self

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.project import ReleaseProject
from helmrunner.api.resources import NAMESPACE, RELEASE_PROJECT
from helmrunner.api.selectors import Labels
from helmrunner.concurrency.tasks import cancel_and_wait
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.project_rules import ProjectRules
from helmrunner.kube import errors, watch
from helmrunner.kube.client import KubeClient
from helmrunner.projects.reader import ProjectReader, ProjectsUnreadable, parse
from helmrunner.release import projects
from helmrunner.release.objects import manifest
from helmrunner.release.projects import ProjectSet

_log = logging.getLogger(__name__)

POLL_SECONDS = 5.0
"""The time between lists while the CRD or the right to list is missing."""
_RETRY_SECONDS = 0.5


class ProjectWatch(ProjectReader):
    """Starts watching at the first call. Namespaces are watched once a project needs labels."""

    def __init__(self, kube: KubeClient) -> None:
        super().__init__(kube)
        self._every: tuple[ReleaseProject, ...] = ()
        self._error: ProjectsUnreadable | None = None
        self._tried = asyncio.Event()
        self._namespaces: dict[str, Labels] = {}
        self._labels_refused = False
        self._results: dict[str, ProjectSet | None] = {}
        """The last result for each namespace, or None for an error."""
        self._subscribers: list[Callable[[str], None]] = []
        self._tasks: dict[str, asyncio.Task[None]] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await cancel_and_wait(*self._tasks.values())

    def subscribe(self, callback: Callable[[str], None]) -> None:
        """Calls back with each namespace for which `of` may now give a different result."""
        self._subscribers.append(callback)

    async def every(self) -> tuple[ReleaseProject, ...]:
        self._start("projects", self._follow_projects)
        await self._tried.wait()
        if self._error:
            raise self._error.with_traceback(None)
        return self._every

    async def of(self, namespace: str) -> ProjectSet:
        try:
            every = await self.every()
            found = await self._among(every, namespace)
        except ProjectsUnreadable:
            self._results[namespace] = None
            raise
        self._record(namespace, found)
        # The projects or labels may have changed while the labels were read.
        if namespace in self._namespaces or every != self._every:
            self._recompute([namespace])
        return found

    async def last_known(self, namespace: str) -> ProjectSet:
        """The projects as last read, for a running action that a transient error must not end."""
        return await self._among(self._every, namespace)

    async def last_known_rules(self, release: HelmRelease, cluster: Cluster) -> ProjectRules | None:
        found = await self.last_known(release.metadata.namespace)
        return ProjectRules(found, release, cluster, self.live_labels) if found else None

    async def _labels(self, namespace: str) -> Labels:
        known = self._namespaces.get(namespace)
        return await super()._labels(namespace) if known is None else known

    def _start(self, name: str, follow: Callable[[], Coroutine[None, None, None]]) -> None:
        if name not in self._tasks:
            # An empty context keeps the first caller's object out of the task's log lines.
            self._tasks[name] = asyncio.create_task(follow(), context=contextvars.Context())

    async def _follow_projects(self) -> None:
        while True:
            try:
                delay = _RETRY_SECONDS if await self._watch_projects() else POLL_SECONDS
            except Exception as cause:
                error = cause if isinstance(cause, ProjectsUnreadable) else None
                error = error or ProjectsUnreadable("the ReleaseProjects", cause)
                if str(error) != str(self._error):
                    _log.warning("%s", error)
                self._error = error
                self._tried.set()
                delay = _RETRY_SECONDS if error.transient else POLL_SECONDS
            await asyncio.sleep(delay)

    async def _watch_projects(self) -> bool:
        """Lists and watches until the watch breaks. Returns False if the CRD is missing."""
        known: dict[str, ReleaseProject] = {}
        synced = False
        try:
            # Each list is taken whole, because a part of one could permit too much.
            async for type_, raw in watch.follow(self._kube, RELEASE_PROJECT, retry=False):
                if type_ == "SYNCED":
                    synced = True
                elif type_ == "DELETED":
                    known.pop(raw["metadata"]["name"], None)
                else:
                    known[raw["metadata"]["name"]] = parse(raw)
                if synced:
                    self._replace(known.values())
        except (errors.ApiError, errors.Unreachable) as error:
            # After a broken watch, the next list shows whether the projects can still be read.
            if not synced:
                await self._raise_unless_crd_is_missing(error)
                self._replace(())
        return synced

    def _replace(self, every: Iterable[ReleaseProject]) -> None:
        before = self._every, self._error
        self._every, self._error = tuple(every), None
        self._tried.set()
        if projects.need_labels(self._every):
            self._start("namespaces", self._follow_namespaces)
        if before != (self._every, None):
            self._recompute(list(self._results))

    async def _follow_namespaces(self) -> None:
        while True:
            try:
                async for type_, raw in watch.follow(self._kube, NAMESPACE, metadata_only=True):
                    name = manifest.metadata_of(raw).get("name", "")
                    if type_ == "DELETED":
                        self._namespaces.pop(name, None)
                        self._results.pop(name, None)
                    elif type_ == "SYNCED":
                        self._labels_refused = False
                    else:
                        self._namespaces[name] = manifest.labels_of(raw)
                        self._recompute([name])
            except errors.KubeError as error:
                self._namespaces.clear()
                if not self._labels_refused:
                    _log.warning("cannot watch namespaces, so each is read when needed: %s", error)
                    self._labels_refused = True
                    self._recompute(list(self._results))
                await asyncio.sleep(POLL_SECONDS * 12)

    def _recompute(self, namespaces: Iterable[str]) -> None:
        by_labels = projects.need_labels(self._every)
        for namespace in namespaces:
            labels = self._namespaces.get(namespace)
            if self._error or namespace not in self._results:
                continue
            if labels is not None or not by_labels:
                self._record(namespace, ProjectSet.of(self._every, namespace, labels or {}))
            elif self._labels_refused:
                self._notify(namespace)  # Without a watch, only a call of `of` can find its labels.

    def _record(self, namespace: str, now: ProjectSet) -> None:
        before, self._results[namespace] = self._results.get(namespace, now), now
        if now != before:
            self._notify(namespace)

    def _notify(self, namespace: str) -> None:
        for callback in self._subscribers:
            callback(namespace)
