"""One run of kopf, which delivers watch events to the stores.

kopf has a thread and a loop of its own: on the main thread it would take over the signals, and
when it ends it cancels every task on its loop.
"""

import asyncio
import contextlib
import logging
import threading
from collections.abc import Callable, Sequence
from typing import Any, Protocol, cast

import aiohttp
import kopf

from helmrunner.controller.runtime.store import Store
from helmrunner.kube import client, errors, watch
from helmrunner.kube.config import ClusterConfig
from helmrunner.kube.shallow_response import ShallowResponse
from helmrunner.kube.transport import Transport

RETRY_DELAY = 2.0

# kopf warns that it gets no signals off the main thread, which is intended.
logging.getLogger("kopf._core.reactor.running").addFilter(
    lambda record: "OS signals are ignored" not in record.getMessage()
)
# kopf logs every attempt of an outage, which `WatchObserver.failed` reports once.
for _name in ("kopf._cogs.clients.watching", "kopf._core.reactor.observation"):
    logging.getLogger(_name).addFilter(lambda r: not r.getMessage().startswith("Request attempt"))


class WatchObserver(Protocol):
    """Is told of kopf's requests, because kopf has no public signal for a list or a watch."""

    def listed(self, store: Store[Any]) -> None: ...

    def opened(self, store: Store[Any]) -> None: ...

    def failed(self, store: Store[Any], error: errors.KubeError) -> None: ...


class Operator:
    """Calls the stores and the observer on the loop on which it was made."""

    def __init__(
        self, config: ClusterConfig, stores: Sequence[Store[Any]], observer: WatchObserver
    ) -> None:
        self._config = config
        self._transport = Transport(config)
        self._stores = {store.resource.path(store.namespace): store for store in stores}
        self._observer = observer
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
        kopf.on.cleanup(registry=registry)(self._on_cleanup)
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

    async def _on_cleanup(self, **_: Any) -> None:
        self.stop()  # After a failure, kopf would wait five seconds for its own wait for the flag.
        # When one watcher fails, kopf forgets the others. It would later cancel all tasks at once,
        # which a watcher with a request under way takes for a pause, and so never ends.
        while left := [t for t in asyncio.all_tasks() if t.get_name().startswith("watcher for ")]:
            for task in left:
                task.cancel()
            await asyncio.wait(left, timeout=1)

    async def _login(self, **_: Any) -> kopf.AiohttpSession:
        session = self._transport.new_session(
            middlewares=[self._report, self._authenticate], response_class=_Response
        )
        await self._cleanup.enter_async_context(session)
        return kopf.AiohttpSession(server=self._config.server, aiohttp_session=session)

    async def _authenticate(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        request.server_hostname = self._config.tls_server_name
        credentials = self._config.credentials
        for may_repeat in (True, False):
            # The token is read for each request, because kopf would keep a rotated one.
            login = await credentials.login()
            request.headers.popall("Authorization", None)
            request.headers.update(self._transport.headers(login, self._config.impersonate))
            request._ssl = self._transport.context(login)  # aiohttp has no setter.
            response = await send(request)
            if response.status != 401:
                return response
            if not (may_repeat and await credentials.replace_login(login)):
                break
            response.release()
        await asyncio.sleep(RETRY_DELAY)  # kopf logs in again without a pause.
        return response

    async def _report(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """Tells the observer how each list or watch of a store's kind went."""
        path = next(filter(request.url.path.endswith, self._stores), "")
        if (store := self._stores.get(path)) is None:
            return await send(request)
        is_watch = "watch" in request.url.query
        if version := "" if is_watch else store.primed_version:
            # The store is complete, but kopf always lists: its list is cut short and ignored.
            request.url = request.url.update_query(limit=1)
        error: errors.KubeError | None = errors.Unreachable("the API server did not answer")
        try:
            response = await send(request)
            if response.ok:
                error, cast(_Response, response).empty_at = None, version
                store.primed_version = ""
            else:
                error = errors.from_response(response.status, await response.read())
            return response
        except (aiohttp.ClientError, errors.KubeError) as cause:
            error = self._transport.unreachable(cause)
            raise
        finally:
            is_current = not self._stop.is_set()  # Else the next run of kopf may be under way.
            if is_current and error:
                self._hand_over(self._observer.failed, store, error)
            elif is_current and not version:
                self._hand_over(self._observer.opened if is_watch else self._observer.listed, store)

    async def _deliver(self, *, event: kopf.RawEvent, param: Any = None, **_: Any) -> None:
        # The handler returns None, because kopf would write any result into the status.
        take = param.observe_removal if event["type"] == "DELETED" else param.observe
        self._hand_over(take, event["object"])

    def _hand_over(self, callback: Callable[..., None], *args: object) -> None:
        with contextlib.suppress(RuntimeError):  # The main loop has closed.
            self._main_loop.call_soon_threadsafe(callback, *args)


class _Response(ShallowResponse):
    empty_at = ""
    """If set, the body reads as an empty list that has this resourceVersion."""

    async def json(self, **options: Any) -> Any:
        body = await super().json(**options)
        return {"metadata": {"resourceVersion": self.empty_at}} if self.empty_at else body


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
    settings.networking.error_backoffs = (RETRY_DELAY / 4, RETRY_DELAY / 2, *[RETRY_DELAY] * 11)
    settings.watching.chunk_size = 250
    settings.watching.server_timeout = watch.WATCH_SECONDS
    settings.watching.client_timeout = watch.WATCH_SECONDS + client.WATCH_GRACE_SECONDS
    settings.watching.inactivity_timeout = settings.watching.client_timeout
    return settings
