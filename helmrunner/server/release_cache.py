"""The summaries of all releases, kept current by one watch that all callers share."""

import asyncio
import contextlib
import logging
from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, replace

import pydantic

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import HELM_RELEASE, Key, Object
from helmrunner.concurrency.tasks import first_to_finish
from helmrunner.kube import errors, watch
from helmrunner.kube.client import KubeClient
from helmrunner.operations.read import blocker, listing, states
from helmrunner.operations.read.rollout.participant import Participant
from helmrunner.projects.reader import ProjectsUnreadable
from helmrunner.projects.watch import ProjectWatch
from helmrunner.release import dependencies, ownership
from helmrunner.release.chart import outdated
from helmrunner.release.objects import manifest
from helmrunner.server.http.errors import HttpError
from helmrunner.server.models.releases import Release
from helmrunner.server.watch_outage import Outage

_log = logging.getLogger(__name__)
_RETRY_SECONDS = 2.0


@dataclass(frozen=True, eq=False)
class Group:
    """The releases of one namespace at one moment, sorted by name."""

    key: Key
    """The namespace, without a name."""
    releases: Mapping[Key, Release]
    participants: Collection[Participant]


class ReleaseCache:
    def __init__(self, kube: KubeClient, projects: ProjectWatch) -> None:
        self._kube = kube
        self._projects = projects
        self._changed_namespaces: asyncio.Queue[str] = asyncio.Queue()
        projects.subscribe(self._changed_namespaces.put_nowait)
        self._releases: dict[Key, Release] = {}
        self._participants: dict[Key, Participant | None] = {}
        self._addresses: dict[Key, tuple[Hashable, ...]] = {}
        self._groups: dict[str, Group] = {}
        self._regroup: dict[str, set[Key]] = defaultdict(set)
        """By namespace, the keys that have changed since its group was made."""
        self._outage = Outage(self._outage_changed)
        self.why_not_ready = "the releases have not been listed yet"
        """An outage after the first list leaves it empty, so that callers can be told of that."""
        self.changed = asyncio.Event()
        """Is set by the next change, and then replaced with a new event."""

    @property
    def releases(self) -> Mapping[Key, Release]:
        """An entry stays the same object until it changes."""
        if self.why_not_ready:
            raise HttpError(503, self.why_not_ready)
        if self._outage.error:
            raise HttpError(503, _cannot_watch(self._outage.error))
        return self._releases

    @property
    def groups(self) -> Mapping[str, Group]:
        """By namespace. A group stays the same object until one of its releases changes."""
        releases = self.releases
        while self._regroup:
            namespace, changed = self._regroup.popitem()
            before = self._groups.pop(namespace, None)
            keys = sorted([*(before.releases if before else ()), *changed])
            if own := {key: releases[key] for key in keys if key in releases}:
                participants = list(filter(None, map(self._participants.get, own)))
                self._groups[namespace] = Group(Key(namespace, ""), own, participants)
        return self._groups

    def naming(self, address: Hashable) -> list[Key] | None:
        """The releases that have this among their `ownership.addresses`. None in an outage."""
        if self.why_not_ready or self._outage.error:
            return None
        return [key for key, addresses in self._addresses.items() if address in addresses]

    async def run(self) -> None:
        await first_to_finish(self._watch_with_retry(), self._update_projects())

    async def _update_projects(self) -> None:
        while True:
            namespace = await self._changed_namespaces.get()
            names = await self._project_names(namespace)
            for key, release in self._releases.items():
                if key.namespace == namespace and release.projects != names:
                    self._releases[key] = _with_projects(release, names)
                    self._regroup[namespace].add(key)
            self._notify()

    async def _watch_with_retry(self) -> None:
        while True:
            try:
                await self._watch()
            except errors.KubeError as error:
                if (why := _cannot_watch(error)) != self.why_not_ready:
                    _log.error("%s", why)
                self.why_not_ready = why
                self._notify()
                await asyncio.sleep(_RETRY_SECONDS)

    async def _watch(self) -> None:
        self._releases, self._participants, self._addresses, self._groups = {}, {}, {}, {}
        async for change, obj in watch.follow(self._kube, HELM_RELEASE, monitor=self._outage):
            if change == "SYNCED":
                self.why_not_ready = ""
            elif change == "DELETED":
                self._remove(Key.of(obj))
            elif not await self._put(obj):
                continue
            self._notify()

    def _outage_changed(self) -> None:
        if error := self._outage.error:
            _log.error("%s", why := _cannot_watch(error))
            self.why_not_ready = self.why_not_ready and why
        self._notify()

    def _remove(self, key: Key) -> None:
        for kept in (self._releases, self._participants, self._addresses):
            kept.pop(key, None)
        group = self._groups.get(key.namespace)
        if group and key in group.releases:
            self._regroup[key.namespace].add(key)
        else:  # Without callers, the keys of short-lived releases would pile up.
            self._regroup.get(key.namespace, set()).discard(key)

    async def _put(self, obj: Object) -> bool:
        """Returns whether anything that callers are sent of the release has changed."""
        release = _parsed(obj)
        entry = await self._entry(obj, release)
        is_new = entry != self._releases.get(key := Key.of(obj))
        entry = entry if is_new else self._releases[key]
        participant = Participant.of(release, entry) if release else None
        key = participant.key if participant else key  # One Key is kept instead of two.
        self._releases[key] = entry
        self._addresses[key] = tuple(ownership.addresses(release)) if release else ()
        if participant != self._participants.get(key):
            self._participants[key], is_new = participant, True
        if is_new:
            self._regroup[key.namespace].add(key)
        return is_new

    async def entry(self, obj: Object, summary: listing.Summary | None = None) -> Release:
        return await self._entry(obj, _parsed(obj), summary)

    async def _entry(
        self, obj: Object, release: HelmRelease | None, summary: listing.Summary | None = None
    ) -> Release:
        summary = summary or (listing.summarize(release) if release else listing.summary_of(obj))
        names = await self._project_names(Key.of(obj).namespace)
        return Release(
            **vars(summary),
            also=summary.qualifiers(),
            filters=summary.matching_filters(),
            source_fails=states.blames_source(summary.cause, summary.source),
            project=next(iter(names), ""),
            projects=names,
            labels=manifest.labels_of(obj),
            depends_on=tuple(map(str, dependencies.keys_of(release))) if release else (),
            blocker=blocker.of(release, summary) if release else None,
            versions=outdated.recorded(release) if release else None,
        )

    async def _project_names(self, namespace: str) -> tuple[str, ...]:
        try:
            return (await self._projects.of(namespace)).names
        except ProjectsUnreadable:  # The watch logs this, and notifies us on recovery.
            return ()

    def _notify(self) -> None:
        self.changed.set()
        self.changed = asyncio.Event()


def _cannot_watch(error: errors.KubeError) -> str:
    cause = listing.missing_crd() if isinstance(error, errors.NotFound) else error
    return f"cannot watch the releases: {cause}"


def _parsed(obj: Object) -> HelmRelease | None:
    with contextlib.suppress(pydantic.ValidationError):  # The summary says what is wrong.
        return HelmRelease.parse(obj)
    return None


def _with_projects(release: Release, names: tuple[str, ...]) -> Release:
    return replace(release, project=next(iter(names), ""), projects=names)
