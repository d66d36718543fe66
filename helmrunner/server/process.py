"""Runs the server: its socket, its certificate, and a graceful shutdown."""

import asyncio
import contextlib
import gc
import logging
import signal
import socket
import ssl
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import uvicorn

from helmrunner.concurrency import garbage
from helmrunner.concurrency.tasks import background, first_to_finish
from helmrunner.errors import ExpectedError
from helmrunner.kube.client import KubeClient
from helmrunner.kube.config import ClusterConfig
from helmrunner.projects.watch import ProjectWatch
from helmrunner.server import app
from helmrunner.server.auth.authentication import Authenticator
from helmrunner.server.auth.authorization import Authorizer
from helmrunner.server.auth.oidc.sessions import OidcSessions
from helmrunner.server.auth.oidc.settings import CALLBACK
from helmrunner.server.context import Services
from helmrunner.server.http import read_timeout
from helmrunner.server.http.errors import HttpError
from helmrunner.server.release_cache import ReleaseCache
from helmrunner.server.release_reader import ReleaseReader
from helmrunner.server.settings import Settings

_log = logging.getLogger(__name__)


class StartError(ExpectedError):
    """The server cannot start."""


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # Uvicorn's own handlers would end the process before it has cleaned up.


async def run(settings: Settings, config: ClusterConfig, *, say: Callable[[str], None]) -> None:
    """Serves until SIGTERM or SIGINT. `say` prints each sign-in link, which must not be logged."""
    if settings.tls:
        _check_certificate(*settings.tls)
    async with contextlib.AsyncExitStack() as stack:
        listener = stack.enter_context(_listen(settings))
        kube = await stack.enter_async_context(KubeClient(config))
        projects = await stack.enter_async_context(ProjectWatch(kube))
        seconds = settings.recheck_seconds
        oidc = OidcSessions(settings.oidc, seconds=seconds, kube=kube) if settings.oidc else None
        authenticator = Authenticator(
            kube,
            seconds=seconds,
            oidc=oidc,
            failures_per_minute=settings.failed_sign_ins_per_minute,
        )
        services = Services(
            settings=settings,
            kube=kube,
            authenticator=await stack.enter_async_context(authenticator),
            authorizer=Authorizer(kube, seconds=seconds),
            projects=projects,
            releases=ReleaseCache(kube, projects),
            reader=await stack.enter_async_context(ReleaseReader(kube, settings, projects)),
            stopping=asyncio.Event(),
            streams={},
        )
        stack.push_async_callback(services.sources.aclose)
        host, port = listener.getsockname()[:2]
        host = "localhost" if settings.host == "localhost" else host
        address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        url = f"{'https' if settings.tls else 'http'}://{address}"
        await _offer_links(services, url, say)
        _log.info("listening on %s", url)
        if not (settings.is_local or settings.tls):
            _log.warning("tokens arrive in the clear, unless a proxy in front adds TLS")
        if oidc:
            _log.info("the redirect URI is %s", (oidc.settings.origin or url) + CALLBACK)
            await stack.enter_async_context(background(oidc.check_provider()))
            await stack.enter_async_context(background(oidc.sign_outs.follow()))
        await _serve(services, listener)


async def _serve(services: Services, listener: socket.socket) -> None:
    tls = services.settings.tls
    application = app.create(services)
    application.openapi()  # Each request is checked against this document, which is slow to make.
    options = uvicorn.Config(
        application,
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        lifespan="off",
        http=read_timeout.ReadTimeoutProtocol,
        ws="none",
        timeout_keep_alive=75,  # Longer than the idle time of common proxies.
        timeout_graceful_shutdown=10,
        h11_max_incomplete_event_size=64 * 2**10,  # An OIDC token can list many groups.
        ssl_certfile=tls[0] if tls else None,
        ssl_keyfile=tls[1] if tls else None,
    )
    options.load()
    server = _Server(options)
    # What exists by now stays, and would be a large part of each full garbage collection.
    gc.collect()
    gc.freeze()
    # The loop waits this long for the GIL, each time, while a thread works out a view.
    sys.setswitchinterval(0.001)

    def stop() -> None:
        server.should_exit = True
        services.stopping.set()

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop)
    work = [server.serve([listener]), services.releases.run()]
    if tls and options.ssl:
        work.append(_reload_certificate(options.ssl, *tls, services.settings.recheck_seconds))
    with garbage.short_pauses():
        await first_to_finish(*work)


def _listen(settings: Settings) -> socket.socket:
    host, port = settings.host, settings.port
    both = not host and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both or ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, dualstack_ipv6=both)
    except OSError as error:
        raise StartError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    # Connections inherit this. Without it, a body waits 40 ms for the client to confirm its head.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


async def _offer_links(services: Services, url: str, say: Callable[[str], None]) -> None:
    if services.settings.link is False or not services.settings.is_local:
        return
    try:
        user = (await services.authenticator.own_user()).name
    except HttpError as error:
        raise StartError(f"cannot tell whom the kubeconfig stands for: {error.__cause__}") from None
    # A ServiceAccount gets no link by default: whoever reads the Pod's log could use it.
    if services.settings.link or not user.startswith("system:serviceaccount:"):
        services.authenticator.offer_links(
            lambda secret: say(f"Sign in as {user}: {url}/#token={secret}")
        )


def _check_certificate(certificate: Path, key: Path) -> None:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise StartError(f"cannot use {certificate} with the key {key}: {error}") from None


async def _reload_certificate(
    context: ssl.SSLContext, certificate: Path, key: Path, seconds: float
) -> None:
    known = None
    while True:
        try:
            now = await asyncio.to_thread(lambda: (certificate.read_bytes(), key.read_bytes()))
            if now != known:
                known = now
                _check_certificate(certificate, key)  # A mismatched pair would break the context.
                context.load_cert_chain(certificate, key)
        except (OSError, StartError) as error:
            _log.warning("keeping the certificate in use: %s", error)
        await asyncio.sleep(seconds)
