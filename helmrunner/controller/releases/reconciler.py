"""One pass over one HelmRelease, from its finalizer to its status."""

import asyncio
import contextlib
import logging

from helmrunner.api import meta
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key
from helmrunner.api.status import HelmReleaseStatus
from helmrunner.controller import status
from helmrunner.controller.context import Context
from helmrunner.controller.releases import removal
from helmrunner.controller.releases.blocked import Blocked
from helmrunner.controller.releases.chart_template import ChartTemplates
from helmrunner.controller.releases.charts import Charts
from helmrunner.controller.releases.convergence import Convergence
from helmrunner.controller.releases.observer import Observer
from helmrunner.controller.releases.progress import Progress
from helmrunner.controller.releases.triggers import Triggers
from helmrunner.controller.workers import Next
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.errors import StorageError
from helmrunner.helm.runner import HelmRunner
from helmrunner.kube import errors
from helmrunner.release import digests, target, transitions
from helmrunner.release.state import Desired
from helmrunner.release.values import Values
from helmrunner.sources.artifacts import Artifacts

_log = logging.getLogger(__name__)

PASSES_AT_ONCE = 256
"""Most of them wait, for the cluster or for their turn at Helm."""


class ReleaseReconciler:
    def __init__(self, context: Context, runner: HelmRunner, artifacts: Artifacts) -> None:
        self._context = context
        self._runner = runner
        self._cluster = Cluster(context.kube)
        self._store = context.store(HelmRelease)
        self._templates = ChartTemplates(context)
        self._charts = Charts(context, artifacts)
        self._observer = Observer()
        self._unsaved: dict[str, HelmReleaseStatus] = {}
        self._store.subscribe(self._forget)
        Triggers(
            context, context.workers("HelmRelease", self.reconcile, concurrency=PASSES_AT_ONCE)
        )

    async def reconcile(self, key: Key) -> Next:
        release = self._store.get(key)
        if release is None:
            return Next.done()
        deleting = bool(release.metadata.deletion_timestamp)
        if meta.FINALIZER not in release.metadata.finalizers:
            if deleting:
                return Next.done()
            with contextlib.suppress(errors.NotFound):
                await status.add_finalizer(self._context.kube, self._store, release)
            return Next.now()
        # A status that could not be written still knows of a revision that was made.
        progress = Progress(self._context, release)
        if unsaved := self._unsaved.pop(release.metadata.uid, None):
            progress.release = release.replace(status=unsaved)
        next_, observed = await self._run(progress)
        if deleting and observed and next_ == Next.done():
            await status.remove_finalizer(self._context.kube, self._store, release)
            return next_
        await self._finish(progress, observed=observed)
        return next_

    async def _run(self, progress: Progress) -> tuple[Next, bool]:
        """Returns when to come back, and whether this generation has been dealt with."""
        try:
            try:
                if progress.release.spec.suspend:
                    return Next.done(), True
                deleting = progress.release.metadata.deletion_timestamp
                next_ = await (self._delete(progress) if deleting else self._release(progress))
                return next_, next_.kind in ("after", "done")
            except (errors.KubeError, StorageError) as error:
                if isinstance(error, errors.KubeError) and error.transient:
                    # It says nothing about the release, and may not be storable anyway.
                    _log.warning("will try again: %s", error)
                    return Next.backoff(), False
                raise Blocked("StateError", f"Could not determine release state: {error}") from None
        except Blocked as blocked:
            return self._report(progress, blocked)

    async def _release(self, progress: Progress) -> Next:
        await self._templates.sync(progress)
        chart = await self._charts.resolve(progress.release)
        values, values_digest = await self._values(progress.release)
        if change := target.change_of(progress.release, chart.name):
            _log.info("the %s has changed, so the current release is uninstalled", change)
            if not await removal.remove(progress, self._runner, self._cluster, values):
                return Next.backoff()
        release = progress.release
        desired = Desired(
            chart.name, chart.version, values_digest, chart.app_version, chart.oci_digest
        )
        forced = transitions.is_requested(
            release, meta.FORCE_AT, release.status.last_handled_force_at
        )
        progress.release = transitions.attempting(release, desired)
        async with self._runner.hold(self._cluster, release) as helm:
            convergence = Convergence(
                progress,
                helm,
                observer=self._observer,
                charts=self._charts,
                chart=chart,
                values=values,
                desired=desired,
            )
            return await convergence.run(forced=forced)

    async def _values(self, release: HelmRelease) -> tuple[Values, str]:
        try:
            values = Values(release.spec.inline_values)
        except ValueError as error:
            raise Blocked("ValuesError", str(error), until="change") from None
        return values, await asyncio.to_thread(digests.values_digest, values.data)

    async def _delete(self, progress: Progress) -> Next:
        if not await removal.remove(progress, self._runner, self._cluster, Values()):
            return Next.backoff()
        await self._templates.remove(progress)
        return Next.done()

    def _report(self, progress: Progress, blocked: Blocked) -> tuple[Next, bool]:
        before = progress.release.status.conditions
        progress.not_ready(blocked.reason, str(blocked))
        if progress.release.status.conditions != before:
            progress.event(blocked.reason, str(blocked), warning=blocked.until != "event")
        if blocked.until == "change" and not progress.release.metadata.deletion_timestamp:
            now = transitions.conditions_of(progress.release).stalled(blocked.reason, str(blocked))
            progress.release = transitions.with_conditions(progress.release, now)
            return Next.done(), True
        progress.release = transitions.retrying(progress.release)
        if blocked.until == "event":
            return Next.after(self._context.settings.requeue_dependency), False
        return Next.backoff(), False

    async def _finish(self, progress: Progress, *, observed: bool) -> None:
        release = progress.release
        status = release.status
        progress.release = transitions.changed(
            release,
            last_handled_reconcile_at=release.requested_at or status.last_handled_reconcile_at,
            observed_generation=release.metadata.generation
            if observed
            else status.observed_generation,
        )
        try:
            await progress.save()
        except errors.NotFound:
            pass
        except errors.KubeError:
            self._unsaved[release.metadata.uid] = progress.release.status
            raise

    def _forget(self, old: HelmRelease | None, new: HelmRelease | None) -> None:
        if old and new is None:
            self._observer.forget(old.key)
            self._unsaved.pop(old.metadata.uid, None)
