"""The caches, watches and clients that all reconciles of HelmReleases share."""

import contextlib
import functools
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key
from helmrunner.compare import diagnosis, stored_release
from helmrunner.controller.context import Context
from helmrunner.controller.metrics import instruments
from helmrunner.controller.releases.drift.detector import DriftDetector
from helmrunner.controller.releases.folders.cache import FolderCache
from helmrunner.controller.releases.folders.children import Children
from helmrunner.controller.releases.folders.moves import MoveFinder
from helmrunner.controller.releases.inputs.chart_template import ChartTemplates
from helmrunner.controller.releases.inputs.charts import Charts, ChartVersion
from helmrunner.controller.releases.inputs.dependencies import Dependencies
from helmrunner.controller.releases.inputs.local_charts import LocalChartCleanup
from helmrunner.controller.releases.inputs.values import ValuesLoader
from helmrunner.controller.releases.ownership import Ownership
from helmrunner.controller.releases.projects import ProjectChecks
from helmrunner.controller.releases.requests.cancel import RunningActions
from helmrunner.controller.releases.rollout.watch import MemberWatch
from helmrunner.controller.runtime.workers import Workers
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.clusters import Clusters
from helmrunner.helm.context import ReleaseOptions
from helmrunner.helm.release import Release
from helmrunner.helm.runner import HelmRunner
from helmrunner.preview import next_source
from helmrunner.release import record
from helmrunner.release.observation import Observation
from helmrunner.release.requests import DesiredChange
from helmrunner.release.state import Desired
from helmrunner.release.target import Target
from helmrunner.release.values import Values
from helmrunner.sources.artifacts import Artifacts


@dataclass(frozen=True)
class Inputs:
    """The chart and the values that a HelmRelease asks for."""

    chart: ChartVersion
    values: Values
    values_digest: str

    @property
    def desired(self) -> Desired:
        chart, digest = self.chart, self.values_digest
        pin = record.revision_label(chart.source_revision) if chart.pinned else ""
        return Desired(chart.name, chart.version, digest, chart.app_version, chart.oci_digest, pin)

    def change(self, as_written: HelmRelease, revision: str = "") -> DesiredChange:
        if self.chart.local:
            return DesiredChange.of_local(as_written, self.chart.local.digest, self.values_digest)
        assert self.chart.source is not None
        contents = next_source.contents_of(as_written, self.chart.source)
        return DesiredChange(as_written, self.chart.version, self.values_digest, contents, revision)


class Services:
    def __init__(
        self,
        context: Context,
        runner: HelmRunner,
        clusters: Clusters,
        artifacts: Artifacts,
        workers: Workers,
    ) -> None:
        enqueue = workers.enqueue

        def input_changed(key: Key) -> None:
            enqueue(key)
            self.running_actions.reconsider(key)

        self._runner = runner
        self._workers = workers
        self.context = context
        self.settings = context.settings
        self.clusters = clusters
        self.running_actions = RunningActions(context)
        self.chart_templates = ChartTemplates(context)
        self.folders = FolderCache(context, artifacts)
        self.children = Children(context, enqueue)
        self.moves = MoveFinder(context, self.folders)
        self.charts = Charts(context, artifacts, self.folders, input_changed)
        self.local_chart_cleanup = LocalChartCleanup(context.kube, clusters)
        self.project_checks = ProjectChecks(
            context, runner.context, clusters, artifacts, self.charts, enqueue
        )
        self.values = ValuesLoader(context, input_changed)
        self.dependencies = Dependencies(context, enqueue)
        self.members = MemberWatch(context)
        self.members.on_leader_changed = enqueue
        self.ownership = Ownership(context, enqueue)
        self.drift = DriftDetector(context, enqueue, self.values)
        self.records: dict[Key, Observation] = {}
        """Each release's newest Helm record, so that a reconcile need not decode it again."""

    async def load_inputs(self, release: HelmRelease, revision: str = "") -> Inputs:
        with instruments.phase("source"):
            chart = await self.charts.resolve(release, revision)
        with instruments.phase("values"):
            return Inputs(chart, *await self.values.load(release))

    def open(
        self,
        cluster: Cluster,
        release: HelmRelease,
        target: Target | None = None,
        *,
        options: ReleaseOptions | None = None,
    ) -> contextlib.AbstractAsyncContextManager[Release]:
        """Takes the Helm release's mutex. Each of its writes is checked against its projects."""
        options = replace(
            options or ReleaseOptions(),
            admit=functools.partial(self.project_checks.rules, release, cluster),
            examine=functools.partial(diagnosis.examine, cluster),
            may_start_action=functools.partial(self._workers.note_action, release.key),
        )
        return self._runner.hold(cluster, release, target, options=options)

    @contextlib.asynccontextmanager
    async def open_current(self, release: HelmRelease) -> AsyncIterator[Release]:
        """Opens the Helm release that the status names, even if the spec names another by now."""
        async with (
            self.clusters.of(release) as cluster,
            self.open(cluster, release, Target.current(release)) as helm,
        ):
            yield helm

    async def observe(self, release: HelmRelease, helm: Release) -> Observation | None:
        known, algorithm = self.records.pop(release.key, None), self.settings.snapshot_digest_algo
        if seen := await stored_release.observe(release, helm.storage, algorithm, known):
            self.records[release.key] = seen
        return seen

    async def observe_own(self, release: HelmRelease, helm: Release) -> Observation | None:
        """Reads the newest record. Raises `Blocked` if the release is another HelmRelease's."""
        seen = await self.observe(release, helm)
        await self.ownership.check(release, helm.target, seen.owner if seen else None)
        return seen

    def forget(self, key: Key) -> None:
        self.project_checks.forget(key)
        self.charts.unpin(key)
        self.values.forget(key)
        self.running_actions.forget_changes(key)
        self.stop_watching(key)

    def stop_watching(self, key: Key) -> None:
        """Stops watching the objects, so that an action's writes do not enqueue the release."""
        self.records.pop(key, None)
        self.drift.forget(key)
        self.children.forget(key)
