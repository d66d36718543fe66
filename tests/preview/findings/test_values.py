"""Values without an effect, confirmed by real Helm."""

import contextlib
import json

import pytest

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.helm.chart import Chart
from helmrunner.helm.dry_run.probe import Probe
from helmrunner.helm.dry_run.render import DryRun
from helmrunner.helm.runner import HelmRunner
from helmrunner.preview.findings import values
from helmrunner.preview.findings.values import prober
from helmrunner.preview.render import RenderPlan
from helmrunner.release.values import Values
from tests.support import charts

RELEASE = HelmRelease.parse(
    {"metadata": {"name": "web", "namespace": "shop"}, "spec": {"interval": "1h"}}
)


def chart(*lines, values=None, name="demo", **options):
    """The options of a chart whose ConfigMap has a line for each `key: expression`."""
    text = f"apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\ndata:\n"
    for line in lines:
        key, _, expression = line.partition(": ")
        text += (
            line if line.startswith("{{") else f"  {key}: {{{{ {expression} | toJson | quote }}}}"
        )
        text += "\n"
    templates = {"map.yaml": text} | options.pop("templates", {})
    return {"name": name, "templates": templates, "values": values, **options}


class Probed:
    def __init__(self, runner, folder):
        self.runner, self.folder, self.renders, self.messages = runner, folder, 0, []

    def plan(self, options, version, given):
        archive = charts.package(self.folder, version=version, **options)
        values_ = given if isinstance(given, Values) else Values(given)
        return RenderPlan(DryRun(self.runner.context, RELEASE, Chart.read(archive), values_))

    def subchart(self, options):
        archive = charts.package(self.folder / "subcharts", **options)
        return {f"charts/{archive.name}": archive.read_bytes()}

    async def lost(self, old, new, given, old_values=None):
        base, plan = self.plan(old, "1.0.0", old_values or given), self.plan(new, "2.0.0", given)
        rendered = await plan.preview.render()
        found = await values.lost_since_base(lambda: contextlib.nullcontext(base), plan, rendered)
        return self._summary(found)

    async def unused(self, options, given):
        plan = self.plan(options, "1.0.0", given)
        return self._summary(await values.unused_in(plan, await plan.preview.render()))

    def _summary(self, found):
        self.messages = [each.message for each in found]
        assert all(each.severity == "warning" for each in found)
        return {each.value or each.kind: each.replacement for each in found}


@pytest.fixture
async def probed(tools, tmp_path, monkeypatch):
    render = Probe.render

    async def counted(probe, given):
        made.renders += 1
        return await render(probe, given)

    monkeypatch.setattr(Probe, "render", counted)
    async with HelmRunner(tools) as runner:
        made = Probed(runner, tmp_path)
        yield made


async def test_lost_values_are_named_with_what_they_became(probed):
    worker = {"cpu": "1", "memory": "1Gi", "paused": False}
    old = chart(
        "replicas: .Values.replicaCount",
        "worker: list .Values.slave.cpu .Values.slave.memory .Values.slave.paused",
        "labels: .Values.podLabels",
        "stale: .Values.stale",
        "debug: .Values.debug",
        'dotted: index .Values "log.level"',
        "user: .Values.runAsUser",
        "{{ range .Values.hosts }}",
        "host: list .name .path",
        "{{ end }}",
        "shadowed: .Values.oldName",
        "{{ if .Values.metrics.enabled }}",
        "port: list .Values.metrics.port .Values.metrics.tls",
        "{{ end }}",
        values={"slave": worker, "podLabels": {}, "runAsUser": 1, "metrics": {"enabled": True}},
    )
    new = chart(
        "replicas: .Values.scale.instances",
        "worker: list .Values.worker.cpu .Values.worker.memory .Values.worker.paused",
        "labels: .Values.pod.labels",
        "{{ range .Values.hosts }}",
        "host: .name",
        "{{ end }}",
        "shadowed: .Values.title | default .Values.oldName",
        "{{ if .Values.metrics.enabled }}",
        "port: list .Values.metrics.port .Values.metrics.tls",
        "{{ end }}",
        values={"scale": {"instances": 1}, "worker": worker, "pod": {"labels": {}}, "stale": "a"}
        | {"title": "t", "metrics": {"enabled": False}},
        templates={"NOTES.txt": "{{ if .Values.debug }}debug is removed{{ end }}"},
    )
    given = {
        "replicaCount": 3,
        "slave": {"cpu": "2", "memory": "2Gi", "paused": True},
        "podLabels": {"example.com/team": "a", "tier": "b"},
        "stale": "b",
        "debug": True,
        "log.level": "info",
        "runAsUser": None,
        "hosts": [{"name": "a", "path": "/"}],
        "oldName": "mine",
        "metrics": {"port": 9, "tls": True},
        "neverRead": 1,
    }
    assert await probed.lost(old, new, given) == {
        "replicaCount": "scale.instances",
        "slave": "worker",
        "podLabels": "pod.labels",
        "stale": "",
        "debug": "",
        r"log\.level": "",
        "runAsUser": "",
        "hosts[0].path": "",
        "oldName": "title",
        "metrics": "",
    }
    assert probed.messages[0] == (
        "The value replicaCount loses its effect in chart demo 2.0.0; "
        "it has probably become scale.instances."
    )
    assert probed.messages[-1].endswith("2.0.0, where metrics.enabled is off by default.")


async def test_values_that_still_count_raise_no_alarm(probed):
    names = ("same", "free", "hook", "viaTpl", "byKey", "cn", "later", "kept", "mode", "size")
    old = chart(*(f"{name}: .Values.{name}" for name in names), "port: .Values.off.port")
    hook = (
        'kind: Job\nmetadata: {name: j, annotations: {helm.sh/hook: test, x: "{{ .Values.hook }}"}}'
    )
    schema = {"properties": {"same": {"enum": ["default"]}}}
    new = chart(
        "same: .Values.same",
        "free: .Values.free",
        "viaTpl: tpl .Values.text .",
        'byKey: index .Values (lower "BY" | printf "%sKey")',
        "cert: (genCA .Values.cn 1).Cert",
        "random: list (randAlpha (int .Values.size)) now uuidv4",
        '{{ if ne .Values.mode "a" }}{{ fail "bad mode" }}{{ end }}',
        '{{ if lookup "v1" "Secret" "" "" }}{{ .Values.kept }}{{ end }}',
        "{{ if .Release.IsUpgrade }}{{ .Values.later }}{{ end }}",
        "{{ if .Values.off.enabled }}{{ .Values.off.port }}{{ end }}",
        values={"same": "default", "text": "{{ .Values.viaTpl }} {{ now }}"},
        templates={"hook.yaml": hook},
        files={"values.schema.json": json.dumps(schema)},
    )
    given = dict.fromkeys(names, "a") | {"same": "default", "free": {"x": {"y": True}}, "size": 9}
    assert await probed.lost(old, new, given | {"off": {"enabled": False, "port": 1}}) == {}


async def test_subcharts_aliases_globals_conditions_and_tags(probed):
    def umbrella(size, condition, tag, domain):
        db = chart(f"size: .Values.{size}", domain, name="db", values={size: "1Gi", "shared": {}})
        dependency = {"name": "db", "version": "0.1.0"}
        main = {"alias": "main", "import-values": [{"child": "shared", "parent": "imported"}]}
        listed = [main, {"alias": "spare", "condition": condition}, {"alias": "x", "tags": [tag]}]
        metadata = {"dependencies": [dependency | each for each in listed]}
        return chart("imported: .Values.imported", files=probed.subchart(db), metadata=metadata)

    old = umbrella("size", "spare.enabled", "extras", "domain: .Values.global.domain")
    new = umbrella("diskSize", "spare.install", "extras", "zone: .Values.global.zone")
    given = {
        "main": {"size": "2Gi"},
        "spare": {"enabled": False},
        "tags": {"extras": False},
        "global": {"domain": "example.test"},
        "imported": {"a": "b"},
    }
    assert await probed.lost(old, new, given) == {
        "main.size": "main.diskSize",
        "spare.enabled": "",
        "global.domain": "",
    }


async def test_many_values_take_few_renders_and_the_same_chart_none(probed):
    given = {f"v{n}": [f"text{n}", n, True][n % 3] for n in range(120)}
    lines = [f"{name}: .Values.{name}" for name in given]
    assert await probed.lost(chart(*lines), chart(*lines), given) == {}
    assert probed.renders == 0
    assert set(await probed.lost(chart(*lines), chart(*lines[6:]), given)) == set(list(given)[:6])
    assert probed.renders <= 10


async def test_a_check_that_cannot_be_finished_says_so(probed, monkeypatch):
    given = dict.fromkeys("abcdef", True)
    old, new = chart(*(f"{name}: .Values.{name}" for name in given)), chart("x: 1")
    needy = chart("a: .Values.a", "z: .Values.z.y")
    assert await probed.lost(needy, new, given, {"z": {"y": 1}}) == {"a": ""}
    assert await probed.lost(needy, new, given) == {"ValuesUnchecked": ""}
    assert probed.messages[0].endswith("chart demo 1.0.0 does not render with these values.")
    monkeypatch.setattr(prober, "MAX_RENDERS", 5)
    found = await probed.lost(old, new, given)
    assert list(found) == ["a", "b", "c", "ValuesUnchecked"]
    assert probed.messages[-1].startswith("The effect of d, e, f could not be checked: ")


async def test_a_chart_that_cannot_be_followed_is_judged_by_its_renders(probed):
    merged = '{{ $v := printf "values: %s" (toJson .Values) | fromYaml }}'
    lines = "labels: $v.values.labels", "{{ if $v.values.job.enabled }}{{ $v.values.job }}{{ end }}"
    defaults = {"labels": {}, "job": {"enabled": False, "env": {}}}
    old = chart(merged, "size: $v.values.size", *lines, values=defaults | {"size": 1})
    new = chart(merged, "size: $v.values.diskSize", *lines, values=defaults | {"diskSize": 1})
    given = {"size": 2, "labels": {"team": "a"}, "job": {"env": {"A": "b"}}}
    assert await probed.lost(old, new, given) == {"size": "diskSize"}
    assert await probed.unused(new, given | {"lables": {"a": "b"}}) == {"lables.a": "labels.a"}


async def test_unused_values_are_told_from_those_of_a_disabled_feature(probed):
    options = chart(
        "replicas: .Values.replicaCount",
        "image: .Values.image.digest | default .Values.image.tag",
        "resources: .Values.server.resources",
        "{{ range .Values.jobs }}",
        "job: list .schedule (toYaml . | sha1sum | len)",
        "{{ end }}",
        "{{ if .Values.ingress.enabled }}",
        "ingress: list .Values.ingress.className .Values.ingress.annotations",
        "{{ end }}",
        '{{ "  checksum/values" }}: {{ toYaml .Values | sha256sum }}',
        values={"image": {"tag": ""}, "ingress": {"enabled": False, "annotations": {}}}
        | {"server": {"resources": {}}, "stale": 1},
        templates={"NOTES.txt": "{{ .Values.greeting }}"},
    )
    given = {
        "replicaCuont": 2,
        "image": {"digest": "sha", "tag": "1"},
        "resources": {"limits": {"cpu": 1, "memory": 2}},
        "ingress": {"clasName": "a", "className": "b", "annotations": {"x/y": "z"}},
        "stale": 2,
        "greeting": "hi",
        "two\nlines": {"": 1},
        "jobs": [{"shedule": "@daily"}],
        "hunter2.secret": "x",
    }
    assert await probed.unused(options, Values(given, frozenset({"hunter2.secret"}))) == {
        "replicaCuont": "replicaCount",
        "resources.limits": "server.resources.limits",
        "ingress.clasName": "ingress.className",
        "stale": "",
        "jobs[0].shedule": "jobs[0].schedule",
        r'two\nlines.""': "",
        "<secret>": "",
    }
    assert probed.renders == 3
