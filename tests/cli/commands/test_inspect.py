"""get, status, tree, history, manifests, events and logs, on releases that the controller made."""

import asyncio
import base64
import contextlib
import json
import subprocess
import sys

import pytest
import yaml

from helmrunner.api.resources import EVENT, POD, SECRET, Key
from helmrunner.cli import main
from helmrunner.operations.read import release_view
from helmrunner.release.record import SOURCE_REVISION_LABEL, secret_name
from helmrunner.sandbox.outcomes import LOG
from tests.support import charts
from tests.support.waiting import eventually

pytestmark = pytest.mark.simulated_node

OLD, NEW, OWN = "first-passw0rd", "second-passw0rd", "made-by-the-chart"
LOGGED = f'        {LOG}: "starting\\nlogin {{{{ .Values.password }}}} {OWN}"\n    spec:\n'
TEMPLATES = {
    "deployment.yaml": charts.DEPLOYMENT.replace("    spec:\n", LOGGED),
    "configmap.yaml": charts.CONFIG_MAP + "  copy: {{ .Values.password | b64enc }}\n",
    "secret.yaml": f"apiVersion: v1\nkind: Secret\nmetadata:\n  name: own\nstringData:\n  a: {OWN}",
    "test.yaml": charts.TEST_POD,
}
FROM_SECRET = [{"kind": "Secret", "name": "values"}]


def assert_masked(text):
    for secret in (OLD, NEW, OWN):
        assert secret not in text
        assert base64.b64encode(secret.encode()).decode() not in text


@pytest.fixture
def run(cluster, namespace, capsys, monkeypatch):
    """Runs a command in this process. Returns its standard output, then its standard error."""
    monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig))

    async def command(line, *, code=0):
        monkeypatch.setattr(sys, "argv", ["helmrunner", *line.split(), "-n", namespace])
        capsys.readouterr()

        def exit_code():
            with pytest.raises(SystemExit) as ended:
                main.main()
            return ended.value.code

        ended = await asyncio.to_thread(exit_code)
        text = "".join(capsys.readouterr())
        assert ended == code, text
        assert "Traceback" not in text
        assert "\x1b" not in text
        assert_masked(text)
        return text

    return command


@pytest.fixture
def watching(cluster, namespace):
    """Runs a command that does not end. Gives a function that waits for a line with some words."""

    @contextlib.asynccontextmanager
    async def command(line):
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "helmrunner", *line.split()),
            *("-n", namespace, "--kubeconfig", cluster.kubeconfig),
            stdout=asyncio.subprocess.PIPE,
        )

        async def prints(*words):
            async with asyncio.timeout(60):
                async for data in process.stdout:
                    assert_masked(data.decode())
                    if all(word in data.decode() for word in words):
                        return
            raise AssertionError(f"{line} ended without printing {words}")

        try:
            yield prints
        finally:
            with contextlib.suppress(ProcessLookupError):
                process.terminate()
            await process.wait()

    return command


async def set_password(releases, password):
    secret = releases.manifest(SECRET, "values")
    del secret["spec"]
    data = base64.b64encode(f"password: {password}".encode()).decode()
    await releases.kube.apply(SECRET, secret | {"data": {"values.yaml": data}}, manager="test")


async def warn_about(kube, pod, message):
    about = {"apiVersion": "v1", "kind": "Pod", **Key.of(pod)._asdict()}
    metadata = {"namespace": about["namespace"], "generateName": "said-"}
    event = {"metadata": metadata, "involvedObject": about, "type": "Warning", "message": message}
    await kube.create(EVENT, event)


def as_user(cluster, tmp_path, user):
    config = yaml.safe_load(cluster.kubeconfig.read_text())
    config["users"][0]["user"]["as"] = user
    (tmp_path / user).write_text(yaml.safe_dump(config))
    return f"--kubeconfig {tmp_path / user}"


async def test_a_release_through_a_rotation(releases, kube, namespace, run, watching):
    await releases.publish(TEMPLATES)
    await set_password(releases, OLD)
    spec = {"valuesFrom": FROM_SECRET, "test": {"enable": True}}
    await releases.install(values={"message": "one", "testLog": "all is well"}, **spec)
    await releases.has("TestSuccess", "True")
    containers = [{"name": "app", "image": "example.invalid/app:1"}]
    # It has the release's labels, and no owner.
    labels = {"helm.toolkit.fluxcd.io/name": "web", "helm.toolkit.fluxcd.io/namespace": namespace}
    metadata = {"namespace": namespace, "name": "stranger", "labels": labels}
    stranger = {
        "metadata": metadata | {"annotations": {LOG: "x"}},
        "spec": {"containers": containers},
    }
    await warn_about(kube, await kube.create(POD, stranger), "not ours")

    async with (
        watching("get --watch") as get,
        watching("events web --watch") as events,
        watching("logs web --follow -c app") as logs,
    ):
        await get("web", "Ready", "demo@0.1.0")
        await events("InstallSucceeded")
        await logs("/app] login <secret> <secret>")
        await set_password(releases, NEW)
        await releases.reconcile()
        await releases.ready(revision=2)
        await get("web", "Ready", " 2 ")
        await events("UpgradeSucceeded")
        await logs("/app] login <secret> <secret>")

        async def only_pod():
            pods = await kube.list(POD, namespace, labels="app=web")
            return len(pods) == 1 and pods[0]

        pod = await eventually(only_pod)
        name, longer = pod["metadata"]["name"], f"{pod['metadata']['annotations'][LOG]}\nlater"
        await kube.patch(POD, namespace, name, {"metadata": {"annotations": {LOG: longer}}})
        await logs(f"[{name}/app] later")
        await warn_about(kube, pod, f"refused {OLD} and {NEW}")
        await events(f"Pod/{name}", "refused <secret> and <secret>")

    text = await run("logs web")
    assert "[web-test/test] all is well" in text
    assert "stranger" not in text
    assert await run(f"logs web {name} -c app --tail 1 --since 1h") == "later\n"
    assert "all is well" in await run("logs web web-test --follow")
    assert name in await run("logs web stranger", code=2)
    assert "there is app, test" in await run("logs web -c nope", code=2)
    assert "--since" in await run("logs web --since soon", code=2)

    said = json.loads(await run("events web -o json"))
    assert {"HelmRelease", "HelmChart", "ReplicaSet", "Pod"} <= {each["kind"] for each in said}
    assert "stranger" not in {each["name"] for each in said}

    nodes = {each["kind"]: each for each in json.loads(await run("tree web -o json"))}
    (replica_set,) = nodes["Deployment"]["children"]
    assert [(e["name"], e["health"]) for e in replica_set["children"]] == [(name, "Healthy")]
    assert (nodes["Pod"]["name"], nodes["Pod"]["hook"]) == ("web-test", True)
    assert f"└─ Pod/{name}" in await run("tree web")
    assert (await run("status web")).startswith(f"{namespace}/web  Ready, Synced, Healthy\n\nCond")

    revisions = json.loads(await run("history web -o json"))
    assert [(e["revision"], e["status"], e["tests"]) for e in revisions] == [
        (1, "superseded", "Passed"),
        (2, "deployed", "Passed"),
    ]
    label = {"metadata": {"labels": {SOURCE_REVISION_LABEL: "main_0123456789ab"}}}
    await kube.patch(SECRET, namespace, secret_name("web", 1), label)
    assert "main_0123456789ab" in (await run("history web")).splitlines()[1]
    difference = await run("history web --diff 1 2", code=1)
    assert "same manifests" in await run("history web --diff 2 2")
    assert "Helm keeps 1, 2" in await run("history web --diff 1 7", code=2)
    stored = {o["kind"]: o for o in yaml.safe_load_all(await run("manifests web --revision 1"))}
    assert stored["ConfigMap"]["data"] == {"message": "one", "version": "0.1.0", "copy": "<secret>"}
    assert "Pod" not in stored
    assert "kind: Pod" in await run("manifests web --hooks")

    await releases.patch(suspend=True)
    await kube.delete(SECRET, namespace, "values")
    assert "Secret 'values' cannot be read" in await run("manifests web --revision 1")
    assert "+  copy: '<secret: after>'" in difference


async def test_a_failed_release_as_several_people(
    releases, kube, kubectl, cluster, namespace, run, tmp_path
):
    await releases.publish(TEMPLATES)
    await set_password(releases, OLD)
    kubectl("create", "rolebinding", "deployer", "--clusterrole=cluster-admin",
            f"--serviceaccount={namespace}:default", "--user=owner")  # fmt: skip
    visible = "helmreleases,events,pods,pods/log,deployments,replicasets"
    kubectl("create", "role", "viewer", "--verb=get,list", f"--resource={visible}")
    kubectl("create", "rolebinding", "viewer", "--role=viewer", "--user=viewer")
    spec = {"valuesFrom": FROM_SECRET, "serviceAccountName": "default", "timeout": "3s"}
    await releases.apply(values={"outcome": "no-image"}, **spec)
    await releases.apply("lost", source="nowhere")
    await releases.stalled()
    await releases.has("Ready", "False", name="lost", saying="nowhere")
    await releases.event("InstallFailed")
    await eventually(lambda: kube.list(EVENT, namespace, fields="reason=Failed"))  # The Pod's.

    text = await run("status web", code=1)
    cause, _, rest = text.partition("\nConditions\n")
    assert "cannot pull image example.invalid/app:1" in cause
    assert "Deployment/web" in rest
    assert "ImagePullBackOff" in await run("logs web")
    assert "failed" in await run("history web")
    assert "nowhere" in (await run("status lost", code=1)).partition("Conditions")[0]
    listed = json.loads(await run("get -A --status stalled -o json"))
    assert [e["name"] for e in listed if e["namespace"] == namespace] == ["web"]
    assert "No matching HelmReleases" in await run("get -l no=such")
    assert "no HelmRelease 'nope'" in await run("get nope", code=2)
    assert "no HelmRelease 'nope'" in await run("status nope", code=2)

    key = Key(namespace, "web")
    async with release_view.open_view(kube, key) as opened:
        assert opened.cluster.kube.user == f"system:serviceaccount:{namespace}:default"
    async with release_view.open_view(kube.impersonating("owner"), key) as opened:
        assert (opened.cluster.kube.user, len(opened.records)) == ("owner", 1)

    viewer = as_user(cluster, tmp_path, "viewer")
    assert "cannot read Helm's records" in await run(f"status web {viewer}", code=1)
    assert "cannot read Helm's records" in await run(f"manifests web {viewer}", code=2)
    assert "demo@0.1.0" in await run(f"history web {viewer}")
    assert "cannot be masked" in await run(f"logs web {viewer}", code=2)
    assert "InstallFailed" in await run(f"events web {viewer}")


@pytest.mark.parametrize("arguments", [["--help"], ["get", "-n", "nowhere"]])
def test_help_and_get_load_no_controller(arguments, program_environment):
    command = [sys.executable, "-X", "importtime", "-m", "helmrunner", *arguments]
    result = subprocess.run(
        command, capture_output=True, text=True, check=True, env=program_environment
    )
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "helmrunner.cli.output" in loaded
    assert not loaded & {"kopf", "pyhelm3", "helmrunner.controller", "helmrunner.helm"}


async def test_a_release_behind_a_kubeconfig(releases, kubectl, run, tmp_path):
    def store(config):
        secret = kubectl("create", "secret", "generic", "remote", "--dry-run=client", "-o=json",
                         f"--from-literal=value={json.dumps(config)}")  # fmt: skip
        kubectl("apply", "-f-", input=secret)

    config = json.loads(kubectl("config", "view", "--flatten", "-o=json"))
    store(config)
    await releases.publish(TEMPLATES)
    await releases.install(kubeConfig={"secretRef": {"name": "remote"}}, values={"password": "x"})
    assert "/app] starting" in await run("logs web")
    assert "Ready, Synced, Healthy" in await run("tree web")

    await releases.patch(suspend=True)
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "touch"}
    config["users"][0]["user"] = {"exec": plugin | {"args": [str(tmp_path / "ran")]}}
    store(config)
    assert "exec" in await run("logs web", code=2)
    assert (await run("status web")).startswith(f"{releases.namespace}/web  Suspended\n")
    assert not (tmp_path / "ran").exists()
