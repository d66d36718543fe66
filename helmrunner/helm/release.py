"""The actions on one Helm release."""

import asyncio
import contextlib
import copy
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any

from helmrunner.api.actions import Action
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Object
from helmrunner.helm.actions import arguments, prechecks, preparation, removed_apis
from helmrunner.helm.actions.attempt import Attempt
from helmrunner.helm.actions.uninstall import Uninstall
from helmrunner.helm.chart import Chart, ChartError
from helmrunner.helm.chart.values_schema import Argument
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.context import RunnerContext
from helmrunner.helm.errors import ActionAborted, ActionError, StorageError, Terminated
from helmrunner.helm.gateway.channel import Channel, ChannelOptions
from helmrunner.helm.gateway.wait.state import Wait
from helmrunner.helm.objects.pruning import Pruner
from helmrunner.helm.options import ReleaseOptions
from helmrunner.helm.outcome import Notice, Outcome
from helmrunner.helm.storage import Storage, history_limit, revisions
from helmrunner.helm.wait import criteria
from helmrunner.helm.wait.diagnosis import Diagnoser
from helmrunner.kube import errors
from helmrunner.release import annotations, record
from helmrunner.release.health import Health
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.record import Record
from helmrunner.release.target import Target
from helmrunner.release.values import Values

PREPARATION_SECONDS = 180
"""For CRDs, rendering and post-rendering together."""

_RECREATE_IGNORED = Notice(
    "DeprecatedField", "spec.rollback.recreate has no effect: Helm 4 no longer restarts Pods"
)
_FORCE_IGNORED = Notice(
    "ForceIgnored", "force has no effect under server-side apply", warning=False, ignored_field=True
)


@dataclass
class _Running:
    termination: str | None = None
    deadline: asyncio.Timeout | None = None
    interruptible: Wait | None = None
    attempt: Attempt | None = None
    pruner: Pruner | None = None
    uninstall: Uninstall | None = None


class Release:
    """A Helm release, while its mutex is held. Each action raises `ActionError` if it fails."""

    def __init__(
        self,
        facilities: RunnerContext,
        cluster: Cluster,
        helm_release: HelmRelease,
        target: Target,
        options: ReleaseOptions | None = None,
    ) -> None:
        self._context = facilities
        self.cluster = cluster
        self._object = helm_release
        self.target = target
        self.storage = Storage(cluster.kube, target.storage_namespace, target.name)
        self.options = options or ReleaseOptions()
        self._now = _Running()

    def with_options(self, options: ReleaseOptions) -> "Release":
        """Another handle on this release, for options that are only known under the mutex."""
        other = copy.copy(self)
        other.options = options
        return other

    def end_wait(self, cause: str) -> None:
        """Fails the running install or upgrade as soon as it is only waiting for health.

        A hook is left to finish, and an action whose objects are healthy already succeeds.
        """
        if self._now.interruptible:
            self._now.interruptible.interrupt(cause)

    def terminate(self, cause: str) -> None:
        """Fails the running action at once, hook or not, and any that would follow it."""
        self._now.termination = cause
        if self._now.deadline and not self._now.deadline.expired():
            self._now.deadline.reschedule(0)

    def awaited(self) -> dict[ObjectId, Health]:
        """The objects and hooks that the running action is waiting for."""
        return self._now.attempt.awaited() if self._now.attempt else {}

    async def explain_delay(self) -> str:
        """What the running action is waiting for and why, masked. Empty if there is nothing."""
        return await self._now.attempt.explain_delay() if self._now.attempt else ""

    async def observe(self) -> Record | None:
        """The newest record, whatever its status."""
        last = await self.storage.last()
        if self._now.attempt:
            self._now.attempt.opening.channel.records.newest_record = (
                last.resource_version if last else "0"
            )
        return last

    async def install(self, chart: Chart, values: Values | dict[str, Any] | None = None) -> Outcome:
        options = self._object.spec.install

        async def steps(attempt: Attempt, pruner: Pruner) -> None:
            policy = arguments.install_crd_policy(self._object)
            await preparation.find_crds(attempt, chart, policy)
            server_side = arguments.installs_server_side(self._object)
            await preparation.check(attempt, chart, policy, server_side=server_side)
            if options.create_namespace and self._object.spec.target_namespace:
                await preparation.create_namespace(attempt)
            await preparation.apply_crds(
                attempt, policy, server_side=server_side, wait=not options.disable_wait
            )
            command: list[Argument] = ["install", self.target.name, chart]
            last = await self.observe()
            await _follow(attempt, pruner, "install", last)
            await self._render(attempt, [*command, *arguments.install(self._object, last)])

        lenient = options.disable_openapi_validation
        return await self._perform("install", steps, _as_values(values), lenient=lenient)

    async def upgrade(self, chart: Chart, values: Values | dict[str, Any] | None = None) -> Outcome:
        options = self._object.spec.upgrade

        async def steps(attempt: Attempt, pruner: Pruner) -> None:
            last = await self.observe()
            prechecks.check_namespace(self.target, last)
            await _follow(attempt, pruner, "upgrade", last)
            policy = options.crds or self._context.default_upgrade_crds
            server_side = arguments.is_server_side(options.server_side_apply, last)
            async with preparation.finding_crds(attempt, chart, policy, warn=options.crds is None):
                await preparation.check(attempt, chart, policy, server_side=server_side)
                await preparation.apply_crds(
                    attempt, policy, server_side=server_side, wait=not options.disable_wait
                )
                if options.force and server_side:
                    attempt.notices.append(_FORCE_IGNORED)
                command: list[Argument] = ["upgrade", self.target.name, chart]
                command += arguments.upgrade(self._object, last)
                await removed_apis.retry_after_api_mapping(
                    attempt, lambda: self._render(attempt, command)
                )

        lenient = options.disable_openapi_validation
        return await self._perform("upgrade", steps, _as_values(values), lenient=lenient)

    async def test(self, values: Values | None = None) -> Outcome:
        """Runs the newest revision's tests. Here and below, `values` only says what to mask."""

        async def steps(attempt: Attempt, _: Pruner) -> None:
            last = await self.observe()
            if last and self._object.spec.test.filters:
                # While Helm runs the chosen tests, it stores the record without its other hooks.
                attempt.opening.channel.records.defers_update = lambda update: (
                    len(update.hooks) < len(attempt.edited.get(last.version, last).hooks)
                )
            command = ["test", self.target.name, *arguments.test(self._object)]
            await removed_apis.retry_after_api_mapping(attempt, lambda: attempt.run_helm(command))

        return await self._perform("test", steps, values or Values())

    async def rollback(self, version: int, values: Values | None = None) -> Outcome:
        async def steps(attempt: Attempt, pruner: Pruner) -> None:
            if self._object.spec.rollback.recreate:
                attempt.notices.append(_RECREATE_IGNORED)
            target = await self.storage.get(version)
            if target is None:
                raise ActionAborted(f"the release has no revision {version}")
            flags = arguments.rollback(self._object, target)
            if self._object.spec.rollback.force and "--force-replace" not in flags:
                attempt.notices.append(_FORCE_IGNORED)
            await removed_apis.before_rollback(attempt, version)
            await _follow(attempt, pruner, "rollback", await self.observe())
            await attempt.run_helm(["rollback", self.target.name, str(version), *flags])

        return await self._perform("rollback", steps, values or Values())

    async def uninstall(self, values: Values | None = None) -> Outcome:
        """Succeeds without a record when there is nothing left to uninstall."""
        options = self._object.spec.uninstall
        uninstalled: list[Record] = []

        async def steps(attempt: Attempt, pruner: Pruner) -> None:
            last = await self.observe()
            if last is None or (last.status == record.UNINSTALLED and options.keep_history):
                return
            prechecks.check_namespace(self.target, last)
            self._now.uninstall = Uninstall(attempt, pruner, last)
            uninstalled.append(await self._now.uninstall.run())

        outcome = await self._perform("uninstall", steps, values or Values())
        return replace(outcome, records=tuple(uninstalled))

    async def unlock(self, pending: Record) -> Record:
        """Marks a `pending-*` record as failed, so that Helm will act on the release again."""
        description = f"Release unlocked from stale '{pending.status}' state"
        return await self.storage.mark_failed(pending, description)

    async def _perform(
        self,
        action: Action,
        steps: Callable[[Attempt, Pruner], Awaitable[None]],
        values: Values,
        *,
        lenient: bool = False,
    ) -> Outcome:
        rules = ChannelOptions(
            namespace=self.target.namespace,
            storage_namespace=self.target.storage_namespace,
            labels=self._object.origin_labels,
            strict_validation=not lenient,
            should_keep=self._spare,
            recreate=annotations.recreates(self._object),
            project_rules=self.options.admit,
            manifest_cache=self.storage.parsed,
        )
        async with (
            self._waiting(action) as wait,
            self._context.capacity.slot(self.options.may_start_action) as slot,
            self._context.gateway.open(self.cluster, rules, wait) as opening,
        ):
            slot.move_to_waiting_when(lambda: self._waiting_since(opening.channel))
            attempt = self._now.attempt = Attempt(
                action=action,
                programs=self._context.programs,
                cluster=self.cluster,
                helm_release=self._object,
                namespace=self.target.namespace,
                store=self.storage,
                opening=opening,
                values=values,
                inquiry=Diagnoser(self.options.examine),
            )
            attempt.notices += criteria.notices(self._object, action)
            pruner = self._now.pruner = Pruner(attempt, self.options.why_keep)
            try:
                async with history_limit.enforced(attempt, pruner), self._limited(opening.channel):
                    with opening.channel.records.raising_success_veto():
                        await steps(attempt, pruner)
                    await criteria.verify(attempt, pruner.clean_up)
            except (ActionAborted, ChartError, StorageError, errors.KubeError) as error:
                try:
                    return await attempt.conclude(error)
                except ActionError as failure:
                    failure.violations = tuple(opening.channel.project_check.violations)
                    raise
            except asyncio.CancelledError:
                with contextlib.suppress(ActionError):
                    await attempt.conclude(ActionAborted("the action was cancelled"))
                raise
            return await attempt.conclude(None)

    async def _spare(self, live: Object) -> bool:
        return await self._now.pruner.spares(live) if self._now.pruner else True

    def _waiting_since(self, channel: Channel) -> float | None:
        """A repeated uninstall waits without having run Helm."""
        own = self._now.uninstall.waiting_since if self._now.uninstall else None
        return own or channel.waiting_since()

    async def _render(self, attempt: Attempt, command: list[Argument]) -> None:
        prechecks.check_values(attempt.values)
        dns = ["--enable-dns"] if self._context.allow_dns_lookups else []
        label = arguments.source_revision(self.options.source_revision, pinned=self.options.pinned)
        await attempt.run_rendering_helm([*command, *dns, label])

    @contextlib.asynccontextmanager
    async def _waiting(self, action: Action) -> AsyncIterator[Wait]:
        wait = await criteria.begin(self._object, action, self.storage.parsed.objects)
        self._now.interruptible = wait if action in ("install", "upgrade") else None
        try:
            yield wait
        finally:
            self._now.interruptible = self._now.attempt = self._now.pruner = self._now.uninstall = (
                None
            )

    @contextlib.asynccontextmanager
    async def _limited(self, channel: Channel) -> AsyncIterator[None]:
        """Helm's own timeout covers only its waits, so a runaway template would run forever."""

        def expire() -> None:
            if not channel.has_written and not deadline.expired():
                deadline.reschedule(0)

        if self._now.termination:
            raise Terminated(self._now.termination)
        timer = asyncio.get_running_loop().call_later(PREPARATION_SECONDS, expire)
        try:
            async with asyncio.timeout(None) as deadline:
                self._now.deadline = deadline
                yield
        except TimeoutError:
            if self._now.termination:
                raise Terminated(self._now.termination) from None
            raise ActionAborted(
                f"Helm had not finished rendering after {PREPARATION_SECONDS}s"
            ) from None
        finally:
            self._now.deadline = None
            timer.cancel()


def _as_values(values: Values | dict[str, Any] | None) -> Values:
    return values if isinstance(values, Values) else Values(values or {})


async def _follow(
    attempt: Attempt, pruner: Pruner, action: revisions.Action, last: Record | None
) -> None:
    """Makes the coming revision take over from every one since the last good one."""
    channel = attempt.opening.channel
    channel.manifests.earlier = await pruner.begin(action, last)
    channel.records.before_success = pruner.before_success
    channel.records.defers_deletions = last is not None and last.status != record.DEPLOYED
