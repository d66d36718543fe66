"""Charts that declare a dependency which their archive lacks."""

import json
import secrets

import pytest
import yaml

from helmrunner.helm.crds import find
from helmrunner.helm.dry_run.render import DryRun
from helmrunner.release.values import Values
from tests.support import charts

SEEN = """\
apiVersion: v1
kind: ConfigMap
metadata: {name: web}
data:
  values: {{ toJson .Values | quote }}
  subcharts: {{ keys .Subcharts | join "," | quote }}
  dependencies: "{{ range .Chart.Dependencies }}{{ .Name }} {{ end }}"
"""
DECLARED = [
    {"name": "idle", "version": "1.x", "condition": "idle.enabled"},
    {"name": "tagged", "version": "*", "tags": ["extra"]},
    {"name": "wanted", "version": ">=0.0.0-0"},
    {"name": "wanted", "version": "1.0.0", "alias": "twin", "import-values": ["shared"]},
    {"name": "unversioned"},
    {"name": "present", "version": "0.1.0"},
]
VALUES = {
    "idle": {"enabled": False},
    "tags": {"extra": False},
    "twin": {"exports": {"shared": {"port": 1}}},
    "unversioned": "no table",
}


@pytest.fixture
def subchart(tmp_path):
    """It lacks a dependency of its own."""
    crd = yaml.safe_dump(charts.crd(f"absent-{secrets.token_hex(4)}.test", []))
    lacking = {"dependencies": [{"name": "inner", "version": "1.0.0"}]}
    path = charts.package(
        tmp_path / "sub", "present", templates={}, metadata=lacking, files={"crds/a.yaml": crd}
    )
    return {"charts/present-0.1.0.tgz": path.read_bytes()}


@pytest.mark.parametrize(
    ("metadata", "files"),
    [
        ({"dependencies": DECLARED}, {}),
        ({"dependencies": DECLARED}, {"values.schema.json": "{}"}),
        ({"apiVersion": "v1"}, {"requirements.yaml": yaml.safe_dump({"dependencies": DECLARED})}),
    ],
    ids=["plain", "schema", "requirements"],
)
async def test_renders_and_stores_what_flux_does(bench, subchart, metadata, files):
    chart = bench.chart(
        {"seen.yaml": SEEN}, values=VALUES, metadata=metadata, files=files | subchart
    )
    spec = {"install": {"crds": "Skip"}, "upgrade": {"crds": "Skip"}}
    context = bench.runner.context
    preview = await DryRun(context, bench.helm_release(**spec), chart, Values()).render()
    await bench.install(chart, **spec)
    outcome = await bench.upgrade(chart, **spec)

    data = (await bench.find())["data"]
    assert preview.objects[0]["data"] == data
    assert json.loads(data["values"]) == VALUES | {"port": 1, "present": {"global": {}}}
    assert data["subcharts"] == "present"
    enabled = ["wanted", "twin", "unversioned", "present"]
    assert data["dependencies"].split() == enabled
    assert [each["name"] for each in outcome.record.chart["dependencies"]] == enabled
    found = await find.find(context.programs.helm, chart, Values())
    assert len(found.definitions) == 1
