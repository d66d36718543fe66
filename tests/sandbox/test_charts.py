import json
import shutil

from helmrunner.helm import chart
from helmrunner.sandbox.charts import ChartFolder, index
from tests.support import charts


def test_a_folder_is_served_as_it_is_now(tools, tmp_path, pytestconfig, capsys):
    demo = shutil.copytree(pytestconfig.rootpath / "charts/demo", tmp_path / "demo")
    (demo / ".helmignore").write_text("private.txt\n")
    (demo / "private.txt").write_text("not for the archive")
    charts.package(tmp_path, "packed", "1.0.0+build")
    (tmp_path / "broken.tgz").write_text("no archive")
    folder = ChartFolder(tmp_path, helm=tools / "helm")

    served = folder.archives()
    assert set(served) == {"demo-0.1.0.tgz", "packed-1.0.0+build.tgz"}
    assert "private.txt" not in chart.unpack(served["demo-0.1.0.tgz"].content)
    assert folder.archives()["demo-0.1.0.tgz"] is served["demo-0.1.0.tgz"]
    assert capsys.readouterr().err.count("broken.tgz") == 1

    (demo / "Chart.yaml").write_text("{apiVersion: v2, name: demo, version: 0.2.0}")
    (tmp_path / "packed-1.0.0+build.tgz").unlink()
    entries = json.loads(index(folder.archives().values()))["entries"]
    assert {name: entry["urls"] for name, (entry,) in entries.items()} == {
        "demo": ["demo-0.2.0.tgz"]
    }
    assert set(ChartFolder(demo, helm=tools / "helm").archives()) == {"demo-0.2.0.tgz"}
