"""`kubeConfig.configMapRef`. The stand-ins name the sandbox as their managed cluster."""

import base64
import contextlib

import pytest
import yarl
from aiohttp import web

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import CONFIG_MAP, SERVICE_ACCOUNT
from helmrunner.cloud.errors import CloudError
from helmrunner.cloud.identities import Identities, Request
from helmrunner.helm.clusters import AccessError, AccessPolicy, Clusters
from helmrunner.kube.errors import ConfigError
from tests.support import charts, clouds, http_server
from tests.support.certificates import self_signed
from tests.support.server import rule

GKE = {"provider": "gcp", "cluster": clouds.GKE}
AKS = {"provider": "azure", "cluster": clouds.AKS}


@pytest.fixture
async def connect(kube, namespace):
    """Opens the cluster that a ConfigMap with this data describes."""
    metadata = {"name": "remote", "namespace": namespace}
    spec = {"interval": "1h", "kubeConfig": {"configMapRef": {"name": "remote"}}}
    release = HelmRelease.parse({"metadata": metadata, "spec": spec})
    async with contextlib.AsyncExitStack() as stack:
        made = {}

        async def open_(data, **flags):
            body = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}
            await kube.apply(CONFIG_MAP, body, manager="test")
            if (policy := AccessPolicy(**flags)) not in made:
                clusters = Clusters(kube, policy, policy.identities(kube))
                made[policy] = await stack.enter_async_context(clusters)
            return await stack.enter_async_context(made[policy].of(release))

        yield open_


async def whoami(cluster):
    path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
    found = await cluster.kube.request("POST", path, body={})
    return found["status"]["userInfo"]["username"].rpartition(":")[2]


async def test_eks(aws):
    created = aws.client("eks").create_cluster(
        name="prod", roleArn=clouds.OWN_ROLE, resourcesVpcConfig={}
    )["cluster"]
    cloud, arn = Identities(own=True), created["arn"]
    principal = await cloud.principal(Request(provider="aws", namespace="shop"))
    login = await cloud.cluster_login(principal, arn, "")
    assert yarl.URL(login.endpoint.server).host == yarl.URL(created["endpoint"]).host

    prefix, _, encoded = login.token.partition(".")
    query = yarl.URL(base64.urlsafe_b64decode(encoded + "==").decode()).query
    assert (prefix, query["Action"]) == ("k8s-aws-v1", "GetCallerIdentity")
    assert query["X-Amz-SignedHeaders"] == "host;x-k8s-aws-id"
    assert "X-Amz-Security-Token" in query

    for cluster, address, cause in [
        (arn, aws.host, "not one of the cluster's"),
        (arn.replace("123456789012", "210987654321"), "", "this identity's account has"),
        (arn.replace("us-east-1", "a.example/"), "", "must be arn:aws:eks"),
    ]:
        with pytest.raises(CloudError, match=cause):
            await cloud.cluster_login(principal, cluster, address)


async def test_a_token_is_renewed_during_a_helm_action(
    google, connect, bench, kube, users, monkeypatch
):
    """Each token expires at once. Only those issued from Helm's first write on may write."""
    google.cluster, google.lifetime = (kube.config.server, kube.config.ca.decode()), 0
    google.token = await users.token(name="nobody")
    bench.cluster = await connect(GKE)
    assert await whoami(bench.cluster) == "nobody"
    writer = await users.token(rules=[rule("*", "*", group="*")])
    stream = bench.cluster.kube.stream

    def rotating(method, target, **options):
        if method != "GET":
            google.token = writer
        return stream(method, target, **options)

    google.token = await users.token(rules=[rule("get list watch", "*", group="*")])
    monkeypatch.setattr(bench.cluster.kube, "stream", rotating)
    await bench.install(bench.chart({"a.yaml": charts.CONFIG_MAP}))
    assert bench.history() == ["deployed"]


async def test_aks_after_a_refused_token_and_a_move(azure, connect, kube, users):
    certificate, key = self_signed("old")
    async with http_server.serve(tls=clouds.server_context(certificate, key)) as old:

        async def refuse(_):
            azure.cluster = kube.config.server, kube.config.ca.decode()
            azure.token = await users.token(name="deployer")
            return web.Response(status=401)

        old._answer, azure.cluster = refuse, (old.url, certificate)
        with pytest.raises(ConfigError, match="has moved"):
            await whoami(await connect(AKS))
    assert [each.headers["Authorization"] for each in old.requests] == ["Bearer hush-2"]
    assert azure.exchanges[1]["scope"] == "6dae42f8-4368-4678-94ff-3960e28e3630/.default"
    assert await whoami(await connect(AKS)) == "deployer"

    given = {"address": kube.config.server, "ca.crt": kube.config.ca.decode().replace("\n", "\r\n")}
    assert await whoami(await connect(AKS | given)) == "deployer"


async def test_an_accounts_identity_with_its_audiences(google, connect, kube, namespace):
    google.cluster = kube.config.server, kube.config.ca.decode()
    await kube.create(SERVICE_ACCOUNT, {"metadata": {"name": "tenant", "namespace": namespace}})
    flags = {"default_kubeconfig_service_account": "tenant", "object_level_workload_identity": True}
    await connect(GKE | {"audiences": "one\r\ntwo\n"}, **flags)
    [claims] = [clouds.claims(each["subject_token"]) for each in google.exchanges]
    assert (claims["sub"].endswith(":tenant"), claims["aud"]) == (True, ["one", "two"])


async def test_no_token_goes_where_only_the_config_map_says(google, azure, connect, kube):
    google.cluster = azure.cluster = kube.config.server, kube.config.ca.decode()
    certificate, key = self_signed("tenant")
    async with http_server.serve(tls=clouds.server_context(certificate, key)) as stranger:
        theirs = {"address": stranger.url, "ca.crt": certificate}
        generic = theirs | {"provider": "generic"}
        for data, flags, cause in [
            (GKE | theirs, {}, "not one of the cluster's"),
            (AKS | theirs, {}, "not one of the cluster's"),
            (theirs | {"provider": "gcp"}, {}, "'cluster' must be projects/"),
            (AKS | {"cluster": f"@{stranger.url}{clouds.AKS}"}, {}, "must be /subscriptions/"),
            (GKE | {"ca.crt": certificate}, {}, "not the cluster's CA"),
            (GKE | {"address": kube.config.server.replace("https", "http")}, {}, "not an https"),
            (GKE, {"default_service_account": "tenant"}, "under lockdown"),
            (GKE | {"serviceAccountName": "tenant"}, {}, "ObjectLevelWorkloadIdentity"),
            (generic | {"audiences": "a\nsts.amazonaws.com"}, {}, "can exchange it"),
            (generic | {"audiences": "api://AzureADTokenExchange"}, {}, "can exchange it"),
            (generic | {"audiences": "home.svc.id.goog"}, {}, "can exchange it"),
            (generic | {"audiences": "//iam.googleapis.com/projects/1"}, {}, "can exchange it"),
        ]:
            with pytest.raises(AccessError, match=cause) as raised:
                await connect(data, **flags)
            assert "hush" not in str(raised.value)
    assert not stranger.requests
