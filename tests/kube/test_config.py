import json
import os

import pytest
from kubernetes.client import Configuration
from kubernetes.config.incluster_config import InClusterConfigLoader

from helmrunner.kube.config import ClusterConfig
from helmrunner.kube.errors import ConfigError

SERVER = "https://127.0.0.1:6443"
EXEC_VERSION = "client.authentication.k8s.io/v1"


@pytest.fixture(autouse=True)
def empty_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("KUBECONFIG", "KUBERNETES_SERVICE_HOST"):
        monkeypatch.delenv(name, raising=False)


def write(path, *, name="a", cluster=None, user=None, **top):
    document = {
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": name}}],
        "clusters": [{"name": name, "cluster": {"server": f"{SERVER}/", **(cluster or {})}}],
        "users": [{"name": name, "user": user}],
    }
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(document | top))
    return path


def test_the_order_of_places(tmp_path, monkeypatch):
    with pytest.raises(ConfigError, match=r"no kubeconfig at .*\.kube/config"):
        ClusterConfig.load()
    write(tmp_path / ".kube/config", name="home")
    assert ClusterConfig.load().namespace == "home"
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "listed"))
    with pytest.raises(ConfigError, match=r"no kubeconfig at .*listed"):
        ClusterConfig.load()
    write(tmp_path / "listed", name="listed")
    assert ClusterConfig.load().namespace == "listed"
    assert ClusterConfig.load(write(tmp_path / "given", name="given")).namespace == "given"
    with pytest.raises(ConfigError, match=r"cannot read .*typo"):
        ClusterConfig.load(tmp_path / "typo")


def test_in_a_pod_a_kubeconfig_without_a_context_is_passed_over(tmp_path, monkeypatch):
    for name in ("ca.crt", "namespace"):
        (tmp_path / name).write_text("pod")
    monkeypatch.setattr("helmrunner.kube.config._SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    write(tmp_path / ".kube/config", name="home", **{"current-context": ""})
    assert ClusterConfig.load().namespace == "pod"
    assert ClusterConfig.load(context="home").namespace == "home"
    write(tmp_path / ".kube/config", name="home")
    assert ClusterConfig.load().namespace == "home"


@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
async def test_in_a_pod_the_settings_are_those_of_the_official_client(tmp_path, monkeypatch, host):
    for name, content in {"token": "t", "ca.crt": "authority", "namespace": "pod\n"}.items():
        (tmp_path / name).write_text(content)
    monkeypatch.setattr("helmrunner.kube.config._SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", host)
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "6443")
    official = Configuration()
    InClusterConfigLoader(str(tmp_path / "token"), str(tmp_path / "ca.crt")).load_and_set(official)
    config = ClusterConfig.load()
    assert (config.server, config.ca, config.namespace) == (official.host, b"authority", "pod")
    assert await config.credentials.header() == "Bearer t"


async def test_files_merge_and_paths_stay_beside_their_own_file(tmp_path, monkeypatch):
    paths = [
        tmp_path / "missing",
        write(tmp_path / "one/config", cluster={"certificate-authority": "ca"}, users=None),
        write(tmp_path / "two/config", cluster={"server": "shadowed"}, user={"tokenFile": "token"}),
        write(tmp_path / "three", name="b"),
    ]
    (tmp_path / "one/ca").write_text("authority")
    (tmp_path / "two/token").write_text("t\n")
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, paths)))
    config = ClusterConfig.load()
    assert (config.server, config.namespace, config.ca) == (SERVER, "a", b"authority")
    assert await config.credentials.header() == "Bearer t"
    assert ClusterConfig.load(context="b").namespace == "b"


@pytest.mark.parametrize(
    ("user", "header"),
    [
        (None, None),
        ({"token": "hunter2"}, "Bearer hunter2"),
        ({"username": "me", "password": "hunter2"}, "Basic bWU6aHVudGVyMg=="),
    ],
)
async def test_fixed_credentials(tmp_path, user, header):
    config = ClusterConfig.load(write(tmp_path / "config", user=user))
    assert await config.credentials.header() == header
    assert "hunter2" not in repr(config)


async def test_a_token_file_is_read_again_when_refused_or_old(tmp_path):
    path = write(tmp_path / "config", user={"tokenFile": "token"})
    credentials = ClusterConfig.load(path).credentials
    with pytest.raises(ConfigError, match="cannot read the token file"):
        await credentials.header()
    for token in ("one", "two"):
        (tmp_path / "token").write_text(token)
        assert await credentials.header() == "Bearer one"
    credentials.lifetime = 0
    assert await credentials.replace("Bearer one")
    assert not await credentials.replace("Bearer two")
    for written, header in [("", "Bearer two"), ("three", "Bearer three")]:
        (tmp_path / "token").write_text(written)
        assert await credentials.header() == header


def plugin(directory, script):
    (directory / "plugin").write_text(f"#!/bin/sh\n{script}\n")
    (directory / "plugin").chmod(0o755)
    section = {"apiVersion": EXEC_VERSION, "command": "./plugin", "args": ["arg"]}
    section["env"] = [{"name": "GIVEN", "value": "env"}]
    return ClusterConfig.load(write(directory / "config", user={"exec": section})).credentials


def printing(**status):
    answer = {"apiVersion": EXEC_VERSION, "kind": "ExecCredential", "status": status}
    return f"cat <<END\n{json.dumps(answer)}\nEND"


async def test_a_plugin_gets_its_arguments_and_environment(tmp_path):
    assert await plugin(tmp_path, printing(token="$1-$GIVEN")).header() == "Bearer arg-env"


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("exit 3", "plugin ended with exit code 3"),
        ("echo welcome", "credential plugin failed"),
        (printing(clientKeyData="k"), "gave no token"),
    ],
)
async def test_a_failing_plugin(tmp_path, script, message):
    with pytest.raises(ConfigError, match=message):
        await plugin(tmp_path, script).header()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no current context"),
        ("- a", "is not a kubeconfig"),
        ('token: "hunter2', "config is not a valid kubeconfig"),
        ({"current-context": "typo"}, "no context named 'typo'"),
        ({"clusters": []}, "no cluster named 'a'"),
        ({"users": []}, "no user named 'a'"),
        ({"clusters": {"a": {}}}, "clusters are malformed"),
        ({"user": "hunter2"}, "users are malformed"),
        ({"cluster": {"server": None}}, "has no server"),
        ({"cluster": {"certificate-authority": "gone"}}, "cannot read .*gone"),
        ({"cluster": {"certificate-authority-data": "aGk="}}, "certificates are unusable"),
        ({"user": {"client-key-data": "hunter2"}}, "client-key-data is not base64"),
        ({"user": {"auth-provider": {"name": "gcp"}}}, "use an exec plugin"),
    ],
)
def test_malformed_files(tmp_path, content, message):
    path = tmp_path / "config"
    if isinstance(content, str):
        path.write_text(content)
    else:
        write(path, **content)
    with pytest.raises(ConfigError, match=message) as caught:
        ClusterConfig.load(path).ssl_context()
    assert "hunter2" not in str(caught.value)
