import json
import shutil
import subprocess

import pytest
import yaml

from helmrunner.api.sources import GitRepository, HelmChart
from helmrunner.helm import chart as packaged
from helmrunner.sources.artifacts import Artifacts
from helmrunner.sources.errors import SourceError
from tests.support import charts, http_server, sources


def folder(path, name="app", version="1.0.0", **metadata):
    metadata = {"apiVersion": "v2", "name": name, "version": version, **metadata}
    return {f"{path}/Chart.yaml": yaml.dump(metadata)}


def needs(name, repository, version="*", **more):
    return {"name": name, "repository": repository, "version": version, **more}


def from_git(**spec):
    chart = sources.chart(sourceRef={"kind": "GitRepository", "name": "git"}, **spec)
    chart["metadata"]["generation"] = 3
    return HelmChart.parse(chart)


@pytest.fixture
def build(tmp_path, git_repository):
    """Fetches in one process, and reads the chart in another that starts without a cache."""

    async def run(chart, *objects, meanwhile=lambda: None):
        objects = [sources.manifest("GitRepository", git_repository.spec(), name="git"), *objects]
        async with Artifacts.for_objects(objects, tmp_path / "cache") as artifacts:
            artifact = await artifacts.fetch(chart)
        shutil.rmtree(tmp_path / "cache")
        meanwhile()
        async with (
            Artifacts.for_objects(objects, tmp_path / "cache") as artifacts,
            artifacts.open(chart.replace(status=chart.status.replace(artifact=artifact))) as path,
        ):
            shutil.copy(path, tmp_path / "built.tgz")
            return artifact.revision, packaged.unpack(path.read_bytes())

    return run


async def test_values_files_and_version_metadata(build, git_repository, tmp_path):
    archive = charts.package(tmp_path, "packed", "2.0.0").read_bytes()
    commit = git_repository.commit(
        folder("app", version="v1.0.0+own")
        | {"app/values.yaml": "a: {b: 1, c: 2}", "env/prod.yaml": "a: {c: 3}", "p.tgz": archive}
    )[:12]
    values = {"valuesFiles": ["./app/values.yaml", "no.yaml", "env/prod.yaml"]}
    values["ignoreMissingValuesFiles"] = True
    revision = {"reconcileStrategy": "Revision"}

    for spec, expected in [
        ({"chart": "./app/"}, "v1.0.0+own"),
        (revision, f"1.0.0+{commit}"),
        ({"chart": "p.tgz", **revision}, f"2.0.0+{commit}"),
        (values, "1.0.0+3"),
        (values | revision, f"1.0.0+{commit}.3"),
    ]:
        version, files = await build(from_git(**spec))
        assert version == packaged.metadata_of(files)["version"] == expected
    assert yaml.safe_load(files["values.yaml"]) == {"a": {"b": 1, "c": 3}}


async def test_values_files_of_a_chart_from_a_repository(build, chart_repository, tmp_path):
    extra = {"prod.yaml": "b: 3"}
    chart_repository.publish(charts.package(tmp_path, "app", values={"a": 1, "b": 2}, files=extra))
    spec = {"valuesFiles": ["values.yaml", "./prod.yaml"], "reconcileStrategy": "Revision"}
    version, files = await build(
        HelmChart.parse(sources.chart(**spec)), sources.repository(chart_repository.url)
    )
    assert (version, json.loads(files["values.yaml"])) == ("0.1.0+1", {"a": 1, "b": 3})


async def test_dependencies_are_locked_pinned_and_rendered_by_helm(
    build, git_repository, server, other, tools, tmp_path
):
    server.login = "user:hush"
    for version in ("1.0.0", "1.1.0"):
        server.publish("locked", version)
        other.publish("floating", version)
    dependencies = [
        needs("locked", f"{server.url}/", "1.x"),
        needs("floating", other.url, "1.x"),
        needs("vendored", "http://127.0.0.1:1"),
        needs("part", "file://../part", alias="one"),
        needs("part", "file://../part", alias="two"),
    ]
    template = "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Chart.Name }} } }"
    git_repository.commit(
        folder("app", dependencies=dependencies)
        | folder("part", "part")
        | {
            "part/templates/a.yaml": template,
            "app/Chart.lock": yaml.dump({"dependencies": [needs("locked", server.url, "1.0.0")]}),
            "app/charts/vendored.tgz": http_server.archive("vendored", "3.0.0"),
        }
    )

    def move_on():
        other.publish("floating", "1.2.0")
        git_repository.commit({"app/later.txt": ""})

    _, files = await build(
        from_git(),
        sources.repository(server.url, secretRef={"name": "login"}),
        sources.secret({"username": "user", "password": "hush"}),
        meanwhile=move_on,
    )

    subcharts = {name.split("/")[1] for name in files if name.startswith("charts/")}
    assert subcharts == {"locked-1.0.0", "floating-1.1.0", "vendored.tgz", "part-1.0.0"}
    assert "later.txt" not in files
    assert not any("Authorization" in request.headers for request in other.requests)
    command = [tools / "helm", "template", tmp_path / "built.tgz"]
    rendered = yaml.safe_load_all(subprocess.check_output(command, env={"HOME": str(tmp_path)}))
    assert sorted(each["metadata"]["name"] for each in rendered) == ["one", "two"]

    elsewhere = sources.repository(server.url, namespace="other", secretRef={"name": "login"})
    login = sources.secret({"username": "user", "password": "hush"}, namespace="other")
    with pytest.raises(SourceError, match=r"dependency 'locked'.*401"):
        await build(from_git(), elsewhere, login)


async def test_failures_name_their_cause(git_repository, process):
    dependencies = {
        "outside": needs("app", "file://../../app"),
        "old": needs("app", "file://../app", "2.x"),
        "misnamed": needs("other", "file://../app"),
        "named": needs("app", "@stable"),
    }
    files = folder("app") | folder("unversioned", version="soon") | {"list.yaml": "[1]"}
    for name, dependency in dependencies.items():
        files |= folder(name, dependencies=[dependency])
    git_repository.commit(files)
    git = sources.manifest("GitRepository", git_repository.spec(), name="git")
    git["status"] = {"artifact": (await process().fetch(GitRepository.parse(git))).dump()}
    artifacts = process(git)

    for spec, reason, cause in [
        ({"chart": "absent"}, "InvalidChartReference", "no folder or file 'absent'"),
        ({"chart": "."}, "InvalidChartReference", "has no Chart.yaml"),
        ({"chart": "../app"}, "InvalidChartReference", "leads outside"),
        ({"chart": "list.yaml"}, "InvalidChartReference", "not a gzipped tar"),
        ({"chart": "unversioned"}, "InvalidChartReference", "soon"),
        ({"valuesFiles": ["values.yaml"]}, "ValuesFilesError", "'values.yaml': it does not exist"),
        ({"valuesFiles": ["list.yaml"]}, "ValuesFilesError", "not a mapping"),
        ({"valuesFiles": ["../x"]}, "ValuesFilesError", "leads outside"),
        ({"chart": "outside"}, "DependencyBuildError", "leads outside"),
        ({"chart": "old"}, "DependencyBuildError", "1.0.0, but '2.x' is required"),
        ({"chart": "misnamed"}, "DependencyBuildError", "is named 'app'"),
        ({"chart": "named"}, "DependencyBuildError", "'@stable' is not an HTTP"),
    ]:
        with pytest.raises(SourceError, match=cause) as raised:
            await artifacts.fetch(from_git(**spec))
        assert raised.value.reason == reason


@pytest.mark.parametrize(
    "rules", ["*.md\n# a\n  docs/ ", "/a.md\nsub/*.txt", "[^a].md\nb.txt/", "?.*\n\\*", "!*[alsb]"]
)
async def test_helmignore_agrees_with_helm(process, tools, tmp_path, rules):
    names = ["a.md", "b.md", "*", "docs/x", "sub/a.md", "sub/b.txt", "sub/in/c.txt"]
    files = {f"app/{name}": "" for name in [*names, "templates/.swap", "templates/t.yaml"]}
    for name, text in (files | folder("app") | {"app/.helmignore": rules}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    command = [tools / "helm", "package", "app"]
    subprocess.check_output(command, cwd=tmp_path, env={"HOME": str(tmp_path)})

    await process().package(tmp_path / "app", tmp_path / "ours.tgz")

    ours, helms = (
        packaged.unpack((tmp_path / name).read_bytes()) for name in ("ours.tgz", "app-1.0.0.tgz")
    )
    assert set(ours) == set(helms)


async def test_a_local_checkout_packages_as_the_controller_would(
    build, git_repository, process, tmp_path
):
    git_repository.commit(folder("app") | {"app/assets/pack.zip": "abc"})
    checkout, local = git_repository.folder, tmp_path / "local.tgz"
    await build(from_git())

    await process().package(checkout / "app", local, checkout=checkout)
    assert local.read_bytes() == (tmp_path / "built.tgz").read_bytes()
    assert "assets/pack.zip" not in packaged.unpack(local.read_bytes())

    await process().package(checkout / "app", local, checkout=checkout, spec_ignore="!*.zip")
    assert packaged.unpack(local.read_bytes())["assets/pack.zip"] == b"abc"


async def test_a_dependency_in_a_registry(build, git_repository, registry, tmp_path):
    def push(version):
        registry.push_chart(charts.package(tmp_path, "part", version))

    push("1.0.0")
    git_repository.commit(folder("app", dependencies=[needs("part", registry.url, "1.x")]))
    repository = sources.repository(registry.url, type="oci", insecure=True)
    _, files = await build(from_git(), repository, meanwhile=lambda: push("1.1.0"))
    assert "charts/part-1.0.0/Chart.yaml" in files


async def test_a_chart_whose_commit_is_gone_is_built_anew(git_repository, process, tmp_path):
    async def reconciled(chart):
        git = sources.manifest("GitRepository", git_repository.spec(), name="git")
        artifact = await process().fetch(GitRepository.parse(git))
        ready = {"type": "Ready", "status": "True", "reason": "Succeeded", "message": ""}
        ready["lastTransitionTime"] = artifact.last_update_time
        git["status"] = {"artifact": artifact.dump(), "conditions": [ready]}
        status = {"observed_generation": 3, "observed_chart_name": "app"}
        status["artifact"] = await process(git).fetch(chart)
        return chart.replace(status=chart.status.replace(**status))

    git_repository.commit(folder("app"))
    first = await reconciled(from_git())
    (git_repository.folder / "app/values.yaml").write_text("a: 1")
    git_repository.git("add", ".")
    git_repository.git("commit", "--amend", "-m", "Rewritten")
    git_repository.git("reflog", "expire", "--expire=now", "--all")
    git_repository.git("gc", "--prune=now")
    assert await reconciled(first) == first

    shutil.rmtree(tmp_path / "cache")
    rebuilt = (await reconciled(first)).status.artifact
    assert rebuilt.revision == "1.0.0" and rebuilt.digest != first.status.artifact.digest
