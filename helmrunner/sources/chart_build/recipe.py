"""What a chart was built from, kept with its artifact so that any process can build it again."""

import hashlib

import pydantic

from helmrunner.api.sources import Artifact, Bucket, GitRepository, HelmChart, HelmRepository

ChartSource = Bucket | GitRepository | HelmRepository
_KEY = "helmrunner.io/build"


class Recipe(pydantic.BaseModel, frozen=True):
    chart: str
    revision: str
    """The revision of the source, or the version of a chart from a HelmRepository."""
    digest: str
    origin: str = ""
    """A digest of the fields of the source's spec that change the files of one revision."""
    source_metadata: dict[str, str] = {}
    values_files: list[str] = []
    ignore_missing: bool = False
    build_metadata: str = ""
    dependencies: list[tuple[str, str]] = []

    @classmethod
    def of(cls, artifact: Artifact) -> "Recipe | None":
        try:
            return cls.model_validate_json(artifact.metadata.get(_KEY, ""))
        except pydantic.ValidationError:
            return None

    @classmethod
    def new(cls, chart: HelmChart, source: ChartSource, revision: str, digest: str) -> "Recipe":
        spec = chart.spec
        labels = []
        if spec.reconcile_strategy == "Revision" and not isinstance(source, HelmRepository):
            labels.append(revision.rpartition(":")[2][:12])
        if spec.values_files:
            labels.append(str(chart.metadata.generation or 1))
        return cls(
            chart=spec.chart,
            revision=revision,
            digest=digest,
            origin=spec_digest(source),
            values_files=spec.values_files,
            ignore_missing=spec.ignore_missing_values_files,
            build_metadata=".".join(labels),
        )

    @classmethod
    def plain(cls, path: str) -> "Recipe":
        """The chart at a path, as it is."""
        return cls(chart=path, revision="", digest="")

    def as_metadata(self) -> dict[str, str]:
        return {_KEY: self.model_dump_json(exclude_defaults=True)}


def spec_digest(source: ChartSource) -> str:
    if not isinstance(source, GitRepository):
        return ""
    fields = {"ignore", "include", "recurse_submodules", "sparse_checkout", "verify"}
    spec = source.spec.model_dump_json(include=fields, exclude_defaults=True)
    return hashlib.sha256(spec.encode()).hexdigest()[:16]
