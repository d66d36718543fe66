import asyncio
import base64
import json
import random

import pytest

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import CONFIG_MAP, HELM_RELEASE, SECRET
from helmrunner.controller.context import Context
from helmrunner.controller.releases.blocked import Blocked
from helmrunner.controller.releases.inputs.values import ValuesLoader
from helmrunner.controller.settings import Settings
from helmrunner.formats import yaml
from helmrunner.release.feature_gates import FeatureGates
from helmrunner.release.values import ValuesError, compose
from helmrunner.sources import values
from helmrunner.sources.lookup import ClusterLookup
from tests.support import charts
from tests.support.controller import DEDICATED
from tests.support.waiting import eventually

WATCHED = {"reconcile.fluxcd.io/watch": "Enabled"}
ECHO = """\
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  v: {{ toJson .Values | quote }}
  raw: {{ .Values.bytes | quote }}
  cast: {{ .Values.bytes | int64 | quote }}
  set: {{ .Values.limit | quote }}
"""


@pytest.fixture
def put(kube, namespace):
    """Writes a ConfigMap or a Secret, and returns a reference to it."""

    async def apply(resource, name, data, labels=None):
        if resource is SECRET:
            data = {key: base64.b64encode(text.encode()).decode() for key, text in data.items()}
        metadata = {"namespace": namespace, "name": name, "labels": labels or {}}
        obj = {"apiVersion": "v1", "kind": resource.kind, "metadata": metadata, "data": data}
        await kube.apply(resource, obj, manager="test")
        return {"kind": resource.kind, "name": name}

    return apply


@pytest.fixture
def unattended(kube, namespace):
    """Creates a HelmRelease that no controller process sees."""

    async def create(name, **spec):
        obj = {
            "apiVersion": HELM_RELEASE.api_version,
            "kind": HELM_RELEASE.kind,
            "metadata": {"namespace": namespace, "name": name, "labels": {DEDICATED: "nobody"}},
            "spec": {"interval": "1h", "chartRef": {"kind": "HelmChart", "name": "none"}, **spec},
        }
        return await kube.apply(HELM_RELEASE, obj, manager="test")

    return create


async def echoed(releases):
    return json.loads((await releases.data())["v"])


async def test_scalars_mean_what_they_mean_to_helm(releases, put, helm):
    strings = {"a": "0089", "b": "12e3", "c": "0o17", "d": "y", "e": "on", "f": "2031-02-03"}
    inline = strings | {"bytes": 52428800}
    plain = "date: 2031-02-03\ntime: 12:30\nflag: y\nmode: 0644\ndropped: null\n"
    archive = releases.package({"cm.yaml": ECHO}, values={"dropped": "default"})
    await releases.publish_archive(archive)
    config = await put(CONFIG_MAP, "config", {"values.yaml": plain, "limit": "52428800"})
    limit = config | {"valuesKey": "limit", "targetPath": "limit"}
    await releases.install(values=inline, valuesFrom=[config, limit])

    file = plain + "".join(f"{key}: {json.dumps(value)}\n" for key, value in inline.items())
    by_helm = helm("template", "web", archive, "-f", "-", "--set=limit=52428800", input=file)
    data = await releases.data()
    assert data == yaml.load(by_helm)["data"]
    assert (data["cast"], data["set"]) == ("52428800", "52428800")
    assert (await echoed(releases)).items() >= strings.items()
    await releases.reconcile()
    assert releases.history() == ["deployed"]


@pytest.mark.parametrize(("preserve", "tier"), [(False, "basic"), (True, "gold")])
async def test_removing_all_values(releases, preserve, tier):
    await releases.publish({"cm.yaml": ECHO}, values={"tier": "basic"})
    await releases.install(values={"tier": "gold"}, upgrade={"preserveValues": preserve})
    await releases.install(upgrade={"preserveValues": preserve})
    await releases.reconcile()
    await releases.ready()

    assert await echoed(releases) == {"tier": tier}
    # Where the values are kept, nothing changes, and a revision is not required.
    assert len(releases.history()) in ((1, 2) if preserve else (2,))


async def test_target_paths_from_a_watched_secret(releases, put, controller):
    await releases.publish({"cm.yaml": ECHO})
    content = {"peers": "north:70,south:71", "escaped": r"north:70\,south:71", "token": "k1"}
    secret = await put(SECRET, "s", content, WATCHED)
    peers = secret | {"valuesKey": "peers", "targetPath": "mesh.peers"}
    await releases.apply(valuesFrom=[peers])

    obj = await releases.not_ready("ValuesError", saying="/s' with key 'peers'")
    told = json.dumps([obj["status"], await releases.event("ValuesError")]) + controller.log
    assert "north:70" not in told
    assert "south:71" not in told
    assert releases.history() == []

    await releases.install(
        values={"app.ini": {"sinks": [{"host": "one", "token": "inline"}]}},
        valuesFrom=[
            secret | {"valuesKey": "token", "targetPath": r"app\.ini.sinks[0].token"},
            secret | {"valuesKey": "escaped", "targetPath": "mesh.escaped"},
            peers | {"literal": True},
        ],
    )
    assert await echoed(releases) == {
        "app.ini": {"sinks": [{"host": "one", "token": "k1"}]},
        "mesh": {"peers": "north:70,south:71", "escaped": "north:70,south:71"},
    }

    await put(SECRET, "s", content | {"token": "k2"}, WATCHED)
    await releases.ready(revision=2)
    assert (await echoed(releases))["app.ini"]["sinks"][0]["token"] == "k2"


async def test_merging_agrees_with_the_flux_cli(kube, put, unattended, flux):
    data = {
        "one": "a: {one: doc, deep: {k: 010}}\nl: [x, y, z]\ntop: 1e3\n---\nunread: 1",
        "two": "b: {k: null, j: 1:30}\na: {two: [n]}",
        "int": "7",
        "null": "null",
        "list": "{1,b}",
        "quoted": "'7'",
        "empty": "",
        "more": "x,b.k=true",
    }
    holders = [await put(CONFIG_MAP, "c", data), await put(SECRET, "s", data)]
    inline = {"a": {"one": 0, "two": 0, "deep": {"k": 0}}, "b": {"k": 0}, "l": [{"k": 0}], "top": 0}
    paths = ["a.one", "a.two", "a.deep.k", "a.new", "b.k", "top", "l[0]", "l[0].k", "l[2].k", "n.k"]
    chance, compared = random.Random(1), 0
    for _ in range(25):
        references = []
        for key in chance.choices(list(data), k=4):
            path = {} if key in ("one", "two") else {"targetPath": chance.choice(paths)}
            references.append(chance.choice(holders) | {"valuesKey": key} | path)
        obj = await unattended("web", values=inline, valuesFrom=references)
        theirs = flux.run("debug", "hr", "web", "--show-values")
        try:
            ours = await values.load(HelmRelease.parse(obj), ClusterLookup(kube))
        except ValuesError:
            assert "could not resolve" in theirs.stderr, references
        else:
            assert ours.data == yaml.load(theirs.stdout), references
            compared += 1
    assert compared >= 20


def test_preserved_is_what_helm_stores(helm, tmp_path):
    archive = charts.package(tmp_path)
    stored = {"m": {"kept": 1, "gone": 1, "new": 1}, "l": [1, 2], "flat": {"a": 1}, "deep": 1}
    given = {"m": {"gone": None, "new": 2}, "l": [3], "flat": 1, "deep": {"a": 1}, "none": None}
    helm("install", "web", archive, "-f", "-", input=json.dumps(stored) + "\n")
    for each in (given, given, {}):
        helm("upgrade", "web", archive, "--reuse-values", "-f", "-", input=json.dumps(each) + "\n")
        expected = compose.preserved(each, stored)
        stored = json.loads(helm("get", "values", "web", "-o", "json"))
        assert stored == expected


async def test_loader_caches_and_enqueues_only_those_concerned(
    kube, namespace, put, unattended, tmp_path
):
    config = await put(CONFIG_MAP, "config", {"values.yaml": "a: 1"}, WATCHED)
    quiet = await put(CONFIG_MAP, "quiet", {"values.yaml": "a: 1"})
    await put(SECRET, "remote", {"value": "one"}, WATCHED)
    settings = Settings(
        cache_dir=tmp_path, tools=tmp_path, watch_all_namespaces=False, runtime_namespace=namespace
    )
    context, enqueued = Context(settings, kube, None, external_sources=False), []
    store = context.store(HelmRelease)
    web = store.remember(await unattended("web", valuesFrom=[config]))
    store.remember(await unattended("unread", valuesFrom=[config]))
    store.remember(await unattended("unlabelled", valuesFrom=[quiet]))
    far = store.remember(await unattended("far", kubeConfig={"secretRef": {"name": "remote"}}))

    async def enqueues(*names):
        await eventually(lambda: len(enqueued) >= len(names))
        assert sorted(enqueued) == sorted(names)
        enqueued.clear()

    tasks = asyncio.all_tasks()
    async with context.exit_stack:
        loader = ValuesLoader(context, lambda key: enqueued.append(key.name))
        loader.watch.subscribe()
        context.started = True
        # These two read while the first listings are under way, and might have missed a change.
        first, _ = await asyncio.gather(loader.load(web), loader.load(far))
        await enqueues("web", "far")
        assert (await loader.load(web))[0] is first[0]

        await put(CONFIG_MAP, "quiet", {"values.yaml": "a: 2"})
        await put(CONFIG_MAP, "config", {"values.yaml": "a: 2"}, WATCHED)
        await enqueues("web", "unread")
        changed, digest = await loader.load(web)
        assert changed.data == {"a": 2}
        assert digest != first[1]

        await put(SECRET, "remote", {"value": "two"}, WATCHED)
        await enqueues("far")

        await kube.delete(CONFIG_MAP, namespace, "config")
        await enqueues("web", "unread")
        with pytest.raises(Blocked, match="not found"):
            await loader.load(web)
    assert asyncio.all_tasks() <= tasks


async def test_loader_without_rights_or_with_watches_off(kube, put, unattended, tmp_path, caplog):
    release = HelmRelease.parse(await unattended("web", valuesFrom=[await put(SECRET, "s", {})]))
    settings = Settings(cache_dir=tmp_path, tools=tmp_path)
    context = Context(settings, kube.impersonating("nobody"), None, external_sources=False)
    async with context.exit_stack:
        loader = ValuesLoader(context, print)
        loader.watch.subscribe()
        await eventually(lambda: "cannot watch secrets" in caplog.text)
        with pytest.raises(Blocked, match=r"/s' with key 'values\.yaml'.*forbidden"):
            await loader.load(release)

    gates = FeatureGates(disable_config_watchers=True)
    settings = Settings(cache_dir=tmp_path, tools=tmp_path, feature_gates=gates)
    tasks = asyncio.all_tasks()
    ValuesLoader(Context(settings, kube, None, external_sources=False), print).watch.subscribe()
    assert asyncio.all_tasks() == tasks
