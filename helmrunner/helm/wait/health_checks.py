"""Calls `release.health` from coroutines, so that no CEL expression blocks the event loop."""

from collections.abc import Sequence
from datetime import datetime

from helmrunner.api.helmrelease import HealthCheckExpression
from helmrunner.api.resources import Object
from helmrunner.cel import threads
from helmrunner.release import health
from helmrunner.release.health import Check, Health, HealthChecks
from helmrunner.release.objects.manifest import ObjectId


async def compile(entries: Sequence[HealthCheckExpression]) -> HealthChecks:
    """Raises `InvalidExpression`. Suspends only if there are entries."""
    if not entries:
        return HealthChecks()
    return await threads.run(lambda: HealthChecks.compile(entries))


async def compute(obj: Object, checks: HealthChecks, *, now: datetime | None = None) -> Health:
    """Suspends only if an expression covers `obj`, which must not change meanwhile."""
    id_ = ObjectId.of(obj)
    if not isinstance(checks.find(id_), Check):
        return health.compute(obj, checks, now=now)
    return await threads.run(lambda: health.compute(obj, checks, now=now), namespace=id_.namespace)
