"""`render` of a cluster's folder, and what it builds on the way."""

import json
import os
import shutil

import pytest
import yaml

from helmrunner.release.objects import manifest
from helmrunner.repository.checkout import address
from helmrunner.repository.reader import Request, read_repository
from tests.support.fleet import BOOTSTRAP, VALUES, config_map, kustomization, obj, release, source
from tests.support.programs import Program

PATCH = {
    "patch": yaml.safe_dump([{"op": "add", "path": "/spec/values/patched", "value": "${tier}"}]),
    "target": {"kind": "HelmRelease"},
}
COMPONENT = {
    "apiVersion": "kustomize.config.k8s.io/v1alpha1",
    "kind": "Component",
    "configMapGenerator": [{"name": "extra", "literals": ["region=${region:=eu}"]}],
}
POD = obj("v1", "Pod", "tool", spec={"containers": [{"name": "tool", "image": "tool:1"}]})
CHART = {"Chart.yaml": "{apiVersion: v2, name: own, version: 1.0.0}", "templates/a.yaml": VALUES}


def below(folder, files):
    return {f"{folder}/{name}": content for name, content in files.items()}


@pytest.mark.parametrize(
    "own",
    [
        None,
        {
            "resources": ["web.yaml", "deep/.hidden/pod.yml"],
            "namespace": "other",
            "namePrefix": "x-",
        }
        | {"images": [{"name": "tool", "newName": "mirror/tool", "digest": "sha256:" + "0" * 64}]},
    ],
    ids=["generated", "own"],
)
async def test_the_objects_are_those_of_flux_build(fleet, tools, tmp_path, own):
    fleet.apps(
        namePrefix="a-",
        nameSuffix="-z",
        patches=[PATCH],
        images=[{"name": "tool", "newTag": "2"}],
        components=["../component", "../absent"],
        ignoreMissingComponents=True,
        commonMetadata={"labels": {"team": "shop"}, "annotations": {"note": "kept"}},
        postBuild={"substitute": {"tier": "gold", "count": "3"}},
    )
    values = {"count": "${count}", "unset": "a${unset}b", "escaped": "$${tier}"}
    skipped = {"kustomize.toolkit.fluxcd.io/substitute": "disabled"}
    fleet.write(
        {
            "apps/web.yaml": [
                release("web", values=values),
                config_map("raw", None, skipped, a="${b}"),
            ],
            "apps/deep/.hidden/pod.yml": POD,
            "apps/deep/ignored.json": json.dumps(config_map("json")),
            "apps/overlay/kustomization.yaml": {"resources": ["used.yaml"]},
            "apps/overlay/used.yaml": config_map("used", a="b"),
            "apps/overlay/unused.yaml": config_map("unused", a="b"),
            "component/kustomization.yaml": COMPONENT,
            **({"apps/kustomization.yaml": own} if own else {}),
        }
    )
    request = Request(["clusters/main"], tools / "kustomize", tmp_path / "cache")
    async with read_repository(request) as repository:
        (cluster,) = await repository.clusters()
    ours = [each.body for each in cluster.applied.values() if each.owner]

    flux = Program([str(tools / "flux")], {"KUBECONFIG": os.devnull})
    arguments = "--path=apps", "--kustomization-file=clusters/main/apps.yaml", "--dry-run"
    theirs = manifest.parse(flux("build", "kustomization", "apps", *arguments))
    for each in theirs:
        for label in ("name", "namespace"):
            del each["metadata"]["labels"][f"kustomize.toolkit.fluxcd.io/{label}"]
    assert len(theirs) == (4 if own else 5)
    assert sorted(ours, key=lambda each: each["metadata"]["name"]) == sorted(
        theirs, key=lambda each: each["metadata"]["name"]
    )
    assert any("has no value for ${unset}" in each for each in cluster.warnings)
    assert any("entry for image tool" in each for each in cluster.warnings) == bool(own)


def test_variables_and_patches_pass_down_any_depth_whatever_the_order(fleet):
    holders = [{"kind": "ConfigMap", "name": name, "optional": True} for name in ("late", "none")]
    to_children = {"op": "add", "path": "/spec/patches", "value": [PATCH]}
    patch = {"patch": yaml.safe_dump([to_children]), "target": {"kind": "Kustomization"}}
    fleet.apps(patches=[patch], postBuild={"substituteFrom": holders})
    fleet.write(
        {
            "apps/web.yaml": kustomization("web", "./web", None, targetNamespace="${team}"),
            "web/release.yaml": release("web", values={"literal": "$${left}"}),
            "clusters/main/z.yaml": kustomization(
                "z", "z", postBuild={"substituteFrom": holders[1:]}
            ),
            "z/late.yaml": config_map("late", "flux-system", team="blue", tier="gold"),
        }
    )
    # A Kustomization without postBuild fills in nothing.
    assert fleet.render().data == {"blue/web": {"patched": "gold", "literal": "$${left}"}}
    assert fleet.render("--var", "tier=tin").data["blue/web"]["patched"] == "tin"


def test_a_bootstrap_kustomization_applies_its_own_folder(fleet):
    own = kustomization("flux-system", "./clusters/main", postBuild={"substitute": {"ns": "red"}})
    git = source("GitRepository", "flux-system", url="ssh://git@127.0.0.1:1/fleet")
    fleet.apps(targetNamespace="${ns}")
    fleet.write({"clusters/main/flux-system/gotk-sync.yaml": [git, own]})
    result = fleet.render()
    assert (list(result.data), result.err) == (["red/web"], "")


def test_charts_and_parents_come_from_the_checkout_and_others_are_fetched(fleet, git_repository):
    git_repository.commit({"team/api.yaml": yaml.safe_dump(release("api", "team"))})
    other = {"kind": "GitRepository", "name": "team"}
    parent = release(
        "parent",
        chart="./children",
        source=BOOTSTRAP,
        annotations={"helmrunner.io/manifests": "true"},
    )
    own = release("own", chart="./charts/own", source=BOOTSTRAP)
    own["spec"]["chart"]["spec"]["valuesFiles"] = ["./charts/prod.yaml"]
    fleet.write(
        {
            "clusters/main/team.yaml": [
                source("GitRepository", "team", **git_repository.spec()),
                kustomization("team", "./team", sourceRef=other),
            ],
            "apps/web.yaml": parent,
            "children/own.yaml": own,
            "charts/prod.yaml": "from: file",
            **below("charts/own", CHART),
        }
    )
    assert fleet.render().data == {"None/own": {}, "team/api": {}, "shop/own": {"from": "file"}}


def test_a_source_is_the_checkout_only_on_its_branch(fleet, git_repository):
    git_repository.commit({"apps/web.yaml": yaml.safe_dump(release("upstream"))})
    git_repository.git("branch", "stable")
    fleet.git("remote", "add", "origin", git_repository.url + ".git")
    fleet.apps(sourceRef={"kind": "GitRepository", "name": "fleet"})
    for branch, expected in ("main", "shop/web"), ("stable", "shop/upstream"):
        git = source("GitRepository", "fleet", **git_repository.spec(ref={"branch": branch}))
        fleet.write({"clusters/main/git.yaml": git})
        assert list(fleet.render().data) == [expected]


@pytest.mark.parametrize(
    "url",
    [
        "git@host.test:Org/fleet.git",
        "ssh://git@host.test:22/org/fleet",
        "https://u:p@host.test/org/fleet/",
    ],
)
def test_an_address_is_the_same_over_any_protocol(url):
    assert address(url) == "host.test/org/fleet"


def test_ignored_files_are_not_part_of_the_source(fleet):
    fleet.write({".sourceignore": "/apps/draft.yaml", "apps/draft.yaml": release("draft")})
    fleet.write({".gitignore": "*.local.yaml", "apps/mine.local.yaml": release("mine")})
    assert list(fleet.render().data) == ["shop/web"]


def test_an_artifact_generator_gives_folders_and_charts(fleet):
    def artifact(name, start, end):
        return {"name": name, "copy": [{"from": f"@repo/{start}/**", "to": f"@artifact/{end}"}]}

    artifacts = [artifact("apps", "teams/shop", "apps/"), artifact("own", "charts/own", "own/")]
    spec = {"sources": [{"alias": "repo", **BOOTSTRAP}], "artifacts": artifacts}
    generator = "source.extensions.fluxcd.io/v1beta1", "ArtifactGenerator", "parts", "flux-system"
    own = release("own", chartRef={**BOOTSTRAP, "kind": "ExternalArtifact", "name": "own"})
    del own["spec"]["chart"]
    fleet.apps(sourceRef={"kind": "ExternalArtifact", "name": "apps"})
    fleet.write(
        {"clusters/main/parts.yaml": obj(*generator, spec=spec), "teams/shop/own.yaml": own}
    )
    fleet.write(below("charts/own", CHART))
    assert list(fleet.render().data) == ["shop/own"]


@pytest.mark.parametrize("has_git", [True, False])
@pytest.mark.parametrize("folder", ["clusters", "environments"])
def test_a_root_gives_each_cluster_by_name(fleet, folder, has_git):
    (fleet.root / "clusters").rename(fleet.root / folder)
    test = [fleet.charts, kustomization("apps", "./apps", targetNamespace="lab")]
    fleet.write({f"{folder}/test/all.yaml": test, "attic/kustomization.yaml": {"resources": []}})
    fleet.write({"attic/old.yaml": release("old")})
    if not has_git:
        shutil.rmtree(fleet.root / ".git")
    result = fleet.render(path=".")
    assert "# Cluster: main\n# HelmRelease: shop/web" in result.out
    assert "# Cluster: test\n# HelmRelease: lab/web" in result.out
    assert (
        "no cluster applies 1 file(s) with a HelmRelease or a Kustomization: attic/" in result.err
    )
    data = json.loads(fleet.run("render", "--offline", "-f", folder, "-o", "json").out)
    assert [(each["name"], len(each["items"])) for each in data["clusters"]] == [
        ("main", 1),
        ("test", 1),
    ]
    assert list(fleet.render("--cluster", "test", path=".").data) == ["lab/web"]
    assert "they have main, test" in fleet.render("--cluster", "prod", path=".", code=2).err


def test_a_kubeconfig_makes_another_cluster(fleet):
    edge = kustomization("edge", "./edge", kubeConfig={"secretRef": {"name": "edge"}})
    fleet.write(
        {"clusters/main/edge.yaml": edge, "edge/all.yaml": [fleet.charts, release("web", "shop")]}
    )
    out = fleet.render().out
    assert out.count("# HelmRelease: shop/web") == 2
    assert "# Cluster: via flux-system/edge\n" in out


def test_what_is_not_followed_is_named(fleet):
    result = fleet.render("-f", "clusters/main/charts.yaml", path="apps")
    assert list(result.data) == ["default/web"]
    assert (
        "apps seems to be built by Kustomization 'flux-system/apps' (clusters/main/" in result.err
    )
    fleet.write({"apps/set.yaml": obj("fluxcd.controlplane.io/v1", "ResourceSet", "tenants")})
    git = source("GitRepository", "flux-system", url="http://127.0.0.1:1/fleet", suspend=True)
    fleet.write(
        {"apps/web.yaml": release("web", values={"a": "${A}"}), "clusters/main/git.yaml": git}
    )
    fleet.apps(suspend=True)
    err = fleet.render().err
    assert "has no postBuild variables, so a HelmRelease keeps ${A} as text" in err
    assert "GitRepository 'flux-system/flux-system' is suspended" in err
    assert "apps/set.yaml:1: what ResourceSet/shop/tenants generates is not followed" in err
    assert "Kustomization 'flux-system/apps' is suspended" in err


def test_each_broken_kustomization_is_named_with_its_file_and_the_rest_is_shown(fleet):
    def broken(name, path="./fine", **spec):
        return {f"clusters/main/{name}.yaml": kustomization(name, path, **spec)}

    holder = {"substituteFrom": [{"kind": "ConfigMap", "name": "absent"}]}
    fleet.write(
        {
            "fine/a.yaml": config_map("a", "default"),
            "yaml/a.yaml": "a: [",
            "loop/kustomization.yaml": {"resources": ["../loop"]},
            "inner/ks.yaml": kustomization("second", "./outer"),
            "outer/ks.yaml": kustomization("first", "./inner"),
            "bare/hr.yaml": release("bare"),
            "typo/hr.yaml": release("typo", "shop", valeus={}),
            **broken("path", "./absent"),
            **broken("escape", "../.."),
            **broken("yaml", "./yaml"),
            **broken("loop", "./loop"),
            **broken("first", "./inner"),
            **broken("bare", "./bare"),
            **broken("typo", "./typo"),
            **broken("field", targetNamespce="x"),
            **broken("source", sourceRef={"kind": "GitRepository", "name": "absent"}),
            **broken(
                "patch", patches=[{"patch": yaml.safe_dump(config_map("b", password="hunter22"))}]
            ),
            **broken("variables", postBuild=holder),
            **broken("egg", dependsOn=[{"name": "hen"}]),
            **broken("hen", dependsOn=[{"name": "egg"}]),
            **broken("orphan", dependsOn=[{"name": "absent"}]),
        }
    )
    result = fleet.render(code=2)
    assert list(result.data) == ["shop/web"]
    lines = result.err.splitlines()
    for file, cause in {
        "path": "spec.path './absent' does not exist",
        "escape": "leads outside the source",
        "yaml": "yaml/a.yaml:2: invalid YAML",
        "loop": "loop/kustomization.yaml:2: resources[0] makes a cycle",
        "outer/ks": "flux-system/first -> flux-system/second -> flux-system/first",
        "bare/hr": "HelmRelease 'bare' has no namespace",
        "typo/hr": "did you mean 'values'?",
        "field": "did you mean 'targetNamespace'?",
        "source": "GitRepository 'flux-system/absent' is not among the files",
        "patch": "no resource matches strategic merge patch",
        "variables": "needs ConfigMap 'flux-system/absent'",
        "egg": "dependsOn makes a cycle: flux-system/egg -> flux-system/hen -> flux-system/egg",
        "orphan": "depends on 'flux-system/absent'",
    }.items():
        assert any(f"{file}.yaml:" in line and cause in line for line in lines), (file, result.err)
    assert "hunter22" not in result.err


@pytest.mark.parametrize("kind", ["Pod", "Gizmo"])
async def test_a_patch_merges_lists_as_kustomize_does_with_its_schema(fleet, tools, tmp_path, kind):
    def listing(name):
        fields = {"containers": [{"name": name}]}
        api_version, spec = ("v1", fields) if kind == "Pod" else ("a.test/v1", {"values": fields})
        return obj(api_version, kind, "a", spec=spec)

    other = obj("a.test/v1", "ClusterThing", "b")
    own = {"namespace": "shop", "resources": ["web.yaml"], "patches": [{"path": "patch.yaml"}]}
    files = {"web.yaml": [listing("one"), other], "patch.yaml": listing("two")}
    fleet.write(below("apps", files | {"kustomization.yaml": own}))
    request = Request(["clusters/main"], tools / "kustomize", tmp_path / "cache")
    async with read_repository(request) as repository:
        (cluster,) = await repository.clusters()
    theirs = manifest.parse(Program([str(tools / "kustomize")], {})("build", "apps"))
    assert ("one" in json.dumps(theirs)) == (kind == "Pod")
    assert [each.body for each in cluster.applied.values() if each.owner] == theirs
