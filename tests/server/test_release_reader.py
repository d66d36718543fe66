"""The server has more rights than its callers, and must lend them to nobody."""

import pytest
import yaml
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from helmrunner.api import meta
from helmrunner.api.resources import (
    CONFIG_MAP,
    DEPLOYMENT,
    EVENT,
    HELM_RELEASE,
    HELM_REPOSITORY,
    POD,
    RELEASE_PROJECT,
    SECRET,
    Resource,
)
from helmrunner.release import record
from tests.support import charts
from tests.support.controller import DEDICATED
from tests.support.server import CLUSTER_ROLE, Server, manifest, rule
from tests.support.waiting import eventually

ACCOUNT = "apiVersion: v1\nkind: ServiceAccount\nmetadata:\n  name: robot\n"
ADMISSION = "admissionregistration.k8s.io"
POLICY, BINDING = (
    Resource(ADMISSION, "v1", plural, f"ValidatingAdmissionPolicy{kind}", namespaced=False)
    for plural, kind in [
        ("validatingadmissionpolicies", ""),
        ("validatingadmissionpolicybindings", "Binding"),
    ]
)


def typed(resource, obj):
    return {"apiVersion": resource.api_version, "kind": resource.kind} | obj


async def unreconciled(kube, namespace, name, **options):
    """A HelmRelease that no controller sees, so that its status stays as it is written."""
    obj = typed(HELM_RELEASE, manifest(namespace, **options))
    obj["metadata"] |= {"name": name, "labels": {DEDICATED: "none"}}
    await kube.create(HELM_RELEASE, obj)
    return f"/releases/{namespace}/{name}"


@pytest.mark.simulated_node
async def test_a_status_or_a_label_makes_nothing_ones_own(
    server, users, releases, apply_web, kube, namespace, neighbour
):
    await apply_web(values={"message": "the victim's business"})
    tenant = server.api(await users.token("admin", namespace=neighbour))
    status = (await releases.ready())["status"]
    (pod,) = await kube.list(POD, namespace)
    name = pod["metadata"]["name"]

    place = {"releaseName": "web", "targetNamespace": namespace, "storageNamespace": namespace}
    thief = await unreconciled(kube, neighbour, "thief", **place)
    status["inventory"]["entries"].append({"id": f"{namespace}_{name}__Pod", "v": "v1"})
    status["inventory"]["entries"].append({"id": "nonsense", "v": "v1"})
    await kube.patch(HELM_RELEASE, neighbour, "thief", {"status": status}, subresource="status")
    source = {"kind": "HelmRepository", "name": "charts", "namespace": namespace}
    chart = {"chart": {"spec": {"sourceRef": source}}}
    await kube.patch(HELM_RELEASE, neighbour, "thief", {"spec": chart})
    for where, about, message in [
        (namespace, typed(POD, {"name": name}), "the victim's business"),
        (neighbour, typed(HELM_REPOSITORY, {"name": "charts"}), f"Created pod: {name}"),
    ]:
        event = dict.fromkeys(["action", "reason", "reportingComponent", "reportingInstance"], "a")
        event |= {"metadata": {"namespace": where, "name": "a"}, "message": message}
        event |= {"eventTime": "2026-01-01T00:00:00.000000Z"}
        await kube.create(EVENT, event | {"involvedObject": about | {"namespace": namespace}})

    async def gains_nothing(why):
        (await tenant.call("GET", f"{thief}/manifests")).expect(404, "has no Helm revision")
        (await tenant.call("GET", f"{thief}/values?revision=1")).expect(404, "has no Helm revision")
        assert "business" not in str(await tenant.get(f"{thief}/values", defaults="true"))
        (await tenant.call("GET", f"{thief}/logs")).expect(404, "has no Pods")
        (await tenant.call("DELETE", f"{thief}/pods/{name}")).expect(404, "has no Pod")
        (await tenant.call("GET", f"{thief}/history")).expect(200, why)
        assert not any(each["children"] for each in (await tenant.get(f"{thief}/tree"))["objects"])
        kinds = {each["kind"] for each in (await tenant.get(f"{thief}/events"))["items"]}
        assert kinds.isdisjoint({"Deployment", "ReplicaSet", "Pod"})
        diff = await tenant.get(f"{thief}/diff")
        assert diff["objects"]
        assert all(not o["diff"] and "not shown" in o["note"] for o in diff["objects"])

    await gains_nothing(f"belongs to HelmRelease '{namespace}/web'")
    # Flux's records do not name their HelmRelease.
    labels = dict.fromkeys([record.OWNER_NAME_LABEL, record.OWNER_NAMESPACE_LABEL])
    await kube.patch(
        SECRET, namespace, "sh.helm.release.v1.web.v1", {"metadata": {"labels": labels}}
    )
    await gains_nothing("no object of the Helm release")
    operator, web = server.api(await users.token("operator")), f"/releases/{namespace}/web"
    assert (await operator.get(f"{web}/manifests"))["revision"] == 1

    # Nonsense in a HelmRelease keeps nobody from looking at it, or from deleting it.
    odd = {"valuesFrom": [{"kind": "Secret", "name": ".."}]}
    patch = {"metadata": {"finalizers": [meta.FINALIZER]}, "spec": odd}
    await kube.patch(HELM_RELEASE, neighbour, "thief", patch)
    await tenant.get(thief)
    (await tenant.call("DELETE", f"{thief}?dryRun=true")).expect(200, f"Pod/{namespace}/{name}")
    await kube.patch(HELM_RELEASE, neighbour, "thief", {"metadata": {"finalizers": None}})

    labels = (await kube.get(DEPLOYMENT, namespace, "web"))["metadata"]["labels"] | {"app": "web"}
    lookalike = {"metadata": {"namespace": namespace, "name": "lookalike", "labels": labels}}
    await kube.create(POD, lookalike | {"spec": {"containers": [{"name": "a", "image": "a"}]}})
    (await operator.call("GET", f"{web}/logs?pod=lookalike")).expect(404, "has no Pod")
    (await operator.call("DELETE", f"{web}/pods/lookalike")).expect(404, "has no Pod")
    pods = await kube.list(POD, namespace)
    assert {p["metadata"]["name"] for p in pods if "deletionTimestamp" not in p["metadata"]} == {
        name,
        "lookalike",
    }


@pytest.fixture
async def cluster_wide(kube):
    """Creates objects without a namespace, and deletes them afterwards."""
    made = []

    async def create(resource, name, **spec):
        await kube.create(resource, typed(resource, {"metadata": {"name": name}, "spec": spec}))
        made.append((resource, name))

    yield create
    for resource, name in made:
        await kube.delete(resource, "", name)


async def test_admission_rules_and_projects_check_what_is_written(
    server, users, releases, kube, namespace, neighbour, chart_repository, cluster_wide
):
    account = "{{ if .Values.account }}\n" + ACCOUNT + "{{ end }}"
    await releases.publish({"a.yaml": charts.CONFIG_MAP, "b.yaml": account})
    await releases.install("earlier", values={"account": True})
    other = releases.manifest(HELM_REPOSITORY, "other", url=f"{chart_repository.url}-other")
    await kube.create(HELM_REPOSITORY, other)
    admin, user = server.api(await users.token("admin")), users.full_name("admin")

    writes = {
        "apiGroups": [HELM_RELEASE.group],
        "apiVersions": ["*"],
        "resources": ["helmreleases"],
    }
    allowed = f"request.userInfo.username != '{user}' || !has(object.spec.serviceAccountName)"
    await cluster_wide(
        POLICY,
        namespace,
        matchConstraints={"resourceRules": [writes | {"operations": ["CREATE"]}]},
        validations=[{"expression": allowed, "message": "this user may not pick an account"}],
    )
    await cluster_wide(BINDING, namespace, policyName=namespace, validationActions=["Deny"])
    await cluster_wide(
        RELEASE_PROJECT,
        namespace,
        namespaces={"names": [namespace]},
        sources=[chart_repository.url],
        deniedKinds=[{"kind": "ServiceAccount"}],
    )

    async def refuses(status, saying, query="dryRun=true", **options):
        answer = await admin.call("POST", f"/releases?{query}", json=manifest(namespace, **options))
        answer.expect(status, saying)

    async def is_in_force():
        await refuses(422, "may not pick an account", serviceAccountName="x")

    await eventually(is_in_force)
    await refuses(403, "spec.sources", "validate=false", source="other")
    await refuses(403, "spec.destinations", "", targetNamespace=neighbour)
    await refuses(403, f"ServiceAccount/{namespace}/robot breaks", "", values={"account": True})
    assert await releases.find() is None
    (await admin.call("POST", "/releases?dryRun=true", json=manifest(namespace))).expect(201)

    # What the server did not write is reported, and a forbidden chart is not even rendered.
    denied = f"/releases/{namespace}/earlier"
    statuses = {o["kind"]: o["sync"] for o in (await admin.get(f"{denied}/tree"))["objects"]}
    assert statuses == {"ServiceAccount": "Unknown", "ConfigMap": "Synced"}
    (violation,) = (await admin.get(f"{denied}/diff"))["violations"]
    assert (violation["project"], violation["rule"]) == (namespace, "spec.deniedKinds")
    foreign = await unreconciled(kube, namespace, "foreign", source="other")
    diff = await admin.get(f"{foreign}/diff")
    assert ([v["rule"] for v in diff["violations"]], diff["objects"]) == (["spec.sources"], [])
    (await admin.call("GET", f"{foreign}/render")).expect(403, "spec.sources")

    key = ec.generate_private_key(ec.SECP256R1()).public_key()
    pem = key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()
    signed = {"spec": {"signingKeys": [{"name": "release", "publicKey": pem}]}}
    await kube.patch(RELEASE_PROJECT, "", namespace, signed)

    async def needs_a_signature():
        (await admin.call("GET", f"{denied}/render")).expect(403, "spec.signingKeys")

    await eventually(needs_a_signature)


@pytest.mark.simulated_node
async def test_the_shipped_rights_suffice_under_lockdown(
    users, releases, apply_web, kube, namespace, neighbour, cluster, shipped_roles, tmp_path
):
    kubeconfig = yaml.safe_load(cluster.kubeconfig.read_text())
    own = await users.token(name="server", rules=shipped_roles["server"], namespace="")
    kubeconfig["users"][0]["user"] = {"token": own}
    (tmp_path / "kubeconfig").write_text(yaml.safe_dump(kubeconfig))
    flags = ["--default-service-account=tenant", "--no-cross-namespace-refs"]
    server = Server(*flags, directory=tmp_path, kubeconfig=tmp_path / "kubeconfig")
    try:
        await users.token(name="tenant", rules=[rule("*", "*", group="*")])
        await apply_web(serviceAccountName="tenant")
        admin, web = server.api(await users.token("admin")), f"/releases/{namespace}/web"
        await releases.ready()
        server.wait_until_ready()
        assert server.output == "", "a ServiceAccount's rights must not be offered as a link"

        detail = await admin.get(web, refresh="true")
        assert (detail["summary"]["sync"], detail["notes"]) == ("Synced", [])
        assert "Pod" in str(detail["objects"])
        assert (await admin.get(f"{web}/events"))["notes"] == []
        async with admin.stream(f"{web}/logs", follow="true") as logs:
            pod = (await logs.until("lines"))["pod"]
        for method, path in [("DELETE", f"pods/{pod}"), ("POST", "suspend"), ("POST", "resume")]:
            assert (await admin.call(method, f"{web}/{path}")).expect(200)["warnings"] == []

        # The server may get any ConfigMap, but a release that names no account is still the tenant.
        await kube.create(CONFIG_MAP, {"metadata": {"namespace": neighbour, "name": "private"}})
        lookup = f'{{{{ lookup "v1" "ConfigMap" "{neighbour}" "private" | toYaml }}}}'
        await releases.publish({"a.yaml": lookup}, name="curious")
        curious = await unreconciled(kube, namespace, "curious", chart="curious")
        (await admin.call("GET", f"{curious}/render")).expect(422, f"{namespace}:tenant")

        body = manifest(namespace)
        body["spec"]["chart"]["spec"]["sourceRef"]["namespace"] = neighbour
        (await admin.call("PUT", f"{web}?validate=false", json=body)).expect(422, "cross-namespace")
        await kube.patch(HELM_RELEASE, namespace, "curious", {"spec": body["spec"]})
        assert "cross-namespace" in (await admin.get(f"{curious}/diff"))["errors"][0]
        assert (await admin.get(curious))["sources"] == []

        async with admin.stream("/releases/watch") as watch:
            server.process.terminate()
            assert (await watch.until("error"))["message"] == "the server is stopping"
    finally:
        code = server.stop()
        await users.revoke("server", namespace="")
        await kube.delete(CLUSTER_ROLE, "", f"{namespace}-server")
    assert (code, "error" in server.log) == (0, False), server.log


async def test_naming_a_forbidden_source_of_another_namespace_does_not_show_it(
    server, users, releases, kube, namespace, neighbour, project
):
    theirs = releases.manifest(HELM_REPOSITORY, "theirs", url="http://127.0.0.1:9", suspend=True)
    theirs["metadata"]["namespace"] = neighbour
    await kube.create(HELM_REPOSITORY, theirs)
    reference = {"kind": "HelmRepository", "name": "theirs", "namespace": neighbour}
    web = await unreconciled(kube, namespace, "web")
    patch = {"spec": {"chart": {"spec": {"sourceRef": reference}}}}
    await kube.patch(HELM_RELEASE, namespace, "web", patch)
    viewer = server.api(await users.token("viewer"))

    async def shown():
        return (await viewer.get(web))["sources"]

    async def is_hidden():
        return not await shown()

    assert await shown()
    await project(sources=["https://charts.example.invalid"])
    await eventually(is_hidden)
