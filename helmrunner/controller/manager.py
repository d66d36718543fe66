"""The controller's life: starting its parts in order, and stopping them without losing work."""

import asyncio
import contextlib
import logging
import signal
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, TypeVar

from helmrunner.controller import probes, releases, sources
from helmrunner.controller.context import Context
from helmrunner.controller.errors import Deposed, StartError
from helmrunner.controller.leadership import Leadership
from helmrunner.controller.settings import Settings
from helmrunner.controller.sources import mode
from helmrunner.controller.store import Store
from helmrunner.controller.watching import Watcher
from helmrunner.kube import errors, notifications
from helmrunner.kube.client import FIELD_MANAGER, KubeClient
from helmrunner.kube.config import ClusterConfig
from helmrunner.kube.events import EventRecorder
from helmrunner.kube.fence import Fence

_log = logging.getLogger(__name__)
_SIGNALS = (signal.SIGTERM, signal.SIGINT)

T = TypeVar("T")


async def run(settings: Settings, config: ClusterConfig) -> None:
    """Runs the controller until SIGTERM or SIGINT. A second signal ends running actions at once."""
    manager = Manager(settings, config, _set_up_reconcilers)
    loop = asyncio.get_running_loop()
    for number in _SIGNALS:
        loop.add_signal_handler(number, manager.stop)
    await manager.run()


async def _set_up_reconcilers(context: Context) -> None:
    artifacts = await sources.setup(context)
    await releases.setup(context, artifacts)


class Manager:
    def __init__(
        self,
        settings: Settings,
        config: ClusterConfig,
        set_up: Callable[[Context], Awaitable[None]],
    ) -> None:
        self._settings = settings
        self._config = config
        self._set_up = set_up
        self._leadership: Leadership | None = None
        self._watcher: Watcher | None = None
        self._stopping = asyncio.Event()
        self._impatient = asyncio.Event()

    def stop(self) -> None:
        """Lets running reconciles finish. Called again, it cancels them."""
        (self._impatient if self._stopping.is_set() else self._stopping).set()

    def why_not_ready(self) -> str | None:
        if self._stopping.is_set():
            return "shutting down"
        if self._leadership and self._leadership.standing_by:
            return None  # Or a rolling update would never end the Pod that holds the Lease.
        if self._watcher is None:
            return "starting"
        kinds = self._watcher.unwatched()
        return f"not watching {', '.join(kinds)}" if kinds else None

    async def run(self) -> None:
        """Raises `StartError`, or `Deposed` after it has cancelled whatever was running."""
        settings = self._settings
        async with contextlib.AsyncExitStack() as stack:
            await self._serve_probes(stack)
            kube = await stack.enter_async_context(KubeClient(self._config))
            leadership = self._leadership = Leadership(kube, settings)
            choosing = mode.choose(kube, settings.sources, namespace=settings.runtime_namespace)
            if choice := await _until(self._stopping, choosing):
                _log.info("%s", choice)
                stack.push_async_callback(leadership.release)
                await _until(self._stopping, leadership.acquire())
                if not self._stopping.is_set():
                    await self._lead(leadership, external_sources=choice.external)
        _log.info("stopped")

    async def _lead(self, leadership: Leadership, *, external_sources: bool) -> None:
        async with _background(self._keep(leadership)) as keeping:
            try:
                await self._act(leadership.fence, external_sources=external_sources)
            finally:
                if keeping.done():
                    raise keeping.result()

    async def _keep(self, leadership: Leadership) -> Deposed:
        try:
            return await leadership.keep()
        finally:
            self._stopping.set()
            self._impatient.set()

    async def _act(self, fence: Fence, *, external_sources: bool) -> None:
        """Nothing is read before this, so a standby has nothing stale to act on."""
        async with contextlib.AsyncExitStack() as stack:
            kube = await stack.enter_async_context(KubeClient(self._config, fence=fence))
            forward = None
            if address := self._settings.events_addr:
                forward = await stack.enter_async_context(notifications.forwarding(address))
            events = EventRecorder(kube, FIELD_MANAGER, forward=forward)
            await stack.enter_async_context(events)
            context = Context(self._settings, kube, events, external_sources=external_sources)
            await stack.enter_async_context(context.exit_stack)
            await _until(self._stopping, self._prepare(context))
            if not self._stopping.is_set():
                await self._work(context)

    async def _serve_probes(self, stack: contextlib.AsyncExitStack) -> None:
        address = self._settings.health_addr
        try:
            await stack.enter_async_context(probes.serve(address, why_not_ready=self.why_not_ready))
        except OSError as error:
            raise StartError(f"cannot listen on --health-addr {address}: {error}") from error

    async def _prepare(self, context: Context) -> None:
        await self._set_up(context)
        for store in context.stores.values():
            await _prime(store)
        context.started = True

    async def _work(self, context: Context) -> None:
        self._watcher = Watcher(self._config, list(context.stores.values()))
        # The watches outlast the workers, which may be waiting for news.
        async with _background(self._watcher.run()) as watching:
            for workers in context.all_workers:
                workers.start()
            _log.info("started on %s", self._config.server)
            try:
                await _until(self._stopping, asyncio.shield(watching))
            finally:
                await self._drain(context)

    async def _drain(self, context: Context) -> None:
        async def stop_all(timeout: float) -> None:
            await asyncio.gather(*(workers.stop(timeout) for workers in context.all_workers))

        timeout = self._settings.graceful_shutdown_timeout
        if not self._impatient.is_set():
            _log.info("shutting down: running reconciles have %gs to finish", timeout)
            await _until(self._impatient, stop_all(timeout))
        await stop_all(0)


async def _prime(store: Store[Any]) -> None:
    resource = store.resource
    try:
        await store.prime()
    except errors.NotFound:
        raise StartError(
            f"the cluster does not serve {resource.kind} in {resource.api_version}. "
            "Install the CRDs with: helmrunner crds | kubectl apply --server-side -f -"
        ) from None
    except errors.KubeError as error:
        raise StartError(f"cannot list {resource.plural}: {error}") from error


async def _until(event: asyncio.Event, work: Awaitable[T]) -> T | None:
    """Awaits `work`, or cancels it when the event is set."""
    async with _background(work) as working, _background(event.wait()) as waiting:
        either: list[asyncio.Future[Any]] = [working, waiting]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        return working.result() if working.done() else None


@contextlib.asynccontextmanager
async def _background(work: Awaitable[T]) -> AsyncIterator[asyncio.Future[T]]:
    task = asyncio.ensure_future(work)
    try:
        yield task
    finally:
        task.cancel()
        await asyncio.wait([task])
