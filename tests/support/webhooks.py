"""Admission webhooks on loopback, decided by a function and scoped to one namespace."""

import base64
import contextlib
import inspect
import json
import secrets
import ssl
import tempfile
from dataclasses import dataclass

import pytest
from aiohttp import web

from helmrunner.api import resources
from helmrunner.kube import errors
from tests.support.certificates import self_signed
from tests.support.waiting import eventually

_GROUP = "admissionregistration.k8s.io"
VALIDATING, MUTATING = (
    resources.Resource(_GROUP, "v1", f"{kind.lower()}s", kind, namespaced=False)
    for kind in ("ValidatingWebhookConfiguration", "MutatingWebhookConfiguration")
)
_PROBE = "webhook-probe"


@dataclass(frozen=True)
class Deny:
    message: str
    code: int = 403
    reason: str | None = None
    details: dict | None = None


@dataclass(frozen=True)
class Patch:
    operations: list
    """A JSON patch. Only a mutating webhook may give one."""


class Webhook:
    """`handler` gets each AdmissionRequest as a dict, and may be async or be replaced.

    It returns None to allow, a message or a `Deny` to deny, a `Patch`, or an aiohttp response
    to make the call itself fail.
    """

    def __init__(self, handler):
        self.handler = handler
        self.wanted = lambda request: True
        self.requests = []
        self.client_config = {}
        self.port = 0

    async def _handle(self, http):
        review = await http.json()
        request = review.pop("request")
        if request.get("name") == _PROBE:
            # A probe is meant for one webhook, and must get past the namespace's others.
            ours = request["object"]["data"]["port"] == str(self.port)
            verdict = f"{_PROBE} {self.port}." if ours else None
        elif not self.wanted(request):
            verdict = None
        else:
            self.requests.append(request)
            verdict = self.handler(request)
            if inspect.isawaitable(verdict):
                verdict = await verdict
        if isinstance(verdict, web.StreamResponse):
            return verdict
        return web.json_response({**review, "response": {"uid": request["uid"], **_body(verdict)}})


def _body(verdict):
    match verdict:
        case None:
            return {"allowed": True}
        case str():
            return _body(Deny(verdict))
        case Deny():
            return {"allowed": False, "status": {k: v for k, v in vars(verdict).items() if v}}
        case Patch():
            patch = base64.b64encode(json.dumps(verdict.operations).encode()).decode()
            return {"allowed": True, "patchType": "JSONPatch", "patch": patch}
    raise TypeError(f"not a webhook's verdict: {verdict!r}")


@contextlib.asynccontextmanager
async def serve(handler):
    """A webhook that listens, and that no cluster knows of yet."""
    hook = Webhook(handler)
    certificate, key = self_signed("webhook")
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    with tempfile.NamedTemporaryFile("w") as pem:
        print(certificate, key, sep="", file=pem, flush=True)
        tls.load_cert_chain(pem.name)
    runner = web.ServerRunner(web.Server(hook._handle), shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
        hook.port = runner.addresses[0][1]
        hook.client_config = {
            "url": f"https://127.0.0.1:{hook.port}/",
            "caBundle": base64.b64encode(certificate.encode()).decode(),
        }
        yield hook
    finally:
        await runner.cleanup()


@contextlib.asynccontextmanager
async def configured(kube, namespace, client_config, *, rules, mutating=False, **fields):
    """Stores the configuration for the block. The API server heeds it a moment later."""
    resource = MUTATING if mutating else VALIDATING
    name = f"{namespace}-{secrets.token_hex(3)}"
    webhook = {
        "name": "policy.example.test",
        "clientConfig": client_config,
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "rules": [
            {"apiGroups": ["*"], "apiVersions": ["*"], "scope": "Namespaced", **rule}
            for rule in rules
        ],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        **fields,
    }
    await kube.create(resource, {"metadata": {"name": name}, "webhooks": [webhook]})
    try:
        yield
    finally:
        await kube.delete(resource, "", name)


async def probe(kube, namespace, port):
    """The server's refusal of a dry run that only the webhook on `port` denies, or ""."""
    metadata = {"namespace": namespace, "name": _PROBE}
    obj = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}
    try:
        await kube.apply(resources.CONFIG_MAP, {**obj, "data": {"port": str(port)}}, dry_run=True)
    except errors.ApiError as error:
        return str(error)
    return ""


@contextlib.asynccontextmanager
async def admitting(
    kube, namespace, handler, *, plurals=("configmaps",), operations=("CREATE", "UPDATE"), **options
):
    """A webhook that is in force from the start of the block. `options` go to `configured`."""

    def wanted(request):
        plural = "/".join(
            filter(None, [request["resource"]["resource"], request.get("subResource")])
        )
        return {"*", plural} & set(plurals) and {"*", request["operation"]} & set(operations)

    rules = [
        {"resources": list(plurals), "operations": list(operations)},
        {"resources": ["configmaps"], "operations": ["CREATE"]},  # For the probe.
    ]
    async with serve(handler) as hook:
        hook.wanted = wanted

        async def in_force():
            return f"{_PROBE} {hook.port}." in await probe(kube, namespace, hook.port)

        async with configured(kube, namespace, hook.client_config, rules=rules, **options):
            await eventually(in_force)
            yield hook


@pytest.fixture
async def webhook(kube, namespace):
    """`await webhook(handler, ...)` is `admitting` in `namespace`, until the test ends."""
    async with contextlib.AsyncExitStack() as stack:
        yield lambda handler, **options: stack.enter_async_context(
            admitting(kube, namespace, handler, **options)
        )
