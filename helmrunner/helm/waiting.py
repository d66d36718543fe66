"""What an action waits for."""

from helmrunner.api.actions import Action
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.helm.attempt import Attempt
from helmrunner.helm.errors import ActionError
from helmrunner.helm.gateway.wait import Criteria, Wait
from helmrunner.helm.outcome import Notice, Outcome
from helmrunner.release import annotations, folder_chart
from helmrunner.release.cel import InvalidExpression
from helmrunner.release.health import HealthChecks

_CHECKS_IGNORED = Notice(
    "HealthChecksIgnored",
    "spec.healthCheckExprs has no effect with the legacy wait strategy",
    ignored_field=True,
)


async def begin(release: HelmRelease, action: Action) -> Wait:
    return Wait(_criteria(release, action))


def notices(release: HelmRelease, action: Action) -> list[Notice]:
    waits = action not in ("test", "uninstall")
    return [_CHECKS_IGNORED] if waits and _ignores_health_checks(release) else []


async def verify(attempt: Attempt) -> None:
    """Runs once Helm has reported success."""


def _criteria(release: HelmRelease, action: Action) -> Criteria | None:
    if action in ("test", "uninstall"):
        return None
    spec = release.spec
    try:
        checks = HealthChecks.compile(spec.health_check_exprs)
    except InvalidExpression as error:
        raise ActionError(action, str(error), log="", outcome=Outcome()) from None
    if annotations.folder(release) is not None:
        checks = checks.not_awaiting(folder_chart.UNAWAITED_GROUPS)
    return Criteria(
        HealthChecks() if _ignores_health_checks(release) else checks,
        jobs=not getattr(spec, action).disable_wait_for_jobs,
    )


def _ignores_health_checks(release: HelmRelease) -> bool:
    spec = release.spec
    legacy = spec.wait_strategy is not None and spec.wait_strategy.name == "legacy"
    return legacy and bool(spec.health_check_exprs)
