"""Reads from the spec what an action waits for."""

from helmrunner.api.actions import Action
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.cel import InvalidExpression
from helmrunner.helm.errors import ActionError
from helmrunner.helm.gateway.wait.health import Criteria
from helmrunner.helm.outcome import Notice, Outcome
from helmrunner.helm.wait import health_checks
from helmrunner.release import annotations
from helmrunner.release.chart import from_folder
from helmrunner.release.health import HealthChecks

_CHECKS_IGNORED = Notice(
    "HealthChecksIgnored",
    "spec.healthCheckExprs has no effect with the legacy wait strategy",
    ignored_field=True,
)


def notices(release: HelmRelease, action: Action) -> list[Notice]:
    waits = action not in ("test", "uninstall")
    ignored = _is_legacy(release) and release.spec.health_check_exprs
    return [_CHECKS_IGNORED] if waits and ignored else []


async def of_success(release: HelmRelease, action: Action) -> Criteria | None:
    """The criteria of the last check, or None if Helm's own result is final."""
    criteria = await of_action(release, action)
    # The legacy strategy asks for Helm 3's rules, which accept more than ours.
    waits = criteria is not None and not getattr(release.spec, action).disable_wait
    return criteria if waits and not _is_legacy(release) else None


async def of_action(release: HelmRelease, action: Action) -> Criteria | None:
    """None for an action that waits only for hooks."""
    if action in ("test", "uninstall"):
        return None
    spec = release.spec
    try:
        checks = await health_checks.compile(spec.health_check_exprs)
    except InvalidExpression as error:
        raise ActionError(action, str(error), log="", outcome=Outcome()) from None
    if annotations.folder(release) is not None:
        checks = checks.not_awaiting(from_folder.UNAWAITED_GROUPS)
    if _is_legacy(release) and spec.health_check_exprs:
        checks = HealthChecks()
    return Criteria(checks, jobs=not getattr(spec, action).disable_wait_for_jobs)


def _is_legacy(release: HelmRelease) -> bool:
    strategy = release.spec.wait_strategy
    return strategy is not None and strategy.name == "legacy"
