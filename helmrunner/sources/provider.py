"""What `Artifacts` needs from the code that fetches one kind of source."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from helmrunner.api.sources import Artifact
from helmrunner.formats import durations
from helmrunner.sources import errors
from helmrunner.sources.cache import OpenedFile, Stored

S_contra = TypeVar("S_contra", contravariant=True)


@dataclass(frozen=True)
class Pulled:
    revision: str
    file: Stored
    metadata: Mapping[str, str] = field(default_factory=dict)
    """Goes into `status.artifact.metadata`."""
    summary: str = ""
    """The message of the NewArtifact event."""
    verified: str = ""
    """The result of signature verification, if the spec asks for it."""
    warning: str = ""
    """The message of a warning event that follows the NewArtifact event."""
    observed: Mapping[str, Any] = field(default_factory=dict)
    """The status fields that only this kind has, by their Python names."""


class Provider(Protocol[S_contra]):
    async def fetch(self, source: S_contra) -> Pulled:
        """Asks the origin what the spec selects now, and puts that in the cache."""

    def open(self, source: S_contra, artifact: Artifact) -> OpenedFile:
        """Opens the artifact from the cache, or else fetches exactly that revision again."""

    async def close(self) -> None: ...


def timeout_of(text: str) -> float:
    """The seconds of a source's `spec.timeout`."""
    with errors.wrap(ValueError, errors.FAILED, "spec.timeout", retryable=False):
        return durations.parse(text or "60s")
