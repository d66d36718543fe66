"""A release's effective values, where each comes from, and how two revisions differ.

Everything in these classes is masked.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

HIDDEN = "<hidden>"
DESIRED: Literal["desired"] = "desired"

Which = int | Literal["desired"]
"""A Helm revision, or what the spec asks for now."""
Hidden = Literal["", "secret", "unproven", "forbidden"]
"""Why a whole value is masked: a Secret gave it, may have, or the caller may not read its input."""


@dataclass(frozen=True)
class ValueOrigin:
    kind: Literal["Default", "Preserved", "Inline", "ConfigMap", "Secret", "Unknown"]
    """`Preserved` is a default or a value of an earlier revision: Helm stores them as one."""
    name: str = ""
    key: str = ""
    target_path: str = ""


@dataclass(frozen=True)
class Overridden:
    origin: ValueOrigin
    value: Any


@dataclass(frozen=True, kw_only=True)
class EffectiveValue:
    path: str
    """As `--set` writes it. A list is one value."""
    value: Any
    origin: ValueOrigin
    is_set: bool
    """Whether the release sets this path, and does not leave it to the chart."""
    hidden: Hidden = ""
    removed: bool = False
    """Whether a null removes it, so that templates see no such key."""
    uncertain: bool = False
    """Whether it is a null default, in whose place templates may see one of the subchart's."""
    copy_of: str = ""
    """The path of the global value that Helm copied here."""
    edits_list: bool = False
    """Whether a `targetPath` sets only an item, and `overrides` has the rest of the list."""
    overrides: Sequence[Overridden] = ()
    """The strongest first."""


@dataclass(frozen=True)
class ValuesSubject:
    """Whose values they are."""

    revision: int | None
    """None for what the spec asks for now."""
    status: str
    chart: str
    version: str
    current: bool
    """Whether today's inputs give them all. If not, an origin merely sets the same today."""


@dataclass(frozen=True, kw_only=True)
class ValuesListing:
    subject: ValuesSubject
    revisions: Sequence[int]
    """Those that Helm keeps, newest first."""
    pending: bool
    """Whether the spec asks for other values, or another chart, than the newest revision has."""
    values: Sequence[EffectiveValue]
    omitted: int
    """How many values under the path were left out, since the release does not set them."""
    notes: Sequence[str]


@dataclass(frozen=True)
class ValueChange:
    path: str
    cause: Literal["release", "chart"]
    """`chart` if a default has changed that the release sets on neither side."""
    before: EffectiveValue | None
    after: EffectiveValue | None


@dataclass(frozen=True, kw_only=True)
class ValuesDiff:
    before: ValuesSubject
    after: ValuesSubject
    revisions: Sequence[int]
    pending: bool
    changes: Sequence[ValueChange]
    omitted: int
    """How many changed defaults under the path were left out."""
    notes: Sequence[str]
