import json
import re
from pathlib import Path

import pytest

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import CONFIG_MAP, HELM_RELEASE, HELM_REPOSITORY, Key
from helmrunner.controller.metrics import objects
from tests.support import metrics
from tests.support.waiting import eventually

ROOT = Path(__file__).parents[2]
HISTOGRAM = "gotk_reconcile_duration_seconds"
MARKER = "marker-in-the-values"


def test_durations_fall_into_fluxs_buckets():
    durations = objects.Durations("HelmRelease")
    for seconds in (0.01, 0.5, 2000):
        durations.observe(Key("apps", "web"), seconds)
    found = metrics.Scrape("".join(objects.durations_text([durations])))
    buckets = found.find(f"{HISTOGRAM}_bucket", kind="HelmRelease", namespace="apps", name="web")
    assert [each.value for each in buckets] == [1, 1, 1, 2, 2, 2, 2, 2, 2, 2, 3]
    # Flux's are ExponentialBucketsRange(0.01, 1800, 10).
    bounds = [0.01 * 180_000 ** (step / 9) for step in range(10)] + [float("inf")]
    assert [float(each.labels["le"]) for each in buckets] == pytest.approx(bounds)
    assert found.value(f"{HISTOGRAM}_sum") == pytest.approx(2000.51)
    assert found.value(f"{HISTOGRAM}_count") == 3


def test_no_name_of_a_chart_can_spoil_the_text():
    name = 'a"} 1\nforged{b="\\'
    snapshot = {"name": "web", "namespace": "apps", "version": 1, "chartName": name}
    others = ["digest", "status", "chartVersion", "configDigest", "firstDeployed", "lastDeployed"]
    snapshot |= dict.fromkeys(others, "")
    raw = {"metadata": {"namespace": "apps", "name": "web"}, "status": {"history": [snapshot]}}
    release = HelmRelease.parse(raw | {"spec": {"interval": "1h"}})
    gauges = objects.ReleaseGauges()
    gauges.changed(None, release)
    found = metrics.Scrape("".join(gauges.text()))
    assert found.value("helmrunner_release_info", chart=name, ready="Unknown") == 1
    assert "forged" not in found.names


async def test_the_life_of_releases_in_metrics(releases, controller, kube, namespace):
    async def states(name):
        found = await metrics.scrape(controller)
        gauges = [s for s in found.samples if s.name.startswith("helmrunner_release_")]
        ours = [s for s in gauges if s.labels.items() >= {("namespace", namespace), ("name", name)}]
        return {s.name.removeprefix("helmrunner_release_") for s in ours if s.value}

    async def becomes(name, *expected):
        async def check():
            assert await states(name) == {"info", *expected}

        await eventually(check)

    before = await metrics.scrape(controller)
    await releases.publish()
    await releases.apply(values={"message": MARKER}, driftDetection={"mode": "warn"})
    await kube.create(CONFIG_MAP, {"metadata": {"namespace": namespace, "name": "taken"}})
    await releases.apply("taken", install={"disableTakeOwnership": True})
    await releases.apply("stalled", annotations={"helmrunner.io/misspelt": MARKER})
    await releases.apply("asleep", suspend=True)
    await becomes("web", "ready", "synced", "healthy")
    await becomes("stalled", "stalled")
    await becomes("asleep", "suspended")
    await releases.not_ready("InstallFailed", "taken")
    await releases.patch("taken", suspend=True)
    await kube.patch(CONFIG_MAP, namespace, "web", {"data": {"message": "edited"}})
    await becomes("web", "ready", "healthy", "drifted")
    await releases.patch(driftDetection={"mode": "enabled"})
    await becomes("web", "ready", "synced", "healthy")

    now = await metrics.scrape(controller)

    def rise(name, **labels):
        return now.value(name, **labels) - before.value(name, **labels)

    for outcome in ("succeeded", "failed"):
        assert rise("helmrunner_actions_total", action="install", outcome=outcome) >= 1
        assert rise("helmrunner_action_duration_seconds_sum", action="install", outcome=outcome) > 0
    for phase in ("queue", "source", "values", "slot", "helm", "drift"):
        assert rise("helmrunner_phase_duration_seconds_sum", phase=phase) > 0, phase
    assert rise("helmrunner_drifted_objects_total", outcome="detected") >= 2
    assert rise("helmrunner_drifted_objects_total", outcome="corrected") >= 1
    for result in ("error", "requeue_after", "success"):
        assert rise("controller_runtime_reconcile_total", controller="helmrelease", result=result)
    web = {"namespace": namespace, "name": "web"}
    details = {"chart": "demo", "version": "0.1.0", "ready_reason": "InstallSucceeded"}
    assert now.value("helmrunner_release_info", **web, **details, healthy="True") == 1
    kinds = {each.labels["kind"] for each in now.find(f"{HISTOGRAM}_count", namespace=namespace)}
    assert kinds == {"HelmRelease", "HelmChart", "HelmRepository"}
    watches = [("reconciled", "HelmRelease"), ("referenced", "Secret"), ("released", "ConfigMap")]
    for watch, kind in watches:
        assert now.value("helmrunner_watch_up", watch=watch, kind=kind) == 1
    assert now.value("leader_election_master_status") == now.value("helmrunner_api_server_up") == 1
    assert MARKER not in now.text
    _check_dashboard(now)
    _check_manual(now)

    await releases.patch("taken", suspend=False)
    await releases.annotate({"helmrunner.io/misspelt": None}, "stalled")
    for name in ("web", "taken", "stalled", "asleep"):
        await kube.delete(HELM_RELEASE, namespace, name)
    await kube.delete(HELM_REPOSITORY, namespace, "charts")

    async def has_forgotten():
        samples = (await metrics.scrape(controller)).samples
        assert not {(s.name, s.labels["name"]) for s in samples if namespace in s.labels.values()}

    await eventually(has_forgotten, 20)


def _check_dashboard(served):
    dashboard = json.loads((ROOT / "charts/helmrunner/dashboards/helmrunner.json").read_text())
    queries = [t["expr"] for panel in dashboard["panels"] for t in panel.get("targets", [])]
    queries += [v["definition"] for v in dashboard["templating"]["list"] if v["type"] == "query"]
    for query in queries:
        # Each metric is written with braces, and each of its fixed matchers must find a series.
        selectors = re.findall(r"(\w+)\{(.*?)\}", query)
        assert selectors, query
        for name, matchers in selectors:
            assert served.find(name, **dict(re.findall(r'(\w+)="([^"$]*)"', matchers))), query
        labels = {label for name, _ in selectors for s in served.find(name) for label in s.labels}
        for group in re.findall(r"\b(?:by|on) \((.*?)\)", query):
            assert set(group.split(", ")) <= labels | {"$namespace_label", "pod"}, query


def _check_manual(served):
    manual = (ROOT / "docs/reference/monitoring.md").read_text()
    described = set(re.findall(r"^\| `([a-z]+_[a-z]+_?\w*)` \|", manual, re.MULTILINE))
    names = {f.name + ("_total" if f.type == "counter" else "") for f in served.families}
    assert described == {name for name in names if not name.startswith("process_")}
