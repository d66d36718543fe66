"""What a reviewer of a diff must not miss. Each module finds one group of kinds."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import StrEnum

from helmrunner.api.resources import Object
from helmrunner.masking.masker import Masker
from helmrunner.release.objects.manifest import ObjectId


class Severity(StrEnum):
    INFO = "info"
    WARNING = "warning"
    CRITICAL = "critical"

    @property
    def rank(self) -> int:
        return list(Severity).index(self)

    def reaches(self, threshold: "Severity") -> bool:
        return self.rank >= threshold.rank


@dataclass(frozen=True)
class Finding:
    kind: str
    """A stable name in CamelCase, which scripts may match."""
    severity: Severity
    message: str
    """One sentence that names the object or the value. It never quotes what a value is set to."""
    object: ObjectId | None = None
    value: str = ""
    """The path of a value, as `--set` writes it."""
    replacement: str = ""
    """The path that `value` has probably become."""

    def dump(self) -> Object:
        about = {"object": str(self.object or ""), "value": self.value}
        given = {k: v for k, v in (about | {"replacement": self.replacement}).items() if v}
        return {"kind": self.kind, "severity": str(self.severity), **given, "message": self.message}

    @classmethod
    def parse(cls, data: Object, known: Iterable[ObjectId] = ()) -> "Finding":
        """The reverse of `dump`, which leaves out the object's API. `known` ids supply that."""
        id_ = None
        if text := data.get("object"):
            kind, _, rest = text.partition("/")
            namespace, _, name = rest.rpartition("/")
            bare = ObjectId("", "", kind, namespace, name)
            id_ = next((each for each in known if str(each) == text), bare)
        paths = data.get("value") or "", data.get("replacement") or ""
        return cls(data["kind"], Severity(data["severity"]), data["message"], id_, *paths)


def masked(found: Iterable[Finding], masker: Masker) -> tuple[Finding, ...]:
    """The findings as a diff shows them: masked, and in order. Blocks."""

    def one(each: Finding) -> Finding:
        if id_ := each.object:
            id_ = replace(id_, namespace=masker.field(id_.namespace), name=masker.field(id_.name))
        message, value, replacement = masker.fields((each.message, each.value, each.replacement))
        return replace(each, message=message, object=id_, value=value, replacement=replacement)

    return in_order(map(one, found))


def in_order(found: Iterable[Finding]) -> tuple[Finding, ...]:
    """Each finding once, the most severe first."""
    return tuple(sorted(dict.fromkeys(found), key=lambda each: -each.severity.rank))
