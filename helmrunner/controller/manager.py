"""Starts the controller's parts in order, and stops them without losing work."""

import asyncio
import contextlib
import functools
import logging
import signal
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

from helmrunner.concurrency import garbage
from helmrunner.concurrency.tasks import background, first_to_finish
from helmrunner.controller import releases, sources
from helmrunner.controller.context import Context
from helmrunner.controller.errors import LeadershipLost, ResourceVersionRegressed
from helmrunner.controller.outdated.tracker import VersionTracker
from helmrunner.controller.runtime import memory, probes, startup
from helmrunner.controller.runtime.leadership import Leadership
from helmrunner.controller.runtime.probe_state import ProbeState
from helmrunner.controller.runtime.watches import Watcher
from helmrunner.controller.settings import Settings
from helmrunner.controller.sources import mode, readers
from helmrunner.kube import notifications
from helmrunner.kube.client import FIELD_MANAGER, KubeClient
from helmrunner.kube.config import ClusterConfig
from helmrunner.kube.events import EventRecorder
from helmrunner.kube.write_fence import Fence

_log = logging.getLogger(__name__)

T = TypeVar("T")


async def run(settings: Settings, config: ClusterConfig) -> None:
    """Runs the controller until SIGTERM or SIGINT. A second signal ends running actions at once."""
    manager = Manager(settings, config, _set_up_reconcilers)
    loop = asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, manager.stop)

    def runs_no_action() -> bool:
        context = manager.probe_state.context
        return context is None or not any(context.actions_running.values())

    with garbage.short_pauses(runs_no_action):
        await manager.run()


async def _set_up_reconcilers(context: Context) -> None:
    artifacts = await sources.setup(context)
    await releases.setup(context, artifacts)
    VersionTracker(context, artifacts).subscribe()


@dataclass(eq=False, repr=False)
class Manager:
    settings: Settings
    config: ClusterConfig
    set_up: Callable[[Context], Awaitable[None]]

    def __post_init__(self) -> None:
        self.probe_state = ProbeState(self.settings)
        self._stopping = asyncio.Event()
        self._cancelling = asyncio.Event()

    def stop(self) -> None:
        """Lets running actions finish. Called again, it cancels them."""
        if self._stopping.is_set():
            self._stop_at_once()
        else:
            self._stopping.set()
            self.probe_state.stopping(within=self.settings.graceful_shutdown_timeout)

    def why_not_ready(self) -> str | None:
        return self.probe_state.why_not_ready()

    async def run(self) -> None:
        """Raises `StartError`, `LeadershipLost` or `ResourceVersionRegressed`."""
        settings, state = self.settings, self.probe_state
        async with contextlib.AsyncExitStack() as stack:
            await self._listen(stack)
            await stack.enter_async_context(background(memory.keep_trimming()))
            kube = await stack.enter_async_context(KubeClient(self.config))
            leadership = state.leadership = Leadership(kube, settings)
            choose = functools.partial(
                mode.choose, kube, settings.sources, namespace=settings.runtime_namespace
            )
            if choice := await self._start_step(kube, choose):
                _log.info("%s", choice)
                stack.push_async_callback(leadership.release)
                await self._start_step(kube, leadership.acquire)
                if not self._stopping.is_set():
                    await self._lead(leadership, external_sources=choice.external)
        _log.info("stopped")

    async def _warn_of_readers(self, kube: KubeClient) -> None:
        for warning in await readers.warnings(kube, self.settings):
            _log.warning("%s", warning)

    def _stop_at_once(self) -> None:
        self._stopping.set()
        self._cancelling.set()
        self.probe_state.stopping(within=0)

    async def _listen(self, stack: contextlib.AsyncExitStack) -> None:
        settings, state = self.settings, self.probe_state
        checks = {"/healthz": state.why_not_live, "/readyz": state.why_not_ready}
        routes = {path: probes.handler(check) for path, check in checks.items()}
        await stack.enter_async_context(probes.serve("--health-addr", settings.health_addr, routes))
        await stack.enter_async_context(
            probes.serve("--metrics-addr", settings.metrics_addr, {"/metrics": state.scrape})
        )

    async def _start_step(self, kube: KubeClient, step: Callable[[], Awaitable[T]]) -> T | None:
        return await _until(self._stopping, self.probe_state.startup.run(kube, step))

    async def _lead(self, leadership: Leadership, *, external_sources: bool) -> None:
        self.probe_state.elected = True
        async with background(self._keep_leadership(leadership)) as keeping:
            try:
                await self._run_controllers(leadership.fence, external_sources=external_sources)
            finally:
                if keeping.done():
                    raise keeping.result()

    async def _keep_leadership(self, leadership: Leadership) -> LeadershipLost:
        try:
            return await leadership.keep()
        finally:
            self._stop_at_once()

    async def _run_controllers(self, fence: Fence, *, external_sources: bool) -> None:
        """Runs the reconcilers. The stores are filled only here, so a standby has no stale data."""
        async with contextlib.AsyncExitStack() as stack:
            kube = await stack.enter_async_context(KubeClient(self.config, fence=fence))
            forward = None
            if address := self.settings.events_addr:
                forward = await stack.enter_async_context(notifications.forwarding(address))
            events = EventRecorder(kube, FIELD_MANAGER, forward=forward)
            await stack.enter_async_context(events)
            context = Context(self.settings, kube, events, external_sources=external_sources)
            await stack.enter_async_context(context.exit_stack)
            await _until(self._stopping, self.set_up(context))
            await self._start_step(kube, lambda: startup.prime(context.stores.values()))
            if not self._stopping.is_set():
                if not external_sources:
                    await stack.enter_async_context(background(self._warn_of_readers(kube)))
                context.started = True
                await self._run_workers(context)

    async def _run_workers(self, context: Context) -> None:
        watcher = Watcher(self.config, list(context.stores.values()))
        context.watches.states.update(watcher.states.values())
        self.probe_state.context, self.probe_state.watcher = context, watcher
        # The watches outlast the workers, which may be waiting for an event.
        async with background(watcher.run()) as watching:
            for workers in context.all_workers:
                workers.start()
            _log.info("started on %s", self.config.server)
            try:
                await _until(self._stopping, asyncio.shield(watching))
            except ResourceVersionRegressed:
                self._stop_at_once()
                raise
            finally:
                await self._drain(context)

    async def _drain(self, context: Context) -> None:
        async def stop_all(timeout: float) -> None:
            await asyncio.gather(*(workers.stop(timeout) for workers in context.all_workers))

        timeout = self.settings.graceful_shutdown_timeout
        if not self._cancelling.is_set():
            _log.info("shutting down: running actions have %gs to finish", timeout)
            await _until(self._cancelling, stop_all(timeout))
        await stop_all(0)


async def _until(event: asyncio.Event, work: Awaitable[T]) -> T | None:
    """Awaits `work`, or cancels it and returns None when the event is set."""

    async def interrupted() -> None:
        await event.wait()

    return await first_to_finish(work, interrupted())
