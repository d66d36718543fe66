"""What every pass works with."""

import contextlib
import functools
from collections.abc import AsyncIterator, Callable

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key
from helmrunner.compare import diagnosis
from helmrunner.controller.context import Context
from helmrunner.controller.releases.drift.detector import DriftDetector
from helmrunner.controller.releases.folders.cache import FolderCache
from helmrunner.controller.releases.folders.children import Children
from helmrunner.controller.releases.inputs.chart_template import ChartTemplates
from helmrunner.controller.releases.inputs.charts import Charts
from helmrunner.controller.releases.inputs.dependencies import Dependencies
from helmrunner.controller.releases.inputs.source_fetch import SourceFetcher
from helmrunner.controller.releases.inputs.values import ValuesLoader
from helmrunner.controller.releases.ownership import Ownership
from helmrunner.controller.releases.projects import ProjectChecks
from helmrunner.controller.releases.record_cache import RecordCache
from helmrunner.controller.releases.requests.cancel import Interruptions
from helmrunner.controller.runtime import workers
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.clusters import Clusters
from helmrunner.helm.options import ReleaseOptions
from helmrunner.helm.release import Release
from helmrunner.helm.runner import HelmRunner
from helmrunner.release.target import Target
from helmrunner.sources.artifacts import Artifacts


class Services:
    def __init__(
        self,
        context: Context,
        runner: HelmRunner,
        clusters: Clusters,
        artifacts: Artifacts,
        wake: Callable[[Key], None],
    ) -> None:
        self.settings = context.settings
        self.interruptions = Interruptions(context)

        def overtake(key: Key) -> None:
            wake(key)
            self.interruptions.reconsider(key)

        self._runner = runner
        self.clusters = clusters
        self.templates = ChartTemplates(context)
        self.folders = FolderCache(context, artifacts)
        self.children = Children(context, self.folders, wake)
        self.charts = Charts(context, artifacts, self.folders, overtake)
        self.enforcement = ProjectChecks(
            context, runner.context, clusters, artifacts, self.charts, wake
        )
        self.fetcher = SourceFetcher(context)
        self.values = ValuesLoader(context, overtake)
        self.ordering = Dependencies(context, wake)
        self.ownership = Ownership(context, wake)
        self.observer = RecordCache(context.settings.snapshot_digest_algo)
        self.drift = DriftDetector(context, wake, self.values)

    @contextlib.asynccontextmanager
    async def hold(
        self, cluster: Cluster, release: HelmRelease, target: Target | None = None
    ) -> AsyncIterator[Release]:
        """The Helm release under its mutex, with each of its writes held to its projects."""
        options = ReleaseOptions(
            admit=functools.partial(self.enforcement.admission, release, cluster),
            examine=functools.partial(diagnosis.examine, cluster),
            may_start_action=workers.before_action,
        )
        async with self._runner.hold(cluster, release, target, options=options) as helm:
            yield helm

    def forget(self, key: Key) -> None:
        self.enforcement.forget(key)
        self.charts.unpin(key)
        self.values.forget(key)
        self.stop_watching(key)

    def stop_watching(self, key: Key) -> None:
        """What an action does to the objects is no drift, and must not wake a failing release."""
        self.observer.forget(key)
        self.drift.forget(key)
        self.children.forget(key)
