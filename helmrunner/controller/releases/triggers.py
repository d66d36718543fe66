"""Which changes wake a HelmRelease."""

from helmrunner.api import meta
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.sources import HelmChart, Source
from helmrunner.controller.context import Context
from helmrunner.controller.releases import charts
from helmrunner.controller.workers import Workers
from helmrunner.release import conditions

_BY_SOURCE = "source"


class Triggers:
    def __init__(self, context: Context, workers: Workers) -> None:
        self._context = context
        self._workers = workers
        self._releases = context.store(HelmRelease)
        self._releases.index(_BY_SOURCE, lambda release: [charts.source_of(release)])
        self._releases.subscribe(self._release_changed)
        context.store(HelmChart).subscribe(self._source_changed)

    def _release_changed(self, old: HelmRelease | None, new: HelmRelease | None) -> None:
        if new is None:
            return
        if old is None:
            self._workers.enqueue(new.key, sweep=not self._context.started and _is_settled(new))
        elif _inputs(old) != _inputs(new):
            self._workers.enqueue(new.key)

    def _source_changed(self, old: Source | None, new: Source | None) -> None:
        source = new or old
        if source is None or not self._context.started or _offer(old) == _offer(new):
            return
        for key in self._releases.lookup(_BY_SOURCE, (source.kind, source.key)):
            self._workers.enqueue(key)


def _inputs(release: HelmRelease) -> object:
    metadata = release.metadata
    return metadata.generation, metadata.deletion_timestamp, release.requested_at


def _is_settled(release: HelmRelease) -> bool:
    status = release.status
    return (
        status.observed_generation == release.metadata.generation
        and release.requested_at in ("", status.last_handled_reconcile_at)
        and meta.FINALIZER in release.metadata.finalizers
        and not conditions.is_true(status.conditions, conditions.RECONCILING)
    )


def _offer(source: Source | None) -> object:
    """What of a source matters to a release."""
    if source is None:
        return None
    artifact = source.status.artifact
    why = charts.why_unusable(source)
    return why or (artifact and (artifact.revision, artifact.digest))
