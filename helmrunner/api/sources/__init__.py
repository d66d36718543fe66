"""The kinds of `source.toolkit.fluxcd.io`."""

from typing import get_args

from helmrunner.api.sources.bucket import Bucket, BucketSpec, BucketStatus
from helmrunner.api.sources.common import Artifact
from helmrunner.api.sources.externalartifact import (
    ExternalArtifact,
    ExternalArtifactSpec,
    ExternalArtifactStatus,
)
from helmrunner.api.sources.gitrepository import (
    GitRepository,
    GitRepositorySpec,
    GitRepositoryStatus,
)
from helmrunner.api.sources.helmchart import (
    HelmChart,
    HelmChartSpec,
    HelmChartStatus,
    LocalSourceReference,
)
from helmrunner.api.sources.helmrepository import (
    HelmRepository,
    HelmRepositorySpec,
    HelmRepositoryStatus,
)
from helmrunner.api.sources.ocirepository import (
    OCIRepository,
    OCIRepositorySpec,
    OCIRepositoryStatus,
)

__all__ = [
    "SOURCE_KINDS",
    "Artifact",
    "Bucket",
    "BucketSpec",
    "BucketStatus",
    "ExternalArtifact",
    "ExternalArtifactSpec",
    "ExternalArtifactStatus",
    "GitRepository",
    "GitRepositorySpec",
    "GitRepositoryStatus",
    "HelmChart",
    "HelmChartSpec",
    "HelmChartStatus",
    "HelmRepository",
    "HelmRepositorySpec",
    "HelmRepositoryStatus",
    "LocalSourceReference",
    "OCIRepository",
    "OCIRepositorySpec",
    "OCIRepositoryStatus",
    "Source",
]

Source = Bucket | ExternalArtifact | GitRepository | HelmChart | HelmRepository | OCIRepository
SOURCE_KINDS: dict[str, type[Source]] = {kind.resource.kind: kind for kind in get_args(Source)}
