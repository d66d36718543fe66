"""What a release supplies can keep neither the event loop nor the Lease's requests waiting."""

import asyncio
import dataclasses
import sys
import threading
import time

import pytest

from helmrunner.api.resources import NAMESPACE
from helmrunner.api.selectors import Selector
from helmrunner.formats import durations
from helmrunner.kube.client import KubeClient
from helmrunner.kube.credentials import ExecPlugin
from helmrunner.preview import random_values
from helmrunner.release import record
from helmrunner.sources import urls

LONG = 200_000


@pytest.mark.parametrize(("parse", "unit"), [(Selector, "a,"), (durations.parse, "1s")])
def test_an_endless_text_is_refused(parse, unit):
    with pytest.raises(ValueError, match="characters"):
        parse(unit * LONG + "1s")


@pytest.mark.parametrize(
    "work",
    [
        lambda: urls.redact("@" * LONG + "?@"),
        lambda: record.revision_label("a" * LONG),
        lambda: random_values._fits("x", "1" * LONG + "!a", "1" * LONG + "!b"),
    ],
)
def test_patterns_take_linear_time(work):
    """A pattern holds the interpreter's lock, even in a thread. Quadratic time would be minutes."""
    began = time.process_time()
    work()
    assert time.process_time() - began < 2


async def test_a_request_needs_none_of_the_default_threads(kube):
    token = (await kube.config.credentials.header()).removeprefix("Bearer ")
    api_version = "client.authentication.k8s.io/v1"
    answer = {"apiVersion": api_version, "kind": "ExecCredential", "status": {"token": token}}
    script = f"import json; print(json.dumps({answer}))"
    config = dataclasses.replace(
        kube.config,
        server=kube.config.server.replace("127.0.0.1", "localhost"),
        tls_server_name="127.0.0.1",
        credentials=ExecPlugin(
            {"apiVersion": api_version, "command": sys.executable, "args": ["-c", script]}
        ),
    )
    done = threading.Event()
    busy = [asyncio.get_running_loop().run_in_executor(None, done.wait) for _ in range(40)]
    try:
        async with KubeClient(config) as named, asyncio.timeout(30):
            assert await named.find(NAMESPACE, "", "default")
    finally:
        done.set()
        await asyncio.gather(*busy)
