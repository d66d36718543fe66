"""Spares kustomize loading Kubernetes' schema, which takes five times as long as the build.

The schema only tells a patch how to merge the lists of built-in kinds. The scope of those kinds
comes from a table. So a build without such a list gives the same result with an empty schema.
"""

import re
from collections.abc import Iterable
from pathlib import Path

import orjson

from helmrunner.release.objects.manifest import ObjectId, as_map
from helmrunner.sources.manifests.documents import Document

_EMPTY = b'{"swagger": "2.0", "info": {"title": "", "version": ""}, "definitions": {}, "paths": {}}'
_FILE = "empty-schema.json"
_NOT_BUILT_IN = ("kustomize.config.k8s.io", "gateway.networking.k8s.io")
_WITHOUT_MERGED_LISTS = ("ConfigMap", "Secret", "Namespace", "PersistentVolumeClaim")
# These merge in any built-in kind, name a schema, or give an object another kind.
_NEEDS_SCHEMA = re.compile(
    r"(?i)finalizers|ownerReferences|conditions|openapi|allowKindChange|replacement"
    r"""|\$ref|path\W+(?:kind|apiVersion)\b|path[\\"']*: *\\?["']\\?["']"""
)


def is_needed(text: str, documents: Iterable[Document]) -> bool:
    """Whether the schema could matter to a build that reads this text, with these documents."""
    ids = (ObjectId.of(as_map(each.body)) for each in documents)
    return any(map(_has_merged_lists, ids)) or bool(_NEEDS_SCHEMA.search(text))


def leave_out(kustomization: Path, work: Path) -> None:
    """Gives a staged kustomization the empty schema, which is kept in `work`. Blocks."""
    if not (work / _FILE).exists():
        (work / _FILE).write_bytes(_EMPTY)
    body = orjson.loads(kustomization.read_bytes()) | {"openapi": {"path": str(work / _FILE)}}
    kustomization.write_bytes(orjson.dumps(body))


def _has_merged_lists(id_: ObjectId) -> bool:
    if id_.kind.endswith("List"):
        return True
    if not id_.kind or id_.group in _NOT_BUILT_IN:
        return False
    if not id_.group:
        return id_.kind not in _WITHOUT_MERGED_LISTS
    return "." not in id_.group or id_.group.endswith(".k8s.io")
