"""A server that tells what a client presented, and kubeconfigs for it."""

import asyncio
import base64
import contextlib
import datetime
import functools
import ipaddress
import json
import ssl
import time
from dataclasses import dataclass

import pytest
import yaml
from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from helmrunner.kube import tls
from helmrunner.kube.client import KubeClient
from helmrunner.kube.config import ClusterConfig
from tests.support import tunnels

REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
V1, V1BETA1 = "client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"
_PEM = serialization.Encoding.PEM


@dataclass(frozen=True, eq=False)
class Issued:
    parsed: x509.Certificate
    private: object

    @property
    def certificate(self):
        return self.parsed.public_bytes(_PEM)

    def key(self, form="PKCS8", password=b""):
        encryption = serialization.BestAvailableEncryption(password) if password else None
        form = getattr(serialization.PrivateFormat, form)
        return self.private.private_bytes(_PEM, form, encryption or serialization.NoEncryption())


def issue(name, issuer=None, *, hosts=(), authority=False, key=None):
    """A certificate with as few extensions as Go accepts."""
    key = key or ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    above, serial = issuer.parsed.subject if issuer else subject, x509.random_serial_number()
    builder = x509.CertificateBuilder(
        above, subject, key.public_key(), serial, now - day, now + day
    )
    if authority:
        builder = builder.add_extension(x509.BasicConstraints(True, None), critical=False)
    if hosts:
        names = [
            x509.IPAddress(ipaddress.ip_address(h)) if h[0].isdigit() else x509.DNSName(h)
            for h in hosts
        ]
        builder = builder.add_extension(x509.SubjectAlternativeName(names), critical=False)
    return Issued(builder.sign(issuer.private if issuer else key, hashes.SHA256()), key)


ROOT = issue("root", authority=True)
MIDDLE = issue("middle", ROOT, authority=True)
SERVER = issue("server", MIDDLE, hosts=["127.0.0.1", tunnels.HOST])
STRANGER = issue("stranger", authority=True)


@functools.cache
def server_context(leaf=SERVER):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_ciphers("DEFAULT:@SECLEVEL=1")
    context.verify_mode = ssl.CERT_OPTIONAL
    context.load_verify_locations(cadata=ROOT.certificate.decode())
    tls.load_key_pair(context, leaf.certificate + MIDDLE.certificate, leaf.key())
    return context


def encoded(content):
    return base64.b64encode(content).decode()


def key_pair(issued, key=None, chain=b""):
    return {
        "client-certificate-data": encoded(issued.certificate + chain),
        "client-key-data": encoded(key or issued.key()),
    }


def jwt(subject, seconds):
    claims = json.dumps({"sub": subject, "exp": int(time.time()) // 600 * 600 + seconds})
    return f"e30.{base64.urlsafe_b64encode(claims.encode()).decode().rstrip('=')}.c2ln"


class Scene:
    """A kubeconfig that starts valid, in `folder`, and the servers that it names."""

    def __init__(self, folder, monkeypatch, stack, kubectl):
        self.folder, self.path = folder, folder / "config"
        self.cluster = {"certificate-authority-data": encoded(ROOT.certificate)}
        self.user = {}
        self.seen, self.tunnels = [], []
        self.refused = set()
        """The Authorization headers and certificate names that get a 401."""
        self.refresh_token, self.client_in_form = "hunter2-0", False
        self.environment = {}
        self._monkeypatch, self._stack, self._kubectl = monkeypatch, stack, kubectl

    async def serve(self, leaf=SERVER):
        runner = web.ServerRunner(web.Server(self._handle, access_log=None), shutdown_timeout=0.1)
        await runner.setup()
        self._stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=leaf and server_context(leaf)).start()
        self.port = runner.addresses[0][1]
        self.url = self.cluster["server"] = f"{'https' if leaf else 'http'}://127.0.0.1:{self.port}"

    async def proxy(self, scheme, *, login=False):
        """Starts a proxy, gives the server a name that only it knows, and returns its address."""
        context = server_context() if scheme == "https" else None
        serving = tunnels.serve(scheme.replace("https", "http"), login=login, tls=context)
        self.tunnels.append(await self._stack.enter_async_context(serving))
        self.cluster["server"] = self.url.replace("127.0.0.1", tunnels.HOST)
        return self.tunnels[-1].address

    def set(self, name, value):
        self.environment[name] = value
        self._monkeypatch.setenv(name, value)

    def file(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return name

    def plugin(self, status=None, *, before="", version=V1, **section):
        """Makes the user a shell script that counts its runs in `$RUN`."""
        answer = {"apiVersion": version, "kind": "ExecCredential", "status": status}
        count = f"echo >> {self.folder}/runs; RUN=$(($(wc -l < {self.folder}/runs)))"
        self.file(
            "bin/login", f"#!/bin/sh\n{count}\n{before}\ncat <<END\n{json.dumps(answer)}\nEND"
        )
        (self.folder / "bin/login").chmod(0o755)
        defaults = {"apiVersion": version, "command": "bin/login", "interactiveMode": "Never"}
        self.user["exec"] = defaults | section

    @property
    def runs(self):
        return len((self.folder / "runs").read_text())

    def oidc(self, **settings):
        config = {"idp-issuer-url": f"{self.url}/idp", "client-id": "cli", "client-secret": "s+t"}
        config["idp-certificate-authority-data"] = encoded(ROOT.certificate)
        config |= {name.replace("_", "-"): value for name, value in settings.items()}
        self.user["auth-provider"] = {"name": "oidc", "config": config}

    def document(self):
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "a",
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
            "clusters": [{"name": "a", "cluster": self.cluster}],
            "users": [{"name": "a", "user": self.user}],
        }

    def write(self):
        self.path.write_text(yaml.safe_dump(self.document()))

    def client(self):
        self.write()
        return KubeClient(ClusterConfig.load())

    async def kubectl(self):
        """Whether kubectl got an answer."""
        process = await asyncio.create_subprocess_exec(
            *(self._kubectl, "auth", "whoami"),
            env=self.environment,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.DEVNULL,
        )
        return await process.wait() == 0

    async def _handle(self, request):
        if request.path.startswith("/idp/"):
            return await self._identity_provider(request)
        await request.read()
        headers = ((name.lower(), value) for name, value in request.headers.items())
        seen = {}
        for name, value in headers:
            if name.startswith(("authorization", "impersonate-")):
                seen[name] = f"{seen[name]}|{value}" if name in seen else value
        if request.secure:
            assert "Proxy-Authorization" not in request.headers
        if peer := request.get_extra_info("peercert"):
            seen["certificate"] = peer["subject"][0][0][1]
        if prefix := request.path.partition("/apis/")[0]:
            seen["prefix"] = prefix
        self.seen.append(seen)
        if self.refused & set(seen.values()):
            return web.json_response({"message": "Unauthorized"}, status=401)
        review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
        return web.json_response(review | {"status": {"userInfo": {"username": "someone"}}})

    async def _identity_provider(self, request):
        """Like Dex, it takes each refresh token once."""
        if request.path == "/idp/.well-known/openid-configuration":
            return web.json_response({"token_endpoint": f"{self.url}/idp/token"})
        form = await request.post()
        known = request.headers.get("Authorization") == f"Basic {encoded(b'cli:s%2Bt')}"
        if self.client_in_form:
            known = (form.get("client_id"), form.get("client_secret")) == ("cli", "s+t")
        if not known or form["refresh_token"] != self.refresh_token:
            refusal = {"error": "invalid_grant", "error_description": form["refresh_token"]}
            return web.json_response(refusal, status=400)
        self.refresh_token += "+"
        tokens = {"id_token": FRESH, "refresh_token": self.refresh_token, "access_token": "unused"}
        return web.json_response(tokens)


FRESH, EXPIRED = jwt("fresh", 86400), jwt("old", -600)


async def ask(kube):
    await kube.request("POST", REVIEWS, body={})


@pytest.fixture(name="scene")
async def scene_fixture(tmp_path, monkeypatch, tools, only_loopback):
    async with contextlib.AsyncExitStack() as stack:
        scene = Scene(tmp_path, monkeypatch, stack, tools / "kubectl")
        scene.set("HOME", str(tmp_path))
        scene.set("PATH", "/usr/bin:/bin")
        scene.set("KUBECONFIG", str(scene.path))
        await scene.serve()
        yield scene
