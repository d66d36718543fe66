import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from helmrunner.api import meta
from helmrunner.api.resources import GIT_REPOSITORY, HELM_RELEASE, OCI_REPOSITORY, SECRET
from helmrunner.controller.releases.shard_claim import CLAIM
from helmrunner.release import record
from helmrunner.release.annotations import WINDOW
from tests.support import metrics, origins, rollout
from tests.support.releases import condition
from tests.support.rollout import FOLLOWS, ROLLS_BACK, SOAK, VERIFY_FOR

pytestmark = pytest.mark.simulated_node


async def reconciles(controller):
    found = await metrics.scrape(controller)
    return found.value("controller_runtime_reconcile_time_seconds_count", controller="helmrelease")


async def test_a_crash_while_no_controller_runs_stops_the_rollout(own_releases, start_controller):
    releases, first = own_releases, start_controller("--no-cross-namespace-refs")
    await releases.publish(rollout.app("1.0.0"), "1.0.0")
    await releases.apply("staging", annotations={VERIFY_FOR: "5s"}, upgrade=ROLLS_BACK)
    await releases.apply(annotations={FOLLOWS: "staging", SOAK: "5s"})
    await releases.apply("far", annotations={FOLLOWS: "elsewhere/staging"})
    await releases.stalled("AccessDenied", "far")
    await asyncio.gather(releases.ready("staging"), releases.ready())
    assert condition(await releases.find("staging"), "Verified") is None

    await releases.publish(rollout.app("1.1.0"), "1.1.0")
    await rollout.recorded(
        releases, "staging", lambda e: e.healthy_since and "1.1" in e.chart.version
    )
    first.kill()
    obj = await releases.has("Verified", "Unknown", "Verifying", "staging")
    await rollout.crash(releases, "staging")
    await rollout.time_has_passed(condition(obj, "Healthy")["lastTransitionTime"], 6)

    start_controller()
    obj = await releases.stalled(name="staging")
    assert "turned Degraded after the upgrade: Deployment/" in condition(obj, "Ready")["message"]
    assert releases.history("staging") == ["superseded", "failed", "deployed"]
    assert (await releases.data("staging"))["version"] == "1.0.0"
    await rollout.waits(releases, "web", "it turned Degraded after the upgrade")
    assert releases.history() == ["deployed"]


async def test_a_wave_of_another_shard_passes_a_version_without_polling(
    releases, start_controller, kube
):
    own = start_controller()
    wave = {"wave": releases.namespace}
    await releases.publish(version="1.0.0")
    await releases.publish(version="1.0.0", name="other")
    releases.labels = wave
    await releases.apply("a", annotations={VERIFY_FOR: "1s"})
    await releases.apply("b", version="1.0.0")
    await releases.apply("unrelated", chart="other")
    releases.labels = start_controller.labels
    await releases.install(annotations={FOLLOWS: f"wave={releases.namespace}", SOAK: "2s"})
    releases.labels = {}

    await releases.publish(version="1.1.0")
    await rollout.waits(releases, "web", f"{releases.namespace}/b has not run it")
    await rollout.recorded(releases, "a", lambda e: e.healthy_since and e.chart.version == "1.1.0")
    await releases.has("Verified", "True", name="a")
    await rollout.recorded(releases, "a", lambda run: run.has_passed(2))
    await releases.publish(version="1.2.0")
    await rollout.runs(releases, "a", "1.2.0")
    await rollout.recorded(releases, "a", lambda e: e.chart.version == "1.2.0" and e.has_passed(2))

    await releases.patch("b", chart={"spec": {"version": "1.1.0"}})
    await rollout.recorded(releases, "b", lambda e: e.healthy_since and e.chart.version == "1.1.0")
    before = await reconciles(own)
    await rollout.runs(releases, "web", "1.1.0")
    await rollout.waits(releases, "web", "demo@1.2.0")
    assert await reconciles(own) - before <= 3, "each is for a change of a leader's record"


async def test_a_missing_leader_an_empty_selector_and_a_cycle_hold_the_change(releases):
    here = releases.namespace
    await releases.publish(version="1.0.0")
    await releases.install(version="1.0.0", annotations={FOLLOWS: "staging"})
    await releases.publish(version="1.1.0")
    await releases.patch(chart={"spec": {"version": "1.1.0"}})
    await rollout.waits(releases, "web", f"its leader {here}/staging was not found")
    await releases.annotate({FOLLOWS: f"nobody={here}"})
    await rollout.waits(releases, "web", f"matches 'nobody={here}'")
    await releases.annotate({FOLLOWS: "staging"})
    await releases.install("staging", annotations={FOLLOWS: "web"})
    await rollout.waits(releases, "web", f"cycle: {here}/web -> {here}/staging -> {here}/web")
    await releases.ready(revision=1)

    closed = "-".join(f"{datetime.now(UTC) + timedelta(hours=each):%H:%M}" for each in (2, 3))
    await releases.annotate({WINDOW: closed})
    assert condition(await releases.reconcile(), "Synced")["reason"] == "AwaitingLeaders"
    await releases.annotate({FOLLOWS: None}, "staging")
    await releases.has("Synced", "False", "OutsideWindow")
    await releases.annotate({WINDOW: None})
    await rollout.runs(releases, "web", "1.1.0")


async def test_a_follower_goes_by_the_content_of_any_source(releases, registry, git_repository):
    kube, here = releases.kube, releases.namespace
    oci = {
        "url": f"{registry.url}/demo",
        "insecure": True,
        "ref": {"semver": "1.x"},
        "interval": "1h",
    }
    sources = {OCI_REPOSITORY: oci, GIT_REPOSITORY: git_repository.spec(ref={"semver": "1.x"})}

    async def publish(version, text, *, mirrored):
        await releases.publish(origins.templates(text), version)
        registry.push_chart(releases.package(origins.templates(mirrored), version))
        git_repository.commit(origins.chart_files(version, mirrored))
        git_repository.tag(f"v{version}")
        for resource, spec in sources.items():
            source = releases.manifest(resource, "mirror", **spec)
            source["metadata"]["annotations"] = {meta.REQUESTED_AT: version}
            await kube.apply(resource, source, manager="test")

    await publish("1.0.0", "one", mirrored="one")
    await releases.install("staging")
    following = {FOLLOWS: "staging", SOAK: "1h"}
    await origins.apply(releases, "GitRepository", "mirror", following)
    await releases.apply(
        "oci", annotations=following, chartRef={"kind": "OCIRepository", "name": "mirror"}
    )
    await asyncio.gather(releases.ready(), releases.ready("oci"))

    await publish("1.1.0", "two", mirrored="two")
    await rollout.recorded(
        releases, "staging", lambda e: e.healthy_since and "1.1" in e.chart.version
    )
    await publish("1.2.0", "three", mirrored="tampered")
    for name in ("web", "oci"):
        await rollout.waits(releases, name, f"{here}/staging ran other files under that version")
        await releases.annotate({SOAK: "0s"}, name)
        await rollout.runs(releases, name, "1.1.0")
        await rollout.waits(releases, name, "demo@1.2.0")
        assert (await releases.data(name))["files"] == "two"


async def test_a_first_install_and_a_reinstall_avoid_a_failed_version(releases):
    await releases.publish(rollout.app("1.0.0"), "1.0.0")
    await releases.install("staging")
    await releases.install("early", annotations={FOLLOWS: "staging", SOAK: "1h"})
    await rollout.recorded(releases, "staging", lambda run: run.verified)
    await releases.publish({"cm.yaml": "{{ fail `broken` }}"}, "1.1.0")
    await rollout.waits(releases, "early", "it failed on")

    uninstalls = {"remediation": {"remediateLastFailure": True, "strategy": "uninstall"}}
    options = {"upgrade": uninstalls, "values": {"replicas": -1}}
    await releases.apply(annotations={FOLLOWS: "staging", SOAK: "1h"}, **options)
    await releases.not_ready("InstallFailed", saying="demo@1.0.0")
    await releases.patch(values=None)
    await rollout.runs(releases, "web", "1.0.0")
    await releases.patch(values={"replicas": -1})
    await releases.event("UninstallSucceeded")
    await releases.not_ready("InstallFailed", saying="demo@1.0.0")


async def test_a_leader_that_runs_other_files_passes_nothing(releases, helm):
    await releases.publish(version="1.0.0")
    await releases.install("staging")
    await releases.install(annotations={FOLLOWS: "staging", SOAK: "1h"})
    await releases.publish(version="1.1.0")
    await rollout.waits(releases, "web", "it soaks on")
    await releases.patch("staging", suspend=True)
    await asyncio.to_thread(helm, "rollback", "staging", "--force-conflicts")
    await releases.annotate({SOAK: "1ms"})
    await rollout.waits(releases, "web", "has yet to be Ready and Healthy with it")
    assert releases.history() == ["deployed"]


async def test_a_leader_whose_record_does_not_name_its_content(releases, kube):
    await releases.publish(version="1.0.0")
    await releases.install()
    await releases.patch(chart={"spec": {"version": "1.0.0"}})
    await releases.publish(version="1.1.0")
    await releases.install("staging")
    await releases.has("Healthy", "True", name="staging")
    await releases.until(lambda o: CLAIM not in o["metadata"].get("annotations", {}), "staging")
    assert "annotations" not in (await releases.find("staging"))["metadata"]
    unlabelled = {"metadata": {"labels": {record.CHART_CONTENT_LABEL: None}}}
    await kube.patch(SECRET, releases.namespace, record.secret_name("staging", 1), unlabelled)
    await releases.reconcile("staging")

    following = {"metadata": {"annotations": {FOLLOWS: "staging"}}}
    moved = {"spec": {"chart": {"spec": {"version": "1.1.0"}}}}
    await kube.patch(HELM_RELEASE, releases.namespace, "web", following | moved)
    await rollout.runs(releases, "web", "1.1.0")
