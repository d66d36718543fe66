"""A release has its ServiceAccount's rights, and never the controller's."""

import pytest
import yaml

from helmrunner.api import resources
from helmrunner.api.resources import CONFIG_MAP, HELM_RELEASE, SERVICE_ACCOUNT, Resource
from tests.support import charts
from tests.support.releases import condition
from tests.support.waiting import eventually

ROLE = Resource("rbac.authorization.k8s.io", "v1", "roles", "Role")
ROLE_BINDING = Resource("rbac.authorization.k8s.io", "v1", "rolebindings", "RoleBinding")


async def confine(kube, namespace, verbs=("*",)):
    """Gives the ServiceAccount `tenant` these rights in its namespace, and none elsewhere."""
    rules = [{"apiGroups": ["*"], "resources": ["*"], "verbs": list(verbs)}]
    binding = {
        "roleRef": {"apiGroup": ROLE.group, "kind": "Role", "name": "tenant"},
        "subjects": [{"kind": "ServiceAccount", "name": "tenant", "namespace": namespace}],
    }
    for resource, body in (SERVICE_ACCOUNT, {}), (ROLE, {"rules": rules}), (ROLE_BINDING, binding):
        head = {"apiVersion": resource.api_version, "kind": resource.kind}
        metadata = {"namespace": namespace, "name": "tenant"}
        await kube.apply(resource, head | {"metadata": metadata} | body, manager="test")
    await in_force(kube, namespace, may_patch="*" in verbs)


async def in_force(kube, namespace, *, may_patch):
    """The API server learns of a change of rights through a watch."""
    asked = {"namespace": namespace, "verb": "patch", "resource": "configmaps"}
    spec = {"user": f"system:serviceaccount:{namespace}:tenant", "resourceAttributes": asked}

    async def has_learnt():
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        review = await kube.request("POST", path, body={"spec": spec})
        assert review["status"]["allowed"] is may_patch

    await eventually(has_learnt)


async def refused(releases, name, *, account="tenant", about=""):
    user = f'User "system:serviceaccount:{releases.namespace}:{account}" cannot'
    obj = await releases.not_ready(None, name, saying=user)
    assert about in condition(obj, "Ready")["message"]


@pytest.fixture
async def elsewhere(kube, namespace):
    name = f"{namespace}-other"
    await kube.create(resources.NAMESPACE, {"metadata": {"name": name}})
    yield name
    await kube.delete(resources.NAMESPACE, "", name)


async def test_a_tenant_is_confined_to_its_namespace(releases, kube, elsewhere, crd_group):
    await confine(kube, releases.namespace)
    private = {"metadata": {"namespace": elsewhere, "name": "private"}, "data": {"a": "b"}}
    await kube.create(CONFIG_MAP, private)
    lookup = f'  found: {{{{ (lookup "v1" "ConfigMap" "{elsewhere}" "private").data.a }}}}\n'
    crd = charts.crd(crd_group, ["size"])
    await releases.publish()
    await releases.publish({"map.yaml": charts.CONFIG_MAP + lookup}, name="lookup")
    await releases.publish(name="crds", files={"crds/gizmo.yaml": yaml.safe_dump(crd)})
    new = f"{releases.namespace}-new"
    attempts = {
        "target": ({"targetNamespace": elsewhere}, elsewhere),
        "storage": ({"storageNamespace": elsewhere}, elsewhere),
        "lookup": ({"chart": "lookup"}, "private"),
        "crds": ({"chart": "crds"}, "customresourcedefinitions"),
        "create": ({"targetNamespace": new, "install": {"createNamespace": True}}, new),
    }

    await releases.install(serviceAccountName="tenant")
    assert (await releases.data())["message"] == "hello"
    for name, (spec, _) in attempts.items():
        await releases.apply(name, serviceAccountName="tenant", **spec)
    for name, (_, about) in attempts.items():
        await refused(releases, name, about=about)
        await releases.patch(name, suspend=True)

    left = await kube.list(CONFIG_MAP, elsewhere, fields="metadata.name!=kube-root-ca.crt")
    assert [each["metadata"]["name"] for each in left] == ["private"]
    assert await kube.list(resources.SECRET, elsewhere) == []
    assert await releases.find("lookup", CONFIG_MAP) is None
    assert await kube.find(resources.CRD, "", crd["metadata"]["name"]) is None
    assert await kube.find(resources.NAMESPACE, "", new) is None
    await releases.delete()
    assert await releases.find("web", CONFIG_MAP) is None


async def test_deletion_after_the_account_has_gone(releases, kube):
    await confine(kube, releases.namespace)
    await releases.publish()
    await releases.apply("never", serviceAccountName="nobody")
    await releases.install(serviceAccountName="tenant")
    await refused(releases, "never", account="nobody")
    await releases.delete("never")

    # While the account exists, its rights may come back, so the finalizer stays.
    await kube.delete(ROLE_BINDING, releases.namespace, "tenant")
    await in_force(kube, releases.namespace, may_patch=False)
    await kube.delete(HELM_RELEASE, releases.namespace, "web")
    await refused(releases, "web")
    await kube.delete(SERVICE_ACCOUNT, releases.namespace, "tenant")
    await releases.gone()

    event = await releases.event("UninstallSkipped")
    assert event["type"] == "Warning"
    assert f"ServiceAccount '{releases.namespace}/tenant'" in event["message"]
    assert releases.history() == ["deployed"]
    assert (await releases.data())["message"] == "hello"


async def test_drift_is_corrected_as_the_tenant(releases, kube):
    await confine(kube, releases.namespace)
    await releases.publish()
    await releases.install(serviceAccountName="tenant", driftDetection={"mode": "enabled"})

    await confine(kube, releases.namespace, ["get", "list", "watch"])
    await kube.patch(CONFIG_MAP, releases.namespace, "web", {"data": {"message": "edited"}})
    obj = await releases.reconcile()
    assert f"serviceaccount:{releases.namespace}:tenant" in condition(obj, "Drifted")["message"]
    assert (await releases.data())["message"] == "edited"

    await confine(kube, releases.namespace)
    await releases.reconcile()

    async def corrected():
        assert (await releases.data())["message"] == "hello"

    await eventually(corrected)
    assert releases.history() == ["deployed"]


async def test_lockdown_flags(own_releases, start_controller, kube, elsewhere):
    releases = own_releases
    start_controller("--default-service-account=tenant", "--no-cross-namespace-refs")
    await releases.publish()
    await releases.apply()
    await refused(releases, "web")
    await confine(kube, releases.namespace)
    await releases.ready()

    await releases.apply("named", serviceAccountName="other")
    await refused(releases, "named", account="other")

    foreign = {"name": "charts", "namespace": elsewhere}
    await releases.apply("by-ref", chartRef={"kind": "HelmChart"} | foreign)
    chart = {"spec": {"chart": "demo", "sourceRef": {"kind": "HelmRepository"} | foreign}}
    await kube.create(
        HELM_RELEASE, releases.manifest(HELM_RELEASE, "by-source", interval="1h", chart=chart)
    )
    for name in "by-ref", "by-source":
        await releases.stalled("AccessDenied", name)
        await releases.not_ready("AccessDenied", name, saying=elsewhere)
    assert await kube.list(resources.HELM_CHART, elsewhere) == []
