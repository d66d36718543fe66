import asyncio
import json
import sys
import time
from types import SimpleNamespace

import pytest
from aiohttp import web

from helmrunner.api.sources import OCIRepository
from helmrunner.cloud import sdk, tokens
from helmrunner.cloud.errors import CloudError, MissingExtra
from helmrunner.cloud.identities import Identities, Request
from helmrunner.helm.clusters import AccessPolicy
from helmrunner.sources.artifacts import Artifacts
from helmrunner.sources.errors import SourceError
from helmrunner.sources.lookup import StaticLookup
from tests.support import clouds, http_server, sources

GATE = {"object_level_workload_identity": True}


def request(provider, **fields):
    return Request(provider=provider, namespace="shop", **fields)


@pytest.fixture
def own():
    return Identities(own=True)


@pytest.fixture
def provider(request):
    """The stand-in, a request for it, and one of its registries."""
    stand_in = request.getfixturevalue({"gcp": "google"}.get(request.param, request.param))
    host = {"aws": clouds.ECR, "gcp": "eu.gcr.io"}.get(request.param, stand_in.host)
    return stand_in, Request(provider=request.param, namespace="shop"), host


each_provider = pytest.mark.parametrize("provider", ["aws", "azure", "gcp"], indirect=True)


@pytest.mark.parametrize(
    ("flags", "lends", "named", "expected"),
    [
        ({}, True, "", ""),
        ({}, True, "puller", "needs the feature gate"),
        (GATE, True, "puller", "puller"),
        (GATE, True, "../other/puller", "not a valid name"),
        ({"default_service_account": "tenant"}, True, "", "under lockdown.*feature gate"),
        ({"default_service_account": "tenant", **GATE}, True, "", "tenant"),
        ({"default_service_account": "tenant", **GATE}, True, "puller", "puller"),
        ({"default_kubeconfig_service_account": "remote", **GATE}, True, "", "remote"),
        (GATE, False, "", "is not lent here"),
        (GATE, False, "puller", "puller"),
    ],
)
def test_whose_identity_an_object_gets(flags, lends, named, expected):
    identities = AccessPolicy(**flags).identities(None, own=lends)
    asked = request("aws", service_account=named)
    if " " not in expected:
        assert identities.account_of(asked) == expected
        return
    with pytest.raises(CloudError, match=expected) as raised:
        identities.account_of(asked)
    assert not raised.value.retryable


async def test_ecr(aws, own):
    assert await own.registry_login(request("aws"), clouds.ECR) == (
        "AWS",
        "123456789012-auth-token",
    )
    assert "/eu-west-1/ecr/" in aws.server.requests[-1].headers["Authorization"]
    assert await own.registry_login(request("aws"), "public.ecr.aws") == ("AWS", "public")
    assert "/us-east-1/ecr-public/" in aws.server.requests[-1].headers["Authorization"]
    assert {each["RoleArn"] for each in aws.exchanges} == {clouds.OWN_ROLE}


async def test_eks_pod_identity(aws, own, own_token, monkeypatch):
    def agent(received, _):
        keys = {"AccessKeyId": "POD", "SecretAccessKey": "hush", "Token": "hush"}
        is_pod = received.headers.get("Authorization") == clouds.OWN_TOKEN
        return web.json_response(keys | {"Expiration": "2999-01-01T00:00:00Z"}) if is_pod else None

    aws.fault = agent
    monkeypatch.delenv("AWS_WEB_IDENTITY_TOKEN_FILE")
    monkeypatch.delenv("HELMRUNNER_CLOUD_METADATA")
    monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", f"{aws.url}/v1/credentials")
    monkeypatch.setenv("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", own_token)
    await own.registry_login(request("aws"), clouds.ECR)
    assert "Credential=POD/" in aws.server.requests[-1].headers["Authorization"]


async def test_acr(azure, own, monkeypatch):
    user, password = await own.registry_login(request("azure"), azure.host)
    assert (user, clouds.claims(password)["for"]) == (
        "00000000-" + "0000-" * 3 + "0" * 12,
        "hush-1",
    )
    assert azure.exchanges[0]["client_assertion"] == clouds.OWN_TOKEN

    monkeypatch.delenv("AZURE_FEDERATED_TOKEN_FILE")
    monkeypatch.setenv("HELMRUNNER_CLOUD_METADATA", "true")
    await Identities(own=True).registry_login(request("azure"), azure.host)
    assert azure.server.requests[-2].path == "/metadata/identity/oauth2/token"
    assert azure.exchanges[1]["client_id"] == "controller"


async def test_a_sources_proxy_never_sees_the_metadata_service(google, own):
    async with http_server.serve() as proxy:
        found = await own.registry_login(request("gcp", proxy=proxy.url), "eu.gcr.io")
    assert (found, proxy.requests) == (("oauth2accesstoken", "hush-1"), [])


async def test_a_sources_proxy_only_tunnels_and_its_login_is_not_shown(azure, own):
    async with http_server.serve() as proxy:
        address = proxy.url.replace("//", "//user:hush@")
        with pytest.raises(CloudError, match="the proxy failed") as raised:
            await own.registry_login(request("azure", proxy=address), azure.host)
    assert [each.method for each in proxy.requests] == ["CONNECT"]
    assert "hush" not in str(raised.value)
    await own.registry_login(request("azure"), azure.host)


@each_provider
async def test_callers_share_a_login_until_it_is_refused(provider, own):
    stand_in, asked, host = provider
    assert len(set(await asyncio.gather(*(own.registry_login(asked, host) for _ in "abc")))) == 1
    own.forget(request(asked.provider, service_account="another"), host)
    await own.registry_login(asked, host)
    assert len(stand_in.exchanges) == 1
    own.forget(asked, host)
    await own.registry_login(asked, host)
    assert len(stand_in.exchanges) == 2


@each_provider
async def test_another_host_gets_nothing(provider, own):
    stand_in, asked, _ = provider
    async with http_server.serve() as stranger:
        with pytest.raises(CloudError, match="gets no credentials"):
            await own.registry_login(asked, stranger.url.partition("//")[2])
    assert not stand_in.server.requests + stranger.requests


@each_provider
async def test_a_refusal_names_its_cause_and_a_redirect_is_not_followed(provider, own):
    stand_in, asked, host = provider

    def refuse(received, form):
        if asked.provider == "aws":
            return stand_in.refusal({})
        said = f"AccessDenied {form.get('client_assertion', '')} Trace ID: {time.time()}"
        body = {"error": "invalid_client", "error_description": said}
        return web.json_response(body, status=400) if received.path.endswith("/token") else None

    stand_in.fault = refuse
    with pytest.raises(CloudError, match=r"for helmrunner: .*AccessDenied") as raised:
        await own.registry_login(asked, host)
    assert raised.value.retryable
    assert "hush" not in str(raised.value) and "Trace" not in str(raised.value)

    async with http_server.serve() as stranger:
        stand_in.fault = lambda *_: web.Response(status=307, headers={"Location": stranger.url})
        with pytest.raises(CloudError):
            await own.registry_login(asked, host)
    assert not stranger.requests

    stand_in.fault = None
    await own.registry_login(asked, host)


@each_provider
async def test_a_command_asks_no_metadata_service(provider, monkeypatch):
    stand_in, asked, host = provider
    for name in ("AWS_WEB_IDENTITY_TOKEN_FILE", "AZURE_FEDERATED_TOKEN_FILE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.delenv("HELMRUNNER_CLOUD_METADATA")
    monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", stand_in.url)
    monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", stand_in.url)
    monkeypatch.delenv("AWS_EC2_METADATA_DISABLED")
    with pytest.raises(CloudError, match=r"for you: no .* HELMRUNNER_CLOUD_METADATA=true"):
        await Identities.of_user(None).registry_login(asked, host)
    assert not stand_in.server.requests


async def test_a_command_uses_its_users_login_for_a_service_account(google, tmp_path, monkeypatch):
    from google.oauth2 import credentials

    monkeypatch.setattr(credentials, "_GOOGLE_OAUTH2_TOKEN_ENDPOINT", f"{google.url}/token")
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "login"))
    monkeypatch.delenv("HELMRUNNER_CLOUD_METADATA")
    fields = dict.fromkeys(("client_id", "client_secret", "refresh_token"), "mine")
    (tmp_path / "login").write_text(json.dumps({"type": "authorized_user"} | fields))
    asked = request("gcp", service_account="puller")
    await Identities.of_user(None).registry_login(asked, "gcr.io")
    assert [each["refresh_token"] for each in google.exchanges] == ["mine"]


@each_provider
async def test_a_missing_sdk_names_its_extra(provider, own, monkeypatch):
    _, asked, host = provider
    for name in (
        "botocore.session",
        "azure.core.pipeline.transport",
        "google.auth.transport.requests",
    ):
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(MissingExtra, match=rf"pip install '\.\[{asked.provider}\]'"):
        await own.registry_login(asked, host)


async def test_a_provider_that_hangs(google, own, monkeypatch):
    monkeypatch.setattr(sdk, "CALL_SECONDS", 0.05)
    released = asyncio.Event()

    async def hang(_):
        await released.wait()
        return web.Response(status=307, headers={"Location": google.url})

    google.server._answer = hang
    with pytest.raises(CloudError, match="no answer after"):
        await own.registry_login(request("gcp"), "gcr.io")
    released.set()


async def test_a_token_is_renewed_early_and_outlasts_an_outage(google, own, monkeypatch):
    async def token_after(seconds):
        monkeypatch.setattr(tokens, "time", SimpleNamespace(time=lambda: start + seconds))
        return (await own.registry_login(request("gcp"), "gcr.io"))[1]

    start = time.time()
    assert [await token_after(0), await token_after(2800)] == ["hush-1"] * 2
    google.fault = lambda received, _: None if received.path == "/" else web.Response(status=403)
    assert await token_after(3000) == "hush-1"
    asked = len(google.server.requests)
    assert (await token_after(3001), len(google.server.requests)) == ("hush-1", asked)
    with pytest.raises(CloudError, match="403"):
        await token_after(3590)
    google.fault = None
    assert await token_after(3591) == "hush-2"


async def test_an_oci_source_presents_the_login(azure, own, tmp_path):
    presented = []

    def registry(received, _):
        if not received.path.startswith("/v2/"):
            return None
        presented.append(received.headers.get("Authorization"))
        challenge = {"WWW-Authenticate": 'Basic realm="registry"'}
        return web.Response(status=404 if presented[-1] else 401, headers=challenge)

    azure.fault = registry
    spec = {"url": f"oci://{azure.host}/web", "provider": "azure"}
    source = OCIRepository.parse(sources.manifest("OCIRepository", spec, name="web"))
    async with Artifacts(StaticLookup([]), tmp_path / "cache", cloud=own) as artifacts:
        with pytest.raises(SourceError):
            await artifacts.fetch(source)
    login = await own.registry_login(request("azure"), azure.host)
    assert presented[-1] == f"Basic {clouds.encoded(':'.join(login))}"
