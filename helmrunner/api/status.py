"""The status of a HelmRelease."""

from typing import Annotated, Literal

from pydantic import Field

from helmrunner.api.base import Int64, Model, NamespaceName, Schema, Time, empty_list
from helmrunner.api.meta import ReconciledStatus


class TestHookStatus(Model):
    __test__ = False

    last_started: Time = ""
    """When the test last started."""
    last_completed: Time = ""
    """When the test last ended."""
    phase: str = ""
    """How it went, such as Succeeded or Failed."""


class Snapshot(Model):
    api_version: str = ""
    """Version of the method by which digest was computed."""
    digest: str
    """Digest of Helm's record, which shows whether someone else changed it."""
    name: str
    """Name of the Helm release."""
    namespace: str
    """Namespace that the release was deployed to."""
    version: int
    """Helm's revision number."""
    status: str
    """Helm's status of the revision, such as deployed or failed."""
    action: str = ""
    """The action that made this entry."""
    chart_name: str
    """Name of the chart."""
    chart_version: str
    """Version of the chart."""
    app_version: str = ""
    """The chart's appVersion."""
    config_digest: str
    """Digest of the values."""
    first_deployed: Time
    """When the release was first deployed."""
    last_deployed: Time
    """When this revision was deployed."""
    deleted: Time = ""
    """When the release was uninstalled."""
    test_hooks: dict[str, TestHookStatus] | None = None
    """Test results by hook name. Absent until the revision has been tested."""
    oci_digest: str = ""
    """Digest of the OCI artifact that held the chart."""


class InventoryEntry(Model):
    id: str
    """The object, as <namespace>_<name>_<group>_<kind>."""
    v: str
    """Its API version, without the group."""


class Inventory(Model):
    entries: Annotated[list[InventoryEntry], Schema(required=True)] = Field(
        default_factory=empty_list
    )
    """One entry per object."""


class HelmReleaseStatus(ReconciledStatus):
    observed_post_renderers_digest: str = ""
    """Digest of spec.postRenderers as last applied."""
    observed_common_metadata_digest: str = ""
    """Digest of spec.commonMetadata as last applied."""
    last_attempted_generation: Int64 = 0
    """The last generation for which a release was attempted."""
    helm_chart: str = ""
    """The HelmChart made from spec.chart, as <namespace>/<name>."""
    storage_namespace: NamespaceName = ""
    """Namespace that holds Helm's records of the current release."""
    history: list[Snapshot] = Field(default_factory=empty_list)
    """Recent revisions, newest first, back to the last one that succeeded."""
    inventory: Inventory | None = None
    """The objects that belong to the release."""
    last_attempted_release_action: Literal["install", "upgrade"] | None = None
    """The last action attempted, which decides whose remediation settings apply."""
    last_attempted_release_action_duration: str = ""
    """How long that action took."""
    failures: Int64 = 0
    """Failed actions of any kind for the current desired state."""
    install_failures: Int64 = 0
    """Failed installs that count against install.remediation.retries."""
    upgrade_failures: Int64 = 0
    """Failed upgrades that count against upgrade.remediation.retries."""
    last_attempted_revision: str = ""
    """Chart version of the last attempt."""
    last_attempted_revision_digest: str = ""
    """Digest of the OCI artifact of the last attempt."""
    last_attempted_values_checksum: str = ""
    """Deprecated: see lastAttemptedConfigDigest."""
    last_release_revision: int = 0
    """Deprecated: see history."""
    last_attempted_config_digest: str = ""
    """Digest of the values of the last attempt."""
    last_handled_force_at: str = ""
    """The last reconcile.fluxcd.io/forceAt annotation that was seen."""
    last_handled_reset_at: str = ""
    """The last reconcile.fluxcd.io/resetAt annotation that was seen."""
