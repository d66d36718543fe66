"""The rules of `spec.dependsOn`: readiness, and cycles."""

import re
from collections.abc import Callable, Iterable

from helmrunner import cel
from helmrunner.api.helmrelease import DependencyReference, HelmRelease
from helmrunner.api.resources import Key
from helmrunner.release import conditions

RefersTo = Callable[[Key], Iterable[Key]]

_CYCLE = ": dependency cycle "
_DEPENDANTS = re.compile(r"waiting for the uninstall of (.+), which depend")
_NAMED = re.compile(r"(?:dependency|unable to get) '?([^\s/']+)/([^\s',]+)")
"""How our messages and Flux's name a dependency. The CRD has no field for it."""


def key_of(release: HelmRelease, reference: DependencyReference) -> Key:
    return Key(reference.namespace or release.metadata.namespace, reference.name)


def keys_of(release: HelmRelease) -> list[Key]:
    return [key_of(release, reference) for reference in release.spec.depends_on]


def is_ready(release: HelmRelease) -> bool:
    status = release.status
    current = status.observed_generation == release.metadata.generation
    return current and conditions.is_true(status.conditions, conditions.READY)


def compile_ready_expr(text: str) -> cel.Expression:
    """Compiles a `readyExpr`, with the type check that Flux makes. Raises `InvalidExpression`."""
    return cel.Expression.compile(text, objects=("self", "dep"))


def why_unmet(
    release: HelmRelease,
    reference: DependencyReference,
    dependency: HelmRelease | None,
    *,
    additive: bool = False,
) -> str | None:
    """Why the dependency is not ready, or None. Raises `InvalidExpression`.

    A `readyExpr` replaces the usual check, unless `additive`.
    """
    key = key_of(release, reference)
    expression = compile_ready_expr(reference.ready_expr) if reference.ready_expr else None
    if dependency is None:
        return f"dependency '{key}' was not found"
    if expression:
        variables = {"self": release.dump(), "dep": dependency.dump()}
        try:
            if not expression.is_true(variables, namespace=release.metadata.namespace):
                return f"dependency '{key}' is not ready according to readyExpr eval"
        except cel.EvaluationError as error:
            return f"the readyExpr for dependency '{key}' cannot be evaluated: {error}"
    if (additive or not expression) and not is_ready(dependency):
        return f"dependency '{key}' is not ready"
    return None


def with_cycle(why: str, cycle: Iterable[Key]) -> str:
    return f"{why}{_CYCLE}{' -> '.join(map(str, cycle))}"


def read_cycle(message: str) -> tuple[str, ...]:
    """The keys in a message from `with_cycle`."""
    _, found, path = message.rpartition(_CYCLE)
    return tuple(path.split(" -> ")) if found else ()


def named_in(message: str) -> Key | None:
    """The dependency that a message of the controller's is about."""
    return Key(found[1], found[2]) if (found := _NAMED.search(message)) else None


def waiting_for_dependants(names: Iterable[object]) -> str:
    return f"waiting for the uninstall of {', '.join(map(str, names))}, which depend(s) on it"


def read_dependants(message: str) -> tuple[str, ...]:
    """The keys in a message from `waiting_for_dependants`."""
    return tuple(found[1].split(", ")) if (found := _DEPENDANTS.match(message)) else ()


def cycle_from(start: Key, find: Callable[[Key], HelmRelease | None]) -> list[Key] | None:
    return cycle_in(start, explore(start, _dependencies(find)))


def cycle_in(start: Key, came_from: dict[Key, Key]) -> list[Key] | None:
    """The shortest path from a release back to itself, given what `explore` has reached."""
    if start not in came_from:
        return None
    path = [start, came_from[start]]
    while path[-1] != start:
        path.append(came_from[path[-1]])
    return path[::-1]


def reachable_from(start: Key, find: Callable[[Key], HelmRelease | None]) -> set[Key]:
    return set(explore(start, _dependencies(find)))


def _dependencies(find: Callable[[Key], HelmRelease | None]) -> RefersTo:
    return lambda key: keys_of(release) if (release := find(key)) else ()


def explore(start: Key, refers_to: RefersTo) -> dict[Key, Key]:
    """Each release that can be reached, with the one through which it was first reached."""
    came_from: dict[Key, Key] = {}
    frontier = [start]
    for key in frontier:
        for next_ in refers_to(key):
            if next_ not in came_from:
                came_from[next_] = key
                frontier.append(next_)
    return came_from
