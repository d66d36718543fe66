import contextlib

import pytest

from helmrunner.api.sources import GitRepository
from helmrunner.sources.artifacts import Artifacts, describe
from helmrunner.sources.lookup import StaticLookup


class Client:
    """One process with a cache of its own. `objects` may change between calls."""

    def __init__(self, cache):
        self.objects = {}
        self.artifacts = Artifacts(self, cache)

    async def secret(self, key):
        return await StaticLookup(self.objects.values()).secret(key)

    async def source(self, model, key):
        return await StaticLookup(self.objects.values()).source(model, key)

    def add_secret(self, name, data):
        text = {key: v if isinstance(v, str) else v.decode() for key, v in data.items()}
        metadata = {"name": name, "namespace": "team"}
        self.objects[name] = {"kind": "Secret", "metadata": metadata, "stringData": text}
        return {"name": name}

    async def fetch(self, spec, *, name="fleet", status=None):
        """The object as a controller would leave it."""
        metadata = {"name": name, "namespace": "team", "generation": 1}
        source = GitRepository.parse({"metadata": metadata, "spec": spec})
        source = source.replace(status=status or source.status)
        self.pulled = await self.artifacts.pull(source)
        artifact = describe(source, self.pulled)
        status = source.status.replace(
            artifact=artifact, observed_generation=1, **self.pulled.observed
        )
        source = source.replace(status=status)
        self.objects[name] = source.model_dump(by_alias=True, exclude_none=True)
        return source

    async def files(self, source):
        async with self.artifacts.extracted(source) as folder:
            found = (path for path in folder.rglob("*") if path.is_file())
            return {str(path.relative_to(folder)): path.read_bytes().decode() for path in found}


@pytest.fixture
async def new_client(tmp_path_factory):
    async with contextlib.AsyncExitStack() as stack:

        def start(cache=None):
            client = Client(cache or tmp_path_factory.mktemp("cache"))
            stack.push_async_callback(client.artifacts.close)
            return client

        yield start


@pytest.fixture
def client(new_client, tmp_path):
    return new_client(tmp_path / "cache")
