"""Every kind of source."""

from typing import get_args

from helmrunner.api.sources.bucket import Bucket as Bucket
from helmrunner.api.sources.common import Artifact as Artifact
from helmrunner.api.sources.externalartifact import ExternalArtifact as ExternalArtifact
from helmrunner.api.sources.gitrepository import GitRepository as GitRepository
from helmrunner.api.sources.helmchart import HelmChart as HelmChart
from helmrunner.api.sources.helmrepository import HelmRepository as HelmRepository
from helmrunner.api.sources.ocirepository import OCIRepository as OCIRepository

Source = Bucket | ExternalArtifact | GitRepository | HelmChart | HelmRepository | OCIRepository
SOURCE_KINDS: dict[str, type[Source]] = {kind.resource.kind: kind for kind in get_args(Source)}
