"""The entry of a reconcile: the finalizer, the handling of errors, and the last status write."""

import asyncio
import contextlib
import logging

from helmrunner.api import meta, reasons
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key
from helmrunner.api.status import HelmReleaseStatus
from helmrunner.concurrency.requeue import Requeue
from helmrunner.controller.context import Context
from helmrunner.controller.releases import shard_claim
from helmrunner.controller.releases.blocked import Blocked
from helmrunner.controller.releases.deletion import reconcile_delete
from helmrunner.controller.releases.extensions import Claim
from helmrunner.controller.releases.not_found import NotFoundWatch, ObjectGone
from helmrunner.controller.releases.reconcile_release import hold_if_terminated, reconcile_release
from helmrunner.controller.releases.requests.annotations import Answer, Operation
from helmrunner.controller.releases.scope import Scope
from helmrunner.controller.releases.services import Services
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
from helmrunner.release.rollout import verification
from helmrunner.release.strategy import End
from helmrunner.sources.artifacts import Artifacts

_log = logging.getLogger(__name__)

RECONCILES_AT_ONCE = 256
"""It is high because most reconciles only wait, for the cluster or for a Helm slot."""


class ReleaseReconciler:
    def __init__(
        self, context: Context, runner: HelmRunner, clusters: Clusters, artifacts: Artifacts
    ) -> None:
        self._context = context
        self._store = context.store(HelmRelease)
        shards = shard_claim.ShardClaims(
            context,
            self.reconcile,
            enqueue=lambda key: self._workers.enqueue(key),
            forget=self._forget,
        )
        self._workers = context.workers(
            "HelmRelease", shards.reconcile, concurrency=RECONCILES_AT_ONCE
        )
        self.services = Services(context, runner, clusters, artifacts, self._workers)
        self._not_found = NotFoundWatch(context)
        self._unwritten: dict[str, HelmReleaseStatus] = {}
        """By UID, the statuses that could not be written. They may name a new revision."""
        self._store.subscribe(self._changed)
        context.actions_running = runner.context.capacity.counts

    async def reconcile(self, key: Key, claim: Claim) -> Requeue:
        stored = self._store.get(key)
        if stored is None:
            return Requeue.done()
        deleting = bool(stored.metadata.deletion_timestamp)
        if meta.FINALIZER not in stored.metadata.finalizers:
            if deleting:
                return Requeue.done()
            with contextlib.suppress(errors.NotFound):
                await status.add_finalizer(self._context.kube, self._store, stored)
            return Requeue.now()

        async def may_start_action() -> None:
            self._workers.note_action(key)
            await claim.acquire()

        scope = Scope(self.services, may_start_action, written=stored, staged=stored)
        release = feature_gates.with_defaults(stored, self._context.settings.feature_gates)
        if unwritten := self._unwritten.pop(stored.metadata.uid, None):
            release = release.replace(status=unwritten)
        release = scope.stage(transitions.renumbered(release))
        operation = Operation(self._context, stored)
        operation.emit_event()
        try:
            async with self._not_found.watching(stored):
                (release, requeue), observed = await self._catch_errors(scope, operation, release)
        except ObjectGone:
            _log.info("the HelmRelease has gone, so its reconcile was cancelled")
            self._forget(stored)
            return Requeue.done()
        except (shard_claim.Moved, workers.Stopping):
            # Every request stays open, for the other shard or the next controller.
            await self._write(scope, _with_force_unhandled(scope.staged, stored.status))
            return Requeue.backoff()
        if deleting and observed and requeue == Requeue.done():
            await status.remove_finalizer(self._context.kube, self._store, stored)
        else:
            await self._write(scope, _as_handled(release, observed=observed))
            with contextlib.suppress(errors.NotFound):
                await operation.write_answer(release)
            if operation.may_leave_local_chart():
                await self.services.local_chart_cleanup.run(stored)
        return requeue

    async def _reconcile(self, scope: Scope, operation: Operation, release: HelmRelease) -> End:
        release = scope.stage(await hold_if_terminated(scope, operation, release))
        if release.spec.suspend:
            self.services.forget(release.key)
            message = "the HelmRelease is suspended, and nothing is running"
            stopped = operation.asks_for("terminate") is not None
            operation.answer = operation.answer or Answer(stopped, message)
            return End(release, Requeue.done())
        annotations.check(release)
        if annotations.folder(release) is not None:
            release = scope.stage(from_folder.with_defaults(release))
        if release.metadata.deletion_timestamp:
            operation.answer = Answer(False, "the HelmRelease is being deleted")
            return await reconcile_delete(scope, release)
        return await reconcile_release(scope, operation, release)

    async def _catch_errors(
        self, scope: Scope, operation: Operation, release: HelmRelease
    ) -> tuple[End, bool]:
        """Adds any error to the staged status. Also returns whether the generation is observed."""
        try:
            end = await self._reconcile(scope, operation, release)
            return end, end.requeue.kind in ("after", "done")
        except Blocked as error:
            blocked = error
        except annotations.InvalidAnnotation as error:
            blocked = Blocked("InvalidAnnotation", str(error), until="change")
        except AccessError as error:
            blocked = Blocked("RESTClientError", str(error))
            if error.unsupported:
                blocked = Blocked("Unsupported", str(error), until="change")
        except (errors.KubeError, StorageError) as error:
            transient = isinstance(error, errors.KubeError) and error.transient
            if transient and not release.spec.kube_config:
                _log.warning("will try again: %s", error)
                operation.leave_open()
                return _after_transient_error(scope.staged, error), False
            blocked = Blocked(reasons.STATE_ERROR, f"Could not determine release state: {error}")
        except (shard_claim.Moved, workers.Stopping):
            raise
        except Exception as error:
            _log.error("Reconciler error", exc_info=error)
            message = await self._describe(scope.staged, error)
            blocked = Blocked(reasons.RECONCILE_ERROR, message)
        return self._report(scope, blocked)

    async def _describe(self, release: HelmRelease, error: BaseException) -> str:
        """Masks an unexpected error, which may quote the values. Without them, it has no text."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        kind = f"the reconcile failed with {type(error).__name__}"
        if isinstance(error, OSError) and error.errno:
            return f"{kind}: {error}"
        try:
            values, _ = await self.services.values.load(release)
        except Exception:
            return f"{kind}; the controller's log has the details"
        cause = await asyncio.to_thread(Masker.of(release, values).message, logs.describe(error))
        return f"{kind}: {cause}" if cause else kind

    def _report(self, scope: Scope, blocked: Blocked) -> tuple[End, bool]:
        release = transitions.not_ready(scope.staged, blocked.reason, str(blocked))
        if release.status.conditions != scope.staged.status.conditions:
            scope.emit_event(blocked.reason, str(blocked), warning=not blocked.is_routine)
        if blocked.until == "change" and not release.metadata.deletion_timestamp:
            stalled = transitions.conditions_of(release).stalled(blocked.reason, str(blocked))
            interval = durations.parse(release.spec.interval) if blocked.recheck else None
            requeue = Requeue.after(interval) if interval else Requeue.done()
            return End(transitions.with_conditions(release, stalled), requeue), True
        requeue = Requeue.backoff()
        if blocked.until == "event":
            requeue = Requeue.after(self._context.settings.requeue_dependency)
        return End(transitions.retrying(release), requeue), False

    async def _write(self, scope: Scope, release: HelmRelease) -> None:
        try:
            await scope.write_status(release)
        except errors.NotFound:
            pass
        except errors.KubeError:
            self._unwritten[release.metadata.uid] = release.status
            raise

    def _forget(self, release: HelmRelease) -> None:
        self.services.forget(release.key)
        self._unwritten.pop(release.metadata.uid, None)

    def _changed(self, old: HelmRelease | None, new: HelmRelease | None) -> None:
        if old and new is None:
            self._forget(old)
        elif new and old is None:
            if self._context.started or not _is_settled(new):
                self._workers.enqueue(new.key)
            else:
                self._workers.enqueue_periodic(new.key)
        elif new and old and _triggers(old) != _triggers(new):
            self._workers.enqueue(new.key)
            self.services.running_actions.reconsider(new.key)


def _as_handled(release: HelmRelease, *, observed: bool) -> HelmRelease:
    if release.requested_at:
        release = transitions.changed(release, last_handled_reconcile_at=release.requested_at)
    if observed:
        release = transitions.changed(release, observed_generation=release.metadata.generation)
    return release


def _after_transient_error(release: HelmRelease, error: Exception) -> End:
    """The error says nothing about the release, so it only replaces a "Running" message."""
    if health_conditions.is_action_running(release):
        release = transitions.not_ready(release, state.API_SERVER_UNAVAILABLE, str(error))
        release = transitions.retrying(release)
    return End(release, Requeue.backoff())


def _with_force_unhandled(release: HelmRelease, before: HelmReleaseStatus) -> HelmRelease:
    """Takes `forceAt` back as unhandled, if the reconcile stopped before it upgraded."""
    old, new = history.latest(before.history), history.latest(release.status.history)
    if old and new and old.version == new.version:
        return transitions.changed(release, last_handled_force_at=before.last_handled_force_at)
    return release


def _triggers(release: HelmRelease) -> object:
    """The parts of the object whose change starts a reconcile."""
    metadata = release.metadata
    ours = annotations.triggers(release)
    failed = verification.has_failed(release)
    return metadata.generation, metadata.deletion_timestamp, release.requested_at, ours, failed


def _is_settled(release: HelmRelease) -> bool:
    status = release.status
    return (
        status.observed_generation == release.metadata.generation
        and release.requested_at in ("", status.last_handled_reconcile_at)
        and meta.FINALIZER in release.metadata.finalizers
        and not verification.has_failed(release)
        and not conditions.is_true(status.conditions, conditions.RECONCILING)
    )
