"""What an action does before Helm starts."""

import contextlib
import functools

from helmrunner.api.actions import CRDPolicy
from helmrunner.api.resources import NAMESPACE
from helmrunner.helm import chart_crds, crds, record_size
from helmrunner.helm.attempt import Attempt
from helmrunner.helm.chart import Chart
from helmrunner.helm.outcome import Notice
from helmrunner.kube import errors
from helmrunner.release.record import Record


async def find_crds(attempt: Attempt, chart: Chart, policy: CRDPolicy) -> None:
    try:
        found = await chart_crds.find(attempt.programs.helm, chart, attempt.values)
    except chart_crds.InvalidCRDFile as error:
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
    await record_size.check_ahead(attempt, chart, rendering=writes_first)
    attempt.opening.channel.object_to_record = functools.partial(record_size.objection, chart)
    if policy == "CreateReplace":
        await crds.check_replacing(
            attempt.cluster.kube,
            attempt.crds,
            labels=release.origin_labels,
            server_side=server_side,
        )


async def apply_crds(attempt: Attempt, policy: CRDPolicy, *, server_side: bool, wait: bool) -> None:
    await crds.apply(
        attempt.cluster,
        attempt.crds,
        policy,
        labels=attempt.helm_release.origin_labels,
        server_side=server_side,
        wait=wait,
        log=attempt.log,
    )


async def warn_of_stale_crds(attempt: Attempt) -> None:
    if stale := await crds.stale(attempt.cluster.kube, attempt.crds):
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
    """Nothing can be created in a namespace that is going, so the uninstall would never end."""
    events = {event for hook in last.hooks for event in hook.get("events") or ()}
    if not events & {"pre-delete", "post-delete"}:
        return False
    try:
        live = await attempt.cluster.kube.find(NAMESPACE, "", attempt.namespace)
    except errors.Forbidden:
        return False
    if live and not live["metadata"].get("deletionTimestamp"):
        return False
    message = f"the delete hooks were not run: namespace {attempt.namespace} has been deleted"
    attempt.notices.append(Notice("HooksSkipped", message))
    return True
