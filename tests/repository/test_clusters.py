"""Which folders are clusters, and how a cluster's own folder is read."""

import json
import sys

import pytest

from tests.support.fleet import config_map, kustomization, release


@pytest.fixture
def two(fleet):
    apps = kustomization("apps", "./apps", targetNamespace="lab")
    fleet.commit({"clusters/test/all.yaml": [fleet.charts, apps]})
    return fleet


def presence(result):
    return {(e.get("cluster"), e["name"]): e.get("presence") for e in result.report["releases"]}


def test_a_broken_file_is_an_error_that_hides_and_removes_nothing(two):
    two.write({"clusters/test/all.yaml": "apiVersion: kustomize.toolkit.fluxcd.io/v1\n\tkind: a"})
    nameless = kustomization("x", "./apps") | {"metadata": {"namespace": "flux-system"}}
    two.write({"clusters/main/more.yaml": nameless})
    result = two.render(path=".", code=2)
    assert list(result.data) == ["shop/web"]
    assert "test: clusters/test/all.yaml:2: invalid YAML" in result.err
    assert "main: clusters/main/more.yaml:3: metadata.name is missing" in result.err
    assert two.diff(path=".", code=2).actions == {}


def test_a_folder_stays_a_cluster_when_its_last_kustomization_goes(two):
    two.write({"clusters/main/apps.yaml": None})
    assert presence(two.diff()) == {(None, "web"): "removed"}
    assert presence(two.diff(path=".")) == {("main", "web"): "removed"}
    two.write({"clusters/main/charts.yaml": None})
    result = two.diff(path=".")
    assert presence(result) == {("main", "web"): "kept"}
    assert "the cluster's folder is gone" in result.warnings


def test_a_cluster_may_have_only_releases(two):
    two.commit(
        {"clusters/edge/all.yaml": [two.charts, release("web", "edge"), release("db", "edge")]}
    )
    two.write({"clusters/edge/all.yaml": [two.charts, release("web", "edge")]})
    assert presence(two.diff(path=".")) == {("edge", "db"): "removed"}


@pytest.mark.parametrize(("prune", "expected"), [(True, "removed"), (False, "kept")])
def test_the_last_kustomization_of_another_cluster_goes(fleet, prune, expected):
    edge = kustomization("edge", "./edge", kubeConfig={"secretRef": {"name": "edge"}})
    fleet.apps(prune=prune)
    fleet.commit({"apps/edge.yaml": edge, "edge/all.yaml": [fleet.charts, release("db", "edge")]})
    fleet.write({"apps/edge.yaml": None})
    assert presence(fleet.diff()) == {("via shop/edge", "db"): expected}


def test_its_files_are_those_that_flux_takes(fleet):
    fleet.write(
        {
            "clusters/main/.hidden.yaml": release("hidden", "shop"),
            "clusters/main/data.json": json.dumps(release("json", "shop")),
            "clusters/main/draft.yaml": release("draft", "shop"),
            "clusters/main/values.yaml": "replicas: 1",
            ".sourceignore": "draft.yaml",
            "target.yaml": config_map("linked"),
        }
    )
    (fleet.root / "apps/link.yaml").symlink_to("../target.yaml")
    result = fleet.render(code=2)
    assert "clusters/main/values.yaml: no Kubernetes object" in result.err
    fleet.write({"clusters/main/values.yaml": None})
    result = fleet.render()
    assert set(result.data) == {"shop/hidden", "shop/web"}
    assert "clusters/main/data.json, clusters/main/draft.yaml" in result.err
    assert "reads links, which Flux's source-controller leaves out: apps/link.yaml" in result.err


def test_only_a_base_needs_git(fleet, monkeypatch):
    fleet.commit()
    assert (
        "needs files that Git tracks" in fleet.run("diff", "-f", "-", "--base", "HEAD", code=2).err
    )
    (fleet.root / ".git/HEAD").unlink()
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(fleet.root.parent))
    assert list(fleet.render().data) == ["shop/web"]
    assert "not a git repository" in fleet.run("diff", "-f", ".", "--base", "HEAD", code=2).err


def test_kustomizations_that_never_end_do(fleet, monkeypatch):
    monkeypatch.setattr("helmrunner.repository.walk._MAX_DEPTH", 4)
    again = kustomization("${N}", "./again", postBuild={"substitute": {"N": "${N}x"}})
    first = kustomization("first", "./again", postBuild={"substitute": {"N": "x"}})
    long = kustomization("long", "a" * 300)
    fleet.write({"again/a.yaml": again, "clusters/main/more.yaml": [first, long]})
    result = fleet.render(code=2)
    assert list(result.data) == ["shop/web"]
    assert "again/a.yaml:1: Kustomization 'flux-system/xxxx': the Kustomizations seem" in result.err
    # From Python 3.14 on, a name that is too long is one that does not exist.
    why = f"spec.path '{'a' * 300}' does not exist"
    why = why if sys.version_info >= (3, 14) else "its files cannot be read"
    assert f"Kustomization 'flux-system/long': {why}" in result.err


def test_what_flux_would_not_apply_from_the_folder_is_named(fleet):
    fleet.write(
        {"clusters/main/own.yaml": [kustomization("flux-system", "./new"), release("bare")]}
    )
    fleet.write({"new/a.yaml": config_map("a", "default")})
    err = fleet.render().err
    assert "applies './new' and not clusters/main" in err
    assert "HelmRelease 'bare' has no namespace, which Flux requires" in err
