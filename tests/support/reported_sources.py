"""Sources that no controller looks at, with the status that a test gives them."""

from helmrunner.api.resources import HELM_RELEASE
from helmrunner.api.sources import SOURCE_KINDS
from tests.support.browser import unreconciled
from tests.support.controller import DEDICATED

CHANGED, BEGAN = "2026-01-01T00:00:00Z", "2026-02-01T00:00:00Z"
URL = "https://charts.example.invalid"
_SPECS = {
    "HelmRepository": {"url": URL},
    "GitRepository": {"url": "https://git.example.invalid/shop"},
    "OCIRepository": {"url": "oci://registry.example.invalid/shop"},
    "Bucket": {"endpoint": "s3.example.invalid", "bucketName": "shop"},
    "HelmChart": {"chart": "demo", "sourceRef": {"kind": "HelmRepository", "name": "charts"}},
}


def ready(status="True", reason="Succeeded", message="done", *, generation=1):
    return {
        "type": "Ready",
        "status": status,
        "reason": reason,
        "message": message,
        "observedGeneration": generation,
        "lastTransitionTime": BEGAN,
    }


def fetched(revision="r1"):
    artifact = {"path": "p", "url": f"{URL}/p", "digest": "sha256:0", "lastUpdateTime": CHANGED}
    artifact["revision"] = revision
    return {"observedGeneration": 1, "artifact": artifact, "conditions": [ready()]}


def failed(message="connection refused", reason="Failed", *, after=None):
    """`after` is the status whose artifact stays."""
    return (after or {}) | {"conditions": [ready("False", reason, message)]}


def source(kind, name, status=None, *, namespace="shop", generation=1, **spec):
    metadata = {"namespace": namespace, "name": name, "generation": generation}
    return {
        "apiVersion": SOURCE_KINDS[kind].resource.api_version,
        "kind": kind,
        "metadata": metadata | {"labels": {DEDICATED: "nobody"}},
        "spec": _SPECS[kind] | {"interval": "10m"} | spec if kind in _SPECS else spec,
        "status": status or {},
    }


def chart_of(release, status):
    """The HelmChart that a controller would generate."""
    own, named = release["metadata"], release["spec"]["chart"]["spec"]["sourceRef"]
    name, reference = f"{own['namespace']}-{own['name']}", {k: named[k] for k in ("kind", "name")}
    chart = source("HelmChart", name, status, namespace=named["namespace"], sourceRef=reference)
    chart["metadata"]["labels"] |= {
        f"helm.toolkit.fluxcd.io/{part}": own[part] for part in ("namespace", "name")
    }
    return chart


def user_of(used, name, *, namespace=None, blocked=False):
    """A HelmRelease that is Ready, or that gets no chart."""
    own = used["metadata"]
    reference = {"kind": used["kind"], "namespace": own["namespace"], "name": own["name"]}
    release = unreconciled(namespace or own["namespace"], name)
    release["metadata"]["generation"] = 1
    release["spec"]["chart"]["spec"]["sourceRef"] = reference
    if used["kind"] in ("HelmChart", "OCIRepository", "ExternalArtifact"):
        release["spec"] = {"interval": "1h", "chartRef": reference}
    status = failed("its chart is not ready", "SourceNotReady") if blocked else None
    return release | {"status": status or {"conditions": [ready()]}}


async def create(kube, *objects):
    for obj in objects:
        model = SOURCE_KINDS.get(obj["kind"])
        resource, own = model.resource if model else HELM_RELEASE, obj["metadata"]
        await kube.create(resource, obj)
        patch = {"status": obj["status"]}
        await kube.patch(resource, own["namespace"], own["name"], patch, subresource="status")
