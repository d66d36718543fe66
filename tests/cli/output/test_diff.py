from dataclasses import replace

from helmrunner.api.resources import Key
from helmrunner.cli.output.diff import print_report
from helmrunner.compare import unified
from helmrunner.preview.diff import ReleaseDiff, Report
from helmrunner.release.projects import Violation

WEB = Key("apps", "web")


def config(version="1"):
    metadata = {"name": "web", "labels": {"helm.sh/chart": f"web-{version}"}}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}


def test_a_report_shows_clusters_presence_unknown_changes_and_plain_objects(capsys):
    gone = tuple(unified.between([config()], [], ()))
    relabelled = tuple(unified.between([config()], [config("2")], ()))
    releases = [
        ReleaseDiff(WEB, gone, cluster="staging", presence="removed"),
        ReleaseDiff(Key("apps", "db"), unknown=("Secret apps/db is encrypted",)),
        ReleaseDiff(Key("apps", "old"), presence="kept"),
    ]
    plain = [ReleaseDiff(Key("flux-system", "apps"), relabelled), ReleaseDiff(Key("", ""), gone)]
    print_report(Report(releases, plain, ["broken"], ["careful"], base="main"))
    out, err = capsys.readouterr()
    assert [line for line in out.splitlines() if line.startswith("#")] == [
        "# staging: apps/web: to be removed",
        "# staging: apps/web: remove ConfigMap/web",
        "# apps/db: changed, with an unknown effect: Secret apps/db is encrypted",
        "# Kustomization flux-system/apps: change ConfigMap/web",
        "# plain objects: remove ConfigMap/web",
    ]
    assert "+    helm.sh/chart: web-2\n" in out
    assert err.splitlines() == [
        "staging: apps/web: to be removed, 1 to remove",
        "apps/db: 1 change of unknown effect",
        "apps/old: leaves the files, but stays in the cluster",
        "Kustomization flux-system/apps: 1 to change",
        "plain objects: 1 to remove",
        "Warning: careful",
    ]


def test_objects_are_pruned_from_a_cluster(capsys):
    print_report(Report([ReleaseDiff(WEB, tuple(unified.between([config()], [], ())))]))
    assert capsys.readouterr().err == "apps/web: 1 to prune\n"


def test_an_empty_report_has_no_differences_unless_it_has_errors(capsys):
    print_report(Report(base="main"))
    assert capsys.readouterr() == ("", "no differences from main\n")
    print_report(Report(errors=["broken"], base="main"))
    assert capsys.readouterr() == ("", "")


def test_a_change_that_a_project_forbids_is_not_offered_for_a_sync(capsys):
    diff = ReleaseDiff(WEB, tuple(unified.between([], [config()], ())), change="3f9a1c0b7d42")
    print_report(Report([diff]))
    assert "`sync --change 3f9a1c0b7d42` releases this" in capsys.readouterr().err

    denied = Violation("shop", "spec.deniedKinds", "ConfigMap/web", "the kind ConfigMap is denied")
    print_report(Report([replace(diff, violations=(denied,))]))
    assert "--change" not in capsys.readouterr().err
