"""The ExternalArtifact kind."""

from pydantic import Field

from helmrunner.api.base import Model
from helmrunner.api.meta import Condition, KubeObject
from helmrunner.api.resources import EXTERNAL_ARTIFACT
from helmrunner.api.sources.common import Artifact


class ProducerReference(Model):
    api_version: str = ""
    """API version of the object."""
    kind: str
    """Kind of the object."""
    name: str
    """Name of the object."""
    namespace: str = ""
    """Its namespace. Default: that of the ExternalArtifact."""


class ExternalArtifactSpec(Model):
    source_ref: ProducerReference | None = None
    """The object that the artifact was made from."""


class ExternalArtifactStatus(Model):
    artifact: Artifact | None = None
    """The published file."""
    conditions: list[Condition] = Field(default_factory=list)
    """The current state. Ready sums it up."""

    @property
    def observed_generation(self) -> int:
        """Always -1: this kind records its generation on the Ready condition alone."""
        return -1


class ExternalArtifact(KubeObject):
    """An artifact that another controller publishes."""

    resource = EXTERNAL_ARTIFACT
    spec: ExternalArtifactSpec = Field(default_factory=ExternalArtifactSpec)
    """Where the artifact comes from."""
    status: ExternalArtifactStatus = Field(default_factory=ExternalArtifactStatus)
    """What its controller published."""
