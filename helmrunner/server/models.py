"""The bodies of requests and responses."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from helmrunner.api.meta import Condition
from helmrunner.api.resources import Object
from helmrunner.operations.read.events import Event
from helmrunner.operations.read.history import Revision
from helmrunner.operations.read.listing import Summary
from helmrunner.operations.read.sources import Origin
from helmrunner.operations.read.status import Node
from helmrunner.preview.diff import ReleaseDiff
from helmrunner.release.chart.outdated import Versions
from helmrunner.release.requests import Hold, Request


class Body(BaseModel):
    """Field names are camelCase in JSON, also those of the dataclasses inside."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        populate_by_name=True,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
        hide_input_in_errors=True,
    )


class Options(Body):
    """Refuses unknown fields, so that a misspelt `dryRun` cannot cause a real change."""

    model_config = ConfigDict(extra="forbid")


class Error(Body):
    code: int
    reason: str
    message: str


class SignIn(Options):
    token: str = Field(repr=False)
    """A bearer token, or the secret of the link that `serve` has printed."""


class Session(Body):
    user: str
    groups: Sequence[str]
    method: Literal["cookie", "header"]
    """Signing out makes sense only with a cookie."""
    version: str


@dataclass(frozen=True, kw_only=True)
class Release(Summary):
    """The summary of a release. `message` is the cause of a failure."""

    project: str = ""
    """The first of `projects`."""
    projects: tuple[str, ...] = ()
    """All projects that apply to its namespace."""
    labels: dict[str, str] = field(default_factory=dict)
    depends_on: tuple[str, ...] = ()
    """As `namespace/name`."""
    versions: Versions | None = None
    """Null unless the controller has found a newer version or a deprecation, or cannot tell."""


class ReleaseVersions(Body):
    namespace: str
    name: str
    chart: str
    source: str
    """As `Kind/namespace/name`."""
    range: str
    """The version, range or tag that the spec names."""
    versions: Versions


class Outdated(Body):
    items: Sequence[ReleaseVersions]


class ReleaseList(Body):
    items: Sequence[Release]
    total: int
    """The number of releases on all pages."""
    continue_: str = Field("", alias="continue")
    """The token for the next page. Empty on the last."""


class ReleaseChanges(Body):
    """The data of the watch's `snapshot` and `change` events."""

    items: Sequence[Release]
    removed: Sequence[str] = ()
    """As `namespace/name`: deleted, no longer matching, or no longer visible."""


class ReleaseDetail(Body):
    summary: Release
    """Its sync status and health come from the live objects."""
    causes: Sequence[str]
    """Why the release fails, with the root cause first."""
    conditions: Sequence[Condition]
    hold: Hold | None
    request: Request | None
    """The newest sync, rollback or termination. It has no `outcome` while it is open."""
    change: str = ""
    """If changes need approval: the id of the change that this spec and status describe."""
    in_rollout: bool = False
    """Whether it follows others, or has had a follower."""
    sources: Sequence[Origin]
    helm_release: str
    revision: Revision | None
    objects: Sequence[Node]
    notes: Sequence[str]
    object: Object
    """The HelmRelease without its status, ready to be edited and sent back."""
    permissions: dict[str, bool]
    """What the caller may do: manifests, logs, deletePod, sync, rollback, terminate, suspend,
    resume, revision, update and delete."""


class Tree(Body):
    objects: Sequence[Node]
    notes: Sequence[str]


class History(Body):
    items: Sequence[Revision]
    """Oldest first."""
    notes: Sequence[str]


class Events(Body):
    items: Sequence[Event]
    """Oldest first."""
    notes: Sequence[str]


class LogLines(Body):
    pod: str
    container: str
    lines: Sequence[str]


class LogNote(Body):
    message: str
    failed: bool


class Manifests(Body):
    revision: int | None
    """The Helm revision; null for what was rendered just now."""
    objects: Sequence[Object]
    yaml: str
    """The same objects, as one stream of documents."""
    notes: Sequence[str] = ()


class ObjectDiff(Body):
    api_version: str
    kind: str
    namespace: str
    name: str
    action: Literal["add", "change", "prune", "keep"]
    note: str
    hook: bool
    """A hook is compared with the stored one, and does not count for the sync status."""
    diff: str
    """Unified hunks. Each line starts with `@@`, `+`, `-` or a space."""
    folded: Object | None = None
    """The version labels and checksums that change, the other hunks, and whether Pods restart."""


class Violation(Body):
    project: str
    rule: str
    """The project's field, such as `spec.deniedKinds`."""
    subject: str
    why: str
    message: str


class Finding(Body):
    kind: str
    """A stable name, which scripts may match."""
    severity: Literal["info", "warning", "critical"]
    object: str = ""
    """As `Kind/namespace/name`."""
    value: str = ""
    """The path of a value, as `--set` writes it."""
    replacement: str = ""
    """The path that `value` has probably become."""
    message: str


class Diff(Body):
    namespace: str
    name: str
    differs: bool
    change: str = ""
    """The id of the inputs that were compared. A sync that names it releases those or nothing."""
    reinstalled: bool
    """Whether the release would be uninstalled first."""
    findings: Sequence[Finding] = ()
    """What a reviewer must not miss, the most severe first."""
    superseded_warnings: Sequence[str] = ()
    """Those of `warnings` that a finding says too."""
    objects: Sequence[ObjectDiff]
    generated: Sequence[str]
    """Fields that the chart generates anew on each render. They do not count as differences."""
    warnings: Sequence[str]
    errors: Sequence[str]
    """Why the comparison is incomplete."""
    violations: Sequence[Violation]
    """What the release's project does not allow."""

    @classmethod
    def of(cls, diff: ReleaseDiff) -> Self:
        return cls.model_validate(diff.dump())


class SyncOptions(Options):
    revision: str = Field("", max_length=500)
    """Another chart version, OCI tag or Git revision, which is then held."""
    change: str = Field("", max_length=64)
    """Release the change with this id, or nothing."""
    prune: bool = True
    dry_run: bool = False


class RollbackOptions(Options):
    revision: int | None = Field(None, ge=1)
    """A Helm revision. Default: the last good one before the newest."""
    dry_run: bool = False


class Operation(Body):
    """A sync, a rollback or a termination."""

    request: Request | None = None
    """The request to the controller; null after a dry run."""
    diff: Diff | None = None
    """What would change; only after a dry run."""
    change: str = ""
    """After a dry run, the id of what was compared. Otherwise the change that was approved."""
    revision: int | None = None
    """The Helm revision that a rollback goes to."""
    warnings: Sequence[str] = ()


class Done(Body):
    changed: bool
    message: str
    warnings: Sequence[str] = ()


class Deletion(Done):
    plan: Sequence[str]
    """What the deletion does, one line each."""


class Written(Body):
    action: Literal["created", "configured", "unchanged"]
    object: Object
    dry_run: bool = False
    """If true, `action` is only what would be done."""
    warnings: Sequence[str] = ()
