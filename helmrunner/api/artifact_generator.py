"""Flux's ArtifactGenerator. Previews read it from files, and nothing here reconciles it."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from helmrunner.api.base import Model, Name, Schema
from helmrunner.api.kustomize import CommonMetadata
from helmrunner.api.meta import KubeObject
from helmrunner.api.resources import Key, ObjectRef, Resource

ARTIFACT_GENERATOR = Resource(
    "source.extensions.fluxcd.io", "v1beta1", "artifactgenerators", "ArtifactGenerator"
)
_ALIAS = "[a-z0-9]([a-z0-9_-]*[a-z0-9])?"
_AliasReference = Annotated[str, Schema(pattern=f"^@{_ALIAS}$", maxLength=64)]
_SourcePath = Annotated[str, Schema(pattern=f"^@{_ALIAS}/.*$", maxLength=1024)]


class SourceReference(Model):
    alias: Annotated[str, Schema(pattern=f"^{_ALIAS}$", maxLength=63)]
    kind: Literal["Bucket", "GitRepository", "OCIRepository", "HelmChart", "ExternalArtifact"]
    name: Name
    namespace: str = ""


class CopyOperation(Model):
    from_: _SourcePath
    to: Annotated[str, Schema(pattern="^@artifact/.*$", maxLength=1024)]
    exclude: list[str] = Field(default_factory=list)
    strategy: Literal["Overwrite", "Merge", "Extract"] | None = None


class OutputArtifact(Model):
    name: Name
    revision: _AliasReference = ""
    origin_revision: _AliasReference = ""
    operations: list[CopyOperation] = Field(alias="copy")


class ArtifactGeneratorSpec(Model):
    common_metadata: CommonMetadata | None = None
    sources: list[SourceReference]
    path_pattern: _SourcePath = ""
    artifacts: list[OutputArtifact]


class ArtifactGenerator(KubeObject):
    resource: ClassVar[Resource] = ARTIFACT_GENERATOR

    spec: ArtifactGeneratorSpec
    place: str = ""
    """The file and line that it was read from."""

    @property
    def sources(self) -> dict[str, ObjectRef]:
        """By alias."""
        own = self.metadata.namespace
        return {
            each.alias: ObjectRef(each.kind, Key(each.namespace or own, each.name))
            for each in self.spec.sources
        }

    @property
    def suspended(self) -> bool:
        """Whether Flux leaves its artifacts as they are."""
        setting = self.metadata.annotations.get(f"{ARTIFACT_GENERATOR.group}/reconcile", "")
        return setting.lower() == "disabled"
