"""The health of an object: by a release's `healthCheckExprs`, or else by kstatus."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from helmrunner.api.helmrelease import HealthCheckExpression
from helmrunner.api.resources import Object
from helmrunner.cel import EvaluationError, Expression, InvalidExpression
from helmrunner.release.health import kstatus
from helmrunner.release.health.kstatus import Health as Health
from helmrunner.release.health.kstatus import Status as Status
from helmrunner.release.objects.manifest import ObjectId


@dataclass(frozen=True)
class Check:
    """One entry of `spec.healthCheckExprs`, compiled."""

    current: Expression
    in_progress: Expression | None
    failed: Expression | None

    def evaluate(self, obj: Object) -> Health:
        if stale := kstatus.unobserved(obj):
            return stale
        namespace = ObjectId.of(obj).namespace
        try:
            if self.in_progress and self.in_progress.is_true(obj, namespace=namespace):
                return _by_check(Status.IN_PROGRESS, "'inProgress' is true", self.in_progress)
            if self.failed and self.failed.is_true(obj, namespace=namespace):
                return _by_check(Status.FAILED, "'failed' is true", self.failed)
            if self.current.is_true(obj, namespace=namespace):
                return Health(Status.CURRENT)
        except EvaluationError as error:
            # The usual cause is a field that the object's controller has yet to write.
            return Health(Status.IN_PROGRESS, str(error))
        return _by_check(Status.IN_PROGRESS, "'current' is false", self.current)


class Unawaited:
    """A check that every object passes, for kinds that an action does not wait for."""

    def evaluate(self, obj: Object) -> Health:
        return Health(Status.CURRENT)


@dataclass(frozen=True)
class HealthChecks:
    by_group_and_kind: Mapping[tuple[str, str], Check | Unawaited] = field(default_factory=dict)

    @classmethod
    def compile(cls, entries: Iterable[HealthCheckExpression]) -> "HealthChecks":
        checks: dict[tuple[str, str], Check] = {}
        for index, entry in enumerate(entries):
            path = f"spec.healthCheckExprs[{index}]"
            key = (entry.api_version.rpartition("/")[0], entry.kind)
            if key in checks:
                subject = f"{entry.kind or 'every kind'} of {entry.api_version}"
                raise InvalidExpression(f"{path}: an earlier entry checks {subject} already")
            if (current := _compile(entry.current, f"{path}.current")) is None:
                raise InvalidExpression(f"{path}.current: an expression is required")
            in_progress = _compile(entry.in_progress, f"{path}.inProgress")
            checks[key] = Check(current, in_progress, _compile(entry.failed, f"{path}.failed"))
        return cls(checks)

    def not_awaiting(self, groups: Iterable[str]) -> "HealthChecks":
        """Objects of these groups are healthy as they are, unless an expression covers them."""
        unawaited = {(group, ""): Unawaited() for group in groups}
        return HealthChecks({**unawaited, **self.by_group_and_kind})

    def find(self, id_: ObjectId) -> Check | Unawaited | None:
        """The check for the object's kind, or else for its group. The API version is ignored."""
        checks = self.by_group_and_kind
        return checks.get((id_.group, id_.kind)) or checks.get((id_.group, ""))


def compute(obj: Object, checks: HealthChecks, *, now: datetime | None = None) -> Health:
    """The object's health. It needs `apiVersion` and `kind`, which some lists' items lack."""
    check = checks.find(ObjectId.of(obj))
    return check.evaluate(obj) if check else kstatus.compute(obj, now=now)


def compute_hook(obj: Object) -> Health:
    """A hook's health: a Job or Pod must run to its end, and any other kind only has to exist."""
    id_ = ObjectId.of(obj)
    if is_job(id_):
        return kstatus.job(obj)
    phase = kstatus.field(obj, "status", "phase")
    if (id_.group, id_.kind) != ("", "Pod") or phase == "Succeeded":
        return Health(Status.CURRENT)
    if phase == "Failed":
        return Health(Status.FAILED, "the Pod has failed")
    return Health(Status.IN_PROGRESS, "the Pod has not finished")


def is_job(id_: ObjectId) -> bool:
    return (id_.group, id_.kind) == ("batch", "Job")


def expires(obj: Object) -> bool:
    """Whether the object is a Job that is removed some time after it has ended."""
    ttl = kstatus.field(obj, "spec", "ttlSecondsAfterFinished")
    return ttl is not None and is_job(ObjectId.of(obj))


def is_paused(obj: Object) -> bool:
    """Whether the object is a paused Deployment, which does not roll out and is not awaited."""
    id_ = ObjectId.of(obj)
    paused = kstatus.field(obj, "spec", "paused")
    return bool(paused) and (id_.group, id_.kind) == ("apps", "Deployment")


def _compile(text: str, path: str) -> Expression | None:
    try:
        return Expression.compile(text) if text else None
    except InvalidExpression as error:
        raise InvalidExpression(f"{path}: {error}") from None


def _by_check(status: Status, result: str, expression: Expression) -> Health:
    return Health(status, f"the health check {result}: {' '.join(expression.text.split())}")
