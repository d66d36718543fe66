"""Splits what Helm rendered into YAML documents, and turns them into objects and back."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from helmrunner.api.resources import Object
from helmrunner.formats import yaml
from helmrunner.release.objects import manifest

FILENAME_ANNOTATION = "postrenderer.helm.sh/postrender-filename"

_SOURCE = re.compile(r"^---\n# Source: (.*)\n", re.MULTILINE)
_SEPARATOR = re.compile(r"^---\n", re.MULTILINE)


class Document(NamedTuple):
    """One rendered YAML document."""

    text: str
    path: str = ""
    """The template's path. Empty if an annotation in the text has it."""

    def objects(self, parsed: list[Any]) -> list[Object]:
        """The objects among `parsed`, annotated with the path as Helm does for a plugin."""
        mark = {FILENAME_ANNOTATION: self.path} if self.path else None
        return [manifest.with_metadata(obj, annotations=mark) for obj in manifest.flatten(parsed)]


def of_release(release: Mapping[str, Any]) -> list[Document]:
    """The manifest and the hooks of a record or a dry run, exactly as rendered."""
    _, *parts = _SOURCE.split(release.get("manifest", ""))
    documents = list(map(Document, parts[1::2], parts[::2]))
    return documents + [Document(h["manifest"], h["path"]) for h in release.get("hooks") or []]


def of_stream(stream: bytes) -> list[Document]:
    return list(map(Document, _SEPARATOR.split(stream.decode(errors="replace"))))


def objects_of_dry_run(release: dict[str, Any]) -> list[Object]:
    """A release's objects and hooks as the plugin would get them, but exactly as rendered."""
    return objects_of(of_release(release))


def objects_of(documents: list[Document]) -> list[Object]:
    """Parses the documents as Helm does."""
    return [obj for each in documents for obj in each.objects(yaml.load_all(each.text))]


def as_stream(objects: list[Object]) -> bytes:
    # Helm can damage block scalars but not quoted strings, and takes empty output for a failure.
    return (yaml.dump_all(objects, blocks=False) if objects else "# no objects\n").encode()
