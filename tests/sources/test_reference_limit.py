import pytest

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.release.values import ValuesError
from helmrunner.sources import values
from helmrunner.sources.lookup import StaticLookup


def release(count):
    references = [{"kind": "Secret", "name": f"v{n}", "optional": True} for n in range(count)]
    spec = {"interval": "1h", "valuesFrom": references}
    return HelmRelease.parse({"metadata": {"namespace": "team", "name": "web"}, "spec": spec})


async def test_missing_optional_references_count_before_any_is_read():
    assert (await values.load(release(256), StaticLookup([]))).data == {}
    with pytest.raises(ValuesError, match="more than 256 references"):
        await values.fetch(release(257), StaticLookup([]))
