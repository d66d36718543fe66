"""The Helm plugin that passes the rendered manifests to the runner, over an inherited socket."""

import asyncio
import contextlib
import re
import socket
import sys
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

from helmrunner.concurrency.tasks import background
from helmrunner.formats.semver import Version
from helmrunner.helm.errors import ActionAborted
from helmrunner.tools import limits

PLUGIN_ARGUMENTS = ("--post-renderer", "helmrunner")

_KEEPS_NEWLINES = Version.parse("4.2.4")
_BLOCK_SCALAR = re.compile(rb"[|>][-+0-9]*(?: +#.*)?$", re.MULTILINE)


@dataclass(frozen=True)
class Plugin:
    """What a Helm process needs to run the plugin."""

    environment: dict[str, str]
    descriptor: int


def may_have_lost_newlines(helm: Version, stream: bytes) -> bool:
    """Whether this Helm may have dropped a block scalar's last newline on the way here."""
    return helm < _KEEPS_NEWLINES and _BLOCK_SCALAR.search(stream) is not None


@contextlib.asynccontextmanager
async def serve(transform: Callable[[bytes], Awaitable[bytes]]) -> AsyncIterator[Plugin]:
    """Answers one call of the plugin. The transform's error replaces Helm's, which says less."""
    ours, theirs = socket.socketpair()
    with ours, theirs, tempfile.TemporaryDirectory(prefix="helmrunner-plugin-") as cache:
        ours.setblocking(False)
        environment = {
            # Helm loads no plugin unless it can make a folder here, which stays empty.
            "HELM_CACHE_HOME": cache,
            "HELM_PLUGINS": str(Path(__file__).parent.parent),
            "HELMRUNNER_PYTHON": sys.executable,
            "HELMRUNNER_SOCKET": str(theirs.fileno()),
        }
        try:
            async with background(_answer(ours, transform)) as answering:
                yield Plugin(environment, theirs.fileno())
        finally:
            if answering.done() and not answering.cancelled():
                answering.result()


async def _answer(ours: socket.socket, transform: Callable[[bytes], Awaitable[bytes]]) -> None:
    loop, stream = asyncio.get_running_loop(), bytearray()
    try:
        while chunk := await loop.sock_recv(ours, 2**20):
            stream += chunk
            if len(stream) > limits.RELEASE_BYTES:
                limit = limits.RELEASE_BYTES // limits.MIB
                raise ActionAborted(f"the rendered manifest is larger than {limit} MiB")
        await loop.sock_sendall(ours, await transform(bytes(stream)))
    finally:
        ours.shutdown(socket.SHUT_RDWR)
