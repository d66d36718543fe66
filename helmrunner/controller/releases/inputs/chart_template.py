"""The HelmChart that `spec.chart` stands for."""

from helmrunner.api.helmrelease import ChartTemplate, HelmRelease
from helmrunner.api.resources import HELM_CHART, Key, Object
from helmrunner.api.sources import HelmChart
from helmrunner.controller.context import Context
from helmrunner.controller.releases.blocked import Blocked
from helmrunner.controller.releases.status_writer import StatusWriter
from helmrunner.formats import durations
from helmrunner.kube import errors
from helmrunner.release import annotations, transitions
from helmrunner.release.objects import manifest


class ChartTemplates:
    def __init__(self, context: Context) -> None:
        self._kube = context.kube
        self._store = context.store(HelmChart)
        self._shard_labels = context.store(HelmRelease).selector.keys

    async def sync(self, progress: StatusWriter) -> None:
        release = progress.release
        template = release.spec.chart if annotations.folder(release) is None else None
        if template is None or release.status.helm_chart != str(release.helm_chart_key):
            await self.remove(progress)
        if template is None:
            return
        key = release.helm_chart_key
        existing = self._store.get(key)
        if existing and (owner := manifest.origin_of(existing.metadata.labels)) not in (
            None,
            release.key,
        ):
            raise Blocked("ArtifactFailed", f"HelmChart '{key}' belongs to HelmRelease '{owner}'")
        wanted = self._build(release, template)
        # A new generation may have dropped a label, which comparing would not show.
        unseen = release.metadata.generation > release.status.last_attempted_generation
        if (
            not existing
            or not _covers(existing, wanted)
            or (unseen and _has_more(existing, wanted))
        ):
            await self._apply(progress, wanted, existing)
        progress.release = transitions.changed(progress.release, helm_chart=str(key))

    async def remove(self, progress: StatusWriter) -> None:
        if not (named := progress.release.status.helm_chart or self._unrecorded(progress.release)):
            return
        namespace, _, name = named.partition("/")
        existing = self._store.get(Key(namespace, name))
        ours = existing is None or manifest.origin_of(existing.metadata.labels) in (
            None,
            progress.release.key,
        )
        if ours and await self._kube.delete(HELM_CHART, namespace, name):
            progress.event("HelmChartDeleted", f"deleted HelmChart '{named}'")
        progress.release = transitions.changed(progress.release, helm_chart="")

    def _unrecorded(self, release: HelmRelease) -> str:
        """The HelmChart of a restored release that is deleted before its status names it."""
        key = release.helm_chart_key
        existing = self._store.get(key) if release.metadata.deletion_timestamp else None
        ours = existing and manifest.origin_of(existing.metadata.labels) == release.key
        return str(key) if ours else ""

    async def _apply(
        self, progress: StatusWriter, wanted: Object, existing: HelmChart | None
    ) -> None:
        key = Key.of(wanted)
        try:
            applied = self._store.remember(await self._kube.apply(HELM_CHART, wanted))
        except errors.ApiError as error:
            if error.transient:
                raise
            raise Blocked("ArtifactFailed", f"cannot apply HelmChart '{key}': {error}") from error
        source = applied.spec.source_ref
        what = f"HelmChart/{key} with SourceRef '{source.kind}/{key.namespace}/{source.name}'"
        if existing is None:
            progress.event("HelmChartCreated", f"Created {what}")
        elif existing.metadata.generation != applied.metadata.generation:
            progress.event("HelmChartConfigured", f"Configured {what}")

    def _build(self, release: HelmRelease, template: ChartTemplate) -> Object:
        spec = template.spec.dump()
        spec["sourceRef"] = {"kind": spec["sourceRef"]["kind"], "name": spec["sourceRef"]["name"]}
        # Spelt as Flux spells it: a new generation can change the chart's version.
        interval = durations.parse(template.spec.interval or release.spec.interval)
        spec["interval"] = durations.format(interval)
        own = template.metadata
        shard = {k: v for k, v in release.metadata.labels.items() if k in self._shard_labels}
        metadata: Object = {
            **release.helm_chart_key._asdict(),
            "labels": shard | (own.labels if own else {}) | release.origin_labels,
        }
        if own and own.annotations:
            metadata["annotations"] = own.annotations
        return {
            "apiVersion": HELM_CHART.api_version,
            "kind": HELM_CHART.kind,
            "metadata": metadata,
            "spec": spec,
        }


def _covers(existing: HelmChart, wanted: Object) -> bool:
    spec = existing.spec.dump()
    spec.pop("suspend", None)
    metadata = wanted["metadata"]
    return bool(
        spec == wanted["spec"]
        and metadata["labels"].items() <= existing.metadata.labels.items()
        and metadata.get("annotations", {}).items() <= existing.metadata.annotations.items()
    )


def _has_more(existing: HelmChart, wanted: Object) -> bool:
    have, want = existing.metadata, wanted["metadata"]
    return (have.labels, have.annotations) != (want["labels"], want.get("annotations", {}))
