"""What an action does before Helm starts."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator

from helmrunner.api.actions import CRDPolicy
from helmrunner.api.resources import NAMESPACE
from helmrunner.helm.actions.attempt import Attempt
from helmrunner.helm.chart import Chart, ChartError
from helmrunner.helm.crds import find
from helmrunner.helm.crds import policy as crds_policy
from helmrunner.helm.errors import ActionAborted
from helmrunner.helm.outcome import Notice
from helmrunner.helm.storage import record_size
from helmrunner.kube import errors
from helmrunner.release import projects
from helmrunner.release.record import Record

_DELETE_EVENTS = {"pre-delete", "post-delete"}


async def find_crds(attempt: Attempt, chart: Chart, policy: CRDPolicy) -> None:
    try:
        found = await find.find(attempt.programs.helm, chart, attempt.values)
    except find.InvalidCRDFile as error:
        if policy != "Skip":
            raise
        attempt.notices.append(Notice("CRDsSkipped", str(error)))
        return
    attempt.crds = found.definitions
    if found.strays and policy != "Skip":
        message = f"only CRDs are applied from crds/; skipped {', '.join(found.strays)}"
        attempt.notices.append(Notice("NotACRD", message))


async def check(attempt: Attempt, chart: Chart, policy: CRDPolicy, *, server_side: bool) -> None:
    """Refuses, while nothing has been changed yet, what would otherwise fail half-way."""
    release = attempt.helm_release
    creates_namespace = attempt.action == "install" and release.spec.install.create_namespace
    writes_first = creates_namespace or (policy != "Skip" and bool(attempt.crds))
    await _check_projects(attempt, policy)
    await record_size.check_ahead(attempt, chart, rendering=writes_first)
    attempt.opening.channel.records.veto_new_record = functools.partial(
        record_size.objection, chart
    )
    if policy == "CreateReplace":
        await crds_policy.check_replacing(
            attempt.cluster.kube,
            attempt.crds,
            labels=release.origin_labels,
            server_side=server_side,
        )


async def _check_projects(attempt: Attempt, policy: CRDPolicy) -> None:
    """The namespace and the CRDs do not pass through the gateway."""
    checkpoint = attempt.opening.channel.project_check
    if rules := await checkpoint.rules():
        checkpoint.violations += await rules.of_preparation(
            () if policy == "Skip" else attempt.crds, installing=attempt.action == "install"
        )
    if checkpoint.violations:
        raise ActionAborted(projects.describe(checkpoint.violations))


async def apply_crds(attempt: Attempt, policy: CRDPolicy, *, server_side: bool, wait: bool) -> None:
    await crds_policy.apply(
        attempt.cluster,
        attempt.crds,
        policy,
        labels=attempt.helm_release.origin_labels,
        server_side=server_side,
        wait=wait,
        log=attempt.log,
    )


@contextlib.asynccontextmanager
async def finding_crds(
    attempt: Attempt, chart: Chart, policy: CRDPolicy, *, warn: bool
) -> AsyncIterator[None]:
    """CRDs that are skipped are only listed and compared, which can go on beside Helm."""
    if policy != "Skip" or not (chart.has_crds or chart.crds_ahead):
        await find_crds(attempt, chart, policy)
        yield
        return
    survey = asyncio.create_task(_survey_crds(attempt, chart, warn=warn))
    try:
        yield
        await survey
    except ActionAborted:
        await survey  # A missing CRD may be the cause.
        raise
    finally:
        survey.cancel()
        await asyncio.wait([survey])


async def _survey_crds(attempt: Attempt, chart: Chart, *, warn: bool) -> None:
    try:
        await find_crds(attempt, chart, "Skip")
        if warn:
            await _warn_of_stale_crds(attempt)
    except (ActionAborted, ChartError, errors.KubeError) as error:
        message = f"the chart's CRDs were left as they are, and could not be checked: {error}"
        attempt.notices.append(Notice("CRDsSkipped", message))


async def _warn_of_stale_crds(attempt: Attempt) -> None:
    if stale := await crds_policy.stale(attempt.cluster.kube, attempt.crds):
        message = (
            f"spec.upgrade.crds is not set, so these CRDs were left as they are: "
            f"{', '.join(stale)}. Set it to CreateReplace to apply them, or to Skip"
        )
        attempt.notices.append(Notice("CRDsSkipped", message))


async def create_namespace(attempt: Attempt) -> None:
    """Helm's own `--create-namespace` would wipe the labels of an existing one."""
    kube, name = attempt.cluster.kube, attempt.namespace
    with contextlib.suppress(errors.Forbidden):
        if await kube.find(NAMESPACE, "", name):
            return
    with contextlib.suppress(errors.Conflict):
        await kube.create(NAMESPACE, {"metadata": {"name": name, "labels": {"name": name}}})
        attempt.log.add(f"created Namespace {name}")


async def hooks_cannot_run(attempt: Attempt, last: Record) -> bool:
    """With delete hooks that cannot be created, the uninstall would never end."""
    events = {event for hook in last.hooks for event in hook.get("events") or ()}
    if not events & _DELETE_EVENTS:
        return False
    if why := await _why_denied(attempt, last) or await _why_nowhere(attempt):
        attempt.notices.append(Notice("HooksSkipped", f"the delete hooks were not run: {why}"))
    return bool(why)


async def _why_denied(attempt: Attempt, last: Record) -> str:
    rules = await attempt.opening.channel.project_check.rules()
    return projects.describe(await rules.of_hooks(last, _DELETE_EVENTS)) if rules else ""


async def _why_nowhere(attempt: Attempt) -> str:
    """Nothing can be created in a namespace that is going."""
    try:
        live = await attempt.cluster.kube.find(NAMESPACE, "", attempt.namespace)
    except errors.Forbidden:
        return ""
    if live and not live["metadata"].get("deletionTimestamp"):
        return ""
    return f"namespace {attempt.namespace} has been deleted"
