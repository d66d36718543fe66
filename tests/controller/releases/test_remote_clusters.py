"""Releases in a second sandbox, which trusts the first one's ServiceAccount tokens."""

import asyncio
import base64
import dataclasses
import json
import time
from types import SimpleNamespace

import pytest
import yaml

from helmrunner.api import resources
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import CONFIG_MAP, SECRET, SERVICE_ACCOUNT, Resource
from helmrunner.helm import clusters as helm_clusters
from helmrunner.helm.clusters import AccessError, AccessPolicy, Clusters
from helmrunner.kube import credentials
from helmrunner.kube.client import KubeClient
from helmrunner.kube.config import ClusterConfig
from helmrunner.kube.errors import ConfigError
from helmrunner.sandbox import programs
from helmrunner.sandbox.cluster import Sandbox
from tests.support import rollout
from tests.support.waiting import eventually

RBAC = "rbac.authorization.k8s.io"
BINDING = Resource(RBAC, "v1", "clusterrolebindings", "ClusterRoleBinding", namespaced=False)
BY_SECRET = {"secretRef": {"name": "remote"}}
BY_CONFIG_MAP = {"configMapRef": {"name": "remote"}}


@pytest.fixture(scope="module")
def remote_cluster(cluster, tmp_path_factory):
    directory = tmp_path_factory.mktemp("remote")
    reviewer = yaml.safe_load(cluster.kubeconfig.read_text())
    reviewer["clusters"][0]["cluster"]["server"] += "/apis/authentication.k8s.io/v1/tokenreviews"
    (directory / "reviewer").write_text(yaml.safe_dump(reviewer))
    plain_launch = programs.launch

    def trusting_launch(name, folder, state):
        launch = plain_launch(name, folder, state)
        if name != programs.API_SERVER:
            return launch
        flags = [
            f"--api-audiences=https://127.0.0.1:{state.ports['api']},fleet",
            f"--authentication-token-webhook-config-file={directory / 'reviewer'}",
            "--authentication-token-webhook-version=v1",
        ]
        return dataclasses.replace(launch, command=[*launch.command, *flags])

    running = Sandbox.temporary(directory / "sandbox", controller=False)
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(programs, "launch", trusting_launch)
            sandbox = runner.run(running.__aenter__())
        yield sandbox
        runner.run(running.__aexit__(None, None, None))


@pytest.fixture
async def remote(remote_cluster, namespace):
    """The second cluster's administrator. The test's namespace exists there too."""
    async with KubeClient(ClusterConfig.load(remote_cluster.kubeconfig)) as client:
        await client.create(resources.NAMESPACE, {"metadata": {"name": namespace}})
        yield client


async def put(kube, resource, namespace, name, **body):
    head = {"apiVersion": resource.api_version, "kind": resource.kind}
    metadata = {"namespace": namespace, "name": name}
    await kube.apply(resource, head | {"metadata": metadata} | body, manager="test")


async def make_admin(kube, namespace, account):
    role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": "cluster-admin"}
    subjects = [{"kind": "ServiceAccount", "namespace": namespace, "name": account}]
    await put(kube, BINDING, "", f"{namespace}-{account}", roleRef=role, subjects=subjects)


async def admin_token(kube, namespace, account):
    await put(kube, SERVICE_ACCOUNT, namespace, account)
    await make_admin(kube, namespace, account)
    path = SERVICE_ACCOUNT.path(namespace, account, "token")
    return (await kube.request("POST", path, body={"spec": {}}))["status"]["token"]


async def put_kubeconfig(kube, namespace, remote, user, *, name="remote", key="value"):
    ca = base64.b64encode(remote.config.ca).decode()
    cluster = {"server": remote.config.server, "certificate-authority-data": ca}
    document = {
        "clusters": [{"name": "main", "cluster": cluster}],
        "users": [{"name": "main", "user": user}],
        "contexts": [{"name": "main", "context": {"cluster": "main", "user": "main"}}],
        "current-context": "main",
    }
    content = base64.b64encode(json.dumps(document).encode()).decode()
    await put(kube, SECRET, namespace, name, data={key: content})


async def put_provider(kube, namespace, remote, **data):
    where = {"address": remote.config.server, "ca.crt": remote.config.ca.decode()}
    await put(kube, CONFIG_MAP, namespace, "remote", data={"provider": "generic"} | where | data)


async def message(kube, namespace):
    found = await kube.find(CONFIG_MAP, namespace, "web")
    return found and found["data"]["message"]


async def whoami(cluster):
    path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
    return (await cluster.kube.request("POST", path, body={}))["status"]["userInfo"]["username"]


def release(namespace, kube_config=BY_SECRET, **spec):
    spec |= {"interval": "1h", "kubeConfig": kube_config}
    return HelmRelease.parse({"metadata": {"name": "web", "namespace": namespace}, "spec": spec})


def is_closed(cluster):
    return cluster.kube._session.closed


async def test_a_remote_leader_is_verified_and_followed(releases, kube, remote, namespace):
    token = await admin_token(remote, namespace, "leader")
    await put_kubeconfig(kube, namespace, remote, {"token": token})
    verified = {"annotations": {rollout.VERIFY_FOR: "1h"}, "upgrade": rollout.ROLLS_BACK}
    await releases.publish(rollout.app("1.0.0"), "1.0.0")
    await releases.apply("staging", kubeConfig=BY_SECRET, **verified)
    await releases.install(annotations={rollout.FOLLOWS: "staging"})
    await releases.ready("staging")

    await releases.publish(rollout.app("1.1.0"), "1.1.0")
    await rollout.waits(releases, "web", "it soaks on")
    await rollout.crash(releases, "staging", remote)
    await rollout.waits(releases, "web", "it turned Degraded after the upgrade")
    await releases.not_ready("RollbackSucceeded", "staging")

    await releases.annotate({rollout.VERIFY_FOR: None}, "staging")
    await releases.publish(rollout.app("1.2.0"), "1.2.0")
    await rollout.runs(releases, "web", "1.2.0")
    await releases.delete("staging")


async def test_life_by_secret(releases, controller, kube, remote, namespace):
    await releases.publish()
    await releases.apply(kubeConfig=BY_SECRET)
    await releases.not_ready("RESTClientError", saying=f"Secret '{namespace}/remote'")
    first = await admin_token(remote, namespace, "first")
    await put_kubeconfig(kube, namespace, remote, {"token": first})
    await releases.ready()
    assert await message(remote, namespace) == "hello"
    assert await message(kube, namespace) is None
    assert releases.history() == []

    second = await admin_token(remote, namespace, "second")
    await put_kubeconfig(kube, namespace, remote, {"token": second}, key="value.yaml")
    await remote.delete(BINDING, "", f"{namespace}-first")
    await releases.install(kubeConfig=BY_SECRET, values={"message": "rotated"})
    assert await message(remote, namespace) == "rotated"
    assert len(await remote.list(SECRET, namespace, labels="owner=helm")) == 2

    # The account is the remote cluster's: that none exists here does not stop the uninstall.
    await releases.patch(serviceAccountName="tenant")
    await releases.not_ready(None, saying=f'"system:serviceaccount:{namespace}:tenant" cannot')
    await make_admin(remote, namespace, "tenant")
    await releases.ready()
    await releases.delete()
    assert await message(remote, namespace) is None
    assert await remote.list(SECRET, namespace, labels="owner=helm") == []
    told = controller.log + str(await releases.events())
    assert first not in told
    assert second not in told


async def test_refusals_and_a_secret_that_has_gone(releases, kube, remote, namespace, tmp_path):
    await releases.publish()
    ran = tmp_path / "ran"
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "touch"}
    await put_kubeconfig(kube, namespace, remote, {"exec": plugin | {"args": [str(ran)]}})
    await put_provider(kube, namespace, remote, provider="aws")
    await releases.apply(kubeConfig=BY_SECRET)
    await releases.apply("cloud", kubeConfig=BY_CONFIG_MAP)
    await releases.not_ready("RESTClientError", saying="--insecure-kubeconfig-exec")
    await releases.has("Ready", "False", "RESTClientError", "cloud", saying="'cluster' must be arn")
    assert not ran.exists()
    await releases.delete("cloud")

    token = await admin_token(remote, namespace, "deployer")
    await put_kubeconfig(kube, namespace, remote, {"token": token})
    await releases.ready()
    await kube.delete(SECRET, namespace, "remote")
    await releases.delete()
    assert f"Secret '{namespace}/remote'" in (await releases.event("UninstallSkipped"))["message"]
    assert await message(remote, namespace) == "hello"


async def test_life_by_generic_provider(own_releases, start_controller, kube, remote, namespace):
    releases = own_releases
    start_controller("--feature-gates=ObjectLevelWorkloadIdentity=true")
    await releases.publish()
    await put(kube, SERVICE_ACCOUNT, namespace, "deployer")
    await make_admin(remote, namespace, "deployer")
    await put_provider(kube, namespace, remote, serviceAccountName="deployer")
    await releases.install(kubeConfig=BY_CONFIG_MAP)
    assert await message(remote, namespace) == "hello"

    await put_provider(kube, namespace, remote, serviceAccountName="deployer", audiences="fleet\n")
    await releases.install(kubeConfig=BY_CONFIG_MAP, values={"message": "again"})
    assert await message(remote, namespace) == "again"
    assert await message(kube, namespace) is None
    await releases.delete()
    assert await message(remote, namespace) is None


async def test_connections_are_shared_replaced_and_closed(kube, remote, namespace, monkeypatch):
    first = {"token": await admin_token(remote, namespace, "first")}
    second = {"token": await admin_token(remote, namespace, "second")}
    await put_kubeconfig(kube, namespace, remote, first)
    await put_kubeconfig(kube, "default", remote, first, name=namespace)
    foreign = release("default", {"secretRef": {"name": namespace}})

    async with Clusters(kube, AccessPolicy()) as clusters:

        async def used(obj):
            async with clusters.of(obj) as cluster:
                return cluster

        kept, same = await asyncio.gather(used(release(namespace)), used(release(namespace)))
        assert kept is same
        other = await used(foreign)
        once = await used(release(namespace, persistentClient=False))
        assert other is not kept
        assert [is_closed(each) for each in (kept, other, once)] == [False, False, True]

        async with clusters.of(release(namespace)) as running:
            assert running is kept
            await put_kubeconfig(kube, namespace, remote, second)
            rotated = await used(release(namespace))
            assert (await whoami(rotated)).endswith(":second")
            assert (await whoami(running)).endswith(":first")
        assert is_closed(running)

        monkeypatch.setattr(helm_clusters, "IDLE_SECONDS", 0)
        assert await used(release(namespace)) is rotated
        await eventually(lambda: is_closed(rotated))
        assert await used(release(namespace)) is not rotated
        assert not is_closed(other)
    assert is_closed(other)
    await kube.delete(SECRET, "default", namespace)


async def test_a_plugin_runs_when_allowed(kube, remote, namespace):
    version = "client.authentication.k8s.io/v1"
    status = {"token": await admin_token(remote, namespace, "plugin")}
    answer = json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status})
    plugin = {"apiVersion": version, "command": "echo", "args": [answer]}
    await put_kubeconfig(kube, namespace, remote, {"exec": plugin})
    async with (
        Clusters(kube, AccessPolicy(insecure_kubeconfig_exec=True)) as clusters,
        clusters.of(release(namespace)) as cluster,
    ):
        assert (await whoami(cluster)).endswith(":plugin")


async def test_whose_token_the_generic_provider_sends(kube, remote, namespace, monkeypatch):
    token = credentials.Credentials(f"Bearer {await admin_token(kube, namespace, 'controller')}")
    await put(kube, SERVICE_ACCOUNT, namespace, "tenant")
    obj = release(namespace, BY_CONFIG_MAP)
    lockdown = AccessPolicy(
        default_kubeconfig_service_account="tenant", object_level_workload_identity=True
    )

    async with KubeClient(dataclasses.replace(kube.config, credentials=token)) as in_pod:

        async def identity(client=in_pod, **data):
            await put_provider(kube, namespace, remote, **data)
            async with Clusters(client, AccessPolicy()) as clusters, clusters.of(obj) as cluster:
                return await whoami(cluster)

        assert await identity() == f"system:serviceaccount:{namespace}:controller"
        with pytest.raises(AccessError, match="does not run as a ServiceAccount"):
            await identity(kube)
        with pytest.raises(AccessError, match="ObjectLevelWorkloadIdentity"):
            await identity(serviceAccountName="tenant")
        path = SERVICE_ACCOUNT.path(namespace, "tenant", "token")
        local = (await kube.request("POST", path, body={"spec": {}}))["spec"]["audiences"]
        with pytest.raises(AccessError, match="not sent to another address"):
            await identity(audiences=f"fleet\n{local[0]}")
    await kube.delete(BINDING, "", f"{namespace}-controller")

    await put_provider(kube, namespace, remote)
    async with Clusters(kube, lockdown) as clusters, clusters.of(obj) as cluster:
        assert await whoami(cluster) == f"system:serviceaccount:{namespace}:tenant"
        await kube.delete(SERVICE_ACCOUNT, namespace, "tenant")
        assert await cluster.kube.config.credentials.header()
        # Ten minutes before the token expires, it is renewed. That this fails must not read
        # as "the remote object does not exist".
        clock = SimpleNamespace(monotonic=lambda: time.monotonic() + 3000)
        monkeypatch.setattr(credentials.base, "time", clock)
        with pytest.raises(ConfigError, match="cannot get a token"):
            await cluster.kube.find(CONFIG_MAP, namespace, "web")
