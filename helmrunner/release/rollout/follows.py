"""The value of `helmrunner.io/follows`: the names of a release's leaders, or a label selector."""

import functools
import re
from dataclasses import dataclass

from helmrunner.api.resources import Key
from helmrunner.api.selectors import Selector

_OPERATOR = re.compile(r"[=!<>(]")
_NAME = re.compile(r"(?:([a-z0-9][-a-z0-9]{0,62})/)?([a-z0-9][-a-z0-9.]{0,252})")


@dataclass(frozen=True)
class Follows:
    text: str
    names: tuple[Key, ...] = ()
    """The namespace of a key is empty where the annotation leaves it out."""
    selector: Selector | None = None

    def keys(self, namespace: str) -> list[Key]:
        """The named leaders of a release in that namespace."""
        return list(dict.fromkeys(Key(e.namespace or namespace, e.name) for e in self.names))


@functools.lru_cache(maxsize=1024)
def parse(text: str) -> Follows:
    """Raises ValueError. A text with an operator is a selector, so a lone word is a name."""
    text = text.strip()
    if _OPERATOR.search(text):
        return Follows(text, selector=Selector(text))
    names = []
    for part in map(str.strip, text.split(",")):
        if not (found := _NAME.fullmatch(part)):
            raise ValueError(
                f"{part!r} is not the name of a HelmRelease; write NAME or NAMESPACE/NAME, "
                "separated by commas, or a label selector such as wave=1"
            )
        names.append(Key(found[1] or "", found[2]))
    return Follows(text, tuple(names))
