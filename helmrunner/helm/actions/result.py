"""Turns what an action wrote into its `Outcome`, and its failure into a masked `ActionError`."""

import asyncio
from dataclasses import replace
from urllib.parse import unquote

from helmrunner.concurrency.tasks import run_all
from helmrunner.formats import yaml
from helmrunner.helm import error_texts, objects
from helmrunner.helm.actions.run import MAX_CAUSE_CHARACTERS, ActionRun, masked_health
from helmrunner.helm.command import HelmFailed, HelmKilled
from helmrunner.helm.errors import ActionAborted, ActionError, ProjectsViolated, Terminated
from helmrunner.helm.gateway import retries
from helmrunner.helm.gateway.channel import Channel
from helmrunner.helm.gateway.messages import Address, Collection
from helmrunner.helm.outcome import Notice, Outcome
from helmrunner.helm.wait.diagnosis import shorten
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient
from helmrunner.release import record
from helmrunner.release.health import Status
from helmrunner.release.objects import immutability
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.record import Record

MAX_LOG_LINE_CHARACTERS = 400
_DESCRIPTION_CHARACTERS = 500
_PROBE_SECONDS = 5
_LABELS_AT_ONCE = 8


async def conclude(run: ActionRun, failure: Exception | None) -> Outcome:
    """Closes the channel, leaves the release unlocked, and raises if the action failed."""
    channel = run.endpoint.channel
    await channel.close()
    interrupted, transient = False, ""
    violations = channel.project_check.violations if failure else []
    if isinstance(failure, ProjectsViolated):
        violations = failure.violations
    if failure:
        transient = await transient_cause(failure, channel, run.cluster.kube)
    if isinstance(failure, HelmFailed):
        interrupted = bool(run.wait.early_end and run.wait.early_end.interrupted)
        failure = type(failure)(run.wait.explain(str(failure)))
    written = [await run.records.read(secret) for secret in run.records.stored.values()]
    written.sort(key=lambda each: each.version, reverse=True)
    if written and record.is_pending(written[0].status):
        if failure is None:
            transient = channel.retrier.transient_cause("", timed_out=False)
            failure = ActionAborted("Helm could not store the release's final state")
        # The Helm process has ended, so nothing else would finish the record.
        written[0] = await _mark_failed(run, written[0], await _masked(run, str(failure)))
    outcome = await _outcome(run, written, succeeded=failure is None)
    if failure is None:
        return outcome

    cause = await _masked(run, str(failure))
    if transient not in str(failure):
        cause += f"; the API server was failing: {await _masked(run, transient)}"
    immutable = [] if transient or interrupted else list(channel.recreation.refused.values())
    if immutable:
        what = immutability.describe(immutable)
        denials = [each for each in dict.fromkeys(channel.retrier.denials) if each not in what]
        what = await _masked(run, "; ".join([what, *denials]))
        cause = f"{what}. {immutability.advice(immutable)}"
    elif isinstance(failure, HelmFailed) and not interrupted and not transient:
        cause = await run.diagnoser.of_failure(cause, run.wait.awaited(), run.masker.message)
    failed = written and written[0].status == record.FAILED
    if failed and error_texts.CONTEXT_ENDED.search(written[0].info.get("description", "")):
        # Helm's description says only that time ran out.
        written[0] = await _mark_failed(run, written[0], shorten(cause, _DESCRIPTION_CHARACTERS))
        outcome = replace(outcome, records=tuple(written))
    log = await asyncio.to_thread(run.masker.message, "\n".join(run.log.lines()))
    raise ActionError(
        run.action,
        cause,
        log="\n".join(shorten(line, MAX_LOG_LINE_CHARACTERS) for line in log.splitlines()),
        outcome=outcome,
        transient=bool(transient),
        killed=isinstance(failure, HelmKilled),
        interrupted=interrupted or isinstance(failure, Terminated),
        immutable=bool(immutable),
        unready=await asyncio.to_thread(masked_health, run.wait.awaited(), run.masker),
        violations=tuple(violations),
    ) from None


async def transient_cause(failure: Exception, channel: Channel, kube: KubeClient) -> str:
    """Describes a transient error, which uses no retry. Empty if the release is the cause."""
    if isinstance(failure, errors.KubeError):
        return str(failure) if retries.is_transient(failure) else ""
    text, unready, retrier = str(failure), channel.wait.awaited(), channel.retrier
    if channel.wait.early_end or any(each.status == Status.FAILED for each in unready.values()):
        return ""
    if isinstance(failure, HelmKilled):
        return text
    if retrier.denied(text):
        return ""

    def awaits(address: Address) -> bool:
        return any(
            (id_.group, id_.namespace) == (address.group, address.namespace or id_.namespace)
            and unquote(address.name) in ("", id_.name)
            and (seen := channel.seen_objects.last_seen(address.collection, id_.name)) is not None
            and seen.kind in ("", id_.kind)
            for id_ in unready
        )

    timed_out = error_texts.TIMED_OUT.search(text) is not None
    cause = retrier.transient_cause(text, timed_out=timed_out, awaits=awaits if unready else None)
    return cause or (await _probe(kube) if timed_out else "")


async def _probe(kube: KubeClient) -> str:
    """Checks that the API server answers, as a broken watch looks like one without events."""
    try:
        async with asyncio.timeout(_PROBE_SECONDS):
            await kube.request("GET", "/version")
    except TimeoutError:
        return f"the API server did not answer within {_PROBE_SECONDS}s"
    except errors.KubeError as error:
        return str(error) if error.transient else ""
    return ""


async def _outcome(run: ActionRun, written: list[Record], *, succeeded: bool) -> Outcome:
    # An uninstall may have deleted what it wrote.
    run.storage.newest = written[0] if written and run.action != "uninstall" else None
    inventory = None
    if written and run.action in ("install", "upgrade", "rollback"):
        inventory = await _inventory(run, written[0], label=succeeded)
    edited = [r for v, r in run.edited.items() if all(v != w.version for w in written)]
    notices = [*run.notices, *run.endpoint.channel.recreation.notices]
    notices = [replace(each, message=await _masked(run, each.message)) for each in notices]
    return Outcome(tuple(written), inventory, tuple(notices), tuple(edited))


async def _mark_failed(run: ActionRun, newest: Record, cause: str) -> Record:
    try:
        return await run.storage.mark_failed(newest, f"{run.action.capitalize()} failed: {cause}")
    except errors.KubeError as error:
        if record.is_pending(newest.status):
            run.log.add(f"warn: the release stays locked for now: {error}")
        return newest


async def _inventory(run: ActionRun, newest: Record, *, label: bool) -> tuple[ObjectId, ...] | None:
    try:
        located = await objects.of_record(run.cluster, newest, run.storage.parsed)
    except (errors.KubeError, yaml.YAMLError) as error:
        run.notices.append(Notice("InventoryBuildFailed", f"cannot list the objects: {error}"))
        return None
    if label and (unlabelled := [each for each in located if _lacks_labels(run, each)]):
        await run_all(lambda each: _label(run, each), unlabelled, _LABELS_AT_ONCE)
    return (*(each.id for each in located), *map(ObjectId.of, run.crds))


def _lacks_labels(run: ActionRun, located: objects.Located) -> bool:
    if (resource := located.resource) is None:
        return False
    collection = Collection(resource.group, resource.plural, located.id.namespace)
    seen = run.seen_objects.last_seen(collection, located.id.name)
    return seen is not None and seen.exists and not seen.labelled


async def _label(run: ActionRun, located: objects.Located) -> None:
    """Adds the origin labels to an unchanged object, for which client-side apply sent nothing."""
    resource, id_ = located.resource, located.id
    assert resource is not None, "only an object of a served kind lacks the labels"
    patch = {"metadata": {"labels": run.helm_release.origin_labels}}
    try:
        await run.cluster.kube.patch(resource, id_.namespace, id_.name, patch)
    except errors.KubeError as error:
        run.notices.append(Notice("LabelFailed", f"cannot label {id_}: {error}"))


async def _masked(run: ActionRun, text: str) -> str:
    text = text.replace(run.endpoint.url, run.cluster.kube.config.server)
    return shorten(await asyncio.to_thread(run.masker.message, text), MAX_CAUSE_CHARACTERS)
