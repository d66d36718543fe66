"""Renders a chart and records the Secrets that it reads, so that they can be masked."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Any

from helmrunner.api.resources import Object
from helmrunner.helm.dry_run.render import DryRun, RenderedManifests
from helmrunner.helm.errors import ActionAborted
from helmrunner.kube.client import Exchange
from helmrunner.masking import passwords
from helmrunner.masking.masker import Masker
from helmrunner.release.objects import manifest

_SECRETS = re.compile(r"/api/v1/(namespaces/[^/]+/)?secrets\b(?!.*[?&]watch=)")


async def render(preview: DryRun) -> tuple[RenderedManifests, frozenset[str]]:
    """The manifests, unmasked, and the passwords that the chart made or may have copied.

    An error is masked here, since only this function knows what the chart looked up.
    """
    read: list[Object] = []

    @contextlib.asynccontextmanager
    async def record_secrets(_method: str, target: str, exchange: Exchange) -> AsyncIterator[Any]:
        async with exchange as response:
            if response.ok and _SECRETS.match(target):
                read.extend(await asyncio.to_thread(manifest.secrets_in, await response.read()))
            yield response

    if cluster := preview.cluster:
        kube = cluster.kube.intercepted(record_secrets)
        preview = replace(preview, cluster=replace(cluster, kube=kube))
    try:
        found = await preview.render()
    except ActionAborted as error:
        if not read:
            raise
        records = [preview.last] if preview.last else []
        masker = Masker.of(preview.release, preview.values, records=records, read=read)
        raise type(error)(await asyncio.to_thread(masker.message, str(error))) from None
    return found, await asyncio.to_thread(passwords.of, found.objects + found.hooks, read)
