"""Computes the health of the manifest's objects while an action waits for them."""

import contextlib
import time
from dataclasses import dataclass
from datetime import UTC, datetime

from helmrunner.api.resources import POD, Object
from helmrunner.helm.wait import health_checks
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient
from helmrunner.release import health
from helmrunner.release.health import Health, HealthChecks, Status, kstatus
from helmrunner.release.objects.manifest import ObjectId

# How long an object that had failed before the action has to recover.
CHANGED_GRACE_SECONDS = 30.0
UNCHANGED_GRACE_SECONDS = 5.0

_PODS_SECONDS = 5.0
_FAIL_WITH_THEIR_PODS = (("apps", "StatefulSet"), ("apps", "ReplicaSet"))


@dataclass(frozen=True)
class Criteria:
    """When the manifest's objects count as healthy."""

    checks: HealthChecks
    jobs: bool
    """Whether Jobs must finish."""

    def is_background_job(self, id_: ObjectId) -> bool:
        return health.is_job(id_) and not self.jobs and not self.checks.find(id_)

    async def health_of(self, obj: Object) -> Health:
        found = await health_checks.compute(obj, self.checks, now=datetime.now(UTC))
        running = found.status == Status.IN_PROGRESS and kstatus.field(obj, "status", "startTime")
        background = self.is_background_job(ObjectId.of(obj))
        return Health(Status.CURRENT) if running and background else found


class HealthTracker:
    """Applies the criteria, with a grace period for a failure that is older than the action."""

    def __init__(self, criteria: Criteria) -> None:
        self.criteria = criteria
        self._before_action: dict[ObjectId, Object] = {}
        self._applied_at: dict[ObjectId, float] = {}
        self._pods_read_at: dict[ObjectId, float] = {}

    def note(self, id_: ObjectId, obj: Object, *, written: bool) -> None:
        """Records an object in a reply to Helm, which reads each one before it changes it."""
        if not written and (obj.get("status") or self.criteria.checks.find(id_)):
            self._before_action.setdefault(id_, obj)
        if written or id_ not in self._applied_at:
            self._applied_at[id_] = time.monotonic()

    async def of(self, id_: ObjectId, obj: Object) -> Health:
        found = await self.criteria.health_of(obj)
        failed = found.status == Status.FAILED
        if failed and time.monotonic() - self._applied_at[id_] < await self._grace(id_, obj):
            return Health(Status.IN_PROGRESS, f"it has not recovered from {found.message}")
        return found

    async def of_pods(self, kube: KubeClient, owner: Object, since: str) -> Health | None:
        """The failure of a Pod created since `since`, for a workload with no progress deadline."""
        id_ = ObjectId.of(owner)
        if (id_.group, id_.kind) not in _FAIL_WITH_THEIR_PODS or self.criteria.checks.find(id_):
            return None
        if time.monotonic() - self._pods_read_at.get(id_, -_PODS_SECONDS) < _PODS_SECONDS:
            return None
        self._pods_read_at[id_] = time.monotonic()
        labels = kstatus.field(owner, "spec", "selector", "matchLabels") or {}
        selector = ",".join(f"{name}={value}" for name, value in labels.items())
        query = {"labelSelector": selector, "resourceVersion": "0"}
        with contextlib.suppress(errors.KubeError):
            listing = await kube.request("GET", POD.path(id_.namespace), query=query)
            for pod in listing.get("items") or ():
                metadata = pod["metadata"]
                owners = {each["uid"] for each in metadata.get("ownerReferences") or ()}
                if owner["metadata"]["uid"] in owners and metadata["creationTimestamp"] >= since:
                    pod |= {"apiVersion": POD.api_version, "kind": POD.kind}
                    found = kstatus.compute(pod, now=datetime.now(UTC))
                    if found.status == Status.FAILED:
                        return Health(Status.FAILED, f"Pod {metadata['name']}: {found.message}")
        return None

    async def _grace(self, id_: ObjectId, failed: Object) -> float:
        """The seconds after the apply from which this failure counts against the action."""
        if (deadline := kstatus.missed_deadline(failed)) is not None:
            # The Deployment controller counts from a time that it has cut to complete seconds.
            return deadline - 1
        before = self._before_action.get(id_)
        # A Job that has failed never runs again.
        if before is None or health.is_job(id_) or before.get("status") != failed.get("status"):
            return 0
        old, new = before["metadata"], failed["metadata"]
        is_same = old["uid"] == new["uid"]
        if not is_same or (await self.criteria.health_of(before)).status != Status.FAILED:
            return 0
        changed = old.get("generation") != new.get("generation")
        return CHANGED_GRACE_SECONDS if changed else UNCHANGED_GRACE_SECONDS
