import pytest

from helmrunner.api.resources import SERVICE_ACCOUNT
from helmrunner.cloud import identities
from helmrunner.cloud.errors import CloudError
from helmrunner.cloud.identities import Identities, Request
from helmrunner.helm.clusters import AccessPolicy
from tests.support import clouds

ROLE = "eks.amazonaws.com/role-arn"
POOL = "projects/1/locations/global/workloadIdentityPools/fleet/providers/hub"
LOCKDOWN = AccessPolicy(default_service_account="tenant", object_level_workload_identity=True)


@pytest.fixture
def annotate(kube, namespace, monkeypatch):
    monkeypatch.setattr(identities, "ACCOUNT_SECONDS", 0)

    async def apply(annotations, name="tenant"):
        metadata = {"namespace": namespace, "name": name, "annotations": annotations}
        body = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}
        await kube.apply(SERVICE_ACCOUNT, body, manager="test")

    return apply


def whose(token):
    claims = clouds.claims(token)
    return claims["sub"].rpartition(":")[2], *claims["aud"]


async def test_no_two_accounts_share_a_login(aws, annotate, kube, namespace):
    cloud = LOCKDOWN.identities(kube)

    async def log_in(account="", namespace=namespace):
        request = Request(provider="aws", namespace=namespace, service_account=account)
        before = len(aws.exchanges)
        await cloud.registry_login(request, clouds.ECR)
        return [(e["RoleArn"], *whose(e["WebIdentityToken"])) for e in aws.exchanges[before:]]

    with pytest.raises(CloudError, match=f"'{namespace}/tenant' does not exist"):
        await log_in()
    await annotate({})
    with pytest.raises(CloudError, match=f"needs the annotation {ROLE}") as raised:
        await log_in()
    assert raised.value.retryable and not aws.server.requests

    first, second = (f"arn:aws:iam::123456789012:role/{name}" for name in "ab")
    await annotate({ROLE: first})
    await annotate({ROLE: first}, "copy")
    assert await log_in() == [(first, "tenant", "sts.amazonaws.com")]
    assert aws.exchanges[0]["RoleSessionName"].startswith(f"tenant.{namespace}.eu-west-1.")
    assert await log_in() == []
    assert await log_in("copy") == [(first, "copy", "sts.amazonaws.com")]
    with pytest.raises(CloudError, match="'default/tenant' does not exist"):
        await log_in(namespace="default")
    await annotate({ROLE: second})
    assert await log_in() == [(second, "tenant", "sts.amazonaws.com")]
    await kube.delete(SERVICE_ACCOUNT, namespace, "tenant")
    await annotate({ROLE: second})
    aws.fault = lambda _, form: aws.refusal(form)
    with pytest.raises(CloudError, match=r"tenant'.*AccessDenied.*with \*\*\*$"):
        await log_in()


async def test_google(google, annotate, kube, namespace):
    cloud, request = LOCKDOWN.identities(kube), Request(provider="gcp", namespace=namespace)
    await annotate({})
    assert await cloud.registry_login(request, "gcr.io") == ("oauth2accesstoken", "hush-1")
    assert whose(google.exchanges[0]["subject_token"]) == ("tenant", "home.svc.id.goog")
    assert google.exchanges[0]["audience"] == (
        "identitynamespace:home.svc.id.goog:"
        "https://container.googleapis.com/v1/projects/home/locations/here/clusters/hub"
    )

    email, pool = "reader@shop.iam.gserviceaccount.com", f"//iam.googleapis.com/{POOL}"
    federated = {"gcp.auth.fluxcd.io/workload-identity-provider": POOL}
    await annotate(federated | {"iam.gke.io/gcp-service-account": email})
    assert (await cloud.registry_login(request, "gcr.io"))[1] == f"hush-{email}"
    assert whose(google.exchanges[1]["subject_token"]) == ("tenant", pool)

    await annotate(federated | {"iam.gke.io/gcp-service-account": f"../../x#{email}"})
    with pytest.raises(CloudError, match=r"annotation iam\.gke\.io"):
        await cloud.registry_login(request, "gcr.io")


async def test_azure_and_a_user_who_falls_back(azure, annotate, kube, namespace):
    request = Request(provider="azure", namespace=namespace, service_account="tenant")
    await annotate({})
    with pytest.raises(CloudError, match="tenant-id"):
        await LOCKDOWN.identities(kube).registry_login(request, azure.host)
    await Identities.of_user(kube).registry_login(request, azure.host)
    assert azure.exchanges.pop()["client_id"] == "controller"

    prefix = "azure.workload.identity"
    await annotate({f"{prefix}/tenant-id": "theirs", f"{prefix}/client-id": "app"})
    for cloud in LOCKDOWN.identities(kube), Identities.of_user(kube):
        await cloud.registry_login(request, azure.host)
        sent = azure.exchanges.pop()
        assert (sent["tenant"], sent["client_id"]) == ("theirs", "app")
        assert whose(sent["client_assertion"]) == ("tenant", "api://AzureADTokenExchange")
