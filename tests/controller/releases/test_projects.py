"""ReleaseProjects, enforced by the controller and reported by `diff`."""

import asyncio
import json

import pytest
import yaml
from typer.testing import CliRunner

from helmrunner.api import resources
from helmrunner.api.resources import CONFIG_MAP, CRD, HELM_CHART, JOB, NAMESPACE, SECRET
from helmrunner.cli import main
from helmrunner.release import requests
from tests.support import charts, sources
from tests.support.releases import condition
from tests.support.waiting import eventually

VIOLATION = "ProjectViolation"
EXTRA = """\
{{- with .Values.extra }}
{{ toYaml . }}
{{- end }}
"""
APP = {"cm.yaml": charts.CONFIG_MAP, "extra.yaml": EXTRA}
ACCOUNT = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "robot"}}
NO_ACCOUNTS = [{"kind": "ServiceAccount"}]


@pytest.fixture
async def elsewhere(kube, namespace):
    name = f"{namespace}-other"
    await kube.create(NAMESPACE, {"metadata": {"name": name}})
    yield name
    await kube.delete(NAMESPACE, "", name)


@pytest.fixture
def cli(cluster, namespace):
    async def run(*arguments):
        arguments = [*arguments, f"--kubeconfig={cluster.kubeconfig}", "-n", namespace]
        return await asyncio.to_thread(CliRunner().invoke, main._application(), arguments)

    return run


async def denied(releases, name="web", *, saying):
    obj = await releases.not_ready(VIOLATION, name, saying=saying)
    return condition(obj, "Ready")["message"]


async def test_nothing_is_written_for_a_release_that_breaks_a_rule(
    releases, project, kube, cluster, elsewhere, crd_group, chart_repository, cli
):
    here, new = releases.namespace, f"{releases.namespace}-new"
    await project(
        sources=[chart_repository.url],
        destinations=[{"namespaces": [here, new]}],
        deniedKinds=NO_ACCOUNTS,
    )
    crd = charts.crd(crd_group, ["size"])
    await releases.publish(APP, files={"crds/gizmo.yaml": yaml.safe_dump(crd)})
    foreign = sources.repository(f"{chart_repository.url}/x", name="charts", namespace=elsewhere)
    await kube.create(resources.HELM_REPOSITORY, foreign)
    kubeconfig = {"value": cluster.kubeconfig.read_text()}
    await kube.create(SECRET, sources.secret(kubeconfig, name="remote", namespace=here))
    await kube.create(SECRET, sources.secret({"v": "hush-hush"}, name="values", namespace=here))

    def extra(obj, **spec):
        return {"install": {"crds": "Skip"}, "values": {"extra": obj}, **spec}

    def hook(events):
        return ACCOUNT | {"metadata": {"name": "robot", "annotations": {"helm.sh/hook": events}}}

    move = [{"op": "add", "path": "/metadata/namespace", "value": elsewhere}]
    patch = {"patch": json.dumps(move), "target": {"kind": "ConfigMap"}}
    secret_name = {"kind": "Secret", "name": "values", "valuesKey": "v"}
    secret_name["targetPath"] = "extra.metadata.name"
    account = f"ServiceAccount/{here}/robot breaks spec.deniedKinds of ReleaseProject '{here}'"
    cases = {
        "crds": ({}, f"CustomResourceDefinition/gizmos.{crd_group} breaks spec.allowedClusterK"),
        "hook": (extra(hook("post-install")), account),
        "tests": (extra(hook("test"), test={"enable": True}), account),
        "list": (extra({"apiVersion": "v1", "kind": "List", "items": [ACCOUNT]}), account),
        "masked": (
            extra(ACCOUNT | {"metadata": {}}, valuesFrom=[secret_name]),
            f"ServiceAccount/{here}/<secret> breaks",
        ),
        "patched": (
            extra(None, postRenderers=[{"kustomize": {"patches": [patch]}}]),
            f"ConfigMap/{elsewhere}/patched breaks spec.destinations",
        ),
        "create": (
            {"targetNamespace": new, "install": {"createNamespace": True, "crds": "Skip"}},
            f"Namespace/{new} breaks spec.allowedClusterKinds",
        ),
        "target": ({"targetNamespace": elsewhere}, "spec.targetNamespace breaks spec.destinations"),
        "storage": ({"storageNamespace": elsewhere}, "spec.storageNamespace breaks"),
        "remote": ({"kubeConfig": {"secretRef": {"name": "remote"}}}, "spec.kubeConfig breaks"),
    }
    for name, (spec, _) in cases.items():
        await releases.apply(name, **spec)
    await releases.apply("fine", **extra(hook("test")))
    reference = {"kind": "HelmRepository", "name": "charts", "namespace": elsewhere}
    chart = {"spec": {"chart": "demo", "sourceRef": reference}}
    source = releases.manifest(resources.HELM_RELEASE, "source", interval="1h", chart=chart)
    await kube.create(resources.HELM_RELEASE, source)
    cases["source"] = ({}, f"HelmRepository '{elsewhere}/charts' breaks spec.sources")

    said = {name: await denied(releases, name, saying=text) for name, (_, text) in cases.items()}
    await releases.ready("fine")
    for where in here, elsewhere:
        records = await kube.list(SECRET, where, labels="owner=helm")
        maps = await kube.list(CONFIG_MAP, where, labels="app.kubernetes.io/managed-by=Helm")
        names = [each["metadata"]["name"] for each in (*records, *maps)]
        assert names == (["sh.helm.release.v1.fine.v1", "fine"] if where == here else [])
    assert await kube.find(CRD, "", crd["metadata"]["name"]) is None
    assert await kube.find(NAMESPACE, "", new) is None
    assert await kube.list(HELM_CHART, elsewhere) == []
    assert (await releases.event(VIOLATION, "hook"))["type"] == "Warning"

    for name in ("crds", "masked", "create", "source"):
        result = await cli("diff", name, "-o", "json")
        (found,) = json.loads(result.stdout)["releases"]
        assert "; ".join(each["message"] for each in found["violations"]) == said[name]
        assert (result.exit_code, "hush-hush" in result.output) == (2, False)
    assert f"- **Violation:** `{said['hook']}`" in (await cli("diff", "hook", "-omarkdown")).stdout
    text = await cli("diff", "hook")
    assert said["hook"] in text.stderr
    assert "blocked by 1 violation" in text.stderr


async def test_tightening_changes_nothing_and_deleting_still_ends(releases, project, kube, cli):
    here = releases.namespace
    await releases.publish(APP | {"job.yaml": charts.job_hook("pre-delete")})
    drift = {"mode": "enabled"}
    await releases.install(values={"extra": ACCOUNT}, driftDetection=drift)
    await project(
        namespaces={"selector": {"matchLabels": {"project": here}}}, deniedKinds=NO_ACCOUNTS
    )
    assert condition(await releases.reconcile(), "Ready")["status"] == "True"

    await kube.patch(NAMESPACE, "", here, {"metadata": {"labels": {"project": here}}})
    message = await denied(releases, saying="ServiceAccount")
    await releases.has("Synced", "Unknown", VIOLATION, saying="robot: it breaks spec.deniedKinds")
    await releases.has("Healthy", "True")
    assert message in (await cli("diff", "web")).stderr
    status = json.loads((await cli("status", "web", "-o", "json")).stdout)
    syncs = {each["kind"]: each["sync"] for each in status["objects"]}
    assert syncs == {"ConfigMap": "Synced", "ServiceAccount": "Unknown"}

    await kube.delete(resources.SERVICE_ACCOUNT, here, "robot")
    await releases.reconcile()
    assert await releases.find("robot", resources.SERVICE_ACCOUNT) is None, "no drift correction"
    await releases.patch(releaseName="renamed")
    await denied(releases, saying="ServiceAccount")
    assert releases.history() == ["deployed"]

    await releases.patch(releaseName=None)
    await denied(releases, saying="ServiceAccount")
    await project()
    await releases.ready(revision=1)
    await eventually(lambda: releases.find("robot", resources.SERVICE_ACCOUNT))
    await releases.has("Synced", "True")

    # Dropping the object is the way out, and no rollback brings it back.
    await project(deniedKinds=NO_ACCOUNTS)
    await denied(releases, saying="ServiceAccount")
    await releases.patch(values=None)
    await releases.ready(revision=2)
    assert await releases.find("robot", resources.SERVICE_ACCOUNT) is None
    refused = await cli("rollback", "web", "1")
    assert (refused.exit_code, message in refused.output) == (1, True)
    assert requests.HOLD not in (await releases.find())["metadata"]["annotations"]

    await project(deniedKinds=[{"kind": "Job"}, {"kind": "ConfigMap"}])
    await denied(releases, saying=f"Job/{here}/web-hook")
    assert releases.history() == ["superseded", "deployed"]
    await releases.delete()
    assert "spec.deniedKinds" in (await releases.event("HooksSkipped"))["message"]
    assert (await releases.find("web", CONFIG_MAP), await kube.list(JOB, here)) == (None, [])


async def test_a_remote_destination_and_a_namesake_in_this_cluster(
    releases, project, kube, cluster, elsewhere, helm
):
    here = releases.namespace
    kubeconfig = {"value": cluster.kubeconfig.read_text()}
    await kube.create(SECRET, sources.secret(kubeconfig, name="remote", namespace=here))
    await project(destinations=[{}, {"cluster": kube.config.server, "namespaces": [elsewhere]}])
    await releases.publish()
    await releases.install(
        kubeConfig={"secretRef": {"name": "remote"}},
        releaseName="web",
        targetNamespace=elsewhere,
        storageNamespace=elsewhere,
    )

    # The status still names the remote place, where this cluster has someone else's release.
    await releases.patch(kubeConfig=None)
    await denied(releases, saying="spec.targetNamespace")
    await kube.delete(SECRET, elsewhere, "sh.helm.release.v1.web.v1")
    helm("upgrade", "-i", "web", str(releases.package()), "-n", elsewhere)
    request = requests.Request(id="stop", operation="terminate")
    home = {"targetNamespace": None, "storageNamespace": None}
    patch = {"metadata": {"annotations": {requests.REQUEST: request.text()}}, "spec": home}
    await kube.patch(resources.HELM_RELEASE, here, "web", patch)
    await releases.ready()
    assert "made by someone else" in (await releases.event("UninstallSkipped"))["message"]
    assert releases.history("web", "-n", elsewhere) == releases.history() == ["deployed"]
    obj = await releases.until(
        lambda o: "outcome" in o["metadata"]["annotations"][requests.REQUEST]
    )
    answer = requests.Request.read(obj["metadata"]["annotations"][requests.REQUEST])
    assert (answer.outcome, "spec.destinations" in answer.message) == ("Failed", True)


async def test_no_namespace_or_crd_is_written_ahead_of_a_verdict(
    releases, project, kube, crd_group
):
    here, new = releases.namespace, f"{releases.namespace}-new"
    await project(
        destinations=[{"namespaces": [here, new]}],
        allowedClusterKinds=[{"kind": "Namespace"}, {"kind": CRD.kind}],
        deniedKinds=NO_ACCOUNTS,
    )
    name = f"gizmos.{crd_group}"
    demanding = f"""\
{{{{- $_ := (lookup "{CRD.api_version}" "{CRD.kind}" "" "{name}").spec | required "no CRD" }}}}
{{{{- $_ := (lookup "{crd_group}/v1" "Gizmo" "" "").items | len }}}}
{{{{- $_ := (lookup "v1" "Namespace" "" .Release.Namespace).metadata | required "nowhere" }}}}
{{{{- with .Values.complaint }}}}{{{{ fail . }}}}{{{{ end }}}}
"""
    files = {"crds/gizmo.yaml": yaml.safe_dump(charts.crd(crd_group, ["size"]))}
    await releases.publish(APP | {"needs.yaml": demanding}, files=files)
    await kube.create(SECRET, sources.secret({"v": "hush-hush"}, name="values", namespace=here))
    complaint = {"kind": "Secret", "name": "values", "valuesKey": "v", "targetPath": "complaint"}
    anew = {"targetNamespace": new, "install": {"createNamespace": True}}

    await releases.apply(values={"extra": ACCOUNT}, **anew)
    await releases.apply("broken", valuesFrom=[complaint])
    await denied(releases, saying=f"ServiceAccount/{new}/robot")
    obj = await releases.not_ready("InstallFailed", "broken", saying="its CRDs were not applied")
    assert condition(obj, "Ready")["message"].endswith("<secret>")
    await releases.delete("broken")
    assert (await kube.find(CRD, "", name), await kube.find(NAMESPACE, "", new)) == (None, None)

    # Helm takes this object only once it has been patched, so no dry run of it can succeed.
    invalid = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "x", "labels": []}}
    mend = [{"op": "remove", "path": "/metadata/labels"}]
    patches = [{"patch": json.dumps(mend), "target": {"name": "x"}}]
    await releases.publish(APP, "0.2.0", files=files, name="odd")
    await releases.install(
        "odd",
        chart="odd",
        values={"extra": invalid},
        postRenderers=[{"kustomize": {"patches": patches}}],
    )
    await releases.install(**anew)
    await releases.delete()
    await kube.delete(NAMESPACE, "", new)


async def test_a_chart_that_renders_differently_after_its_dry_run(releases, project, kube):
    new = f"{releases.namespace}-new"
    await project(
        destinations=[{"namespaces": [new]}],
        allowedClusterKinds=[{"kind": "Namespace"}],
        deniedKinds=NO_ACCOUNTS,
    )
    once_it_exists = '{{ if (lookup "v1" "Namespace" "" .Release.Namespace).metadata.uid }}'
    await releases.publish(
        APP | {"late.yaml": f"{once_it_exists}{json.dumps(ACCOUNT)}{{{{ end }}}}"}
    )
    await releases.apply(targetNamespace=new, install={"createNamespace": True})
    await denied(releases, saying=f"ServiceAccount/{new}/robot")
    status = (await releases.has("Released", "False", VIOLATION))["status"]
    assert status.keys().isdisjoint({"history", "installFailures"})
    assert await kube.find(CONFIG_MAP, new, f"{new}-web") is None
    await kube.delete(NAMESPACE, "", new)


@pytest.mark.simulated_node
async def test_no_remediation_follows_a_tightening(releases, project):
    await releases.publish(APP | {"app.yaml": charts.DEPLOYMENT})
    values = {"outcome": "unready"}
    await releases.apply(values=values, install={"remediation": {"retries": 3}})
    await eventually(lambda: releases.find("web", resources.DEPLOYMENT))
    await project(deniedKinds=[{"kind": "ConfigMap"}])
    (pod,) = await eventually(lambda: releases.kube.list(resources.POD, releases.namespace))
    stalled = {"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}
    await releases.kube.patch(
        resources.DEPLOYMENT,
        releases.namespace,
        "web",
        {"status": {"conditions": [stalled]}},
        subresource="status",
    )
    await denied(releases, saying="ConfigMap")
    assert releases.history() == ["failed"]
    assert await releases.find(pod["metadata"]["name"], resources.POD)
