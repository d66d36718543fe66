"""Whether a HelmRelease may use the source that it names."""

from helmrunner.api import reasons
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import EXTERNAL_ARTIFACT
from helmrunner.release.feature_gates import FeatureGates
from helmrunner.release.state import Stall


def refusal(release: HelmRelease, gates: FeatureGates, *, no_cross_namespace: bool) -> Stall | None:
    """Why the reference is not allowed. It stalls the release until its spec or a flag changes."""
    spec, own = release.spec, release.metadata.namespace
    reference = spec.chart_ref or (spec.chart.spec.source_ref if spec.chart else None)
    if reference is None:
        return Stall(reasons.ARTIFACT_FAILED, "either spec.chart or spec.chartRef must be set")
    namespace = reference.namespace or own
    if no_cross_namespace and namespace != own:
        why = "cross-namespace references have been blocked"
    elif reference.kind == EXTERNAL_ARTIFACT.kind and not gates.external_artifact:
        why = "ExternalArtifact feature gate is disabled"
    else:
        return None
    source = f"{reference.kind}/{namespace}/{reference.name}"
    return Stall("AccessDenied", f"can't access '{source}', {why}")
