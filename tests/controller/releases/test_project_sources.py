"""Where the chart of a release in a project may come from, and who must have signed it."""

import pytest

from helmrunner.api import meta
from helmrunner.api.resources import (
    GIT_REPOSITORY,
    HELM_CHART,
    HELM_RELEASE,
    HELM_REPOSITORY,
    OCI_REPOSITORY,
    SECRET,
)
from helmrunner.release.requests import REQUEST, Request
from tests.support import charts, gnupg, sources
from tests.support.releases import condition
from tests.support.waiting import eventually

VIOLATION = "ProjectViolation"


@pytest.fixture(scope="module")
def ring():
    with gnupg.keyring() as ring:
        yield ring


def chart_files(version, dependencies=""):
    return {
        "app/Chart.yaml": f"apiVersion: v2\nname: shop\nversion: {version}\n{dependencies}",
        "app/templates/configmap.yaml": charts.CONFIG_MAP,
    }


async def fetch(releases, spec, name="source"):
    source = releases.manifest(GIT_REPOSITORY, name, **spec)
    before = await releases.find(name, GIT_REPOSITORY)
    token = before["metadata"]["resourceVersion"] if before else "first"
    source["metadata"]["annotations"] = {meta.REQUESTED_AT: token}
    await releases.kube.apply(GIT_REPOSITORY, source, manager="test")

    async def handled():
        found = await releases.find(name, GIT_REPOSITORY)
        assert found["status"].get("lastHandledReconcileAt") == token

    await eventually(handled)


async def apply(releases):
    chart = {"chart": "./app", "sourceRef": {"kind": "GitRepository", "name": "source"}}
    release = releases.manifest(HELM_RELEASE, "web", interval="1h", chart={"spec": chart})
    await releases.kube.apply(HELM_RELEASE, release, manager="test")


async def test_everything_in_a_chart_must_come_from_a_permitted_source(
    releases, project, git_server, chart_repository
):
    ours, theirs = git_server.repository("ours"), git_server.repository("theirs")
    ours.commit({"README": "no chart yet"})
    theirs.commit(chart_files("1.0.0"))
    await project(sources=[ours.url])
    await fetch(releases, theirs.spec(), "theirs")
    include = [{"repository": {"name": "theirs"}, "fromPath": "app", "toPath": "app"}]
    await fetch(releases, ours.spec(include=include))
    await apply(releases)
    await releases.not_ready(VIOLATION, saying=f"'{theirs.url}' is not a permitted source")

    # A suspended HelmChart keeps what it has built, whatever its source says by now.
    await fetch(releases, theirs.spec())
    reference = {"kind": "GitRepository", "name": "source"}
    chart = releases.manifest(HELM_CHART, "own", interval="1h", chart="app", sourceRef=reference)
    await releases.kube.apply(HELM_CHART, chart, manager="test")

    async def built():
        return (await releases.find("own", HELM_CHART))["status"].get("artifact")

    await eventually(built)
    await releases.kube.patch(HELM_CHART, releases.namespace, "own", {"spec": {"suspend": True}})
    await releases.apply("stale", chartRef={"kind": "HelmChart", "name": "own"})
    await releases.not_ready(VIOLATION, "stale", saying="spec.sources")
    chart_repository.publish(releases.package(name="lib", templates={}))
    needs = f"dependencies: [{{name: lib, version: 0.1.0, repository: '{chart_repository.url}'}}]"
    ours.commit(chart_files("2.0.0", needs))
    await fetch(releases, ours.spec())
    await releases.not_ready("ArtifactFailed", "stale", saying="which the chart was made from")
    await releases.not_ready(VIOLATION, saying="dependency 'lib' breaks spec.sources")
    assert releases.history() == releases.history("stale") == []

    await releases.delete("stale")
    await project(sources=[ours.url, chart_repository.url])
    await releases.ready()


async def test_a_forbidden_source_is_not_fetched_if_no_other_namespace_can_use_it(
    own_releases, start_controller, project, chart_repository
):
    releases = own_releases
    start_controller("--no-cross-namespace-refs")
    await releases.publish()
    await releases.install()
    own = [(HELM_REPOSITORY, "charts"), (HELM_CHART, f"{releases.namespace}-web")]

    async def artifacts():
        return [(await releases.find(name, kind))["status"]["artifact"] for kind, name in own]

    async def refused():
        for kind, name in own:
            stalled = condition(await releases.find(name, kind), "Stalled")
            assert stalled
            assert (stalled["reason"], "spec.sources" in stalled["message"]) == (VIOLATION, True)

    before = await artifacts()
    await project(sources=[f"{chart_repository.url}/other"])
    await eventually(refused)
    await releases.publish(version="0.2.0")
    await releases.not_ready(VIOLATION)
    assert (await artifacts(), releases.history()) == (before, ["deployed"])

    await project(sources=[chart_repository.url])
    await releases.ready(revision=2)


async def test_only_the_projects_own_keys_count(releases, project, git_repository, ring):
    ours, tenants = ring.generate("Platform"), ring.generate("Tenant")
    ring.lend(git_repository)
    secret = sources.secret({"key.asc": ring.public(tenants)}, namespace=releases.namespace)
    await releases.kube.create(SECRET, secret)
    git_repository.commit(chart_files("1.0.0"), sign=tenants)
    await fetch(releases, git_repository.spec(verify={"secretRef": {"name": "login"}}))
    await apply(releases)
    await releases.ready()
    await project(signingKeys=[{"name": "platform", "publicKey": ring.public(ours)}])
    await releases.not_ready(VIOLATION, saying="is signed with the wrong key")
    git_repository.stop()
    await releases.reconcile()
    await releases.not_ready("ArtifactFailed", saying="Could not hold the chart")
    git_repository.start()

    git_repository.commit(chart_files("2.0.0"), sign=ours)
    await fetch(releases, git_repository.spec())
    await releases.ready(revision=2)
    unsigned = git_repository.commit(chart_files("3.0.0"))
    await fetch(releases, git_repository.spec())
    await releases.not_ready(VIOLATION, saying=f"'main@sha1:{unsigned}' is unsigned")
    git_repository.tag("v3", sign=ours)
    await releases.reconcile()
    await releases.ready(revision=3)

    async def roll_back(revision):
        request = Request(id=f"to-{revision}", operation="rollback", revision=str(revision))
        await releases.annotate({REQUEST: request.text()})
        obj = await releases.until(lambda o: "outcome" in o["metadata"]["annotations"][REQUEST])
        return Request.read(obj["metadata"]["annotations"][REQUEST])

    assert "is signed with the wrong key" in (await roll_back(1)).message
    assert (await roll_back(2)).outcome == "Succeeded"


async def test_cosign_keys(releases, project, registry):
    front = registry.front()
    digest = registry.push_chart(releases.package())
    registry.sign("demo", digest, "tenant")
    await project(signingKeys=[{"name": "platform", "publicKey": registry.public_key("platform")}])
    await releases.publish()
    shared = {"interval": "1h", "insecure": True}
    for resource, name, spec in [
        (OCI_REPOSITORY, "demo", {"url": f"{front.url}/demo", "ref": {"tag": "0.1.0"}}),
        (HELM_REPOSITORY, "registry", {"url": front.url, "type": "oci"}),
    ]:
        await releases.kube.create(resource, releases.manifest(resource, name, **spec, **shared))
    await releases.apply("artifact", chartRef={"kind": "OCIRepository", "name": "demo"})
    await releases.apply("chart", source="registry")
    await releases.apply("index")
    await releases.not_ready(VIOLATION, "index", saying="Git or from an OCI registry")
    for name in "artifact", "chart":
        await releases.not_ready(VIOLATION, name, saying="not signed by any of the project's keys")
    registry.sign("demo", digest, "platform")
    for name in "artifact", "chart":
        await releases.reconcile(name)
        await releases.ready(name)
