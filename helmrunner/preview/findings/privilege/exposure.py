"""Services and routes that newly let traffic in from outside the cluster."""

from collections.abc import Iterator, Sequence

from helmrunner.api.resources import Object
from helmrunner.preview.findings import Finding, Severity
from helmrunner.preview.findings.transition import Transition, at, maps_at, texts_at
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.repository.cluster import listed

_Route = tuple[str, str]
"""A host, or empty for any, and the start of a path."""
_REACH = {"NodePort": 1, "LoadBalancer": 2}
_ANYWHERE = {"0.0.0.0/0", "::/0"}


def of(transitions: Sequence[Transition]) -> Iterator[Finding]:
    # A route is not new for moving to another object, as from an Ingress to an HTTPRoute.
    known = {route for each in transitions for route in _routes(each.before)}
    for each in (each for each in transitions if each.changes):
        if each.is_a("", "Service"):
            if effect := " and ".join(_of_service(each.before, each.after)):
                yield each.finding("ServiceExposed", Severity.WARNING, effect)
        elif new := [route for route in _routes(each.after) if not _is_among(route, known)]:
            texts = (f"{host or '*'}{path.rstrip('/')}" for host, path in new)
            names = ["any host" if text == "*" else text for text in dict.fromkeys(texts)]
            yield each.finding("RouteExposed", Severity.WARNING, f"newly exposes {listed(names)}")


def _of_service(before: Object | None, after: Object | None) -> Iterator[str]:
    old, new = (_REACH.get(str(at(each, "spec", "type")), 0) for each in (before, after))
    had, has = (texts_at(each, "spec", "externalIPs") for each in (before, after))
    if new > old:
        yield f"is exposed as a {at(after, 'spec', 'type')}"
    elif (new or has) and (ports := [p for p in _ports(after) if p not in _ports(before)]):
        yield f"newly exposes port {listed(ports)}"
    if addresses := [each for each in has if each not in had]:
        yield f"is exposed at {listed(addresses)}"
    if old == new == _REACH["LoadBalancer"] and _is_restricted(before) > _is_restricted(after):
        yield "no longer restricts its load balancer's source addresses"


def _ports(service: Object | None) -> list[str]:
    ports = maps_at(service, "spec", "ports")
    return [f"{each.get('port')}/{each.get('protocol') or 'TCP'}" for each in ports]


def _is_restricted(service: Object | None) -> bool:
    ranges = texts_at(service, "spec", "loadBalancerSourceRanges")
    return bool(ranges) and _ANYWHERE.isdisjoint(ranges)


def _routes(obj: Object | None) -> Iterator[_Route]:
    id_, spec = ObjectId.of(obj or {}), at(obj, "spec")
    match id_.group, id_.kind:
        case "networking.k8s.io" | "extensions", "Ingress":
            if at(spec, "defaultBackend") or at(spec, "backend"):
                yield "", ""
            for rule in maps_at(spec, "rules"):
                for path in maps_at(rule, "http", "paths") or [{}]:
                    yield str(rule.get("host") or ""), str(path.get("path") or "")
        case "gateway.networking.k8s.io", kind if kind.endswith("Route"):
            rules = maps_at(spec, "rules") or [{}]
            matches = [each for rule in rules for each in maps_at(rule, "matches") or [{}]]
            for host in texts_at(spec, "hostnames") or [""]:
                yield from ((host, str(at(each, "path", "value") or "")) for each in matches)
        case "gateway.networking.k8s.io", "Gateway":
            for each in maps_at(spec, "listeners"):
                yield f"{each.get('hostname') or '*'}:{each.get('port')}", ""
        case "route.openshift.io", "Route":
            yield str(at(spec, "host") or ""), str(at(spec, "path") or "")
        case "traefik.io" | "traefik.containo.us", kind if kind.startswith("IngressRoute"):
            yield from ((str(each.get("match") or ""), "") for each in maps_at(spec, "routes"))
        case "networking.istio.io", "VirtualService" if {*texts_at(spec, "gateways")} - {"mesh"}:
            yield from ((host, "") for host in texts_at(spec, "hosts"))


def _is_among(route: _Route, known: set[_Route]) -> bool:
    host, path = route
    return any(host == was and f"{path}/".startswith(f"{at.rstrip('/')}/") for was, at in known)
