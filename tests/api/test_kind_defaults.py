import pytest

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.meta import KubeObject
from helmrunner.api.project import ReleaseProject
from helmrunner.api.sources import SOURCE_KINDS


@pytest.mark.parametrize("kind", [HelmRelease, ReleaseProject, *SOURCE_KINDS.values()])
def test_a_kind_takes_its_type_from_its_resource(kind: type[KubeObject]) -> None:
    dumped = kind.parse({}).dump()
    assert (dumped["apiVersion"], dumped["kind"]) == (kind.resource.api_version, kind.resource.kind)
    assert KubeObject().kind == ""
