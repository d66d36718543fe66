"""The HelmRelease kind."""

import hashlib
from typing import Annotated, Any, Literal

from pydantic import Field, SkipValidation, field_validator

from helmrunner.api.actions import Action, Install, Rollback, Test, Uninstall, Upgrade
from helmrunner.api.base import Duration, Model, Name, NamespaceName, Rule, Schema, empty_list
from helmrunner.api.kustomize import CommonMetadata, PostRenderer, Selector
from helmrunner.api.meta import (
    ORIGIN_NAME_LABEL,
    ORIGIN_NAMESPACE_LABEL,
    KubeObject,
    LocalObjectReference,
)
from helmrunner.api.resources import HELM_RELEASE, Key
from helmrunner.api.sources.common import Verification
from helmrunner.api.sources.helmchart import ChartSelection, ChartSourceKind
from helmrunner.api.status import HelmReleaseStatus
from helmrunner.formats import durations, json_depth

DEFAULT_TIMEOUT = 300.0
DEFAULT_MAX_HISTORY = 5
MAX_RELEASE_NAME_LENGTH = 53

_TARGET_PATH = r"^([a-zA-Z0-9_\-.\\\/]|\[[0-9]{1,5}\])+$"


class CrossNamespaceReference(Model):
    api_version: str = ""
    """API version of the source."""
    name: Name
    """Name of the source."""
    namespace: NamespaceName = ""
    """Namespace of the source. Default: that of the HelmRelease."""


class SourceReference(CrossNamespaceReference):
    kind: ChartSourceKind
    """Kind of the source."""


class ChartReference(CrossNamespaceReference):
    kind: Literal["OCIRepository", "HelmChart", "ExternalArtifact"]
    """Kind of the source."""


class ChartTemplateSpec(ChartSelection):
    chart: Annotated[str, Schema(minLength=1, maxLength=2048)]
    """The chart's name in a HelmRepository, or its path in a GitRepository or Bucket."""
    source_ref: SourceReference
    """The source that holds the chart."""
    interval: Duration = ""
    """How often to look for a new version. Default: the HelmRelease's interval."""
    verify: Verification | None = None
    """Checks the signature of a chart from an OCI registry."""


class ChartTemplate(Model):
    metadata: CommonMetadata | None = None
    """Labels and annotations for the HelmChart."""
    spec: ChartTemplateSpec
    """Which chart to fetch, and from where."""


class ValuesReference(Model):
    kind: Literal["Secret", "ConfigMap"]
    """Kind of the object that holds the values."""
    name: Name
    """Its name, in the namespace of the HelmRelease."""
    values_key: Annotated[str, Schema(maxLength=253, pattern=r"^[\-._a-zA-Z0-9]+$")] = ""
    """The data key to read. Default: values.yaml."""
    target_path: Annotated[str, Schema(maxLength=250, pattern=_TARGET_PATH)] = ""
    """Set this one path, as with helm --set, instead of merging a YAML document."""
    optional: bool = False
    """Carry on if the object does not exist."""
    literal: bool = False
    """With targetPath, take the data as one string, as with helm --set-literal."""


class DependencyReference(Model):
    name: str
    """Name of the other HelmRelease."""
    namespace: str = ""
    """Its namespace. Default: that of this HelmRelease."""
    ready_expr: str = ""
    """A CEL expression over `dep` and `self` that says when the dependency is ready."""


class HealthCheckExpression(Model):
    api_version: str
    """API version of the objects to check."""
    kind: str = ""
    """Their kind. Default: every kind in the group."""
    current: str
    """A CEL expression that is true when the object is ready."""
    in_progress: str = ""
    """A CEL expression that is true while the object is still changing."""
    failed: str = ""
    """A CEL expression that is true when the object has failed."""


class IgnoreRule(Model):
    paths: list[str]
    """JSON pointers to the fields to ignore, such as /spec/replicas."""
    target: Selector | None = None
    """The objects that this applies to. Default: all."""


class DriftDetection(Model):
    mode: Literal["enabled", "warn", "disabled"] | None = None
    """With enabled, drift is corrected; with warn, only reported. Default: disabled."""
    ignore: list[IgnoreRule] = Field(default_factory=empty_list)
    """Differences that are not drift."""


class SecretKeyReference(LocalObjectReference):
    key: str = ""
    """The data key to read. Default: value, or else value.yaml."""


class KubeConfigReference(Model):
    rules = (
        Rule("has(self.configMapRef) || has(self.secretRef)", "set configMapRef or secretRef"),
        Rule(
            "!has(self.configMapRef) || !has(self.secretRef)",
            "set configMapRef or secretRef, not both",
        ),
    )

    config_map_ref: LocalObjectReference | None = None
    """A ConfigMap that describes how to reach the cluster with a workload identity."""
    secret_ref: SecretKeyReference | None = None
    """A Secret that holds a kubeconfig."""


class WaitStrategy(Model):
    name: Literal["poller", "legacy"]
    """poller checks objects by their status conditions; legacy uses the checks of Helm 3."""


class HelmReleaseSpec(Model):
    rules = (
        Rule(
            "(has(self.chart) && !has(self.chartRef)) || (!has(self.chart) && has(self.chartRef))",
            "set exactly one of chart and chartRef",
        ),
    )

    chart: ChartTemplate | None = None
    """The chart to release, for which a HelmChart is made. Excludes chartRef."""
    chart_ref: ChartReference | None = None
    """An existing source whose artifact is the chart. Excludes chart."""
    interval: Duration
    """How often to check the release, such as 10m."""
    kube_config: KubeConfigReference | None = None
    """Releases to another cluster."""
    suspend: bool = False
    """Leave the release alone, even if this object is deleted."""
    release_name: Annotated[str, Schema(minLength=1, maxLength=MAX_RELEASE_NAME_LENGTH)] = ""
    """Name of the Helm release. Default: [<targetNamespace>-]<name>. A change reinstalls."""
    target_namespace: NamespaceName = ""
    """Namespace to release to. Default: that of this object. A change reinstalls."""
    storage_namespace: NamespaceName = ""
    """Namespace for Helm's records. Default: that of this object. A change reinstalls."""
    depends_on: list[DependencyReference] = Field(default_factory=empty_list)
    """HelmReleases that must be ready first."""
    timeout: Duration = ""
    """How long Helm waits for each step, unless the action has its own timeout. Default: 5m."""
    max_history: int | None = None
    """How many revisions Helm keeps. Default: 5. With 0 it keeps all."""
    service_account_name: Name = ""
    """A ServiceAccount in this namespace whose rights the release is made with."""
    persistent_client: bool | None = None
    """Reuse API discovery within an action. Default: true."""
    drift_detection: DriftDetection = Field(default_factory=DriftDetection)
    """Compares the live objects with the release."""
    install: Install = Field(default_factory=Install)
    """Options for installing."""
    upgrade: Upgrade = Field(default_factory=Upgrade)
    """Options for upgrading."""
    test: Test = Field(default_factory=Test)
    """Options for the chart's tests."""
    rollback: Rollback = Field(default_factory=Rollback)
    """Options for rolling back."""
    uninstall: Uninstall = Field(default_factory=Uninstall)
    """Options for uninstalling."""
    values_from: list[ValuesReference] = Field(default_factory=empty_list)
    """Secrets and ConfigMaps with values, merged in order."""
    # Flux's schema lets any JSON through here. Read `inline_values`, which checks it.
    values: SkipValidation[dict[str, Any] | None] = None
    """Values for the chart."""
    common_metadata: CommonMetadata | None = None
    """Labels and annotations for every object of the release."""
    post_renderers: list[PostRenderer] | None = None
    """Changes to the rendered manifests, applied in order."""
    post_render_strategy: Literal["nohooks", "combined", "separate"] | None = None
    """Whether hooks are post-rendered: not at all, with the other manifests, or apart."""
    wait_strategy: WaitStrategy | None = None
    """How to tell that objects are ready. Default: poller."""
    health_check_exprs: list[HealthCheckExpression] = Field(default_factory=empty_list)
    """Readiness checks for custom resources, used by the poller."""

    @field_validator("values", mode="before")
    @classmethod
    def _within_reach_of_recursion(cls, values: Any) -> Any:
        return json_depth.cut(values) if json_depth.is_too_deep(values) else values

    @property
    def inline_values(self) -> dict[str, Any]:
        """`values`, empty if unset. Raises ValueError if they are not a mapping."""
        if self.values is not None and not isinstance(self.values, dict):
            raise ValueError(f"spec.values must be a mapping, not {type(self.values).__name__}")
        return self.values or {}


class HelmRelease(KubeObject):
    """A Helm release that is kept at a chart and its values."""

    resource = HELM_RELEASE
    spec: HelmReleaseSpec = Field(default_factory=lambda: HelmReleaseSpec(interval=""))
    """The desired release."""
    status: HelmReleaseStatus = Field(default_factory=HelmReleaseStatus)
    """What the controller did and found."""

    @property
    def release_name(self) -> str:
        prefix = f"{self.spec.target_namespace}-" if self.spec.target_namespace else ""
        name = self.spec.release_name or prefix + self.metadata.name
        if len(name) <= MAX_RELEASE_NAME_LENGTH:
            return name
        suffix = "-" + hashlib.sha256(name.encode()).hexdigest()[:12]
        return name[: MAX_RELEASE_NAME_LENGTH - len(suffix)] + suffix

    @property
    def target_namespace(self) -> str:
        return self.spec.target_namespace or self.metadata.namespace

    @property
    def storage_namespace(self) -> str:
        return self.spec.storage_namespace or self.metadata.namespace

    @property
    def max_history(self) -> int:
        return DEFAULT_MAX_HISTORY if self.spec.max_history is None else self.spec.max_history

    @property
    def origin_labels(self) -> dict[str, str]:
        namespace, name = self.key
        return {ORIGIN_NAME_LABEL: name, ORIGIN_NAMESPACE_LABEL: namespace}

    @property
    def helm_chart_key(self) -> Key:
        """The HelmChart made from `spec.chart`, which lives beside its source."""
        namespace, name = self.key
        source_namespace = self.spec.chart.spec.source_ref.namespace if self.spec.chart else ""
        return Key(source_namespace or namespace, f"{namespace}-{name}")

    def timeout(self, action: Action) -> float:
        """Seconds that Helm may wait for each step of the action."""
        text = getattr(self.spec, action).timeout or self.spec.timeout
        return durations.parse(text) if text else DEFAULT_TIMEOUT
