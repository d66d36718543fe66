"""No SDK runs here: `Cloud` stands for `Identities`."""

import ssl

import pytest

from helmrunner.api.sources import HelmChart
from helmrunner.cloud.errors import CloudError
from helmrunner.cloud.identities import Request
from helmrunner.kube import tls
from helmrunner.sources.errors import SourceError
from tests.support import charts, sources
from tests.support.certificates import self_signed
from tests.support.registry import COPY

CERTIFICATE, KEY = self_signed("registry")


class Cloud:
    """Gives each answer until it is forgotten, and the last one for good."""

    def __init__(self, *answers):
        self.answers, self.asked, self.forgotten = list(answers), [], 0

    async def registry_login(self, request, host):
        self.asked.append((request, host))
        if isinstance(self.answers[0], CloudError):
            raise self.answers[0]
        return "cloud", self.answers[0]

    def forget(self, request, host):
        self.forgotten += 1
        self.answers = self.answers[1:] or self.answers


def source(front, **spec):
    return sources.oci_repository(front, **COPY | {"provider": "aws"} | spec)


def account(*secrets):
    metadata = {"namespace": "team", "name": "puller"}
    pulls = [{"name": name} for name in secrets]
    return {"kind": "ServiceAccount", "metadata": metadata, "imagePullSecrets": pulls}


@pytest.fixture
def secure(registry, monkeypatch, tmp_path_factory):
    """Makes a front with a certificate that the system trusts."""
    (path := tmp_path_factory.getbasetemp() / "registry-ca.pem").write_text(CERTIFICATE)
    monkeypatch.setenv("SSL_CERT_FILE", str(path))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_key_pair(context, CERTIFICATE.encode(), KEY.encode())
    registry.put_layer()
    return lambda **settings: registry.front(tls=context, **{"login": "cloud:hush"} | settings)


@pytest.mark.parametrize("bearer", [False, True])
async def test_refused_credentials_are_renewed_once(secure, process, bearer):
    storage = secure(login=None)
    front = secure(tokens=set() if bearer else None, blobs_at=storage)
    cloud = Cloud("revoked", "hush")
    artifacts = process(account(), cloud=cloud)
    await artifacts.fetch(source(front, serviceAccountName="puller"))
    request = Request(provider="aws", namespace="team", service_account="puller")
    assert (set(cloud.asked), cloud.forgotten) == ({(request, front.host)}, 1)
    assert [each.authorization for each in storage.requests] == [None]

    front.login = "cloud:other"
    with pytest.raises(SourceError, match="the aws credentials are wrong, or may not") as raised:
        await artifacts.fetch(source(front))
    assert (raised.value.reason, cloud.forgotten) == ("AuthenticationFailed", 2)
    assert "hush" not in str(raised.value)
    cloud.answers.append("other")
    await artifacts.fetch(source(front))


async def test_a_helm_repository_whose_charts_others_do_not_get(
    secure, registry, process, tmp_path
):
    front, chart = secure(), HelmChart.parse(sources.chart(version="2.0.0"))
    registry.push_chart(charts.package(tmp_path, "app", "2.0.0"))
    own = sources.repository(front.url, type="oci", provider="gcp")
    artifact = await process(own, cloud=Cloud("hush")).fetch(chart)
    rival = process(sources.repository(front.url, type="oci"), cloud=Cloud("hush"))
    with pytest.raises(SourceError, match="no credentials were given"):
        async with rival.open(chart.replace(status=chart.status.replace(artifact=artifact))):
            pass


async def test_a_pull_secret_wins(secure, process):
    front, cloud = secure(login="user:hush"), Cloud("hush")
    artifacts = process(sources.secret(front.docker_config()), account("login"), cloud=cloud)
    await artifacts.fetch(source(front, secretRef={"name": "login"}))
    await artifacts.fetch(source(front, serviceAccountName="puller"))
    with pytest.raises(SourceError, match="no credentials were given"):
        await artifacts.fetch(source(secure(), secretRef={"name": "login"}))
    assert not cloud.asked


@pytest.mark.parametrize(
    ("cloud", "message", "retryable"),
    [
        (None, "the provider aws is not available here", False),
        (Cloud(CloudError("STS is unreachable")), "STS is unreachable", True),
        (Cloud(CloudError("not under lockdown", retryable=False)), "lockdown", False),
    ],
)
async def test_a_cloud_that_gives_nothing(secure, process, cloud, message, retryable):
    with pytest.raises(SourceError, match=message) as raised:
        await process(cloud=cloud).fetch(source(secure(login=None)))
    assert (raised.value.reason, raised.value.retryable) == ("AuthenticationFailed", retryable)


async def test_the_token_goes_nowhere_that_a_tenant_could_read_it(secure, registry, process):
    plain, other = registry.front(login="cloud:hush"), secure(tokens=set())
    front = secure(tokens=set())
    front.base = other.base
    secret = sources.secret({"ca.crt": CERTIFICATE, "address": plain.base})
    both = {name: {"name": "login"} for name in ("certSecretRef", "proxySecretRef")}
    for refused, message in [
        (source(plain, insecure=True), "never go over plain HTTP"),
        (source(front), "is on another host, which gets no cloud credentials"),
        (source(other, **both), "both certSecretRef and proxySecretRef"),
    ]:
        with pytest.raises(SourceError, match=message):
            await process(secret, cloud=Cloud("hush")).fetch(refused)
    assert plain.requests == other.requests == []


@pytest.mark.parametrize("answer", [CloudError("you have no AWS profile"), "revoked"])
async def test_a_laptop_falls_back_on_its_logins(secure, process, laptop, answer):
    front = secure(login="user:hush")
    artifacts = process(cloud=Cloud(answer), user_logins=True)
    with pytest.raises(SourceError, match=r"(no AWS profile|aws credentials).*no login for"):
        await artifacts.fetch(source(front))
    laptop.docker({front.host: front.login})
    await artifacts.fetch(source(front))
