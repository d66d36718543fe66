"""Asks the API server whether a request would be authorized."""

from helmrunner.api.resources import Object
from helmrunner.kube.client import KubeClient


async def allows(kube: KubeClient, attributes: Object, subject: Object | None = None) -> bool:
    """`subject` has the user and groups of a SubjectAccessReview. Without it, asks for `kube`."""
    plural = "selfsubjectaccessreviews" if subject is None else "subjectaccessreviews"
    body = {"spec": {"resourceAttributes": attributes, **(subject or {})}}
    review = await kube.request("POST", f"/apis/authorization.k8s.io/v1/{plural}", body=body)
    return review["status"].get("allowed") is True
