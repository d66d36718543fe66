"""The state of an action's wait: what is still unready, what Helm is shown, and when to stop."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from helmrunner.api.resources import Object
from helmrunner.helm import error_texts
from helmrunner.helm.gateway.messages import Address, Request, is_complete_list
from helmrunner.helm.gateway.wait import fake_status
from helmrunner.helm.gateway.wait.awaited import AwaitedObject, AwaitedObjects, Parse, Phase
from helmrunner.helm.gateway.wait.deletions import PendingDeletions
from helmrunner.helm.gateway.wait.health import Criteria, HealthTracker
from helmrunner.helm.objects import ManifestCache
from helmrunner.kube.client import KubeClient
from helmrunner.release import health
from helmrunner.release.health import Health, Status, kstatus
from helmrunner.release.objects import manifest, rejection
from helmrunner.release.objects.manifest import ObjectId

MISSING = Health(Status.IN_PROGRESS, "it does not exist")
_CURRENT = Health(Status.CURRENT)
_POLLED = Health(Status.IN_PROGRESS, "the legacy wait strategy does not count it as ready")
_REVIEWS_PER_TURN = 100
"""Reviewing a long list in one turn of the event loop would block it."""


@dataclass(frozen=True)
class EarlyEnd:
    """Why the wait for health was cut short."""

    cause: str
    interrupted: bool = False


class Wait:
    """Follows one action's waits. Without criteria, as in a test or an uninstall, only hooks."""

    def __init__(self, criteria: Criteria | None = None, parse: Parse | None = None) -> None:
        self._tracker = HealthTracker(criteria) if criteria else None
        self._objects = AwaitedObjects((parse or ManifestCache().objects) if criteria else None)
        self.note_record = self._objects.note_record
        self._unready: dict[AwaitedObject, Health] = {}
        self._unchecked: set[AwaitedObject] | None = None
        self._in_progress: dict[AwaitedObject, Object] = {}
        """The manifest's objects that time alone may turn into failures, as last seen."""
        self._expiring: dict[AwaitedObject, Object] = {}
        """Each Job with a TTL as it was last seen, until it is seen to go."""
        self._deletions = PendingDeletions()
        self._polled: list[str] = []
        self._last_polled: AwaitedObject | None = None
        self._poll_stopped_at: AwaitedObject | None = None
        self.interruption: str | None = None
        self.early_end: EarlyEnd | None = None
        self.unverified: dict[ObjectId, Health] | None = None
        """What the last check still awaits, once Helm has gone."""
        self.on_end: set[Callable[[], None]] = set()

    def awaited(self) -> dict[ObjectId, Health]:
        if self.unverified is not None:
            return self.unverified
        unready = {awaited.id: found for awaited, found in self._unready.items()}
        if self._poll_stopped_at:
            unready.setdefault(self._poll_stopped_at.id, _POLLED)
        return self._deletions.awaited | unready

    def interrupt(self, cause: str) -> None:
        """Ends the wait as soon as an object of the manifest keeps Helm waiting."""
        self.interruption = self.interruption or cause
        if not all(awaited.hook for awaited in self._unready):
            self._end_if_interrupted()

    @property
    def refusal(self) -> str | None:
        """The error that the waiter gets in place of a reply, once the wait must end."""
        ended = self.early_end if self._objects.phase == Phase.MANIFEST else None
        return ended.cause if ended else None

    def explain(self, helm_error: str) -> str:
        """The cause of a failure. If the wait failed, it names the objects and their health."""
        if self.early_end:
            return self.early_end.cause
        if not error_texts.TIMED_OUT.search(helm_error) or rejection.quotes_denial(helm_error):
            # A hook that its TTL deleted cannot be inspected, so its failure is quoted.
            gone = [why for s, why in self._unready.items() if s.hook and s.expires]
            return "; ".join([helm_error, *(g.message for g in gone if g.status == Status.FAILED)])
        stage = found[0] if (found := error_texts.HOOK_STAGE.match(helm_error)) else ""
        if late := self.awaited():
            return stage + timeout_of(late)
        if error_texts.TIMED_OUT.match(helm_error.removeprefix(stage)):
            return f"{stage}timeout with no object known to be unready; the API server may be slow"
        return helm_error

    def note(self, request: Request, obj: Object | None) -> None:
        self._note_deletion(request, obj)
        awaited = self._objects.note(request, obj)
        if awaited is None or obj is None:
            return
        self._unchecked = None
        if awaited.expires:
            self._expiring[awaited] = obj
        if awaited.hook:
            # Helm starts a hook only once it has stopped waiting for everything before it.
            self._unready.clear()
            self._in_progress.clear()
            self.early_end = self._poll_stopped_at = None
            self._set_health(awaited, health.compute_hook(obj))
        elif self._tracker:
            self._tracker.note(awaited.id, obj, written=request.is_write)

    async def note_poll(self, request: Request, obj: Object | None) -> None:
        """Follows the legacy waiter, which reads one object after another and checks it itself."""
        if request.path in self._polled:
            self._end_if_interrupted()
        else:
            self._polled.append(request.path)
        # The waiter starts over when it meets an object that is not ready.
        if request.path == self._polled[0]:
            self._poll_stopped_at = self._last_polled
        elif self._poll_stopped_at == self._last_polled:
            self._poll_stopped_at = None
        if obj and request.address and (awaited := self._find(request.address, obj)):
            self._last_polled = awaited
            self._set_health(awaited, await self._health_of(awaited, obj))

    def needs(self, address: Address, obj: Object) -> bool:
        """Whether Helm is waiting for the object, and would go on waiting if it were gone."""
        return self._objects.phase != Phase.HEALTHY and self._find(address, obj) is not None

    def absent(self, request: Request, listing: Object) -> list[AwaitedObject]:
        """The awaited objects that a waiter's list lacks."""
        if request.address is None or not is_complete_list(request, listing):
            return []
        listed = {item["metadata"]["name"] for item in listing.get("items") or ()}
        objects = self._objects.in_collection(request.address.collection)
        return [awaited for name, awaited in objects.items() if name not in listed]

    def expired_jobs(self, request: Request, listing: Object) -> list[Object]:
        """The Jobs with a TTL that a list lacks, as they were last seen."""
        return [self._expiring[s] for s in self.absent(request, listing) if s in self._expiring]

    async def review_list(self, request: Request, listing: Object) -> Object:
        """What the waiter is shown; `listing` itself if that needs no change."""
        if (address := request.address) is None:
            return listing
        items = listing.get("items") or []
        self._deletions.note_list(address.collection, items, is_complete_list(request, listing))
        shown: list[Object] = []
        for item in items:
            shown.append(await self._review(address, item) or item)
            if len(shown) % _REVIEWS_PER_TURN == 0:
                await asyncio.sleep(0)
        fakes = [self._review_absent(address, each) for each in self.absent(request, listing)]
        shown += filter(None, fakes)
        return listing if shown == items else listing | {"items": shown}

    async def review_event(self, address: Address, event: Object) -> Object:
        """What the waiter is shown; `event` itself if that needs no change."""
        obj, gone = event["object"], event["type"] == "DELETED"
        name = kstatus.field(obj, "metadata", "name")
        self._deletions.note(address.collection, name, None if gone else obj)
        if (awaited := self._objects.find(address.collection, name)) is None:
            return event
        if gone:
            self._expiring.pop(awaited, None)
            if not _has_expired(awaited, obj) and self._objects.phase != Phase.HEALTHY:
                self._update(awaited, MISSING)
                return event
        shown = await self._review(address, obj, gone=gone)
        return {"type": "MODIFIED" if gone else event["type"], "object": shown} if shown else event

    async def recheck(self, kube: KubeClient) -> None:
        """Finds the failures that cause no event: a grace period ends, or a Pod fails."""
        for awaited, obj in list(self._in_progress.items()):
            if self._tracker is None or self.early_end or self._objects.phase != Phase.MANIFEST:
                return
            found = await self._tracker.of(awaited.id, obj)
            if found.status == Status.IN_PROGRESS:
                found = await self._tracker.of_pods(kube, obj, self._objects.started_at) or found
            if found.status == Status.FAILED and self._in_progress.get(awaited) is obj:
                self._update(awaited, found)

    def _note_deletion(self, request: Request, obj: Object | None) -> None:
        if (address := request.address) is None or "dryRun" in request.query:
            return
        if request.method != "DELETE":
            name = obj["metadata"]["name"] if obj else address.object_name
            self._deletions.note(address.collection, name, obj)
        elif obj and (self._tracker is None or manifest.is_hook(obj)):
            # Helm does not wait for what it prunes.
            self._deletions.add(address.collection, obj)

    def _find(self, address: Address, obj: Object) -> AwaitedObject | None:
        return self._objects.find(address.collection, obj["metadata"]["name"])

    async def _review(self, address: Address, obj: Object, *, gone: bool = False) -> Object | None:
        """Notes the object's health. Fakes the status of manifest objects and expired hooks."""
        if (awaited := self._find(address, obj)) is None:
            return None
        obj = obj | _type_of(address, awaited)
        if self._objects.phase == Phase.HEALTHY:
            # Helm may still be reading its other watches, and must reach the same result.
            return fake_status.fake_object(obj, _CURRENT)
        if awaited in self._expiring:
            self._expiring[awaited] = dict(obj)
        deleted = gone or "deletionTimestamp" in obj["metadata"]
        expired = deleted and _has_expired(awaited, obj)
        if expired:
            obj["metadata"] = obj["metadata"] | {"deletionTimestamp": None}
        found = await self._health_of(awaited, obj)
        if self._objects.phase != Phase.MANIFEST and not awaited.hook:
            return fake_status.fake_object(obj, _CURRENT)  # The wait ended while an expression ran.
        if expired and found.status != Status.FAILED:
            found = _CURRENT
        self._update(awaited, found, obj)
        return fake_status.fake_object(obj, found) if expired or not awaited.hook else None

    def _review_absent(self, address: Address, awaited: AwaitedObject) -> Object | None:
        before = self._unready.get(awaited)
        if self._objects.phase == Phase.HEALTHY:
            found = _CURRENT
        elif awaited.expires and before != MISSING:
            found = before if before and before.status == Status.FAILED else _CURRENT
            self._update(awaited, found)
        else:
            if not awaited.hook:
                self._update(awaited, MISSING)
            return None
        metadata = {"name": awaited.id.name, "namespace": awaited.id.namespace}
        return fake_status.fake_object(_type_of(address, awaited) | {"metadata": metadata}, found)

    async def _health_of(self, awaited: AwaitedObject, obj: Object) -> Health:
        if awaited.hook or self._tracker is None:
            return health.compute_hook(obj)
        return await self._tracker.of(awaited.id, obj)

    def _set_health(self, awaited: AwaitedObject, found: Health) -> None:
        if found.status == Status.CURRENT:
            self._unready.pop(awaited, None)
        else:
            self._unready[awaited] = found

    def _update(self, awaited: AwaitedObject, found: Health, obj: Object | None = None) -> None:
        self._set_health(awaited, found)
        if awaited.hook:
            return
        self._in_progress.pop(awaited, None)
        if self._unchecked is None:
            self._unchecked = self._objects.of_manifest()
        self._unchecked.discard(awaited)
        if found.status == Status.CURRENT:
            if not self._unchecked and not self.early_end and all(s.hook for s in self._unready):
                self._objects.phase = Phase.HEALTHY
            return
        if found.status == Status.IN_PROGRESS and obj:
            self._in_progress[awaited] = obj
        background = self._tracker and self._tracker.criteria.is_background_job(awaited.id)
        if found.status == Status.FAILED and not background:
            self._end(EarlyEnd(failure_of(awaited.id, found)))
        self._end_if_interrupted()

    def _end_if_interrupted(self) -> None:
        if self.interruption is not None:
            self._end(EarlyEnd(self.interruption, interrupted=True))

    def _end(self, early_end: EarlyEnd) -> None:
        if self.early_end is None and self._objects.phase == Phase.MANIFEST:
            self.early_end = early_end
            for callback in list(self.on_end):
                callback()


def failure_of(id_: ObjectId, found: Health) -> str:
    return f"{id_} has failed: {found.message}"


def timeout_of(awaited: Mapping[ObjectId, Health]) -> str:
    late = sorted(f"{id_} ({why.message})" for id_, why in awaited.items())
    return f"timeout waiting for {', '.join(late)}"


def _type_of(address: Address, awaited: AwaitedObject) -> Object:
    """The type as the waiter reads it: the preferred version, which may not be the manifest's."""
    return {"apiVersion": address.api_version, "kind": awaited.id.kind}


def _has_expired(awaited: AwaitedObject, last_state: Object) -> bool:
    """Whether a deleted Job was deleted by its TTL, which happens only after it has ended."""
    return awaited.expires and kstatus.job(last_state).status != Status.IN_PROGRESS
