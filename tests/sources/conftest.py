import contextlib

import pytest

from helmrunner.sources.artifacts import Artifacts
from helmrunner.sources.lookup import StaticLookup
from tests.support import http_server


@pytest.fixture
async def server():
    async with http_server.serve() as running:
        yield running


@pytest.fixture
async def other():
    async with http_server.serve() as running:
        yield running


@pytest.fixture
async def process(tmp_path):
    """Makes what a new process would have: the given objects, and the test's cache folder."""
    async with contextlib.AsyncExitStack() as stack:

        def start(*objects, **options):
            artifacts = Artifacts(StaticLookup(objects), tmp_path / "cache", **options)
            stack.push_async_callback(artifacts.close)
            return artifacts

        yield start
