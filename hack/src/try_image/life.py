"""What the image's controller and server must do. Each step raises AssertionError otherwise."""

import asyncio
import json
import secrets
import sys
from dataclasses import dataclass
from pathlib import Path

from container import Container
from sources import Source

from helmrunner.api import meta
from helmrunner.api.resources import CONFIG_MAP, DEPLOYMENT, HELM_RELEASE, SECRET, Object
from tests.support import charts
from tests.support.programs import Program
from tests.support.releases import Releases, versions
from tests.support.waiting import eventually

_TEMPLATES = {"cm.yaml": charts.CONFIG_MAP, "app.yaml": charts.DEPLOYMENT}


@dataclass
class Life:
    """One release, which has the name of its source."""

    releases: Releases
    source: Source
    directory: Path

    @property
    def name(self) -> str:
        return self.source.name

    async def install(self) -> None:
        if self.source.secret:
            secret = self.releases.manifest(SECRET, self.name) | {"stringData": self.source.secret}
            del secret["spec"]
            await self.releases.kube.create(SECRET, secret)
        await self._publish("0.1.0")
        await self.releases.kube.create(HELM_RELEASE, self._manifest())
        await self.releases.ready(self.name, revision=1)
        await self._shows(message="hello", version="0.1.0")

    async def upgrade(self) -> None:
        await self._publish("0.2.0")
        await self.releases.ready(self.name, revision=2)
        await self._shows(message="hello", version="0.2.0")

    async def roll_back(self) -> None:
        upgrade = {"timeout": "5s", "remediation": {"remediateLastFailure": True}}
        values = {"message": "broken", "outcome": "crash"}
        await self.releases.patch(self.name, upgrade=upgrade, values=values)
        await self.releases.has("Remediated", "True", "RollbackSucceeded", self.name)
        history = versions(await self.releases.stalled(name=self.name))
        assert history[:2] == [(4, "deployed"), (3, "failed")], history
        await self._shows(message="hello", version="0.2.0")

    async def post_render(self) -> None:
        renderers = _renderers("patched")
        await self.releases.patch(self.name, upgrade=None, values=None, postRenderers=renderers)
        await self.releases.ready(self.name, revision=5)
        await self._shows(message="patched", version="0.2.0")

    async def diff(self, server: Container, token: str) -> None:
        """The server fetches the chart itself, and runs its own Helm and kustomize."""
        path = f"/api/v1/releases/{self.releases.namespace}/{self.name}/diff"
        status, text = await server.request("GET", path, token=token)
        assert status == 200 and not json.loads(text).get("error"), text
        file = self.directory / f"{self.name}.yaml"
        file.write_text(json.dumps(self._manifest(postRenderers=_renderers("previewed"))))
        variables = {"HELMRUNNER_TOKEN": token, "HOME": str(self.directory)}
        client = Program([sys.executable, "-m", "helmrunner", "diff"], variables)
        flags = ("-n", self.releases.namespace, "--server", server.url(), "-f", file, "--yes")
        done = await asyncio.to_thread(client.run, *flags)
        lines = {" ".join(line.split()) for line in done.stdout.splitlines()}
        assert {"- message: patched", "+ message: previewed"} <= lines, done.stdout + done.stderr

    async def begin_upgrade(self, revision: int, **values: str) -> None:
        """Returns while Helm waits for the Deployment."""
        await self.releases.patch(self.name, values=values)

        async def is_waiting() -> None:
            deployment = await self.releases.find(self.name, DEPLOYMENT)
            said = deployment["spec"]["template"]["metadata"]["annotations"].values()
            assert set(values.values()) <= set(said)
            assert await self.record(revision) == "pending-upgrade"

        await eventually(is_waiting)

    async def record(self, revision: int) -> str | None:
        """The status that Helm has stored."""
        found = await self.releases.find(f"sh.helm.release.v1.{self.name}.v{revision}", SECRET)
        return found and found["metadata"]["labels"]["status"]

    async def uninstall(self) -> None:
        await self.releases.delete(self.name)
        for resource in (CONFIG_MAP, DEPLOYMENT):
            await self.releases.gone(self.name, resource)
        kube, namespace = self.releases.kube, self.releases.namespace
        assert not await kube.list(SECRET, namespace, labels=f"owner=helm,name={self.name}")

    async def _shows(self, message: str, version: str) -> None:
        data = await self.releases.data(self.name)
        # An OCIRepository adds its digest to the version.
        assert (data["message"], data["version"].partition("+")[0]) == (message, version), data

    async def _publish(self, version: str) -> None:
        await asyncio.to_thread(self.source.publish, self.releases.package(_TEMPLATES, version))
        spec = self.source.spec | {"interval": "1h"}
        source = self.releases.manifest(self.source.resource, self.name, **spec)
        source["metadata"]["annotations"] = {meta.REQUESTED_AT: secrets.token_hex(4)}
        await self.releases.kube.apply(self.source.resource, source)

    def _manifest(self, **spec: object) -> Object:
        spec |= {"interval": "1h", **self.source.reference}
        # CEL runs in a child process, which must start too.
        checks = [{"apiVersion": "v1", "kind": "ConfigMap", "current": "has(data.message)"}]
        return self.releases.manifest(HELM_RELEASE, self.name, healthCheckExprs=checks, **spec)


def _renderers(message: str) -> list[Object]:
    patch = json.dumps([{"op": "replace", "path": "/data/message", "value": message}])
    return [{"kustomize": {"patches": [{"target": {"kind": "ConfigMap"}, "patch": patch}]}}]
