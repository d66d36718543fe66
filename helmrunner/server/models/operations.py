"""The bodies of the routes that change a release."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from helmrunner.api.resources import Object
from helmrunner.release.requests import Request
from helmrunner.server.models import Body, Options
from helmrunner.server.models.diffs import Diff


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
