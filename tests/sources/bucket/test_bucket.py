import hashlib
import shutil
import ssl
from urllib.parse import urlsplit

import aiohttp
import pytest
import yarl
from aiohttp import web

from helmrunner.api.sources import Bucket
from helmrunner.kube import tls
from helmrunner.sources.bucket.s3 import Address
from helmrunner.sources.errors import SourceError
from tests.support import http_server, s3, sources
from tests.support.certificates import self_signed


def source(bucket, *, name="files", **spec):
    return Bucket.parse(sources.manifest("Bucket", bucket.spec(**spec), name=name))


def with_artifact(obj, artifact):
    return obj.replace(status=obj.status.replace(artifact=artifact))


def keys(bucket, **changes):
    return sources.secret(bucket.server.keys | changes, name="keys")


async def files_of(artifacts, obj):
    async with artifacts.extracted(obj) as root:
        return {str(p.relative_to(root)): p.read_text() for p in root.rglob("*") if p.is_file()}


def relay(server, bucket, *, after=lambda request: None):
    """Makes `server` a proxy in front of the bucket. It asks for pages of two objects."""

    async def handle(request):
        origin = f"http://{bucket.server.endpoint}"
        url = yarl.URL(origin + request.raw_path.removeprefix(origin), encoded=True)
        if "list-type" in request.query and "X-Amz-Signature" not in request.query:
            url = url.update_query({"max-keys": "2"})
        async with aiohttp.request(
            "GET", url, headers={"Host": request.headers["Host"]}
        ) as response:
            answer = web.Response(status=response.status, body=await response.read())
        after(request)
        return answer

    server._answer = handle
    return urlsplit(server.url).netloc


async def test_a_private_bucket_gives_fluxs_revision_and_is_restored(bucket, process, tmp_path):
    wanted = {"app/a b+c&ü%41.yaml": "one", "app/x.png": "image", "app/keep.md": "kept"}
    others = {"app/drop.md": "", "app/folder/": "", "other/y": "", ".sourceignore": "*.md"}
    bucket.put(wanted | others)
    obj = source(bucket, prefix="app/", ignore="!keep.md", provider="aws")

    obj = with_artifact(obj, await process(keys(bucket)).fetch(obj))

    index = "".join(
        f"{key} {hashlib.md5(wanted[key].encode()).hexdigest()}\n" for key in sorted(wanted)
    )
    assert obj.status.artifact.revision == http_server.digest(index.encode())
    with pytest.raises(SourceError, match=r"403 Forbidden; it may need spec\.secretRef"):
        await files_of(
            process(), with_artifact(source(bucket, secretRef=None), obj.status.artifact)
        )
    shutil.rmtree(tmp_path / "cache")
    assert await files_of(process(keys(bucket)), obj) == wanted

    shutil.rmtree(tmp_path / "cache")
    bucket.put({"app/x.png": "another"})
    with pytest.raises(SourceError, match="no longer holds the revision"):
        await files_of(process(keys(bucket)), obj)


async def test_a_public_bucket_is_paged_consistent_and_downloaded_once(bucket, process, server):
    files = {f"{n}.yaml": "old" for n in range(5)}
    bucket.put(files)
    bucket.make_public()

    def change_once(request):
        if request.path.endswith("/0.yaml") and files["0.yaml"] == "old":
            files["0.yaml"] = "new"
            bucket.put({"0.yaml": "new"})

    obj = source(bucket, secretRef=None, endpoint=relay(server, bucket, after=change_once))
    obj = with_artifact(obj, await process().fetch(obj))
    assert await files_of(process(), obj) == files
    assert any("continuation-token" in request.query for request in server.requests)

    server.requests.clear()
    assert await process().fetch(obj) == obj.status.artifact
    assert not [request for request in server.requests if request.path.endswith(".yaml")]


@pytest.mark.parametrize(
    "refusal",
    [
        {"headers": {"x-amz-bucket-region": s3.REGION}},
        {"text": f"<Error><Region>{s3.REGION}</Region></Error>"},
    ],
)
async def test_without_the_right_to_ask_the_region_comes_from_a_refusal(
    bucket, process, server, refusal
):
    bucket.put({"a": "1"})
    obj, relayed = source(bucket, endpoint=relay(server, bucket)), server._answer

    async def answer(request):
        if "location" in request.query:
            return web.Response(status=403)
        if s3.REGION not in request.query["X-Amz-Credential"]:
            return web.Response(status=400, **refusal)
        return await relayed(request)

    server._answer, artifacts = answer, process(keys(bucket))
    assert await files_of(artifacts, with_artifact(obj, await artifacts.fetch(obj))) == {"a": "1"}


async def test_certificates_and_proxy(bucket, process, server):
    bucket.put({"a": "1"})
    (authority, server_key), (certificate, key) = self_signed("server"), self_signed("client")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cadata=certificate)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.verify_mode = ssl.CERT_REQUIRED
    tls.load_key_pair(context, authority.encode(), server_key.encode())
    artifacts = process(
        keys(bucket),
        sources.secret({"ca.crt": authority, "tls.crt": certificate, "tls.key": key}, name="tls"),
        sources.secret({"address": server.url, "username": "u", "password": "p"}, name="proxy"),
    )

    async with http_server.serve(tls=context) as front:
        secure = {"endpoint": relay(front, bucket), "insecure": False}
        with pytest.raises(SourceError, match="certificate is not trusted"):
            await artifacts.fetch(source(bucket, **secure))
        first = await artifacts.fetch(source(bucket, certSecretRef={"name": "tls"}, **secure))

    relay(server, bucket)
    second = await artifacts.fetch(source(bucket, proxySecretRef={"name": "proxy"}))
    assert first.digest == second.digest
    assert {each.headers["Proxy-Authorization"] for each in server.requests} == {"Basic dTpw"}


@pytest.mark.parametrize(
    ("spec", "secret", "reason", "cause"),
    [
        ({"region": s3.REGION}, {"secretkey": "hush"}, "AuthenticationFailed", "check the keys"),
        ({}, {"secretkey": "hush"}, "AuthenticationFailed", "check the keys"),
        ({}, {"accesskey": ""}, "AuthenticationFailed", "needs both 'accesskey'"),
        ({"bucketName": "absent"}, {}, "BucketOperationFailed", "the bucket does not exist"),
        ({"region": "elsewhere"}, {}, "BucketOperationFailed", "check spec.region"),
        ({"endpoint": "http://u:hush@127.0.0.1"}, {}, "URLInvalid", "must be a host"),
        ({"provider": "gcp"}, {}, "URLInvalid", "must be storage.googleapis.com"),
        ({"provider": "azure"}, {}, "URLInvalid", "must be a URL"),
        ({"provider": "aws", "secretRef": None}, {}, "AuthenticationFailed", "is not lent"),
        ({"sts": {"provider": "ldap", "endpoint": "http://127.0.0.1"}}, {}, "Unsupported", "sts"),
    ],
)
async def test_failures_name_their_cause(bucket, process, spec, secret, reason, cause):
    with pytest.raises(SourceError, match=cause) as raised:
        await process(keys(bucket, **secret)).fetch(source(bucket, **spec))
    assert raised.value.reason == reason
    assert "hush" not in str(raised.value) and "X-Amz" not in str(raised.value)


@pytest.mark.parametrize(
    ("objects", "cause"),
    [
        ({"../escaped": 1}, "leads outside"),
        ({"a": 1, "a/b": 1}, "'a/b' cannot be stored"),
        ({"big": 2**30}, "limit of 512 MiB"),
        ({"ghost": 1}, "'ghost' is listed, but cannot be found"),
    ],
)
async def test_listings_that_minio_would_not_give(server, process, objects, cause):
    listed = (f"<Contents><Key>{k}</Key><Size>{n}</Size></Contents>" for k, n in objects.items())
    server.files["/b/"] = f"<ListBucketResult>{''.join(listed)}</ListBucketResult>".encode()
    spec = {"endpoint": urlsplit(server.url).netloc, "bucketName": "b", "insecure": True}
    with pytest.raises(SourceError, match=cause):
        await process().fetch(Bucket.parse(sources.manifest("Bucket", spec, name="files")))


@pytest.mark.parametrize(
    ("endpoint", "name", "region", "expected"),
    [
        ("store.example:443", "b", "", "store.example/b/k "),
        ("s3.amazonaws.com", "b", "eu-west-1", "b.s3.eu-west-1.amazonaws.com/k eu-west-1"),
        ("s3.us-west-2.amazonaws.com", "a.b", "", "s3.us-west-2.amazonaws.com/a.b/k us-west-2"),
        ("storage.googleapis.com", "b", "", "b.storage.googleapis.com/k "),
    ],
)
def test_addressing_style(endpoint, name, region, expected):
    address = Address.of(endpoint, name, region=region, insecure=False)
    assert f"{''.join(address.locate('k'))} {address.region}" == expected
