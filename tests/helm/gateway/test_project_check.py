"""The gateway checks Helm's writes against the projects by itself, with no dry run before."""

import pytest
import yaml

from helmrunner.api.project import ReleaseProject
from helmrunner.api.resources import CRD, NAMESPACE, SERVICE_ACCOUNT
from helmrunner.helm.context import ReleaseOptions
from helmrunner.helm.errors import ActionError
from helmrunner.helm.project_rules import ProjectRules
from helmrunner.projects.reader import ProjectReader
from helmrunner.release.projects import ProjectSet
from tests.support import charts, projects

ACCOUNT = "apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: robot}\n"
NO_ACCOUNTS = {"deniedKinds": [{"kind": "ServiceAccount"}]}


def with_project(bench, helm, *, after_record=False, labels=None, **spec):
    """`after_record` brings the project into force once Helm has stored its new revision."""
    project = ReleaseProject.parse(projects.manifest("shop", namespace=bench.namespace, **spec))
    project_set = ProjectSet.of([project], bench.namespace, labels or {})

    async def admit():
        if after_record and await helm.storage.last() is None:
            return None
        release = bench.helm_release()
        return ProjectRules(
            project_set, release, bench.cluster, ProjectReader(bench.kube).live_labels
        )

    return helm.with_options(ReleaseOptions(admit=admit))


async def refusal(action):
    with pytest.raises(ActionError) as raised:
        await action
    (violation,) = raised.value.violations
    assert violation.rule in raised.value.cause
    return violation.subject


async def test_each_way_of_writing_is_checked(bench, crd_group):
    here = bench.namespace
    chart = bench.chart({"cm.yaml": charts.CONFIG_MAP, "account.yaml": ACCOUNT})
    crd = charts.crd(crd_group, ["size"])
    with_crd = bench.chart(files={"crds/gizmo.yaml": yaml.safe_dump(crd)})
    async with bench.hold() as helm:
        helm = with_project(bench, helm, **NO_ACCOUNTS)
        assert await refusal(helm.install(chart)) == f"ServiceAccount/{here}/robot"
        assert (await refusal(helm.install(with_crd))).startswith(CRD.kind)
    assert (bench.history(), await bench.find()) == ([], None)
    assert await bench.kube.find(CRD, "", crd["metadata"]["name"]) is None

    for name, server_side in ("applied", True), ("created", False):
        async with bench.hold(name, install={"serverSideApply": server_side}) as helm:
            helm = with_project(bench, helm, after_record=True, **NO_ACCOUNTS)
            assert await refusal(helm.install(chart)) == f"ServiceAccount/{here}/robot"
        assert bench.history(name) == ["failed"]
    assert await bench.find("robot", SERVICE_ACCOUNT) is None

    # The failed revision names the account, which someone else has made by now.
    await bench.kube.create(SERVICE_ACCOUNT, {"metadata": {"namespace": here, "name": "robot"}})
    async with bench.hold("created") as helm:
        outcome = await with_project(bench, helm, **NO_ACCOUNTS).uninstall()
    assert [notice.reason for notice in outcome.notices] == ["ObjectKept"]
    assert await bench.find("robot", SERVICE_ACCOUNT)


async def test_a_release_cannot_take_its_namespace_out_of_the_project(bench):
    here, labels = bench.namespace, {"project": "shop"}
    await bench.kube.patch(NAMESPACE, "", here, {"metadata": {"labels": labels}})
    spec = {
        "namespaces": {"selector": {"matchLabels": labels}},
        "allowedClusterKinds": [{"kind": "Namespace"}],
        "labels": labels,
    }

    def chart(value):
        metadata = {"name": here, "labels": {"project": value}}
        return bench.chart(
            {
                "ns.yaml": yaml.safe_dump(
                    {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}
                )
            }
        )

    async with bench.hold() as helm:
        late = with_project(bench, helm, after_record=True, **spec)
        assert await refusal(late.install(chart("none"))) == f"Namespace/{here}"
        helm = with_project(bench, helm, **spec)
        assert await refusal(helm.upgrade(chart("x"))) == f"Namespace/{here}"
        assert (await helm.upgrade(chart("shop"))).record.version == 2
    live = await bench.kube.get(NAMESPACE, "", here)
    assert live["metadata"]["labels"]["project"] == "shop"
