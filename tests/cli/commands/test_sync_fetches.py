"""`sync` fetches its source first, and says so if that fails."""

import asyncio
import contextlib
import hashlib
import json
import re

import pytest

from helmrunner.api import meta
from helmrunner.api.resources import (
    BUCKET,
    GIT_REPOSITORY,
    HELM_CHART,
    OCI_REPOSITORY,
)
from helmrunner.preview import next_source
from helmrunner.release import conditions
from helmrunner.release.requests import HOLD
from tests.support import origins
from tests.support.origins import MANUAL, chart_files, templates


async def test_a_push_is_released_and_a_failed_fetch_is_reported(cli, releases, git_repository):
    git_repository.commit(chart_files("0.1.0", "one"))
    await origins.from_git(releases, git_repository)
    await releases.ready()
    git_repository.commit(chart_files("0.2.0", "two"))
    assert "+  files: two\n" in (await cli("sync", "web", "--dry-run")).out
    await cli("sync", "web")
    assert (await releases.data())["files"] == "two"

    await cli("rollback", "web")
    git_repository.git("branch", "-m", "main", "renamed")
    failed = await cli("sync", "web", code=1)
    assert f"GitRepository '{releases.namespace}/git' could not be fetched" in failed.out
    assert HOLD in (await releases.find())["metadata"]["annotations"]
    assert (await releases.data())["files"] == "one"


async def test_a_helm_repository(cli, releases, chart_repository):
    await releases.publish()
    await releases.install()
    for version, flags in (("0.2.0", ()), ("0.3.0", ("--revision", "0.3.0"))):
        chart_repository.publish(releases.package(version=version))
        await cli("sync", "web", *flags)
        assert (await releases.data())["version"] == version


async def test_an_oci_repository(cli, releases, registry):
    registry.push_chart(releases.package(templates("one")))
    spec = {"url": f"{registry.url}/demo", "insecure": True, "ref": {"tag": "0.1.0"}}
    source = releases.manifest(OCI_REPOSITORY, "oci", interval="1h", **spec)
    await releases.kube.apply(OCI_REPOSITORY, source)
    await releases.install(chartRef={"kind": "OCIRepository", "name": "oci"})
    registry.push_chart(releases.package(templates("two")))
    await cli("sync", "web")
    assert (await releases.data())["files"] == "two"
    absent = await cli("sync", "web", "--dry-run", "--revision=9.9.9", code=2)
    assert ("404 Not Found" in absent.err, "held at" in absent.err) == (True, False)


async def test_a_bucket(cli, releases, bucket):
    bucket.make_public()
    bucket.put(chart_files("0.1.0", "one"))
    await releases.kube.apply(
        BUCKET, releases.manifest(BUCKET, "s3", **bucket.spec(secretRef=None))
    )
    await origins.apply(releases, "Bucket", "s3")
    await releases.ready()
    bucket.put(chart_files("0.2.0", "two"))
    await cli("sync", "web")
    assert (await releases.data())["files"] == "two"


async def test_an_approval_covers_nothing_that_its_own_fetch_brings(
    cli, releases, chart_repository
):
    await releases.publish()
    await releases.install()
    await releases.annotate(MANUAL)
    chart_repository.publish(releases.package(version="0.2.0"))
    assert "was not approved" in (await cli("sync", "web", code=1)).out
    assert (await releases.data())["version"] == "0.1.0"

    chart_repository.publish(releases.package(version="0.3.0"))
    for command, code in ((["sync", "--dry-run"], 0), (["diff"], 1)):
        assert "+  version: 0.2.0\n" in (await cli(*command, "web", code=code)).out
    await cli("sync", "web")
    assert (await releases.data())["version"] == "0.2.0"


class SourceController:
    """A fake of Flux's: it fetches on request only, and packages charts in its own way."""

    def __init__(self, releases, git, storage):
        self._releases, self._git, self._storage = releases, git, storage
        self._fetched = None
        self.asked = []

    def push(self, version, text):
        self._head = self._git.commit(chart_files(version, text)), version, text

    async def run(self):
        chart = f"{self._releases.namespace}-web"
        while True:
            await self._answer(GIT_REPOSITORY, "git", self._fetch)
            await self._answer(HELM_CHART, chart, self._build)
            await asyncio.sleep(0.05)

    def _fetch(self, _):
        self._fetched = self._head
        return {"artifact": self._artifact(f"main@sha1:{self._head[0]}", "none", b"")}

    def _build(self, status):
        commit, version, text = self._fetched
        built = {"observedChartName": "demo"}
        built["observedSourceArtifactRevision"] = f"main@sha1:{commit}"
        if status.get("artifact", {}).get("revision") != version:
            self._storage.publish(archive := self._releases.package(templates(text), version))
            built["artifact"] = self._artifact(version, archive.name, archive.read_bytes())
        return built

    def _artifact(self, revision, name, content):
        return {
            "url": f"{self._storage.url}/{name}",
            "path": name,
            "revision": revision,
            "digest": f"sha256:{hashlib.sha256(content).hexdigest()}",
            "lastUpdateTime": conditions.timestamp(),
        }

    async def _answer(self, resource, name, work):
        if not (obj := await self._releases.find(name, resource)):
            return
        token = obj["metadata"].get("annotations", {}).get(meta.REQUESTED_AT, "start")
        if obj["status"].get("lastHandledReconcileAt") != token:
            self.asked.append(resource.kind)
            status = work(obj["status"]) | {"lastHandledReconcileAt": token}
            status["observedGeneration"] = obj["metadata"]["generation"]
            await self._releases.kube.patch(
                resource, self._releases.namespace, name, {"status": status}, subresource="status"
            )


@pytest.fixture
async def flux(own_releases, start_controller, git_repository, chart_repository):
    start_controller("--sources=external")
    stand_in = SourceController(own_releases, git_repository, chart_repository)
    stand_in.push("0.1.0", "one")
    running = asyncio.create_task(stand_in.run())
    yield stand_in
    running.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await running


async def test_external_sources(cli, own_releases, flux, git_repository):
    releases = own_releases

    async def approve_the_diff():
        (diff,) = json.loads((await cli("diff", "web", "-o", "json", code=1)).out)["releases"]
        await cli("sync", "web", "--change", diff["change"])
        return diff["objects"][0]["diff"]

    await origins.from_git(releases, git_repository)
    await releases.ready()
    flux.push("0.2.0", "two")
    flux.asked.clear()
    await cli("sync", "web")
    assert flux.asked == ["GitRepository", "HelmChart"]
    assert (await releases.data())["files"] == "two"

    await releases.annotate(MANUAL)
    flux.push("0.3.0", "three")
    assert "+  files: three\n" in await approve_the_diff()
    assert (await releases.data())["files"] == "three"

    flux.push("0.3.0", "never-packaged")
    await releases.patch(values={"message": "new"})
    assert "never-packaged" not in await approve_the_diff()
    assert await releases.data() == {"message": "new", "version": "0.3.0", "files": "three"}


async def test_a_preview_that_cannot_download_the_artifact(
    cli, own_releases, flux, git_repository, monkeypatch
):
    releases = own_releases

    async def diff(*, code=1):
        (found,) = json.loads((await cli("diff", "web", "-o", "json", code=code)).out)["releases"]
        return found["change"], "".join(each["diff"] for each in found["objects"])

    await origins.from_git(releases, git_repository)
    await releases.ready()
    await releases.annotate(MANUAL)
    monkeypatch.setattr(next_source, "_DOWNLOAD_SECONDS", 0)
    await releases.patch(values={"message": "two"})
    await cli("sync", "web", "--change", (await diff())[0])

    flux.push("0.1.0", "never-packaged")
    await cli("sync", "web")
    await cli("sync", "web", "--change", (await diff(code=0))[0])

    await releases.patch(values={"message": "three"})
    change, shown = await diff()
    assert "+  files: never-packaged\n" in shown
    refused = await cli("sync", "web", "--change", change, code=1)
    assert "has other files than the diff showed" in refused.out
    assert (await releases.data())["message"] == "two"
    await cli("sync", "web", "--change", re.search(r"--change (\w+)", refused.out)[1])
    assert await releases.data() == {"message": "three", "version": "0.1.0", "files": "one"}
