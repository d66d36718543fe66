"""Shows a dry run the namespace, CRDs and kinds that the real action creates before Helm runs."""

from collections.abc import Sequence
from dataclasses import dataclass

import orjson

from helmrunner.api.resources import CRD, NAMESPACE, Object, Resource
from helmrunner.helm.gateway.discovery_cache import DiscoveryCache, SendWithHeaders
from helmrunner.helm.gateway.messages import Reply, Request

_VERBS = ["get", "list"]
_ESTABLISHED = [{"type": each, "status": "True"} for each in ("NamesAccepted", "Established")]


@dataclass(frozen=True)
class PendingObjects:
    namespace: str
    """The namespace that the action would create, or empty."""
    crds: Sequence[Object]
    replacing: bool
    kinds: Sequence[Resource]
    """The kinds that the CRDs serve."""

    def edit_reply(self, request: Request, reply: Reply) -> Reply:
        """Adds the objects to a 200 or 404 reply. A denied read stays denied."""
        address = request.address
        if address is None or address.subresource or reply.status not in (200, 404):
            return reply
        asked = address.group, address.plural
        if self.namespace and asked == (NAMESPACE.group, NAMESPACE.plural):
            return _with(reply, address.name, [_namespace(self.namespace)], replacing=False)
        if self.crds and asked == (CRD.group, CRD.plural):
            crds = [crd | {"status": {"conditions": _ESTABLISHED}} for crd in self.crds]
            return _with(reply, address.name, crds, replacing=self.replacing)
        for kind in () if reply.ok or address.name else self.kinds:
            if (*asked, address.version) == (kind.group, kind.plural, kind.version):
                empty = {"apiVersion": kind.api_version, "kind": f"{kind.kind}List"}
                return Reply(200, orjson.dumps(empty | {"items": []}))
        return reply


def _namespace(name: str) -> Object:
    labels = {"name": name, "kubernetes.io/metadata.name": name}
    body = {"metadata": {"name": name, "labels": labels}, "status": {"phase": "Active"}}
    return {"apiVersion": NAMESPACE.api_version, "kind": NAMESPACE.kind, **body}


def _with(reply: Reply, name: str, coming: list[Object], *, replacing: bool) -> Reply:
    """The reply to a get, or without `name` to a list, once `coming` have been written."""
    new = {each["metadata"]["name"]: each for each in coming}
    if name:
        written = name in new and (replacing or not reply.ok)
        return Reply(200, orjson.dumps(new[name])) if written else reply
    if not reply.ok or not reply.body.startswith(b"{"):
        return reply
    listing = orjson.loads(reply.body)
    live = {each["metadata"]["name"]: each for each in listing.get("items") or ()}
    merged = live | new if replacing else new | live
    return Reply(200, orjson.dumps(listing | {"items": [merged[key] for key in sorted(merged)]}))


class PendingDiscovery(DiscoveryCache):
    """Discovery as it will be once `kinds` are served."""

    def __init__(self, documents: DiscoveryCache, kinds: list[Resource]) -> None:
        super().__init__()
        self._documents = documents
        self._kinds = kinds

    async def get(self, request: Request, send: SendWithHeaders) -> Reply:
        reply, path = await self._documents.get(request, send), request.path.rstrip("/")
        if kinds := [k for k in self._kinds if path == ("/apis" if k.group else "/api")]:
            return _with_groups(reply, kinds) if reply.ok else reply
        if kinds := [k for k in self._kinds if path == k.path().rpartition("/")[0]]:
            return _with_resources(reply, kinds)
        return reply


def _with_groups(reply: Reply, kinds: list[Resource]) -> Reply:
    document = orjson.loads(reply.body)
    if "items" not in document:
        return reply
    for kind in kinds:
        groups = document["items"]
        group = next((g for g in groups if g["metadata"].get("name", "") == kind.group), None)
        if group is None:
            groups.append(group := {"metadata": {"name": kind.group}})
        version = _entry(group, "versions", "version", {"version": kind.version})
        resource = {
            "resource": kind.plural,
            "responseKind": {"group": kind.group, "version": kind.version, "kind": kind.kind},
            "scope": "Namespaced" if kind.namespaced else "Cluster",
            "singularResource": kind.kind.lower(),
            "verbs": _VERBS,
        }
        _entry(version, "resources", "resource", resource)
    return Reply(200, orjson.dumps(document), (("Content-Type", reply.header("Content-Type")),))


def _with_resources(reply: Reply, kinds: list[Resource]) -> Reply:
    """Adds kinds to the discovery of one group version, which a template's `lookup` reads."""
    empty = {"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": kinds[0].api_version}
    document = orjson.loads(reply.body) if reply.ok else empty
    for kind in kinds:
        entry = {"name": kind.plural, "kind": kind.kind, "namespaced": kind.namespaced}
        _entry(document, "resources", "name", entry | {"verbs": _VERBS})
    return Reply(200, orjson.dumps(document))


def _entry(parent: Object, name: str, key: str, new: Object) -> Object:
    """The entry of a list that has the same key as `new`, which is added if there is none."""
    entries = parent[name] = parent.get(name) or []
    found: Object | None = next((each for each in entries if each.get(key) == new[key]), None)
    if found is None:
        entries.append(new)
    return found or new
