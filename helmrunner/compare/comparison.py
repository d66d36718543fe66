"""The result of comparing one object with the cluster."""

import enum
from dataclasses import dataclass, field

from helmrunner.api.resources import Key, Object
from helmrunner.kube import errors
from helmrunner.kube.client import FIELD_MANAGER
from helmrunner.release.objects import fields
from helmrunner.release.objects.manifest import ObjectId


class ComparisonState(enum.Enum):
    UNCHANGED = "unchanged"
    CHANGED = "changed"
    MISSING = "missing"
    EXCLUDED = "excluded"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class FieldChange:
    path: fields.Path
    managers: tuple[str, ...] = ()
    """The other field managers that own the live value. A removed field has none."""

    @classmethod
    def of(cls, live: Object, path: fields.Path) -> "FieldChange":
        return cls(path, tuple(m for m in fields.managers(live, path) if m != FIELD_MANAGER))

    @property
    def pointer(self) -> str:
        return fields.pointer(self.path)


@dataclass(frozen=True)
class Comparison:
    """One object's result. Only `live`, `predicted` and `error` hold unmasked values."""

    id: ObjectId
    state: ComparisonState
    changes: tuple[FieldChange, ...] = ()
    cause: str = ""
    """Why it is excluded or unknown, or why the server would not create what is missing."""
    transient: bool = False
    """Whether the cause is a transient error."""
    owner: Key | None = None
    """The other Helm release that the live object belongs to."""
    resource_version: str = ""
    """The live object's resourceVersion, if one was read."""
    managers: frozenset[str] = frozenset()
    """The live object's field managers, without those of subresources."""
    live: Object | None = field(default=None, repr=False)
    predicted: Object | None = field(default=None, repr=False)
    """What applying would give, with ignored fields as they are live."""
    error: errors.KubeError | None = field(default=None, repr=False, compare=False)
    """The error behind `cause`, unmasked."""

    @property
    def differs(self) -> bool:
        return self.state in (ComparisonState.CHANGED, ComparisonState.MISSING)
