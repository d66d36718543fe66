import asyncio
import json
from dataclasses import replace

import pytest
import yaml

from helmrunner.api import resources
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import (
    CONFIG_MAP,
    DEPLOYMENT,
    HELM_CHART,
    HELM_RELEASE,
    SECRET,
)
from helmrunner.cli.commands.doctor import read_flags
from helmrunner.helm.storage import Storage
from helmrunner.operations.doctor import differences, environment, installations, programs, rights
from helmrunner.tools import process
from tests.support import charts
from tests.support.takeover import deployment

PIN = "918273645"


async def resource_versions(kube, namespace):
    kinds = (HELM_RELEASE, HELM_CHART, resources.HELM_REPOSITORY, SECRET, CONFIG_MAP)
    return {
        (kind.kind, obj["metadata"]["name"]): obj["metadata"]["resourceVersion"]
        for kind in (*kinds, resources.EVENT, resources.LEASE)
        for obj in await kube.list(kind, namespace)
    }


async def test_forecasts_come_true(
    own_releases, start_controller, doctor, kube, namespace, crd_group, tmp_path
):
    releases, controller = own_releases, start_controller()

    async def create(resource, name, **content):
        await kube.create(resource, {"metadata": {"namespace": namespace, "name": name}, **content})

    await releases.publish()
    definition = yaml.safe_dump(charts.crd(crd_group, ["size"]))
    await releases.publish(name="gizmos", files={"crds/gizmo.yaml": definition})
    installed = ("same", "values", "moved", "locked", "untested", "repinned", "restored")
    await asyncio.gather(*map(releases.install, installed))
    calm = await doctor()
    assert (calm.returncode, calm.stderr) == (0, ""), calm.stdout
    assert "HelmReleases: 7 continue. Nothing would change." in calm.stdout
    assert "\x1b" not in calm.stdout

    await create(SECRET, "pin", stringData={"pin": PIN, "port": "5432"})
    pin = {"kind": "Secret", "name": "pin", "valuesKey": "pin", "targetPath": "pin"}
    port = pin | {"valuesKey": "port", "targetPath": "port"}
    await releases.install("odd", chart="gizmos", valuesFrom=[port])
    controller.stop()
    await releases.apply("large", valuesFrom=[pin])
    await releases.patch("values", values={"changed": True})
    await releases.patch("moved", releaseName="elsewhere")
    await releases.patch("untested", test={"enable": True})
    await releases.apply("repinned", version="0.1.x")
    await releases.apply("new")
    await releases.apply("manual", annotations={"helmrunner.io/sync": "manual"})
    await kube.patch(HELM_RELEASE, namespace, "restored", {"status": None}, subresource="status")
    await releases.apply("paused", suspend=True)
    await releases.apply("loop", dependsOn=[{"name": "loop"}])
    await releases.apply("cel", dependsOn=[{"name": "same", "readyExpr": "dep.("}])
    await releases.apply("gated", chartRef={"kind": "ExternalArtifact", "name": "any"})
    await create(CONFIG_MAP, "cloud", data={"provider": "aws"})
    await releases.apply("cloud", kubeConfig={"configMapRef": {"name": "cloud"}})
    ran = tmp_path / "ran"
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "touch"}
    kubeconfig = {
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": {"server": kube.config.server}}],
        "users": [{"name": "u", "user": {"exec": plugin | {"args": [str(ran)]}}}],
    }
    await create(SECRET, "exec", stringData={"value": json.dumps(kubeconfig)})
    await releases.apply("exec", kubeConfig={"secretRef": {"name": "exec"}})
    storage = Storage(kube, namespace, "locked")
    await storage.edit(await storage.last(), lambda b: b["info"].update(status="pending-upgrade"))

    before = await resource_versions(kube, namespace)
    result = await doctor("-o", "json")
    assert await resource_versions(kube, namespace) == before
    assert (result.returncode, result.stderr) == (1, "")
    assert PIN not in result.stdout
    found = {each["name"]: each for each in json.loads(result.stdout)["releases"]}
    assert {name: each["action"] for name, each in found.items()} == {
        "same": "continue",
        "odd": "continue",
        "values": "upgrade",
        "moved": "uninstall",
        "locked": "unlock",
        "untested": "test",
        "repinned": "unknown",
        "new": "install",
        "manual": "wait",
        "restored": "continue",
        "large": "install",
        "paused": "skip",
        "loop": "wait",
        "cel": "stall",
        "gated": "stall",
        "cloud": "unknown",
        "exec": "wait",
    }
    said = {name: str(each["remarks"]) for name, each in found.items() if each["remarks"]}
    assert said.keys() == {"odd", "large", "loop", "cel", "gated", "exec"}
    assert "upgrade.crds is unset" in said["odd"]
    assert "gives port an integer, which templates get as a float" in said["odd"]
    assert "installs and upgrades fail" in said["large"]

    flags = ("--insecure-kubeconfig-exec", "--feature-gates=ExternalArtifact=true")
    await kube.create(DEPLOYMENT, deployment(namespace, *flags))
    try:
        report = json.loads((await doctor("-o", "json")).stdout)
    finally:
        await kube.delete(DEPLOYMENT, namespace, "helm-controller")
    actions = {each["name"]: each["action"] for each in report["releases"]}
    assert (actions["gated"], actions["exec"]) == ("wait", "unknown")
    assert not ran.exists()
    assert report["commands"] == [f"RUNTIME_NAMESPACE={namespace} helmrunner run {' '.join(flags)}"]

    await kube.delete(HELM_RELEASE, namespace, "cloud")
    start_controller()
    await releases.ready("values", revision=2)
    await releases.ready("new", revision=1)
    await releases.has("TestSuccess", "True", name="untested")
    await releases.event("UninstallSucceeded", "moved")
    for name in ("cel", "gated"):
        await releases.stalled(None, name)
    for name in ("same", "odd", "restored"):
        assert (await releases.reconcile(name))["status"]["history"][0]["version"] == 1


async def test_missing_rights_and_a_held_lease(kube, namespace):
    nobody = kube.impersonating(f"system:serviceaccount:{namespace}:default")
    settings = read_flags(["--default-service-account=tenant"], namespace)
    needed = rights.needed(settings, namespace=namespace, external=True, projects=False)
    account = resources.Key(namespace, "default")
    for check in (
        await rights.check(nobody, needed),
        await rights.check(kube, needed, account=account),
    ):
        assert check.level == "problem"
        assert "patch helmreleases/status" in check.message
        assert "; get, list, watch secrets;" in check.message
        assert "gitrepositories/status" not in check.message
    assert (await rights.check(nobody, needed, account=account)).level == "note"
    assert (await rights.check(kube, needed)).level == "ok"

    spec = {"holderIdentity": "flux-0", "leaseDurationSeconds": 35}
    spec["renewTime"] = "2999-01-01T00:00:00.000000Z"
    metadata = {"namespace": namespace, "name": "helm-controller-leader-election"}
    await kube.create(resources.LEASE, {"metadata": metadata, "spec": spec})
    assert "flux-0 holds" in (await environment.leases(kube, [namespace]))[0].message


async def test_an_error_exits_with_2(doctor):
    result = await doctor("--context=nowhere")
    assert (result.returncode, result.stdout) == (2, "")
    assert "nowhere" in result.stderr


def test_flags_are_carried_over_unless_refused():
    installed = installations.read(
        deployment(
            "flux",
            "--events-addr=http://me:hunter2@events.$(RUNTIME_NAMESPACE)/",
            "--default-kubeconfig-service-account",
            "remote",
            "--feature-gates=ObjectLevelWorkloadIdentity=true,Novel=true",
            "--watch-all-namespaces=false",
            "--snapshot-digest-algo=blake3",
            "--novel",
        ),
        read_flags,
    )
    assert installed.command == (
        "RUNTIME_NAMESPACE=flux helmrunner run --events-addr=http://REDACTED@events.flux/ "
        "--default-kubeconfig-service-account=remote "
        "--feature-gates=ObjectLevelWorkloadIdentity=true --watch-all-namespaces=false"
    )
    refused = [why.partition(":")[0] for why in installed.refused]
    assert refused == ["--feature-gates=Novel=true", "--snapshot-digest-algo=blake3", "--novel"]
    assert installed.watches(release("flux"))
    assert not installed.watches(release("apps"))


@pytest.mark.parametrize(
    ("check", "printed", "level"),
    [
        (programs.check_helm, "v3.19.0", "problem"),
        (programs.check_helm, "v4.2.3", "note"),
        (programs.check_helm, "v4.3.0", "note"),
        (programs.check_helm, "v4.2.0-rc.1", "note"),
        (programs.check_helm, "v4.2.0+g1", "ok"),
        (programs.check_helm, "", "problem"),
        (programs.check_kustomize, "{Version:kustomize/v4.5.7 GitCommit:56d8}", "problem"),
        (programs.check_kustomize, "v5.8.1", "ok"),
        (programs.check_kustomize, "(devel)", "note"),
        (programs.check_git, "git version 2.30.2", "note"),
        (programs.check_git, "git version 2.39.5", "ok"),
    ],
)
def test_program_versions(check, printed, level):
    assert check(printed).level == level


async def test_missing_programs(tools, tmp_path, monkeypatch):
    (tmp_path / "helm").symlink_to(tools / "helm")
    process.with_parent_death_signal(
        tools / "helm"
    )  # It remembers where setpriv is, for other tests too.
    monkeypatch.setenv("PATH", str(tmp_path))
    levels = {check.subject: check.level for check in await programs.check(tmp_path)}
    assert (levels["kustomize"], levels["git"], levels["ssh"]) == ("problem", "note", "note")


@pytest.mark.parametrize(
    ("home", "flags", "said"),
    [
        ("flux-system", ["--enable-leader-election"], None),
        ("ours", ["--enable-leader-election"], None),
        ("gitops", ["--enable-leader-election"], "does not look for a Lease in gitops"),
        ("flux-system", [], "holds no Lease"),
    ],
)
def test_flux_beside_helmrunner(home, flags, said):
    flux = replace(installations.read(deployment(home, *flags), read_flags), replicas=1)
    ours = installations.read(deployment("ours", "--enable-leader-election"), read_flags)
    ours = replace(ours, is_flux=False, replicas=2, ready_replicas=1)

    def problems(flux, ours):
        return [c.message for c in environment.installed([flux], [ours]) if c.level == "problem"]

    assert [said in message for message in problems(flux, ours)] == ([True] if said else [])
    (idle,) = problems(replace(flux, replicas=0), replace(ours, ready_replicas=0))
    assert "0 of 2 Pods ready" in idle


def test_flags_of_flux_that_ours_lacks_are_noted():
    shared = ["--no-cross-namespace-refs", "--feature-gates=ExternalArtifact=true"]
    own = ["--default-service-account=a", "--feature-gates=UseHelm3Defaults=true"]
    flux = installations.read(deployment("flux", *shared, *own, "--concurrent=9"), read_flags)
    ours = installations.read(deployment("ours", f"{shared[0]}=true", shared[1]), read_flags)
    checks = environment.installed([flux], [replace(ours, is_flux=False)])
    assert [check.message for check in checks if check.subject == "flags"] == [
        f"flux/helm-controller has {' '.join(own)}, and ours/helm-controller has not"
    ]


def release(namespace, name="web", **spec):
    metadata = {"namespace": namespace, "name": name}
    return HelmRelease.parse({"metadata": metadata, "spec": {"interval": "1h", **spec}})


@pytest.mark.parametrize(
    ("spec", "kinds"),
    [
        ({"install": {"skipCRDs": True}}, ["differs"]),
        ({"install": {"skipCRDs": True, "crds": "Skip"}}, []),
        ({"rollback": {"recreate": True}}, ["unsupported"]),
    ],
)
def test_remarks_on_a_spec(spec, kinds):
    assert [remark.kind for remark in differences.on_spec(release("apps", **spec))] == kinds


def test_only_claims_in_the_same_cluster_and_storage_collide():
    first, second = release("a"), release("b", storageNamespace="a")
    remote = release("a", "far", releaseName="web", kubeConfig={"secretRef": {"name": "far"}})
    found = differences.between({each.key: each for each in (first, second, remote, release("c"))})
    assert found.keys() == {first.key, second.key}
    assert "claimed by b/web" in found[first.key][0].message
