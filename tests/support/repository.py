"""A Helm repository on loopback, as fixtures."""

import contextlib
import functools
import http.server
import secrets
import threading
from pathlib import Path

import pytest

from helmrunner.sandbox import charts


class ChartRepository:
    """Serves `directory` at `url`. A test may also write files there itself."""

    def __init__(self, url, directory):
        self.url = url
        self.directory = directory
        self._archives = {}
        directory.mkdir()
        self._write("index.yaml", charts.index([]))

    def publish(self, chart):
        """Adds a chart archive, replacing any of the same name and version."""
        archive = charts.Archive.of(Path(chart).read_bytes())
        self._archives[archive.file_name] = archive
        self._write(archive.file_name, archive.content)
        self._write("index.yaml", charts.index(self._archives.values()))

    def _write(self, name, content):
        draft = self.directory / ".draft"
        draft.write_bytes(content)
        draft.replace(self.directory / name)


class _Handler(http.server.SimpleHTTPRequestHandler):
    def send_head(self):
        # Its dates count whole seconds, which would hide a change made within one.
        del self.headers["If-Modified-Since"]
        return super().send_head()

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(root):
    root.mkdir(exist_ok=True)
    handler = functools.partial(_Handler, directory=root)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", root
        server.shutdown()


@pytest.fixture(scope="session")
def _chart_server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("repositories")) as served:
        yield served


@pytest.fixture
def chart_repository(_chart_server):
    """An empty repository of this test's own."""
    url, root = _chart_server
    name = secrets.token_hex(4)
    return ChartRepository(f"{url}/{name}", root / name)
