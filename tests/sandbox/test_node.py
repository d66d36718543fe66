import json

import pytest
import yaml

from helmrunner.api import resources
from helmrunner.sandbox import outcomes
from tests.support import charts
from tests.support.waiting import eventually

pytestmark = pytest.mark.simulated_node


def pod_spec(restart="Always", command=None, **more):
    container = {"name": "app", "image": "example.invalid/app:1", "command": command or []}
    return {"restartPolicy": restart, "containers": [container], **more}


def workload(kind, **more):
    labels = {"app": kind.lower()}
    template = {"metadata": {"labels": labels}, "spec": pod_spec()}
    spec = {"selector": {"matchLabels": labels}, "template": template, **more}
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": kind.lower()}, "spec": spec}


def summary(pod):
    status = pod["status"]
    containers = status.get("initContainerStatuses", []) + status.get("containerStatuses", [])
    states = [(kind, detail) for each in containers for kind, detail in each["state"].items()]
    ready = any(c["type"] == "Ready" and c["status"] == "True" for c in status["conditions"])
    words = [str(detail.get("exitCode", detail.get("reason", kind))) for kind, detail in states]
    return " ".join([status["phase"], *words, *["ready"] * ready])


async def test_helm_waits_for_every_kind_of_workload(
    helm, kubectl, kube, namespace, chart_repository, tmp_path
):
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    balancer = {"type": "LoadBalancer", "ports": [{"port": 80}], "selector": {"app": "app"}}
    named = {"apiVersion": "v1", "metadata": {"name": "app"}}
    objects = [
        workload("DaemonSet"),
        workload(
            "StatefulSet",
            replicas=2,
            volumeClaimTemplates=[{"metadata": {"name": "data"}, "spec": claim}],
        ),
        named | {"kind": "PersistentVolumeClaim", "spec": claim},
        named | {"kind": "Service", "spec": balancer},
    ]
    templates = {
        "objects.yaml": yaml.safe_dump_all(objects),
        "deployment.yaml": charts.DEPLOYMENT,
        "hook.yaml": charts.JOB_HOOK,
        "test.yaml": charts.TEST_POD,
    }
    chart_repository.publish(charts.package(tmp_path, templates=templates))
    chart = ["app", "demo", "--repo", chart_repository.url, "--wait", "--timeout=60s"]

    helm("install", *chart, "--set=testLog=all is well")
    assert "all is well" in helm("test", "app", "--logs")
    service = await kube.get(resources.SERVICE, namespace, "app")
    assert service["status"]["loadBalancer"]["ingress"][0]["hostname"].endswith(".invalid")
    pods = await kube.list(resources.POD, namespace)
    assert sum(pod["status"]["phase"] == "Running" for pod in pods) == 4

    # Nothing gives the API server an address to dial.
    assert not any("podIP" in pod["status"] for pod in pods)
    assert json.loads(kubectl("get", "endpoints,endpointslices", "-o", "json"))["items"] == []

    failed = helm.run("upgrade", *chart, "--set=hookOutcome=fail")
    assert "pre-upgrade hooks failed" in failed.stderr

    helm("uninstall", "app", "--wait", "--timeout=60s")

    async def only_hooks_remain():
        pods = await kube.list(resources.POD, namespace)
        assert {pod["spec"]["restartPolicy"] for pod in pods} == {"Never"}

    await eventually(only_hooks_remain)


async def test_pods_reach_their_outcomes(kube, kubectl, namespace):
    init = [{"name": "init", "image": "example.invalid/init:1", "command": ["false"]}]
    cases = {
        "plain": ({}, pod_spec(), "Running running ready"),
        "once": ({}, pod_spec("Never"), "Succeeded 0"),
        "exit": ({}, pod_spec("Never", ["sh", "-c", "exit 3"]), "Failed 3"),
        "init": ({}, pod_spec("Never", initContainers=init), "Failed 1 ContainerCreating"),
        "fail": ({outcomes.OUTCOME: "fail"}, pod_spec("Never"), "Failed 1"),
        "crash": ({outcomes.OUTCOME: "crash"}, pod_spec(), "Running CrashLoopBackOff"),
        "unready": ({outcomes.OUTCOME: "unready"}, pod_spec(), "Running running"),
        "no-image": ({outcomes.OUTCOME: "no-image"}, pod_spec(), "Pending ImagePullBackOff"),
        "hang": ({outcomes.OUTCOME: "hang"}, pod_spec("Never"), "Running running ready"),
        "typo": ({outcomes.OUTCOME: "crush"}, pod_spec(), "Pending CreateContainerConfigError"),
        "late": ({outcomes.DELAY: "300ms"}, pod_spec("Never"), "Succeeded 0"),
        "later": ({outcomes.DELAY: "1h"}, pod_spec(), "Pending ContainerCreating"),
    }
    for name, (annotations, spec, _) in cases.items():
        annotations |= {outcomes.LOG: "one\ntwo"}
        metadata = {"namespace": namespace, "name": name, "annotations": annotations}
        await kube.create(resources.POD, {"metadata": metadata, "spec": spec})
    expected = {name: case[2] for name, case in cases.items()}

    async def settled():
        pods = await kube.list(resources.POD, namespace)
        started = [pod for pod in pods if "startTime" in pod["status"]]
        assert {pod["metadata"]["name"]: summary(pod) for pod in started} == expected

    await eventually(settled)
    assert kubectl("logs", "plain", "--tail=1") == "two\n"
    await eventually(lambda: kube.list(resources.EVENT, namespace, fields="reason=BackOff"))

    release = {"metadata": {"annotations": {outcomes.OUTCOME: None}}}
    await kube.patch(resources.POD, namespace, "hang", release)
    expected["hang"] = "Succeeded 0"
    await kube.delete(resources.POD, namespace, "later")
    del expected["later"]
    await eventually(settled)
