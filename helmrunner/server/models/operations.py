"""The bodies of the routes that change a release."""

from collections.abc import Sequence
from typing import Annotated, Literal

from fastapi import Query
from pydantic import Field

from helmrunner.api.resources import Object
from helmrunner.operations.effects import Effect
from helmrunner.release.requests import Request
from helmrunner.server.models import Body, Options
from helmrunner.server.models.diffs import Diff

DryRun = Annotated[bool, Query(alias="dryRun", description="Change nothing.")]


class SyncOptions(Options):
    revision: str = Field("", max_length=500)
    """Another chart version, OCI tag or Git revision, which is then held."""
    change: str = Field("", max_length=64)
    """Release the change with this id, or nothing."""
    prune: bool = True
    dry_run: bool = False
    diff: bool = True
    """If false, a dry run renders nothing, and needs no right to the manifests."""
    if_fingerprint: str = Field("", max_length=64)
    """Fail unless the release still has this `fingerprint` of a dry run."""


class RollbackOptions(Options):
    revision: int | None = Field(None, ge=1)
    """A Helm revision. Default: the last good one before the newest."""
    dry_run: bool = False
    diff: bool = True
    """If false, a dry run compares nothing, and needs no right to the manifests."""


class TerminateOptions(Options):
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
    effects: Sequence[Effect] = ()
    """What would happen; only after a dry run."""
    refusal: str = ""
    """After a dry run, why the controller could not do it. Other errors in `diff` may be ours."""
    fingerprint: str = ""
    """After a dry run of a sync, the state of the release that it was for."""


class RequestOutcome(Body):
    outcome: Literal["open", "succeeded", "failed", "terminated"]
    message: str = ""


class Done(Body):
    changed: bool
    message: str
    warnings: Sequence[str] = ()
    effects: Sequence[Effect] = ()
    """What would happen; only after a dry run."""


class Suspension(Done):
    """A suspend or a resume. After a dry run, `effects` is empty if it is already so."""

    diff: Diff | None = None
    """After a dry run of a resume, for a caller who may see manifests."""
    fingerprint: str = ""
    """After a dry run, the state of the release that it was for."""


class Deletion(Done):
    plan: Sequence[str]
    """What the deletion does, one line each."""


class Written(Body):
    action: Literal["created", "configured", "unchanged"]
    object: Object
    dry_run: bool = False
    """If true, `action` is only what would be done."""
    warnings: Sequence[str] = ()
