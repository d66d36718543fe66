"""Builds an ArtifactGenerator's artifacts, as source-watcher does. These functions block."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path

from helmrunner.api.artifact_generator import ARTIFACT_GENERATOR, ArtifactGenerator
from helmrunner.files import validate
from helmrunner.repository.artifact_generator import path_pattern
from helmrunner.repository.artifact_generator.staging import Staging
from helmrunner.repository.tree import Tree
from helmrunner.sources.manifests.documents import Document
from helmrunner.sources.manifests.errors import ManifestError

__all__ = ["GROUP", "KIND", "ArtifactGenerator", "build", "names", "parse"]

GROUP = ARTIFACT_GENERATOR.group
KIND = ARTIFACT_GENERATOR.kind


def parse(document: Document) -> ArtifactGenerator:
    if (found := document.body["apiVersion"]) != (known := ARTIFACT_GENERATOR.api_version):
        raise document.error(f"{KIND} has no apiVersion '{found}'; use '{known}'", "apiVersion")
    generator = ArtifactGenerator.parse({**validate.checked(document), "place": document.place})
    for problem, path in _problems(generator):
        raise document.error(f"{KIND} '{generator.metadata.name}': {problem}", "spec", *path)
    return generator


def names(generator: ArtifactGenerator, trees: Mapping[str, Tree]) -> list[str]:
    """The ExternalArtifacts that it makes in its namespace. `trees` has its sources, by alias."""
    with _blamed_on(generator):
        return list(path_pattern.expand(generator.spec, trees))


def build(
    generator: ArtifactGenerator, name: str, trees: Mapping[str, Tree], destination: Path
) -> Tree:
    """Writes one artifact to a new folder. A merged or an extracted file has no origin."""
    with _blamed_on(generator):
        if not (request := path_pattern.expand(generator.spec, trees).get(name)):
            raise ManifestError(f"it makes no artifact '{name}'")
    staging = Staging(destination)
    for operation in request.operations():
        with _blamed_on(generator, f"artifact '{name}': copying '{operation.from_}': "):
            staging.apply(operation, trees)
    digest = staging.finish()
    alias = request.artifact.revision.removeprefix("@")
    revision = trees[alias].revision if alias else f"latest@{digest}"
    label = f"ExternalArtifact {generator.key._replace(name=name)}"
    return Tree(destination, revision, staging.origins, label)


def _problems(generator: ArtifactGenerator) -> Iterator[tuple[str, tuple[str | int, ...]]]:
    spec, aliases = generator.spec, set[str]()
    for field, entries in ("sources", spec.sources), ("artifacts", spec.artifacts):
        if not entries:
            yield f"spec.{field} must not be empty", (field,)
    for n, source in enumerate(spec.sources):
        if source.alias in aliases:
            yield f"two sources have the alias '{source.alias}'", ("sources", n, "alias")
        aliases.add(source.alias)
    references: dict[tuple[str | int, ...], str] = {("pathPattern",): spec.path_pattern}
    for n, artifact in enumerate(spec.artifacts):
        if not artifact.operations:
            yield f"artifact '{artifact.name}' copies nothing", ("artifacts", n, "copy")
        references["artifacts", n, "revision"] = artifact.revision
        for m, operation in enumerate(artifact.operations):
            references["artifacts", n, "copy", m, "from"] = operation.from_
    for path, reference in references.items():
        if reference and (alias := reference[1:].partition("/")[0]) not in aliases:
            yield f"no source has the alias '{alias}'", path
    yield from path_pattern.problems(spec)


@contextlib.contextmanager
def _blamed_on(generator: ArtifactGenerator, step: str = "") -> Iterator[None]:
    try:
        yield
    except ManifestError as error:
        name = f"{KIND} '{generator.metadata.name}'"
        raise ManifestError(f"{generator.place}: {name}: {step}{error}") from None
