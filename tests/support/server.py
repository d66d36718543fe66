"""The real `helmrunner serve`, as a process of its own, and users to call it as."""

import asyncio
import contextlib
import json
import re
import secrets
import subprocess
import sys
import time
from dataclasses import dataclass

import aiohttp
import pytest
import yaml

from helmrunner.api.resources import HELM_RELEASE, SERVICE_ACCOUNT, Resource
from tests.support.controller import probe
from tests.support.ports import free_port
from tests.support.programs import Program
from tests.support.waiting import eventually

RBAC = "rbac.authorization.k8s.io"
ROLE = Resource(RBAC, "v1", "roles", "Role")
ROLE_BINDING = Resource(RBAC, "v1", "rolebindings", "RoleBinding")
CLUSTER_ROLE = Resource(RBAC, "v1", "clusterroles", "ClusterRole", namespaced=False)
CLUSTER_BINDING = Resource(
    RBAC, "v1", "clusterrolebindings", "ClusterRoleBinding", namespaced=False
)


class Server:
    def __init__(self, *flags, directory, kubeconfig):
        self.address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self.address}"
        stem = time.time_ns()
        self._output, self._log = directory / f"{stem}.out", directory / f"{stem}.log"
        command = [
            *(sys.executable, "-m", "helmrunner", "serve"),
            f"--kubeconfig={kubeconfig}",
            f"--listen={self.address}",
            f"--cache-dir={directory / 'cache'}",
            "--recheck-interval=500ms",
            "--max-failed-sign-ins=1000",
            "--log-encoding=console",
            "--log-level=debug",
            *flags,
        ]
        with self._output.open("wb") as output, self._log.open("wb") as log:
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=log
            )

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    @property
    def output(self):
        return self._output.read_text()

    def link(self):
        """The sign-in link that has not been used yet."""
        return re.findall(r"http\S+#token=\S+", self.output)[-1]

    def wait_until_ready(self, timeout=60):
        deadline = time.monotonic() + timeout
        while probe(self.address, "/readyz") != (200, "ok"):
            if self.process.poll() is not None or time.monotonic() > deadline:
                pytest.fail(f"the server did not become ready:\n{self.log}", pytrace=False)
            time.sleep(0.05)

    @contextlib.contextmanager
    def running(self):
        try:
            self.wait_until_ready()
            yield self
        finally:
            self.stop()

    def stop(self):
        """Sends SIGTERM, and returns the exit code."""
        self.process.terminate()
        try:
            return self.process.wait(30)
        finally:
            self.process.kill()

    def api(self, token=None):
        return Api(self.url, token)


@dataclass
class Answer:
    status: int
    headers: dict
    text: str

    @property
    def json(self):
        return json.loads(self.text)

    def expect(self, status, saying=""):
        """The JSON body of an answer with this status."""
        assert (self.status, saying in self.text) == (status, True), (self.status, self.text)
        return self.json


class Api:
    """Paths are below /api/v1. Other keywords are aiohttp's."""

    def __init__(self, url, token=None, *, headers=None):
        self._url = f"{url}/api/v1"
        self._headers = {"Authorization": f"Bearer {token}"} if token else headers or {}

    def _request(self, method, path, headers=None, **options):
        headers = self._headers | (headers or {})
        return aiohttp.request(method, self._url + path, headers=headers, **options)

    async def call(self, method, path, **options):
        """Does not wait for the body of a stream."""
        async with self._request(method, path, **options) as response:
            endless = response.content_type == "text/event-stream"
            return Answer(
                response.status, response.headers, "" if endless else await response.text()
            )

    async def get(self, path, **params):
        return (await self.call("GET", path, params=params)).expect(200)

    @contextlib.asynccontextmanager
    async def stream(self, path, **params):
        async with self._request("GET", path, params=params, read_bufsize=2**22) as response:
            assert response.status == 200, await response.text()
            yield Stream(response.content)


class Stream:
    def __init__(self, content):
        self._content = content
        self.seen = []
        """Every event so far, as (name, data)."""

    async def until(self, name, check=lambda data: True):
        """The data of the next such event."""
        async with asyncio.timeout(60):
            while frame := (await self._content.readuntil(b"\n\n")).decode():
                found, data = re.fullmatch(r"event: (\w+)\ndata: (.*)\n\n", frame).groups()
                self.seen.append((found, data := json.loads(data)))
                if found == name and check(data):
                    return data
        raise AssertionError(f"the stream ended without {name}: {self.seen}")


class Users:
    """ServiceAccounts in `namespace`, whose roles apply there."""

    def __init__(self, kube, namespace, roles):
        self.kube = kube
        self.namespace = namespace
        self._roles = roles

    async def token(self, role=None, *, name=None, rules=None, namespace=None):
        """Of a user with a shipped role (viewer, operator or admin), with `rules`, or with none.

        The user is named after the role by default. `namespace` is where the rights apply.
        """
        name = name or role or f"user-{secrets.token_hex(3)}"
        metadata = {"namespace": self.namespace, "name": name}
        await self.kube.apply(SERVICE_ACCOUNT, _object(SERVICE_ACCOUNT, metadata))
        if role or rules:
            await self.grant(name, rules or self._roles[role], namespace=namespace)
        path = SERVICE_ACCOUNT.path(self.namespace, name, "token")
        return (await self.kube.request("POST", path, body={"spec": {}}))["status"]["token"]

    async def group(self, role, *, rules=None, namespace=None):
        """The claim of a provider's group that has a shipped role, or `rules`."""
        claim, rules = f"{self.namespace}-{role}s", rules or self._roles[role]
        await self.grant(f"{role}s", rules, namespace=namespace, group=f"oidc:{claim}")
        return claim

    def full_name(self, name):
        return f"system:serviceaccount:{self.namespace}:{name}"

    async def grant(self, name, rules, *, namespace=None, group=None):
        """Returns once it is in force. An empty `namespace` means the whole cluster.

        With `group`, that group gets the rights instead, and `name` only names the role.
        """
        metadata = self._place(name, namespace)
        role, binding = _kinds(metadata)
        await self.kube.apply(role, _object(role, metadata, rules=rules))
        reference = {"apiGroup": RBAC, "kind": role.kind, "name": metadata["name"]}
        account = {"kind": "ServiceAccount", "namespace": self.namespace, "name": name}
        subject = {"apiGroup": RBAC, "kind": "Group", "name": group} if group else account
        bound = _object(binding, metadata, roleRef=reference, subjects=[subject])
        await self.kube.apply(binding, bound)
        await eventually(lambda: self._may(name, rules[-1], metadata["namespace"], group))

    async def revoke(self, name, *, namespace=None):
        metadata = self._place(name, namespace)
        await self.kube.delete(_kinds(metadata)[1], metadata["namespace"], metadata["name"])

    def _place(self, name, namespace):
        where = self.namespace if namespace is None else namespace
        return {"namespace": where, "name": f"{self.namespace}-{name}"}

    async def _may(self, name, rule, namespace, group=None):
        resource, _, subresource = rule["resources"][0].partition("/")
        attributes = {
            "group": rule["apiGroups"][0],
            "resource": resource,
            "subresource": subresource,
            "verb": rule["verbs"][0],
            "namespace": namespace,
            "name": rule.get("resourceNames", [""])[0],
        }
        who = {"groups": [group]} if group else {"user": self.full_name(name)}
        review = {"spec": who | {"resourceAttributes": attributes}}
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        return (await self.kube.request("POST", path, body=review))["status"]["allowed"]


def manifest(namespace, chart="demo", source="charts", **spec):
    """The body that creates the HelmRelease `web`."""
    reference = {"kind": "HelmRepository", "name": source}
    return {
        "metadata": {"namespace": namespace, "name": "web"},
        "spec": {"interval": "1h", "chart": {"spec": {"chart": chart, "sourceRef": reference}}}
        | spec,
    }


def rule(verbs, *resources, group=HELM_RELEASE.group, **more):
    return {"apiGroups": [group], "resources": resources, "verbs": verbs.split(), **more}


def _kinds(metadata):
    return (ROLE, ROLE_BINDING) if metadata["namespace"] else (CLUSTER_ROLE, CLUSTER_BINDING)


def _object(resource, metadata, **fields):
    return {
        "apiVersion": resource.api_version,
        "kind": resource.kind,
        "metadata": metadata,
    } | fields


@pytest.fixture(scope="session")
def shipped_roles(tools, pytestconfig):
    """The rules of the chart's ClusterRoles, by the last word of their names. Locked down."""
    values = "image.repository=example.invalid/x,server.enabled=true,lockdown.enabled=true"
    values += ",sources=builtin"
    chart = pytestconfig.rootpath / "charts" / "helmrunner"
    text = Program([str(tools / "helm")])("template", "helmrunner", chart, f"--set={values}")
    return {
        obj["metadata"]["name"].rpartition("-")[2]: obj.get("rules")
        for obj in yaml.safe_load_all(text)
        if obj and obj["kind"] == "ClusterRole"
    }


@pytest.fixture(scope="session")
def server(cluster, tools, tmp_path_factory):
    """The server that all tests share. It runs as the cluster's administrator."""
    shared = Server(directory=tmp_path_factory.mktemp("server"), kubeconfig=cluster.kubeconfig)
    with shared.running():
        yield shared


@pytest.fixture
def users(kube, namespace, shipped_roles):
    return Users(kube, namespace, shipped_roles)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    for name, used in getattr(item, "funcargs", {}).items():
        if report.failed and report.when == "call" and isinstance(used, Server):
            report.sections.append((f"log of the {name}", used.log[-10_000:]))
    return report
