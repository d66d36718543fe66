"""The full status of one release: the causes of a failure, its sources, and each object."""

import asyncio
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import TypeVar

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.meta import Condition
from helmrunner.api.resources import Object
from helmrunner.compare import owner_tree, sync_and_health
from helmrunner.compare.sync_and_health import SyncAndHealth
from helmrunner.kube import errors
from helmrunner.operations import outcomes
from helmrunner.operations.read import history, listing, states
from helmrunner.operations.read.release_view import ReleaseView
from helmrunner.operations.read.sources import Origin
from helmrunner.release import conditions, record, requests
from helmrunner.release.health import HealthChecks, levels
from helmrunner.release.health.conditions import is_action_running, why_not_desired
from helmrunner.release.health.levels import HealthStatus
from helmrunner.release.health.pods import trouble
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.target import Target

T = TypeVar("T")
_RESTARTS = " (restarts: "


@dataclass(frozen=True, kw_only=True)
class Node:
    api_version: str
    kind: str
    namespace: str
    name: str
    hook: bool = False
    sync: str = ""
    """Empty for hooks, and for owned objects such as Pods."""
    health: str = ""
    message: str = ""
    children: tuple["Node", ...] = ()

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()


@dataclass(frozen=True, kw_only=True)
class StatusReport:
    summary: listing.Summary
    """Its status, sync status and health come from the live objects."""
    causes: tuple[str, ...]
    """Why the release fails, with the root cause first."""
    conditions: tuple[Condition, ...]
    hold: requests.Hold | None
    request: requests.Request | None
    sources: tuple[Origin, ...]
    helm_release: str
    revision: history.Revision | None
    objects: tuple[Node, ...]
    notes: tuple[str, ...]


async def inspect(view: ReleaseView) -> StatusReport:
    release, masker, notes = view.release, view.masker, view.notes
    checked, nodes = SyncAndHealth(error="there is no revision"), []
    if view.cluster and view.records and view.records[0].status != record.UNINSTALLED:
        rules = await view.project_rules(notes)
        checked = await sync_and_health.check(
            view.cluster, release, view.records[0], masker=masker, rules=rules
        )
        notes += filter(None, [checked.error, *checked.warnings])
    try:
        nodes = await _nodes(view, checked, notes)
    except errors.KubeError as error:
        notes.append(f"cannot read the release's objects: {error}")
    sources = await view.sources()
    masked = await asyncio.to_thread(
        lambda: [c.replace(message=masker.message(c.message)) for c in release.status.conditions]
    )
    shown = release.replace(status=release.status.replace(conditions=masked))
    # The live objects decide the sync status and health, and `causes` has the health's message.
    sync, health = _sync(release, checked), checked.health.value
    summary = replace(listing.summarize(shown), sync=sync, health=health, health_message="")
    summary = replace(summary, **_live_state(shown, summary, nodes)._asdict())
    causes = tuple(dict.fromkeys(_causes(summary, masked, sources, nodes)))
    if summary.status in states.FAILING:
        causes = causes or (summary.cause,)
    return StatusReport(
        summary=summary,
        causes=causes,
        conditions=tuple(masked),
        hold=_annotation(requests.HOLD, requests.hold_of, release, notes),
        request=_annotation(requests.REQUEST, requests.open_request_of, release, notes),
        sources=tuple(sources),
        helm_release=str(Target.current(release) or Target.desired(release)),
        revision=next(reversed(await asyncio.to_thread(history.revisions, view)), None),
        objects=tuple(nodes),
        notes=tuple(notes),
    )


def _sync(release: HelmRelease, checked: SyncAndHealth) -> str:
    """OutOfSync also if the live objects match a revision that is not the desired one."""
    if outcomes.blocking_condition(release) or why_not_desired(release):
        return "OutOfSync"
    compared = release.status.last_attempted_generation == release.metadata.generation
    return checked.sync.value if compared or checked.sync != "Synced" else "Unknown"


def _live_state(release: HelmRelease, summary: listing.Summary, nodes: list[Node]) -> states.State:
    """The conditions decide while an action changes the objects, and where those are unreadable."""
    if is_action_running(release) and not summary.ready:
        return states.of(release)

    def assessed(word: str, recorded: states.Assessment) -> states.Assessment | None:
        if word in ("Unknown", recorded.word):  # The list then shows the same cause.
            return None
        named = (
            f"{each.kind} {each.name}: {each.message or word}"
            for each in nodes
            if not each.hook and word in (each.sync, each.health)
        )
        return states.Assessment(word, conditions.listing([*named]))

    said = states.current(release)
    sync = assessed(summary.sync, states.sync_in(said))
    return states.of(release, sync=sync, health=assessed(summary.health, states.health_in(said)))


def _annotation(
    name: str, parse: Callable[[HelmRelease], T | None], release: HelmRelease, notes: list[str]
) -> T | None:
    try:
        return parse(release)
    except ValueError as error:
        notes.append(f"the annotation {name}: {error}")
        return None


def _causes(
    summary: listing.Summary, masked: list[Condition], sources: list[Origin], nodes: list[Node]
) -> Iterator[str]:
    found = []
    ready = conditions.find(masked, conditions.READY)
    if not summary.ready and ((ready and ready.status == "False") or summary.state == "Stalled"):
        # Read these too, since after a remediation Ready describes the rollback, not the failure.
        for type_ in (conditions.RELEASED, conditions.TEST_SUCCESS):
            each = conditions.find(masked, type_)
            if each and each.status == "False":
                found.append(each.message)
        # The summary has no reason if Ready is about an earlier generation.
        if summary.reason and not any(text in summary.message for text in found):
            found.insert(0, summary.message)
        for source in sources[::-1]:
            name = f"{source.namespace}/{source.name}"
            # A missing HelmChart is an effect of the failure, not its cause.
            missing = source.state == "Missing" and source.kind != "HelmChart"
            if missing or source.state == "Failed":
                if not any((f"'{name}'" if missing else source.message) in t for t in found):
                    yield f"{source.kind} {name}: {source.message}"
                break
    yield from found
    for top in nodes:
        unhealthy = [node for node in top.walk() if node.health in listing.UNHEALTHY]
        if unhealthy and not (top.hook and summary.ready):
            node = unhealthy[-1]  # The last is the deepest: a Pod says more than its Deployment.
            if not any(node.message.partition(_RESTARTS)[0] in text for text in found):
                yield f"{node.kind} {node.name}: {node.message}"


async def _nodes(view: ReleaseView, checked: SyncAndHealth, notes: list[str]) -> list[Node]:
    if view.observed is None:
        return []
    objects = await view.objects()
    tree = await owner_tree.build(view.observed, objects.all)
    notes += tree.notes
    results = {each.id.unversioned: each for each in checked.objects}

    def node(id_: ObjectId, *, top: bool = False, hook: bool = False) -> Node:
        live, result = tree.live.get(id_.unversioned), results.get(id_.unversioned)
        sync, health, message = "Unknown" if top and not hook else "", "Unknown", ""
        if result:
            sync, health, message = result.sync.value, result.health.value, result.message
        if live and (health == "Unknown" or owner_tree.is_pod(id_)):
            health, own = _health(live)
            message = own if owner_tree.is_pod(id_) and sync != "OutOfSync" else message or own
        if not view.can_mask:
            message = ""
        below = [node(child) for child in tree.children.get(id_.unversioned, ())]
        return Node(
            api_version=live["apiVersion"] if live else id_.api_version,
            kind=id_.kind,
            namespace=id_.namespace,
            name=id_.name,
            hook=hook,
            sync=sync,
            health=health,
            message=message and view.masker.message(message, [id_.name]),
            children=tuple(each for each in below if not _is_old_replica_set(each)),
        )

    def nodes() -> list[Node]:
        # Most hooks are deleted once they have run.
        hooks = [node(id_, hook=True) for id_ in objects.hooks if id_.unversioned in tree.live]
        return [*(node(id_, top=True) for id_ in objects.objects), *hooks]

    return await asyncio.to_thread(nodes)


def _health(live: Object) -> tuple[str, str]:
    health, message = levels.health_of(live, HealthChecks(), now=datetime.now(UTC))
    if owner_tree.is_pod(ObjectId.of(live)):
        status = live.get("status") or {}
        restarts = sum(each.get("restartCount", 0) for each in status.get("containerStatuses", ()))
        if health is not HealthStatus.DEGRADED:
            message = trouble(live) or message or status.get("phase", "")
        message += f"{_RESTARTS}{restarts})" if restarts else ""
    return health.value, message


def _is_old_replica_set(node: Node) -> bool:
    return node.kind == "ReplicaSet" and node.health == "Healthy" and not node.children
