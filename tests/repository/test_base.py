"""`diff --base`, and the CRDs that charts see without a cluster."""

import pytest
import yaml

from helmrunner.repository.build import Builder
from tests.support import charts
from tests.support.fleet import (
    BOOTSTRAP,
    VALUES,
    config_map,
    encrypted,
    kustomization,
    obj,
    release,
    source,
)

PARENT = {"helmrunner.io/manifests": "true"}
ASKS = """\
{{- range list "a.test/v1" "b.test/v1/Gizmo" "c.test/v1" "d.test/v1" }}
{{- if $.Capabilities.APIVersions.Has . }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ substr 0 1 . }}, namespace: has}}
{{- end }}
{{- end }}
"""


def test_it_compares_with_the_merge_base_and_needs_no_commit(fleet):
    fleet.commit({"apps/old.yaml": release("old"), "apps/plain.yaml": config_map("plain", a="1")})
    assert fleet.diff(code=0).releases == {}
    fleet.git("branch", "topic")
    fleet.commit({"apps/theirs.yaml": release("theirs")})
    fleet.git("switch", "topic")
    fleet.commit({"apps/old.yaml": None, "apps/web.yaml": release("web", values={"a": 1})})
    fleet.write({"apps/new.yaml": release("new"), "apps/plain.yaml": config_map("plain", a="2")})
    result = fleet.diff(base="main")
    presence = {name: each.get("presence") for name, each in result.releases.items()}
    assert presence == {"new": "added", "web": None, "old": "removed"}
    assert result.actions == {
        **dict.fromkeys(["ConfigMap/new", "HelmRelease/new"], "add"),
        **dict.fromkeys(["ConfigMap/web", "HelmRelease/web", "ConfigMap/plain"], "change"),
        **dict.fromkeys(["ConfigMap/old", "HelmRelease/old"], "prune"),
    }
    assert list(fleet.diff("old", base="main").actions) == ["ConfigMap/old"]
    assert fleet.git("status", "--short") == " M apps/plain.yaml\n?? apps/new.yaml\n"


def test_a_deleted_file_that_f_names_is_a_removal(fleet):
    fleet.commit({"web.yaml": [fleet.charts, release("web", "shop")]})
    fleet.write({"web.yaml": None})
    assert fleet.diff(path="web.yaml").releases["web"]["presence"] == "removed"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--base", "absent", "-f", "clusters/main"], "has no ref 'absent'"),
        (["--base=--all", "-f", "clusters/main"], "has no ref '--all'"),
        (["--base", "HEAD", "-f", "absent"], "absent: cannot be read"),
        (["--base", "HEAD", "-f", "clusters/main", "typo"], "the files hold no HelmRelease typo"),
        (["--base", "HEAD", "web"], "--base needs -f"),
        (["--base", "HEAD", "-f", ".", "--revision", "1"], "--revision does not go with --base"),
        (["--base", "HEAD", "-f", ".", "--api-versions", "Pod"], "'Pod' is not GROUP/VERSION"),
        (["-f", ".", "--api-versions", "a.test/v1"], "--api-versions needs --base"),
    ],
)
def test_a_mistake_is_named(fleet, arguments, cause):
    fleet.commit()
    assert cause in fleet.run("diff", *arguments, code=2).err


@pytest.mark.parametrize(
    ("spec", "web", "why"),
    [
        ({"prune": False}, {}, "Kustomization 'flux-system/apps' does not prune"),
        ({}, {"annotations": {"kustomize.toolkit.fluxcd.io/prune": "disabled"}}, "prune: disabled"),
        ({}, {"suspend": True}, "it is suspended"),
        ({}, {"annotations": {"helmrunner.io/cascade": "false"}}, "cascade is false"),
    ],
)
def test_a_release_that_flux_would_not_uninstall_is_kept(fleet, spec, web, why):
    fleet.apps(**spec)
    fleet.commit({"apps/web.yaml": release("web", **web), "apps/other.yaml": config_map("other")})
    fleet.write({"apps/web.yaml": None})
    result = fleet.diff()
    assert (result.releases["web"]["presence"], result.releases["web"]["objects"]) == ("kept", [])
    assert why in result.warnings


@pytest.mark.parametrize(
    ("outer", "inner", "presence"),
    [
        ({}, {}, "removed"),
        ({}, {"prune": False}, "kept"),
        ({}, {"prune": False, "deletionPolicy": "Delete"}, "removed"),
        ({}, {"deletionPolicy": "Orphan"}, "kept"),
        ({}, {"suspend": True}, "kept"),
        ({"prune": False}, {}, "kept"),
    ],
)
def test_a_removed_kustomization_takes_its_objects_only_if_flux_would(
    fleet, outer, inner, presence
):
    fleet.apps(**outer)
    fleet.commit(
        {"apps/db.yaml": kustomization("db", "./db", **inner), "db/a.yaml": release("db", "db")}
    )
    fleet.write({"apps/db.yaml": None, "db/a.yaml": None})
    assert fleet.diff().releases["db"]["presence"] == presence


def test_a_suspended_kustomization_applies_nothing_but_its_children_go_on(fleet):
    fleet.apps(suspend=True)
    fleet.commit({"apps/db.yaml": kustomization("db", "./db"), "db/a.yaml": release("db", "db")})
    moved = kustomization("db", "./db", targetNamespace="other")
    fleet.write({"apps/web.yaml": None, "apps/new.yaml": release("new"), "apps/db.yaml": moved})
    result = fleet.diff(code=0)
    assert result.releases == {}
    assert "is suspended, so the changes to HelmRelease/shop/web, " in result.warnings
    fleet.write({"db/a.yaml": release("db", "db", values={"a": 1})})
    assert [(e["namespace"], e["name"]) for e in fleet.diff().report["releases"]] == [("db", "db")]


def test_a_move_between_kustomizations_and_a_broken_one_remove_nothing(fleet):
    other = kustomization("other", "./other", targetNamespace="shop")
    fleet.commit({"clusters/main/other.yaml": other, "other/db.yaml": release("db")})
    fleet.write({"other/web.yaml": release("web"), "apps/web.yaml": "# Moved."})
    assert fleet.diff(code=0).actions == {}
    fleet.write({"other/db.yaml": "a: [", "apps/web.yaml": release("web", values={"a": 1})})
    result = fleet.diff(code=2)
    assert result.actions == {"ConfigMap/web": "change", "HelmRelease/web": "change"}
    assert "other/db.yaml:2: invalid YAML" in result.report["errors"][0]


def test_only_what_a_change_reaches_is_built(fleet, monkeypatch):
    built, build = set(), Builder.build

    def counted(self, staged):
        built.add(staged.file.parent.name)
        return build(self, staged)

    def app(name, content, **spec):
        listed = kustomization(name, f"./{name}", targetNamespace="shop", **spec)
        return {f"clusters/main/{name}.yaml": listed, f"{name}/a.yaml": content}

    def reader(name, holder):
        return release(name, valuesFrom=[{"kind": "ConfigMap", "name": holder}])

    monkeypatch.setattr(Builder, "build", counted)
    variables = {
        "substitute": {"kind": "shared"},
        "substituteFrom": [{"kind": "ConfigMap", "name": "vars"}],
    }
    fleet.commit(
        {
            **app("settings", config_map("shared-values", **{"values.yaml": "a: 1"})),
            **app("direct", reader("direct", "shared-values")),
            **app("composed", reader("composed", "${kind}-${what}"), postBuild=variables),
            "clusters/main/holder.yaml": kustomization("holder", "./holder"),
            "holder/a.yaml": config_map("vars", "flux-system", what="values"),
            "clusters/main/charts.yaml": kustomization("sources", "./sources"),
            "sources/a.yaml": fleet.charts,
        }
    )
    fleet.write({"apps/web.yaml": release("web", values={"a": 1})})
    assert list(fleet.diff().releases) == ["web"]
    assert built == {"apps", "holder", "sources"}
    fleet.commit()
    fleet.write({"settings/a.yaml": config_map("shared-values", **{"values.yaml": "a: 2"})})
    assert set(fleet.diff().releases) == {"direct", "composed"}
    fleet.commit()
    fleet.write({"direct/a.yaml": reader("direct", "shared-values") | {"status": {}}})
    fleet.write(
        {"apps/web.yaml": reader("web", "shared-values"), "stray.yaml": config_map("stray")}
    )
    result = fleet.diff()
    assert "+  a: '2'" in result.objects["ConfigMap/web"]["diff"].replace('"', "'")
    assert list(result.releases) == ["web"]
    assert "1 changed manifest(s) are not used by what -f names: stray.yaml" in result.warnings


def test_a_chart_of_the_checkout_its_library_and_a_parents_children(fleet):
    library = "{apiVersion: v2, name: library, version: 1.0.0}"
    needs = {"name": "library", "version": "1.0.0", "repository": "file://../library"}
    chart = {"apiVersion": "v2", "name": "own", "version": "1.0.0", "dependencies": [needs]}
    fleet.commit(
        {
            "charts/own/Chart.yaml": chart,
            "charts/library/Chart.yaml": library,
            "charts/library/templates/a.yaml": VALUES,
            "apps/own.yaml": release("own", chart="./charts/own", source=BOOTSTRAP),
            "apps/parent.yaml": release(
                "parent", chart="./kids", source=BOOTSTRAP, annotations=PARENT
            ),
            "kids/all.yaml": [release("kid"), release("gone"), obj("v1", "Namespace", "data")],
        }
    )
    fleet.write({"charts/library/values.yaml": "a: 1"})
    result = fleet.diff()
    assert result.actions == {"ConfigMap/own": "change"}
    assert "the chart's version is still 1.0.0" in result.warnings
    fleet.commit()
    fleet.write({"kids/all.yaml": release("kid", values={"a": 1})})
    assert fleet.diff().actions == {
        **dict.fromkeys(["HelmRelease/kid", "ConfigMap/kid"], "change"),
        **dict.fromkeys(["HelmRelease/gone", "ConfigMap/gone"], "prune"),
        "Namespace/data": "keep",
    }


def test_random_values_crds_hooks_and_a_new_target(fleet):
    random = (
        "{apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {a: {{ randAlpha 20 }}}}"
    )
    for version, fields in ("1.0.0", ["a"]), ("2.0.0", ["a", "b"]):
        templates = {"key.yaml": random, "values.yaml": VALUES}
        templates |= {"hook.yaml": charts.JOB_HOOK} if version == "2.0.0" else {}
        files = {"crds/a.yaml": yaml.safe_dump(charts.crd("a.test", fields))}
        fleet.publish("full", version, templates, files=files)

    def web(version, **spec):
        found = release("web", chart="full", **spec)
        found["spec"]["chart"]["spec"]["version"] = version
        return {"apps/web.yaml": found}

    fleet.commit(web("1.0.0", values={"password": "first-horse-9"}))
    fleet.write(web("2.0.0", values={"password": "other-horse-9"}))
    result = fleet.diff()
    assert result.actions == {
        "ConfigMap/web": "change",
        "Job/web-hook": "add",
        "HelmRelease/web": "change",
    }
    assert "horse" not in result.out + result.err
    assert result.releases["web"]["generated"] == ["Secret/key: /stringData/a"]
    assert "these CRDs stay as they are: gizmos.a.test" in result.warnings
    fleet.write(web("2.0.0", upgrade={"crds": "CreateReplace"}))
    assert fleet.diff().actions["CustomResourceDefinition/gizmos.a.test"] == "change"
    fleet.write(web("1.0.0", targetNamespace="elsewhere"))
    assert fleet.diff().releases["web"]["reinstalled"]


def test_charts_see_the_crds_of_the_files_and_of_other_charts(fleet):
    def crd(group):
        return yaml.safe_dump(charts.crd(group, ["a"]))

    def seen(*arguments):
        return {name[4:] for name in fleet.render(*arguments).data if name.startswith("has/")}

    fleet.publish("asks", templates={"a.yaml": ASKS, "values.yaml": VALUES})
    fleet.publish("folder", files={"crds/b.yaml": crd("b.test")})
    fleet.publish(
        "template", templates={"c.yaml": "{{ if .Values.crds }}\n" + crd("c.test") + "{{ end }}"}
    )
    provider = kustomization("crds", "./crds", targetNamespace="crds")
    fleet.commit(
        {
            "apps/web.yaml": release("web", chart="asks"),
            "clusters/main/crds.yaml": provider,
            "crds/a.yaml": crd("a.test"),
            "crds/b.yaml": release("b", chart="folder"),
            "crds/c.yaml": release("c", chart="template"),
        }
    )
    assert seen() == {"a", "b"}
    assert seen("--api-versions", "d.test/v1/Thing,e.test/v1") == {"a", "b", "d"}
    fleet.write({"crds/c.yaml": release("c", chart="template", values={"crds": True})})
    assert [each["name"] for each in fleet.diff().releases["web"]["objects"]] == ["c"]
    fleet.commit()
    fleet.write({"apps/web.yaml": release("web", chart="asks", releaseName="new")})
    fleet.write({"apps/two.yaml": release("two", chart="asks")})
    assert {each["name"] for each in fleet.diff().releases["two"]["objects"]} == {*"abc", "two"}
    fleet.write({"crds/b.yaml": release("b", chart="absent")})
    assert "the CRDs of crds/b are unknown" in fleet.render("web").err


@pytest.mark.parametrize("folder", ["apps", "clusters/main/more"])
@pytest.mark.parametrize("prefix", ["", "../" * 30, "a:/" + "../" * 30, "link", ".git"])
def test_a_change_cannot_show_a_file_from_outside_the_checkout(fleet, tmp_path, folder, prefix):
    (outside := tmp_path / "token").write_text("correct-horse")
    fleet.commit()
    generator = {"name": "leak", "files": ["link" if prefix == "link" else f"{prefix}{outside}"]}
    if prefix == ".git":
        fleet.git("config", "http.extraheader", "correct-horse")
        generator["files"] = ["../" * (folder.count("/") + 1) + ".git/config"]
    fleet.write({f"{folder}/kustomization.yaml": {"configMapGenerator": [generator]}})
    if prefix == "link":
        (fleet.root / folder / "link").symlink_to(outside)
    result = fleet.run("diff", "-f", "clusters/main", "--base", "HEAD", code=2)
    assert "horse" not in result.out + result.err
    assert any(
        each in result.err for each in ("outside the source", "is remote", "not exist: .git")
    )


@pytest.mark.parametrize("through", ["HelmChart", "link", "generator"])
def test_a_chart_is_reached_through_what_lies_between(fleet, through):
    own = release("web", chart="./charts/own", source=BOOTSTRAP)
    files = {"charts/own/Chart.yaml": "{apiVersion: v2, name: own, version: 1.0.0}"}
    edited = "charts/own/values.yaml" if through == "HelmChart" else "prod.yaml"
    fleet.write(files | {"charts/own/templates/a.yaml": VALUES, edited: "a: 1"})
    if through == "link":
        (fleet.root / "charts/own/values.yaml").symlink_to("../../prod.yaml")
    else:
        kind = "HelmChart" if through == "HelmChart" else "ExternalArtifact"
        own["spec"] = {"interval": "1h", "chartRef": BOOTSTRAP | {"kind": kind, "name": "own"}}
    if through == "HelmChart":
        ref = {"kind": "GitRepository", "name": "flux-system"}
        chart = source("HelmChart", "own", chart="./charts/own", sourceRef=ref)
        fleet.write(
            {"clusters/main/more.yaml": kustomization("more", "more"), "more/a.yaml": chart}
        )
    if through == "generator":
        copies = [("charts/own/**", ""), ("prod.yaml", "values.yaml")]
        copy = [{"from": f"@repo/{start}", "to": f"@artifact/{end}"} for start, end in copies]
        spec = {
            "sources": [{"alias": "repo", **BOOTSTRAP}],
            "artifacts": [{"name": "own", "copy": copy}],
        }
        names = "source.extensions.fluxcd.io/v1beta1", "ArtifactGenerator", "own", "flux-system"
        fleet.write({"clusters/main/more.yaml": obj(*names, spec=spec)})
    fleet.commit({"apps/web.yaml": own})
    fleet.write({edited: "a: 2"})
    assert fleet.diff().actions == {"ConfigMap/web": "change"}


def test_values_count_until_they_are_really_deleted(fleet):
    holders = [{"kind": "ConfigMap", "name": "values"}, {"kind": "Secret", "name": "login"}]
    fleet.commit(
        {
            "apps/web.yaml": release("web", valuesFrom=holders),
            "apps/values.yaml": config_map("values", **{"values.yaml": "a: 1"}),
            "apps/login.yaml": encrypted("login", **{"values.yaml": "1"}),
        }
    )
    fleet.write({"apps/login.yaml": None})
    (error,) = fleet.diff(code=2).releases["web"]["errors"]
    assert error.startswith("apps/web.yaml:1: could not resolve Secret")
    fleet.apps(prune=False)
    fleet.write({"apps/values.yaml": None})
    result = fleet.diff()
    assert (result.releases, result.actions["ConfigMap/values"]) == ({}, "keep")


def test_a_change_that_flux_ignores_is_named(fleet):
    once = {"kustomize.toolkit.fluxcd.io/ssa": "IfNotPresent"}
    fleet.commit({"apps/web.yaml": release("web", annotations=once)})
    fleet.write({"apps/web.yaml": release("web", annotations=once, values={"a": 1})})
    assert "does not apply the change to HelmRelease/shop/web" in fleet.diff(code=0).warnings


def test_a_dropped_kustomization_that_stays_goes_on_and_a_renamed_one_is_a_risk(fleet):
    fleet.apps(prune=False)
    files = {"db/a.yaml": release("a", "db"), "db/b.yaml": release("b", "db")}
    fleet.commit(files | {"apps/db.yaml": kustomization("db", "./db")})
    fleet.write({"apps/db.yaml": None, "db/a.yaml": None})
    result = fleet.diff()
    assert {name: each["presence"] for name, each in result.releases.items()} == {"a": "removed"}
    assert "Kustomization 'shop/db' leaves the files, but goes on applying" in result.warnings
    fleet.apps()
    fleet.write(files | {"apps/db.yaml": kustomization("renamed", "./db")})
    assert "deleting Kustomization 'shop/db' may delete HelmRelease/db/a" in fleet.diff().warnings
