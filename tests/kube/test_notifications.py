import asyncio
import socket

from aiohttp import web

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import EVENT
from helmrunner.kube import notifications
from helmrunner.kube.events import EventRecorder
from tests.support import http_server
from tests.support.waiting import eventually


def release(namespace):
    annotations = {"event.toolkit.fluxcd.io/team": "a", "private": "b"}
    metadata = {"namespace": namespace, "name": "web", "uid": "1", "resourceVersion": "7"}
    return HelmRelease.parse({"metadata": metadata | {"annotations": annotations}})


async def test_release_events_are_posted_as_flux_posts_them(kube, namespace, caplog):
    posted, answers = [], [503, 202, 429, 400]

    async def receive(request):
        assert (request.method, request.content_type) == ("POST", "application/json")
        posted.append(await request.json())
        return web.Response(status=answers.pop(0))

    async with http_server.serve() as server:
        server.files["/"] = receive
        async with (
            notifications.forwarding(server.url) as forward,
            EventRecorder(kube, "helm-controller", forward=forward) as recorder,
        ):
            obj, revision = release(namespace), {"helm.toolkit.fluxcd.io/revision": "1.0.0"}
            recorder.record(obj, "HelmChartCreated", "text")
            recorder.record(obj, "InstallFailed", "no room", warning=True, annotations=revision)
            recorder.record(obj, "Duplicate", "text")
            recorder.record(obj, "Refused", "text")

    assert [(each["reason"], each["severity"]) for each in posted] == [
        ("InstallFailed", "error"),
        ("InstallFailed", "error"),
        ("Duplicate", "info"),
        ("Refused", "info"),
    ]
    [event] = await kube.list(EVENT, namespace, fields="reason=InstallFailed")
    assert posted[0] == {
        "involvedObject": {
            "apiVersion": "helm.toolkit.fluxcd.io/v2",
            "kind": "HelmRelease",
            "namespace": namespace,
            "name": "web",
            "uid": "1",
            "resourceVersion": "7",
        },
        "severity": "error",
        "timestamp": event["lastTimestamp"],
        "message": "no room",
        "reason": "InstallFailed",
        "metadata": {"event.toolkit.fluxcd.io/team": "a", **revision},
        "reportingController": "helm-controller",
        "reportingInstance": socket.gethostname(),
    }
    assert [line for line in caplog.messages if "--events-addr" in line] == [
        "the event Refused did not reach --events-addr: it answered 400"
    ]


async def test_a_stuck_receiver_blocks_nothing(kube, namespace, monkeypatch):
    monkeypatch.setattr(notifications, "QUEUE_LENGTH", 2)
    posted, unstuck = [], asyncio.Event()

    async def receive(request):
        posted.append((await request.json())["reason"])
        await unstuck.wait()
        return web.Response(status=202)

    async with http_server.serve() as server:
        server.files["/"] = receive
        async with (
            notifications.forwarding(server.url) as forward,
            EventRecorder(kube, "helm-controller", forward=forward) as recorder,
        ):
            recorder.record(release(namespace), "A", "text")
            await eventually(lambda: posted)
            for reason in "BCDE":
                recorder.record(release(namespace), reason, "text")
            await recorder.flush()
            assert len(await kube.list(EVENT, namespace)) == 5
            unstuck.set()
    assert list(dict.fromkeys(posted)) == ["A", "D", "E"]
