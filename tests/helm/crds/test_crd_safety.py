"""CreateReplace changes all of a chart's CRDs, or none."""

import pytest
import yaml

from helmrunner.api.resources import CRD
from helmrunner.helm.errors import ActionError
from tests.support import charts


@pytest.mark.parametrize("server_side", [True, False])
async def test_one_bad_crd_stops_them_all(bench, crd_group, server_side):
    spec = {"install": {"serverSideApply": server_side}, "upgrade": {"crds": "CreateReplace"}}

    def chart(fields, second):
        first = charts.crd(crd_group, fields, kind="Anvil")
        return bench.chart(files={"crds/all.yaml": yaml.safe_dump_all([first, second])})

    def gizmo(*versions):
        return charts.crd(crd_group, ["size"], versions=versions)

    async def generation():
        return (await bench.kube.get(CRD, "", f"anvils.{crd_group}"))["metadata"]["generation"]

    await bench.install(chart(["old"], gizmo("v1")), **spec)

    with pytest.raises(ActionError, match=f"CRD gizmos.{crd_group} drops v1, .*migrate"):
        await bench.upgrade(chart(["new"], gizmo("v2")), **spec)
    rescoped = gizmo("v1")
    rescoped["spec"]["scope"] = "Cluster"
    with pytest.raises(ActionError, match=f"cannot apply CRD gizmos.{crd_group}.*immutable"):
        await bench.upgrade(chart(["new"], rescoped), **spec)
    assert (await generation(), bench.history()) == (1, ["deployed"])

    await bench.upgrade(chart(["new"], gizmo("v2", "v1")), **spec)
    migrated = {"status": {"storedVersions": ["v2"]}}
    await bench.kube.patch(CRD, "", f"gizmos.{crd_group}", migrated, subresource="status")
    await bench.upgrade(chart(["new"], gizmo("v2")), **spec)
    assert await generation() == 2
