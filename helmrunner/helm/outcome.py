"""What an action did."""

from dataclasses import dataclass

from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.record import Record


@dataclass(frozen=True)
class Notice:
    """A message for the user that does not fail the action. It becomes an event."""

    reason: str
    message: str
    warning: bool = True
    ignored_field: bool = False
    """Whether it says that a field of the spec had no effect."""


@dataclass(frozen=True)
class Outcome:
    records: tuple[Record, ...] = ()
    """Each record that the action wrote, as last written, newest revision first."""
    objects: tuple[ObjectId, ...] | None = None
    """The newest record's objects and then the chart's CRDs, if a revision was made."""
    notices: tuple[Notice, ...] = ()
    edited: tuple[Record, ...] = ()
    """Earlier records that the runner changed, and Helm did not write afterwards."""

    @property
    def record(self) -> Record | None:
        return self.records[0] if self.records else None
