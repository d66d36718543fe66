"""Whether a HelmRelease may use the source that it names."""

from helmrunner.api import reasons
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import EXTERNAL_ARTIFACT, HELM_REPOSITORY, Key, ObjectRef
from helmrunner.release import target
from helmrunner.release.feature_gates import FeatureGates
from helmrunner.release.remediation import RemediationPolicy
from helmrunner.release.state import Stall


def refusal(release: HelmRelease, gates: FeatureGates, *, no_cross_namespace: bool) -> Stall | None:
    """Why the reference is not allowed. It stalls the release until its spec or a flag changes."""
    spec, own = release.spec, release.metadata.namespace
    reference = spec.chart_ref or (spec.chart.spec.source_ref if spec.chart else None)
    if reference is None:
        return Stall(reasons.ARTIFACT_FAILED, "either spec.chart or spec.chartRef must be set")
    source = ObjectRef(reference.kind, Key(reference.namespace or own, reference.name))
    why = why_denied(own, source, gates, no_cross_namespace=no_cross_namespace)
    message = f"can't access '{source.kind}/{source.key}', {why}"
    return Stall("AccessDenied", message) if why else None


def why_denied(
    namespace: str, source: ObjectRef, gates: FeatureGates, *, no_cross_namespace: bool
) -> str:
    """Why no release in `namespace` may name the source. It is empty if one may."""
    if no_cross_namespace and source.key.namespace != namespace:
        return "cross-namespace references have been blocked"
    if source.kind == EXTERNAL_ARTIFACT.kind and not gates.external_artifact:
        return "ExternalArtifact feature gate is disabled"
    return ""


def why_not_local(release: HelmRelease, chart_name: str) -> str:
    """Local files never cause an uninstall, so that a wrong folder cannot delete a release."""
    moved, template = target.change_of(release, chart_name), release.spec.chart
    upgrade = RemediationPolicy.of(release, "upgrade")
    remediates = upgrade.retry_interval is None and (
        upgrade.retries or upgrade.remediates_last_failure
    )
    if remediates and upgrade.remediation == "uninstall":
        return "spec.upgrade.remediation would uninstall the release if the local files failed"
    if (
        template
        and template.spec.source_ref.kind == HELM_REPOSITORY.kind
        and not release.status.history
    ):
        # The sync that ends the hold would uninstall a chart of another name.
        in_place = release.spec.upgrade.chart_name_change_strategy == "InPlaceUpdate"
        moved = (
            "chart name"
            if template.spec.chart.rpartition("/")[2] != chart_name and not in_place
            else None
        )
    effect = "which would uninstall the release; `sync --chart` never does that"
    return f"the {moved} would change, {effect}" if moved else ""
