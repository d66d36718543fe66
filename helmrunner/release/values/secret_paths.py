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
_LABEL = re.compile(rf"([0-9]{{1,9}})\.([np])([0-9a-f]{{0,{_BITS // 4}}})")


@dataclass(frozen=True)
class SecretPaths:
    bits: int | None = None
    """None if the paths are not known."""
    preserved: bool | None = None
    """Whether Helm stored the values of the revision before as its defaults. None if unknown."""

    @classmethod
    def of(cls, stored: Record) -> "SecretPaths":
        """Helm copies labels to later revisions, so one counts only for the revision it names."""
        found = _LABEL.fullmatch(stored.secret_paths)
        if found is None:
            return cls()
        is_restored = stored.info.get("description") == f"Rollback to {found[1]}"
        if int(found[1]) != stored.version and not is_restored:
            return cls()
        return cls(int(found[3], 16) if found[3] else None, found[2] == "p")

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
        return cls(values.secret_paths | bits, True)

    def label(self, revision: int) -> str:
        bits = "" if self.bits is None else f"{self.bits:x}"
        return f"{revision}.{'p' if self.preserved else 'n'}{bits}"

    def includes(self, path: ValuePath) -> bool:
        """Whether the label marks the path. Without known paths it marks none."""
        return bool(self.bits and not bits_of([path]) & ~self.bits)


def bits_of(several: Iterable[ValuePath]) -> int:
    bits = 0
    for path in several:
        digest = hashlib.sha256(json.dumps(path).encode()).digest()
        for index in range(_HASHES):
            bits |= 1 << int.from_bytes(digest[4 * index : 4 * index + 4]) % _BITS
    return bits
