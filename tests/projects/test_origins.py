"""Tracing a chart that Flux's source-controller has built."""

import pytest

from helmrunner.api.sources import HelmChart
from helmrunner.projects.origins import SourceOrigins
from helmrunner.sources.errors import SourceError
from helmrunner.sources.lookup import StaticLookup
from tests.sources import conftest
from tests.support import charts, http_server, sources
from tests.support.projects import project_set

server, process = conftest.server, conftest.process

KEYS = [{"name": "platform", "publicKey": "-----BEGIN PUBLIC KEY-----"}]


async def test_artifacts_of_flux(server, process, git_repository, tmp_path):
    commit = git_repository.commit({"README": "unsigned"})
    content = server.files["/demo.tgz"] = charts.package(tmp_path).read_bytes()

    def made_by_flux(obj, revision, *, ready="True", **status):
        artifact = {"url": f"{server.url}/demo.tgz", "path": "demo.tgz", "revision": revision}
        artifact |= {"digest": http_server.digest(content), "lastUpdateTime": ""}
        conditions = [{"type": "Ready", "status": ready, "reason": "Any"}]
        return obj | {"status": {"artifact": artifact, "conditions": conditions, **status}}

    async def findings(version, *, git_ready="True", chart_ready="True", **spec):
        revision = f"main@sha1:{commit}"
        git = sources.manifest("GitRepository", git_repository.spec(), name="repo")
        git = made_by_flux(git, revision, ready=git_ready)
        chart = sources.chart(sourceRef={"kind": "GitRepository", "name": "repo"})
        observed = {"observedSourceArtifactRevision": revision}
        chart = HelmChart.parse(made_by_flux(chart, version, ready=chart_ready, **observed))
        origins = SourceOrigins(process(git), StaticLookup([git]))
        found = await origins.violations(project_set(**spec), chart, confirm=True)
        return [each.why for each in found]

    assert await findings("0.1.0", sources=[git_repository.url]) == []
    assert "not a permitted source" in (await findings("0.1.0", sources=[]))[0]
    assert "reconcileStrategy: Revision" in (await findings("0.1.0", signingKeys=KEYS))[0]
    assert "is unsigned" in (await findings(f"0.1.0+{commit[:12]}", signingKeys=KEYS))[0]
    for stale in {"git_ready": "False"}, {"chart_ready": "False"}:
        with pytest.raises(SourceError, match="its artifact's origin is unknown"):
            await findings("0.1.0", **stale)
