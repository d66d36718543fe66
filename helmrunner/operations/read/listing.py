"""Finds and lists HelmReleases, and summarizes each from its own status."""

from collections.abc import AsyncIterator, Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import pydantic

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import HELM_RELEASE, Key, Object
from helmrunner.errors import ExpectedError
from helmrunner.kube import errors
from helmrunner.operations.read import states
from helmrunner.release import conditions, history, requests
from helmrunner.sources import redaction

if TYPE_CHECKING:  # `get` lists without aiohttp, which the client imports.
    from helmrunner.kube.client import KubeClient

SummaryState = Literal[
    "Ready", "Progressing", "Failed", "Stalled", "Suspended", "Deleting", "Deleted"
]
FILTERS = (
    *(status for status in states.ORDER if status != "Deleted"),
    *("Failing", "NotReady", "Synced", "Healthy"),
)
"""The words of `get --status`, of the API's `status`, and of the page's address and search."""
UNHEALTHY = states.UNHEALTHY
_WAITING_REASONS = (conditions.PROGRESSING, *states.WAITING_REASONS)


class LookupFailed(ExpectedError):
    """The requested object does not exist or cannot be shown."""


@dataclass(frozen=True, kw_only=True)
class Summary:
    namespace: str
    name: str
    status: states.Status = "Progressing"
    """The one word to show: the worst that is true."""
    cause: str = ""
    """Why it has that status, in one line."""
    state: SummaryState
    """What the controller does with it, whatever its objects are like."""
    ready: bool = False
    """Whether Ready is True for the current spec."""
    held: bool = False
    waiting: str = ""
    """The change that waits for an approval or a window, and until when."""
    sync: str = "Unknown"
    health: str = "Unknown"
    chart: str = ""
    version: str = ""
    wanted_chart: str = ""
    """The chart that the spec names, or the name in `chartRef`. Known before any install."""
    source: str = ""
    """The source that the spec names, as `Kind/namespace/name`."""
    revision: int | None = None
    deployed: str = ""
    reason: str = ""
    message: str = ""
    health_message: str = ""
    """Why its objects are Degraded or Missing, which Ready does not say."""

    def matches(self, filters: Collection[str]) -> bool:
        """Whether any of the filters from `read_filters` applies, or there are none."""
        return not filters or any(each in filters for each in self.matching_filters())

    def qualifiers(self) -> tuple[str, ...]:
        """What is shown beside a worse status, since it keeps the release from recovering."""
        found = {
            "Deleting": self.state == "Deleting",
            "Suspended": self.state == "Suspended",
            "Held": self.held,
        }
        return tuple(word for word, applies in found.items() if applies and word != self.status)

    def matching_filters(self) -> tuple[str, ...]:
        """Its status, and what else is true of it that a worse status would hide."""
        status, is_waiting = (
            self.status,
            bool(self.waiting) or self.reason in states.WAITING_REASONS,
        )
        words = {status, self.sync, self.health}
        implied = {
            "Failing": status in states.FAILING,
            "Failed": status == "Stalled",
            "NotReady": status in states.FAILING or not self.ready,
            "Waiting": is_waiting and self.state not in ("Suspended", "Deleting"),
            "Held": self.held or bool(self.waiting),
            "Deleting": self.state == "Deleting",
            # The objects' health has these two words too, and means something else by them.
            "Progressing": status in states.UNDER_WAY,
            "Suspended": self.state == "Suspended",
        }
        words -= {"Progressing", "Suspended"}
        words |= {word for word, applies in implied.items() if applies}
        return tuple(each for each in FILTERS if each in words)


def read_filters(words: Collection[str]) -> frozenset[str]:
    known = {name.lower(): name for name in FILTERS}
    given = {w: "".join(w.lower().replace("-", " ").split()) for e in words for w in e.split(",")}
    for word, plain in given.items():
        if plain not in known:
            raise LookupFailed(f"{word!r} is not a status; choose from {', '.join(FILTERS)}")
    return frozenset(known[plain] for plain in given.values())


async def find(kube: "KubeClient", key: Key) -> HelmRelease:
    return parsed(await find_object(kube, key))


async def find_object(kube: "KubeClient", key: Key) -> Object:
    obj = await kube.find(HELM_RELEASE, *key) if key.name else None
    if obj is None:
        raise LookupFailed(f"there is no HelmRelease '{key.name}' in namespace '{key.namespace}'")
    return obj


def parsed(obj: Object) -> HelmRelease:
    try:
        return redaction.of_release(HelmRelease.parse(obj))
    except pydantic.ValidationError as error:
        why = validation_message(error)
        raise LookupFailed(f"HelmRelease '{Key.of(obj)}' cannot be read: {why}") from None


async def objects(kube: "KubeClient", namespace: str, labels: str = "") -> list[Object]:
    """An empty `namespace` means all."""
    try:
        return await kube.list(HELM_RELEASE, namespace, labels=labels)
    except errors.NotFound:
        raise missing_crd() from None


async def summaries(kube: "KubeClient", namespace: str, *, labels: str = "") -> list[Summary]:
    return summaries_of(await objects(kube, namespace, labels))


def summaries_of(found: list[Object]) -> list[Summary]:
    return [summary_of(obj) for obj in sorted(found, key=Key.of)]


async def changes(
    kube: "KubeClient", namespace: str, *, labels: str = ""
) -> AsyncIterator[list[Summary]]:
    """Yields all releases, and then each one again whenever its summary changes."""
    from helmrunner.kube import watch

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
                now = Summary(**key._asdict(), status="Deleted", state="Deleted")
            else:
                now = latest[key] = summary_of(obj)
            if synced and now != before:
                yield [now]
    except errors.NotFound:
        raise missing_crd() from None


def summarize(release: HelmRelease) -> Summary:
    release = redaction.of_release(release)
    current = states.current(release)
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

    shown, health = states.of(release), states.health_in(current)
    latest = history.latest(release.status.history)
    return Summary(
        namespace=release.metadata.namespace,
        name=release.metadata.name,
        status=shown.status,
        cause=shown.cause,
        state=state,
        ready=state != "Stalled" and conditions.is_true(current.values(), conditions.READY),
        waiting=requests.waiting_change(release),
        held=bool(release.metadata.annotations.get(requests.HOLD)),
        sync=states.sync_in(current).word,
        health=health.word,
        chart=latest.chart_name if latest else "",
        version=latest.chart_version if latest else "",
        wanted_chart=_wanted_chart(release),
        source=_source(release),
        revision=latest.version if latest else None,
        deployed=latest.last_deployed if latest else "",
        reason=ready.reason if ready else "",
        message=ready.message if ready else states.UNSEEN,
        health_message=health.message if health.word in UNHEALTHY else "",
    )


def _wanted_chart(release: HelmRelease) -> str:
    if template := release.spec.chart:
        return template.spec.chart.rstrip("/").rpartition("/")[2]
    return release.spec.chart_ref.name if release.spec.chart_ref else ""


def _source(release: HelmRelease) -> str:
    spec = release.spec
    reference = spec.chart_ref or (spec.chart.spec.source_ref if spec.chart else None)
    if reference is None:
        return ""
    return f"{reference.kind}/{reference.namespace or release.metadata.namespace}/{reference.name}"


def summary_of(obj: Object) -> Summary:
    try:
        return summarize(HelmRelease.parse(obj))
    except pydantic.ValidationError as error:  # One invalid object must not fail the whole list.
        key, why = Key.of(obj), validation_message(error)
        return Summary(**key._asdict(), status="Failed", cause=why, state="Failed", message=why)


def validation_message(error: pydantic.ValidationError) -> str:
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc']))}: {first['msg']}"


def missing_crd() -> LookupFailed:
    command = "helmrunner crds | kubectl apply --server-side -f -"
    return LookupFailed(f"the cluster has no HelmRelease CRD; install it with `{command}`")
