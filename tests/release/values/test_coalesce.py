"""The values that are worked out from a record, against those that real Helm gives templates."""

import json

import pytest
import yaml

from helmrunner.helm.command import HelmCommand
from helmrunner.release.values.coalesce import StoredChart, coalesce, undecided
from tests.support import charts

DUMP = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: dump}\nseen: {{ toJson .Values }}\n"
GIVEN = [
    {},
    {"image": {"tag": None, "new": None}, "ports": [3], "size": None, "gone": None, "map": "text"},
    {"global": {"zone": "b", "deep": {"er": {"a": 1}}}, "cache": {"global": {"zone": "shadowed"}}},
    {"global": {"deep": {"er": {"a": 1}}}, "cache": {"global": {"deep": {"er": {"b": 2}}}}},
    {"cache": {"size": None, "auth": {"user": None}, "common": {"level": 2}}, "empty": {"a": 1}},
    {"cache": {"enabled": False}, "queue": {"enabled": True}, "global": {"zone": None}},
]


def dependency(name, **more):
    return {"name": name, "version": "0.1.0", **more}


def packaged(folder, name, values, *subcharts, dependencies=None, **options):
    files = {f"charts/{each.name}": each.read_bytes() for each in subcharts}
    metadata = {"dependencies": dependencies} if dependencies else {}
    return charts.package(folder, name, values=values, files=files, metadata=metadata, **options)


async def installed(tools, archive, given):
    command = ["install", "web", archive, "--dry-run=client", "--output=json", "--values=-"]
    helm = HelmCommand(tools / "helm")
    return json.loads(await helm.run(command, json.dumps(given).encode() + b"\n"))


@pytest.mark.parametrize("given", GIVEN)
async def test_they_are_what_the_templates_see(tools, tmp_path, given):
    common = packaged(tmp_path, "common", {"level": 1}, templates={})
    own = {"size": 1, "auth": {"user": "a"}, "exports": {"data": {"imported": 1}}, "unset": None}
    own |= {"global": {"own": 1}, "config": {"global": {"interval": "1m"}}}
    redis = packaged(tmp_path, "redis", own, common, dependencies=[dependency("common")])
    declared = [
        dependency("redis", alias="cache", condition="cache.enabled") | {"import-values": ["data"]},
        dependency("redis", alias="queue", condition="queue.enabled"),
    ]
    defaults = {"image": {"name": "app", "tag": "1", "unset": None}, "ports": [1, 2], "size": 1}
    defaults |= {"map": {"a": 1}, "empty": {}, "global": {"zone": "a"}, "unset": None}
    defaults |= {"cache": {"enabled": True, "size": 2}, "queue": {"enabled": False}}
    templates = {"dump.yaml": DUMP}
    archive = packaged(
        tmp_path, "demo", defaults, redis, dependencies=declared, templates=templates
    )

    body = await installed(tools, archive, given)
    (seen,) = [each["seen"] for each in yaml.safe_load_all(body["manifest"]) if "seen" in each]
    chart = StoredChart.of(body)
    assert coalesce(given, chart.defaults, chart.subcharts) == seen
    assert (chart.without_defaults, chart.doubtful) == ((), ())


@pytest.mark.parametrize("given", [{}, {"sub": {"on": 1}}, {"sub": {"limits": {"cpu": 2}}}])
async def test_a_default_that_outlives_its_parents_null_is_undecided(tools, tmp_path, given):
    sub = packaged(tmp_path, "sub", {"size": 1, "limits": {"memory": 1}})
    how = {"dependencies": [dependency("sub")], "templates": {"dump.yaml": DUMP}}
    archive = packaged(tmp_path, "demo", {"sub": {"size": None, "limits": None}}, sub, **how)
    body = await installed(tools, archive, given)
    (seen,) = [each["seen"] for each in yaml.safe_load_all(body["manifest"]) if "seen" in each]
    outlived = {("sub", name) for name in seen["sub"].keys() & {"size", "limits"}}
    assert set(undecided(given, StoredChart.of(body))) == outlived


async def test_what_a_record_cannot_tell_is_named(tools, tmp_path):
    sub = packaged(tmp_path, "sub", {"size": 1, "config": {"global": {}}})
    undeclared = await installed(tools, packaged(tmp_path, "one", {}, sub), {})
    assert StoredChart.of(undeclared).without_defaults == (("sub",),)
    declared = packaged(tmp_path, "two", {}, sub, dependencies=[dependency("sub")])
    assert StoredChart.of(await installed(tools, declared, {})).doubtful == (("sub", "config"),)
