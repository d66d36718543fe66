"""With a version of Helm that is not known to be tested."""

from helmrunner.helm import tested_versions
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.gateway import discovery_cache
from helmrunner.helm.gateway.wait.deletions import DeletedEvent
from helmrunner.helm.runner import HelmRunner
from tests.helm.wait.test_waiting import check, failure_of
from tests.support import charts
from tests.support.runner import recording


async def test_the_pinned_helm_is_tested(bench):
    assert (bench.runner.warning, bench.runner.context.gateway.shortcuts) == ("", True)


async def test_every_action_works_without_the_shortcuts(bench, tools, monkeypatch):
    monkeypatch.setattr(tested_versions, "VERSIONS", ("4.0.0-alpha",))
    monkeypatch.delattr(discovery_cache, "trimmed")
    monkeypatch.delattr(DeletedEvent, "take_event")
    templates = {"a.yaml": charts.CONFIG_MAP, "b.yaml": charts.DEPLOYMENT}
    chart = bench.chart(templates | {"c.yaml": charts.JOB_HOOK, "d.yaml": charts.TEST_POD})
    checks = [check("ConfigMap", "true", failed="data.message == 'bad'")]
    async with HelmRunner(tools) as bench.runner:
        assert "is untested (tested: 4.0.0-alpha)" in bench.runner.warning
        bench.cluster = Cluster(bench.kube)
        with recording(bench.kube, monkeypatch) as sent:
            await bench.install(chart)
            await bench.test()
            await failure_of(bench.upgrade(chart, {"message": "bad"}, healthCheckExprs=checks))
            await bench.rollback(1)
            assert bench.history() == ["superseded", "failed", "deployed"]
            await bench.uninstall()
    lists = [target for _, target in sent if "/deployments?" in target]
    assert lists
    assert not any("labelSelector" in target for target in lists)


def test_the_controller_warns_at_its_start(start_controller, tools, tmp_path):
    (tmp_path / "kustomize").symlink_to(tools / "kustomize")
    (tmp_path / "helm").write_text("#!/bin/sh\necho v4.99.0\n")
    (tmp_path / "helm").chmod(0o755)
    controller = start_controller(environment={"HELMRUNNER_TOOLS_DIR": str(tmp_path)})
    assert "Helm 4.99.0 is untested" in controller.log
