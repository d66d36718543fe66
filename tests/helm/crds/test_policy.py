import json

import pytest

from helmrunner.api import meta
from helmrunner.api.resources import CRD, Resource
from helmrunner.helm.errors import ActionError
from tests.support import charts

CLUSTER_ROLE = Resource("rbac.authorization.k8s.io", "v1", "clusterroles", "ClusterRole", False)


async def fields(bench, group, kind="Gizmo"):
    live = await bench.kube.find(CRD, "", f"{kind.lower()}s.{group}")
    schema = live and live["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    return live and sorted(schema["properties"]["spec"]["properties"])


async def test_custom_resource_installs_with_its_crd_which_outlives_it(bench, crd_group):
    await bench.install(bench.chart(), name="warm")  # Discovery is now cached without the CRD.
    gizmo = f"apiVersion: {crd_group}/v1\nkind: Gizmo\nmetadata: {{name: one}}\nspec: {{size: s}}"
    files = {"crds/gizmo.yaml": json.dumps(charts.crd(crd_group, ["size"]))}
    outcome = await bench.install(bench.chart({"gizmo.yaml": gizmo}, files=files))

    assert [each.kind for each in outcome.objects] == ["Gizmo", "CustomResourceDefinition"]
    await bench.uninstall()
    live = await bench.kube.get(CRD, "", f"gizmos.{crd_group}")
    assert live["metadata"]["labels"][meta.ORIGIN_NAME_LABEL] == "web"


@pytest.mark.parametrize("server_side", [True, False])
async def test_only_create_replace_changes_a_crd(bench, crd_group, server_side):
    await bench.kube.create(CRD, charts.crd(crd_group, ["size", "tint"]), manager="someone")
    files = {"crds/gizmo.yaml": json.dumps(charts.crd(crd_group, ["size"]))}
    await bench.install(bench.chart(files=files), install={"serverSideApply": server_side})
    files["crds/widget.json"] = json.dumps(charts.crd(crd_group, ["size"], kind="Widget"))
    chart = bench.chart(files=files)

    (notice,) = (await bench.upgrade(chart)).notices
    assert f"gizmos.{crd_group} (differs), widgets.{crd_group} (missing)" in notice.message
    assert (await bench.upgrade(chart, upgrade={"crds": "Skip"})).notices == ()
    assert await fields(bench, crd_group, "Widget") is None

    await bench.upgrade(chart, upgrade={"crds": "Create"})
    assert await fields(bench, crd_group, "Widget") == ["size"]
    assert await fields(bench, crd_group) == ["size", "tint"]

    await bench.upgrade(chart, upgrade={"crds": "CreateReplace"})
    assert await fields(bench, crd_group) == ["size"]
    assert (await bench.upgrade(chart)).notices == ()


async def test_an_upgrade_that_fails_for_a_skipped_crd_names_it(bench, crd_group):
    await bench.install(bench.chart())
    gizmo = f"apiVersion: {crd_group}/v1\nkind: Gizmo\nmetadata: {{name: one}}"
    files = {"crds/gizmo.yaml": json.dumps(charts.crd(crd_group, ["size"]))}
    with pytest.raises(ActionError) as raised:
        await bench.upgrade(bench.chart({"gizmo.yaml": gizmo}, files=files))
    (notice,) = raised.value.outcome.notices
    assert f"gizmos.{crd_group} (missing)" in notice.message


async def test_skip_crds_counts_only_without_a_policy(bench, crd_group):
    chart = bench.chart(files={"crds/gizmo.yaml": json.dumps(charts.crd(crd_group, ["size"]))})
    await bench.install(chart, name="a", install={"skipCRDs": True})
    assert await fields(bench, crd_group) is None
    await bench.install(chart, name="b", install={"skipCRDs": True, "crds": "Create"})
    assert await fields(bench, crd_group) == ["size"]


async def test_disabled_subchart_brings_no_crd(bench, crd_group):
    definition = json.dumps(charts.crd(crd_group, ["size"]))
    addon = bench.chart({}, name="addon", files={"crds/gizmo.yaml": definition})
    dependency = {"name": "addon", "version": "0.1.0", "condition": "addon.active"}
    chart = bench.chart(
        files={"charts/addon-0.1.0.tgz": addon.path.read_bytes()},
        metadata={"dependencies": [dependency], "kubeVersion": ">=1.30.0-0 <1.36.0-0"},
    )
    policy = {"crds": "CreateReplace"}
    await bench.install(chart, {"addon": {"active": False}}, install=policy)
    assert await fields(bench, crd_group) is None
    await bench.upgrade(chart, {"addon": {"active": True}}, upgrade=policy)
    assert await fields(bench, crd_group) == ["size"]


async def test_bad_file_stops_everything_and_other_kinds_are_skipped(bench, crd_group):
    role = {"apiVersion": CLUSTER_ROLE.api_version, "kind": "ClusterRole"}
    role["metadata"] = {"name": bench.namespace}
    files = {
        "crds/a.yaml": f"{json.dumps(charts.crd(crd_group, ['size']))}\n---\n{json.dumps(role)}"
    }

    with pytest.raises(ActionError, match=r"CRD file crds/z\.yaml is not valid YAML"):
        await bench.install(bench.chart(files=files | {"crds/z.yaml": "a: [b"}))
    assert await fields(bench, crd_group) is None

    (notice,) = (await bench.install(bench.chart(files=files))).notices
    assert f"ClusterRole/{bench.namespace} in crds/a.yaml" in notice.message
    assert await fields(bench, crd_group) == ["size"]
    assert await bench.find(bench.namespace, CLUSTER_ROLE) is None
