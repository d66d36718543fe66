import asyncio
import json
import re

import yaml

from helmrunner.api.resources import (
    BUCKET,
    EVENT,
    HELM_RELEASE,
    HELM_REPOSITORY,
    OCI_REPOSITORY,
    SOURCE_GROUP,
)
from tests.support import origins
from tests.support.reported_sources import chart_of, create, failed, fetched, source, user_of
from tests.support.server import rule


async def test_a_real_source_is_listed_and_fetched(cli, releases, chart_repository, kube):
    await releases.publish()
    await releases.install()
    await releases.apply("typo", version="9.9.9")
    await releases.not_ready("SourceNotReady", "typo", saying="9.9.9")
    out = (await cli("sources")).out
    assert out.splitlines()[1].split()[:3] == ["HelmRepository", "charts", "Ready,ChartFailed"]
    assert f"the chart of {releases.namespace}/typo fails: " in out
    assert "charts: Unchanged: still at" in (await cli("sources", "charts", "--fetch")).out

    generated = f"helmchart/{releases.namespace}-typo"
    assert "9.9.9" in (await cli("sources", generated, "--fetch", code=1)).out

    chart_repository.publish(releases.package(version="9.9.9"))
    out = (await cli("sources", "helmrepository/charts", "--fetch", "-o", "json")).out
    (result,) = json.loads(out)["fetches"]
    now = (await releases.find("charts", HELM_REPOSITORY))["status"]["artifact"]["revision"]
    assert (result["outcome"], result["revision"]) == ("Updated", now)
    assert result["previousRevision"] not in ("", now)
    await releases.ready("typo")
    assert "No failing sources" in (await cli("sources", "--failing")).err

    (chart_repository.directory / "index.yaml").unlink()
    assert "charts: Failed: " in (await cli("sources", "charts", "--fetch", code=1)).out
    out = (await cli("sources", "--failing", code=1)).out
    assert (out.count("404"), "2 releases still run on the last artifact" in out) == (1, True)
    events = await kube.list(EVENT, releases.namespace, fields="reason=FetchRequested")
    assert [each["message"].startswith("fetch asked for by ") for each in events] == [True] * 4


async def test_git_a_registry_and_a_bucket_are_fetched(
    cli, releases, kube, git_repository, registry, bucket
):
    def push(number):
        files = {"demo/a.yaml": f"apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: v{number}}}"}
        git_repository.commit(files)
        bucket.put(files)
        registry.push_chart(releases.package(version=f"0.{number}.0"))

    await asyncio.to_thread(push, 1)
    bucket.make_public()
    oci = {"url": f"{registry.url}/demo", "insecure": True, "ref": {"semver": "*"}}
    for resource, spec in (OCI_REPOSITORY, oci), (BUCKET, bucket.spec(secretRef=None)):
        await kube.create(resource, releases.manifest(resource, "s", **spec | {"interval": "1h"}))
    await origins.from_git(releases, git_repository, {"helmrunner.io/manifests": "true"})
    await releases.ready()
    fetch = ("sources", "git", "ocirepository/s", "bucket/s", "--fetch")
    await cli(*fetch)
    await asyncio.to_thread(push, 2)
    assert (await cli(*fetch)).out.count(": Updated: new revision ") == 3
    await releases.ready(revision=2)
    assert re.search(r"git +Ready +main@\S+ +\d+s +web\n", (await cli("sources")).out)


async def test_refusals_and_what_a_tenant_cannot_see(
    cli, kube, namespace, users, cluster, tmp_path
):
    own = {"namespace": namespace}
    git = source("GitRepository", "same", failed("bad \x1b[2Jkey"), **own)
    web = user_of(git, "web", blocked=True)
    await create(
        *(kube, git, web, chart_of(web, failed("bad key", "NoSourceArtifact"))),
        source("Bucket", "same", fetched(), suspend=True, **own),
        source("GitRepository", "unused", fetched(), **own),
        source("HelmRepository", "registry", type="oci", url="oci://example.invalid", **own),
        user_of(source("OCIRepository", "far", namespace="nowhere"), "guest", **own),
    )
    found = yaml.safe_load((await cli("sources", "-o", "yaml")).out)
    assert [(each["kind"], each["state"]) for each in found["sources"]] == [
        ("GitRepository", "Failed"),
        ("OCIRepository", "Missing"),
        ("Bucket", "Suspended"),
        ("HelmRepository", "Static"),
        ("GitRepository", "Ready"),
    ]
    await create(kube, user_of(source("HelmRepository", "registry", **own), "pulled"))
    assert re.search("/registry +Static", (await cli("status", "pulled")).out)
    for arguments, saying in (
        (["none"], "found no source 'none'"),
        (["bucket/none"], "found no source 'bucket/none'"),
        (["--fetch"], "needs the names"),
        (["same", "--fetch"], "'same' could be GitRepository/"),
        (["bucket/same", "--fetch"], "cannot be fetched: it is suspended"),
        (["registry", "--fetch"], "a registry has no index"),
        (["far", "--fetch"], "there is no OCIRepository 'far'"),
    ):
        assert saying in (await cli("sources", *arguments, code=2)).err
    waited = await cli("sources", "gitrepository/same", "--fetch", "--timeout=100ms", code=1)
    assert "TimedOut: no controller has answered within 100ms" in waited.out

    config = yaml.safe_load(cluster.kubeconfig.read_text())
    gets = rule("get", "gitrepositories", group=SOURCE_GROUP)
    config["users"][0]["user"] = {
        "token": await users.token(rules=[gets, rule("list", "helmreleases")])
    }
    (tmp_path / "tenant").write_text(json.dumps(config))
    tenant = f"--kubeconfig={tmp_path / 'tenant'}"
    seen = await cli("sources", "-A", tenant)
    assert [line.split()[2:4] for line in seen.out.splitlines()[1:4]] == [
        ["same", "Failed"],
        ["far", "Unknown"],
        ["registry", "Unknown"],
    ]
    assert re.search("unused +Ready", (await cli("sources", "gitrepository/unused", tenant)).out)
    assert f"HelmRelease in all namespaces, so this covers only namespace '{namespace}'" in seen.err
    assert "you may not list Bucket, ExternalArtifact, GitRepository, " in seen.err
    assert "you may not see all" in (await cli("sources", "far", "--failing", tenant, code=2)).err
    assert "forbidden" in (await cli("sources", "same", "--fetch", tenant, code=2)).err
    await kube.request("DELETE", HELM_RELEASE.path(namespace))
