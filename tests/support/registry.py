"""A real OCI registry on loopback, behind a front that adds logins and TLS and can misbehave."""

import asyncio
import base64
import contextlib
import hashlib
import json
import secrets
import socket
import subprocess
import threading
import urllib.request
from typing import NamedTuple

import aiohttp
import pytest
from aiohttp import web

from helmrunner.tools import pinned
from tests.support.ports import free_port
from tests.support.programs import Program
from tests.support.waiting import eventually

PACKAGES = {"cosign": "3.0.4", "crane": "0.21.6"}
CHART_LAYER = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
MANIFEST = "application/vnd.oci.image.manifest.v1+json"
INDEX = "application/vnd.oci.image.index.v1+json"
COPY = {"ref": {"tag": "1.0.0"}, "layerSelector": {"operation": "copy"}}
"""The spec of an OCIRepository for what `put_layer` pushes."""
_RELAYED = ("Content-Type", "Docker-Content-Digest", "Content-Length")
_OFFLINE = ("--use-signing-config=false", "--tlog-upload=false")
"""With a key and these, cosign asks no TUF repository, certificate authority or log."""


class Request(NamedTuple):
    method: str
    path: str
    authorization: str | None
    proxy_authorization: str | None


class Front:
    """One address of the registry. Set its attributes to change how it answers."""

    def __init__(self, backend):
        self.host = self.url = self.base = ""
        self.login = None
        """`user:password`, to demand it."""
        self.tokens = None
        """A set, to hand out bearer tokens and take only those in it."""
        self.public = False
        """Whether a stranger gets a token too."""
        self.grant = {}
        """More fields for the token service's answer."""
        self.intercept = lambda request: None
        """Gives the response to a request, or None to answer it as usual."""
        self.page_size = 0
        self.blobs_at = None
        """Another front, to redirect blob downloads to."""
        self.referrers = None
        """Descriptors by digest, to offer the referrers API, which crane lacks."""
        self.tamper = {}
        """Functions that change a body, by a part of the path."""
        self.requests = []
        self._backend = backend

    def count(self, part, method="GET"):
        return sum(part in each.path and each.method == method for each in self.requests)

    def docker_config(self, login=None):
        auth = base64.b64encode((login or self.login).encode()).decode()
        return {".dockerconfigjson": json.dumps({"auths": {self.host: {"auth": auth}}})}

    async def handle(self, request):
        presented = request.headers.get("Authorization")
        for_proxy = request.headers.get("Proxy-Authorization")
        self.requests.append(Request(request.method, request.path, presented, for_proxy))
        if request.method == "CONNECT":
            return web.Response(status=405)
        if (response := self.intercept(request)) is not None:
            return response
        basic = self.login and f"Basic {base64.b64encode(self.login.encode()).decode()}"
        if request.path == "/token":
            return await self._grant(
                request, allowed=presented == basic or (self.public and not presented)
            )
        if self.tokens is not None:
            if (presented or "").removeprefix("Bearer ") not in self.tokens:
                challenge = f'Bearer realm="{self.base}/token",service="front"'
                return web.Response(status=401, headers={"WWW-Authenticate": challenge})
        elif basic and presented != basic:
            return web.Response(status=401, headers={"WWW-Authenticate": 'Basic realm="front"'})
        if self.blobs_at and "/blobs/" in request.path:
            return web.Response(status=307, headers={"Location": self.blobs_at.base + request.path})
        if self.referrers is not None and "/referrers/" in request.path:
            found = self.referrers.get(request.path.rpartition("/")[2], [])
            return web.json_response({"schemaVersion": 2, "manifests": found})
        return await self._relay(request)

    async def _grant(self, request, *, allowed):
        asked = await request.post() if request.method == "POST" else request.query
        if request.method == "POST":
            password = f"{asked.get('username')}:{asked.get('password')}"
            allowed = asked.get("refresh_token", password) == self.login
        if (
            not allowed
            or asked["service"] != "front"
            or not asked.get("scope", ":pull").endswith(":pull")
        ):
            return web.Response(status=401)
        self.tokens.add(token := secrets.token_hex(8))
        return web.json_response(
            {"access_token" if request.method == "POST" else "token": token} | self.grant
        )

    async def _relay(self, request):
        url = f"http://{self._backend}{request.path}"
        async with aiohttp.request(request.method, url) as answer:
            body = await answer.read()
        headers = {name: answer.headers[name] for name in _RELAYED if name in answer.headers}
        if request.method == "HEAD":
            return web.Response(status=answer.status, headers=headers)
        headers.pop("Content-Length", None)
        if self.page_size and request.path.endswith("/tags/list"):
            rest = [
                t for t in sorted(json.loads(body)["tags"]) if t > request.query.get("last", "")
            ]
            page = rest[: self.page_size]
            body = json.dumps({"tags": page}).encode()
            if page != rest:
                headers["Link"] = f'<{request.path}?last={page[-1]}>; rel="next"'
        for part, change in self.tamper.items():
            body = change(body) if part in request.path else body
        return web.Response(status=answer.status, body=body, headers=headers)


class Registry:
    """Pushes go straight to crane, below a prefix of the test's own. `url` is open plain HTTP."""

    def __init__(self, backend, programs, tools, directory, stack, loop):
        self._backend = backend
        self._prefix = f"t{secrets.token_hex(4)}"
        self.url = f"oci://{backend}/{self._prefix}"
        self._directory = directory
        self._stack = stack
        self._loop = loop
        environment = {"HOME": str(directory), "COSIGN_PASSWORD": ""}
        self._cosign = Program([str(programs / "cosign")], environment)
        self._helm = Program([str(tools / "helm")], environment)
        self._flux = Program([str(tools / "flux")], environment)

    def front(self, *, tls=None, **settings):
        front = Front(self._backend)
        vars(front).update(settings)

        async def start():
            runner = web.ServerRunner(web.Server(front.handle), shutdown_timeout=0.1)
            await runner.setup()
            await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
            return runner

        runner = self._run(start())
        self._stack.callback(lambda: self._run(runner.cleanup()))
        front.host = f"127.0.0.1:{runner.addresses[0][1]}"
        front.base = f"{'https' if tls else 'http'}://{front.host}"
        front.url = f"oci://{front.host}/{self._prefix}"
        return front

    def push_chart(self, archive):
        """With `helm push`. Gives the manifest's digest, as the other pushes do."""
        result = self._helm.run("push", archive, self.url, "--plain-http")
        assert result.returncode == 0, result.stderr
        return (result.stdout + result.stderr).partition("Digest: ")[2].split()[0]

    def push_files(self, name, tag, files):
        """With `flux push artifact`."""
        folder = self._directory / secrets.token_hex(4)
        for path, text in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text)
        origin = ("--source=https://git.invalid/app", "--revision=main@sha1:abc")
        target = f"{self.url}/{name}:{tag}"
        options = (f"--path={folder}", "--insecure-registry", "--output=json")
        return json.loads(self._flux("push", "artifact", target, *origin, *options))["digest"]

    def put_layer(self, name="app", tag="1.0.0"):
        """The smallest artifact, without running a program. It needs `operation: copy`."""
        layer = self.put_blob(name, b"{}")
        manifest = {"schemaVersion": 2, "mediaType": MANIFEST, "config": layer, "layers": [layer]}
        return self.put_manifest(name, tag, manifest)

    def put_blob(self, name, content, media_type="application/octet-stream"):
        digest = _digest(content)
        self._call("POST", name, f"blobs/uploads/?digest={digest}", content)
        return {"mediaType": media_type, "digest": digest, "size": len(content)}

    def put_manifest(self, name, tag, manifest):
        body = manifest if isinstance(manifest, bytes) else json.dumps(manifest).encode()
        media_type = json.loads(body).get("mediaType", MANIFEST)
        self._call("PUT", name, f"manifests/{tag or _digest(body)}", body, media_type)
        return _digest(body)

    def manifest(self, name, reference):
        return self._call("GET", name, f"manifests/{reference}")

    def blob(self, name, digest):
        return self._call("GET", name, f"blobs/{digest}")

    def tag(self, name, digest, tag):
        self.put_manifest(name, tag, self.manifest(name, digest))

    def public_key(self, key):
        """Of the pair with that name, which is made on first use."""
        prefix = self._directory / key
        if not prefix.with_suffix(".pub").exists():
            self._cosign("generate-key-pair", f"--output-key-prefix={prefix}")
        return prefix.with_suffix(".pub").read_text()

    def sign(self, name, digest, key, *, bundle=True):
        self.public_key(key)
        self._cosign(
            *("sign", "--yes", "--allow-http-registry", *_OFFLINE),
            f"--key={self._directory / key}.key",
            f"--new-bundle-format={str(bundle).lower()}",
            f"{self._backend}/{self._prefix}/{name}@{digest}",
        )

    def _call(self, method, name, path, body=None, media_type="application/octet-stream"):
        url = f"http://{self._backend}/v2/{self._prefix}/{name}/{path}"
        request = urllib.request.Request(url, body, {"Content-Type": media_type}, method=method)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
            return answer.read()

    def _run(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(30)


def _digest(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


@pytest.fixture(scope="session")
def _crane():
    programs = pinned.install(PACKAGES, programs=PACKAGES)
    address = "127.0.0.1", free_port()
    backend = f"127.0.0.1:{address[1]}"

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(address) == 0

    # The fronts have a loop of their own, so that they answer while a test runs a program.
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    command = [programs / "crane", "registry", "serve", f"--address={backend}"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as crane:
        try:
            asyncio.run_coroutine_threadsafe(eventually(is_listening), loop).result()
            yield backend, programs, loop
        finally:
            crane.kill()
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()


@pytest.fixture
def registry(_crane, tools, tmp_path_factory):
    backend, programs, loop = _crane
    with contextlib.ExitStack() as stack:
        yield Registry(backend, programs, tools, tmp_path_factory.mktemp("registry"), stack, loop)
