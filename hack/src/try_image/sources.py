"""One source of each kind, on loopback, that a new version of the chart can be published to."""

import asyncio
import contextlib
import io
import ssl
import subprocess
import tarfile
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import asyncssh

from helmrunner.api import resources
from helmrunner.sandbox import charts as indexes
from helmrunner.tools import pinned
from tests.support import certificates, git_server, http_server, registry
from tests.support.ports import free_port
from tests.support.programs import Program
from tests.support.waiting import eventually


@dataclass(frozen=True)
class Source:
    name: str
    resource: resources.Resource
    spec: dict[str, Any]
    publish: Callable[[Path], object]
    secret: dict[str, str] | None = None

    @property
    def reference(self) -> dict[str, Any]:
        """The part of a HelmRelease's spec that names the chart."""
        source = {"kind": self.resource.kind, "name": self.name}
        if self.resource == resources.OCI_REPOSITORY:
            return {"chartRef": source}
        return {"chart": {"spec": {"chart": "demo", "version": "*", "sourceRef": source}}}


@contextlib.asynccontextmanager
async def serve(directory: Path) -> AsyncIterator[list[Source]]:
    async with contextlib.AsyncExitStack() as stack:
        yield [await _http(stack), *await _git(stack, directory), await _oci(stack, directory)]


async def _http(stack: contextlib.AsyncExitStack) -> Source:
    server = await stack.enter_async_context(http_server.serve())

    def publish(path: Path) -> None:
        archive = indexes.Archive.of(path.read_bytes())
        server.files[f"/{archive.file_name}"] = archive.content
        server.files["/index.yaml"] = indexes.index([archive])

    return Source("http", resources.HELM_REPOSITORY, {"url": server.url}, publish)


async def _git(stack: contextlib.AsyncExitStack, directory: Path) -> list[Source]:
    """Over both HTTPS and SSH, since each needs programs and libraries of the image."""
    certificate, key = certificates.self_signed("git")
    (directory / "git.pem").write_text(certificate + key)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(directory / "git.pem")
    server = stack.enter_context(git_server.Server(directory / "git", tls=tls))
    host, user = (asyncssh.generate_private_key("ssh-ed25519") for _ in range(2))
    ssh = git_server.serve_ssh(server, host_key=host, client_keys=[user])
    port = await stack.enter_async_context(ssh)

    def source(name: str, base: str, secret: dict[str, str]) -> Source:
        repository = server.repository(name)

        def publish(path: Path) -> None:
            with tarfile.open(fileobj=io.BytesIO(path.read_bytes())) as archive:
                repository.commit({each.name: archive.extractfile(each).read() for each in archive})

        spec = repository.spec(url=f"{base}/{name}", secretRef={"name": name})
        return Source(name, resources.GIT_REPOSITORY, spec, publish, secret)

    keys = {
        "identity": user.export_private_key().decode(),
        "known_hosts": f"[127.0.0.1]:{port} {host.export_public_key().decode()}",
    }
    return [
        source("git-https", server.url, {"ca.crt": certificate}),
        source("git-ssh", f"ssh://127.0.0.1:{port}", keys),
    ]


async def _oci(stack: contextlib.AsyncExitStack, directory: Path) -> Source:
    crane = pinned.install(registry.PACKAGES, programs=["crane"]) / "crane"
    port = free_port()
    command = [crane, "registry", "serve", f"--address=127.0.0.1:{port}"]
    process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
    stack.callback(process.kill)

    async def is_listening() -> bool:
        with contextlib.suppress(OSError):
            (await asyncio.open_connection("127.0.0.1", port))[1].close()
            return True
        return False

    await eventually(is_listening)
    helm = Program([str(pinned.ensure() / "helm")], {"HOME": str(directory)})
    url = f"oci://127.0.0.1:{port}/charts"
    spec = {"url": f"{url}/demo", "insecure": True, "ref": {"semver": "*"}}
    return Source(
        "oci", resources.OCI_REPOSITORY, spec, lambda path: helm("push", path, url, "--plain-http")
    )
