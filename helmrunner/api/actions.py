"""The options of a HelmRelease's five Helm actions."""

from typing import Literal

from pydantic import Field

from helmrunner.api.base import Duration, Model, Name, Record, Rule, empty_list

Action = Literal["install", "upgrade", "test", "rollback", "uninstall"]
CRDPolicy = Literal["Skip", "Create", "CreateReplace"]
ServerSideApplyMode = Literal["enabled", "disabled", "auto"]
RemediationStrategy = Literal["rollback", "uninstall"]


class Strategy(Model):
    name: Literal["RemediateOnFailure", "RetryOnFailure"]
    """RemediateOnFailure follows `remediation`. RetryOnFailure upgrades again until it works."""
    retry_interval: Duration = ""
    """The pause between attempts under RetryOnFailure. Default: 5m."""


_UNUSED = "retryInterval needs the strategy RetryOnFailure"


class InstallStrategy(Strategy):
    rules = (Rule("!has(self.retryInterval) || self.name != 'RemediateOnFailure'", _UNUSED),)


class UpgradeStrategy(Strategy):
    rules = (Rule("!has(self.retryInterval) || self.name == 'RetryOnFailure'", _UNUSED),)


class Remediation(Model):
    retries: int = 0
    """How often to remediate and try again. Default: 0. A negative number means no limit."""
    ignore_test_failures: bool | None = None
    """Do not remediate when tests fail. Default: spec.test.ignoreFailures."""
    remediate_last_failure: bool | None = None
    """Remediate also when no retry is left. Default: only for an upgrade with retries above 0."""


class InstallRemediation(Remediation):
    pass


class UpgradeRemediation(Remediation):
    strategy: RemediationStrategy | None = None
    """How to undo a failed upgrade. Default: rollback."""


class InstallUpgradeOptions(Record):
    """What install and upgrade have in common."""

    timeout: Duration = ""
    """How long to wait for each step, such as a hook. Default: spec.timeout."""
    disable_take_ownership: bool = False
    """Fail on existing objects that the release does not own, instead of adopting them."""
    disable_wait: bool = False
    """Do not wait for the objects to become ready."""
    disable_wait_for_jobs: bool = False
    """Do not wait for Jobs to complete."""
    disable_hooks: bool = False
    """Do not run the chart's hooks."""
    disable_openapi_validation: bool = False
    """Do not check the manifests against the cluster's OpenAPI schema."""
    disable_schema_validation: bool = False
    """Do not check the values against the chart's values.schema.json."""


class Install(InstallUpgradeOptions):
    strategy: InstallStrategy | None = None
    """What follows a failed install. Default: RemediateOnFailure."""
    remediation: InstallRemediation = Field(default_factory=InstallRemediation)
    """When to uninstall a failed install and try again."""
    replace: bool = False
    """Reuse the name of an uninstalled release whose history was kept."""
    skip_crds: bool = False
    """Deprecated: set crds to Skip. Applies only while crds is unset."""
    crds: CRDPolicy | None = None
    """For the chart's crds/ folder: Create (the default) adds missing CRDs, CreateReplace also
    updates existing ones, Skip does neither. CRDs are never deleted."""
    create_namespace: bool = False
    """Create the target namespace if it is missing. It stays after an uninstall."""
    server_side_apply: bool | None = None
    """Use server-side apply. Default: true."""


class Upgrade(InstallUpgradeOptions, Model):
    strategy: UpgradeStrategy | None = None
    """What follows a failed upgrade. Default: RemediateOnFailure."""
    remediation: UpgradeRemediation = Field(default_factory=UpgradeRemediation)
    """When and how to undo a failed upgrade and try again."""
    force: bool = False
    """Replace objects instead of patching them. No effect with server-side apply."""
    preserve_values: bool = False
    """Merge the values over those of the last release, so that removed keys stay."""
    cleanup_on_fail: bool = False
    """Delete the objects that a failed upgrade created."""
    crds: CRDPolicy | None = None
    """For the chart's crds/ folder: Create adds missing CRDs, CreateReplace also updates existing
    ones, Skip (the default) does neither. CRDs are never deleted."""
    server_side_apply: ServerSideApplyMode | None = None
    """Use server-side apply. Default: auto, which does as the previous revision did."""
    chart_name_change_strategy: Literal["InPlaceUpdate", "Reinstall"] | None = None
    """When the chart's name changes: upgrade in place, or (the default) uninstall and install."""


class TestFilter(Model):
    __test__ = False

    name: Name
    """Name of a test hook."""
    exclude: bool = False
    """Leave this test out, instead of selecting it."""


class Test(Model):
    __test__ = False

    enable: bool = False
    """Run the chart's tests after each install and upgrade."""
    timeout: Duration = ""
    """How long to wait for each test. Default: spec.timeout."""
    ignore_failures: bool = False
    """A failed test neither fails the release nor starts a remediation."""
    filters: list[TestFilter] = Field(default_factory=empty_list)
    """The tests to run or leave out. Default: all run."""


class Rollback(Model):
    timeout: Duration = ""
    """How long to wait for each step, such as a hook. Default: spec.timeout."""
    disable_wait: bool = False
    """Do not wait for the objects to become ready."""
    disable_wait_for_jobs: bool = False
    """Do not wait for Jobs to complete."""
    disable_hooks: bool = False
    """Do not run the chart's hooks."""
    recreate: bool = False
    """Deprecated: Helm 4 cannot restart Pods, so this only gives a warning."""
    force: bool = False
    """Replace objects instead of patching them. No effect with server-side apply."""
    cleanup_on_fail: bool = False
    """Delete the objects that a failed rollback created."""
    server_side_apply: ServerSideApplyMode | None = None
    """Use server-side apply. Default: auto, which does as the earlier revision did."""


class Uninstall(Model):
    timeout: Duration = ""
    """How long to wait for each step, such as a hook. Default: spec.timeout."""
    disable_hooks: bool = False
    """Do not run the chart's hooks."""
    keep_history: bool = False
    """Keep Helm's records of the release."""
    disable_wait: bool = False
    """Do not wait until the objects are gone."""
    deletion_propagation: Literal["background", "foreground", "orphan"] = "background"
    """What happens to the dependents of deleted objects, such as a Deployment's Pods."""
