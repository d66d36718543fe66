"""The expected values are what helm-controller 1.6's post-renderer and Helm make of each text."""

import pytest

from helmrunner.formats import kustomize_yaml, yaml

DIFFERENT = [
    ("y: top", {"y": "top"}),
    ("a: NO # a country", {"a": "NO"}),
    ("a: Off\r\n", {"a": "Off"}),
    ("a:\n  on\n", {"a": "on"}),
    ("a:\n- N\n", {"a": ["N"]}),
    ("? yes\n: a", {"yes": "a"}),
    ("{x: 1,y: [on,off]}", {"x": 1, "y": ["on", "off"]}),
    ("a: &x no\nb: *x", {"a": "no", "b": "no"}),
    ("a: 2031-2-3", {"a": "2031-02-03T00:00:00Z"}),
    ("a: 2031-02-03 04:05:06", {"a": "2031-02-03T04:05:06Z"}),
    ("a: 2031-02-03t4:5:6.500+01:00", {"a": "2031-02-03T04:05:06.5+01:00"}),
    ("a: 2031-02-03T04:05:06+00:00", {"a": "2031-02-03T04:05:06Z"}),
    ("a: !!timestamp '2031-02-03'", {"a": "2031-02-03T00:00:00Z"}),
    ("a: 1\n<<: [{a: 2, b: 2}, {b: 3}]", {"a": 1, "b": 2}),
    ("a: {b: , c: 1}", {"a": {"b": "", "c": 1}}),
    ("a: {app:web}", {"a": {"app:web": ""}}),
]
ALIKE = [
    *("010", "0o17", "0x1F", "0b11", "1_000", "1:20", "1.10", "1e3", "~", "Null", "", "TRUE"),
    *("yEs", "'no'", "!!str no", "no no", "|\n  on", "2031-02-30", "2031-02-03T04:05:06"),
    *("2031-02-03T04:05:06Z", "[2031-02-03 04:05:06]", "{<<: {a: 1}, a: 2}", "{a: ~}"),
]


@pytest.mark.parametrize(("text", "expected"), DIFFERENT)
def test_differs_from_helm(text, expected):
    assert kustomize_yaml.read(text).documents == [expected] != yaml.load_all(text)
    assert kustomize_yaml.may_differ(text)


@pytest.mark.parametrize("value", ALIKE)
def test_agrees_with_helm(value):
    assert kustomize_yaml.read(f"a: {value}").documents == yaml.load_all(f"a: {value}")


@pytest.mark.parametrize(
    "text",
    [
        "80: a",
        "true: a",
        "2031-02-03: a",
        "a: 1\na: 2",
        "a: !!bool yes",
        "!!float 1: a",
        "a: &m {name: a}\nmetadata: *m",
    ],
)
def test_refuses_what_only_helm_reads(text):
    assert yaml.load(text)
    with pytest.raises(yaml.YAMLError):
        kustomize_yaml.read(text)


def test_ordinary_text_needs_no_parsing():
    text = (
        'on-call: "no"\nnote: say yes or no\nrule: "is {{ $x }}"\nj: |\n  {"a":1,"b":{}}\nk: {}\n'
    )
    assert not kustomize_yaml.may_differ(text)
