"""Writes the conditions of a HelmRelease that no controller looks at."""

from helmrunner.api.resources import HELM_RELEASE
from helmrunner.release import conditions


async def report(kube, namespace, name, **said):
    """Each of `said` is a status, a reason and a message. Ready is true unless it is given."""
    said = {"Ready": ("True", "UpgradeSucceeded", "")} | said
    common = {"observedGeneration": 1, "lastTransitionTime": conditions.timestamp()}
    found = [
        {"type": type_, "status": status, "reason": reason, "message": message} | common
        for type_, (status, reason, message) in said.items()
    ]
    patch = {"status": {"conditions": found}}
    await kube.patch(HELM_RELEASE, namespace, name, patch, subresource="status")
