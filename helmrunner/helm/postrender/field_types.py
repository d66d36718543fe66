"""Predicts whether the API server accepts a string in a field, before the object is applied."""

import asyncio
import contextlib
from collections.abc import Iterable
from typing import Any

from helmrunner.api.resources import CRD, Object
from helmrunner.formats.yaml import FieldPath
from helmrunner.helm.cluster import Cluster
from helmrunner.kube import builtin_types, errors
from helmrunner.release.health.kstatus import field
from helmrunner.release.objects.manifest import ObjectId

_LABEL_MAPS = ("labels", "matchLabels", "nodeSelector", "selector")

_Kind = tuple[str, str, str]


class FieldTypes:
    """Looks in the chart's CRDs, then in Kubernetes' own kinds, then in the cluster, if any."""

    def __init__(self, objects: Iterable[Object], cluster: Cluster | None) -> None:
        self._cluster = cluster
        self._schemas = {kind: schema for obj in objects for kind, schema in _defined_by(obj)}

    async def accepts_string(self, obj: Object, path: FieldPath, text: str) -> bool:
        """Whether `text` is valid at `path`. True if the field's type is unknown."""
        id_ = ObjectId.of(obj)
        kind = (id_.group, id_.version, id_.kind)
        is_label = len(path) > 1 and path[-2] in _LABEL_MAPS
        if ":" in text and (is_label or path == ("metadata", "name")):
            return False
        if _is_crd(obj) and path[-1] == "default":
            schema: Any = obj
            for step in path[:-1]:
                schema = schema[step]
            return _fits(schema, ())
        if kind not in self._schemas:
            builtin = await asyncio.to_thread(builtin_types.takes_text, *kind, path)
            if builtin is not None:
                return builtin
            served = await _served(self._cluster, id_) if self._cluster else {}
            self._schemas[kind] = served.get(kind)
        return path[0] == "metadata" or _fits(self._schemas[kind], path)


async def _served(cluster: Cluster, id_: ObjectId) -> dict[_Kind, Any]:
    """The cluster's schemas: from the CRD, or if that is forbidden from OpenAPI, which lags."""
    kube = cluster.kube
    try:
        resource = await cluster.discovery.resource(kube, id_.api_version, id_.kind)
    except errors.UnknownKind:
        return {}
    with contextlib.suppress(errors.Forbidden, errors.NotFound):
        return dict(_defined_by(await kube.get(CRD, "", f"{resource.plural}.{id_.group}")))
    with contextlib.suppress(errors.Forbidden, errors.NotFound):
        return _published_in(await kube.request("GET", f"/openapi/v3/apis/{id_.api_version}"))
    return {}


def _is_crd(obj: Object) -> bool:
    return (obj.get("apiVersion"), obj.get("kind")) == (CRD.api_version, CRD.kind)


def _defined_by(obj: Object) -> Iterable[tuple[_Kind, Any]]:
    versions = field(obj, "spec", "versions") if _is_crd(obj) else None
    group, kind = str(field(obj, "spec", "group")), str(field(obj, "spec", "names", "kind"))
    for each in versions if isinstance(versions, list) else ():
        yield (group, str(field(each, "name")), kind), field(each, "schema", "openAPIV3Schema")


def _published_in(document: Object) -> dict[_Kind, Any]:
    schemas = field(document, "components", "schemas") or {}
    return {
        (each["group"], each["version"], each["kind"]): schema
        for schema in schemas.values()
        for each in schema.get("x-kubernetes-group-version-kind") or ()
    }


def _fits(schema: Any, path: FieldPath) -> bool:
    for step in path:
        if isinstance(step, int):
            schema = field(schema, "items")
        else:
            schema = field(schema, "properties", step) or field(schema, "additionalProperties")
    return field(schema, "type") in (None, "string") and field(schema, "format") != "date"
