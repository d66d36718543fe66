import ast
import importlib.metadata
import os
import re
import subprocess
import sys
import tomllib

import pytest

from helmrunner.api import crds

CLOUDS = ["aws", "azure", "gcp"]


def test_the_wheel_works_outside_the_checkout(pytestconfig, tmp_path):
    def run(*command, **options):
        return subprocess.check_output(command, text=True, **options)

    build = ("hatchling", "build", "--target=wheel", f"--directory={tmp_path}")
    run(sys.executable, "-m", *build, cwd=pytestconfig.rootpath)
    (wheel,) = tmp_path.glob("*.whl")
    site = tmp_path / "site"
    run(sys.executable, "-m", "pip", "install", "--no-index", "--no-deps", "--target", site, wheel)

    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    origin = run(sys.executable, "-c", "import helmrunner; print(helmrunner.__file__)", **outside)
    assert origin.startswith(str(site))
    assert run(site / "bin/helmrunner", "crds", **outside) == crds.as_yaml()
    assert (site / "helmrunner/helm/postrender/plugin/plugin.yaml").is_file()
    page = "helmrunner/server/page/static"
    assert _files(site / page) == _files(pytestconfig.rootpath / page)


@pytest.mark.parametrize(
    ("folder", "extras"), [("helmrunner", CLOUDS), ("tests", [*CLOUDS, "dev", "k3s"])]
)
def test_every_imported_library_is_declared(pytestconfig, folder, extras):
    project = tomllib.loads((pytestconfig.rootpath / "pyproject.toml").read_text())["project"]
    required = [project["dependencies"], *(project["optional-dependencies"][e] for e in extras)]
    declared = {_name(each) for group in required for each in group}
    imported = {
        name.partition(".")[0]
        for path in (pytestconfig.rootpath / folder).rglob("*.py")
        for name in _imports(path)
    }
    libraries = imported - sys.stdlib_module_names - {"helmrunner", "tests", "hack"}
    providers = importlib.metadata.packages_distributions()
    # Several distributions share the packages `azure` and `google`.
    assert [e for e in libraries if declared.isdisjoint(map(_name, providers.get(e, [e])))] == []


def _imports(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module


def _name(requirement):
    return re.match(r"[\w-]+", requirement)[0].lower().replace("_", "-")


def _files(folder):
    return sorted(path.relative_to(folder) for path in folder.rglob("*"))
