"""What the controller, the server and the command say of the same releases, and what that costs."""

import asyncio
import contextlib
import json

from aiohttp import web

from helmrunner.api import meta
from helmrunner.api.resources import GIT_REPOSITORY, HELM_RELEASE, HELM_REPOSITORY, OCI_REPOSITORY
from helmrunner.release.chart.outdated import ANNOTATION
from tests.support import charts, http_server, metrics
from tests.support.browser import report_running
from tests.support.server import rule
from tests.support.waiting import eventually

OUTDATED, DEPRECATED = "helmrunner_release_outdated", "helmrunner_release_deprecated"


async def test_it_is_known_from_the_sources_own_fetches(
    releases, controller, server, users, kube, namespace, registry, git_repository, fleet, cluster
):
    front, git = registry.front(), git_repository
    for version, more in ("1.0.0", {}), ("2.0.0", {"deprecated": True}):
        registry.push_chart(releases.package(version=version, metadata=more))
    chart = {"chart/Chart.yaml": "apiVersion: v2\nname: demo\nversion: 0.1.0\n"}
    git.commit(chart | {"chart/templates/cm.yaml": charts.CONFIG_MAP})
    git.tag("v1.0.0")
    git.tag("v1.1.0")

    async def create(resource, name, **spec):
        await kube.create(resource, releases.manifest(resource, name, **{"interval": "1h"} | spec))

    async def fetch(resource, name, token):
        patch = {"metadata": {"annotations": {meta.REQUESTED_AT: token}}}
        await kube.patch(resource, namespace, name, patch)

    async def gauges(name):
        found = (await metrics.scrape(controller)).find(name, namespace=namespace)
        return {s.labels["name"]: (s.value, s.labels.get("newest")) for s in found}

    viewer = server.api(await users.token("viewer"))

    async def listed():
        return {each["name"]: each["versions"] for each in (await viewer.get("/releases"))["items"]}

    async def shown(name, **fields):
        async def check():
            assert ((await listed()).get(name) or {}).items() >= fields.items()

        await eventually(check)

    async with http_server.serve() as http:

        def requests():
            lists = sum("info/refs" in path for path, _ in git.server.requests)
            return http.count("/index.yaml"), front.count("/tags/list"), lists, len(front.requests)

        http.publish("demo", "1.0.0")
        http.publish("demo", "1.0.1")
        await create(HELM_REPOSITORY, "charts", url=http.url)
        await create(HELM_REPOSITORY, "oci", url=front.url, type="oci", insecure=True)
        await create(GIT_REPOSITORY, "git", url=git.url, ref={"tag": "v1.0.0"})
        in_git = {"chart": "chart", "sourceRef": {"kind": "GitRepository", "name": "git"}}
        await create(HELM_RELEASE, "git", chart={"spec": in_git})
        await releases.apply("pinned", version="1.0.0")
        await releases.apply("current")
        await releases.apply("oci-range", source="oci", version="1.x")
        await shown("oci-range", running="1.0.0", allowed="1.0.0", major="2.0.0", deprecated=True)
        await shown("git", running="v1.0.0", minor="v1.1.0", deprecated=None)
        await shown("pinned", patch="1.0.1", behind="patch", deprecated=False)
        # These are the requests of the sources' own fetches. Git's are a listing and a clone.
        assert requests()[:3] == (1, 1, 2)

        # A pinned tag needs a list, and the one that is there is younger than the interval.
        spec = {"url": f"{front.url}/demo", "insecure": True, "ref": {"tag": "1.0.0"}}
        await create(OCI_REPOSITORY, "tag", **spec)
        await releases.apply("oci-tag", chartRef={"kind": "OCIRepository", "name": "tag"})
        await shown("oci-tag", running="1.0.0", major="2.0.0")
        assert requests()[:3] == (1, 1, 2)

        async def is_exposed():
            assert await gauges(OUTDATED) == {
                **dict.fromkeys(["oci-range", "oci-tag"], (1, "2.0.0")),
                "git": (1, "v1.1.0"),
                "pinned": (1, "1.0.1"),
                "current": (0, ""),
            }

        await eventually(is_exposed)
        deprecated = {name: value for name, (value, _) in (await gauges(DEPRECATED)).items()}
        assert deprecated == {"oci-range": 1, "oci-tag": 1, "pinned": 0, "current": 0}
        assert ANNOTATION not in (await releases.find("current"))["metadata"].get("annotations", {})

        # Reading asks no source.
        http.publish("demo", "1.1.0")
        before = requests()
        assert (await listed())["pinned"]["minor"] == ""
        await metrics.scrape(controller)
        lister = server.api(await users.token(rules=[rule("list", "helmreleases")]))
        assert (await lister.get("/releases/outdated"))["items"] == []
        (await lister.call("GET", f"/releases/outdated?namespace={namespace}")).expect(403)
        assert requests() == before

        # Asking does, once for each source.
        asked = {
            e["name"]: e["versions"] for e in (await viewer.get("/releases/outdated"))["items"]
        }
        assert (asked["current"]["running"], asked["current"]["allowed"]) == ("1.0.1", "1.1.0")
        assert requests()[:2] == (2, 2)
        arguments = "outdated", "--kubeconfig", cluster.kubeconfig, "-n", namespace, "-o", "json"
        rows = json.loads((await asyncio.to_thread(fleet.run, *arguments)).out)["releases"]
        assert {row["name"]: {field: row[field] for field in asked["git"]} for row in rows} == asked
        assert asked["git"]["deprecated"] is False

        # A new index reaches the list, and an upgrade within the range writes no annotation.
        since = (await releases.find("current"))["metadata"]["resourceVersion"]
        await fetch(HELM_REPOSITORY, "charts", "new")
        await shown("pinned", minor="1.1.0")
        upgraded = await releases.ready("current", revision=2)
        changes = kube.watch(
            HELM_RELEASE,
            namespace,
            resource_version=since,
            fields="metadata.name=current",
            seconds=60,
        )
        async with contextlib.aclosing(changes):
            async for _, obj in changes:
                assert ANNOTATION not in obj["metadata"].get("annotations", {})
                if obj == upgraded:
                    break

        # A source that fails keeps what was known, and says so.
        del http.files["/index.yaml"]
        await fetch(HELM_REPOSITORY, "charts", "down")
        await shown(
            "pinned", minor="1.1.0", error=f"HelmRepository '{namespace}/charts' is failing"
        )
        http.publish("demo", "1.1.1")
        await fetch(HELM_REPOSITORY, "charts", "up")
        await releases.patch("pinned", chart={"spec": {"version": "1.1.1"}})
        await releases.until(
            lambda o: ANNOTATION not in o["metadata"].get("annotations", {}), "pinned"
        )


async def test_a_pinned_tag_is_listed_at_its_interval_and_at_rest_nothing_is_written(
    releases, controller, kube, namespace, registry
):
    front = registry.front()
    digest = registry.push_chart(releases.package(version="1.0.0"))
    spec = {"url": f"{front.url}/demo", "insecure": True, "ref": {"tag": "1.0.0"}}
    await kube.create(
        OCI_REPOSITORY, releases.manifest(OCI_REPOSITORY, "tag", interval="500ms", **spec)
    )
    names = ["a", "b", "c"]
    for name in names:
        await releases.apply(name, chartRef={"kind": "OCIRepository", "name": "tag"})

    async def says(version):
        for name in names:
            await releases.has("Healthy", "True", name=name)
            await releases.until(lambda o: version in str(o["metadata"].get("annotations")), name)
        return [await releases.find(name) for name in names]

    def counts():
        return front.count("/tags/list"), front.count("/manifests/1.0.0", "HEAD")

    async def are_current():
        scrape = await metrics.scrape(controller)
        assert len(scrape.find(OUTDATED, namespace=namespace, behind="none")) == len(names)

    # An answer that no annotation has also outlasts a list that fails.
    await eventually(are_current)
    front.intercept = lambda r: web.Response(status=403) if "/tags/" in r.path else None
    await says("cannot be listed")
    await are_current()
    front.intercept = lambda _: None

    registry.tag("demo", digest, "1.0.1")
    settled = await says("1.0.1")
    (lists, fetches), blobs = counts(), front.count("/blobs/")
    await eventually(lambda: counts()[0] >= lists + 3)
    assert counts()[0] - lists <= counts()[1] - fetches + 2, "the three releases share each list"
    assert front.count("/blobs/") == blobs
    assert [await releases.find(name) for name in names] == settled

    registry.tag("demo", digest, "1.0.2")
    await says("1.0.2")


async def test_beside_fluxs_source_controller_and_under_lockdown(
    own_releases, start_controller, kube, namespace, project, server, users
):
    releases = own_releases

    async def says(name, text):
        def has_it(obj):
            return text in obj["metadata"].get("annotations", {}).get(ANNOTATION, "")

        await releases.until(has_it, name)

    async with http_server.serve() as origin, http_server.serve() as storage:
        for version in ("1.0.0", "1.0.1"):
            storage.publish("demo", version)
        digest = http_server.digest(storage.files["/index.yaml"])
        artifact = {"url": f"{storage.url}/index.yaml", "digest": digest, "revision": digest}
        artifact |= {"path": "index.yaml", "lastUpdateTime": "2026-01-01T00:00:00Z"}
        registry = origin.url.replace("http", "oci")
        await project(sources=[f"{origin.url}/**", f"{registry}/**"])
        for name, url in ("charts", f"{origin.url}/charts"), ("forbidden", storage.url):
            await kube.create(HELM_REPOSITORY, releases.manifest(HELM_REPOSITORY, name, url=url))
            status = {"status": {"observedGeneration": 1, "artifact": artifact}}
            await kube.patch(HELM_REPOSITORY, namespace, name, status, subresource="status")
        spec = {"url": f"{registry}/demo", "interval": "1h", "ref": {"tag": "1.0.0"}}
        await kube.create(OCI_REPOSITORY, releases.manifest(OCI_REPOSITORY, "tag", **spec))
        status = {"status": {"observedGeneration": 1}}
        await kube.patch(OCI_REPOSITORY, namespace, "tag", status, subresource="status")
        tag = {"kind": "OCIRepository", "name": "tag"}
        for name, spec in {
            **{name: {"version": "1.0.0"} for name in "ab"},
            "forbidden": {"source": "forbidden"},
            "tag": {"chartRef": tag},
            "foreign": {"chartRef": tag | {"namespace": "default"}},
        }.items():
            await releases.apply(name, suspend=True, **spec)
            await report_running(kube, namespace, name, "1.0.0")
        start_controller("--sources=external", "--no-cross-namespace-refs")

        await says("a", '"patch":"1.0.1"')
        await says("b", '"patch":"1.0.1"')
        await says("tag", "another controller fetches")
        await says("foreign", "cross-namespace references have been blocked")
        await says("forbidden", "project does not permit")
        assert (len(origin.requests), len(storage.requests)) == (0, 1)

        asked = await server.api(await users.token("viewer")).get("/releases/outdated")
        notes = {each["name"]: each["versions"]["note"] for each in asked["items"]}
        assert "project does not permit" in notes["forbidden"]
        assert len(storage.requests) == 1
