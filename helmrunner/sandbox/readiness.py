"""The readiness check of each program in a sandbox."""

import asyncio

import aiohttp

from helmrunner.api import resources
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient
from helmrunner.release.health import kstatus
from helmrunner.sandbox import egress, programs
from helmrunner.sandbox.folder import Folder, SandboxState

_TIMEOUT = aiohttp.ClientTimeout(total=10)


async def is_ready(
    program: str, state: SandboxState, kube: KubeClient, *, folder: Folder | None = None
) -> bool:
    try:
        match program:
            case programs.API_SERVER:
                async with kube.stream("GET", "/readyz", timeout=_TIMEOUT) as response:
                    ready = response.status == 200
                return ready and bool(await kube.find(resources.NAMESPACE, "", "default"))
            case programs.CONTROLLER_MANAGER:
                return bool(await kube.find(resources.SERVICE_ACCOUNT, "default", "default"))
            case programs.CONTROLLER:
                return await _answers(state.ports["health"], "/readyz")
            case programs.CHARTS:
                return await _answers(state.ports["charts"], "/index.yaml")
            case programs.EGRESS:
                return folder is not None and await egress.is_listening(folder.data)
            case _:
                _, writer = await asyncio.open_connection("127.0.0.1", state.ports[program])
                writer.close()
                return True
    except (errors.KubeError, aiohttp.ClientError, OSError):
        return False


async def _answers(port: int, path: str) -> bool:
    async with aiohttp.request("GET", f"http://127.0.0.1:{port}{path}", timeout=_TIMEOUT) as answer:
        return answer.status == 200


async def install_crds(kube: KubeClient) -> None:
    """Creates helmrunner's CRDs and waits until they are served. Existing ones are kept."""
    from helmrunner.api import crds

    async def install(definition: resources.Object) -> None:
        name = definition["metadata"]["name"]
        if not await kube.find(resources.CRD, "", name, metadata_only=True):
            await kube.apply(resources.CRD, definition, manager="helmrunner")
        while not kstatus.is_true(await kube.get(resources.CRD, "", name), "Established"):
            await asyncio.sleep(0.05)

    try:
        async with asyncio.timeout(60):
            await asyncio.gather(*map(install, crds.definitions()))
    except TimeoutError:
        raise errors.KubeError("the CRDs were not established within 60s") from None
