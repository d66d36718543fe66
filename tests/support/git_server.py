"""Git repositories on loopback: `git http-backend` for HTTP and HTTPS, `git upload-pack` for SSH.

Commits go to the branch `main`. A GitRepository without `ref` asks for `master`, so use `.spec()`.
"""

import asyncio
import contextlib
import http.server
import os
import shlex
import subprocess
import threading
from urllib.parse import urlsplit

import pytest

from tests.support.ports import free_port
from tests.support.programs import Program


class Repository:
    def __init__(self, server, name):
        self.server = server
        self.name = name
        self.folder = server.root / name
        self.folder.mkdir(parents=True)
        self.git = Program(["git", "-C", str(self.folder)], dict(server.environment))
        self.git("init", "--initial-branch=main")
        self.git("config", "user.name", "Test Author")
        self.git("config", "user.email", "author@example.test")
        self.start, self.stop = server.start, server.stop

    @property
    def url(self):
        return f"{self.server.url}/{self.name}"

    def spec(self, **fields):
        """The spec of a GitRepository that follows `main`."""
        return {"url": self.url, "interval": "1h", "ref": {"branch": "main"}, **fields}

    def commit(self, files, *, message="Change files", sign=None):
        """Writes text or bytes by path, removes the file for None, and gives the commit's hash."""
        for name, content in files.items():
            path = self.folder / name
            if content is None:
                self.git("rm", "-r", "--", name)
                continue
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
            self.git("add", "--force", "--", name)
        self.git("commit", "--allow-empty", "-m", message, *([f"-S{sign}"] if sign else []))
        return self.git("rev-parse", "HEAD").strip()

    def tag(self, name, commit="HEAD", *, message=None, sign=None):
        """A message or a key makes it an annotated tag. An existing tag moves."""
        options = ["-m", message or name] if message or sign else []
        self.git("tag", "--force", *options, *(["-u", sign] if sign else []), name, commit)

    def submodule(self, path, url, commit):
        """Stages a submodule for the next commit."""
        self.git("config", "-f", ".gitmodules", f"submodule.{path}.path", path)
        self.git("config", "-f", ".gitmodules", f"submodule.{path}.url", url)
        self.git("add", ".gitmodules")
        self.git("update-index", "--add", "--cacheinfo", f"160000,{commit},{path}")


class Server:
    """Runs in threads, so that a test may block while the controller fetches."""

    def __init__(self, root, *, tls=None):
        self.root = root
        self.environment = {
            "PATH": os.environ["PATH"],
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
        }
        self.authorization = None
        """If set, the Authorization header that every request must have."""
        self.proxy_authorization = None
        self.moved = {}
        """Where to redirect, by the path of a repository."""
        self.protocol_v2 = True
        self.requests = []
        """The path and the headers of each."""
        self.fetches = 0
        """How many packs were sent."""
        self._tls = tls
        self._port = free_port()
        self._listener = None

    @property
    def url(self):
        return f"{'https' if self._tls else 'http'}://127.0.0.1:{self._port}"

    def repository(self, name="fleet"):
        return Repository(self, name)

    def start(self):
        """On the same port as before."""
        listener = http.server.ThreadingHTTPServer(("127.0.0.1", self._port), _Handler)
        if self._tls:
            listener.socket = self._tls.wrap_socket(listener.socket, server_side=True)
        listener.owner = self
        self._listener = listener
        threading.Thread(target=listener.serve_forever, args=[0.02], daemon=True).start()

    def stop(self):
        if self._listener:
            self._listener.shutdown()
            self._listener.server_close()
            self._listener = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        owner = self.server.owner
        owner.requests.append((self.path, self.headers))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        old = next((path for path in owner.moved if self.path.startswith(f"{path}/")), None)
        if old:
            self._answer(302, {"Location": self.path.replace(old, owner.moved[old], 1)})
        elif self.headers["Proxy-Authorization"] != owner.proxy_authorization:
            self._answer(407, {"Proxy-Authenticate": 'Basic realm="proxy"'})
        elif owner.authorization and self.headers["Authorization"] != owner.authorization:
            self._answer(401, {"WWW-Authenticate": 'Basic realm="git"'})
        else:
            self._run_backend(owner, body)

    do_POST = do_GET

    def _run_backend(self, owner, body):
        target = urlsplit(self.path)
        environment = owner.environment | {
            "GIT_PROJECT_ROOT": str(owner.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", "") if owner.protocol_v2 else "",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": target.path,
            "QUERY_STRING": target.query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }
        output = subprocess.run(
            ["git", "http-backend"], input=body, env=environment, capture_output=True
        ).stdout
        head, _, content = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        owner.fetches += b"\x01PACK" in content
        self._answer(int(headers.pop("Status", "200")[:3]), headers, content)

    def _answer(self, status, headers, content=b""):
        with contextlib.suppress(OSError):
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(content)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *_):
        pass


@contextlib.asynccontextmanager
async def serve_ssh(server, *, host_key, client_keys):
    """Serves the repositories of `server` over SSH too, and gives the port. Keys are asyncssh's."""
    import asyncssh

    async def upload_pack(session):
        _, path = shlex.split(session.command)
        program = await asyncio.create_subprocess_exec(
            *["git", "upload-pack", server.root / path.lstrip("/")],
            env=server.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        feeding = asyncio.create_task(_relay(session.stdin, program.stdin))
        await _relay(program.stdout, session.stdout)
        feeding.cancel()
        session.exit(await program.wait())

    allowed = b"".join(key.export_public_key() for key in client_keys).decode()
    async with asyncssh.listen(
        "127.0.0.1",
        0,
        server_host_keys=[host_key],
        authorized_client_keys=asyncssh.import_authorized_keys(allowed),
        process_factory=upload_pack,
        encoding=None,
        gss_host=None,
    ) as listener:
        yield listener.get_port()


async def _relay(reader, writer):
    while chunk := await reader.read(2**16):
        writer.write(chunk)
    writer.write_eof()


@pytest.fixture
def git_server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("git")) as server:
        yield server


@pytest.fixture
def git_repository(git_server):
    return git_server.repository()
