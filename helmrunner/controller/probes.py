"""The endpoints for Kubernetes' liveness and readiness probes."""

import contextlib
from collections.abc import AsyncIterator, Callable

from aiohttp import web


def split_address(address: str) -> tuple[str | None, int] | None:
    """Reads Go's `host:port`. No host means every interface; "" and "0" mean not to listen."""
    if address in ("", "0"):
        return None
    host, colon, port = address.rpartition(":")
    if not colon or not port.isdecimal() or int(port) > 65535:
        raise ValueError(f"{address!r} is not an address such as :9440 or 127.0.0.1:9440")
    return host.strip("[]") or None, int(port)


@contextlib.asynccontextmanager
async def serve(address: str, *, why_not_ready: Callable[[], str | None]) -> AsyncIterator[None]:
    async def healthz(_: web.Request) -> web.Response:
        # Stays up while the API server is away: a restart would not help, and would cut Helm short.
        return web.Response(text="ok")

    async def readyz(_: web.Request) -> web.Response:
        problem = why_not_ready()
        return web.Response(status=503 if problem else 200, text=problem or "ok")

    app = web.Application()
    app.add_routes([web.get("/healthz", healthz), web.get("/readyz", readyz)])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        if listen := split_address(address):
            await web.TCPSite(runner, *listen).start()
        yield
    finally:
        await runner.cleanup()
