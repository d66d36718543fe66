import asyncio
import shutil

import pytest

from helmrunner.api.sources import HelmChart
from helmrunner.sources.errors import SourceError
from tests.support import charts, http_server, sources

LOGIN = sources.secret({"username": "user", "password": "hush"})


def chart(**spec):
    return HelmChart.parse(sources.chart(**spec))


async def test_versions_ranges_and_a_wiped_cache(registry, process, tmp_path):
    front = registry.front(login="user:hush", tokens=set(), page_size=1)
    archives = {v: charts.package(tmp_path / v, "app", v) for v in ("1.0.0", "1.2.0+site.4")}
    for archive in archives.values():
        registry.push_chart(archive)
    repository = sources.repository(
        front.url, type="oci", insecure=True, secretRef={"name": "login"}
    )
    artifacts = process(repository, LOGIN)

    assert (await artifacts.fetch(chart(version="1.0.0"))).revision == "1.0.0"
    assert front.count("/tags/list") == 0
    ranges = ["*", "1.x", "1.2.0+site.4", "1.2.0_site.4"]
    found = await asyncio.gather(*(artifacts.fetch(chart(version=each)) for each in ranges))
    assert {artifact.revision for artifact in found} == {"1.2.0+site.4"}
    assert front.count("/blobs/") == 2
    with pytest.raises(
        SourceError, match=r"the repository has 1\.2\.0\+site\.4, 1\.0\.0"
    ) as raised:
        await artifacts.fetch(chart(version="2.x"))
    assert raised.value.retryable

    registry.push_files("app", "1.2.0_site.4", {"a": "1"})
    with pytest.raises(SourceError, match="is not a Helm chart"):
        await artifacts.fetch(chart())
    shutil.rmtree(tmp_path / "cache")
    stored = chart().replace(status=chart().status.replace(artifact=found[0]))
    async with process(repository, LOGIN).open(stored) as path:
        assert path.read_bytes() == archives["1.2.0+site.4"].read_bytes()


async def test_an_index_entry_that_points_to_a_registry(registry, server, process, tmp_path):
    front = registry.front(tokens=set())
    archive = charts.package(tmp_path / "app", "app", "1.0.0")
    manifest, layer = registry.push_chart(archive), http_server.digest(archive.read_bytes())
    server.login = "user:hush"
    repository = sources.repository(server.url, secretRef={"name": "login"}, passCredentials=True)

    async def fetch(url, digest):
        server.entries.clear()
        server.publish("app", "1.0.0", urls=[f"{front.url}/{url}"], digest=digest[7:])
        shutil.rmtree(tmp_path / "cache", ignore_errors=True)
        return await process(repository, LOGIN).fetch(chart())

    for url, digest in [("app:1.0.0", layer), ("app", manifest), (f"app@{manifest}", "")]:
        assert (await fetch(url, digest)).digest == layer
    with pytest.raises(SourceError, match="digest mismatch"):
        await fetch("app:1.0.0", http_server.digest(b"other"))
    assert not any("Basic" in (request.authorization or "") for request in front.requests)

    verify = {"provider": "cosign", "secretRef": {"name": "keys"}}
    with pytest.raises(SourceError, match="not of type oci, and releases nothing unverified"):
        await process(repository, LOGIN).fetch(chart(verify=verify))


async def test_a_range_skips_the_tags_that_helm_does_not_list(registry, process, tmp_path):
    digest = registry.push_chart(charts.package(tmp_path, "app", "1.0.0"))
    for tag in ("v2.0.0", "2.01.0", "2.0.0-rc.01", "1.0.1-rc.0a_01"):
        registry.tag("app", digest, tag)
    artifacts = process(sources.repository(registry.url, type="oci", insecure=True))
    for wanted, chosen in [("*", "1.0.0"), (">=0-0", "1.0.1-rc.0a+01"), ("v2.0.0", "v2.0.0")]:
        assert (await artifacts.fetch(chart(version=wanted))).revision == chosen
    with pytest.raises(SourceError, match=r"a range skips a tag such as 'v2\.0\.0'"):
        await artifacts.fetch(chart(version="2.x"))


async def test_a_range_takes_tags_with_a_v_if_there_are_no_others(registry, process, tmp_path):
    registry.push_chart(charts.package(tmp_path, "app", "v1.2.0"))
    artifacts = process(sources.repository(registry.url, type="oci", insecure=True))
    assert (await artifacts.fetch(chart(version="1.x"))).revision == "v1.2.0"
