import json
import shutil

import pytest
from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from helmrunner.api.sources import Bucket
from helmrunner.cloud.identities import Identities
from helmrunner.release.projects.sources import ChartOrigin
from helmrunner.sources.errors import SourceError
from tests.support import clouds, http_server, sources
from tests.support.certificates import self_signed

FILES = {"app/a b+ü%41&.yaml": b"one", "app/empty": b"", "app/z/deep.yaml": b"two"}
OTHERS = {".sourceignore": b"*.md", "app/drop.md": b"x", "other/y": b"x"}
GCS = {"provider": "gcp", "endpoint": "storage.googleapis.com"}
KEYS = {"secretRef": {"name": "keys"}}
PRINCIPAL = {"tenantId": "theirs", "clientId": "app", "clientSecret": "hush-secret\r\n"}


def source(**spec):
    spec = {"bucketName": "charts", "prefix": "app/"} | spec
    return Bucket.parse(sources.manifest("Bucket", spec, name="files"))


def keys(data):
    return sources.secret(data, name="keys")


def own():
    return Identities(own=True)


def lockdown():
    return Identities(own=True, default_service_account="tenant")


async def fetched(artifacts, obj):
    return obj.replace(status=obj.status.replace(artifact=await artifacts.fetch(obj)))


async def files_of(artifacts, obj):
    async with artifacts.extracted(obj) as root:
        return {str(p.relative_to(root)): p.read_bytes() for p in root.rglob("*") if p.is_file()}


@pytest.fixture(scope="module")
def pem():
    """An RSA key and its certificate."""
    key, model = rsa.generate_private_key(65537, 2048), self_signed("app")[0]
    like = x509.load_pem_x509_certificate(model.encode())
    period = like.not_valid_before_utc, like.not_valid_after_utc
    builder = x509.CertificateBuilder(like.subject, like.subject, key.public_key(), 1, *period)
    form = serialization.Encoding.PEM
    private = key.private_bytes(
        form, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return private.decode(), builder.sign(key, hashes.SHA256()).public_bytes(form).decode()


@pytest.fixture
def s3(aws):
    client = aws.client("s3")
    client.create_bucket(Bucket="charts")
    for key, content in (FILES | OTHERS).items():
        client.put_object(Bucket="charts", Key=key, Body=content)
    return aws, {"provider": "aws", "endpoint": aws.host, "insecure": True}


@pytest.fixture
def gcs(google):
    google.objects = FILES | OTHERS
    return google, GCS


@pytest.fixture
def blob(azure):
    azure.objects = FILES | OTHERS
    return azure, {"provider": "azure", "endpoint": azure.url}


@pytest.fixture(params=["s3", "gcs", "blob"])
def service(request):
    return request.getfixturevalue(request.param)


async def test_our_identity_reads_a_bucket_for_nobody_else(service, process, tmp_path):
    stand_in, spec = service
    artifacts = process(cloud=own())
    obj = await fetched(artifacts, source(**spec))
    assert await files_of(artifacts, obj) == FILES
    assert len(stand_in.exchanges) == 1
    last = stand_in.server.requests[-1]
    assert "X-Amz-Security-Token" in last.query or last.headers["Authorization"] == "Bearer hush-1"

    # The file is in the cache, so each of these would open it if it were let.
    stand_in.fault = lambda *_: web.Response(status=403)
    elsewhere = obj.replace(metadata=obj.metadata.replace(namespace="other"))
    anonymous = obj.replace(spec=obj.spec.replace(provider="generic", endpoint=stand_in.host))
    for cloud, other in (lockdown(), obj), (None, obj), (own(), elsewhere), (None, anonymous):
        with pytest.raises(SourceError):
            await files_of(process(cloud=cloud), other)

    with pytest.raises(SourceError, match="403") as raised:
        await artifacts.fetch(obj)
    assert raised.value.reason == "AuthenticationFailed" and "hush" not in str(raised.value)
    stand_in.fault = None
    shutil.rmtree(tmp_path / "cache")
    assert await files_of(artifacts, obj) == FILES
    assert len(stand_in.exchanges) == 2

    with pytest.raises(SourceError, match="the bucket does not exist"):
        await artifacts.fetch(source(**spec, bucketName="absent"))


async def test_a_redirect_carries_no_credentials(service, process, other):
    stand_in, spec = service
    redirect = {"Location": f"{other.url}/moved"}
    stand_in.fault = lambda request, _: (
        web.Response(status=307, headers=redirect) if "charts" in request.path else None
    )
    with pytest.raises(SourceError):
        await process(cloud=own()).fetch(source(**spec))
    assert stand_in.exchanges
    assert not [each for each in other.requests if each.query or "Authorization" in each.headers]


async def test_no_identity_goes_where_a_tenant_could_read_it(aws, azure, process, other):
    host, ca = other.url.partition("//")[2], {"ca.crt": self_signed("tenant")[0]}
    secret, proxied = keys(ca | {"address": other.url}), {"proxySecretRef": {"name": "keys"}}
    on_aws = {"provider": "aws", "endpoint": aws.host, "insecure": True}
    for spec, cause in [
        (on_aws | {"endpoint": host}, "not an https endpoint of Amazon S3"),
        (on_aws | {"endpoint": host, "insecure": False}, "not an https endpoint of Amazon S3"),
        (on_aws | {"region": "a.execute-api.us-east-1"}, "not an AWS region"),
        (on_aws | {"sts": {"provider": "aws", "endpoint": other.url}}, "endpoint of AWS STS"),
        (on_aws | proxied, "proxy could read"),
        (on_aws | proxied | {"insecure": False, "certSecretRef": {"name": "keys"}}, "could read"),
        (GCS | {"endpoint": host}, "must be storage.googleapis.com"),
        (GCS | {"bucketName": "../../v1"}, "not the name of a bucket"),
        ({"provider": "azure", "endpoint": f"https://{host}"}, "Azure Blob Storage"),
        ({"provider": "azure", "endpoint": f"https://u:hush@{host}"}, "without a login"),
    ]:
        with pytest.raises(SourceError, match=cause) as raised:
            await process(secret, cloud=own()).fetch(source(**spec))
        assert not raised.value.retryable
    assert not aws.server.requests + azure.server.requests + other.requests


async def test_a_bucket_may_name_its_sts(s3, process, other, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL_STS", other.url)
    monkeypatch.setattr("helmrunner.cloud.hosts.check_sts", lambda url: None)  # A second one.
    aws, spec = s3
    await process(cloud=own()).fetch(source(**spec, sts={"provider": "aws", "endpoint": aws.url}))
    assert aws.exchanges and not other.requests


async def test_a_google_key(gcs, process, pem):
    google, _ = gcs
    key = {"type": "service_account", "client_email": "reader@shop.example", "private_key": pem[0]}
    saved = "\ufeff" + json.dumps(key, indent=1).replace("\n", "\r\n")
    artifacts = process(keys({"serviceaccount": saved}), cloud=lockdown())
    obj = await fetched(artifacts, source(**GCS, **KEYS))
    assert await files_of(artifacts, obj) == FILES
    assert clouds.claims(google.exchanges[0]["assertion"])["iss"] == "reader@shop.example"
    index = "".join(f"{name} {google.etag(name)}\n" for name in sorted(FILES))
    assert obj.status.artifact.revision == http_server.digest(index.encode())


async def test_google_keys_that_are_refused(gcs, process, pem, other, tmp_path):
    key = {"type": "service_account", "client_email": "reader@shop.example", "private_key": pem[0]}
    external = {"type": "external_account", "token_url": other.url, "audience": "a"}
    program = {"executable": {"command": f"touch {tmp_path}/ran"}}
    for content, cause in [
        (external | {"credential_source": program}, "the type"),
        (external | {"credential_source": {"file": __file__}}, "the type"),
        (external | {"credential_source": {"url": other.url}}, "the type"),
        ({"type": "impersonated_service_account", "source_credentials": key}, "the type"),
        (key | {"token_uri": other.url}, "token_uri .* is not Google's"),
        (key | {"private_key": "hush"}, "not a PEM key"),
        ({"type": "service_account"}, "lacks client_email and private_key"),
        ("hush", "not the JSON of a key"),
    ]:
        secret = keys({"serviceaccount": json.dumps(content)})
        with pytest.raises(SourceError, match=cause) as raised:
            await process(secret, cloud=own()).fetch(source(**GCS, **KEYS))
        assert "hush" not in str(raised.value)
    with pytest.raises(SourceError, match="has no 'serviceaccount'"):
        await process(keys({"serviceaccount": ""}), cloud=own()).fetch(source(**GCS, **KEYS))
    assert not gcs[0].server.requests + other.requests and not (tmp_path / "ran").exists()


@pytest.mark.parametrize("form", ["secret", "certificate", "key", "signature", "node"])
async def test_azures_secrets(blob, process, pem, form, monkeypatch):
    azure, spec = blob
    monkeypatch.setenv("HELMRUNNER_CLOUD_METADATA", "true")
    monkeypatch.delenv("AZURE_FEDERATED_TOKEN_FILE")
    certified = {"tenantId": "theirs", "clientId": "app", "clientCertificate": "".join(pem)}
    data, expected = {
        "secret": (PRINCIPAL | {"authorityHost": azure.url}, "'client_secret': 'hush-secret'"),
        "certificate": (certified, "'client_assertion': 'eyJ"),
        "key": ({"accountKey": clouds.encoded("hush") + "\n"}, "SharedKey 127:"),
        "signature": ({"sasKey": "?sv=2024-11-04&sig=a%2Bb%3D\n"}, "'sig': 'a+b='"),
        "node": ({"clientId": "of-the-node"}, "'client_id': 'of-the-node'"),
    }[form]
    artifacts = process(keys(data), cloud=own() if form == "node" else lockdown())
    assert await files_of(artifacts, await fetched(artifacts, source(**spec, **KEYS))) == FILES
    last = azure.server.requests[-1]
    assert expected in str([azure.exchanges, dict(last.query), last.headers.get("Authorization")])


async def test_azures_secrets_that_are_refused(blob, process, other):
    azure, spec = blob
    for data, changes, cause in [
        ({"clientId": "of-the-node"}, {}, "not lent under lockdown"),
        (PRINCIPAL | {"clientSecret": ""}, {}, "not lent under lockdown"),
        (PRINCIPAL | {"authorityHost": other.url.replace("http", "https")}, {}, "Entra ID"),
        (PRINCIPAL | {"tenantId": "../x"}, {}, "not the id of a tenant"),
        (PRINCIPAL, {"endpoint": other.url}, "Azure Blob Storage"),
        (PRINCIPAL | {"clientSecret": "", "clientCertificate": "hush"}, {}, "not a certificate"),
        ({"authorityHost": azure.url}, {}, "needs 'clientId', 'accountKey' or 'sasKey'"),
        ({"accountKey": "hush!x"}, {}, "no base64"),
    ]:
        with pytest.raises(SourceError, match=cause) as raised:
            await process(keys(data), cloud=lockdown()).fetch(source(**spec | changes, **KEYS))
        assert "hush" not in str(raised.value)
        assert raised.value.retryable != bool(changes), "a mended Secret starts no reconcile"
    assert not azure.server.requests + other.requests


async def test_an_endless_answer_of_blob_storage_is_cut_off(process, server, monkeypatch):
    monkeypatch.setattr("helmrunner.cloud.session._MAX_BYTES", 2**20)
    server.files["/charts"] = b" " * 2**21
    obj = source(provider="azure", endpoint=server.url, **KEYS)
    with pytest.raises(SourceError, match="larger than 1 MiB"):
        await process(keys({"sasKey": "sig=hush"})).fetch(obj)


def test_a_project_sees_an_azure_buckets_url():
    obj = source(provider="azure", endpoint="https://shop.blob.example/?sig=hush")
    assert ChartOrigin.of(obj).urls == ("https://shop.blob.example/charts",)
