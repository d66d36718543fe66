import pytest

from helmrunner.api import resources
from helmrunner.api.resources import CONFIG_MAP, DEPLOYMENT, JOB, SECRET, Resource
from helmrunner.compare import correction
from helmrunner.compare.comparer import Comparer
from helmrunner.compare.comparison import ComparisonState
from helmrunner.helm import objects
from helmrunner.helm.storage import Storage
from helmrunner.kube import errors
from tests.support import charts
from tests.support.runner import recording
from tests.support.waiting import eventually

CLUSTER_ROLE = Resource("rbac.authorization.k8s.io", "v1", "clusterroles", "ClusterRole", False)

NOISY = """\
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, annotations: null, labels: {blank: null}, creationTimestamp: null}
spec:
  replicas: null
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      hostNetwork: false
      tolerations: []
      containers:
        - name: app
          image: example.invalid/app:1
          env: [{name: EMPTY, value: ""}, {name: NOTHING, value: null}]
          ports: [{containerPort: 80}]
          resources: {requests: {cpu: 0.5, memory: 1024Mi}, limits: null}
status: {}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {type: NodePort, clusterIP: "", ports: [{port: 80, nodePort: null}]}
---
apiVersion: v1
kind: Secret
metadata: {name: web}
data: {token: dG9rZW4=, blank: null}
stringData: {password: hunter2-hunter2}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: web}
data: {blank: null, caBundle: ""}
---
apiVersion: batch/v1
kind: Job
metadata: {name: web}
spec:
  ttlSecondsAfterFinished: 0
  template: {spec: {restartPolicy: Never, containers: [{name: a, image: example.invalid/a:1}]}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ .Release.Namespace }}, namespace: {{ .Release.Namespace }}}
aggregationRule:
  clusterRoleSelectors: [{matchLabels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}}]
rules: []
"""

SLOPPY = """
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: NAME}
spec:
  selector: {matchLabels: {app: NAME}}
  template:
    metadata: {labels: {app: NAME}}
    spec: {containers: [{name: app, image: example.invalid/app:1, FLAW}]}
"""
FLAWS = {"unknown": "colour: red", "twice": "env: [{name: A, value: a}, {name: A, value: b}]"}


async def installed(bench, text, **spec):
    await bench.install(bench.chart({"all.yaml": text}), **spec)
    record = await Storage(bench.kube, bench.namespace, "web").last()
    assert record.status == "deployed", record.info
    return await objects.of_record(bench.cluster, record)


def summary(compared):
    return {
        f"{c.id.kind}/{c.id.name}": [change.pointer for change in c.changes] or c.state
        for c in compared
        if c.state is not ComparisonState.UNCHANGED
    }


@pytest.mark.parametrize("server_side", [True, False])
async def test_only_real_edits_are_differences(bench, monkeypatch, server_side):
    kube, namespace = bench.kube, bench.namespace
    sloppy = "".join(SLOPPY.replace("NAME", n).replace("FLAW", f) for n, f in FLAWS.items())
    install = {"serverSideApply": server_side, "disableWait": True}
    install["disableOpenAPIValidation"] = True
    located = await installed(bench, NOISY + ("" if server_side else sloppy), install=install)
    comparer = Comparer(bench.cluster, bench.helm_release(), server_side=server_side)

    async def others_have_had_their_say():
        assert await bench.find(resource=JOB) is None
        assert (await kube.get(CLUSTER_ROLE, "", namespace)).get("rules")

    await eventually(others_have_had_their_say)
    sidecar = {"containers": [{"name": "proxy", "image": "example.invalid/proxy:1"}]}
    theirs = {
        "metadata": {"labels": {"a": "b"}},
        "spec": {"replicas": 2, "template": {"spec": sidecar}},
    }
    await kube.patch(DEPLOYMENT, namespace, "web", theirs, kind="strategic", manager="mesh")
    compared = await comparer.compare_all(located)
    assert summary(compared) == {"Job/web": ComparisonState.EXCLUDED}, compared

    quiet = [each for each in located if each.id.kind in ("Secret", "ConfigMap", "Service")]
    cache = {}
    await comparer.compare_all(quiet, cache=cache)
    assert all(not kept.live and not kept.predicted for _, kept in cache.values())
    with recording(kube, monkeypatch) as sent:
        assert summary(await comparer.compare_all(quiet, cache=cache)) == {}
    assert [method for method, _ in sent] == ["GET"] * 3

    await kube.patch(SECRET, namespace, "web", {"stringData": {"password": "x"}}, manager="eve")
    await kube.delete(CONFIG_MAP, namespace, "web")
    compared = await comparer.compare_all(quiet, cache=cache)
    assert summary(compared) == {
        "Secret/web": ["/data/password"],
        "ConfigMap/web": ComparisonState.MISSING,
    }
    assert [change.managers for c in compared for change in c.changes] == [("eve",)]
    await kube.delete(CLUSTER_ROLE, "", namespace)


async def test_what_cannot_be_seen_or_must_not_be_touched(bench):
    kube, namespace = bench.kube, bench.namespace
    secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: web}\nstringData: {key: hunter2}\n"
    text = "---\n".join([charts.CONFIG_MAP, charts.DEPLOYMENT, secret])
    located = await installed(bench, text, install={"disableWait": True})
    by_kind = {each.id.kind: each for each in located}

    def comparer(*paths, cluster=bench.cluster):
        return Comparer(cluster, bench.helm_release(driftDetection={"ignore": [{"paths": paths}]}))

    unprivileged = bench.cluster.impersonating(f"system:serviceaccount:{namespace}:default")
    for found in await comparer(cluster=unprivileged).compare_all(located):
        assert found.state is ComparisonState.UNKNOWN and "cannot get resource" in found.cause

    await kube.patch(SECRET, namespace, "web", {"immutable": True, "stringData": {"key": "other"}})
    refused = await comparer().compare(by_kind["Secret"])
    assert refused.state is ComparisonState.UNKNOWN
    assert refused.cause == (
        "the server refuses it: data is immutable "
        "[the server says: data: Forbidden: field is immutable when `immutable` is set]"
    )
    assert (
        await comparer("/data/key").compare(by_kind["Secret"])
    ).state is ComparisonState.UNCHANGED

    await kube.patch(CONFIG_MAP, namespace, "web", {"data": {"message": "a", "version": "b"}})
    found = await comparer("/data/version").compare(by_kind["ConfigMap"])
    await correction.correct(kube, CONFIG_MAP, found, found.changes)
    assert (await bench.find())["data"] == {"message": "hello", "version": "b"}
    with pytest.raises(errors.Conflict):
        await correction.correct(kube, CONFIG_MAP, found, found.changes)

    moved = {"metadata": {"annotations": {"meta.helm.sh/release-name": "other"}}}
    await kube.patch(CONFIG_MAP, namespace, "web", moved)
    found = await comparer().compare(by_kind["ConfigMap"])
    assert (found.state, found.owner) == (
        ComparisonState.EXCLUDED,
        resources.Key(namespace, "other"),
    )

    out = {"labels": {"helm.toolkit.fluxcd.io/driftDetection": "disabled"}}
    await kube.patch(DEPLOYMENT, namespace, "web", {"metadata": out, "spec": {"replicas": 0}})
    assert (await comparer().compare(by_kind["Deployment"])).state is ComparisonState.EXCLUDED
