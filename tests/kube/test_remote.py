import base64

import pytest
import yaml

from helmrunner.kube import remote
from helmrunner.kube.credentials import ExecPlugin
from helmrunner.kube.errors import ConfigError

SERVER = "https://127.0.0.1:6443"  # Nothing here connects.
SECRET = "hunter2"
ENCODED = base64.b64encode(SECRET.encode()).decode()
PLUGIN = {"apiVersion": "client.authentication.k8s.io/v1", "command": SECRET}


def kubeconfig(cluster=None, user=None, current="main"):
    document = {
        "clusters": [{"name": "main", "cluster": {"server": SERVER} | (cluster or {})}],
        "users": [{"name": "main", "user": user or {}}],
        "contexts": [{"name": "main", "context": {"cluster": "main", "user": "main"}}],
        "current-context": current,
    }
    return yaml.safe_dump(document).encode()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (kubeconfig(user={"tokenFile": SECRET}), "tokenFile names a file"),
        (kubeconfig(user={"client-key": SECRET}), "client-key names a file"),
        (kubeconfig(user={"client-certificate": SECRET}), "client-certificate names a file"),
        (kubeconfig({"certificate-authority": SECRET}), "use certificate-authority-data"),
        (kubeconfig(user={"auth-provider": {"name": SECRET}}), "auth-provider"),
        (kubeconfig(user={"token": f"{SECRET}\n"}), "line break"),
        (kubeconfig(user={"token": [SECRET]}), "token is not a string"),
        (kubeconfig(user={"exec": SECRET}), "exec section is malformed"),
        (kubeconfig(user={"client-key-data": ENCODED}), "needs both"),
        (kubeconfig({"certificate-authority-data": SECRET}), "not base64"),
        (kubeconfig({"insecure-skip-tls-verify": "false"}), "not a boolean"),
        (kubeconfig({"server": SECRET}), "server is not an http or https URL"),
        (kubeconfig({"server": f"https://127.0.0.1:{SECRET}"}), "server is not an http"),
        (kubeconfig({"server": f"https://me:{SECRET}@127.0.0.1"}), "user name or password"),
        (kubeconfig({"proxy-url": f"http://me:{SECRET}@127.0.0.1"}), "user name or password"),
        (kubeconfig({"proxy-url": "socks5://127.0.0.1:1080"}), "proxy-url is not an http"),
        (kubeconfig(current=SECRET), "a context that it lacks"),
        (kubeconfig(current=""), "no current context"),
        (f"token: [{SECRET}".encode(), "not a valid kubeconfig"),
        (SECRET.encode(), "not a kubeconfig"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refused_whatever_the_flags_and_never_quoted(content, cause):
    with pytest.raises(ConfigError, match=cause) as caught:
        remote.from_kubeconfig(content, allow_exec=True, allow_insecure_tls=True)
    assert SECRET not in str(caught.value)


def test_plugins_and_unverified_tls_each_need_their_flag():
    content = kubeconfig({"insecure-skip-tls-verify": True}, {"exec": PLUGIN})
    with pytest.raises(ConfigError, match="--insecure-kubeconfig-exec"):
        remote.from_kubeconfig(content, allow_insecure_tls=True)
    with pytest.raises(ConfigError, match="--insecure-kubeconfig-tls"):
        remote.from_kubeconfig(content, allow_exec=True)
    config = remote.from_kubeconfig(content, allow_exec=True, allow_insecure_tls=True)
    assert config.insecure
    assert isinstance(config.credentials, ExecPlugin)


async def test_keeps_what_flux_keeps():
    cluster = {
        "certificate-authority-data": ENCODED,
        "tls-server-name": "api",
        "proxy-url": "http://127.0.0.1:3128",
    }
    user = {"token": SECRET, "client-certificate-data": ENCODED, "client-key-data": ENCODED}
    config = remote.from_kubeconfig(kubeconfig(cluster, user | {"as": "admin"}))
    assert await config.credentials.header() == f"Bearer {SECRET}"
    assert config.ca == config.client_certificate == config.client_key == SECRET.encode()
    assert (config.tls_server_name, config.proxy_url) == ("api", "http://127.0.0.1:3128")
    assert (config.server, config.impersonate, config.insecure) == (SERVER, "", False)


async def test_no_credentials_travel_in_the_clear():
    content = kubeconfig({"server": "http://127.0.0.1:8001"}, {"token": SECRET})
    assert await remote.from_kubeconfig(content).credentials.header() is None
