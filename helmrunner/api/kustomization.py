"""Flux's Kustomization. Previews read it from files, and nothing here reconciles it."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from helmrunner.api.base import Duration, Model, Name, Schema
from helmrunner.api.kustomize import CommonMetadata, Image, Patch
from helmrunner.api.meta import KubeObject
from helmrunner.api.resources import Key, ObjectRef, Resource

KUSTOMIZATION = Resource("kustomize.toolkit.fluxcd.io", "v1", "kustomizations", "Kustomization")
_Unread = dict[str, Any] | None
_UnreadList = list[dict[str, Any]]


class SourceReference(Model):
    api_version: str = ""
    kind: Literal["GitRepository", "OCIRepository", "Bucket", "ExternalArtifact"]
    name: Name
    namespace: str = ""


class Dependency(Model):
    name: Name
    namespace: str = ""
    ready_expr: str = ""


class VariablesReference(Model):
    kind: Literal["Secret", "ConfigMap"]
    name: Name
    optional: bool = False


class PostBuild(Model):
    substitute: dict[str, str] = Field(default_factory=dict)
    substitute_from: list[VariablesReference] = Field(default_factory=list)
    substitute_strategy: str = ""


class KustomizationSpec(Model):
    source_ref: SourceReference
    interval: Annotated[Duration, Schema(required=True)] = ""
    prune: Annotated[bool, Schema(required=True)] = False
    deletion_policy: Literal["MirrorPrune", "Delete", "WaitForTermination", "Orphan"] | None = None
    suspend: bool = False
    depends_on: list[Dependency] = Field(default_factory=list)
    path: str = ""
    target_namespace: str | None = None
    name_prefix: str | None = None
    name_suffix: str | None = None
    patches: list[Patch] = Field(default_factory=list)
    images: list[Image] = Field(default_factory=list)
    components: list[str] = Field(default_factory=list)
    ignore_missing_components: bool = False
    build_metadata: list[str] = Field(default_factory=list)
    common_metadata: CommonMetadata | None = None
    post_build: PostBuild | None = None
    kube_config: _Unread = None
    decryption: _Unread = None
    health_checks: _UnreadList = Field(default_factory=list)
    health_check_exprs: _UnreadList = Field(default_factory=list)
    ignore: _UnreadList = Field(default_factory=list)
    service_account_name: str = ""
    retry_interval: Duration = ""
    timeout: Duration = ""
    force: bool = False
    wait: bool = False


class Kustomization(KubeObject):
    resource: ClassVar[Resource] = KUSTOMIZATION

    spec: KustomizationSpec

    @property
    def source(self) -> ObjectRef:
        reference = self.spec.source_ref
        namespace = reference.namespace or self.metadata.namespace
        return ObjectRef(reference.kind, Key(namespace, reference.name))

    @property
    def dependencies(self) -> list[Key]:
        own = self.metadata.namespace
        return [Key(each.namespace or own, each.name) for each in self.spec.depends_on]

    @property
    def deletes_its_objects(self) -> bool:
        """Whether deleting the Kustomization deletes what it has applied."""
        policy = self.spec.deletion_policy or "MirrorPrune"
        deletes = self.spec.prune if policy == "MirrorPrune" else policy != "Orphan"
        return deletes and not self.spec.suspend
