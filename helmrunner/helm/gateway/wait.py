"""An action's waits: what Helm's waiter is shown, what it still awaits, and when to stop it."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import unquote

import orjson

from helmrunner.api.resources import Object
from helmrunner.helm.gateway import standins
from helmrunner.helm.gateway.messages import Collection, Request, is_whole
from helmrunner.helm.gateway.roster import Departures, Roster, Subject
from helmrunner.release import health, kstatus, manifest
from helmrunner.release.health import Health, HealthChecks, Status
from helmrunner.release.manifest import ObjectId

_CURRENT = Health(Status.CURRENT)
_MISSING = Health(Status.IN_PROGRESS, "it does not exist")
_POLLED = Health(Status.IN_PROGRESS, "the legacy wait strategy does not count it as ready")
TIMED_OUT = re.compile("context deadline|timed out waiting for the condition")
_HOOK_STAGE = re.compile(r"failed (?:pre|post)-\w+: |(?:pre|post)-\w+ hooks failed: ")


@dataclass(frozen=True)
class Criteria:
    """What the manifest's objects are held to."""

    checks: HealthChecks
    jobs: bool
    """Whether Jobs must finish."""


@dataclass(frozen=True)
class Ending:
    cause: str
    interrupted: bool = False


class Wait:
    """Without criteria, as for a test or an uninstall, only hooks are followed."""

    def __init__(self, criteria: Criteria | None = None) -> None:
        self._criteria = criteria
        self._roster = Roster()
        self._unready: dict[Subject, Health] = {}
        self._expiring: dict[Subject, Object] = {}
        """Each Job with a TTL as it was last seen, until it is seen to go."""
        self._departures = Departures()
        self._polled: list[str] = []
        self._last_polled: Subject | None = None
        self._poll_stopped_at: Subject | None = None
        self._interruption: str | None = None
        self.ending: Ending | None = None
        """Why the wait for health was cut short."""
        self.on_end: set[Callable[[], None]] = set()

    def awaited(self) -> dict[ObjectId, Health]:
        unready = {subject.id: found for subject, found in self._unready.items()}
        if self._poll_stopped_at:
            unready.setdefault(self._poll_stopped_at.id, _POLLED)
        return self._departures.awaited | unready

    def interrupt(self, cause: str) -> None:
        """Takes effect once an object of the manifest keeps Helm waiting."""
        self._interruption = self._interruption or cause
        if not all(subject.hook for subject in self._unready):
            self._end_if_interrupted()

    @property
    def refusal(self) -> str | None:
        """What to tell the waiter in place of an answer."""
        return self.ending.cause if self.ending and self._roster.awaits_health else None

    def explain(self, helm_said: str) -> str:
        """The cause of a failure, in better words than Helm's where the wait was at fault."""
        if self.ending:
            return self.ending.cause
        if not TIMED_OUT.search(helm_said):
            # Nobody can look at a hook that its TTL has removed.
            gone = [why for s, why in self._unready.items() if s.hook and s.expires]
            return "; ".join([helm_said, *(g.message for g in gone if g.status == Status.FAILED)])
        late = sorted(f"{id_} ({why.message})" for id_, why in self.awaited().items())
        stage = found[0] if (found := _HOOK_STAGE.match(helm_said)) else ""
        if late:
            return f"{stage}timeout waiting for {', '.join(late)}"
        if TIMED_OUT.match(helm_said.removeprefix(stage)):
            return f"{stage}timeout with no object known to be unready; the API server may be slow"
        return helm_said

    def note_record(self) -> None:
        self._roster.note_record()

    def note(self, request: Request, obj: Object | None) -> None:
        self._note_departure(request, obj)
        subject = self._roster.note(request, obj)
        if subject and subject.expires and obj:
            self._expiring[subject] = obj
        if subject and subject.hook and obj:
            # Helm would not have come this far if anything earlier had kept it.
            self._unready.clear()
            self.ending = self._poll_stopped_at = None
            self._keep(subject, health.assess_hook(obj))

    def note_poll(self, request: Request, obj: Object | None) -> None:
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
        if obj and request.address:
            subjects = self._subjects(request.address.collection)
            if subject := subjects.get(obj["metadata"]["name"]):
                self._last_polled = subject
                self._keep(subject, self._assess(subject, obj))

    def gone_unseen(self, request: Request, body: bytes) -> list[Object]:
        """The Jobs with a TTL that a list lacks, as they were last seen."""
        subjects = self._subjects(request.address.collection) if request.address else {}
        known = {name: self._expiring[s] for name, s in subjects.items() if s in self._expiring}
        if not known or not is_whole(request, listing := orjson.loads(body)):
            return []
        listed = {item["metadata"]["name"] for item in listing.get("items") or ()}
        return [job for name, job in known.items() if name not in listed]

    def review_list(self, request: Request, body: bytes) -> bytes:
        if request.address is None:
            return body
        collection = request.address.collection
        subjects = self._subjects(collection)
        if not subjects and not self._departures.concern(collection):
            return body
        listing = orjson.loads(body)
        items, changed = listing.get("items") or [], False
        whole = is_whole(request, listing)
        self._departures.see_list(collection, items, whole=whole)
        for index, item in enumerate(items):
            subject = subjects.pop(item["metadata"]["name"], None)
            if subject and (shown := self._review(subject, item)):
                items[index], changed = shown, True
        if whole:
            for subject in subjects.values():
                if shown := self._review_absent(subject):
                    items.append(shown)
                    changed = True
        return orjson.dumps(listing | {"items": items}) if changed else body

    def review_event(self, collection: Collection, line: bytes) -> bytes:
        subjects = self._subjects(collection)
        if not subjects and not self._departures.concern(collection):
            return line
        event = orjson.loads(line)
        obj = event["object"]
        name = kstatus.field(obj, "metadata", "name")
        self._departures.see(collection, name, None if event["type"] == "DELETED" else obj)
        subject = subjects.get(name)
        if subject is None:
            return line
        if event["type"] == "DELETED":
            self._expiring.pop(subject, None)
        if event["type"] == "DELETED" and not _has_expired(subject, obj):
            self._settle(subject, _MISSING)
            return line
        shown = self._review(subject, obj, gone=event["type"] == "DELETED")
        return orjson.dumps({"type": "MODIFIED", "object": shown}) if shown else line

    def _note_departure(self, request: Request, obj: Object | None) -> None:
        if (address := request.address) is None or "dryRun" in request.query:
            return
        if request.method != "DELETE":
            name = obj["metadata"]["name"] if obj else unquote(address.name)
            self._departures.see(address.collection, name, obj)
        elif obj and (self._criteria is None or manifest.is_hook(obj)):
            # Helm does not wait for what it prunes.
            self._departures.add(address.collection, obj)

    def _subjects(self, collection: Collection) -> dict[str, Subject]:
        if self._roster.awaits_health and self._criteria is None:
            return {}
        return self._roster.subjects(collection)

    def _review(self, subject: Subject, obj: Object, *, gone: bool = False) -> Object | None:
        """Returns a stand-in, unless Helm comes to our verdict without one."""
        obj = obj | {"apiVersion": subject.id.api_version, "kind": subject.id.kind}
        if subject in self._expiring:
            self._expiring[subject] = dict(obj)
        leaving = gone or "deletionTimestamp" in obj["metadata"]
        expired = leaving and _has_expired(subject, obj)
        if expired:
            obj["metadata"] = obj["metadata"] | {"deletionTimestamp": None}
        found = self._assess(subject, obj)
        if expired and found.status != Status.FAILED:
            found = _CURRENT
        self._settle(subject, found)
        stalled = kstatus.condition(obj, "Stalled").get("status") == "True"
        if expired or (not subject.hook and (stalled or self._has_check(subject))):
            return standins.stand_in(obj, found)
        return None

    def _review_absent(self, subject: Subject) -> Object | None:
        before = self._unready.get(subject)
        if not subject.expires or before == _MISSING:
            if not subject.hook:
                self._settle(subject, _MISSING)
            return None
        found = before if before and before.status == Status.FAILED else _CURRENT
        self._settle(subject, found)
        id_ = subject.id
        metadata = {"name": id_.name, "namespace": id_.namespace}
        obj = {"apiVersion": id_.api_version, "kind": id_.kind, "metadata": metadata}
        return standins.stand_in(obj, found)

    def _assess(self, subject: Subject, obj: Object) -> Health:
        if subject.hook or self._criteria is None:
            return health.assess_hook(obj)
        found = health.assess(obj, self._criteria.checks, now=datetime.now(UTC))
        running = found.status == Status.IN_PROGRESS and kstatus.field(obj, "status", "startTime")
        return _CURRENT if running and self._is_background_job(subject) else found

    def _has_check(self, subject: Subject) -> bool:
        return bool(self._criteria and self._criteria.checks.find(subject.id))

    def _is_background_job(self, subject: Subject) -> bool:
        awaited = self._criteria is None or self._criteria.jobs or self._has_check(subject)
        return subject.is_job and not awaited

    def _keep(self, subject: Subject, found: Health) -> None:
        if found.status == Status.CURRENT:
            self._unready.pop(subject, None)
        else:
            self._unready[subject] = found

    def _settle(self, subject: Subject, found: Health) -> None:
        self._keep(subject, found)
        if subject.hook or found.status == Status.CURRENT:
            return
        if found.status == Status.FAILED and not self._is_background_job(subject):
            self._end(Ending(f"{subject.id} has failed: {found.message}"))
        self._end_if_interrupted()

    def _end_if_interrupted(self) -> None:
        if self._interruption is not None:
            self._end(Ending(self._interruption, interrupted=True))

    def _end(self, ending: Ending) -> None:
        if self.ending is None and self._roster.awaits_health:
            self.ending = ending
            for callback in list(self.on_end):
                callback()


def _has_expired(subject: Subject, last_state: Object) -> bool:
    """A Job that goes before it has ended was deleted by someone, not by its TTL."""
    return subject.expires and kstatus.job(last_state).status != Status.IN_PROGRESS
