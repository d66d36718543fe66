from itertools import permutations

import pytest

from helmrunner.helm import chart
from helmrunner.helm.chart import content as chart_content

HEAD = b"name: demo\nversion: 1.0.0\n"
NEEDS = b"dependencies: [{name: sub, alias: db}]\n"
SUB = {"Chart.yaml": b"name: sub\nversion: 2.0.0\n", "templates/a.yaml": b"sub"}
FILES = {
    "Chart.yaml": HEAD + NEEDS,
    "values.yaml": b"a: 1\n",
    "templates/a.yaml": b"one",
    "charts/sub-2.0.0.tgz": chart.pack("sub", SUB),
}
UNPACKED = {
    "charts/sub-2.0.0.tgz": None,
    "charts/db/Chart.yaml": b"name: db\nversion: 2.0.0\n",
    "charts/db/templates/a.yaml": b"sub",
}


@pytest.mark.parametrize(
    ("edits", "same"),
    [
        ({"Chart.yaml": NEEDS + HEAD + b"unknown: field\n"}, True),
        ({"values.yaml": b'{"a": 1}', "Chart.lock": b"generated: now"}, True),
        ({"templates/a.yaml": b"\xef\xbb\xbfone", "charts/_off/a": b"a"}, True),
        (UNPACKED, True),
        (UNPACKED | {"charts/db/templates/a.yaml": b"other"}, False),
        ({"templates/a.yaml": b"two"}, False),
        ({"templates/a.yaml": None}, False),
        ({"files/new": b"new"}, False),
        ({"values.yaml": b"a: 2\n"}, False),
        ({"Chart.yaml": HEAD + NEEDS + b"appVersion: v2\n"}, False),
        ({"Chart.yaml": HEAD + NEEDS.replace(b"db", b"db, condition: db.on")}, False),
    ],
)
def test_only_packaging_may_differ(tmp_path, edits, same):
    edited = {name: data for name, data in (FILES | edits).items() if data is not None}
    (tmp_path / "first").write_bytes(chart.pack("demo", FILES))
    (tmp_path / "second").write_bytes(chart.pack("demo", edited))
    assert chart_content.is_same(tmp_path / "first", tmp_path / "second") is same
    digests = {chart_content.digest(tmp_path / name) for name in ("first", "second")}
    assert len(digests) == (1 if same else 2)


def test_a_digest_keeps_apart_what_sources_change(tmp_path):
    def digests(edits):
        (tmp_path / "chart").write_bytes(chart.pack("demo", FILES | edits))
        return chart_content.digest(tmp_path / "chart").split(".")

    files, values = digests({})
    assert digests({"Chart.yaml": HEAD.replace(b"1.0.0", b"1.0.0+2") + NEEDS}) == [files, values]
    assert digests({"Chart.yaml": HEAD.replace(b"1.0.0", b"1.0.1") + NEEDS})[0] != files
    assert digests({"Chart.yaml": HEAD.replace(b"demo", b"other") + NEEDS})[0] != files
    two = {
        f"charts/{n}/{path}": data + n.encode()
        for n in "ab"
        for path, data in SUB.items()
        if "/" in path
    }
    values_of = [
        {"charts/a/values.yaml": a, "charts/b/values.yaml": b}
        for a, b in permutations([b"x: 1", b"x: 2"])
    ]
    assert digests(two | values_of[0]) != digests(two | values_of[1])
    assert digests({"values.yaml": b"a: 2\n"})[0] == files
    assert len(f"{files}.{values}") <= 63, "it is the value of a label"
