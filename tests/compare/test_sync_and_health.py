from dataclasses import replace

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import CONFIG_MAP, SECRET
from helmrunner.compare.sync_and_health import check
from helmrunner.helm.cluster import Cluster
from helmrunner.release.objects import manifest
from helmrunner.release.record import Record

MANIFEST = """
{apiVersion: v1, kind: Secret, metadata: {name: web}, stringData: {pin: "4711"}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: shared}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: absent}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: absent}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: hook, annotations: {helm.sh/hook: test}}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: excluded}}
---
{apiVersion: unserved.example/v1, kind: Gizmo, metadata: {name: unserved}}
"""


async def test_each_kind_of_finding(kube, namespace):
    rule = {"apiVersion": "v1", "kind": "Secret", "current": "int(data.pin) > 0"}
    spec = {"interval": "1m", "healthCheckExprs": [rule]}
    release = HelmRelease.parse({"metadata": {"name": "web", "namespace": namespace}, "spec": spec})
    record = Record({"name": "web", "namespace": namespace, "version": 1, "manifest": MANIFEST})
    secret, shared = manifest.parse(MANIFEST)[:2]
    secret["metadata"]["namespace"] = shared["metadata"]["namespace"] = namespace
    other = release.replace(spec=release.spec.replace(release_name="other"))
    await kube.apply(SECRET, manifest.marked_for(secret, release) | {"stringData": {"pin": "0815"}})
    await kube.apply(CONFIG_MAP, manifest.marked_for(shared, other))
    cluster, cache = Cluster(kube), {}

    found = await check(cluster, release, record, excluded_kinds=["ServiceAccount"], cache=cache)

    assert [(e.id.name, e.sync, e.health, e.changed, e.live) for e in found.objects] == [
        ("web", "OutOfSync", "Progressing", ("/data/pin",), None),
        ("shared", "OutOfSync", "Healthy", (), None),
        ("absent", "OutOfSync", "Missing", (), None),
        ("unserved", "Unknown", "Unknown", (), None),
    ]
    assert (found.sync, found.health) == ("OutOfSync", "Missing")
    assert found.objects[0].message == "it does not pass its health check; it differs at /data/pin"
    assert found.warnings == (
        f"ConfigMap/{namespace}/absent is rendered 2 times",
        "1 object(s) of the excluded kind ServiceAccount are not assessed",
        f"ConfigMap/{namespace}/shared is shared with the Helm release {namespace}/other",
    )

    again = await check(cluster, release, record, cache=cache, bodies=True)
    assert again.objects[0].live["data"] == {"pin": "MDgxNQ=="}
    assert replace(again.objects[0], live=None) == found.objects[0]
    assert not any(each.found.live for each in cache.values())

    nobody = cluster.impersonating(f"system:serviceaccount:{namespace}:nobody")
    blind = await check(nobody, release, record, cache=cache)
    assert {(each.sync, each.health) for each in blind.objects} == {("Unknown", "Unknown")}
    assert "cannot get" in blind.objects[0].message
