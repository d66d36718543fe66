"""The steps of the release workflow that need neither GitHub nor a registry."""

import os
import shutil

import pytest
import yaml

from tests.support.programs import Program


@pytest.fixture
def checkout(pytestconfig, chart, tmp_path):
    shutil.copytree(chart, tmp_path / "charts/helmrunner")
    shutil.copy(pytestconfig.rootpath / "pyproject.toml", tmp_path)
    return tmp_path


@pytest.fixture
def version(chart):
    return yaml.safe_load((chart / "Chart.yaml").read_text())["version"]


@pytest.fixture
def step(pytestconfig, checkout, tools, version, monkeypatch):
    workflow = yaml.safe_load((pytestconfig.rootpath / ".github/workflows/release.yml").read_text())
    steps = {each.get("id"): each for job in workflow["jobs"].values() for each in job["steps"]}
    monkeypatch.chdir(checkout)
    given = {
        "PATH": f"{tools}{os.pathsep}{os.environ['PATH']}",
        "HOME": str(checkout),
        "REGISTRY": "example.invalid",
        "GITHUB_REF_NAME": f"v{version}",
        "GITHUB_REPOSITORY": "Acme/HelmRunner",
        "GITHUB_REPOSITORY_OWNER": "Acme",
        "GITHUB_OUTPUT": "outputs",
    }

    def run(name, **variables):
        return Program(["bash", "-eo", "pipefail", "-c"], given | variables).run(steps[name]["run"])

    return run


def test_the_released_chart_names_the_released_image(step, checkout, tools, version):
    assert step("names").returncode == 0
    outputs = dict(line.split("=") for line in (checkout / "outputs").read_text().split())
    assert outputs["charts"] == "oci://example.invalid/acme/charts"
    packaged = step("chart", **{name.upper(): value for name, value in outputs.items()})
    assert packaged.returncode == 0, packaged.stderr
    helm = Program([str(tools / "helm")], {"HOME": str(checkout)})
    text = helm("template", f"dist/helmrunner-{version}.tgz", "--set=server.enabled=true")
    assert text.count(f'image: "example.invalid/acme/helmrunner:{version}"') == 2


@pytest.mark.parametrize(
    ("file", "field"),
    [
        ("pyproject.toml", "version"),
        ("charts/helmrunner/Chart.yaml", "version"),
        ("charts/helmrunner/Chart.yaml", "appVersion"),
    ],
)
def test_a_tag_that_differs_from_any_version_is_refused(step, checkout, version, file, field):
    path = checkout / file
    lines = path.read_text().splitlines(keepends=True)
    changed = [each.replace(version, "9.9.9") if each.startswith(field) else each for each in lines]
    path.write_text("".join(changed))
    refused = step("names")
    assert refused.returncode == 1
    assert f"{field} is 9.9.9 in {file}" in refused.stdout


def test_a_missing_registry_is_named(step):
    refused = step("names", REGISTRY="")
    assert (refused.returncode, "variable REGISTRY" in refused.stdout) == (1, True)
