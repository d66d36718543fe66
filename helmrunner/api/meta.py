"""What all custom resources share: metadata, conditions and Flux's well-known keys."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from helmrunner.api.base import Int64, Model, Schema, Time, empty_list
from helmrunner.api.resources import Key, Resource

FINALIZER = "finalizers.fluxcd.io"
REQUESTED_AT = "reconcile.fluxcd.io/requestedAt"
FORCE_AT = "reconcile.fluxcd.io/forceAt"
RESET_AT = "reconcile.fluxcd.io/resetAt"
ORIGIN_NAME_LABEL = "helm.toolkit.fluxcd.io/name"
ORIGIN_NAMESPACE_LABEL = "helm.toolkit.fluxcd.io/namespace"

ConditionStatus = Literal["True", "False", "Unknown"]

_QUALIFIED_NAME = (
    r"^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?"
    r"(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$"
)
_REASON = r"^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$"


class ObjectMeta(Model):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    generation: int = 0
    resource_version: str = ""
    creation_timestamp: str = ""
    deletion_timestamp: str = ""
    labels: dict[str, str] = Field(default_factory=dict)
    annotations: dict[str, str] = Field(default_factory=dict)
    finalizers: list[str] = Field(default_factory=empty_list)


class Condition(Model):
    type: Annotated[str, Schema(maxLength=316, pattern=_QUALIFIED_NAME)]
    """What the condition is about, such as Ready."""
    status: ConditionStatus
    """Whether it holds."""
    reason: Annotated[str, Schema(minLength=1, maxLength=1024, pattern=_REASON)]
    """The cause in one word, for programs."""
    message: Annotated[str, Schema(maxLength=32768, required=True)] = ""
    """The cause, for people."""
    observed_generation: Annotated[Int64, Schema(minimum=0)] = 0
    """The generation that the condition describes."""
    last_transition_time: Annotated[Time, Schema(required=True)] = ""
    """When the condition last changed."""


class LocalObjectReference(Model):
    name: str
    """Name of an object in the same namespace."""


class ReconciledStatus(Model):
    """The status fields of every kind that a controller reconciles."""

    observed_generation: Int64 = -1
    """The last generation that was reconciled to an end; -1 before the first."""
    conditions: list[Condition] = Field(default_factory=empty_list)
    """The current state. Ready sums it up."""
    last_handled_reconcile_at: str = ""
    """The last reconcile.fluxcd.io/requestedAt annotation that was acted on."""


class KubeObject(Model):
    """A whole custom resource.

    The API server accepts one without a spec, so each kind's `spec` defaults to a blank one.
    """

    resource: ClassVar[Resource]

    api_version: str = ""
    """Group and version of this object's schema."""
    kind: str = ""
    """The kind of this object."""
    metadata: ObjectMeta = Field(default_factory=ObjectMeta)

    @classmethod
    def __pydantic_init_subclass__(cls, **_: object) -> None:
        """Makes a kind's `api_version` and `kind` default to those of its `resource`."""
        for name in ("api_version", "kind") if "resource" in vars(cls) else ():
            cls.model_fields[name].default = getattr(cls.resource, name)

    @property
    def key(self) -> Key:
        return Key(self.metadata.namespace, self.metadata.name)

    @property
    def requested_at(self) -> str:
        return self.metadata.annotations.get(REQUESTED_AT, "")
