"""Keeping the stores current, with kopf delivering the watch events.

kopf has a thread and a loop of its own: on the main thread it would take over the signals, and
when it ends it cancels every task on its loop.
"""

import asyncio
import contextlib
import functools
import logging
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import aiohttp
import kopf

from helmrunner.controller.store import Store
from helmrunner.kube import errors
from helmrunner.kube.config import ClusterConfig

_log = logging.getLogger(__name__)

WATCH_SECONDS = 60
"""The server ends each watch after this long, so one that is not renewed has stalled."""
RESYNC_INTERVAL = 600.0
_STALLED_AFTER = WATCH_SECONDS * 2
_RETRY_DELAY = 2.0

# kopf warns that it gets no signals off the main thread, which is just what we want.
logging.getLogger("kopf._core.reactor.running").addFilter(
    lambda record: "OS signals are ignored" not in record.getMessage()
)


class Watcher:
    """Runs kopf, starts it again when it ends or stalls, and makes up for what it missed."""

    def __init__(self, config: ClusterConfig, stores: Sequence[Store[Any]]) -> None:
        self._config = config
        self._stores = stores
        self._watching: dict[Store[Any], float] = {}
        """When the store's watch was opened; absent while it has none."""
        self._relisted = {store: asyncio.Event() for store in stores}

    def unwatched(self) -> list[str]:
        """The kinds whose changes would go unnoticed at this moment."""
        oldest = time.monotonic() - _STALLED_AFTER
        return [s.resource.kind for s in self._stores if self._watching.get(s, oldest) <= oldest]

    async def run(self) -> NoReturn:
        async with asyncio.TaskGroup() as tasks:
            for store in self._stores:
                tasks.create_task(self._resync(store))
            while True:
                await self._supervise()
                await asyncio.sleep(_RETRY_DELAY)

    async def _supervise(self) -> None:
        operator = _Operator(self._config, self._stores, self._on_answer)
        ended = operator.start()
        well_at = time.monotonic()
        try:
            while time.monotonic() - well_at < _STALLED_AFTER / 4:
                if (await asyncio.wait([ended], timeout=5))[0]:
                    _log.warning("the watches ended, and will be restarted: %s", ended.result())
                    return
                if not self.unwatched():
                    well_at = time.monotonic()
            # kopf does not look again for a kind that was missing when it started.
            _log.warning("restarting the watches: none is open for %s", ", ".join(self.unwatched()))
        finally:
            operator.stop()
            await asyncio.wait([ended], timeout=5)
            self._watching.clear()

    def _on_answer(self, store: Store[Any], *, watch: bool, ok: bool) -> None:
        if not ok:
            self._watching.pop(store, None)
        elif watch:
            self._watching[store] = time.monotonic()
        else:
            # kopf lists after every gap, but says nothing of what was deleted during it.
            self._relisted[store].set()

    async def _resync(self, store: Store[Any]) -> NoReturn:
        relisted = self._relisted[store]
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(RESYNC_INTERVAL):
                    await relisted.wait()
            relisted.clear()
            try:
                await store.resync()
            except errors.KubeError as error:
                _log.warning("cannot list %s: %s", store.resource.plural, error)
                await asyncio.sleep(_RETRY_DELAY)
                relisted.set()


class _Operator:
    """One run of kopf. Whatever it learns is handed to the loop on which it was made."""

    def __init__(
        self, config: ClusterConfig, stores: Sequence[Store[Any]], on_answer: Callable[..., None]
    ) -> None:
        self._config = config
        self._stores = {store.resource.path(store.namespace): store for store in stores}
        self._on_answer = on_answer
        self._main_loop = asyncio.get_running_loop()
        self._stop = threading.Event()
        self._cleanup = contextlib.AsyncExitStack()

    def start(self) -> asyncio.Future[str]:
        """Returns a future for the reason why it ended."""
        ended: asyncio.Future[str] = self._main_loop.create_future()

        def run() -> None:
            reason = "stopped"
            try:
                asyncio.run(self._operate())
            except BaseException as error:
                reason = f"{type(error).__name__}: {error}"
            self._hand_over(ended.set_result, reason)

        threading.Thread(target=run, name="kopf", daemon=True).start()
        return ended

    def stop(self) -> None:
        self._stop.set()

    async def _operate(self) -> None:
        registry, settings = kopf.OperatorRegistry(), _kopf_settings()
        kopf.on.login(registry=registry)(self._login)
        for store in self._stores.values():
            kind = (store.resource.group, store.resource.version, store.resource.plural)
            kopf.on.event(*kind, id=kind[2], param=store, registry=registry)(self._deliver)
            if store.selector.text:
                settings.watching.label_selectors[kind] = store.selector.text
        namespaces = {store.namespace for store in self._stores.values()} - {""}
        async with self._cleanup:
            # kopf waits for the flag in a thread, which would keep the loop from closing.
            self._cleanup.callback(self._stop.set)
            await kopf.operator(
                registry=registry,
                settings=settings,
                stop_flag=self._stop,
                standalone=True,
                clusterwide=not namespaces,
                namespaces=namespaces,
            )

    async def _login(self, **_: Any) -> kopf.AiohttpSession:
        session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self._config.ssl_context(), limit=0),
            headers={"User-Agent": "helmrunner"},
            cookie_jar=aiohttp.DummyCookieJar(),
            proxy=self._config.proxy_url,
            middlewares=[self._report, self._authenticate],
        )
        await self._cleanup.enter_async_context(session)
        return kopf.AiohttpSession(server=self._config.server, aiohttp_session=session)

    async def _authenticate(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        # For each request anew, as kopf would keep a token after it has been rotated.
        if authorization := await self._config.credentials.header():
            request.headers["Authorization"] = authorization
        if self._config.impersonate:
            request.headers["Impersonate-User"] = self._config.impersonate
        request.server_hostname = self._config.tls_server_name
        response = await send(request)
        if response.status == 401:
            self._config.credentials.expire()
            await asyncio.sleep(_RETRY_DELAY)  # kopf logs in again without a pause.
        return response

    async def _report(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        # kopf has no public signal for a listing, nor for the state of a watch.
        ok = False
        try:
            response = await send(request)
            ok = response.ok
            return response
        finally:
            for path, store in self._stores.items():
                if request.url.path.endswith(path):
                    watch = "watch" in request.url.query
                    self._hand_over(functools.partial(self._on_answer, store, watch=watch, ok=ok))

    async def _deliver(self, *, event: kopf.RawEvent, param: Any = None, **_: Any) -> None:
        # Returns None: kopf would write anything else into the object's status.
        take = param.observe_removal if event["type"] == "DELETED" else param.observe
        self._hand_over(take, event["object"])

    def _hand_over(self, callback: Callable[..., None], *args: object) -> None:
        with contextlib.suppress(RuntimeError):  # The main loop has closed.
            self._main_loop.call_soon_threadsafe(callback, *args)


class _NoDiffs(kopf.DiffBaseStorage):
    """Saves kopf from copying each body for a comparison that `on.event` never uses."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        return None


def _kopf_settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.process.ultimate_exiting_timeout = None  # It would end the process with SIGKILL.
    settings.posting.enabled = False
    settings.scanning.disabled = True  # Needs the rights to list CRDs and namespaces.
    settings.persistence.diffbase_storage = _NoDiffs()
    settings.queueing.idle_timeout = 0.1
    settings.networking.connect_timeout = 10
    settings.networking.request_timeout = 70
    settings.networking.error_backoffs = (0.5, 1, 1, *[_RETRY_DELAY] * 10)
    settings.watching.chunk_size = 250
    settings.watching.server_timeout = WATCH_SECONDS
    settings.watching.inactivity_timeout = WATCH_SECONDS + 10
    return settings
