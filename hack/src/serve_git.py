"""Serves one Git repository, read-only, at http://127.0.0.1:PORT/.

helmrunner makes shallow fetches, which a plain file server cannot answer. This server passes each
request to `git http-backend` instead.
"""

import argparse
import contextlib
import http.server
import os
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

FETCH_PATHS = ("/info/refs", "/git-upload-pack")


class Server(http.server.ThreadingHTTPServer):
    def __init__(self, repository: Path, port: int) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.repository = repository


class Handler(http.server.BaseHTTPRequestHandler):
    server: Server

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        if url.path not in FETCH_PATHS:
            self.send_error(404)
            return
        environment = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.server.repository),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "REQUEST_METHOD": self.command,
            "PATH_INFO": url.path,
            "QUERY_STRING": url.query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        backend = subprocess.run(
            ["git", "http-backend"], input=body, env=environment, stdout=subprocess.PIPE
        )
        head, _, content = backend.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        self.send_response(int(headers.pop("Status", "200")[:3]))
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_GET

    def log_message(self, *_: object) -> None:
        pass


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="hack/serve-git", description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="the top folder of the repository")
    parser.add_argument("port", type=int)
    arguments = parser.parse_args()
    if not any((arguments.folder / name).exists() for name in (".git", "HEAD")):
        sys.exit(f"hack/serve-git: {arguments.folder} is not a Git repository")
    try:
        server = Server(arguments.folder.resolve(), arguments.port)
    except (OSError, OverflowError) as error:
        sys.exit(f"hack/serve-git: cannot listen on port {arguments.port}: {error}")
    with server, contextlib.suppress(KeyboardInterrupt):
        server.serve_forever()
