"""At which paths Secrets gave a revision its values, in a form that fits a label of its record.

A record holds only the merged values, and the spec may no longer name the Secret. The label is a
Bloom filter of paths: it says nothing about any value, and errs only towards masking.
"""

import hashlib
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass

from helmrunner.release.record import Record
from helmrunner.release.values import Values, paths
from helmrunner.release.values.paths import ValuePath

_BITS = 208
_HASHES = 3
ALL = (1 << _BITS) - 1
SPLIT: ValuePath = (0,)
"""No real path. It marks that a Secret's data had a comma, after which it was read as keys."""
_LABEL = re.compile(rf"([0-9]{{1,9}})\.([npu])([0-9a-f]{{0,{_BITS // 4}}})")


@dataclass(frozen=True)
class SecretPaths:
    bits: int | None = None
    """None if the paths are not known."""
    preserved: bool | None = None
    """Whether Helm stored the values of the revision before as its defaults. None if unknown."""
    unknown_defaults: bool = False
    """Whether those defaults go back to a revision without a label, and so may hold any secret."""

    @classmethod
    def of(cls, stored: Record) -> "SecretPaths":
        """Helm copies labels to later revisions, so one counts only for the revision it names."""
        found = _LABEL.fullmatch(stored.secret_paths)
        if found is None:
            return cls()
        if int(found[1]) not in (stored.version, restored_revision(stored)):
            return cls()
        return cls._parsed(found)

    @classmethod
    def inherited(cls, stored: Record) -> "SecretPaths":
        """The label even if Helm copied it. That shows what may be secret, but not what is not."""
        found = _LABEL.fullmatch(stored.secret_paths)
        return cls._parsed(found) if found else cls()

    @classmethod
    def _parsed(cls, found: re.Match[str]) -> "SecretPaths":
        return cls(int(found[3], 16) if found[3] else None, found[2] != "n", found[2] == "u")

    @classmethod
    def preserving(cls, values: Values, last: Record) -> "SecretPaths":
        """Those of an upgrade with `preserveValues`, which keeps earlier secrets. It blocks."""
        earlier = cls.of(last)
        # After a failure, Helm takes the values of the deployed revision instead.
        if values.secret_paths is None or not (last.succeeded or earlier.preserved):
            return cls(None, True)
        bits = earlier.bits
        if bits is None:
            stored = paths.settings_in(last.values)
            bits = bits_of(p for p, old in stored if not paths.has(values.data, p, old))
        is_known = earlier.covers_defaults or last.version == 1
        return cls(values.secret_paths | bits, True, not is_known)

    @property
    def covers_defaults(self) -> bool:
        """Whether a stored default at a path that is not marked is known to be no secret."""
        return self.preserved is False or not (self.bits is None or self.unknown_defaults)

    def label(self, revision: int) -> str:
        bits = "" if self.bits is None else f"{self.bits:x}"
        kind = "u" if self.unknown_defaults else "p" if self.preserved else "n"
        return f"{revision}.{kind}{bits}"

    def includes(self, path: ValuePath) -> bool:
        """Whether the label marks the path. Without known paths it marks none."""
        return bool(self.bits and not bits_of([path]) & ~self.bits)


def restored_revision(stored: Record) -> int | None:
    """The revision that a successful rollback is a copy of."""
    found = re.fullmatch(r"Rollback to ([0-9]{1,9})", str(stored.info.get("description")))
    return int(found[1]) if found else None


def bits_of(several: Iterable[ValuePath]) -> int:
    bits = 0
    for path in several:
        digest = hashlib.sha256(json.dumps(path).encode()).digest()
        for index in range(_HASHES):
            bits |= 1 << int.from_bytes(digest[4 * index : 4 * index + 4]) % _BITS
    return bits
