"""An action's waits: what Helm's waiter is shown, what it still awaits, and when to stop it."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from urllib.parse import unquote

from helmrunner.api.resources import Object
from helmrunner.helm import storage
from helmrunner.helm.gateway.messages import Address, Request, is_whole
from helmrunner.helm.gateway.wait import fake_status
from helmrunner.helm.gateway.wait.awaited import (
    AwaitedObject,
    AwaitedObjects,
    Parse,
    PendingDeletions,
    Phase,
)
from helmrunner.helm.gateway.wait.health import Criteria, HealthTracker
from helmrunner.helm.objects import ManifestCache
from helmrunner.kube.client import KubeClient
from helmrunner.release import health
from helmrunner.release.health import Health, Status, kstatus
from helmrunner.release.objects import manifest, rejection
from helmrunner.release.objects.manifest import ObjectId

__all__ = ["MISSING", "TIMED_OUT", "Criteria", "Ending", "Wait", "failure_of", "timeout_of"]

MISSING = Health(Status.IN_PROGRESS, "it does not exist")
TIMED_OUT = re.compile("context deadline|timed out waiting for the condition")
_CURRENT = Health(Status.CURRENT)
_POLLED = Health(Status.IN_PROGRESS, "the legacy wait strategy does not count it as ready")
_HOOK_STAGE = re.compile(r"failed (?:pre|post)-\w+: |(?:pre|post)-\w+ hooks failed: ")


@dataclass(frozen=True)
class Ending:
    cause: str
    interrupted: bool = False


class Wait:
    """Without criteria, as for a test or an uninstall, only hooks are followed."""

    def __init__(self, criteria: Criteria | None = None, parse: Parse | None = None) -> None:
        self._criteria = criteria
        self._verdicts = HealthTracker(criteria) if criteria else None
        self._roster = AwaitedObjects((parse or ManifestCache().objects) if criteria else None)
        self._unready: dict[AwaitedObject, Health] = {}
        self._unjudged: set[AwaitedObject] | None = None
        self._in_progress: dict[AwaitedObject, Object] = {}
        """The manifest's objects that time alone may turn into failures, as last seen."""
        self._expiring: dict[AwaitedObject, Object] = {}
        """Each Job with a TTL as it was last seen, until it is seen to go."""
        self._departures = PendingDeletions()
        self._polled: list[str] = []
        self._last_polled: AwaitedObject | None = None
        self._poll_stopped_at: AwaitedObject | None = None
        self.interruption: str | None = None
        self.ending: Ending | None = None
        """Why the wait for health was cut short."""
        self.unverified: dict[ObjectId, Health] | None = None
        """What the last check still awaits, once Helm has gone."""
        self.on_end: set[Callable[[], None]] = set()

    def awaited(self) -> dict[ObjectId, Health]:
        if self.unverified is not None:
            return self.unverified
        unready = {subject.id: found for subject, found in self._unready.items()}
        if self._poll_stopped_at:
            unready.setdefault(self._poll_stopped_at.id, _POLLED)
        return self._departures.awaited | unready

    def interrupt(self, cause: str) -> None:
        """Takes effect once an object of the manifest keeps Helm waiting."""
        self.interruption = self.interruption or cause
        if not all(subject.hook for subject in self._unready):
            self._end_if_interrupted()

    @property
    def refusal(self) -> str | None:
        """What to tell the waiter in place of an answer."""
        return self.ending.cause if self.ending and self._roster.phase == Phase.MANIFEST else None

    def explain(self, helm_said: str) -> str:
        """The cause of a failure, in better words than Helm's where the wait was at fault."""
        if self.ending:
            return self.ending.cause
        if not TIMED_OUT.search(helm_said) or rejection.quotes_denial(helm_said):
            # Nobody can look at a hook that its TTL has removed.
            gone = [why for s, why in self._unready.items() if s.hook and s.expires]
            return "; ".join([helm_said, *(g.message for g in gone if g.status == Status.FAILED)])
        stage = found[0] if (found := _HOOK_STAGE.match(helm_said)) else ""
        if late := self.awaited():
            return stage + timeout_of(late)
        if TIMED_OUT.match(helm_said.removeprefix(stage)):
            return f"{stage}timeout with no object known to be unready; the API server may be slow"
        return helm_said

    async def note_record(self, secret: Object, read: storage.Read = storage.read) -> None:
        await self._roster.note_record(secret, read)

    def note(self, request: Request, obj: Object | None) -> None:
        self._note_departure(request, obj)
        subject = self._roster.note(request, obj)
        if subject is None or obj is None:
            return
        self._unjudged = None
        if subject.expires:
            self._expiring[subject] = obj
        if subject.hook:
            # Helm would not have come this far if anything earlier had kept it.
            self._unready.clear()
            self._in_progress.clear()
            self.ending = self._poll_stopped_at = None
            self._keep(subject, health.compute_hook(obj))
        elif self._verdicts:
            self._verdicts.note(subject.id, obj, written=request.is_write)

    async def note_poll(self, request: Request, obj: Object | None) -> None:
        """For the legacy waiter, which reads one object after another and judges for itself."""
        if request.path in self._polled:
            self._end_if_interrupted()
        else:
            self._polled.append(request.path)
        # It starts over when it meets an object that is not ready.
        if request.path == self._polled[0]:
            self._poll_stopped_at = self._last_polled
        elif self._poll_stopped_at == self._last_polled:
            self._poll_stopped_at = None
        if obj and request.address and (subject := self._subject(request.address, obj)):
            self._last_polled = subject
            self._keep(subject, await self._assess(subject, obj))

    def needs(self, address: Address, obj: Object) -> bool:
        """Whether Helm is waiting for the object, and would go on waiting if it were gone."""
        return self._roster.phase != Phase.HEALTHY and self._subject(address, obj) is not None

    def absent(self, request: Request, listing: Object) -> list[AwaitedObject]:
        """Those that a waiter's list lacks."""
        if request.address is None or not is_whole(request, listing):
            return []
        listed = {item["metadata"]["name"] for item in listing.get("items") or ()}
        subjects = self._roster.subjects(request.address.collection)
        return [subject for name, subject in subjects.items() if name not in listed]

    def gone_unseen(self, request: Request, listing: Object) -> list[Object]:
        """The Jobs with a TTL that a list lacks, as they were last seen."""
        return [self._expiring[s] for s in self.absent(request, listing) if s in self._expiring]

    async def review_list(self, request: Request, listing: Object) -> Object:
        """What the waiter is shown; `listing` itself if that needs no change."""
        if (address := request.address) is None:
            return listing
        items = listing.get("items") or []
        self._departures.see_list(address.collection, items, whole=is_whole(request, listing))
        shown = [await self._review(address, item) or item for item in items]
        for subject in self.absent(request, listing):
            if stand_in := self._review_absent(address, subject):
                shown.append(stand_in)
        return listing if shown == items else listing | {"items": shown}

    async def review_event(self, address: Address, event: Object) -> Object:
        """What the waiter is shown; `event` itself if that needs no change."""
        obj, gone = event["object"], event["type"] == "DELETED"
        name = kstatus.field(obj, "metadata", "name")
        self._departures.see(address.collection, name, None if gone else obj)
        subject = self._roster.subject(address.collection, name)
        if subject is None:
            return event
        if gone:
            self._expiring.pop(subject, None)
            if not _has_expired(subject, obj) and self._roster.phase != Phase.HEALTHY:
                self._settle(subject, MISSING)
                return event
        shown = await self._review(address, obj, gone=gone)
        return {"type": "MODIFIED" if gone else event["type"], "object": shown} if shown else event

    async def look_again(self, kube: KubeClient) -> None:
        """Finds the failures that no event tells of: a grace runs out, or a Pod fails."""
        for subject, obj in list(self._in_progress.items()):
            if self._verdicts is None or self.ending or self._roster.phase != Phase.MANIFEST:
                return
            found = await self._verdicts.of(subject.id, obj)
            if found.status == Status.IN_PROGRESS:
                since = self._roster.started_at
                found = await self._verdicts.of_pods(kube, obj, since=since) or found
            if found.status == Status.FAILED and self._in_progress.get(subject) is obj:
                self._settle(subject, found)

    def _note_departure(self, request: Request, obj: Object | None) -> None:
        if (address := request.address) is None or "dryRun" in request.query:
            return
        if request.method != "DELETE":
            name = obj["metadata"]["name"] if obj else unquote(address.name)
            self._departures.see(address.collection, name, obj)
        elif obj and (self._criteria is None or manifest.is_hook(obj)):
            # Helm does not wait for what it prunes.
            self._departures.add(address.collection, obj)

    def _subject(self, address: Address, obj: Object) -> AwaitedObject | None:
        return self._roster.subject(address.collection, obj["metadata"]["name"])

    async def _review(self, address: Address, obj: Object, *, gone: bool = False) -> Object | None:
        """Returns a stand-in for each object of the manifest, and for a hook that has expired."""
        if (subject := self._subject(address, obj)) is None:
            return None
        obj = obj | _type_of(address, subject)
        if self._roster.phase == Phase.HEALTHY:
            # Helm may still be reading its other watches, and must come to the same end.
            return fake_status.fake_object(obj, _CURRENT)
        if subject in self._expiring:
            self._expiring[subject] = dict(obj)
        leaving = gone or "deletionTimestamp" in obj["metadata"]
        expired = leaving and _has_expired(subject, obj)
        if expired:
            obj["metadata"] = obj["metadata"] | {"deletionTimestamp": None}
        found = await self._assess(subject, obj)
        if self._roster.phase != Phase.MANIFEST and not subject.hook:
            return fake_status.fake_object(obj, _CURRENT)  # The wait ended while an expression ran.
        if expired and found.status != Status.FAILED:
            found = _CURRENT
        self._settle(subject, found, obj)
        return fake_status.fake_object(obj, found) if expired or not subject.hook else None

    def _review_absent(self, address: Address, subject: AwaitedObject) -> Object | None:
        before = self._unready.get(subject)
        if self._roster.phase == Phase.HEALTHY:
            found = _CURRENT
        elif subject.expires and before != MISSING:
            found = before if before and before.status == Status.FAILED else _CURRENT
            self._settle(subject, found)
        else:
            if not subject.hook:
                self._settle(subject, MISSING)
            return None
        metadata = {"name": subject.id.name, "namespace": subject.id.namespace}
        return fake_status.fake_object(_type_of(address, subject) | {"metadata": metadata}, found)

    async def _assess(self, subject: AwaitedObject, obj: Object) -> Health:
        if subject.hook or self._verdicts is None:
            return health.compute_hook(obj)
        return await self._verdicts.of(subject.id, obj)

    def _keep(self, subject: AwaitedObject, found: Health) -> None:
        if found.status == Status.CURRENT:
            self._unready.pop(subject, None)
        else:
            self._unready[subject] = found

    def _settle(self, subject: AwaitedObject, found: Health, obj: Object | None = None) -> None:
        self._keep(subject, found)
        if subject.hook:
            return
        self._in_progress.pop(subject, None)
        if self._unjudged is None:
            self._unjudged = self._roster.manifest_subjects()
        self._unjudged.discard(subject)
        if found.status == Status.CURRENT:
            if not self._unjudged and not self.ending and all(s.hook for s in self._unready):
                self._roster.phase = Phase.HEALTHY
            return
        if found.status == Status.IN_PROGRESS and obj:
            self._in_progress[subject] = obj
        background = self._criteria and self._criteria.is_background_job(subject.id)
        if found.status == Status.FAILED and not background:
            self._end(Ending(failure_of(subject.id, found)))
        self._end_if_interrupted()

    def _end_if_interrupted(self) -> None:
        if self.interruption is not None:
            self._end(Ending(self.interruption, interrupted=True))

    def _end(self, ending: Ending) -> None:
        if self.ending is None and self._roster.phase == Phase.MANIFEST:
            self.ending = ending
            for callback in list(self.on_end):
                callback()


def failure_of(id_: ObjectId, found: Health) -> str:
    return f"{id_} has failed: {found.message}"


def timeout_of(awaited: Mapping[ObjectId, Health]) -> str:
    late = sorted(f"{id_} ({why.message})" for id_, why in awaited.items())
    return f"timeout waiting for {', '.join(late)}"


def _type_of(address: Address, subject: AwaitedObject) -> Object:
    """The waiter reads the server's preferred version, which need not be the manifest's."""
    api_version = f"{address.group}/{address.version}".removeprefix("/")
    return {"apiVersion": api_version, "kind": subject.id.kind}


def _has_expired(subject: AwaitedObject, last_state: Object) -> bool:
    """A Job that goes before it has ended was deleted by someone, not by its TTL."""
    return subject.expires and kstatus.job(last_state).status != Status.IN_PROGRESS
