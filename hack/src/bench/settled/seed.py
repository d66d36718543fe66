"""Fills a cluster with settled releases, by copying one that the controller has installed."""

import asyncio
import sys
from dataclasses import dataclass

import orjson
from stage import NAMESPACE, VALUES, Stage

from helmrunner.api import resources
from helmrunner.api.resources import HELM_CHART, HELM_RELEASE, SECRET, Key, Object, Resource
from helmrunner.helm import objects
from helmrunner.helm.cluster import Cluster
from helmrunner.kube import watch
from helmrunner.kube.client import FIELD_MANAGER
from helmrunner.release import digests, record
from helmrunner.release.objects import manifest
from helmrunner.release.record import Record

MODEL = Key("modelspace", "modelname")
"""Its words occur nowhere in a chart, so a copy can replace them as text."""
_PER_NAMESPACE = 100
_AT_ONCE = 8


def keys(count: int) -> list[Key]:
    return [Key(f"team-{n // _PER_NAMESPACE}", f"app-{n}") for n in range(count)]


def release(on: Stage, key: Key, values: Object, interval: str) -> Object:
    found = on.manifest(key.name, values, interval=interval)
    found["metadata"]["namespace"] = key.namespace
    found["spec"]["chart"]["spec"]["sourceRef"]["namespace"] = NAMESPACE
    return found


@dataclass
class _Model:
    release: Object
    chart: Object
    secret: Object
    body: Object
    objects: list[tuple[Resource, Object]]


async def fill(on: Stage, count: int, interval: str) -> None:
    """Leaves `count` releases, of which the first was installed and the others are copies."""
    copies = keys(count - 1)
    for namespace in {key.namespace for key in (MODEL, *copies)}:
        await on.kube.create(resources.NAMESPACE, {"metadata": {"name": namespace}})
    model = await _install(on, interval)
    remaining = iter(enumerate(copies, 1))

    async def copy_remaining() -> None:
        for number, key in remaining:
            await _copy(on, model, key)
            if number % 1000 == 0:
                print(f"  copied {number} releases", file=sys.stderr, flush=True)

    await asyncio.gather(*(copy_remaining() for _ in range(_AT_ONCE)))


async def _install(on: Stage, interval: str) -> _Model:
    kube = on.kube
    async with on.helmrunner(), asyncio.timeout(300):
        await kube.apply(HELM_RELEASE, release(on, MODEL, VALUES, interval), manager="bench")
        async for _, found in watch.follow(kube, HELM_RELEASE, MODEL.namespace):
            conditions = found.get("status", {}).get("conditions", [])
            if {"Ready", "Healthy"} <= {c["type"] for c in conditions if c["status"] == "True"}:
                break
    chart = await kube.get(HELM_CHART, *found["status"]["helmChart"].split("/"))
    secret = await kube.get(SECRET, MODEL.namespace, record.secret_name(MODEL.name, 1))
    released = []
    for each in await objects.of_record(Cluster(kube), Record.from_secret(secret)):
        assert each.resource
        live = await kube.get(each.resource, each.id.namespace, each.id.name)
        # Helm and the gateway add labels and annotations to what the manifest has.
        added = {"labels": manifest.labels_of(live), "annotations": manifest.annotations_of(live)}
        added["annotations"].pop("deployment.kubernetes.io/revision", None)
        metadata = each.body["metadata"] | added | {"namespace": each.id.namespace}
        released.append((each.resource, each.body | {"metadata": metadata}))
    return _Model(found, chart, secret, record.decode(secret), released)


async def _copy(on: Stage, model: _Model, key: Key) -> None:
    def renamed(obj: Object) -> Object:
        text = orjson.dumps(obj).decode()
        copy = orjson.loads(
            text.replace(MODEL.name, key.name).replace(MODEL.namespace, key.namespace)
        )
        for assigned in ("uid", "resourceVersion", "managedFields", "creationTimestamp"):
            copy.get("metadata", {}).pop(assigned, None)
        return dict(copy)

    async def create_with_status(resource: Resource, obj: Object) -> Object:
        created = await on.kube.create(resource, obj)
        status = {"status": obj["status"]}
        return await on.kube.patch(resource, *Key.of(created), status, subresource="status")

    body, copy = renamed(model.body), renamed(model.release)
    copy["status"]["history"][0]["digest"] = digests.record_digest(body)
    created = await create_with_status(HELM_RELEASE, copy)
    await create_with_status(HELM_CHART, renamed(model.chart))
    secret = record.encode(renamed(model.secret), body)
    secret["metadata"]["labels"][record.OWNER_UID_LABEL] = created["metadata"]["uid"]
    await on.kube.create(SECRET, secret)
    for resource, obj in model.objects:
        await on.kube.apply(resource, renamed(obj), manager=FIELD_MANAGER)
