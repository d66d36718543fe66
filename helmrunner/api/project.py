"""The ReleaseProject kind."""

from typing import Annotated, Literal

from pydantic import Field

from helmrunner.api.base import Model, Rule, Schema
from helmrunner.api.meta import KubeObject
from helmrunner.api.resources import RELEASE_PROJECT

IN_CLUSTER = "in-cluster"

_URL = r"[A-Za-z]+://[^\s/@?#\\]+(/[^\s?#\\]*)?"
_NAMESPACE_GLOBS = Schema(items={"type": "string", "pattern": r"^[-a-z0-9*]+$"}, minItems=1)
_KEY_HEADER = r"^\s*-----BEGIN (PGP PUBLIC KEY BLOCK|PUBLIC KEY)-----"


class LabelRequirement(Model):
    rules = (
        Rule(
            "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
            "In and NotIn need values, and Exists and DoesNotExist take none",
        ),
    )

    key: str
    """The label."""
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    """How the label is compared with the values."""
    values: list[str] = Field(default_factory=list)
    """For In and NotIn."""


class LabelSelector(Model):
    match_labels: dict[str, str] = Field(default_factory=dict)
    """Labels that a namespace must have."""
    match_expressions: Annotated[list[LabelRequirement], Schema(maxItems=64)] = Field(
        default_factory=list
    )
    """Further requirements, all of which must hold."""


class NamespaceSelection(Model):
    rules = (Rule("has(self.names) || has(self.selector)", "set names, selector or both"),)

    names: Annotated[list[str], _NAMESPACE_GLOBS] = Field(default_factory=list)
    """Names of namespaces, in which * stands for any text."""
    selector: LabelSelector | None = None
    """Selects more namespaces, by their labels. An empty one selects all."""


class Destination(Model):
    cluster: Annotated[str, Schema(pattern=rf"^({IN_CLUSTER}|\*|{_URL})$")] = IN_CLUSTER
    """in-cluster, a pattern for the API server's URL in a kubeConfig, or * for any cluster."""
    namespaces: Annotated[list[str], _NAMESPACE_GLOBS] = Field(default_factory=list)
    """Names of namespaces, in which * stands for any text. Default: that of the HelmRelease."""


class KindPattern(Model):
    group: Annotated[str | None, Schema(pattern=r"^[-a-z0-9.*]*$")] = None
    """The API group, without a version. It is "" for the core group. Default: any group."""
    kind: Annotated[str, Schema(pattern=r"^[-A-Za-z0-9*]+$")]
    """The kind, such as Deployment. Here and in the group, * stands for any text."""


class SigningKey(Model):
    name: str
    """What messages call the key."""
    public_key: Annotated[str, Schema(pattern=_KEY_HEADER)]
    """An armoured OpenPGP public key for Git, or a cosign public key for OCI."""

    @property
    def is_openpgp(self) -> bool:
        return "BEGIN PGP" in self.public_key


class ReleaseProjectSpec(Model):
    description: str = ""
    """What the project is for."""
    namespaces: NamespaceSelection
    """The namespaces whose HelmReleases the project governs."""
    sources: Annotated[list[str], Schema(items={"type": "string", "pattern": rf"^(\*|{_URL})$"})]
    """Patterns for the URLs that charts and manifests may come from, or * for any source."""
    destinations: Annotated[list[Destination], Schema(minItems=1)] = Field(default_factory=list)
    """Where releases may write. Default: the HelmRelease's own namespace, in this cluster."""
    allowed_kinds: Annotated[list[KindPattern], Schema(minItems=1)] = Field(default_factory=list)
    """The namespaced kinds that releases may write. Default: all."""
    allowed_cluster_kinds: list[KindPattern] = Field(default_factory=list)
    """The cluster-scoped kinds that releases may write. Default: none."""
    denied_kinds: list[KindPattern] = Field(default_factory=list)
    """Kinds that releases may not write, even if they are allowed."""
    signing_keys: list[SigningKey] = Field(default_factory=list)
    """If set, every revision must be signed by one of these keys."""


class ReleaseProject(KubeObject):
    """Limits what the HelmReleases of some namespaces may release, and where to."""

    resource = RELEASE_PROJECT
    spec: ReleaseProjectSpec = Field(
        default_factory=lambda: ReleaseProjectSpec(namespaces=NamespaceSelection(), sources=[])
    )
    """Whom the project governs, and its rules."""
