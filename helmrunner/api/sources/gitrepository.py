"""The GitRepository kind."""

from typing import Annotated, Literal

from pydantic import Field

from helmrunner.api.base import Model, Rule, Schema
from helmrunner.api.meta import KubeObject, LocalObjectReference
from helmrunner.api.resources import GIT_REPOSITORY
from helmrunner.api.sources.common import Artifact, SourceSpec, SourceStatus, Timeout


class GitReference(Model):
    branch: str = ""
    """A branch. Every other field wins over it."""
    tag: str = ""
    """A tag."""
    semver: str = ""
    """A version range, of which the highest tag is taken. Wins over tag."""
    name: str = ""
    """A full reference, such as refs/pull/7/head. Wins over semver."""
    commit: str = ""
    """A commit hash. Wins over every other field."""


class GitVerification(Model):
    mode: Literal["head", "HEAD", "Tag", "TagAndHEAD"] = "HEAD"
    """What must be signed: the commit, the tag, or both."""
    secret_ref: LocalObjectReference
    """A Secret with the trusted public keys."""


class GitInclude(Model):
    repository: LocalObjectReference
    """The GitRepository to copy from."""
    from_path: str = ""
    """The path to copy. Default: the root."""
    to_path: str = ""
    """Where to put it. Default: a folder named after that GitRepository."""


class GitRepositorySpec(SourceSpec):
    rules = (
        Rule(
            "!has(self.serviceAccountName) || "
            "(has(self.provider) && (self.provider == 'azure' || self.provider == 'aws'))",
            "serviceAccountName needs the provider azure or aws",
        ),
    )

    url: Annotated[str, Schema(pattern=r"^(http|https|ssh)://.*$")]
    """Address of the repository."""
    secret_ref: LocalObjectReference | None = None
    """A Secret with username and password for HTTPS, or identity and known_hosts for SSH."""
    provider: Literal["generic", "aws", "azure", "github"] | None = None
    """The service whose identity logs in. Default: generic."""
    service_account_name: str = ""
    """A ServiceAccount whose cloud identity is used."""
    timeout: Timeout = "60s"
    """How long a Git operation may take."""
    ref: GitReference | None = None
    """What to check out. Default: the branch master."""
    verify: GitVerification | None = None
    """Checks Git signatures."""
    proxy_secret_ref: LocalObjectReference | None = None
    """A Secret with a proxy's address, username and password."""
    ignore: str | None = None
    """Files to leave out, written like .gitignore."""
    recurse_submodules: bool = False
    """Check out submodules too."""
    include: list[GitInclude] = Field(default_factory=list)
    """Other GitRepositories to copy into the artifact."""
    sparse_checkout: list[str] = Field(default_factory=list)
    """Check out only these folders."""


class GitRepositoryStatus(SourceStatus):
    included_artifacts: list[Artifact] = Field(default_factory=list)
    """The artifacts that spec.include copied in."""
    observed_ignore: str | None = None
    """The spec.ignore that the artifact was made with."""
    observed_recurse_submodules: bool = False
    """The spec.recurseSubmodules that the artifact was made with."""
    observed_include: list[GitInclude] = Field(default_factory=list)
    """The spec.include that the artifact was made with."""
    observed_sparse_checkout: list[str] = Field(default_factory=list)
    """The spec.sparseCheckout that the artifact was made with."""
    source_verification_mode: str = ""
    """The spec.verify.mode that the artifact was checked with."""


class GitRepository(KubeObject):
    """The files at one revision of a Git repository."""

    resource = GIT_REPOSITORY
    spec: GitRepositorySpec = Field(default_factory=lambda: GitRepositorySpec(url="", interval=""))
    """What to check out and how to reach it."""
    status: GitRepositoryStatus = Field(default_factory=GitRepositoryStatus)
    """The outcome of the last checkout."""
