"""An HTTP server that receives alerts, or serves a schema."""

import contextlib
import http.server
import json
import threading
from collections.abc import Iterator

from helmrunner.api.resources import Object


@contextlib.contextmanager
def serve(content: bytes = b"") -> Iterator[tuple[str, list[Object]]]:
    """Yields a URL that gives `content`, and the list of what is posted there."""
    posted: list[Object] = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200)
            self.end_headers()
            self.wfile.write(content)

        def do_POST(self) -> None:
            posted.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

        def log_message(self, format: str, *args: object) -> None:
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/", posted
        finally:
            server.shutdown()
