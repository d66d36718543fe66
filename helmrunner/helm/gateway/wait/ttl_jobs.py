"""Finds out how a Job ended, if its TTL deleted it before the waiter saw that."""

import contextlib

from helmrunner.api.resources import JOB, Object
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient

_REPLAY_SECONDS = 5


async def deletion_event(kube: KubeClient, last_seen: Object) -> Object:
    """Replays the Job's DELETED event. If the server no longer has it, uses `last_seen`."""
    metadata = last_seen["metadata"]
    events = kube.watch(
        JOB,
        metadata["namespace"],
        resource_version=metadata["resourceVersion"],
        fields=f"metadata.name={metadata['name']}",
        seconds=_REPLAY_SECONDS,
    )
    try:
        async with contextlib.aclosing(events):
            async for type_, job in events:
                if type_ == "DELETED":
                    return {"type": type_, "object": job}
    except errors.KubeError as error:
        if error.transient:
            raise
    return {"type": "DELETED", "object": last_seen}
