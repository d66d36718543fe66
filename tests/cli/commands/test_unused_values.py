"""`render --unused-values`, and the values that `diff` finds to be lost."""

import json

import pytest
import yaml

from helmrunner.api.resources import GIT_REPOSITORY, OCI_REPOSITORY, SECRET
from helmrunner.helm import chart
from tests.support import charts
from tests.support.fleet import release, secret

SETTINGS = """\
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}-{{ .Chart.Name }}}
data:
  size: {{ .Values.KEY | quote }}
  salt: {{ randAlphaNum 9 | quote }}
  {{- if .Capabilities.APIVersions.Has "helm.toolkit.fluxcd.io/v2/HelmRelease" }}
  token: {{ .Values.KEYToken | quote }}
  {{- end }}
"""
NEEDS_CLUSTER = '# {{ (lookup "v1" "Namespace" "" .Release.Namespace).metadata.name }}\n'
VALUES = {"size": 1, "db": {"size": 2}}


def options(folder, key, first=""):
    own = {"values": {key: 0}, "templates": {"map.yaml": SETTINGS.replace("KEY", key)}}
    db = charts.package(folder / key, "db", **own)
    own["templates"] = {"map.yaml": first + own["templates"]["map.yaml"]}
    metadata = {"dependencies": [{"name": "db", "version": "0.1.0"}]}
    return own | {"files": {f"charts/{db.name}": db.read_bytes()}, "metadata": metadata}


def about_values(result):
    (found,) = json.loads(result.out)["releases"]
    own = [each for each in found["findings"] if each["kind"].startswith("Value")]
    return {
        each.get("value", each["kind"]): each.get("replacement", each["message"]) for each in own
    }


def test_a_repository_is_checked_and_compared_with_its_base(fleet, tmp_path):
    fleet.publish(version="1.0.0", **options(tmp_path, "size"))
    fleet.publish(version="2.0.0", **options(tmp_path, "diskSize"))

    def web(version, **values):
        found = release("web", values=VALUES | values)
        found["spec"]["chart"]["spec"]["version"] = version
        return {"apps/web.yaml": found}

    def unused(*flags, code):
        command = "render", "--offline", "-f", "clusters/main", "--unused-values"
        return fleet.run(*command, *flags, code=code)

    fleet.commit(web("1.0.0"))
    assert vars(unused(code=0)) == {"out": "", "err": "No unused values in 1 release(s)\n"}
    assert "does not go with" in unused("--include-hooks", code=2).err
    fleet.write(web("2.0.0"))
    assert about_values(fleet.diff()) == {"size": "diskSize", "db.size": "db.diskSize"}

    fleet.write(web("1.0.0", sizze=1))
    line = "shop/web: The value sizze has no effect in chart demo 1.0.0; did you mean size?\n"
    assert unused(code=1).out == line

    needy = {"map.yaml": '# {{ required "give a password" .Values.password }}'}
    fleet.publish("needy", templates=needy)
    from_secret = [{"kind": "Secret", "name": "login"}]
    other = release("other", chart="needy", valuesFrom=from_secret)
    fleet.write(
        {"apps/other.yaml": [other, secret("login", **{"values.yaml": "pasword: hunter2"})]}
    )
    result = unused("-o", "json", code=2)
    assert "give a password" in result.err
    assert "hunter2" not in result.out + result.err
    found = {
        e["name"]: [f["value"] for f in e["findings"]] for e in json.loads(result.out)["releases"]
    }
    assert found == {"web": ["sizze"], "other": ["pasword"]}


@pytest.mark.parametrize("first", ["", NEEDS_CLUSTER], ids=["plain", "needs-lookup"])
async def test_the_running_chart_is_compared(releases, cli, chart_repository, tmp_path, first):
    await releases.publish(version="1.0.0", **options(tmp_path, "size", first))
    metadata = {"name": "login", "namespace": releases.namespace}
    login = secret("login", **{"values.yaml": "sizeToken: hunter2-token"}) | {"metadata": metadata}
    await releases.kube.create(SECRET, login)
    from_secret = [{"kind": "Secret", "name": "login"}]
    await releases.install(version="1.0.0", values=VALUES, valuesFrom=from_secret)
    await releases.publish(version="2.0.0", **options(tmp_path, "diskSize", first))
    stored = await releases.kube.list(SECRET, releases.namespace)

    result = await cli("diff", "web", "--revision=2.0.0", "-o", "json", code=1)
    lost = {"size": "diskSize", "sizeToken": "diskSizeToken"}
    assert about_values(result) == lost | {"db.size": "db.diskSize"}
    assert "hunter2" not in result.out + result.err
    assert await releases.kube.list(SECRET, releases.namespace) == stored
    if first:
        return
    await cli("render", "web", "--unused-values")
    result = await cli("render", "web", "--unused-values", "--revision=2.0.0", "-o", "json", code=1)
    assert set(about_values(result)) == {*lost, "db.size"}

    # Once the source has lost the running version, Helm's record still has the parent chart.
    index = yaml.safe_load((file := chart_repository.directory / "index.yaml").read_text())
    index["entries"]["demo"] = [e for e in index["entries"]["demo"] if e["version"] != "1.0.0"]
    file.write_text(yaml.safe_dump(index))
    found = about_values(await cli("diff", "web", "--revision=2.0.0", "-o", "json", code=1))
    why = "db.size could not be checked: the subcharts of the running chart demo 1.0.0 cannot be"
    assert why in found.pop("ValuesUnchecked")
    assert found == lost


async def test_subcharts_come_from_the_running_commit(releases, cli, git_repository, tmp_path):
    def commit(key, version):
        archive = charts.package(tmp_path, version=version, **options(tmp_path, key))
        files = chart.unpack(archive.read_bytes())
        return git_repository.commit({f"demo/{name}": data for name, data in files.items()})

    commit("size", "1.0.0")
    source = releases.manifest(GIT_REPOSITORY, "git", **git_repository.spec())
    await releases.kube.apply(GIT_REPOSITORY, source, manager="test")
    await releases.apply(values=VALUES, suspend=True)
    reference = {"chart": "./demo", "sourceRef": {"kind": "GitRepository", "name": "git"}}
    await releases.patch(chart={"spec": reference}, suspend=False)
    await releases.ready()
    commit("diskSize", "2.0.0")
    result = await cli("diff", "web", "-o", "json", code=1)
    assert about_values(result) == {"size": "diskSize", "db.size": "db.diskSize"}


async def test_subcharts_come_from_the_running_digest(releases, cli, registry, tmp_path):
    registry.push_chart(releases.package(version="1.0.0", **options(tmp_path, "size")))
    spec = {"url": f"{registry.front().url}/demo", "insecure": True, "ref": {"tag": "1.0.0"}}
    source = releases.manifest(OCI_REPOSITORY, "oci", interval="1h", **spec)
    await releases.kube.create(OCI_REPOSITORY, source)
    await releases.install(chartRef={"kind": "OCIRepository", "name": "oci"}, values=VALUES)
    local = releases.package(version="1.0.0", **options(tmp_path, "diskSize"))
    registry.push_chart(local)  # The tag no longer names the running chart.
    result = await cli("diff", "web", "-o", "json", f"--chart={local}", code=1)
    assert about_values(result) == {"size": "diskSize", "db.size": "db.diskSize"}
