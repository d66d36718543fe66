"""The chart, and a Helm repository that can be down."""

import contextlib
from collections.abc import AsyncIterator
from pathlib import Path

from aiohttp import web

from helmrunner.helm import chart
from helmrunner.sandbox import charts

VERSIONS = ("1.0.0", "1.1.0", "2.0.0")


class Source:
    def __init__(self) -> None:
        self.url = ""
        self.down = False
        self.refused = 0
        template = Path(__file__).with_name("objects.tpl").read_bytes()
        archives = [
            charts.Archive.of(chart.pack("app", _files(version, template))) for version in VERSIONS
        ]
        self._files = {f"/{each.file_name}": each.content for each in archives}
        self._files["/index.yaml"] = charts.index(archives)

    @contextlib.asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        runner = web.ServerRunner(web.Server(self._serve, access_log=None), shutdown_timeout=0.1)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            self.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
            yield
        finally:
            await runner.cleanup()

    async def _serve(self, request: web.BaseRequest) -> web.Response:
        self.refused += self.down
        return (
            web.Response(status=503) if self.down else web.Response(body=self._files[request.path])
        )


def _files(version: str, template: bytes) -> chart.Files:
    metadata = f"{{apiVersion: v2, name: app, version: {version}}}"
    return {"Chart.yaml": metadata.encode(), "templates/objects.yaml": template}
