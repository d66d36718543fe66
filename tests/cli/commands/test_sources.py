import json

import yaml

from helmrunner.api.resources import EVENT, HELM_RELEASE, HELM_REPOSITORY, SOURCE_GROUP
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
    assert [each["message"].startswith("fetch asked for by ") for each in events] == [True] * 3


async def test_refusals_and_what_a_tenant_cannot_see(
    cli, kube, namespace, users, cluster, tmp_path
):
    own = {"namespace": namespace}
    git = source("GitRepository", "same", failed("bad \x1b[2Jkey"), **own)
    web = user_of(git, "web", blocked=True)
    await create(
        *(kube, git, web, chart_of(web, failed("bad key", "NoSourceArtifact"))),
        source("Bucket", "same", fetched(), suspend=True, **own),
        source("HelmRepository", "registry", type="oci", url="oci://example.invalid", **own),
        user_of(source("OCIRepository", "far", namespace="nowhere"), "guest", **own),
    )
    found = yaml.safe_load((await cli("sources", "-o", "yaml")).out)
    assert [(each["kind"], each["state"]) for each in found["sources"]] == [
        ("GitRepository", "Failed"),
        ("OCIRepository", "Missing"),
        ("Bucket", "Suspended"),
        ("HelmRepository", "Static"),
    ]
    for arguments, saying in (
        (["none"], "found no source 'none'"),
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
    assert [line.split()[2:4] for line in seen.out.splitlines()[1:3]] == [
        ["same", "Failed"],
        ["far", "Unknown"],
    ]
    assert f"HelmRelease in all namespaces, so this covers only namespace '{namespace}'" in seen.err
    assert "you may not list Bucket, ExternalArtifact, GitRepository, " in seen.err
    assert "you may not see all" in (await cli("sources", "far", "--failing", tenant, code=2)).err
    assert "forbidden" in (await cli("sources", "same", "--fetch", tenant, code=2)).err
    await kube.request("DELETE", HELM_RELEASE.path(namespace))
