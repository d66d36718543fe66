"""Keeps each release's `Versions` for the metrics, and in an annotation for the server.

The annotation is there only while it has something to say, and is written only when that changes.
"""

import asyncio
import contextlib
import logging
from collections.abc import Iterator

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key, Object, ObjectRef
from helmrunner.api.sources import GitRepository, HelmChart, HelmRepository, OCIRepository, Source
from helmrunner.concurrency.requeue import Requeue
from helmrunner.controller.context import Context
from helmrunner.controller.outdated.listings import FetchedListings, NotFetchedYet
from helmrunner.controller.runtime.status import patch_guarded
from helmrunner.controller.sources.lookup import StoreLookup
from helmrunner.controller.sources.outcome import Fetchable
from helmrunner.kube.errors import NotFound
from helmrunner.projects import origins
from helmrunner.projects.reader import ProjectsUnreadable
from helmrunner.release import conditions
from helmrunner.release.chart import outdated, references
from helmrunner.release.chart.outdated import Versions
from helmrunner.release.chart.source import failure_of, is_being_fetched, reference_of
from helmrunner.release.health.conditions import SYNCED
from helmrunner.sources.artifacts import Artifacts
from helmrunner.sources.errors import SourceError
from helmrunner.sources.versions import selection
from helmrunner.sources.versions.check import VersionCheck
from helmrunner.sources.versions.selection import NoVersions, Selection

_log = logging.getLogger(__name__)

MANAGER = "helmrunner-versions"
_BY_ORIGIN = "versions-origin"
_CONCURRENCY = 64
_LONGEST_SECONDS = 120.0
"""A tenant sets a source's timeout, and must not make this worker look stuck."""
_PENDING_SECONDS = 10.0
_UPGRADE_SECONDS = 30.0
"""How long a version that the range allows goes unreported, since its upgrade is about to start."""


class VersionTracker:
    def __init__(self, context: Context, artifacts: Artifacts) -> None:
        self._context = context
        self._lookup = StoreLookup(context)
        self._check = VersionCheck(self._lookup, FetchedListings(context, artifacts))
        self._releases = context.store(HelmRelease)
        self._workers = context.workers("Outdated", self._run, concurrency=_CONCURRENCY)
        self._upgrade_expected: dict[Key, float] = {}

    def subscribe(self) -> None:
        self._releases.index(_BY_ORIGIN, _origins_of)
        self._releases.subscribe(self._release_changed)
        models: list[type[Source]] = [GitRepository, HelmChart, HelmRepository, OCIRepository]
        for model in models:
            self._context.on_change(model, _source_fingerprint, self._source_changed)

    def _release_changed(self, old: HelmRelease | None, new: HelmRelease | None) -> None:
        if old and not new:
            self._context.versions.pop(old.key, None)
            self._upgrade_expected.pop(old.key, None)
        elif new and (old is None or _fingerprint(old) != _fingerprint(new)):
            self._workers.enqueue_periodic(new.key)

    def _source_changed(self, ref: ObjectRef, _: object) -> None:
        for key in self._releases.lookup(_BY_ORIGIN, ref):
            self._workers.enqueue_periodic(key)

    async def _run(self, key: Key) -> Requeue:
        release = self._releases.get(key)
        if release is None or release.metadata.deletion_timestamp or _is_changing(release):
            return Requeue.done()
        if outdated.running(release) is None:
            self._context.versions.pop(key, None)
            return Requeue.done()
        found, then = await self._find(release)
        now = self._releases.get(key)
        if now is None or _fingerprint(now) != _fingerprint(release):
            return Requeue.done()  # The change has enqueued it again.
        if found is None:
            # After a restart, the annotation stands in until the source has been fetched.
            if key not in self._context.versions and (before := outdated.recorded(release)):
                self._context.versions[key] = before
            return then
        if seconds := self._wait_for_upgrade(release, found):
            return Requeue.after(seconds, jitter=False)
        self._context.versions[key] = found
        with contextlib.suppress(NotFound):
            await self._annotate(release, found)
        return then

    async def _find(self, release: HelmRelease) -> tuple[Versions | None, Requeue]:
        """The result, if there is one yet, and when to look again without an event."""
        running, seconds = outdated.running_version(release), 0.0
        try:
            await self._check_permitted(release)
            chosen = await selection.of(self._lookup, release)
            seconds = chosen.seconds
            asking = self._asking(release, chosen)
            if asking is None or (is_being_fetched(asking) and not asking.spec.suspend):
                return None, Requeue.done()
            found = await self._compare(release, chosen, asking)
            # A new index is an event. A new tag that the source does not select is none.
            if chosen.is_indexed and release.spec.chart:
                return found, Requeue.done()
        except NoVersions as why:
            found = Versions(running=running, note=str(why))
        except (NotFetchedYet, ProjectsUnreadable):
            return None, Requeue.after(min(seconds or _PENDING_SECONDS, _PENDING_SECONDS))
        except (SourceError, TimeoutError) as error:
            # The message is left out: it may differ each time, and each would be a write.
            _log.debug("cannot list the versions: %s", error)
            reason = error.reason if isinstance(error, SourceError) else "Timeout"
            why_not = f"the source's versions cannot be listed ({reason})"
            found = self._last_known(release).replace(error=why_not)
        # Jitter would have it come back before a list of tags is due again.
        return found, Requeue.after(seconds, jitter=False) if seconds else Requeue.done()

    def _asking(self, release: HelmRelease, chosen: Selection) -> Fetchable | None:
        """The object whose fetch asks the origin. A HelmRepository of type oci is never fetched."""
        if chosen.is_indexed or not isinstance(chosen.source, HelmRepository):
            return chosen.source
        return self._context.store(HelmChart).get(reference_of(release).key)

    async def _compare(
        self, release: HelmRelease, chosen: Selection, asking: Fetchable
    ) -> Versions:
        named = f"{asking.kind} '{asking.key}'"
        if asking.spec.suspend:
            raise NoVersions(f"{named} is suspended")
        error = f"{named} is failing" if failure_of(asking) else ""
        try:
            async with asyncio.timeout(_LONGEST_SECONDS):
                found = await self._check.of(release, chosen)
        except NotFetchedYet:
            if not error:
                raise
            found = self._last_known(release)
        return found.replace(error=error) if error else found

    def _last_known(self, release: HelmRelease) -> Versions:
        """Only memory has the answer for a release that was up to date."""
        running, kept = outdated.running_version(release), self._context.versions.get(release.key)
        if kept and kept.running == running:
            return kept
        return outdated.recorded(release) or Versions(running=running)

    async def _check_permitted(self, release: HelmRelease) -> None:
        """Raises NoVersions for a source that the release may not use, and so may not learn of."""
        settings = self._context.settings
        restricted = settings.no_cross_namespace_refs
        if why := references.refusal(
            release, settings.feature_gates, no_cross_namespace=restricted
        ):
            raise NoVersions(why.message)
        if refusal := await origins.why_refused(self._context.projects, self._lookup, release):
            raise NoVersions(refusal)

    def _wait_for_upgrade(self, release: HelmRelease, found: Versions) -> float:
        """Saves two writes of the annotation for each upgrade within a range."""
        now = asyncio.get_running_loop().time()
        since = self._upgrade_expected.pop(release.key, now)
        is_next = found.allows_another and found.is_outdated
        if not is_next or _is_held_back(release) or now - since >= _UPGRADE_SECONDS:
            return 0
        self._upgrade_expected[release.key] = since
        return since + _UPGRADE_SECONDS - now

    async def _annotate(self, release: HelmRelease, found: Versions) -> None:
        text = outdated.annotation_for(release, found)

        def change(current: HelmRelease) -> Object:
            if current.metadata.annotations.get(outdated.ANNOTATION) == text:
                return {}
            return {"metadata": {"annotations": {outdated.ANNOTATION: text}}}

        await patch_guarded(self._context.kube, self._releases, release, change, manager=MANAGER)


def _origins_of(release: HelmRelease) -> Iterator[ObjectRef]:
    if release.spec.chart or release.spec.chart_ref:
        yield reference_of(release)
    if release.spec.chart:
        own = release.spec.chart.spec.source_ref
        yield ObjectRef(own.kind, Key(release.helm_chart_key.namespace, own.name))


def _fingerprint(release: HelmRelease) -> object:
    metadata = release.metadata
    return (
        *(metadata.generation, metadata.annotations.get(outdated.ANNOTATION)),
        *(outdated.running_version(release), _is_changing(release), _is_held_back(release)),
    )


def _source_fingerprint(source: Source) -> object:
    artifact, status = source.status.artifact, source.status
    return (
        *(source.metadata.generation, is_being_fetched(source), bool(failure_of(source))),
        artifact and (artifact.revision, artifact.digest),
        getattr(status, "last_handled_reconcile_at", ""),
        getattr(status, "observed_source_artifact_revision", ""),
    )


def _is_changing(release: HelmRelease) -> bool:
    ready = conditions.find(release.status.conditions, conditions.READY)
    return not release.spec.suspend and ready is not None and ready.status == "Unknown"


def _is_held_back(release: HelmRelease) -> bool:
    marks = (c for c in release.status.conditions if c.type in (conditions.READY, SYNCED))
    return release.spec.suspend or any(each.status == "False" for each in marks)
