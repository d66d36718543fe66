"""The content of a leader's chart whose record has no label for it, as one that Flux made."""

import asyncio
import contextlib

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import SECRET
from helmrunner.controller.releases.blocked import Blocked
from helmrunner.controller.releases.services import Services
from helmrunner.helm.chart import ChartError
from helmrunner.helm.chart import content as chart_content
from helmrunner.helm.clusters import AccessError
from helmrunner.kube.errors import KubeError
from helmrunner.release import history, record, requests


async def content_of(services: Services, release: HelmRelease) -> str:
    """That of the source's chart, if it has the record's version and templates. Else empty."""
    latest = history.latest(release.status.history)
    if latest is None or requests.HOLD in release.metadata.annotations:
        return ""
    with contextlib.suppress(Blocked, AccessError, KubeError, ChartError, record.CorruptRecord):
        offered = await services.charts.resolve(release)
        if (offered.name, offered.version) != (latest.chart_name, latest.chart_version):
            return ""
        namespace = release.status.storage_namespace or release.storage_namespace
        async with services.clusters.of(release) as cluster:
            name = record.secret_name(latest.name, latest.version)
            body = await asyncio.to_thread(
                record.decode, await cluster.kube.get(SECRET, namespace, name)
            )
        async with services.charts.open(offered, release) as chart:
            is_same = await asyncio.to_thread(
                chart_content.is_stored_as, chart.path, body.get("chart") or {}
            )
            return chart.content if is_same else ""
    return ""
