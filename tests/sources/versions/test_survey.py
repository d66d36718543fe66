"""Releases that run something, and hosts that do not answer."""

import asyncio

import pytest

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.operations.read.outdated import Survey
from helmrunner.sources.artifacts import Artifacts
from helmrunner.sources.chart_build.recipe import Recipe
from helmrunner.sources.lookup import StaticLookup
from tests.support import http_server
from tests.support.fleet import release, source

TIME = "2031-01-01T00:00:00Z"


def using(name, repository, *, chart="demo", kind="HelmRepository", runs=""):
    """`runs` is the deployed chart, as `name@version`."""
    found = release(name, "shop", chart=chart, source={"kind": kind, "name": repository})
    snapshot = dict.fromkeys(["name", "namespace", "digest", "configDigest"], "x")
    snapshot |= {"firstDeployed": TIME, "lastDeployed": TIME, "version": 1, "status": "deployed"}
    snapshot |= dict(zip(("chartName", "chartVersion"), runs.split("@"), strict=False))
    return HelmRelease.parse(found | {"status": {"history": [snapshot] * bool(runs)}})


@pytest.fixture
def survey(tmp_path):
    async def versions(objects, releases, **options):
        async with Artifacts.for_objects(objects, tmp_path / "cache") as artifacts:
            asking = Survey(artifacts, StaticLookup(objects), **options)
            return [row.versions for row in await asyncio.gather(*map(asking.of, releases))]

    return versions


def hanging_registry(server, name, timeout, charts):
    async def hang(_):
        await asyncio.Event().wait()

    server.files |= dict.fromkeys(["/v2/", *(f"/v2/{each}/tags/list" for each in charts)], hang)
    spec = {"url": server.url.replace("http", "oci"), "type": "oci", "insecure": True}
    return source("HelmRepository", name, "shop", timeout=timeout, **spec)


async def test_a_host_that_hangs_is_not_waited_for_once_for_each_chart(survey):
    async with http_server.serve() as server:
        names = [f"c{n}" for n in range(60)]
        objects = [hanging_registry(server, "hangs", "200ms", names)]
        found = await survey(objects, [using(each, "hangs", chart=each) for each in names])
    assert all("timed out" in each.error for each in found)
    assert sum("not asked again" not in each.error for each in found) <= 16


async def test_the_checks_time_ends_a_long_timeout_and_each_error_names_its_own_source(survey):
    async with http_server.serve() as server:
        objects = [hanging_registry(server, name, "100h", ["demo"]) for name in "ab"]
        found = await survey(objects, [using(name, name) for name in "ab"], seconds=0.1)
    why = "it did not answer in the time that the check has"
    assert [each.error for each in found] == [
        f"cannot list the tags of HelmRepository 'shop/{name}': {why}" for name in "ab"
    ]


async def test_a_version_is_not_compared_with_those_of_another_chart(survey):
    async with http_server.serve() as server:
        server.publish("valkey", "1.0.0")
        objects = [source("HelmRepository", "up", "shop", url=server.url)]
        (found,) = await survey(objects, [using("db", "up", chart="valkey", runs="redis@20.0.0")])
    assert (found.behind, found.running) == ("unknown", "20.0.0")
    assert found.note == "it runs the chart 'redis', but its spec names 'valkey'"


async def test_the_tag_of_a_chart_from_git(survey, git_repository):
    git_repository.commit({"Chart.yaml": "apiVersion: v2\nname: demo\nversion: v1.1.0\n"})
    git_repository.tag("v1.0.0")
    git_repository.tag("v1.1.0")
    reference = {"kind": "GitRepository", "name": "git"}
    artifact = {"url": "", "path": "", "digest": "", "lastUpdateTime": TIME, "revision": "v1.1.0"}
    artifact["metadata"] = Recipe(chart=".", revision="v1.0.5@sha1:def", digest="").as_metadata()
    status = {"artifact": artifact, "observedSourceArtifactRevision": "v1.1.0@sha1:abc"}
    objects = [
        source("GitRepository", "git", "shop", url=git_repository.url, ref={"semver": "1.x"}),
        source("HelmChart", "shop-web", "shop", chart=".", sourceRef=reference)
        | {"status": status},
    ]
    options = {"chart": ".", "kind": "GitRepository"}
    releases = [using("web", "git", runs=f"demo@{v}", **options) for v in ("v1.0.0", "v1.1.0")]
    waiting, current = await survey(objects, releases)
    assert (waiting.running, waiting.allowed, waiting.behind) == ("v1.0.0", "v1.1.0", "minor")
    assert (current.running, current.behind) == ("v1.1.0", "none")
    assert current.note == "its files are from 'v1.0.5', since the chart's version has not changed"
