"""Serves a folder of charts and chart archives as a Helm repository."""

import hashlib
import http.server
import json
import subprocess
import sys
import tempfile
import threading
import urllib.parse
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from helmrunner.helm import chart

SKIPPING = "Skipping"
"""Starts the log line about a chart that cannot be served."""

Fingerprint = list[tuple[Path, int, int]]


@dataclass(frozen=True)
class Archive:
    content: bytes
    metadata: dict[str, Any]
    digest: str

    @classmethod
    def of(cls, content: bytes) -> Self:
        metadata = chart.metadata_of(chart.unpack(content))
        return cls(content, metadata, hashlib.sha256(content).hexdigest())

    @property
    def file_name(self) -> str:
        return f"{self.metadata['name']}-{self.metadata['version']}.tgz"


def index(archives: Iterable[Archive]) -> bytes:
    """An index.yaml, written as JSON, with addresses relative to itself."""
    entries: dict[str, list[dict[str, Any]]] = {}
    for archive in archives:
        entry = {"digest": archive.digest, "urls": [urllib.parse.quote(archive.file_name)]}
        entry["version"] = str(archive.metadata["version"])
        entries.setdefault(str(archive.metadata["name"]), []).append(archive.metadata | entry)
    return json.dumps({"apiVersion": "v1", "entries": entries}, indent=1, default=str).encode()


class ChartFolder:
    """A chart, or a folder of charts and archives. Each is packaged again when it changes."""

    def __init__(self, directory: Path, *, helm: Path) -> None:
        self._directory = directory
        self._helm = helm
        self._lock = threading.Lock()
        self._known: dict[Path, tuple[Fingerprint, Archive | None]] = {}

    def archives(self) -> dict[str, Archive]:
        """The archives that can be served now, by file name."""
        with self._lock:
            self._known = {source: self._refresh(source) for source in self._sources()}
            return {archive.file_name: archive for _, archive in self._known.values() if archive}

    def _sources(self) -> list[Path]:
        if (self._directory / "Chart.yaml").exists():
            return [self._directory]
        # Folders come last, so that one wins over an archive with the same name and version.
        folders = sorted(path.parent for path in self._directory.glob("*/Chart.yaml"))
        return sorted(self._directory.glob("*.tgz")) + folders

    def _refresh(self, source: Path) -> tuple[Fingerprint, Archive | None]:
        fingerprint: Fingerprint = []
        try:
            for path in sorted([source, *source.rglob("*")]):
                if path.is_file():
                    fingerprint.append((path, (stat := path.stat()).st_mtime_ns, stat.st_size))
            if source in self._known and self._known[source][0] == fingerprint:
                return self._known[source]
            content = self._package(source) if source.is_dir() else source.read_bytes()
            return fingerprint, Archive.of(content)
        except (chart.ChartError, OSError) as error:
            print(f"{SKIPPING} {source}: {' '.join(str(error).split())}", file=sys.stderr)
            return fingerprint, None

    def _package(self, source: Path) -> bytes:
        with tempfile.TemporaryDirectory() as scratch:
            command: list[str | Path] = [self._helm, "package", source, "--destination", scratch]
            result = subprocess.run(command, env={"HOME": scratch}, capture_output=True, text=True)
            if result.returncode:
                raise chart.ChartError(result.stderr.removeprefix("Error: "))
            return next(Path(scratch).glob("*.tgz")).read_bytes()


def server(charts: ChartFolder, port: int) -> http.server.ThreadingHTTPServer:
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            name = urllib.parse.unquote(urllib.parse.urlsplit(self.path).path).lstrip("/")
            archives = charts.archives()
            if name != "index.yaml" and name not in archives:
                self.send_error(404)
                return
            body = archives[name].content if name in archives else index(archives.values())
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
            """Logs nothing, since the polls of the index would bury the errors."""

    return http.server.ThreadingHTTPServer(("127.0.0.1", port), Handler)


if __name__ == "__main__":
    directory, port, helm = sys.argv[1:]
    server(ChartFolder(Path(directory), helm=Path(helm)), int(port)).serve_forever()
