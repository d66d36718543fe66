"""The files of a source, as its artifact would have them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True, eq=False)
class Tree:
    root: Path
    """A private folder that has no links and no ignored files. Nothing may change it."""
    revision: str = ""
    """The artifact's revision, such as `main@sha1:...`."""
    origins: Mapping[str, str] = field(default_factory=dict, repr=False)
    """For each file that came from the checkout: its path below `root`, and its path there."""
    label: str = ""
    """Names the source in messages about the files that have no origin."""
    links: frozenset[str] = frozenset()
    """The files that are links in the checkout. Their origin is the link's target."""

    def name(self, path: str) -> str:
        """What messages call a file or a folder."""
        return self.origins.get(path) or (f"{self.label}: {path}" if self.label else path)
