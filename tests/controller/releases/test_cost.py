"""What releases cost, counted at the API server and in the process table."""

import re
from collections import Counter
from pathlib import Path

import pytest

from tests.support import charts
from tests.support.runner import recording
from tests.support.waiting import eventually

pytestmark = pytest.mark.simulated_node

APP = {"cm.yaml": charts.CONFIG_MAP, "app.yaml": charts.DEPLOYMENT}


def children_seen(pid):
    """Page faults of the children that a process has reaped: zero until it has run one."""
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[8])


async def served(kube, verb, resource):
    async with kube.stream("GET", "/metrics") as response:
        lines = re.findall(r"^apiserver_request_total\{(.*)\} (\d+)", await response.text(), re.M)
    wanted = (f'verb="{verb}"', f',resource="{resource}"')
    return sum(int(count) for labels, count in lines if all(part in labels for part in wanted))


async def test_requests_of_one_upgrade(bench, monkeypatch):
    chart = bench.chart(APP)
    await bench.install(chart)
    with recording(bench.kube, monkeypatch) as sent:
        await bench.upgrade(chart, {"message": "two"})

    writes = Counter(method for method, _ in sent if method != "GET")
    assert writes == {"POST": 1, "PUT": 2, "PATCH": 2}, "the records, and each object once"
    lists = [target for _, target in sent if "labelSelector" in target and "watch" not in target]
    assert [target for target in lists if "resourceVersion=" not in target] == []
    assert len([target for _, target in sent if target.startswith("/apis?")]) <= 4
    assert len(sent) <= 28


async def test_settled_releases_write_nothing_and_start_no_helm(
    own_releases, start_controller, kube
):
    releases, names = own_releases, ["a", "b", "c"]
    first = start_controller()
    await releases.publish(APP)
    for name in names:
        await releases.apply(name, interval="500ms")
    for name in names:
        await releases.ready(name)
        await releases.has("Healthy", "True", name=name)
    first.stop()
    before = [await releases.find(name) for name in names]
    events = await releases.events("a")

    second = start_controller()
    started, lists = children_seen(second.pid), await served(kube, "LIST", "secrets")

    async def several_passes_each():
        return await served(kube, "LIST", "secrets") >= lists + 4 * len(names)

    await eventually(several_passes_each)
    assert [await releases.find(name) for name in names] == before
    assert await releases.events("a") == events
    assert children_seen(second.pid) == started
