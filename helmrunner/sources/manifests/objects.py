"""Tells Kubernetes objects from unrelated documents, and both from damaged ones.

A skipped document gets its object pruned, so any doubt is an error.
"""

import difflib
from collections.abc import Iterable, Iterator
from typing import Any

from helmrunner.release.objects.manifest import ObjectId
from helmrunner.sources.manifests.documents import Document
from helmrunner.sources.manifests.errors import ManifestError


def among(documents: list[Document]) -> list[Document]:
    """The objects of one file, with lists expanded. A file of unrelated mappings has none."""
    if all(_is_unrelated(document.body) for document in documents):
        return []
    # Beside an object, an unrelated mapping may be its other half, cut off by a stray `---`.
    return list(required(documents))


def required(documents: Iterable[Document]) -> Iterator[Document]:
    """The objects, with lists expanded, of documents that must all be objects."""
    for document in documents:
        body = document.body
        if not isinstance(body, dict):
            shape = "a list" if isinstance(body, list) else "a single value"
            hint = document.typo_hint()
            raise document.error(f"expected a Kubernetes object, found {shape}{hint}")
        if not body:
            continue
        _require_text(document, "apiVersion")
        _require_text(document, "kind")
        if body["kind"] == "List" or (body["kind"].endswith("List") and "items" in body):
            if not isinstance(body.get("items", ""), list | None):
                raise document.error("a List needs a list of items", "items")
            yield from required(document.items())
            continue
        if "items" in body and "metadata" not in body:
            raise document.error("has items and no metadata; did you mean 'kind: List'?", "kind")
        _require_text(document, "metadata", "name")
        if not isinstance(body["metadata"].get("namespace"), str | None):
            raise document.error("metadata.namespace must be a string", "metadata", "namespace")
        for key in ("labels", "annotations"):
            if not isinstance(body["metadata"].get(key), dict | None):
                raise document.error(f"metadata.{key} must be a mapping", "metadata", key)
        yield document


def refuse_duplicates(documents: Iterable[Document]) -> None:
    first: dict[tuple[str, ...], Document] = {}
    for document in documents:
        id_ = ObjectId.of(document.body)
        original = first.setdefault((id_.group, id_.kind, id_.namespace, id_.name), document)
        if original is not document:
            raise ManifestError(f"{document.place}: {id_} is already defined at {original.place}")


def _is_unrelated(body: Any) -> bool:
    if not isinstance(body, dict) or "spec" in body:
        return False
    for key, value in body.items():
        word = "".join(filter(str.isalpha, key[:40].casefold()))
        if sorted(word) == sorted("kind") or ("api" in word and _resembles(word, "apiversion")):
            return False
        if isinstance(value, dict) and "name" in value and _resembles(word, "metadata"):
            return False
    return True


def _resembles(word: str, field: str) -> bool:
    return bool(difflib.get_close_matches(word.casefold(), [field.casefold()], cutoff=0.75))


def _require_text(document: Document, *path: str) -> None:
    value, name = document.body, ".".join(path)
    for depth, key in enumerate(path):
        if not isinstance(value, dict) or key not in value:
            for other in value if isinstance(value, dict) else ():
                if _resembles(other[:40], key):
                    problem = f"{name} is missing; is this a misspelling of '{key}'?"
                    raise document.error(problem, *path[:depth], other)
            raise document.error(f"{name} is missing", *path[:depth])
        value = value[key]
    if not isinstance(value, str) or not value.strip():
        raise document.error(f"{name} must be a string that is not empty", *path)
