"""Rendering while noting the Secrets that a chart reads, so that their passwords can be masked."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Any

from helmrunner.api.resources import Object
from helmrunner.compare import passwords
from helmrunner.helm.preview import Manifests, Preview
from helmrunner.kube.client import KubeClient
from helmrunner.release import manifest

_SECRETS = re.compile(r"/api/v1/(namespaces/[^/]+/)?secrets\b(?!.*[?&]watch=)")


async def render(preview: Preview) -> tuple[Manifests, frozenset[str]]:
    """The manifests, unmasked, and the passwords that the chart made or may have copied."""
    read: list[Object] = []
    if preview.cluster:
        async with _Noting(preview.cluster.kube, read) as kube:
            found = await replace(preview, cluster=replace(preview.cluster, kube=kube)).render()
    else:
        found = await preview.render()
    return found, await asyncio.to_thread(passwords.of, found.objects + found.hooks, read)


class _Noting(KubeClient):
    def __init__(self, kube: KubeClient, read: list[Object]) -> None:
        super().__init__(kube.config)
        self._reader = kube
        self._read = read

    @contextlib.asynccontextmanager
    async def stream(self, method: str, target: str, **options: Any) -> AsyncIterator[Any]:
        async with self._reader.stream(method, target, **options) as response:
            if response.ok and _SECRETS.match(target):
                self._read += await asyncio.to_thread(manifest.secrets_in, await response.read())
            yield response
