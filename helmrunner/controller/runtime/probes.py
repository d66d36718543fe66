"""The listeners for Kubernetes' liveness and readiness probes, and for metrics."""

import contextlib
from collections.abc import AsyncIterator, Callable, Mapping

from aiohttp import web
from aiohttp.typedefs import Handler

from helmrunner.controller.errors import StartError


def split_address(address: str) -> tuple[str | None, int] | None:
    """Reads Go's `host:port`. No host means every interface; "" and "0" mean not to listen."""
    if address in ("", "0"):
        return None
    host, colon, port = address.rpartition(":")
    if not colon or not port.isdecimal() or int(port) > 65535:
        raise ValueError(f"{address!r} is not an address such as :9440 or 127.0.0.1:9440")
    return host.strip("[]") or None, int(port)


def handler(problem: Callable[[], str | None]) -> Handler:
    """Answers 503 with the problem, or 200 if there is none."""

    async def answer(_: web.Request) -> web.Response:
        found = problem()
        return web.Response(status=503 if found else 200, text=found or "ok")

    return answer


@contextlib.asynccontextmanager
async def serve(flag: str, address: str, routes: Mapping[str, Handler]) -> AsyncIterator[None]:
    app = web.Application()
    app.add_routes(web.get(path, handler) for path, handler in routes.items())
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            if listen := split_address(address):
                await web.TCPSite(runner, *listen).start()
        except OSError as error:
            raise StartError(f"cannot listen on {flag} {address}: {error}") from error
        yield
    finally:
        await runner.cleanup()
