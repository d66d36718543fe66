"""The bodies of manifests and diffs."""

from collections.abc import Sequence
from typing import Literal, Self

from helmrunner.api.resources import Object
from helmrunner.preview.diff import ReleaseDiff
from helmrunner.server.models import Body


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
    """Those of `warnings` that a finding, or an effect of a dry run, says too."""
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
