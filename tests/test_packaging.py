import os
import subprocess
import sys

from helmrunner.api import crds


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


def _files(folder):
    return sorted(path.relative_to(folder) for path in folder.rglob("*"))
