"""The server's settings, from the flags of `helmrunner serve`."""

from dataclasses import dataclass, field
from pathlib import Path

from helmrunner.api.actions import CRDPolicy
from helmrunner.helm.clusters import AccessPolicy
from helmrunner.release.feature_gates import FeatureGates
from helmrunner.server.auth.oidc.settings import OidcSettings


@dataclass(frozen=True, kw_only=True)
class Settings:
    cache_dir: Path
    tools: Path
    """The folder that holds helm and kustomize."""

    host: str = "127.0.0.1"
    """Empty for every interface."""
    port: int = 8484
    tls: tuple[Path, Path] | None = None
    """The certificate's file, and the key's."""
    allowed_hosts: frozenset[str] = frozenset()
    link: bool | None = None
    """Whether to print a sign-in link. By default it is printed, except for a ServiceAccount."""
    recheck_seconds: float = 10.0
    oidc: OidcSettings | None = None
    failed_sign_ins_per_minute: int = 20

    access_policy: AccessPolicy = field(default_factory=AccessPolicy)
    no_cross_namespace_refs: bool = False
    feature_gates: FeatureGates = field(default_factory=FeatureGates)
    default_upgrade_crds: CRDPolicy = "Skip"
    allow_schema_urls: tuple[str, ...] = ()

    @property
    def is_local(self) -> bool:
        return self.host in ("localhost", "::1") or self.host.startswith("127.")
