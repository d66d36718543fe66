"""What is read from a chart's templates without running them."""

import time

import pytest
import yaml

from helmrunner.helm.chart import ChartError
from helmrunner.helm.chart.templates import flow, repeatable
from helmrunner.helm.chart.templates.reads import Access, Use
from helmrunner.helm.chart.tree import ChartTree
from tests.support import helm_eval

PATH = ("a", "b")


def reads(template, values=None, *, notes=True, **files):
    own = {"Chart.yaml": "name: demo", "templates/t.yaml": template} | files
    tree = ChartTree.of({name: text.encode() for name, text in own.items()})
    return flow.reads_of(tree, [values or {}], notes=notes)


@pytest.mark.parametrize(
    ("template", "use"),
    [
        ("{{ .Values.a.b }}", Use.NAMED),
        ("{{- $.Values.a.b -}}", Use.NAMED),
        ("{{ ((.Values).a).b }}", Use.NAMED),
        ("{{ with .Values.a }}{{ .b }}{{ end }}", Use.NAMED),
        ("{{ with .Values.x }}{{ else with .Values.a }}{{ .b }}{{ end }}", Use.NAMED),
        ("{{ $v := .Values.x }}{{ if 1 }}{{ $v = .Values.a }}{{ end }}{{ $v.b }}", Use.NAMED),
        ('{{ index .Values "a" "b" }}', Use.NAMED),
        ('{{ dig "a" "b" "" .Values.AsMap }}', Use.NAMED),
        ('{{ if hasKey .Values.a "b" }}{{ end }}', Use.NAMED),
        ('{{ range list "x" "a" }}{{ (get $.Values .).b }}{{ end }}', Use.NAMED),
        ("{{ range $k, $v := .Values.a }}{{ $k }}{{ end }}", Use.NAMED),
        ("{{ (.Values.a | default dict | merge .Values.x).b }}", Use.NAMED),
        ('{{ define "d" }}{{ .v.b }}{{ end }}{{ include "d" (dict "v" .Values.a) }}', Use.NAMED),
        ('{{ define "d" }}{{ (last .).b }}{{ end }}{{ template "d" list 1 .Values.a }}', Use.NAMED),
        (
            '{{ define "demo.d" }}{{ toYaml .Values.a }}{{ end }}'
            '{{ (include (printf "%s.d" .Chart.Name) . | fromYaml).b }}',
            Use.NAMED,
        ),
        ('{{ "}}" }}{{/* }} " */}}{{ .Values.a.b }}', Use.NAMED),
        ("{{ toYaml .Values.a | nindent 2 }}", Use.PART),
        ("{{ with .Values.a }}{{ tpl (toYaml .) $ }}{{ end }}", Use.PART),
        ("{{ toYaml .Values }}", Use.UNKNOWN),
        ("{{ include .Release.Name . }}", Use.UNKNOWN),
        ("{{ .Values.a.c }} {{ .Values.b }} .Values.a.b", Use.NONE),
        ("{{/* {{ .Values.a.b }} */}}{{- /* .Values.a.b */ -}}", Use.NONE),
        ("{{ toYaml .Values | sha256sum }}", Use.NONE),
        ("{{ if .Values.a }}{{ .Values.a.c }}{{ end }}", Use.NONE),
        ("{{ with .Values.x }}{{ .a.b }}{{ end }}", Use.NONE),
        ('{{ define "unused" }}{{ .Values.a.b }}{{ end }}', Use.NONE),
        ('{{ pick .Values.a "c" | toYaml }}', Use.NONE),
    ],
)
def test_a_value_is_followed(template, use):
    assert reads(template).use(PATH) == use


def test_notes_files_and_values_are_templates_too():
    text = "{{ .Values.a.b }}"
    assert reads("", {"x": [text]}).use(PATH) == Use.NAMED
    assert reads("", **{"files/x.conf": text}).use(PATH) == Use.NAMED
    assert reads("", **{"templates/NOTES.txt": text}).use(PATH) == Use.NAMED
    assert reads("", notes=False, **{"templates/NOTES.txt": text}).use(PATH) == Use.NONE
    assert reads("", **{"README.md": text}).use(PATH) == Use.NONE


def test_subcharts_read_below_their_aliases():
    dependency = {"name": "db", "alias": "main", "condition": "x.on, y.on", "tags": ["data"]}
    files = {
        "Chart.yaml": yaml.safe_dump({"name": "demo", "dependencies": [dependency]}),
        "charts/db-1.0.0/Chart.yaml": "name: db",
        "charts/db-1.0.0/templates/t.yaml": "{{ .Values.size }}{{ .Values.global.domain }}",
    }
    found = reads("", **files)
    for path in "main.size", "global.domain", "main.global.domain", "y.on", "tags.data":
        assert found.use(tuple(path.split("."))) == Use.NAMED, path
    for path in "db.size", "size", "global.size", "main.domain":
        assert found.use(tuple(path.split("."))) == Use.NONE, path


@pytest.mark.parametrize(
    ("template", "accesses"),
    [
        ("{{ .Values.a.b | quote }}", set()),
        ('{{ if eq (lower .Values.a.b) "x" }}{{ end }}', {Access.TESTED}),
        ("{{ range until (int .Values.a.b) }}{{ end }}", {Access.TESTED}),
        (
            '{{ $s := lookup "" "" "" "" }}{{ if $s.data }}{{ .Values.a.b }}{{ end }}',
            {Access.HIDDEN},
        ),
        ("{{ if not .Release.IsInstall }}{{ .Values.a.b }}{{ end }}", {Access.HIDDEN}),
        ("{{ (genCA .Values.a.b 1).Cert }}", {Access.HIDDEN}),
    ],
)
def test_what_a_probe_may_break_or_miss(template, accesses):
    found = reads(template)
    assert {each for each in (Access.TESTED, Access.HIDDEN) if found.has(PATH, each)} == accesses


@pytest.mark.parametrize(
    "template",
    [
        "{{" * 100_000,
        "{{/*" * 100_000,
        "{{ if 1 }}" * 5000,
        "{{ " + "(" * 50_000 + ")" * 50_000 + " }}",
        "{{ end }}{{ else }}{{ ) | }}{{ define }}{{ $x = }}{{ := }}{{ include }}",
        '{{ define "a" }}{{ include "a" .x }}{{ include "a" (dict "y" .) }}{{ end }}'
        '{{ include "a" .Values }}',
    ],
    ids=range(6),
)
def test_a_broken_or_endless_template_is_survived(template):
    began = time.process_time()
    assert reads(template).use(PATH) <= Use.UNKNOWN
    assert repeatable.rewritten(template) == template
    assert time.process_time() - began < 5, "quadratic time would be minutes"


def test_aliases_cannot_multiply_without_end():
    aliases = [{"name": "c", "alias": f"a{n}"} for n in range(30)]
    metadata = yaml.safe_dump({"name": "c", "dependencies": aliases}).encode()
    with pytest.raises(ChartError, match="more than 500 subcharts"):
        ChartTree.of({f"{'charts/c/' * depth}Chart.yaml": metadata for depth in range(6)})


def test_helm_renders_a_rewritten_template_alike_each_time(tools, tmp_path):
    expression = (
        '(list (randAlphaNum 9) (9 | randAscii) uuidv4 (randInt 1 999) (now | date "15:04:05.000")'
        ' (htpasswd "a" "b") (genSignedCert "a" nil nil 1 (genCA "ca" 1)).Cert (fail "no")'
        ' (required "m" .absent) (.a | required "m") (keys . | join "") (. | keys) "now keys")'
    )
    rewritten = repeatable.rewritten(f"{{{{ {expression} }}}}")[2:-2]
    answers = helm_eval.evaluate(tools, tmp_path, [dict.fromkeys("abcdefghij")] * 5, rewritten)
    assert all(each == answers[0] for each in answers)
    assert answers[0][-3:] == ["abcdefghij", list("abcdefghij"), "now keys"]
