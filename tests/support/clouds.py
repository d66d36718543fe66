"""Stand-ins for AWS, Google Cloud and Azure on loopback. Each points its SDK at itself."""

import base64
import hashlib
import json
import re
import ssl
import time
from datetime import UTC, datetime
from xml.sax.saxutils import escape

import aiohttp
import pytest
import yarl
from aiohttp import web

from helmrunner.cloud import gcp
from helmrunner.kube import tls
from helmrunner.sources.bucket import gcs
from tests.support import http_server
from tests.support.certificates import self_signed

ECR = "123456789012.dkr.ecr.eu-west-1.amazonaws.com"
OWN_ROLE = "arn:aws:iam::123456789012:role/controller"
OWN_TOKEN = "eyJhbGciOiJSUzI1NiJ9.hush-of-the-pod.signed"
GKE = "projects/shop/locations/europe-west1/clusters/prod"
AKS = (
    "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/shop"
    "/providers/Microsoft.ContainerService/managedClusters/prod"
)


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def claims(token):
    return json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))


class StandIn:
    def __init__(self, server):
        server._answer = self._handle
        self.server = server
        self.url = server.url
        self.host = server.url.partition("://")[2]
        self.exchanges = []
        """The form of each request for a token."""
        self.lifetime = 3600
        self.token = ""
        """What is issued in place of numbered tokens."""
        self.fault = None
        """A function of the request and its form, whose response replaces the usual one."""
        self.objects = {}
        self.cluster = ("", "")
        """The address and the CA of the managed cluster."""

    async def _handle(self, request):
        await request.read()
        form = dict(await request.post())
        response = self.fault(request, form) if self.fault else None
        return await self.answer(request, form) if response is None else response

    def issue(self, form):
        self.exchanges.append(form)
        token = self.token or f"hush-{len(self.exchanges)}"
        return {"access_token": token, "expires_in": self.lifetime, "token_type": "Bearer"}

    def page(self, prefix, after):
        """One object at a time, and the marker of the next."""
        names = sorted(name for name in self.objects if name.startswith(prefix) and name > after)
        return names[:1], names[0] if names[1:] else ""

    def etag(self, name):
        return hashlib.md5(self.objects[name]).hexdigest()


class Aws(StandIn):
    """Relays to moto, which lacks only ECR Public."""

    moto = ""

    async def answer(self, request, form):
        if form.get("Action") == "AssumeRoleWithWebIdentity":
            self.exchanges.append(form)
        if "/ecr-public/" in request.headers.get("Authorization", ""):
            data = {"authorizationToken": encoded("AWS:public"), "expiresAt": time.time() + 3600}
            return web.json_response({"authorizationData": data})
        url = yarl.URL(self.moto + request.raw_path, encoded=True)
        headers = {k: v for k, v in request.headers.items() if k != "Host"}
        body = await request.read()
        async with aiohttp.request(request.method, url, headers=headers, data=body) as found:
            body = await found.read()
        # moto's ECR tokens have always expired.
        end = f'"expiresAt": {time.time() + self.lifetime}'.encode()
        return web.Response(status=found.status, body=re.sub(rb'"expiresAt": ?[^,}]+', end, body))

    def client(self, service):
        import botocore.session

        keys = {"aws_access_key_id": "setup", "aws_secret_access_key": "setup"}
        session = botocore.session.Session()
        return session.create_client(service, "us-east-1", endpoint_url=self.moto, **keys)

    @staticmethod
    def refusal(form):
        said = f"Not authorized with {form.get('WebIdentityToken')}"
        error = f"<Error><Code>AccessDenied</Code><Message>{said}</Message></Error>"
        return web.Response(status=403, text=f"<ErrorResponse>{error}</ErrorResponse>")


class Google(StandIn):
    async def answer(self, request, form):
        path = request.path
        if path in ("/token", "/sts"):
            return web.json_response(self.issue(form))
        if path.startswith("/computeMetadata/") or path == "/":
            return self._metadata(path)
        if not request.headers.get("Authorization", "").startswith(("Bearer hush-", "Bearer eyJ")):
            return web.Response(status=401)
        if path.endswith(":generateAccessToken"):
            end = datetime.fromtimestamp(time.time() + self.lifetime, UTC)
            token = f"hush-{path.rpartition('/')[2].partition(':')[0]}"
            return web.json_response({"accessToken": token, "expireTime": f"{end:%FT%TZ}"})
        if path == f"/v1/{GKE}":
            address, ca = self.cluster
            auth = {"clusterCaCertificate": encoded(ca)}
            return web.json_response({"endpoint": address.partition("//")[2], "masterAuth": auth})
        if path == "/storage/v1/b/charts/o":
            names, marker = self.page(request.query["prefix"], request.query.get("pageToken", ""))
            items = [
                {"name": n, "etag": self.etag(n), "size": str(len(self.objects[n]))} for n in names
            ]
            return web.json_response(
                {"items": items} | ({"nextPageToken": marker} if marker else {})
            )
        found = self.objects.get(path.removeprefix("/storage/v1/b/charts/o/"))
        return web.Response(status=404) if found is None else web.Response(body=found)

    def _metadata(self, path):
        name, headers = path.rstrip("/").rpartition("/")[2], {"Metadata-Flavor": "Google"}
        if name in ("token", "default"):
            found = self.issue({"metadata": path}) if name == "token" else {"email": "node"}
            return web.json_response(found, headers=headers)
        facts = {"project-id": "home", "cluster-location": "here", "cluster-name": "hub"}
        return web.Response(text=facts.get(name, ""), headers=headers)


class Azure(StandIn):
    async def answer(self, request, form):
        path, tenant = request.path, request.path.split("/")[1]
        if path.endswith("/openid-configuration"):
            base = f"{self.url}/{tenant}"
            urls = {"authorization_endpoint": f"{base}/authorize", "issuer": f"{base}/v2.0"}
            return web.json_response(urls | {"token_endpoint": f"{base}/oauth2/v2.0/token"})
        if path.endswith("/oauth2/v2.0/token"):
            return web.json_response(self.issue(form | {"tenant": tenant}))
        if path == "/metadata/identity/oauth2/token":
            return web.json_response(self.issue(dict(request.query)))
        if path == "/oauth2/exchange":
            said = {"exp": int(time.time()) + self.lifetime, "for": form["access_token"]}
            parts = (json.dumps(each).encode() for each in ({"alg": "RS256"}, said, "signed"))
            token = b".".join(base64.urlsafe_b64encode(each).rstrip(b"=") for each in parts)
            return web.json_response({"refresh_token": token.decode()})
        if "Authorization" not in request.headers and "sig" not in request.query:
            return web.Response(status=401)
        if path == AKS:
            return web.json_response({"properties": {"aadProfile": {"managed": True}}})
        if path == f"{AKS}/listClusterUserCredential":
            address, ca = self.cluster
            cluster = {"server": address, "certificate-authority-data": encoded(ca)}
            value = encoded(json.dumps({"clusters": [{"cluster": cluster}]}))
            return web.json_response({"kubeconfigs": [{"value": value}]})
        return self._storage(request)

    def _storage(self, request):
        if request.path == "/charts":
            names, marker = self.page(*(request.query.get(k, "") for k in ("prefix", "marker")))
            blobs = "".join(
                f"<Blob><Name>{escape(n)}</Name><Properties><Etag>{self.etag(n)}</Etag>"
                "<BlobType>BlockBlob</BlobType>"
                f"<Content-Length>{len(self.objects[n])}</Content-Length></Properties></Blob>"
                for n in names
            )
            body = f"<Blobs>{blobs}</Blobs><NextMarker>{escape(marker)}</NextMarker>"
            text = f'<EnumerationResults ContainerName="charts">{body}</EnumerationResults>'
            return web.Response(text=text, content_type="application/xml")
        if (found := self.objects.get(request.path.removeprefix("/charts/"))) is None:
            return web.Response(status=404, headers={"x-ms-error-code": "BlobNotFound"})
        headers = {"x-ms-blob-type": "BlockBlob"}
        if not found:
            ranged = "x-ms-range" in request.headers or "Range" in request.headers
            return web.Response(status=416 if ranged else 200, headers=headers)
        headers["Content-Range"] = f"bytes 0-{len(found) - 1}/{len(found)}"
        return web.Response(status=206, body=found, headers=headers)


@pytest.fixture(scope="session")
def moto():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@pytest.fixture
def own_token(tmp_path):
    """The file with the Pod's own token for a provider."""
    (path := tmp_path / "own-token").write_text(OWN_TOKEN)
    return str(path)


@pytest.fixture
async def aws(only_loopback, moto, own_token, monkeypatch):
    """AWS, in a Pod with IRSA."""
    async with http_server.serve() as server:
        stand_in = Aws(server)
        stand_in.moto = moto
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        monkeypatch.setenv("AWS_ROLE_ARN", OWN_ROLE)
        monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", own_token)
        yield stand_in


def server_context(certificate, key):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_key_pair(context, certificate.encode(), key.encode())
    return context


@pytest.fixture
def trusted_tls(tmp_path, monkeypatch):
    """A server's context, whose certificate the SDKs trust."""
    certificate, key = self_signed("cloud")
    (tmp_path / "cloud.pem").write_text(certificate)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cloud.pem"))
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    return server_context(certificate, key)


@pytest.fixture
async def google(only_loopback, trusted_tls, monkeypatch):
    """Google Cloud, in a Pod on GKE, whose metadata service is the stand-in too."""
    from google.auth.compute_engine import _metadata

    async with http_server.serve() as server, http_server.serve(tls=trusted_tls) as secure:
        stand_in = Google(server)
        secure._answer = server._answer
        urls = {"TOKEN_URL": "/token", "STS_URL": "/sts", "IAM_URL": "", "GKE_URL": ""}
        for name, path in urls.items():
            monkeypatch.setattr(gcp, name, (secure if name == "IAM_URL" else server).url + path)
        monkeypatch.setattr(gcs, "URL", server.url)
        monkeypatch.setattr(_metadata, "_GCE_METADATA_HOST", stand_in.host)
        monkeypatch.setattr(_metadata, "_NO_GCE_CHECK", False)
        monkeypatch.setenv("GCE_METADATA_HOST", stand_in.host)
        monkeypatch.setenv("GCE_METADATA_IP", stand_in.host)
        monkeypatch.setenv("HELMRUNNER_CLOUD_METADATA", "true")
        yield stand_in


@pytest.fixture
async def azure(only_loopback, trusted_tls, own_token, tmp_path, monkeypatch):
    """Azure, in a Pod with Workload Identity. Its host is also the registry."""
    async with http_server.serve(tls=trusted_tls) as server:
        stand_in = Azure(server)
        stack = {"containerRegistryDNSSuffix": stand_in.host, "resourceManagerEndpoint": server.url}
        (tmp_path / "azure.json").write_text(json.dumps(stack))
        variables = {
            "AZURE_ENVIRONMENT_FILEPATH": str(tmp_path / "azure.json"),
            "AZURE_AUTHORITY_HOST": server.url,
            "AZURE_POD_IDENTITY_AUTHORITY_HOST": server.url,
            "AZURE_STORAGE_SERVICE_ENDPOINT": server.url,
            "AZURE_FEDERATED_TOKEN_FILE": own_token,
            "AZURE_TENANT_ID": "home",
            "AZURE_CLIENT_ID": "controller",
        }
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        yield stand_in
