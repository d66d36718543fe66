"""Finds and lists HelmReleases, and summarizes each from its own status."""

from collections.abc import AsyncIterator, Collection
from dataclasses import dataclass
from typing import Literal, get_args

import pydantic

from helmrunner.api import reasons
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import HELM_RELEASE, Key, Object
from helmrunner.errors import ExpectedError
from helmrunner.kube import errors, watch
from helmrunner.kube.client import KubeClient
from helmrunner.release import conditions, history, requests
from helmrunner.release.holds import waiting_change

SummaryState = Literal[
    "Ready", "Progressing", "Failed", "Stalled", "Suspended", "Deleting", "Deleted"
]
_FILTERS = (
    *(state for state in get_args(SummaryState) if state != "Deleted"),
    *("NotReady", "Held", "Synced", "OutOfSync", "Healthy", "Degraded", "Missing"),
)
UNHEALTHY = ("Degraded", "Missing")
_HEALTH_REASONS = ("Progressing", "Suspended", *UNHEALTHY)
_WAITING_REASONS = (
    conditions.PROGRESSING,
    reasons.DEPENDENCY_NOT_READY,
    *requests.WAITING_REASONS,
)


class LookupFailed(ExpectedError):
    """The requested object does not exist or cannot be shown."""


@dataclass(frozen=True, kw_only=True)
class Summary:
    namespace: str
    name: str
    state: SummaryState
    ready: bool = False
    """Whether Ready is True for the current spec."""
    held: bool = False
    waiting: str = ""
    """The change that waits for an approval or a window, and until when."""
    sync: str = "Unknown"
    health: str = "Unknown"
    chart: str = ""
    version: str = ""
    revision: int | None = None
    deployed: str = ""
    reason: str = ""
    message: str = ""
    health_message: str = ""
    """Why its objects are Degraded or Missing, which Ready does not say."""

    def matches(self, filters: Collection[str]) -> bool:
        """Whether any of the filters from `read_filters` applies, or there are none."""
        words = {self.state, self.sync, self.health, "Held" if self.held or self.waiting else ""}
        words |= {"" if self.ready else "NotReady", "Failed" if self.state == "Stalled" else ""}
        return not filters or not words.isdisjoint(filters)


def read_filters(words: Collection[str]) -> frozenset[str]:
    known = {name.lower(): name for name in _FILTERS}
    given = {word: word.strip().lower().replace("-", "") for w in words for word in w.split(",")}
    for word, plain in given.items():
        if plain not in known:
            raise LookupFailed(f"{word!r} is not a status; choose from {', '.join(_FILTERS)}")
    return frozenset(known[plain] for plain in given.values())


async def find(kube: KubeClient, key: Key) -> HelmRelease:
    return parsed(await find_object(kube, key))


async def find_object(kube: KubeClient, key: Key) -> Object:
    obj = await kube.find(HELM_RELEASE, *key) if key.name else None
    if obj is None:
        raise LookupFailed(f"there is no HelmRelease '{key.name}' in namespace '{key.namespace}'")
    return obj


def parsed(obj: Object) -> HelmRelease:
    try:
        return HelmRelease.parse(obj)
    except pydantic.ValidationError as error:
        why = validation_message(error)
        raise LookupFailed(f"HelmRelease '{Key.of(obj)}' cannot be read: {why}") from None


async def objects(kube: KubeClient, namespace: str, labels: str = "") -> list[Object]:
    """An empty `namespace` means all."""
    try:
        return await kube.list(HELM_RELEASE, namespace, labels=labels)
    except errors.NotFound:
        raise missing_crd() from None


async def summaries(kube: KubeClient, namespace: str, *, labels: str = "") -> list[Summary]:
    found = await objects(kube, namespace, labels)
    return [summary_of(obj) for obj in sorted(found, key=Key.of)]


async def changes(
    kube: KubeClient, namespace: str, *, labels: str = ""
) -> AsyncIterator[list[Summary]]:
    """Yields all releases, and then each one again whenever its summary changes."""
    latest: dict[Key, Summary] = {}
    synced = False
    try:
        async for change, obj in watch.follow(kube, HELM_RELEASE, namespace, labels=labels):
            if change == "SYNCED":
                synced = True
                yield [latest[key] for key in sorted(latest)]
                continue
            key = Key.of(obj)
            before = latest.pop(key, None)
            if change == "DELETED":
                now = Summary(namespace=key.namespace, name=key.name, state="Deleted")
            else:
                now = latest[key] = summary_of(obj)
            if synced and now != before:
                yield [now]
    except errors.NotFound:
        raise missing_crd() from None


def summarize(release: HelmRelease) -> Summary:
    generation = release.metadata.generation
    current = {c.type: c for c in release.status.conditions if c.observed_generation == generation}
    ready, stalled = current.get(conditions.READY), current.get(conditions.STALLED)
    state: SummaryState = "Progressing"
    if release.metadata.deletion_timestamp:
        state = "Deleting"
    elif release.spec.suspend:
        state, ready = "Suspended", conditions.find(release.status.conditions, conditions.READY)
    elif stalled and stalled.status == "True":
        state, ready = "Stalled", ready if ready and ready.status == "False" else stalled
    elif ready and ready.status == "True":
        state = "Ready"
    elif ready and ready.status == "False" and ready.reason not in _WAITING_REASONS:
        state = "Failed"

    sync = health = "Unknown"
    if synced := current.get("Synced"):
        sync = {"True": "Synced", "False": "OutOfSync"}.get(synced.status, sync)
    if healthy := current.get("Healthy"):
        otherwise = {"True": "Healthy", "False": "Degraded"}.get(healthy.status, health)
        health = healthy.reason if healthy.reason in _HEALTH_REASONS else otherwise
    latest = history.latest(release.status.history)
    return Summary(
        namespace=release.metadata.namespace,
        name=release.metadata.name,
        state=state,
        ready=state != "Stalled" and conditions.is_true(current.values(), conditions.READY),
        waiting=waiting_change(release),
        held=bool(release.metadata.annotations.get(requests.HOLD)),
        sync=sync,
        health=health,
        chart=latest.chart_name if latest else "",
        version=latest.chart_version if latest else "",
        revision=latest.version if latest else None,
        deployed=latest.last_deployed if latest else "",
        reason=ready.reason if ready else "",
        message=ready.message if ready else "no controller has seen this spec yet",
        health_message=healthy.message if healthy and health in UNHEALTHY else "",
    )


def summary_of(obj: Object) -> Summary:
    try:
        return summarize(HelmRelease.parse(obj))
    except pydantic.ValidationError as error:  # One invalid object must not fail the whole list.
        return Summary(**Key.of(obj)._asdict(), state="Failed", message=validation_message(error))


def validation_message(error: pydantic.ValidationError) -> str:
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc']))}: {first['msg']}"


def missing_crd() -> LookupFailed:
    command = "helmrunner crds | kubectl apply --server-side -f -"
    return LookupFailed(f"the cluster has no HelmRelease CRD; install it with `{command}`")
