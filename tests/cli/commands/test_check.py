import os
import re
import socket
import subprocess
import sys

import pytest

from helmrunner.files.read import read
from helmrunner.formats import yaml
from helmrunner.sandbox import check as checking
from helmrunner.sandbox import remote_ban
from tests.support import charts


def release(name, *depends_on, chart="demo", **spec):
    source = {"kind": "HelmRepository", "name": "local", "namespace": "default"}
    return {
        "apiVersion": "helm.toolkit.fluxcd.io/v2",
        "kind": "HelmRelease",
        "metadata": {"name": name, "namespace": "apps"},
        "spec": {
            "interval": "1h",
            "chart": {"spec": {"chart": chart, "sourceRef": source}},
            "dependsOn": [{"name": other} for other in depends_on],
            **spec,
        },
    }


def check(tmp_path, objects, *flags, **environment):
    """The exit code, and the outcome of each release."""
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    result = subprocess.run(
        [sys.executable, "-m", "helmrunner", "check", "-f-", "--timeout=90s", *flags],
        input=yaml.dump_all(objects),
        env=os.environ | {"TMPDIR": str(scratch), **environment},
        capture_output=True,
        text=True,
        check=False,
    )
    assert list(scratch.glob("helmrunner-sandbox-*")) == []
    assert result.returncode != 2, result.stderr
    return result.returncode, dict(re.findall(r"^apps/(\S+) (.*(?:\n .*)*)", result.stdout, re.M))


def test_what_the_files_alone_show(tmp_path, tools):
    objects = [release("a", "b"), release("b", "a"), release("c", "a")]
    code, outcomes = check(tmp_path, [*objects, release("d", values={"a": "${x}"})])
    assert code == 1
    assert outcomes["a"] == "failed: dependency cycle apps/a -> apps/b -> apps/a"
    assert outcomes["c"] == "failed: dependency 'apps/a' has failed"
    assert "no value for ${x}" in outcomes["d"]


async def test_the_function_takes_files_that_were_not_followed(tmp_path, tools):
    (path := tmp_path / "a.yaml").write_text(yaml.dump(release("a", "a")))
    given = await read([str(path)], namespace="apps", variables={}, kustomize=tools / "kustomize")
    (outcome,) = [update async for update in checking.check(given, timeout=None)]
    assert (outcome.kind, outcome.message) == ("failed", "dependency cycle apps/a -> apps/a")


@pytest.mark.own_sandbox
def test_a_folder_is_installed_and_no_other_cluster_is_touched(tmp_path, tools):
    folder = tmp_path / "charts"
    charts.package(folder, templates={"a.yaml": charts.CONFIG_MAP, "b.yaml": charts.JOB_HOOK})
    charts.package(folder, "parent", templates={"a.yaml": "{{ toYaml .Values.child }}"})
    remote = {"kubeConfig": {"secretRef": {"name": "remote"}}}
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = f"https://127.0.0.1:{listener.getsockname()[1]}"
        kubeconfig = tmp_path / "kubeconfig"
        config = {
            "current-context": "a",
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
            "clusters": [{"name": "a", "cluster": {"server": server}}],
            "users": [{"name": "a", "user": {"token": "a"}}],
        }
        kubeconfig.write_text(yaml.dump(config))
        metadata = {"name": "remote", "namespace": "apps"}
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata}
        objects = [
            secret | {"stringData": {"value": kubeconfig.read_text()}},
            release("web", "db", **remote),
            release("db", targetNamespace="data", serviceAccountName="absent"),
            release("broken", values={"hookOutcome": "fail"}),
            release("blocked", "broken"),
            release("orphan", "absent"),
            release("parent", chart="parent", values={"child": release("child")}),
            release("far", chart="parent", values={"child": release("away", **remote)}),
        ]
        code, outcomes = check(tmp_path, objects, f"--charts={folder}", KUBECONFIG=str(kubeconfig))
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert code == 1
    ready = {name for name, outcome in outcomes.items() if outcome.startswith("ready")}
    assert ready == {"web", "db", "parent", "child"}, outcomes
    assert "broken-hook" in outcomes["broken"]
    assert outcomes["blocked"] == "failed: dependency 'apps/broken' has failed"
    assert re.match("failed: .*'apps/absent' was not found", outcomes["orphan"])
    assert remote_ban.MESSAGE in outcomes["far"]
