"""What `Artifacts` needs from the code that fetches one kind of source."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, TypeVar

from helmrunner.api.sources import Artifact
from helmrunner.sources.cache import Stored

S_contra = TypeVar("S_contra", contravariant=True)


@dataclass(frozen=True)
class Pulled:
    revision: str
    file: Stored
    metadata: Mapping[str, str] = field(default_factory=dict)
    """Goes into `status.artifact.metadata`."""
    summary: str = ""
    """For the event that announces a new artifact."""
    verified: str = ""
    """What a check of the signature found, if the spec asks for one."""
    warning: str = ""
    """For an event beside the one that announces a new artifact."""
    observed: Mapping[str, Any] = field(default_factory=dict)
    """The status fields that only this kind has, by their Python names."""


class Provider(Protocol[S_contra]):
    async def fetch(self, source: S_contra) -> Pulled:
        """Asks the origin what the spec selects now, and puts that in the cache."""

    def open(
        self, source: S_contra, artifact: Artifact
    ) -> contextlib.AbstractAsyncContextManager[Path]:
        """From the cache, or else exactly that revision from the origin."""

    async def close(self) -> None: ...
