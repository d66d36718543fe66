"""Events that record who asked for something."""

from helmrunner.api.meta import KubeObject
from helmrunner.api.resources import EVENT
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient
from helmrunner.kube.events import new_event
from helmrunner.release import requests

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
    kube: KubeClient, release: KubeObject, reason: str, message: str, *, by: str = ""
) -> str | None:
    """Emits "<message> by <user>". A failure only returns a warning, as the change is made."""
    try:
        message = f"{message} by {by or await who(kube)}"
        event = new_event(release, reason, message, requests.MANAGER)
        await kube.create(EVENT, event, manager=requests.MANAGER)
    except errors.KubeError as error:
        return f"no event records who asked for this on {release.key}: {error}"
    return None
