"""Tells whether an action failed because of a transient error, which uses no retry."""

import asyncio
from urllib.parse import unquote

from helmrunner.helm import error_texts
from helmrunner.helm.command import HelmKilled
from helmrunner.helm.gateway import retries
from helmrunner.helm.gateway.channel import Channel
from helmrunner.helm.gateway.messages import Address
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient
from helmrunner.release.health import Status

_PROBE_SECONDS = 5


async def transient_cause(failure: Exception, channel: Channel, kube: KubeClient) -> str:
    """Describes the transient error. Empty if the release itself is the cause."""
    if isinstance(failure, errors.KubeError):
        return str(failure) if retries.is_transient(failure) else ""
    text, unready, retrier = str(failure), channel.wait.awaited(), channel.retrier
    if channel.wait.early_end or any(each.status == Status.FAILED for each in unready.values()):
        return ""
    if isinstance(failure, HelmKilled):
        return text
    if retrier.denied(text):
        return ""

    def awaits(address: Address) -> bool:
        return any(
            (id_.group, id_.namespace) == (address.group, address.namespace or id_.namespace)
            and unquote(address.name) in ("", id_.name)
            and (seen := channel.seen_objects.last_seen(address.collection, id_.name)) is not None
            and seen.kind in ("", id_.kind)
            for id_ in unready
        )

    timed_out = error_texts.TIMED_OUT.search(text) is not None
    cause = retrier.transient_cause(text, timed_out=timed_out, awaits=awaits if unready else None)
    return cause or (await _probe(kube) if timed_out else "")


async def _probe(kube: KubeClient) -> str:
    """Checks that the API server answers, as a broken watch looks like one without events."""
    try:
        async with asyncio.timeout(_PROBE_SECONDS):
            await kube.request("GET", "/version")
    except TimeoutError:
        return f"the API server did not answer within {_PROBE_SECONDS}s"
    except errors.KubeError as error:
        return str(error) if error.transient else ""
    return ""
