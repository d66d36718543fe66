"""Finishes the deletion of earlier tests' namespaces."""

import contextlib
import re
from datetime import UTC, datetime

from helmrunner.api.resources import NAMESPACE, Key, Resource
from helmrunner.kube import errors

_REMAINING = re.compile(r"(\w+)\.(\S*) has \d+ resource instances")


async def remove_finalizers(kube, *, after_seconds=20):
    """Removes the finalizers that have held a deleted namespace for this long.

    A test's own controller stops before its releases are deleted. Kubernetes would go through
    every kind in that namespace again every few seconds, for the rest of the run.
    """
    for namespace in await kube.list(NAMESPACE, fields="status.phase=Terminating"):
        metadata = namespace["metadata"]
        age = datetime.now(UTC) - datetime.fromisoformat(metadata["deletionTimestamp"])
        if age.total_seconds() < after_seconds:
            continue
        said = " ".join(each["message"] for each in namespace["status"].get("conditions", []))
        for plural, group in _REMAINING.findall(said):
            with contextlib.suppress(errors.NotFound):  # The object or its CRD has just gone.
                resource = Resource(group, await _preferred_version(kube, group), plural, "")
                for obj in await kube.list(resource, metadata["name"], metadata_only=True):
                    await kube.patch(resource, *Key.of(obj), {"metadata": {"finalizers": None}})


async def _preferred_version(kube, group):
    if not group:
        return "v1"
    return (await kube.request("GET", f"/apis/{group}"))["preferredVersion"]["version"]
