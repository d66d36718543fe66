"""The simulated node, which acts as scheduler, kubelet, storage and load balancer."""

import asyncio
import contextlib
import datetime
import logging
import ssl
import sys
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from aiohttp import web

from helmrunner.api import resources
from helmrunner.api.resources import Key, Object, Resource
from helmrunner.kube import errors, watch
from helmrunner.kube.client import KubeClient
from helmrunner.kube.config import ClusterConfig
from helmrunner.release.conditions import timestamp
from helmrunner.sandbox import outcomes, pod_status
from helmrunner.sandbox.folder import Folder

NAME = "sandbox"
_MANAGER = "sandbox-node"
_CONCURRENT_WRITES = 16
_LOG_POLL_SECONDS = 0.25

_log = logging.getLogger(__name__)

Reconcile = Callable[[Object], Awaitable[float | None]]
"""Updates one object's status, and returns the seconds after which to requeue it."""


class Node:
    def __init__(self, kube: KubeClient) -> None:
        self._kube = kube
        self._slots = asyncio.Semaphore(_CONCURRENT_WRITES)
        self._first_seen: dict[str, float] = {}
        self._reported: dict[str, outcomes.PodOutcome] = {}

    async def register(self, port: int) -> None:
        labels = {"kubernetes.io/hostname": NAME, "kubernetes.io/os": "linux"}
        node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": NAME, "labels": labels}}
        capacity = {"cpu": "1000", "memory": "4Ti", "pods": "100000"}
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
            "capacity": capacity,
            "allocatable": capacity,
            "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": timestamp()}],
        }
        registered = await self._kube.apply(resources.NODE, node, manager=_MANAGER)
        await self._write_status(resources.NODE, registered, status)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._follow(resources.POD, self._reconcile_pod))
            group.create_task(self._follow(resources.PERSISTENT_VOLUME_CLAIM, self._reconcile_pvc))
            group.create_task(self._follow(resources.SERVICE, self._reconcile_service))

    async def container_log(self, request: web.Request) -> web.StreamResponse:
        """Serves the log annotation, dated at the Pod's start, and with `follow` later lines."""
        key, query = Key(request.match_info["namespace"], request.match_info["pod"]), request.query
        if (pod := await self._kube.find(resources.POD, *key)) is None:
            raise web.HTTPNotFound
        response = web.StreamResponse(headers={"Content-Type": "text/plain"})

        async def write(lines: list[str], written: str) -> None:
            prefix = f"{written} " if query.get("timestamps") == "true" else ""
            await response.write("".join(f"{prefix}{line}\n" for line in lines).encode())

        lines, started = _log_of(pod), pod["status"].get("startTime") or timestamp()
        age = time.time() - datetime.datetime.fromisoformat(started).timestamp()
        too_old = age > float(query.get("sinceSeconds", "inf"))
        tail = 0 if too_old else int(query.get("tailLines", len(lines)))
        with contextlib.suppress(ConnectionError):
            await response.prepare(request)
            await write(lines[max(0, len(lines) - tail) :], started)
            while query.get("follow") == "true" and pod and pod["status"].get("phase") == "Running":
                await asyncio.sleep(_LOG_POLL_SECONDS)
                if request.transport is None:
                    break
                if pod := await self._kube.find(resources.POD, *key):
                    await write(_log_of(pod)[len(lines) :], timestamp())
                    lines = _log_of(pod)
        return response

    async def _follow(self, resource: Resource, reconcile: Reconcile) -> None:
        """Reconciles the latest version of each object, in one task per object."""
        latest: dict[Key, Object] = {}
        changes: dict[Key, asyncio.Event] = {}

        async def work(key: Key, changed: asyncio.Event) -> None:
            while key in latest:
                changed.clear()
                requeue_after = await self._try(reconcile, latest[key])
                if requeue_after is None and not changed.is_set():
                    break
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(changed.wait(), requeue_after)
            del changes[key]

        async with asyncio.TaskGroup() as group:
            async for change, obj in watch.follow(self._kube, resource):
                if change == "SYNCED":
                    continue
                key = Key.of(obj)
                if change != "DELETED":
                    latest[key] = obj
                elif gone := latest.pop(key, None):
                    self._first_seen.pop(gone["metadata"]["uid"], None)
                    self._reported.pop(gone["metadata"]["uid"], None)
                if key not in changes:
                    changes[key] = asyncio.Event()
                    group.create_task(work(key, changes[key]))
                changes[key].set()

    async def _try(self, reconcile: Reconcile, obj: Object) -> float | None:
        try:
            async with self._slots:
                return await reconcile(obj)
        except (errors.NotFound, errors.Conflict):
            return None  # The object has changed or gone, so an event will follow.
        except errors.KubeError as error:
            _log.warning("%s %s: %s", obj.get("kind"), Key.of(obj), error)
            return 1.0 if error.transient else None

    async def _reconcile_pod(self, pod: Object) -> float | None:
        metadata, spec, uid = pod["metadata"], pod["spec"], pod["metadata"]["uid"]
        finished = pod["status"].get("phase") in ("Succeeded", "Failed")
        if "deletionTimestamp" in metadata:
            if metadata.get("finalizers") and not finished:
                # A Job may remove its finalizer only once the Pod has stopped.
                await self._write_status(resources.POD, pod, {"phase": "Failed"})
            if metadata.get("deletionGracePeriodSeconds"):
                await self._kube.delete(resources.POD, *Key.of(pod), uid=uid, grace_seconds=0)
            return None
        if finished or spec.get("schedulingGates"):
            return None
        if not spec.get("nodeName"):
            target = {"kind": "Node", "name": NAME}
            binding = {"metadata": {**Key.of(pod)._asdict(), "uid": uid}, "target": target}
            await self._kube.create(resources.POD, binding, manager=_MANAGER, subresource="binding")
            return None
        age = time.monotonic() - self._first_seen.setdefault(uid, time.monotonic())
        outcome, requeue_after = outcomes.predict(pod, age=max(age, 0))
        if self._reported.get(uid) != outcome:
            status = pod_status.status(pod, outcome, now=timestamp())
            await self._write_status(resources.POD, pod, status)
            self._reported[uid] = outcome
            if warning := pod_status.warning(pod, outcome):
                await self._warn(pod, *warning)
        return requeue_after

    async def _reconcile_pvc(self, claim: Object) -> None:
        if claim["status"].get("phase") != "Bound":
            modes, capacity = claim["spec"]["accessModes"], claim["spec"]["resources"]["requests"]
            status = {"phase": "Bound", "accessModes": modes, "capacity": capacity}
            await self._write_status(resources.PERSISTENT_VOLUME_CLAIM, claim, status)

    async def _reconcile_service(self, service: Object) -> None:
        if service["spec"].get("type") == "LoadBalancer" and not service["status"]["loadBalancer"]:
            namespace, name = Key.of(service)
            balancer = {"ingress": [{"hostname": f"{name}.{namespace}.sandbox.invalid"}]}
            await self._write_status(resources.SERVICE, service, {"loadBalancer": balancer})

    async def _write_status(self, resource: Resource, obj: Object, status: Object) -> None:
        # The uid keeps the write from landing on a new object of the same name.
        patch = {"metadata": {"uid": obj["metadata"]["uid"]}, "status": status}
        key = Key.of(obj)
        await self._kube.patch(resource, *key, patch, manager=_MANAGER, subresource="status")

    async def _warn(self, pod: Object, reason: str, message: str) -> None:
        key, uid = Key.of(pod), pod["metadata"]["uid"]
        event = {
            "metadata": {"namespace": key.namespace, "generateName": f"{key.name[:200]}-"},
            "involvedObject": {"apiVersion": "v1", "kind": "Pod", "uid": uid, **key._asdict()},
            "type": "Warning",
            "reason": reason,
            "message": message,
            "source": {"component": "kubelet", "host": NAME},
            "count": 1,
            "firstTimestamp": timestamp(),
            "lastTimestamp": timestamp(),
        }
        await self._kube.create(resources.EVENT, event, manager=_MANAGER)


async def serve(folder: Folder, port: int) -> None:
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=folder.data / "ca.crt")
    tls.verify_mode = ssl.CERT_REQUIRED
    tls.load_cert_chain(folder.data / "server.crt", folder.data / "server.key")
    async with KubeClient(ClusterConfig.load(folder.kubeconfig)) as kube:
        node = Node(kube)
        await node.register(port)
        app = web.Application()
        app.router.add_get("/containerLogs/{namespace}/{pod}/{container}", node.container_log)
        runner = web.AppRunner(app, access_log=None)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", port, ssl_context=tls).start()
        await node.run()


def _log_of(pod: Object) -> list[str]:
    return str(pod["metadata"].get("annotations", {}).get(outcomes.LOG, "")).splitlines()


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(message)s")
    asyncio.run(serve(Folder(Path(sys.argv[1])), int(sys.argv[2])))
