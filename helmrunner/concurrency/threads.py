"""Runs the blocking calls of API requests, each on a thread of its own.

asyncio's default pool has a few threads, which large releases can keep busy for a long time.
A renewal of the Lease must not queue behind them, nor behind a DNS lookup that hangs.
"""

import asyncio
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from aiohttp.abc import AbstractResolver, ResolveResult

_T = TypeVar("_T")


async def run(work: Callable[[], _T]) -> _T:
    executor = ThreadPoolExecutor(1, "kube")
    try:
        return await asyncio.wrap_future(executor.submit(work))
    finally:
        executor.shutdown(wait=False)


class Resolver(AbstractResolver):
    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        addresses = await run(lambda: socket.getaddrinfo(host, port, family, socket.SOCK_STREAM))
        numeric = socket.NI_NUMERICHOST | socket.NI_NUMERICSERV  # These need no DNS lookup.
        return [
            ResolveResult(
                hostname=host,
                host=socket.getnameinfo(address, numeric)[0],  # With a link-local address's zone.
                port=port,
                family=found,
                proto=proto,
                flags=socket.AI_NUMERICHOST | socket.AI_NUMERICSERV,
            )
            for found, _, proto, _, address in addresses
        ]

    async def close(self) -> None:
        pass
