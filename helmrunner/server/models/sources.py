"""The bodies that list sources."""

from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import Field

from helmrunner.operations.read.sources.rows import Row
from helmrunner.operations.write.fetch_source import Outcome
from helmrunner.server.models import Body


@dataclass(frozen=True, kw_only=True)
class Source(Row):
    """A source. Its lists are cut short, and its counts are of the releases that you may list."""

    limited: bool = False
    """Whether you see it only through a release, and so without its URL."""
    may_fetch: bool = False


class SourceList(Body):
    items: list[Source]
    """With failures first."""
    total: int
    """The number of sources on all pages."""
    failing: int
    """How many of those fail, or have a chart that does."""
    continue_: str = Field("", alias="continue")
    """The token for the next page. Empty on the last."""
    notes: Sequence[str] = ()


class Fetch(Body):
    kind: str
    namespace: str
    name: str
    outcome: Outcome
    message: str
    revision: str
    previous_revision: str
    warnings: Sequence[str]
