"""A Helm repository on loopback that records its requests and can misbehave."""

import base64
import contextlib
import hashlib

import yaml
from aiohttp import web

from helmrunner.helm import chart


def digest(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def archive(name, version):
    metadata = f"apiVersion: v2\nname: {name}\nversion: {version}\n"
    return chart.pack(name, {"Chart.yaml": metadata.encode()})


class Server:
    def __init__(self):
        self.url = ""
        self.files = {}
        """Bytes or a handler, by path."""
        self.entries = {}
        self.login = None
        self.requests = []
        self.statuses = []

    def publish(self, name, version, **entry):
        """Adds a chart to the index and gives its bytes."""
        content = self.files[f"/{name}-{version}.tgz"] = archive(name, version)
        defaults = {"urls": [f"{name}-{version}.tgz"], "digest": digest(content)[7:]}
        self.entries.setdefault(name, []).append({"version": version, **defaults, **entry})
        self.files["/index.yaml"] = yaml.dump(
            {"apiVersion": "v1", "entries": self.entries}
        ).encode()
        return content

    def redirect(self, path, location):
        async def handler(request):
            return web.Response(status=302, headers={"Location": location})

        self.files[path] = handler

    def count(self, path):
        return sum(request.path == path for request in self.requests)

    async def handle(self, request):
        self.requests.append(request)
        response = await self._answer(request)
        self.statuses.append(response.status)
        return response

    async def _answer(self, request):
        if self.login:
            expected = f"Basic {base64.b64encode(self.login.encode()).decode()}"
            if request.headers.get("Authorization") != expected:
                return web.Response(status=401)
        found = self.files.get(request.path)
        if found is None:
            return web.Response(status=404)
        if callable(found):
            return await found(request)
        etag = f'"{digest(found)}"'
        if request.headers.get("If-None-Match") == etag:
            return web.Response(status=304)
        return web.Response(body=found, headers={"ETag": etag})


@contextlib.asynccontextmanager
async def serve(*, tls=None):
    server = Server()
    runner = web.ServerRunner(web.Server(server.handle), shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{runner.addresses[0][1]}"
        yield server
    finally:
        await runner.cleanup()
