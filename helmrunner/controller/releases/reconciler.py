"""One pass over one HelmRelease, from its finalizer to its status."""

import asyncio
import contextlib
import logging

from helmrunner.api import meta
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key
from helmrunner.api.status import HelmReleaseStatus
from helmrunner.concurrency.requeue import Requeue
from helmrunner.controller.context import Context
from helmrunner.controller.releases import deletion, shard_claim
from helmrunner.controller.releases.blocked import Blocked
from helmrunner.controller.releases.not_found import NotFoundWatch, ObjectGone
from helmrunner.controller.releases.reconcile_release import Releasing
from helmrunner.controller.releases.requests.annotations import Operation
from helmrunner.controller.releases.services import Services
from helmrunner.controller.releases.status_writer import StatusWriter
from helmrunner.controller.runtime import logs, status, workers
from helmrunner.formats import durations
from helmrunner.helm.clusters import AccessError, Clusters
from helmrunner.helm.errors import StorageError
from helmrunner.helm.runner import HelmRunner
from helmrunner.kube import errors
from helmrunner.masking.masker import Masker
from helmrunner.release import annotations, conditions, feature_gates, history, state, transitions
from helmrunner.release.chart import from_folder
from helmrunner.release.health import conditions as health_conditions
from helmrunner.sources.artifacts import Artifacts

_log = logging.getLogger(__name__)

RECONCILES_AT_ONCE = 256
"""Most of them wait, for the cluster or for their turn at Helm."""


class ReleaseReconciler:
    def __init__(
        self, context: Context, runner: HelmRunner, clusters: Clusters, artifacts: Artifacts
    ) -> None:
        self._context = context
        self._store = context.store(HelmRelease)
        turns = shard_claim.ShardClaims(
            context,
            self.reconcile,
            wake=lambda key: self._workers.enqueue(key),
            forget=self._forget,
        )
        self._workers = context.workers(
            "HelmRelease", turns.reconcile, concurrency=RECONCILES_AT_ONCE
        )
        self._services = Services(context, runner, clusters, artifacts, self._workers.enqueue)
        self._vanishing = NotFoundWatch(context)
        self._unsaved: dict[str, HelmReleaseStatus] = {}
        self._store.subscribe(self._changed)
        context.actions_running = runner.context.capacity.counts
        self.enforcement = self._services.enforcement
        self.values = self._services.values

    async def reconcile(self, key: Key) -> Requeue:
        release = self._store.get(key)
        if release is None:
            return Requeue.done()
        deleting = bool(release.metadata.deletion_timestamp)
        if meta.FINALIZER not in release.metadata.finalizers:
            if deleting:
                return Requeue.done()
            with contextlib.suppress(errors.NotFound):
                await status.add_finalizer(self._context.kube, self._store, release)
            return Requeue.now()
        progress = StatusWriter(self._context, release)
        progress.release = feature_gates.with_defaults(
            release, self._context.settings.feature_gates
        )
        # A status that could not be written still knows of a revision that was made.
        if unsaved := self._unsaved.pop(release.metadata.uid, None):
            progress.release = progress.release.replace(status=unsaved)
        progress.release = transitions.renumbered(progress.release)
        operation = Operation(self._context, progress, release)
        operation.announce()
        try:
            async with self._vanishing.watching(release):
                next_, observed = await self._run(progress, operation)
        except ObjectGone:
            _log.info("the HelmRelease has gone, so its reconcile was cancelled")
            self._forget(release)
            return Requeue.done()
        except (shard_claim.Moved, workers.Stopping):
            # Every request stays open, for the other shard or the next controller.
            progress.release = _with_force_unspent(progress.release, release.status)
            await self._save(progress)
            return Requeue.backoff()
        if deleting and observed and next_ == Requeue.done():
            await status.remove_finalizer(self._context.kube, self._store, release)
        else:
            await self._finish(progress, observed=observed)
            with contextlib.suppress(errors.NotFound):
                await operation.answer()
        return next_

    async def _run(self, progress: StatusWriter, operation: Operation) -> tuple[Requeue, bool]:
        """Returns when to come back, and whether this generation has been dealt with."""
        release = progress.release
        try:
            await Releasing(progress, self._services, operation).hold_if_terminated()
            if release.spec.suspend:
                self._services.forget(release.key)
                said = "the HelmRelease is suspended, and nothing is running"
                stopped = operation.asks_for("terminate") is not None
                operation.verdict = operation.verdict or (stopped, said)
                return Requeue.done(), True
            annotations.check(release)
            if annotations.folder(release) is not None:
                progress.release = from_folder.with_defaults(progress.release)
            if release.metadata.deletion_timestamp:
                operation.verdict = False, "the HelmRelease is being deleted"
                next_ = await deletion.finalize(progress, self._services)
            else:
                next_ = await Releasing(progress, self._services, operation).run()
            return next_, next_.kind in ("after", "done")
        except Blocked as error:
            blocked = error
        except annotations.InvalidAnnotation as error:
            blocked = Blocked("InvalidAnnotation", str(error), until="change")
        except AccessError as error:
            blocked = Blocked("RESTClientError", str(error))
            if error.unsupported:
                blocked = Blocked("Unsupported", str(error), until="change")
        except (errors.KubeError, StorageError) as error:
            if _is_passing(error) and not release.spec.kube_config:
                # It says nothing about the release, and could hardly be written to the status.
                _log.warning("will try again: %s", error)
                operation.request = None  # It stays open.
                if health_conditions.is_action_running(progress.release):
                    progress.not_ready(state.API_SERVER_UNAVAILABLE, str(error))
                    progress.release = transitions.retrying(progress.release)
                return Requeue.backoff(), False
            blocked = Blocked("StateError", f"Could not determine release state: {error}")
        except (shard_claim.Moved, workers.Stopping):
            raise
        except Exception as error:
            _log.error("Reconciler error", exc_info=error)
            blocked = Blocked("ReconcileError", await self._describe(progress.release, error))
        return self._report(progress, blocked)

    async def _describe(self, release: HelmRelease, error: BaseException) -> str:
        """An error that nothing expected may quote anything, so its text needs the values."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        kind = f"the reconcile failed with {type(error).__name__}"
        if isinstance(error, OSError) and error.errno:
            return f"{kind}: {error}"
        try:
            values, _ = await self._services.values.load(release)
        except Exception:
            return f"{kind}; the controller's log has the details"
        cause = await asyncio.to_thread(Masker.of(release, values).message, logs.describe(error))
        return f"{kind}: {cause}" if cause else kind

    def _report(self, progress: StatusWriter, blocked: Blocked) -> tuple[Requeue, bool]:
        before = progress.release.status.conditions
        progress.not_ready(blocked.reason, str(blocked))
        if progress.release.status.conditions != before:
            progress.event(blocked.reason, str(blocked), warning=not blocked.is_routine)
        if blocked.until == "change" and not progress.release.metadata.deletion_timestamp:
            now = transitions.conditions_of(progress.release).stalled(blocked.reason, str(blocked))
            progress.release = transitions.with_conditions(progress.release, now)
            interval = durations.parse(progress.release.spec.interval) if blocked.recheck else None
            return Requeue.after(interval) if interval else Requeue.done(), True
        progress.release = transitions.retrying(progress.release)
        if blocked.until == "event":
            return Requeue.after(self._context.settings.requeue_dependency), False
        return Requeue.backoff(), False

    async def _finish(self, progress: StatusWriter, *, observed: bool) -> None:
        release = progress.release
        changes: dict[str, object] = {}
        if release.requested_at:
            changes["last_handled_reconcile_at"] = release.requested_at
        if observed:
            changes["observed_generation"] = release.metadata.generation
        progress.release = transitions.changed(release, **changes)
        await self._save(progress)

    async def _save(self, progress: StatusWriter) -> None:
        try:
            await progress.save()
        except errors.NotFound:
            pass
        except errors.KubeError:
            self._unsaved[progress.release.metadata.uid] = progress.release.status
            raise

    def _forget(self, release: HelmRelease) -> None:
        self._services.forget(release.key)
        self._unsaved.pop(release.metadata.uid, None)

    def _changed(self, old: HelmRelease | None, new: HelmRelease | None) -> None:
        if old and new is None:
            self._forget(old)
        elif new and old is None:
            self._workers.enqueue(new.key, sweep=not self._context.started and _is_settled(new))
        elif new and old and _triggers(old) != _triggers(new):
            self._workers.enqueue(new.key)
            self._services.interruptions.reconsider(new.key)


def _with_force_unspent(release: HelmRelease, before: HelmReleaseStatus) -> HelmRelease:
    """A pass notes `forceAt` as handled before it upgrades, and this one may not have."""
    old, new = history.latest(before.history), history.latest(release.status.history)
    if old and new and old.version == new.version:
        return transitions.changed(release, last_handled_force_at=before.last_handled_force_at)
    return release


def _is_passing(error: Exception) -> bool:
    return isinstance(error, errors.KubeError) and error.transient


def _triggers(release: HelmRelease) -> object:
    metadata = release.metadata
    ours = annotations.triggers(release)
    return metadata.generation, metadata.deletion_timestamp, release.requested_at, ours


def _is_settled(release: HelmRelease) -> bool:
    status = release.status
    return (
        status.observed_generation == release.metadata.generation
        and release.requested_at in ("", status.last_handled_reconcile_at)
        and meta.FINALIZER in release.metadata.finalizers
        and not conditions.is_true(status.conditions, conditions.RECONCILING)
    )
