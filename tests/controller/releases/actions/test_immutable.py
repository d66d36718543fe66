import pytest
import yaml

from helmrunner.api import meta, resources
from helmrunner.api.resources import Resource
from tests.support import charts
from tests.support.releases import condition, versions
from tests.support.waiting import eventually

RECREATE = {"helmrunner.io/recreate": "true"}
STATEFUL_SETS = Resource("apps", "v1", "statefulsets", "StatefulSet")
STATEFUL_SET = """\
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  serviceName: {{ .Values.v }}
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec: {containers: [{name: db, image: example.invalid/db:1}]}
"""
OTHERS = """\
apiVersion: v1
kind: ConfigMap
metadata: {name: frozen}
immutable: true
data: {v: {{ .Values.v }} }
---
apiVersion: v1
kind: Secret
metadata: {name: frozen}
immutable: true
stringData: {v: {{ .Values.v }} }
---
apiVersion: v1
kind: Service
metadata: {name: front}
spec:
  clusterIP: {{ eq .Values.v "one" | ternary "null" "None" }}
  ports: [{port: 80}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: bound}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .Values.v }} }
---
apiVersion: batch/v1
kind: Job
metadata: {name: once}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: job, image: "example.invalid/job:{{ .Values.v }}"}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app}
spec:
  selector: {matchLabels: {app: {{ .Values.v }} }}
  template:
    metadata: {labels: {app: {{ .Values.v }} }}
    spec: {containers: [{name: app, image: example.invalid/app:1}]}
"""
PROTECTED = """\
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec:
  storageClassName: {{ .Values.v }}
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: kept, annotations: {helm.sh/resource-policy: keep}}
immutable: true
data: {v: {{ .Values.v }} }
---
apiVersion: v1
kind: ConfigMap
metadata: {name: broken}
immutable: true
data: { {{ eq .Values.v "one" | ternary "good" "not a key" }}: x }
---
apiVersion: GROUP/v1
kind: Gizmo
metadata: {name: ruled}
spec: {size: {{ .Values.v }} }
"""


async def uid(releases, resource, name):
    return (await releases.find(name, resource))["metadata"]["uid"]


@pytest.mark.parametrize("server_side", [True, False])
async def test_a_refusal_stalls_until_the_objects_may_be_recreated(releases, server_side):
    await releases.publish({"db.yaml": STATEFUL_SET, "others.yaml": OTHERS})
    retrying = {"strategy": {"name": "RetryOnFailure", "retryInterval": "1s"}}
    install = {"serverSideApply": server_side}
    await releases.install(values={"v": "one"}, install=install, upgrade=retrying)
    before = await uid(releases, STATEFUL_SETS, "db")
    pod = await uid(releases, resources.POD, "db-0")

    await releases.patch(values={"v": "two"})
    await releases.stalled("ImmutableField")
    stalled = await releases.reconcile()
    assert versions(stalled) == [(2, "failed"), (1, "deployed")]
    ready = condition(stalled, "Ready")
    assert ready["reason"] == "ImmutableField"
    assert "frozen: data is immutable" in ready["message"]
    assert "bound: roleRef is immutable" in ready["message"]
    assert "helmrunner.io/recreate" in ready["message"]
    assert (await releases.event("ImmutableField"))["type"] == "Warning"
    assert await uid(releases, STATEFUL_SETS, "db") == before

    await releases.annotate(RECREATE)
    await releases.ready(revision=3)
    recreated = await releases.find("db", STATEFUL_SETS)
    assert recreated["metadata"]["uid"] != before
    assert recreated["spec"]["serviceName"] == "two"
    assert recreated["metadata"]["annotations"]["meta.helm.sh/release-name"] == "web"
    assert await uid(releases, resources.POD, "db-0") == pod
    assert await releases.data("frozen") == {"v": "two"}

    async def each_has_its_event():
        told = [e["message"] for e in await releases.events() if e["reason"] == "ObjectRecreated"]
        assert len(told) == 7, told
        assert any("to change spec.serviceName; its Pods were kept" in each for each in told)

    await eventually(each_has_its_event)


async def test_what_must_stay_is_rolled_back_once_and_reverting_recovers(releases, namespace):
    group = f"{namespace}.example.com"
    crd = charts.crd(group, ["size"])
    spec = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    spec["properties"]["size"]["x-kubernetes-validations"] = [{"rule": "self == oldSelf"}]
    await releases.publish(
        {"all.yaml": PROTECTED.replace("GROUP", group)}, files={"crds/a.yaml": yaml.dump(crd)}
    )
    await releases.install(
        annotations=RECREATE,
        values={"v": "one"},
        install={"disableWait": True},
        upgrade={"disableWait": True, "remediation": {"retries": -1}},
        rollback={"disableWait": True},
    )
    objects = [(resources.PERSISTENT_VOLUME_CLAIM, "data")]
    objects += [(resources.CONFIG_MAP, name) for name in ("kept", "broken")]
    before = [await uid(releases, *each) for each in objects]

    await releases.patch(values={"v": "two"})
    await releases.stalled("ImmutableField")
    stalled = await releases.reconcile()
    assert versions(stalled)[0] == (3, "deployed")
    message = condition(stalled, "Stalled")["message"]
    assert "data: spec.storageClassName is immutable (it is not recreated: a Persistent" in message
    assert "kept: data is immutable (it is not recreated: its resource policy is keep)" in message
    assert "would not accept the new one" in message
    assert "ruled: spec.size is immutable (it is not recreated: its operator may" in message
    assert "helmrunner.io/recreate" not in message

    assert versions(await releases.reconcile("web", meta.RESET_AT))[0] == (5, "deployed")
    await releases.patch(values={"v": "one"})
    await releases.ready(revision=5)
    assert [await uid(releases, *each) for each in objects] == before
