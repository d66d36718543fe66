"""The HelmChart kind."""

from typing import Literal

from pydantic import Field

from helmrunner.api.base import Model, Rule, empty_list
from helmrunner.api.meta import KubeObject
from helmrunner.api.resources import HELM_CHART, Key, ObjectRef
from helmrunner.api.sources.common import IdentityVerification, SourceSpec, SourceStatus

ChartSourceKind = Literal["HelmRepository", "GitRepository", "Bucket"]


class LocalSourceReference(Model):
    api_version: str = ""
    """API version of the source."""
    kind: ChartSourceKind
    """Kind of the source."""
    name: str
    """Name of the source, in the same namespace."""


class ChartSelection(Model):
    """What a HelmChart has in common with its template in a HelmRelease."""

    chart: str
    """The chart's name in a HelmRepository, or its path in a GitRepository or Bucket."""
    version: str = "*"
    """A version, or a range of which the highest is taken. Only for a HelmRepository."""
    reconcile_strategy: Literal["ChartVersion", "Revision"] = "ChartVersion"
    """What makes a new artifact: a new chart version, or any new revision of the source."""
    values_files: list[str] = Field(default_factory=empty_list)
    """Files that are merged in order to replace the chart's values.yaml."""
    ignore_missing_values_files: bool = False
    """Skip valuesFiles that do not exist, instead of failing."""


class HelmChartSpec(ChartSelection, SourceSpec):
    rules = (
        Rule(
            "!has(self.verify) || self.sourceRef.kind == 'HelmRepository'",
            "verify needs a sourceRef of kind HelmRepository",
        ),
    )

    source_ref: LocalSourceReference
    """The source that holds the chart."""
    verify: IdentityVerification | None = None
    """Checks the signature of a chart from an OCI registry."""


class HelmChartStatus(SourceStatus):
    observed_source_artifact_revision: str = ""
    """Revision of the source that the chart was taken from."""
    observed_chart_name: str = ""
    """The chart's name in its Chart.yaml."""
    observed_values_files: list[str] = Field(default_factory=empty_list)
    """The values files that went into the artifact."""
    url: str = ""
    """Where to download the newest artifact. Prefer artifact.url."""


def _blank_spec() -> HelmChartSpec:
    source_ref = LocalSourceReference(kind="HelmRepository", name="")
    return HelmChartSpec(chart="", interval="", source_ref=source_ref)


class HelmChart(KubeObject):
    """One chart, taken from a source and packaged."""

    resource = HELM_CHART
    spec: HelmChartSpec = Field(default_factory=_blank_spec)
    """Which chart to fetch, and from where."""
    status: HelmChartStatus = Field(default_factory=HelmChartStatus)
    """The outcome of the last fetch."""

    @property
    def source(self) -> ObjectRef:
        reference = self.spec.source_ref
        return ObjectRef(reference.kind, Key(self.metadata.namespace, reference.name))
