"""Shows a dry run's `lookup` the namespace and the CRDs that an action writes before Helm."""

from collections.abc import Sequence
from dataclasses import dataclass

import orjson

from helmrunner.api.resources import CRD, NAMESPACE, Object, Resource
from helmrunner.helm.gateway.messages import Reply, Request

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
    return {
        "apiVersion": NAMESPACE.api_version,
        "kind": NAMESPACE.kind,
        "metadata": {"name": name, "labels": labels},
        "status": {"phase": "Active"},
    }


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
