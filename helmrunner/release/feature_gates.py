"""helm-controller's feature gates."""

from dataclasses import dataclass

from helmrunner.api.actions import InstallStrategy, UpgradeStrategy
from helmrunner.api.helmrelease import HelmRelease, WaitStrategy


@dataclass(frozen=True, kw_only=True)
class FeatureGates:
    additive_cel_dependency_check: bool = False
    allow_dns_lookups: bool = False
    cancel_health_check_on_new_revision: bool = True
    default_to_retry_on_failure: bool = False
    direct_source_fetch: bool = False
    disable_chart_digest_tracking: bool = False
    disable_config_watchers: bool = False
    external_artifact: bool = False
    object_level_workload_identity: bool = False
    use_helm3_defaults: bool = False


def with_defaults(release: HelmRelease, gates: FeatureGates) -> HelmRelease:
    """The release with the defaults that the gates set, so that no other code reads those gates."""
    spec, install, upgrade = release.spec, release.spec.install, release.spec.upgrade
    if gates.default_to_retry_on_failure:
        strategy = install.strategy or InstallStrategy(name="RetryOnFailure")
        install = install.model_copy(update={"strategy": strategy})
        upgrade = upgrade.replace(
            strategy=upgrade.strategy or UpgradeStrategy(name="RetryOnFailure")
        )
    if gates.use_helm3_defaults:
        install = install.model_copy(update={"server_side_apply": bool(install.server_side_apply)})
        spec = spec.replace(
            wait_strategy=spec.wait_strategy or WaitStrategy(name="legacy"),
            post_render_strategy=spec.post_render_strategy or "nohooks",
        )
    if install is release.spec.install:
        return release
    return release.replace(spec=spec.replace(install=install, upgrade=upgrade))
