"""A CONNECT proxy that lets the API server call webhooks on loopback, and nothing else.

The check is made on each connection, so it covers redirects and conversion webhooks too, and
no object in the cluster can lift it.
"""

import asyncio
import contextlib
import functools
import ipaddress
import os
import sys
from collections.abc import Callable
from pathlib import Path

# These files are in the sandbox's data folder, where its programs run.
CONFIGURATION = "egress.json"
_URL_SOCKET = "egress-urls.sock"
_CLUSTER_SOCKET = "egress-cluster.sock"

REFUSAL = "the sandbox calls webhooks only by a URL with a loopback IP address"

Address = tuple[str, int]


def configuration() -> dict[str, object]:
    """The API server's routes: URLs are `controlplane`, and Services and nodes are `cluster`."""
    selections = []
    for name, socket in ("controlplane", _URL_SOCKET), ("cluster", _CLUSTER_SOCKET):
        connection = {"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": socket}}}
        selections.append({"name": name, "connection": connection})
    type_ = {"apiVersion": "apiserver.k8s.io/v1beta1", "kind": "EgressSelectorConfiguration"}
    return {**type_, "egressSelections": selections}


def loopback_address(target: str) -> Address | None:
    """The address in `host:port`, if the host is a literal loopback IP. No name is resolved."""
    host, _, port = target.rpartition(":")
    try:
        if host.startswith("[") and host.endswith("]"):
            allowed = ipaddress.IPv6Address(host := host[1:-1]) == ipaddress.IPv6Address("::1")
        else:
            allowed = ipaddress.IPv4Address(host).is_loopback
        number = int(port)
    except ValueError:
        return None
    return (host, number) if allowed and 0 < number < 2**16 else None


async def is_listening(data: Path) -> bool:
    """Raises OSError if the proxy does not listen in that data folder."""
    # A socket's path may be only about 100 bytes long, and the folder's may be longer.
    folder = os.open(data, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for socket in (_URL_SOCKET, _CLUSTER_SOCKET):
            _, writer = await asyncio.open_unix_connection(f"/proc/self/fd/{folder}/{socket}")
            writer.close()
    finally:
        os.close(folder)
    return True


async def _tunnel(
    allows: Callable[[Address], bool], reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    broken_request = (OSError, ValueError, EOFError, asyncio.LimitOverrunError)
    with contextlib.closing(writer), contextlib.suppress(*broken_request):
        _, target, _ = (await reader.readuntil(b"\r\n\r\n")).decode().split(" ", 2)
        address = loopback_address(target)
        if not (address and allows(address)):
            print(f"Refused {target}")
            writer.write(f"HTTP/1.1 403 {REFUSAL}\r\n\r\n".encode())
            return
        try:
            far_reader, far_writer = await asyncio.open_connection(*address)
        except OSError as error:
            writer.write(f"HTTP/1.1 502 {os.strerror(error.errno or 0).lower()}\r\n\r\n".encode())
            return
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.closing(writer), contextlib.suppress(OSError):
        while data := await reader.read(2**16):
            writer.write(data)
            await writer.drain()


async def _serve(node_port: int) -> None:
    # The node serves Pods' logs. Anything else on this route is a Service's endpoint.
    node = ("127.0.0.1", node_port)
    urls = await asyncio.start_unix_server(functools.partial(_tunnel, bool), _URL_SOCKET)
    to_node = functools.partial(_tunnel, lambda address: address == node)
    cluster = await asyncio.start_unix_server(to_node, _CLUSTER_SOCKET)
    await asyncio.gather(urls.serve_forever(), cluster.serve_forever())


if __name__ == "__main__":
    asyncio.run(_serve(int(sys.argv[1])))
