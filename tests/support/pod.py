"""A Pod's container, run as a process, since the sandbox's node runs none."""

import base64
import json
import os
import re
import ssl
import subprocess
import sys

import aiohttp

from helmrunner.api import resources
from helmrunner.tools import pinned
from tests.support.loopback import NO_CLOUD
from tests.support.ports import free_port
from tests.support.waiting import eventually


async def token(kube, namespace, account):
    path = resources.SERVICE_ACCOUNT.path(namespace, account, "token")
    return (await kube.request("POST", path, body={"spec": {}}))["status"]["token"]


class Container:
    """Has the Deployment's arguments and environment, and its ServiceAccount's token.

    Its ports move to loopback and its volumes to `directory`. Nothing else is changed.
    """

    def __init__(self, kube, deployment, directory):
        self._kube = kube
        self._namespace = deployment["metadata"]["namespace"]
        self._pod = deployment["spec"]["template"]["spec"]
        (self._spec,) = self._pod["containers"]
        self._directory = directory
        self._ports = {port["name"]: free_port() for port in self._spec["ports"]}
        self._tls = ssl.create_default_context()

    async def __aenter__(self):
        self._directory.mkdir()
        mounts = {each["mountPath"]: await self._mount(each) for each in self._spec["volumeMounts"]}
        command, environment = await self._command(mounts)
        with (self._directory / "log").open("wb") as log:
            self.process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
        return self

    async def __aexit__(self, failure, *_):
        if failure:
            print(self.log[-20_000:])
            self.process.kill()
        self.terminate()
        try:
            self.process.wait(30)
        finally:
            self.process.kill()

    def terminate(self):
        self.process.terminate()

    def url(self, port="web"):
        scheme = self._spec["readinessProbe"]["httpGet"]["scheme"].lower()
        return f"{scheme}://127.0.0.1:{self._ports[port]}"

    @property
    def log(self):
        return (self._directory / "log").read_text()

    async def pass_probes(self):
        async def passes(probe):
            if self.process.poll() is not None:
                raise RuntimeError(f"the container exited:\n{self.log}")
            try:
                status, _ = await self.request("GET", probe["path"], port=probe["port"])
            except aiohttp.ClientConnectionError:
                return False
            return status == 200

        for name in ("startupProbe", "readinessProbe", "livenessProbe"):
            await eventually(lambda name=name: passes(self._spec[name]["httpGet"]))

    async def request(self, method, path, *, port="web", token=None, body=None, upload=None):
        url = self.url(port) + path
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        data = None
        if upload:
            data, headers["Content-Digest"] = upload
        async with (
            aiohttp.ClientSession(headers=headers) as session,
            session.request(method, url, json=body, data=data, ssl=self._tls) as response,
        ):
            return response.status, await response.text()

    async def _command(self, mounts):
        """With its environment. `mounts` gives the folder for each of the container's paths."""
        environment = NO_CLOUD | {
            "PATH": os.environ["PATH"],
            "HOME": os.devnull,
            "TMPDIR": str(mounts["/tmp"]),
            "KUBECONFIG": str(await self._kubeconfig()),
            pinned.OVERRIDE: str(pinned.ensure()),
        }
        arguments = [self._redirected(argument, mounts) for argument in self._spec["args"]]
        return [sys.executable, "-m", "helmrunner", *arguments], environment | self._environment()

    def _environment(self):
        fields = {"metadata.namespace": self._namespace}
        found = {"HELMRUNNER_CLOUD_METADATA": "false"}
        for each in self._spec["env"]:
            field = each.get("valueFrom", {}).get("fieldRef")
            found[each["name"]] = fields[field["fieldPath"]] if field else each["value"]
        return found

    def _redirected(self, argument, mounts):
        flag, _, value = argument.partition("=")
        if re.fullmatch(r":\d+", value):
            (name,) = [p["name"] for p in self._spec["ports"] if f":{p['containerPort']}" == value]
            return f"{flag}=127.0.0.1:{self._ports[name]}"
        if value.startswith("/"):
            (mount,) = [path for path in mounts if value.startswith(path)]
            return f"{flag}={mounts[mount]}{value.removeprefix(mount)}"
        return argument

    async def _mount(self, mount):
        (volume,) = [each for each in self._pod["volumes"] if each["name"] == mount["name"]]
        folder = self._directory / volume["name"]
        folder.mkdir()
        if "secret" in volume:
            name = volume["secret"]["secretName"]
            secret = await self._kube.get(resources.SECRET, self._namespace, name)
            for key, content in secret["data"].items():
                (folder / key).write_bytes(base64.b64decode(content))
            self._tls.load_verify_locations(folder / "tls.crt")
        return folder

    async def _kubeconfig(self):
        config = self._kube.config
        authority = base64.b64encode(config.ca).decode()
        cluster = {"server": config.server, "certificate-authority-data": authority}
        user = {"token": await token(self._kube, self._namespace, self._pod["serviceAccountName"])}
        document = {
            "current-context": "pod",
            "contexts": [{"name": "pod", "context": {"cluster": "pod", "user": "pod"}}],
            "clusters": [{"name": "pod", "cluster": cluster}],
            "users": [{"name": "pod", "user": user}],
        }
        path = self._directory / "kubeconfig"
        path.write_text(json.dumps(document))
        return path
