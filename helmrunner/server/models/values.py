"""The bodies of a release's values."""

from collections.abc import Sequence

from helmrunner.operations.read.values import EffectiveValue, ValueChange, ValuesSubject
from helmrunner.server.models import Body


class _OfRelease(Body):
    revisions: Sequence[int]
    """Those that Helm keeps, newest first."""
    pending: bool
    """Whether the spec asks for other values, or another chart, than the newest revision has."""
    omitted: int
    """How many were left out without `defaults`."""
    notes: Sequence[str]


class Values(_OfRelease):
    subject: ValuesSubject
    values: Sequence[EffectiveValue]


class ValuesDiff(_OfRelease):
    before: ValuesSubject
    after: ValuesSubject
    changes: Sequence[ValueChange]
