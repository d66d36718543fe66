"""Has a source fetched now, and waits for the outcome."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from helmrunner.api.resources import ObjectRef
from helmrunner.api.sources import SOURCE_KINDS, Source
from helmrunner.formats import durations
from helmrunner.kube.client import KubeClient
from helmrunner.operations.read.listing import LookupFailed
from helmrunner.operations.read.sources import states
from helmrunner.operations.write import audit
from helmrunner.operations.write.requests import OperationRefused
from helmrunner.sources import fetch_request

REASON = "FetchRequested"
AUDIT_MESSAGE = "fetch asked for"
Outcome = Literal["Updated", "Unchanged", "Failed", "TimedOut"]


@dataclass(frozen=True, kw_only=True)
class FetchResult:
    kind: str
    namespace: str
    name: str
    outcome: Outcome
    message: str
    revision: str = ""
    previous_revision: str = ""
    warnings: tuple[str, ...] = ()

    @property
    def succeeded(self) -> bool:
        return self.outcome in ("Updated", "Unchanged")


async def fetch(
    kube: KubeClient,
    ref: ObjectRef,
    *,
    seconds: float | None = None,
    by: str = "",
    submitted: Callable[[], None] = lambda: None,
) -> FetchResult:
    """Raises LookupFailed and OperationRefused. By default it waits as long as a sync would."""
    before = await _read(kube, ref)
    if before is None:
        raise LookupFailed(
            f"there is no {ref.kind} '{ref.key.name}' in namespace '{ref.key.namespace}'"
        )
    if why := fetch_request.why_not(before):
        raise OperationRefused(f"{ref.kind} '{ref.key}' cannot be fetched: {why}")
    seconds = seconds or fetch_request.seconds_for(before)
    token = await fetch_request.submit(kube, before)
    submitted()
    warning = await audit.record(kube, before, REASON, AUDIT_MESSAGE, by=by)
    result = await _wait(kube, ref, before, token, seconds)
    return replace(result, warnings=(warning,) if warning else ())


async def _wait(
    kube: KubeClient, ref: ObjectRef, before: Source, token: str, seconds: float
) -> FetchResult:
    old = before.status.artifact
    failed = FetchResult(
        kind=ref.kind,
        **ref.key._asdict(),
        outcome="Failed",
        message="it was deleted meanwhile",
        previous_revision=old.revision if old else "",
    )
    is_working = False
    async for _ in fetch_request.polls(seconds):
        if (now := await _read(kube, ref)) is None:
            return failed
        if why := fetch_request.why_not(now):
            return replace(failed, message=f"it can no longer be fetched: {why}")
        state, new = states.of(now), now.status.artifact
        if not fetch_request.is_answered(now, token) or state.state == "Progressing":
            is_working = fetch_request.is_working(now)
        elif state.state == "Failed" or new is None:
            return replace(failed, message=state.message, revision=state.revision)
        elif old and (old.revision, old.digest) == (new.revision, new.digest):
            message = f"still at revision {new.revision}"
            return replace(failed, outcome="Unchanged", message=message, revision=new.revision)
        else:
            what = (
                "new files at revision" if old and old.revision == new.revision else "new revision"
            )
            message = f"{what} {new.revision}"
            return replace(failed, outcome="Updated", message=message, revision=new.revision)
    time = durations.format(seconds)
    message = f"no controller has answered within {time}: its origin is slow, or none runs"
    if is_working:
        message = f"its controller is still fetching after {time}"
    return replace(failed, outcome="TimedOut", message=f"{message}. The request stays open")


async def _read(kube: KubeClient, ref: ObjectRef) -> Source | None:
    model = SOURCE_KINDS[ref.kind]
    found = await kube.find(model.resource, *ref.key)
    return model.parse(found) if found else None
