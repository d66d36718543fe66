"""The controller's life: starting its parts in order, and stopping them without losing work."""

import asyncio
import contextlib
import logging
import signal
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from helmrunner.controller import probes, releases, sources
from helmrunner.controller.context import Context
from helmrunner.controller.settings import Settings
from helmrunner.controller.store import Store
from helmrunner.controller.watching import Watcher
from helmrunner.kube import errors
from helmrunner.kube.client import FIELD_MANAGER, KubeClient
from helmrunner.kube.config import ClusterConfig
from helmrunner.kube.events import EventRecorder

_log = logging.getLogger(__name__)
_SIGNALS = (signal.SIGTERM, signal.SIGINT)


class StartError(Exception):
    """The controller cannot start, for a reason that its user can mend."""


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
        self._watcher: Watcher | None = None
        self._stopping = asyncio.Event()
        self._impatient = asyncio.Event()

    def stop(self) -> None:
        """Lets running reconciles finish. Called again, it cancels them."""
        (self._impatient if self._stopping.is_set() else self._stopping).set()

    def why_not_ready(self) -> str | None:
        if self._stopping.is_set():
            return "shutting down"
        if self._watcher is None:
            return "starting"
        kinds = self._watcher.unwatched()
        return f"not watching {', '.join(kinds)}" if kinds else None

    async def run(self) -> None:
        async with contextlib.AsyncExitStack() as stack:
            await self._serve_probes(stack)
            kube = await stack.enter_async_context(KubeClient(self._config))
            events = await stack.enter_async_context(EventRecorder(kube, FIELD_MANAGER))
            context = Context(self._settings, kube, events)
            await stack.enter_async_context(context.exit_stack)
            await _until(self._stopping, self._prepare(context))
            if not self._stopping.is_set():
                await self._work(context)
        _log.info("stopped")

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


async def _until(event: asyncio.Event, work: Awaitable[object]) -> None:
    """Awaits `work`, or cancels it when the event is set."""
    async with _background(work) as working, _background(event.wait()) as waiting:
        await asyncio.wait([working, waiting], return_when=asyncio.FIRST_COMPLETED)
        if working.done():
            working.result()


@contextlib.asynccontextmanager
async def _background(work: Awaitable[object]) -> AsyncIterator[asyncio.Future[object]]:
    task = asyncio.ensure_future(work)
    try:
        yield task
    finally:
        task.cancel()
        await asyncio.wait([task])
