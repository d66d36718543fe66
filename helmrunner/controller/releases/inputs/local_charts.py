"""Reads the chart of a `sync --chart` from its Secrets, and deletes those afterwards."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator
from dataclasses import dataclass

from helmrunner.api import reasons
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import HELM_RELEASE, SECRET
from helmrunner.controller.releases.blocked import Blocked
from helmrunner.helm.chart import Chart, ChartError
from helmrunner.helm.clusters import AccessError, Clusters
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient
from helmrunner.release import record, requests
from helmrunner.release.chart import local
from helmrunner.release.chart.local import LocalChart
from helmrunner.release.objects import manifest
from helmrunner.sources.files import temp_dirs

_log = logging.getLogger(__name__)


class Unreadable(Blocked):
    def __init__(self, why: object) -> None:
        super().__init__(reasons.ARTIFACT_FAILED, f"cannot load the local files: {why}")


@contextlib.asynccontextmanager
async def open_chart(kube: KubeClient, namespace: str, chart: LocalChart) -> AsyncIterator[Chart]:
    """The chart, if it has the digest that the sync named."""
    found = []
    for name in chart.secret_names:
        if (secret := await kube.find(SECRET, namespace, name)) is None:
            raise Unreadable(f"Secret '{namespace}/{name}' is gone")
        found.append(secret)
    async with temp_dirs.folder() as folder:

        def read() -> Chart:
            if local.digest_of(archive := local.archive_in(found)) != chart.digest:
                raise Unreadable("their Secrets do not have the digest that the sync named")
            (folder / "chart.tgz").write_bytes(archive)
            try:
                return Chart.read(folder / "chart.tgz")
            except ChartError as error:
                raise Unreadable(error) from None

        yield await asyncio.to_thread(read)


@dataclass(frozen=True)
class LocalChartCleanup:
    kube: KubeClient
    clusters: Clusters

    async def run(self, release: HelmRelease) -> None:
        """Deletes the unused Secrets. A failure is left to a later run or the garbage collector."""
        try:
            try:
                await self._delete_unused(self.kube, release)
            except errors.Forbidden:  # Under lockdown, only the release's account may delete.
                async with self.clusters.local_of(release) as cluster:
                    await self._delete_unused(cluster.kube, release)
        except (errors.KubeError, AccessError, ValueError) as error:
            _log.info("the Secrets of earlier local charts, if any, were not deleted: %s", error)

    async def _delete_unused(self, kube: KubeClient, release: HelmRelease) -> None:
        namespace, name = release.key
        labels, fields = f"{record.OWNER_NAME_LABEL}={name}", f"type={local.SECRET_TYPE}"
        found = await kube.list(SECRET, namespace, labels=labels, fields=fields, metadata_only=True)
        # The release is read after the list, so that it shows every request of those Secrets.
        if not found or not (raw := await self.kube.find(HELM_RELEASE, namespace, name)):
            return
        now = HelmRelease.parse(raw)
        users = requests.open_request_of(now), requests.hold_of(now)
        used = {n for each in users if each and each.chart for n in each.chart.secret_names}
        newest = requests.newest_id(now)
        for secret in found:
            awaits_request = manifest.annotations_of(secret).get(local.AFTER) == newest
            if not awaits_request and secret["metadata"]["name"] not in used:
                await kube.delete(SECRET, namespace, secret["metadata"]["name"])
