import logging

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import EVENT
from helmrunner.kube import events
from helmrunner.kube.events import EventRecorder


def release(namespace, name="web"):
    annotations = {"event.toolkit.fluxcd.io/team": "a", "private": "b"}
    metadata = {"namespace": namespace, "name": name, "uid": "1", "annotations": annotations}
    return HelmRelease.parse({"metadata": metadata})


async def test_events_arrive_in_order_with_repeats_folded(kube, namespace, flux):
    web = release(namespace)
    async with EventRecorder(kube, "helm-controller") as recorder:
        for _ in range(3):
            recorder.record(web, "InstallFailed", "no room", warning=True)
        recorder.record(web, "InstallSucceeded", "done", annotations={"x.io/revision": "1"})
        recorder.record(release(namespace, "x" * 253), "Long", f"cause{'.' * 100_000}tail")
    failed, succeeded, long = await kube.list(EVENT, namespace)
    assert (failed["type"], failed["reason"], failed["count"]) == ("Warning", "InstallFailed", 3)
    assert succeeded["metadata"]["annotations"] == {
        "event.toolkit.fluxcd.io/team": "a",
        "x.io/revision": "1",
    }
    assert long["message"].startswith("cause") and long["message"].endswith("tail")
    assert len(long["message"]) <= events.LONGEST_MESSAGE
    shown = flux("events")
    assert "HelmRelease/web" in shown and "x3" in shown and "no room" in shown


async def test_an_expired_event_is_made_again_and_losses_are_only_logged(
    kube, namespace, caplog, monkeypatch
):
    monkeypatch.setattr(events, "QUEUE_LENGTH", 2)
    web = release(namespace)
    async with EventRecorder(kube, "helm-controller") as recorder:
        recorder.record(release("no-such-namespace"), "Lost", "text")
        recorder.record(web, "Again", "text")
        await recorder.flush()
        [event] = await kube.list(EVENT, namespace)
        await kube.delete(EVENT, namespace, event["metadata"]["name"])
        for reason in ("Crowded", "Again", "Last"):
            recorder.record(web, reason, "text")
    listed = await kube.list(EVENT, namespace)
    assert [(e["reason"], e["count"]) for e in listed] == [("Again", 1), ("Last", 1)]
    assert [r.getMessage() for r in caplog.records if r.levelno >= logging.WARNING] == [
        "the event Crowded was not recorded: too many events are waiting"
    ]
