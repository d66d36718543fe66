"""Reading ahead for Helm saves requests in a row, and changes no result."""

import re

import pytest

from helmrunner.api.resources import CONFIG_MAP
from helmrunner.helm.errors import ActionError
from helmrunner.helm.gateway import read_ahead
from helmrunner.helm.objects import listing
from tests.support.runner import recording

COUNT = 24
MAPS = f"""
{{{{- range until {COUNT} }}}}
---
apiVersion: v1
kind: ConfigMap
metadata: {{name: map-{{{{ . }}}} }}
data: {{round: "{{{{ $.Release.Revision }}}}"}}
{{{{- end }}}}
"""
LAST = f"map-{COUNT - 1}"


@pytest.fixture(autouse=True)
def early_and_timeless(monkeypatch):
    monkeypatch.setattr(read_ahead, "AFTER_READS", 4)
    monkeypatch.setattr(read_ahead, "MAX_AGE_SECONDS", 3600)


def of_maps(sent):
    """Each request for one of the ConfigMaps, as in `GET 3`."""
    found = (re.match(r"(\w+) .*/configmaps/map-(\d+)", " ".join(each)) for each in sent)
    return [f"{each[1]} {each[2]}" for each in found if each]


def reads(sent):
    return [each for each in of_maps(sent) if each.startswith("GET")]


async def test_reads_do_not_add_a_round_trip_for_each_object(bench, monkeypatch):
    chart = bench.chart({"a.yaml": MAPS})
    with recording(bench.kube, monkeypatch) as sent:
        await bench.install(chart)
    assert len(reads(sent)) == 4, "neither Helm's check of owners nor the last check reads more"

    with recording(bench.kube, monkeypatch) as sent:
        await bench.upgrade(chart)
    order = of_maps(sent)
    assert len(reads(sent)) == COUNT
    assert all(order.index(f"GET {n + 1}") < order.index(f"PATCH {n}") for n in range(COUNT - 1))
    assert all(order.index(f"GET {n + 2}") > order.index(f"PATCH {n}") for n in range(COUNT - 2))

    with recording(bench.kube, monkeypatch) as sent:
        await bench.uninstall()
    assert len(reads(sent)) == COUNT, "each object is read once, just before its deletion"
    assert await bench.find(LAST) is None


async def test_an_object_of_someone_else_is_still_found(bench):
    await bench.kube.create(CONFIG_MAP, {"metadata": {"name": LAST, "namespace": bench.namespace}})
    with pytest.raises(ActionError, match=f"{LAST}.* exists and cannot be imported"):
        await bench.install(bench.chart({"a.yaml": MAPS}), install={"disableTakeOwnership": True})
    assert await bench.find("map-0") is None


@pytest.mark.parametrize("status", [403, 404])
async def test_without_a_list_each_object_is_read(bench, faulty, monkeypatch, status):
    faulty.fail(r"GET .*/configmaps\?", status)
    with recording(bench.cluster.kube, monkeypatch) as sent:
        await bench.install(bench.chart({"a.yaml": MAPS}), install={"disableWait": True})
    assert len(reads(sent)) == COUNT


@pytest.mark.parametrize("why", ["too old", "too long"])
async def test_a_list_that_may_lack_an_object_is_not_used(bench, monkeypatch, why):
    if why == "too old":
        monkeypatch.setattr(read_ahead, "MAX_AGE_SECONDS", 0)
    else:
        monkeypatch.setattr(listing, "NAMES_PER_READ", 1)
        for number in range(13):
            metadata = {"name": f"a-{number}", "namespace": bench.namespace}
            await bench.kube.create(CONFIG_MAP, {"metadata": metadata})
    with recording(bench.kube, monkeypatch) as sent:
        await bench.install(bench.chart({"a.yaml": MAPS}), install={"disableWait": True})
    assert len(reads(sent)) == COUNT


async def test_a_failed_early_read_is_repeated(bench, faulty, monkeypatch):
    chart = bench.chart({"a.yaml": MAPS})
    await bench.install(chart)
    faulty.fail(f"GET .*/{LAST}$", 404, times=1)
    with recording(bench.cluster.kube, monkeypatch) as sent:
        await bench.upgrade(chart)
    assert reads(sent).count(f"GET {COUNT - 1}") == 2
    assert (await bench.find(LAST))["data"] == {"round": "2"}


@pytest.mark.parametrize("server_side", [True, False])
async def test_an_object_that_goes_while_the_one_before_is_written_is_made_again(
    bench, faulty, server_side
):
    chart = bench.chart({"a.yaml": MAPS.replace(f"until {COUNT}", "until 2")})
    await bench.install(chart, install={"serverSideApply": server_side})
    pass_on = faulty._pass_on

    async def deleting_the_next(request, body):
        if request.method == "PATCH" and request.path.endswith("/map-0"):
            await bench.kube.delete(CONFIG_MAP, bench.namespace, "map-1")
        return await pass_on(request, body)

    faulty._pass_on = deleting_the_next
    await bench.upgrade(chart)
    assert (await bench.find("map-1"))["data"] == {"round": "2"}
