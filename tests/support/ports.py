"""Ports for programs that are told where to listen, or that come back on the same port."""

import itertools
import os
import random
import socket

# Below the kernel's ephemeral range and the sandboxes' ports, so that neither a connection nor a
# listener on port 0 takes one before its program has. Each xdist worker has a share of its own.
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_SHARE = range(11_000, 20_000)[_WORKER :: int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))]
_ports = itertools.cycle(random.SystemRandom().sample(_SHARE, len(_SHARE)))


def free_port():
    for port in itertools.islice(_ports, len(_SHARE)):
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        return port
    raise OSError("there is no free port on 127.0.0.1")
