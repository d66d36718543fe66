"""Fields that the server refuses beside the chart's give way, whoever set them. No others do."""

import pytest
import yaml

from helmrunner.compare import correction
from helmrunner.helm import objects
from helmrunner.helm.errors import ActionError
from helmrunner.kube import errors
from helmrunner.release.objects import fields, manifest
from tests.support import charts
from tests.support.applying import Applying, define
from tests.support.runner import recording
from tests.support.waiting import eventually

APP = "/spec/template/spec/containers/0"
POD = "/spec/template/spec"
SIDECAR = {"name": "proxy", "image": "example.invalid/proxy:1"}
FIELD_REF = {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.name"}}

WORKLOAD = """\
apiVersion: apps/v1
kind: Deployment
metadata: {name: app}
spec:
  replicas: 0
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app}}
    spec:
      containers:
        - name: app
          image: example.invalid/app:1
          env: [{name: MODE, value: fast}]
          ports: [{name: http, containerPort: 8080}]
          livenessProbe: {httpGet: {port: 8080}}
      volumes: [{name: scratch, emptyDir: {}}]
---
apiVersion: v1
kind: Service
metadata: {name: front}
spec: {ports: [{name: http, port: 80, targetPort: 8080}]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: map}
data: {key: text}
---
apiVersion: GROUP/v1
kind: Gizmo
metadata: {name: gizmo}
spec: {size: small}
"""


def replace(path, value):
    return {"op": "replace", "path": path, "value": value}


def add(path, value):
    return {"op": "add", "path": path, "value": value}


UNRELATED = {
    "app": [
        add(f"{APP}/env/-", {"name": "THEIRS", "value": "t"}),
        add(f"{POD}/containers/-", SIDECAR),
        add(f"{APP}/livenessProbe/periodSeconds", 7),
    ],
    "front": [add("/spec/ports/-", {"name": "metrics", "port": 9090})],
    "map": [add("/binaryData", {"theirs": "dA=="})],
    "gizmo": [add("/spec/note", "theirs")],
}
CONFLICTING = {
    "app": [
        replace(f"{APP}/env/0", {"name": "MODE", "valueFrom": FIELD_REF}),
        replace(f"{APP}/ports/0/containerPort", 8081),
        {"op": "remove", "path": f"{APP}/livenessProbe/httpGet"},
        add(f"{APP}/livenessProbe/exec", {"command": ["true"]}),
        replace(f"{POD}/volumes/0", {"name": "scratch", "configMap": {"name": "map"}}),
    ],
    "front": [replace("/spec/ports/0/port", 81)],
    "map": [{"op": "remove", "path": "/data/key"}, add("/binaryData/key", "eA==")],
    "gizmo": [{"op": "remove", "path": "/spec/size"}, add("/spec/preset", "large")],
}


async def edit(bench, text, patches):
    for each in await objects.locate(bench.cluster, manifest.parse(text), bench.namespace):
        if patch := patches.get(each.id.name):
            name = each.id.name
            await bench.kube.patch(
                each.resource, bench.namespace, name, patch, kind="json", manager="eve"
            )


@pytest.fixture
async def text(bench, crd_group):
    crd = charts.crd(crd_group, ["size", "preset", "note"])
    spec = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    spec["x-kubernetes-validations"] = [{"rule": "!(has(self.size) && has(self.preset))"}]
    await define(bench, crd)
    return WORKLOAD.replace("GROUP", crd_group)


def unordered(live):
    """An item that is put back need not return to its place."""
    live["front"]["spec"]["ports"].sort(key=lambda port: port["name"])
    return live


@pytest.mark.parametrize("server_side", [True, False])
async def test_edits_that_conflict_are_undone(bench, text, server_side):
    applying = Applying(bench, server_side=server_side)
    await applying.install(text)
    await edit(bench, text, UNRELATED)

    async def live():
        found = await applying.live(text)
        found["app"]["metadata"]["annotations"].pop("deployment.kubernetes.io/revision", None)
        return unordered(found)

    wanted = await live()
    await edit(bench, text, CONFLICTING)
    located = await objects.locate(bench.cluster, manifest.parse(text), bench.namespace)
    drifted = await applying.drift(text)
    assert [found.cause for found in drifted] == [""] * 4
    for each in located:
        await correct(applying, text, each)
    assert await live() == wanted

    # Helm's client-side patch of a custom resource holds only what the chart changes.
    changed = text.replace("size: small", "size: big")
    await edit(bench, text, CONFLICTING)
    outcome = await applying.upgrade_as_predicted(changed)
    assert await live() == wanted | {
        "gizmo": wanted["gizmo"] | {"spec": {"size": "big", "note": "theirs"}}
    }
    told = [notice.message for notice in outcome.notices if notice.reason == "ConflictResolved"]
    assert any("gizmo: removed /spec/preset (set by eve)," in each for each in told), told
    assert await applying.drift(changed) == []

    await edit(bench, text, CONFLICTING)
    await applying.rollback(1)
    assert await live() == wanted


async def correct(applying, text, located):
    async def restored():
        (found,) = [each for each in await applying.drift(text) if each.id == located.id]
        try:
            await correction.correct(applying.bench.kube, located.resource, found, found.changes)
        except errors.Conflict:
            return False  # Its controller has written the status meanwhile.
        return True

    await eventually(restored)


@pytest.mark.parametrize("server_side", [True, False])
async def test_the_chart_changes_what_defaults_and_others_depend_on(bench, text, server_side):
    applying = Applying(bench, server_side=server_side)
    first = text.replace("spec: {ports", "spec: {type: LoadBalancer, ports")
    await applying.install(first)
    mounts = [{"name": "scratch", "mountPath": "/tmp"}, {"name": "own", "mountPath": "/own"}]
    await edit(
        bench,
        text,
        {
            "app": [
                add(f"{POD}/volumes/-", {"name": "own", "emptyDir": {}}),
                add(f"{POD}/containers/-", SIDECAR | {"volumeMounts": mounts}),
            ],
            "front": [add("/spec/loadBalancerSourceRanges", ["10.0.0.0/8"])],
        },
    )
    app, front, *rest = manifest.parse(text)
    app["spec"]["strategy"] = {"type": "Recreate"}
    app["spec"]["template"]["spec"]["volumes"][0]["name"] = "renamed"
    front["spec"] |= {"type": "ClusterIP", "ports": [{"name": "http", "port": 82}]}
    second = yaml.safe_dump_all([app, front, *rest])

    await applying.upgrade_as_predicted(second)
    live = await applying.live(second)
    assert live["app"]["spec"]["strategy"] == {"type": "Recreate"}
    sidecar = fields.get(live["app"], fields.parse(f"{POD}/containers/1"))
    assert sidecar["volumeMounts"] == mounts[1:]
    assert [(p["port"], p.get("nodePort")) for p in live["front"]["spec"]["ports"]] == [(82, None)]
    assert await applying.drift(second) == []


async def test_a_renumbered_port_is_predicted_under_client_side_apply(bench):
    service = WORKLOAD.split("---\n")[1]
    applying = Applying(bench, server_side=False)
    await applying.install(service)
    await applying.upgrade_as_predicted(service.replace("port: 80", "port: 81"))


async def test_nothing_gives_way_to_an_invalid_chart_or_a_denial(bench, webhook):
    service = WORKLOAD.split("---\n")[1]
    applying = Applying(bench, server_side=True)
    await applying.install(service)
    await edit(bench, service, UNRELATED)
    await edit(bench, service, CONFLICTING)
    before = await applying.live(service)
    with pytest.raises(ActionError, match="must be between 1 and 65535") as caught:
        await applying.upgrade(service.replace("port: 80", "port: 99999"))
    assert not caught.value.immutable

    await webhook(lambda _: "frozen until Monday", plurals=["services"])
    with pytest.raises(ActionError, match="frozen until Monday"):
        await applying.upgrade(service)
    assert await applying.live(service) == before


@pytest.mark.parametrize("server_side", [True, False])
async def test_an_accepted_write_costs_no_other(bench, text, monkeypatch, server_side):
    applying = Applying(bench, server_side=server_side)
    await applying.install(text)
    with recording(bench.kube, monkeypatch) as sent:
        await applying.upgrade(text.replace("port: 80,", "port: 82,"))
    assert [method for method, target in sent if "/services/front" in target].count("PATCH") == 1
