"""What an action waits for."""

from typing import cast

from helmrunner.api.actions import Action
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.cel import InvalidExpression
from helmrunner.helm.actions.attempt import Attempt
from helmrunner.helm.errors import ActionError
from helmrunner.helm.gateway.wait.awaited import Parse
from helmrunner.helm.gateway.wait.health import Criteria
from helmrunner.helm.gateway.wait.state import Wait
from helmrunner.helm.outcome import Notice, Outcome
from helmrunner.helm.wait import health_checks, last_check
from helmrunner.release import annotations
from helmrunner.release.chart import from_folder
from helmrunner.release.health import HealthChecks

_CHECKS_IGNORED = Notice(
    "HealthChecksIgnored",
    "spec.healthCheckExprs has no effect with the legacy wait strategy",
    ignored_field=True,
)


async def begin(release: HelmRelease, action: Action, parse: Parse | None = None) -> Wait:
    return Wait(await _criteria(release, action), parse)


def notices(release: HelmRelease, action: Action) -> list[Notice]:
    waits = action not in ("test", "uninstall")
    return [_CHECKS_IGNORED] if waits and _ignores_health_checks(release) else []


async def verify(attempt: Attempt, clean_up: last_check.CleanUp) -> None:
    """Runs once Helm has reported success, and raises unless our own verdict agrees."""
    release, action = attempt.helm_release, cast(Action, attempt.action)
    if criteria := await criteria_of_success(release, action):
        cleans = action != "install" and getattr(release.spec, action).cleanup_on_fail
        await last_check.run(
            attempt,
            criteria,
            timeout=release.timeout(action),
            clean_up=clean_up if cleans else None,
        )


async def criteria_of_success(release: HelmRelease, action: Action) -> Criteria | None:
    """None if success does not depend on our own verdict."""
    criteria = await _criteria(release, action)
    # The legacy strategy is a choice of Helm 3's rules, which accept more than ours.
    if criteria is None or getattr(release.spec, action).disable_wait or _is_legacy(release):
        return None
    return criteria


async def _criteria(release: HelmRelease, action: Action) -> Criteria | None:
    if action in ("test", "uninstall"):
        return None
    spec = release.spec
    try:
        checks = await health_checks.compile(spec.health_check_exprs)
    except InvalidExpression as error:
        raise ActionError(action, str(error), log="", outcome=Outcome()) from None
    if annotations.folder(release) is not None:
        checks = checks.not_awaiting(from_folder.UNAWAITED_GROUPS)
    return Criteria(
        HealthChecks() if _ignores_health_checks(release) else checks,
        jobs=not getattr(spec, action).disable_wait_for_jobs,
    )


def _is_legacy(release: HelmRelease) -> bool:
    strategy = release.spec.wait_strategy
    return strategy is not None and strategy.name == "legacy"


def _ignores_health_checks(release: HelmRelease) -> bool:
    return _is_legacy(release) and bool(release.spec.health_check_exprs)
