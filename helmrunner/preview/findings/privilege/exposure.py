"""Services and routes that newly let traffic in from outside the cluster."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from helmrunner.api.resources import Object
from helmrunner.preview.findings import Finding, Severity
from helmrunner.preview.findings.transition import Transition, at, maps_at, texts_at
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.repository.cluster import listed

_REACH = {"NodePort": 1, "LoadBalancer": 2}
_ANYWHERE = {"0.0.0.0/0", "::/0"}


class _Route(NamedTuple):
    host: str
    """Empty for any."""
    path: str = ""
    exact: bool = False
    """Whether the paths below it are left out."""
    backends: frozenset[str] = frozenset()

    def covers(self, other: "_Route") -> bool:
        """A narrower route is new if it leads elsewhere. The same one may change its Service."""
        own, path = self.path.rstrip("/"), other.path.rstrip("/")
        if own == path and self.host == other.host:
            return other.exact or not self.exact
        is_below = not self.exact and f"{path}/".startswith(f"{own}/")
        return (is_below or (own == path and other.exact)) and other.backends <= self.backends

    def __str__(self) -> str:
        # The path stays as it is written, as a shortened secret would not be masked.
        if self.path in ("", "/"):
            return self.host or "any host"
        return f"{self.host or '*'}{self.path}"


def of(transitions: Sequence[Transition]) -> Iterator[Finding]:
    # A route is not new for moving to another object, as from an Ingress to an HTTPRoute.
    known = defaultdict[str, set[_Route]](set)
    for route in (route for each in transitions for route in _routes(each.before)):
        known[route.host].add(route)
    for each in (each for each in transitions if each.changes):
        if each.is_a("", "Service"):
            if effect := " and ".join(_of_service(each.before, each.after)):
                yield each.finding("ServiceExposed", Severity.WARNING, effect)
        elif new := [route for route in _routes(each.after) if not _is_among(route, known)]:
            names = list(dict.fromkeys(map(str, new)))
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
            if default := at(spec, "defaultBackend") or at(spec, "backend"):
                yield _Route("", backends=_service_of(default))
            for rule in maps_at(spec, "rules"):
                for each in maps_at(rule, "http", "paths") or [{}]:
                    host, path = str(rule.get("host") or ""), str(each.get("path") or "")
                    exact = each.get("pathType") == "Exact"
                    yield _Route(host, path, exact, _service_of(each.get("backend")))
        case "gateway.networking.k8s.io", kind if kind.endswith("Route"):
            hosts = texts_at(spec, "hostnames") or [""]
            for rule in maps_at(spec, "rules") or [{}]:
                backends = frozenset(str(e.get("name")) for e in maps_at(rule, "backendRefs"))
                for each in maps_at(rule, "matches") or [{}]:
                    path = str(at(each, "path", "value") or "")
                    exact = at(each, "path", "type") == "Exact"
                    yield from (_Route(host, path, exact, backends) for host in hosts)
        case "gateway.networking.k8s.io", "Gateway":
            for each in maps_at(spec, "listeners"):
                yield _Route(f"{each.get('hostname') or '*'}:{each.get('port')}")
        case "route.openshift.io", "Route":
            host, path = str(at(spec, "host") or ""), str(at(spec, "path") or "")
            yield _Route(host, path, backends=frozenset({str(at(spec, "to", "name"))}))
        case "traefik.io" | "traefik.containo.us", kind if kind.startswith("IngressRoute"):
            yield from (_Route(str(each.get("match") or "")) for each in maps_at(spec, "routes"))
        case "networking.istio.io", "VirtualService" if {*texts_at(spec, "gateways")} - {"mesh"}:
            yield from map(_Route, texts_at(spec, "hosts"))


def _service_of(backend: object) -> frozenset[str]:
    return frozenset({str(at(backend, "service", "name") or at(backend, "serviceName"))})


def _is_among(route: _Route, known: dict[str, set[_Route]]) -> bool:
    # Without a Service to compare, a route for any host would hide each new host.
    wider = ("", f"*.{route.host.partition('.')[2]}") if route.backends else ()
    return any(was.covers(route) for host in (route.host, *wider) for was in known.get(host, ()))
