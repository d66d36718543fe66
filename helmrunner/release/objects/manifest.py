"""The objects in a rendered manifest."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import orjson

from helmrunner.api import meta
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key, Object
from helmrunner.formats import yaml
from helmrunner.release import record

HOOK_ANNOTATION = "helm.sh/hook"
RESOURCE_POLICY = "helm.sh/resource-policy"
RELEASE_NAME_ANNOTATION = "meta.helm.sh/release-name"
RELEASE_NAMESPACE_ANNOTATION = "meta.helm.sh/release-namespace"


@dataclass(frozen=True)
class ObjectId:
    group: str
    version: str
    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, obj: Object) -> "ObjectId":
        group, _, version = str(obj.get("apiVersion", "")).rpartition("/")
        metadata = metadata_of(obj)
        namespace, name = str(metadata.get("namespace") or ""), str(metadata.get("name") or "")
        return cls(group, version, str(obj.get("kind", "")), namespace, name)

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    @property
    def unversioned(self) -> "ObjectId":
        """The id without its version, which is the same through every API version of the object."""
        return replace(self, version="")

    def __str__(self) -> str:
        return "/".join(part for part in (self.kind, self.namespace, self.name) if part)


def parse(text: str | bytes) -> list[Object]:
    return list(flatten(yaml.load_all(text)))


def as_map(value: Any) -> dict[str, Any]:
    """The value if it is a map, or else an empty one. A chart can put anything anywhere."""
    return value if isinstance(value, dict) else {}


def metadata_of(obj: Object) -> dict[str, Any]:
    return as_map(obj.get("metadata"))


def annotations_of(obj: Object) -> dict[str, Any]:
    return as_map(metadata_of(obj).get("annotations"))


def labels_of(obj: Object) -> dict[str, Any]:
    return as_map(metadata_of(obj).get("labels"))


def is_hook(obj: Object) -> bool:
    return HOOK_ANNOTATION in annotations_of(obj)


def with_metadata(
    obj: Object, *, labels: dict[str, str] | None = None, annotations: dict[str, str] | None = None
) -> Object:
    metadata = dict(metadata_of(obj))
    if labels:
        metadata["labels"] = labels_of(obj) | labels
    if annotations:
        metadata["annotations"] = annotations_of(obj) | annotations
    return {**obj, "metadata": metadata}


def helm_release_of(obj: Object) -> Key | None:
    """The Helm release that an object says it belongs to."""
    namespace = annotations_of(obj).get(RELEASE_NAMESPACE_ANNOTATION)
    name = annotations_of(obj).get(RELEASE_NAME_ANNOTATION)
    return Key(namespace, name) if namespace and name else None


def origin_of(labels: Mapping[str, str]) -> Key | None:
    """The HelmRelease that an object's labels name."""
    name = labels.get(meta.ORIGIN_NAME_LABEL)
    return Key(labels.get(meta.ORIGIN_NAMESPACE_LABEL, ""), name) if name else None


def marked_for(obj: Object, release: HelmRelease) -> Object:
    """The object with the labels and annotations that Helm and the gateway add."""
    labels = {"app.kubernetes.io/managed-by": "Helm", **release.origin_labels}
    name, namespace = release.release_name, release.target_namespace
    annotations = {RELEASE_NAME_ANNOTATION: name, RELEASE_NAMESPACE_ANNOTATION: namespace}
    return with_metadata(obj, labels=labels, annotations=annotations)


def is_kept(obj: Object) -> bool:
    return str(annotations_of(obj).get(RESOURCE_POLICY)).strip().lower() == "keep"


def secrets_in(body: bytes) -> list[Object]:
    """The Secrets in the API server's answer to a read of one or a list, without Helm's records."""
    if not body.startswith(b"{"):  # Only Helm's storage asks for protobuf.
        return []
    answer = orjson.loads(body)
    return [
        {"apiVersion": "v1", "kind": "Secret", "data": each.get("data")}
        for each in answer.get("items") or [answer]
        if each.get("type") != record.SECRET_TYPE
    ]


def flatten(documents: Iterable[Any]) -> Iterator[Object]:
    """The objects among YAML documents, with lists opened."""
    for document in documents:
        if not isinstance(document, dict) or not document:
            continue
        if str(document.get("kind")).endswith("List") and "items" in document:
            yield from flatten(_typed(item, document) for item in document["items"] or [])
        else:
            yield document


def _typed(item: Any, list_: Object) -> Any:
    """The items of a list such as a ConfigMapList need not repeat their type."""
    if not item or not isinstance(item, dict) or item.get("kind") or item.get("apiVersion"):
        return item
    kind = list_["kind"].removesuffix("List")
    return item | {"apiVersion": list_.get("apiVersion"), "kind": kind}


def is_secret(id_: ObjectId) -> bool:
    return (id_.group, id_.kind) == ("", "Secret")
