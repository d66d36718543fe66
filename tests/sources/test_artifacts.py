import asyncio
import gzip
import shutil

import pytest
from aiohttp import web

from helmrunner.api.sources import Artifact, HelmChart, HelmRepository
from helmrunner.helm import chart as charts
from helmrunner.sources.errors import SourceError
from helmrunner.sources.helm_repository import repositories
from tests.support import http_server, sources

CHART = HelmChart.parse(sources.chart())
FILE = "/app-1.0.0.tgz"


def having(source, artifact):
    return source.replace(status=source.status.replace(artifact=artifact))


async def fetched(artifacts, **spec):
    chart = HelmChart.parse(sources.chart(**spec))
    return having(chart, await artifacts.fetch(chart))


async def content(artifacts, source):
    async with artifacts.open(source) as path:
        return path.read_bytes()


@pytest.mark.parametrize("entry", [{}, {"digest": None}], ids=["digest", "no digest"])
async def test_one_download_serves_every_chart(server, process, entry):
    published = server.publish("app", "1.0.0", **entry)
    artifacts = process(sources.repository(server.url))
    fleet = await asyncio.gather(*(fetched(artifacts, name=f"c{n}") for n in range(50)))
    for chart in (*fleet, await fetched(artifacts)):
        assert await content(artifacts, chart) == published
    assert [request.path for request in server.requests] == ["/index.yaml", FILE]


async def test_the_exact_revision_survives_corruption_wiping_and_outage(server, process, tmp_path):
    published = server.publish("app", "1.0.0")
    repository = sources.repository(server.url)
    artifacts = process(repository)
    chart = await fetched(artifacts)
    server.publish("app", "2.0.0")

    for path in (tmp_path / "cache/artifacts").iterdir():
        path.write_bytes(b"x" * path.stat().st_size)
    assert await content(artifacts, chart) == published
    shutil.rmtree(tmp_path / "cache")
    assert await content(process(repository), chart) == published

    server.files[FILE] = http_server.archive("impostor", "1.0.0")
    server.requests.clear()
    assert await content(process(repository), chart) == published
    assert not server.requests
    shutil.rmtree(tmp_path / "cache")
    with pytest.raises(SourceError, match="digest mismatch"):
        await content(artifacts, chart)


async def test_the_cache_is_bounded_but_spares_open_files(server, process, tmp_path):
    sizes = [len(server.publish("app", f"1.0.{n}")) for n in range(6)]
    limit = 3 * max(sizes)
    repository = sources.repository(server.url)
    artifacts = process(repository, max_cache_bytes=limit)
    async with artifacts.open(await fetched(artifacts, version="1.0.0")) as locked:
        neighbour = process(repository, max_cache_bytes=limit)
        for n in range(1, 6):
            await fetched(neighbour, version=f"1.0.{n}")
        assert locked.exists()
        assert sum(path.stat().st_size for path in locked.parent.iterdir()) <= limit


async def test_the_index_is_requested_conditionally(server, process, tmp_path):
    server.publish("app", "1.0.0")
    repository = HelmRepository.parse(sources.repository(server.url))
    artifacts = process()
    first = await artifacts.fetch(repository)
    assert await artifacts.fetch(having(repository, first)) == first
    shutil.rmtree(tmp_path / "cache")
    assert await content(artifacts, having(repository, first)) == server.files["/index.yaml"]
    server.publish("app", "2.0.0")
    assert (await artifacts.fetch(repository)).revision != first.revision
    assert server.statuses == [200, 304, 200, 200]


@pytest.mark.parametrize(("second", "conditional"), [("00", False), ("01", True)])
async def test_a_date_is_relied_on_only_once_its_second_is_over(
    server, process, second, conditional
):
    async def index(request):
        date = "Mon, 01 Jan 2024 00:00:{} GMT".format
        headers = {"Last-Modified": date("00"), "Date": date(second)}
        return web.Response(text="apiVersion: v1", headers=headers)

    server.files["/index.yaml"] = index
    artifacts = process()
    for _ in range(2):
        await artifacts.fetch(HelmRepository.parse(sources.repository(server.url)))
    assert ("If-Modified-Since" in server.requests[1].headers) is conditional


async def test_a_chart_labelled_as_gzip_encoded_keeps_its_bytes(server, process):
    published = server.publish("app", "1.0.0")

    async def labelled(request):
        return web.Response(body=published, headers={"Content-Encoding": "gzip"})

    server.files[FILE] = labelled
    artifacts = process(sources.repository(server.url))
    assert await content(artifacts, await fetched(artifacts)) == published


async def test_bad_downloads_are_refused_and_leave_nothing(server, process, tmp_path):
    local = tmp_path / "local.tgz"
    local.write_bytes(http_server.archive("app", "1.0.0"))

    async def huge(request):
        response = web.StreamResponse()
        response.content_length = repositories.MAX_CHART_BYTES + 1
        await response.prepare(request)
        return response

    async def silent(request):
        await asyncio.Event().wait()

    server.files |= {"/huge": huge, "/silent": silent, "/page": b"<html>"}
    server.files["/escape"] = charts.pack("app", {"../../x": b""})
    server.redirect("/local", local.as_uri())
    server.redirect("/loop", "/loop")
    cases = {
        local.as_uri(): "only http:// and https://",
        "local": "only http:// and https://",
        f"{server.url.replace('http', 'oci')}/../app:1.0.0": "needs a repository name",
        "loop": "more than 10 redirects",
        "huge": "larger than the limit of 50 MiB",
        "silent": "timed out after 1s",
        "page": "not a gzipped tar archive",
        "escape": "outside its folder",
    }
    for n, url in enumerate(cases):
        server.publish("app", f"1.0.{n}", urls=[url], digest="")
    server.publish("app", "2.0.0", digest="0" * 64)
    artifacts = process(sources.repository(server.url, timeout="1s"))
    for n, message in enumerate(cases.values()):
        with pytest.raises(SourceError, match=message):
            await fetched(artifacts, version=f"1.0.{n}")
    with pytest.raises(SourceError, match="digest mismatch") as caught:
        await fetched(artifacts, version="2.0.0")
    assert caught.value.reason == "ChartPullError"
    assert [path.suffix for path in (tmp_path / "cache/artifacts").iterdir()] == [".yaml"]


async def test_the_index_limit_counts_decompressed_bytes(server, process, monkeypatch):
    async def index(request):
        return web.Response(body=gzip.compress(b" " * 2**21), headers={"Content-Encoding": "gzip"})

    monkeypatch.setattr(repositories, "MAX_INDEX_BYTES", 2**20)
    server.files["/index.yaml"] = index
    with pytest.raises(SourceError, match="larger than the limit of 1 MiB"):
        await process(sources.repository(server.url)).fetch(CHART)


async def test_another_controllers_artifact_is_retried_and_checked(server, process):
    async def recovering(request):
        return web.Response(status=503) if server.count("/a") < 2 else web.Response(body=b"chart")

    def external(digest):
        fields = {"path": "a", "revision": "1.0.0", "last_update_time": "2024-01-01T00:00:00Z"}
        return having(CHART, Artifact(url=f"{server.url}/a", digest=digest, **fields))

    server.files["/a"] = recovering
    artifacts = process()
    for _ in range(2):
        assert await content(artifacts, external(http_server.digest(b"chart"))) == b"chart"
    assert server.statuses == [503, 200]
    with pytest.raises(SourceError, match="digest mismatch"):
        await content(artifacts, external(http_server.digest(b"other")))
    with pytest.raises(SourceError, match="is not a sha256"):
        await content(artifacts, external("sha256:../../x"))


async def test_verify_on_an_http_repository_fails_closed(server, process):
    server.publish("app", "1.0.0")
    with pytest.raises(SourceError, match=r"does not support spec\.verify"):
        await fetched(process(sources.repository(server.url)), verify={"provider": "cosign"})
