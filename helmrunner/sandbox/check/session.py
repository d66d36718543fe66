"""A temporary sandbox, prepared for a check."""

import contextlib
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from helmrunner.api.resources import HELM_REPOSITORY, Key, ObjectRef
from helmrunner.concurrency.tasks import background
from helmrunner.kube.client import KubeClient
from helmrunner.kube.config import ClusterConfig
from helmrunner.operations.follow import Step
from helmrunner.sandbox import programs, remote_ban
from helmrunner.sandbox.charts import SKIPPING
from helmrunner.sandbox.check import artifacts, kinds
from helmrunner.sandbox.check.objects import Objects
from helmrunner.sandbox.check.updates import Report
from helmrunner.sandbox.cluster import Sandbox

_LOCAL_CHARTS = ObjectRef(HELM_REPOSITORY.kind, Key("default", "local"))


@dataclass(frozen=True)
class Session:
    kube: KubeClient
    objects: Objects
    artifacts: artifacts.ArtifactServer
    own_sources: frozenset[ObjectRef]
    """The sandbox's own sources, which replace any of the same name in the files."""


@contextlib.asynccontextmanager
async def start(
    charts: Path | None, report: Report, schema_urls: Sequence[str] = ()
) -> AsyncIterator[Session]:
    async with (
        Sandbox.temporary(charts=charts, schema_urls=schema_urls, user_logins=True) as sandbox,
        KubeClient(ClusterConfig.load(sandbox.kubeconfig)) as kube,
        artifacts.serve(kube) as server,
        background(kinds.remove_conversion_webhooks(kube)),
    ):
        for line in sandbox.log(programs.CHARTS) if charts else []:
            if line.startswith(SKIPPING):
                report(Step(_LOCAL_CHARTS.key, "ChartSkipped", line, warning=True))
        await remote_ban.impose(kube)
        yield Session(kube, Objects(kube), server, frozenset([_LOCAL_CHARTS] if charts else []))
