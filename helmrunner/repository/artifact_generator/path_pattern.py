"""Expands `pathPattern`, which repeats the artifacts for each folder that it matches."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache

from helmrunner.api.artifact_generator import ArtifactGeneratorSpec, CopyOperation, OutputArtifact
from helmrunner.formats import globs
from helmrunner.repository.artifact_generator import paths
from helmrunner.repository.tree import Tree
from helmrunner.sources.manifests.errors import ManifestError

_CAPTURE = re.compile(r"\{([A-Za-z_][A-Za-z0-9_]*)\}")
_LABEL = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")
_OBJECT_NAME = re.compile(r"(?=.{1,253}$)[a-z0-9](-*[a-z0-9])*(\.[a-z0-9](-*[a-z0-9])*)*")


@dataclass(frozen=True)
class Request:
    artifact: OutputArtifact
    captures: Mapping[str, str]
    folder: str

    def operations(self) -> list[CopyOperation]:
        return [
            each.replace(from_=_fill(each.from_, self.captures), to=_fill(each.to, self.captures))
            for each in self.artifact.operations
        ]


def problems(spec: ArtifactGeneratorSpec) -> Iterator[tuple[str, tuple[str | int, ...]]]:
    """What is wrong with the names and the captures, each with its field below `spec`."""
    captures, names = _CAPTURE.findall(spec.path_pattern), set[str]()
    for name in captures:
        if captures.count(name) > 1 or not _LABEL.fullmatch(name):
            yield f"the capture {{{name}}} must be unique and a valid label key", ("pathPattern",)
    templates: dict[tuple[str | int, ...], str] = {("pathPattern",): spec.path_pattern}
    for n, artifact in enumerate(spec.artifacts):
        if artifact.name in names:
            yield f"two artifacts are named '{artifact.name}'", ("artifacts", n, "name")
        if not spec.path_pattern and not _OBJECT_NAME.fullmatch(artifact.name):
            yield f"'{artifact.name}' is not a valid object name", ("artifacts", n, "name")
        names.add(artifact.name)
        templates["artifacts", n, "name"] = artifact.name
        for m, operation in enumerate(artifact.operations):
            templates["artifacts", n, "copy", m, "from"] = operation.from_
            templates["artifacts", n, "copy", m, "to"] = operation.to
    for path, template in templates.items() if spec.path_pattern else ():
        if {"{", "}"} & set(_fill(template, dict.fromkeys(captures, ""))):
            yield f"'{template}' has braces that are not a capture of pathPattern", path


def expand(spec: ArtifactGeneratorSpec, trees: Mapping[str, Tree]) -> dict[str, Request]:
    """The artifacts by name."""
    if not spec.path_pattern:
        return {artifact.name: Request(artifact, {}, "") for artifact in spec.artifacts}
    alias, _, pattern = spec.path_pattern[1:].partition("/")
    requests: dict[str, Request] = {}
    for folder, captures in _folders(trees[alias], pattern).items():
        lowered = {key: value.lower() for key, value in captures.items()}
        if not all(map(_LABEL.fullmatch, lowered.values())):
            raise ManifestError(f"what pathPattern captures of '{folder}' is not a label value")
        for artifact in spec.artifacts:
            name = _fill(artifact.name, lowered)
            if not _OBJECT_NAME.fullmatch(name):
                raise ManifestError(f"'{folder}' gives '{name}', which is not a valid object name")
            if other := requests.get(name):
                raise ManifestError(f"'{other.folder}' and '{folder}' both give the name '{name}'")
            requests[name] = Request(artifact, captures, folder)
    return requests


@lru_cache(maxsize=16)  # Each artifact's build asks again, and a tree never changes.
def _folders(tree: Tree, pattern: str) -> dict[str, dict[str, str]]:
    parts = _CAPTURE.split(pattern)
    expression = "([^/]+)".join(map(globs.literal, parts[::2]))
    matches = (
        (path, globs.fullmatch(expression, path))
        for path, is_folder in paths.walk(tree.root, depth=pattern.count("/") + 1)
        if is_folder
    )
    return {path: dict(zip(parts[1::2], m.groups(), strict=True)) for path, m in matches if m}


def _fill(template: str, captures: Mapping[str, str]) -> str:
    return _CAPTURE.sub(lambda match: captures.get(match[1], match[0]), template)
