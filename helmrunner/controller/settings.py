"""How the controller was asked to run."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from helmrunner.helm.clusters import AccessPolicy
from helmrunner.release.feature_gates import FeatureGates

FLUX_NAMESPACE = "flux-system"


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Names and defaults are those of helm-controller's flags. Times are in seconds."""

    cache_dir: Path
    tools: Path
    """The folder that holds helm and kustomize."""

    concurrent: int = 4
    concurrent_waiting: int = 40
    requeue_dependency: float = 30.0
    min_retry_delay: float = 0.75
    max_retry_delay: float = 900.0
    interval_jitter_percentage: int = 5
    graceful_shutdown_timeout: float = 600.0
    http_retry: int = 9
    http_timeout: float = 30.0
    watch_all_namespaces: bool = True
    watch_label_selector: str = ""
    runtime_namespace: str = ""
    metrics_addr: str = ":8080"
    health_addr: str = ":9440"
    log_level: Literal["trace", "debug", "info", "error"] = "info"
    log_encoding: Literal["json", "console"] = "json"
    default_upgrade_crds: Literal["Skip", "Create", "CreateReplace"] = "Skip"
    feature_gates: FeatureGates = field(default_factory=FeatureGates)
    default_service_account: str = ""
    default_kubeconfig_service_account: str = ""
    no_cross_namespace_refs: bool = False
    insecure_kubeconfig_exec: bool = False
    insecure_kubeconfig_tls: bool = False
    override_managers: tuple[str, ...] = ()
    exclude_kinds: tuple[str, ...] = ()
    allow_schema_urls: tuple[str, ...] = ()
    user_logins: bool = False
    snapshot_digest_algo: str = "sha256"
    watch_configs_label_selector: str = "reconcile.fluxcd.io/watch=Enabled"
    events_addr: str = ""
    sources: Literal["auto", "builtin", "external"] = "auto"
    enable_leader_election: bool = False
    leader_election_lease_duration: float = 35.0
    leader_election_renew_deadline: float = 30.0
    leader_election_retry_period: float = 5.0
    leader_election_release_on_cancel: bool = True

    @property
    def watch_namespace(self) -> str:
        """Empty for all namespaces."""
        return "" if self.watch_all_namespaces else self.runtime_namespace

    @property
    def access_policy(self) -> AccessPolicy:
        return AccessPolicy(
            default_service_account=self.default_service_account,
            default_kubeconfig_service_account=self.default_kubeconfig_service_account,
            insecure_kubeconfig_exec=self.insecure_kubeconfig_exec,
            insecure_kubeconfig_tls=self.insecure_kubeconfig_tls,
            object_level_workload_identity=self.feature_gates.object_level_workload_identity,
        )
