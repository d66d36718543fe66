"""The chart's life in a cluster of its own, which starts without CRDs."""

import asyncio
import contextlib
import functools
import json
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from helmrunner.api import crds, resources
from helmrunner.api.resources import CONFIG_MAP, CRD, DEPLOYMENT, NAMESPACE, POD, SECRET, Resource
from helmrunner.cli.commands.doctor import read_flags
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient
from helmrunner.kube.config import ClusterConfig
from helmrunner.operations.doctor import run
from helmrunner.operations.upload import archive
from helmrunner.release.chart import local
from helmrunner.sandbox.cluster import Sandbox
from tests.support import certificates, charts, pod
from tests.support.programs import Program
from tests.support.releases import Releases, condition
from tests.support.waiting import eventually

HOME = "helmrunner"
ROLE_BINDING = Resource("rbac.authorization.k8s.io", "v1", "rolebindings", "RoleBinding")
BUCKETS = "buckets.source.toolkit.fluxcd.io"
TEMPLATES = {"cm.yaml": charts.CONFIG_MAP, "app.yaml": charts.DEPLOYMENT}
VALUES = {
    "image": {"repository": "example.invalid/helmrunner"},
    "logLevel": "debug",
    "server": {"enabled": True},
}
LOCKDOWN = VALUES | {
    "sources": "builtin",
    "lockdown": {"enabled": True, "allowedServiceAccounts": ["deployer"]},
    "controller": {"shards": [{"name": "a", "replicas": 1}]},
    "server": {
        "enabled": True,
        "replicas": 2,
        "tls": {"secretName": "tls"},
        "ingress": {"enabled": True, "host": "helmrunner.invalid"},
    },
    "monitoring": {"dashboard": {"enabled": True}},
}


@dataclass
class Site:
    kube: KubeClient
    helm: Program
    directory: Path

    async def create(self, resource, namespace, name, **content):
        metadata = {"namespace": namespace, "name": name, "labels": content.pop("labels", {})}
        header = {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata}
        return await self.kube.create(resource, header | content)

    async def account(self, namespace, name, role):
        with contextlib.suppress(errors.Conflict):
            await self.create(resources.SERVICE_ACCOUNT, namespace, name)
        subject = {"kind": "ServiceAccount", "namespace": namespace, "name": name}
        reference = {"kind": "ClusterRole", "name": role}
        await self.create(ROLE_BINDING, namespace, name, roleRef=reference, subjects=[subject])
        return await pod.token(self.kube, namespace, name)

    def deploy(self, chart, values, *flags):
        arguments = ("upgrade", "--install", HOME, chart, "-n", HOME, "--wait", "--timeout=60s")
        return self.helm.run(*arguments, "-f", "-", *flags, input=json.dumps(values))

    @contextlib.asynccontextmanager
    async def running(self, label):
        """The controller and the server, neither of which may be refused anything."""
        async with contextlib.AsyncExitStack() as stack:
            containers = []
            for name in ("helmrunner", "helmrunner-server"):
                deployment = await self.kube.get(DEPLOYMENT, HOME, name)
                container = pod.Container(self.kube, deployment, self.directory / f"{label}-{name}")
                containers.append(await stack.enter_async_context(container))
            for container in containers:
                await container.pass_probes()
            yield containers
        for container in containers:
            assert not re.findall(".*forbidden.*", container.log, re.IGNORECASE)
        assert containers[0].process.returncode == 0
        leases = await self.kube.list(resources.LEASE, HOME)
        assert {lease["spec"].get("holderIdentity", "") for lease in leases} == {""}


@pytest.fixture
async def site(tools, tmp_path):
    async with (
        Sandbox.temporary(tmp_path / "sandbox", controller=False) as sandbox,
        KubeClient(ClusterConfig.load(sandbox.kubeconfig)) as kube,
    ):
        environment = {"HOME": str(tmp_path), "KUBECONFIG": str(sandbox.kubeconfig)}
        yield Site(kube, Program([str(tools / "helm")], environment), tmp_path)


@pytest.mark.own_sandbox
async def test_install_lock_down_and_uninstall(site, chart, chart_repository, tmp_path):
    kube = site.kube
    await restricted_namespace(site)
    await leave_no_crds(site, chart)

    older = shutil.copytree(chart, tmp_path / "older")
    outdated = older / "definitions" / f"{BUCKETS}.yaml"
    outdated.write_text(outdated.read_text().replace("name: Endpoint", "name: Outdated"))
    installed = site.deploy(older, VALUES)
    assert installed.returncode == 0, installed.stderr
    assert "PodSecurity" not in installed.stderr
    assert "Outdated" in str(await kube.get(CRD, "", BUCKETS))
    record = await kube.get(SECRET, HOME, f"sh.helm.release.v1.{HOME}.v1")
    assert len(record["data"]["release"]) < 2**20 / 4

    await site.create(NAMESPACE, "", "shop")
    releases = Releases(kube, "shop", chart_repository, tmp_path / "charts", None)
    tokens = {r: await site.account("shop", r, f"helmrunner-{r}") for r in ("viewer", "operator")}
    async with site.running("default") as (controller, server):
        await releases.publish(TEMPLATES)
        await asyncio.gather(releases.install("kept"), live(releases, server, tokens))
        await alerts_name_real_metrics(chart, controller)

    certificate, key = certificates.self_signed("server")
    await site.create(SECRET, HOME, "tls", stringData={"tls.crt": certificate, "tls.key": key})
    await site.account("shop", "default", "admin")
    upgraded = site.deploy(chart, LOCKDOWN)
    assert upgraded.returncode == 0, upgraded.stderr
    assert "Outdated" not in str(await kube.get(CRD, "", BUCKETS))
    await rights_are_narrow(kube)
    async with site.running("lockdown") as (controller, server):
        await asyncio.gather(live(releases, server, tokens), other_sources(releases))
        await local_files(releases, server, await site.account("shop", "ed", "helmrunner-admin"))
        await doctor_checks_the_account(kube)

    names = [definition["metadata"]["name"] for definition in crds.definitions()]
    kept = [(CRD, "", name) for name in names]
    kept += [(kind, "shop", "kept") for kind in (resources.HELM_RELEASE, DEPLOYMENT, CONFIG_MAP)]
    kept.append((SECRET, "shop", "sh.helm.release.v1.kept.v1"))
    before = [(await kube.get(*each))["metadata"]["uid"] for each in kept]
    site.helm("uninstall", HOME, "-n", HOME)
    assert await kube.list(DEPLOYMENT, HOME) == []
    after = [(await kube.get(*each))["metadata"] for each in kept]
    assert [each["uid"] for each in after if "deletionTimestamp" not in each] == before


async def restricted_namespace(site):
    labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
    await site.create(NAMESPACE, "", HOME, labels=labels)
    await site.account(HOME, "default", "view")
    careless = {"containers": [{"name": "app", "image": "example.invalid/app"}]}
    with pytest.raises(errors.Forbidden, match="violates PodSecurity"):
        await site.create(POD, HOME, "careless", spec=careless)


async def leave_no_crds(site, chart):
    patch = {"metadata": {"labels": {"app.kubernetes.io/part-of": "flux"}}}
    await site.kube.patch(CRD, "", BUCKETS, patch)
    assert "set crds.flux=false" in site.deploy(chart, VALUES, "--take-ownership").stderr
    for definition in await site.kube.list(CRD, metadata_only=True):
        await site.kube.delete(CRD, "", definition["metadata"]["name"])

    async def gone():
        assert not await site.kube.list(CRD, metadata_only=True)

    await eventually(gone)

    async def reported():
        levels = {c.subject: c.level for c in (await run.examine(site.kube, read_flags)).checks}
        assert (levels["CRDs"], levels["projects"]) == ("problem", "note")

    await eventually(reported)


async def live(releases, server, tokens):
    """A release's install, drift, upgrade and uninstall, and all that the server does with it."""
    kube = releases.kube
    values = {"apiVersion": "v1", "kind": "Secret", "stringData": {"values.yaml": "replicas: 1"}}
    await kube.apply(SECRET, values | {"metadata": {"namespace": "shop", "name": "values"}})
    await releases.install(
        valuesFrom=[{"kind": "Secret", "name": "values"}], driftDetection={"mode": "enabled"}
    )
    await releases.patch(values={"message": "new"})
    await releases.ready(revision=2)
    await releases.has("Healthy", "True")
    await releases.event("UpgradeSucceeded")
    await kube.patch(CONFIG_MAP, "shop", "web", {"data": {"message": "drifted"}})

    async def corrected():
        assert (await releases.data())["message"] == "new"

    await eventually(corrected)

    async def call(role, method, path, body=None):
        status, text = await server.request(
            method, f"/api/v1/releases{path}", token=tokens[role], body=body
        )
        assert status == 403 or "forbidden" not in text.lower(), text
        return status, text

    (running,) = await kube.list(POD, "shop", labels="app=web")
    name = running["metadata"]["name"]
    for path, shown in {
        "": "web",
        "/shop/web": "web",
        "/shop/web/tree": name,
        "/shop/web/history": "deployed",
        "/shop/web/events": "UpgradeSucceeded",
        "/shop/web/manifests": "ConfigMap",
        "/shop/web/diff": "",
        "/shop/web/logs": "event: end",
    }.items():
        status, text = await call("viewer", "GET", path)
        assert status == 200 and shown in text, (path, text)
    assert (await call("viewer", "POST", "/shop/web/sync", {}))[0] == 403
    assert (await call("operator", "PUT", "/shop/web", await releases.find()))[0] == 403
    assert (await call("operator", "POST", "/shop/web/rollback", {"revision": 1}))[0] == 202
    await releases.until(lambda obj: obj["status"]["history"][0]["version"] == 3)
    assert (await call("operator", "DELETE", f"/shop/web/pods/{name}"))[0] < 300

    await releases.delete()
    assert await releases.find("web", CONFIG_MAP) is None
    await releases.gone("shop-web", resources.HELM_CHART)


async def local_files(releases, server, token):
    """The caller, the server and the controller may write no Secret, but the release may."""
    chart = {"chart/demo.tgz": releases.package(TEMPLATES, "0.9.0").read_bytes()}
    upload = archive.pack(archive.UploadOptions(chart="demo.tgz"), chart)
    post = functools.partial(server.request, "POST", token=token)
    path = "/api/v1/releases/shop/kept/sync"
    _, text = await post(f"{path}/local?dryRun=true", upload=upload)
    status, text = await post(f"{path}/local?change={json.loads(text)['change']}", upload=upload)
    assert status == 202, text
    await releases.until(lambda obj: "Succeeded" in str(obj["metadata"]["annotations"]), "kept")
    assert (await releases.data("kept"))["version"] == "0.9.0"
    assert (await post(path, body={}))[0] == 202

    async def deleted():
        assert not await releases.kube.list(SECRET, "shop", fields=f"type={local.SECRET_TYPE}")

    await eventually(deleted)


async def other_sources(releases):
    """One that cannot be fetched still gets a finalizer and a status, and loses the finalizer."""
    missing = {"interval": "1h", "secretRef": {"name": "missing"}}
    for resource, spec in {
        resources.BUCKET: {"endpoint": "127.0.0.1:1", "bucketName": "charts"},
        resources.GIT_REPOSITORY: {"url": "https://127.0.0.1:1/charts"},
        resources.OCI_REPOSITORY: {"url": "oci://127.0.0.1:1/charts"},
    }.items():
        await releases.kube.create(resource, releases.manifest(resource, "x", **missing, **spec))

        async def reported(resource=resource):
            return condition(await releases.find("x", resource), "Ready")

        await eventually(reported)
        await releases.kube.delete(resource, "shop", "x")
        await releases.gone("x", resource)


async def alerts_name_real_metrics(chart, controller):
    _, served = await controller.request("GET", "/metrics", port="metrics")
    for rule in yaml.safe_load((chart / "alerts.yaml").read_text()):
        selectors = re.findall(r"(\w+)\{OURS(.*?)\}", rule["expr"])
        grouped = re.findall(r"by \((.*?)\)", rule["expr"])
        # Prometheus adds `namespace`, and so renames a series' own.
        labels = set(re.findall(r"\w+", " ".join(grouped))) - {"namespace"}
        labels = {label.removeprefix("exported_") for label in labels}
        assert selectors
        for metric, matchers in selectors:
            series = " ".join(re.findall(rf"^{metric}\{{.*", served, re.MULTILINE))
            assert series, metric
            assert labels | set(re.findall(r"(\w+)=", matchers)) <= set(re.findall(r"\w+", series))


async def rights_are_narrow(kube):
    async def may(account, verb, resource, name="", group=""):
        plural, _, subresource = resource.partition("/")
        attributes = {"verb": verb, "group": group, "resource": plural, "name": name}
        attributes |= {"namespace": "shop", "subresource": subresource}
        spec = {"user": f"system:serviceaccount:{account}", "resourceAttributes": attributes}
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        return (await kube.request("POST", path, body={"spec": spec}))["status"]["allowed"]

    for account in (f"{HOME}:helmrunner", f"{HOME}:helmrunner-server"):
        assert await may(account, "impersonate", "serviceaccounts", "deployer")
        for right in [
            ("impersonate", "serviceaccounts", "other"),
            ("impersonate", "users"),
            ("impersonate", "groups"),
            ("create", "serviceaccounts/token", "deployer"),
            ("create", "pods"),
            ("create", "secrets"),
            ("patch", "deployments", "", "apps"),
            ("delete", "helmreleases", "", "helm.toolkit.fluxcd.io"),
        ]:
            assert not await may(account, *right), (account, right)
    flux = "kustomize.toolkit.fluxcd.io"
    assert await may(f"{HOME}:helmrunner", "list", "kustomizations", "", flux)
    await eventually(
        lambda: may("shop:default", "create", "helmreleases", "", "helm.toolkit.fluxcd.io")
    )


async def doctor_checks_the_account(kube):
    report = await run.examine(kube, read_flags)
    assert not report.needs_attention, report
    (rights,) = [check.message for check in report.checks if check.subject == "rights"]
    assert rights == f"ServiceAccount {HOME}/helmrunner has what the controller itself needs"
