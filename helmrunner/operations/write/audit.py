"""Events that record who asked for something."""

import time

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import EVENT, HELM_RELEASE
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient
from helmrunner.release import conditions, requests

UNKNOWN_USER = "an unknown user"

_REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"


async def who(kube: KubeClient) -> str:
    """The name that the API server knows this client by."""
    review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
    try:
        response = await kube.request("POST", _REVIEWS, body=review)
    except (errors.Forbidden, errors.NotFound):
        return kube.user or UNKNOWN_USER
    return str(response.get("status", {}).get("userInfo", {}).get("username") or UNKNOWN_USER)


async def record(
    kube: KubeClient, release: HelmRelease, reason: str, message: str, *, by: str = ""
) -> str | None:
    """Emits "<message> by <user>". A failure only returns a warning, as the change is made."""
    now, (namespace, name) = conditions.timestamp(), release.key
    try:
        event = {
            "metadata": {
                "namespace": namespace,
                "name": f"{name[:236].rstrip('.-')}.{time.time_ns():x}",
            },
            "involvedObject": {
                "apiVersion": HELM_RELEASE.api_version,
                "kind": HELM_RELEASE.kind,
                "namespace": namespace,
                "name": name,
                "uid": release.metadata.uid,
            },
            "type": "Normal",
            "reason": reason,
            "message": f"{message} by {by or await who(kube)}",
            "source": {"component": requests.MANAGER},
            "reportingComponent": requests.MANAGER,
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        await kube.create(EVENT, event, manager=requests.MANAGER)
    except errors.KubeError as error:
        return f"no event records who asked for this on {release.key}: {error}"
    return None
