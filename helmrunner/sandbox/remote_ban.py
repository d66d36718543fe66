"""Keeps a sandbox's controller away from every other cluster.

A chart or a folder can create more HelmReleases, so an admission policy makes the check.
"""

import asyncio
from dataclasses import replace

from helmrunner.api.resources import HELM_RELEASE, Object, Resource
from helmrunner.errors import SandboxError
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient

MESSAGE = "spec.kubeConfig is refused, since a check touches no other cluster"

_NAME = "no-remote-clusters"
_GROUP = "admissionregistration.k8s.io"
_KIND = "ValidatingAdmissionPolicy"
_POLICY = Resource(_GROUP, "v1", "validatingadmissionpolicies", _KIND, namespaced=False)
_BINDING = replace(_POLICY, plural="validatingadmissionpolicybindings", kind=f"{_KIND}Binding")
_ATTEMPTS, _PAUSE_SECONDS = 300, 0.1


async def impose(kube: KubeClient) -> None:
    """Creates the policy, and waits until the server refuses a HelmRelease with a kubeConfig."""
    kind = {"apiGroups": [HELM_RELEASE.group], "resources": [HELM_RELEASE.plural]}
    rule = {**kind, "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"]}
    check = {"expression": "!has(object.spec) || !has(object.spec.kubeConfig)", "message": MESSAGE}
    policy = {"matchConstraints": {"resourceRules": [rule]}, "validations": [check]}
    binding = {"policyName": _NAME, "validationActions": ["Deny"]}
    await kube.apply(_POLICY, _object(_POLICY, policy))
    await kube.apply(_BINDING, _object(_BINDING, binding))
    spec = {"interval": "1h", "chartRef": {"kind": "HelmChart", "name": _NAME}}
    probe = _object(HELM_RELEASE, spec | {"kubeConfig": {"secretRef": {"name": _NAME}}})
    probe["metadata"]["namespace"] = "default"
    for _ in range(_ATTEMPTS):
        try:
            await kube.apply(HELM_RELEASE, probe, dry_run=True)
        except errors.ApiError as error:
            if MESSAGE in str(error):
                return
            if not error.transient:
                raise
        await asyncio.sleep(_PAUSE_SECONDS)
    raise SandboxError("the sandbox did not start refusing remote clusters")


def _object(resource: Resource, spec: Object) -> Object:
    type_ = {"apiVersion": resource.api_version, "kind": resource.kind}
    return type_ | {"metadata": {"name": _NAME}, "spec": spec}
