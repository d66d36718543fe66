"""Creates, updates and deletes the HelmChart that `spec.chart` describes."""

import operator

from helmrunner.api import reasons
from helmrunner.api.helmrelease import ChartTemplate, HelmRelease
from helmrunner.api.resources import HELM_CHART, Key, Object
from helmrunner.api.sources import HelmChart
from helmrunner.controller.context import Context
from helmrunner.controller.releases.blocked import Blocked
from helmrunner.formats import durations
from helmrunner.kube import errors
from helmrunner.release import annotations, transitions
from helmrunner.release.objects import manifest


class ChartTemplates:
    def __init__(self, context: Context) -> None:
        self._kube = context.kube
        self._events = context.events
        self._store = context.store(HelmChart)
        self._shard_labels = context.store(HelmRelease).selector.keys

    async def remove_stale(self, release: HelmRelease) -> HelmRelease:
        """Deletes the HelmChart in the status, if the spec now describes another or none."""
        if _template(release) and release.status.helm_chart == str(release.helm_chart_key):
            return release
        return await self.remove(release)

    async def apply(self, release: HelmRelease) -> HelmRelease:
        """Makes the HelmChart match the template, and names it in the status."""
        if (template := _template(release)) is None:
            return release
        key = release.helm_chart_key
        existing = self._store.get(key)
        if (owner := _owner(existing)) not in (None, release.key):
            message = f"HelmChart '{key}' belongs to HelmRelease '{owner}'"
            raise Blocked(reasons.ARTIFACT_FAILED, message)
        desired = self._build(release, template)
        # Extra labels may be someone else's, so only a new generation can have dropped them.
        edited = release.metadata.generation > release.status.last_attempted_generation
        if not (existing and _matches(existing, desired, exactly=edited)):
            await self._write(release, desired, existing)
        return transitions.changed(release, helm_chart=str(key))

    async def remove(self, release: HelmRelease) -> HelmRelease:
        """Deletes the release's HelmChart, unless another release owns it by now."""
        named, key = release.status.helm_chart, release.helm_chart_key
        if release.metadata.deletion_timestamp and _owner(self._store.get(key)) == release.key:
            named = named or str(key)  # A restored release's status may not name it yet.
        if not named:
            return release
        namespace, _, name = named.partition("/")
        ours = _owner(self._store.get(Key(namespace, name))) in (None, release.key)
        if ours and await self._kube.delete(HELM_CHART, namespace, name):
            self._events.record(release, reasons.HELM_CHART_DELETED, f"deleted HelmChart '{named}'")
        return transitions.changed(release, helm_chart="")

    async def _write(
        self, release: HelmRelease, desired: Object, existing: HelmChart | None
    ) -> None:
        key = Key.of(desired)
        try:
            applied = self._store.remember(await self._kube.apply(HELM_CHART, desired))
        except errors.ApiError as error:
            if error.transient:
                raise
            message = f"cannot apply HelmChart '{key}': {error}"
            raise Blocked(reasons.ARTIFACT_FAILED, message) from error
        what = f"HelmChart/{key} with SourceRef '{applied.source.kind}/{applied.source.key}'"
        if existing is None:
            self._events.record(release, reasons.HELM_CHART_CREATED, f"Created {what}")
        elif existing.metadata.generation != applied.metadata.generation:
            self._events.record(release, reasons.HELM_CHART_CONFIGURED, f"Configured {what}")

    def _build(self, release: HelmRelease, template: ChartTemplate) -> Object:
        spec = template.spec.dump()
        spec["sourceRef"] = {"kind": spec["sourceRef"]["kind"], "name": spec["sourceRef"]["name"]}
        # The interval is formatted as Flux does it. Otherwise taking over would start a new
        # generation of the HelmChart, which can change the chart's version.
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
        head = {"apiVersion": HELM_CHART.api_version, "kind": HELM_CHART.kind}
        return head | {"metadata": metadata, "spec": spec}


def _template(release: HelmRelease) -> ChartTemplate | None:
    return release.spec.chart if annotations.folder(release) is None else None


def _owner(chart: HelmChart | None) -> Key | None:
    return manifest.origin_of(chart.metadata.labels) if chart else None


def _matches(existing: HelmChart, desired: Object, *, exactly: bool) -> bool:
    """Unless `exactly`, the HelmChart may have further labels and annotations."""
    spec, metadata = existing.spec.dump(), desired["metadata"]
    spec.pop("suspend", None)
    fits = operator.eq if exactly else operator.le
    return spec == desired["spec"] and all(
        fits(metadata.get(name, {}).items(), getattr(existing.metadata, name).items())
        for name in ("labels", "annotations")
    )
