"""The bodies that list and describe releases."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from pydantic import Field

from helmrunner.api.meta import Condition
from helmrunner.api.resources import Object
from helmrunner.operations.read.blocker import Blocker
from helmrunner.operations.read.events import Event
from helmrunner.operations.read.history import Revision
from helmrunner.operations.read.listing import FILTERS, Summary
from helmrunner.operations.read.sources import Origin
from helmrunner.operations.read.states import ORDER
from helmrunner.operations.read.status import Node
from helmrunner.release.chart.outdated import Versions
from helmrunner.release.requests import Hold, Request
from helmrunner.server.models import Body


@dataclass(frozen=True, kw_only=True)
class Release(Summary):
    """The summary of a release. `message` is the cause of a failure."""

    also: tuple[str, ...] = ()
    """Deleting, Suspended and Held, where they are true and `status` is a worse one."""
    filters: tuple[str, ...] = ()
    """The words of the `status` filter that match it."""
    source_fails: bool = False
    """Whether `cause` only passes on the error of `source`."""
    project: str = ""
    """The first of `projects`."""
    projects: tuple[str, ...] = ()
    """All projects that apply to its namespace."""
    labels: dict[str, str] = field(default_factory=dict)
    depends_on: tuple[str, ...] = ()
    """As `namespace/name`."""
    hidden_dependencies: tuple[str, ...] = ()
    """Those in namespaces in which the caller may not list releases. They may not exist."""
    blocker: Blocker | None = None
    """The dependency that it waits for."""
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
    items: list[ReleaseVersions]


class ReleaseList(Body):
    items: list[Release]  # pydantic writes a list three times as fast as a Sequence.
    total: int
    """The number of releases on all pages."""
    continue_: str = Field("", alias="continue")
    """The token for the next page. Empty on the last."""


class ReleaseChanges(Body):
    """The data of the watch's `change` events."""

    items: list[Release]
    removed: Sequence[str] = ()
    """As `namespace/name`: deleted, no longer matching, or no longer visible."""


class ReleaseSnapshot(ReleaseChanges):
    statuses: Sequence[str] = ORDER
    """From worst to best."""
    filters: Sequence[str] = FILTERS
    """The words that the `status` filter knows."""
    unwatched: Sequence[str] = ()
    """With `orList`: the namespaces that the caller may list but not watch, or `*` for all."""


class ReleaseDetail(Body):
    summary: Release
    """Its status, sync status and health come from the live objects."""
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
