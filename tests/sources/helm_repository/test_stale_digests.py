import asyncio
import shutil

import pytest

from helmrunner.api.sources import HelmChart, HelmRepository
from helmrunner.helm import chart as packaged
from helmrunner.sources.artifacts import Artifacts
from helmrunner.sources.errors import SourceError
from tests.support import charts, http_server, sources

CHART = HelmChart.parse(sources.chart())
STALE = "0" * 64
HINT = "digest mismatch.* helmrunner.io/index-digests: ignore"


def annotated(url, value="ignore"):
    repository = sources.repository(url)
    repository["metadata"]["annotations"] = {"helmrunner.io/index-digests": value}
    return repository


async def test_the_opt_out_still_pins_the_real_digest(server, process, tmp_path):
    content = server.publish("app", "1.0.0", digest=STALE)
    artifacts = process(annotated(server.url))
    artifact = await artifacts.fetch(CHART)
    assert artifact.digest == http_server.digest(content)
    with pytest.raises(SourceError, match=HINT):
        await artifacts.repositories.pull(
            HelmRepository.parse(sources.repository(server.url)), "app", ""
        )
    with pytest.raises(SourceError, match='must be "check" or "ignore", not "true"'):
        await process(annotated(server.url, "true")).fetch(CHART)

    async def reopen():
        shutil.rmtree(tmp_path / "cache")
        stored = CHART.replace(status=CHART.status.replace(artifact=artifact))
        async with process(annotated(server.url)).open(stored) as path:
            return path.read_bytes()

    assert await reopen() == content
    server.files["/app-1.0.0.tgz"] = http_server.archive("app", "1.0.0+other")
    with pytest.raises(SourceError, match=f"digest mismatch: expected {artifact.digest}, [^;]*$"):
        await reopen()


async def test_a_dependency_and_an_entry_in_a_registry(server, registry, tmp_path):
    registry.push_chart(charts.package(tmp_path / "db", "db", "1.0.0"))
    server.publish("db", "1.0.0", digest=STALE, urls=[f"{registry.url}/db"])
    (folder := tmp_path / "app").mkdir()
    needs = f"dependencies: [{{name: db, version: 1.x, repository: '{server.url}'}}]"
    (folder / "Chart.yaml").write_text(f"apiVersion: v2\nname: app\nversion: 1.0.0\n{needs}")

    async def package(*objects):
        async with Artifacts.for_objects(objects, tmp_path / "cache") as artifacts:
            await artifacts.package(folder, tmp_path / "app.tgz", namespace="team")
        return packaged.unpack((tmp_path / "app.tgz").read_bytes())

    with pytest.raises(SourceError, match=HINT):
        await package()
    assert "charts/db-1.0.0/Chart.yaml" in await package(annotated(server.url))


async def test_a_preview(server, fleet):
    server.publish("demo", "1.0.0", digest=STALE)
    repository = fleet.charts | {"spec": {"interval": "1h", "url": server.url}}
    fleet.write({"clusters/main/charts.yaml": repository})
    assert "index-digests: ignore" in (await asyncio.to_thread(fleet.render, code=2)).err
    repository["metadata"]["annotations"] = {"helmrunner.io/index-digests": "ignore"}
    fleet.write({"clusters/main/charts.yaml": repository})
    await asyncio.to_thread(fleet.render)
