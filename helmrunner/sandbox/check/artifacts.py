"""Serves folders of this machine to the sandbox's controller, as the artifacts of sources."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from pathlib import Path

from aiohttp import web

from helmrunner.api.resources import Object, ObjectRef
from helmrunner.errors import SandboxError
from helmrunner.files.kinds import RESOURCES
from helmrunner.kube.client import KubeClient
from helmrunner.release import conditions, requests
from helmrunner.sources import cache
from helmrunner.sources.files import archive, temp_dirs

_ANSWER_SECONDS, _POLL_SECONDS = 60, 0.05


@dataclass
class ArtifactServer:
    kube: KubeClient
    folder: Path
    url: str
    _artifacts: dict[Path, Object] = field(default_factory=dict)

    async def publish(self, ref: ObjectRef, root: Path) -> None:
        """Creates a suspended source, which fetches nothing, with `root` as its artifact."""
        resource, host = RESOURCES[ref.kind], self.url.split("/")[2]
        origins = {
            "GitRepository": {"url": f"http://{host}"},
            "OCIRepository": {"url": f"oci://{host}/none"},
            "Bucket": {"endpoint": host, "bucketName": "none"},
        }
        origin = origins.get(ref.kind)
        spec = origin | {"interval": "1h", "suspend": True} if origin else {}
        type_ = {"apiVersion": resource.api_version, "kind": resource.kind}
        obj: Object = {**type_, "metadata": ref.key._asdict(), "spec": spec}
        obj = await self.kube.apply(resource, obj, manager=requests.MANAGER)
        artifact = await self._artifact_of(root)
        # The controller writes a new source's status once, and that would drop the artifact.
        deadline = time.monotonic() + _ANSWER_SECONDS
        while origin and obj.get("status", {}).get("observedGeneration", 0) < 1:
            if time.monotonic() > deadline:
                raise SandboxError("the sandbox's controller does not answer")
            await asyncio.sleep(_POLL_SECONDS)
            obj = await self.kube.get(resource, *ref.key)
        patch = {"status": {"artifact": artifact}}
        await self.kube.patch(
            resource, *ref.key, patch, manager=requests.MANAGER, subresource="status"
        )

    async def _artifact_of(self, root: Path) -> Object:
        if root not in self._artifacts:
            # The name is random, because other users of the machine can reach the port.
            path = self.folder / f"{secrets.token_hex()}.tar.gz"
            await temp_dirs.run_in_thread(archive.pack, root, path)
            digest = (await cache.measure(path)).digest
            self._artifacts[root] = {
                "path": path.name,
                "url": f"{self.url}{path.name}",
                "revision": f"local@{digest}",
                "digest": digest,
                "lastUpdateTime": conditions.timestamp(),
            }
        return self._artifacts[root]


@contextlib.asynccontextmanager
async def serve(kube: KubeClient) -> AsyncIterator[ArtifactServer]:
    async with temp_dirs.folder() as folder:
        app = web.Application()
        app.router.add_static("/", folder)
        runner = web.AppRunner(app, access_log=None)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            yield ArtifactServer(kube, folder, f"http://127.0.0.1:{runner.addresses[0][1]}/")
        finally:
            await runner.cleanup()
