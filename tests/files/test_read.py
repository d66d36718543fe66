import base64
import io
import json
import re
from pathlib import Path

import pytest

from helmrunner.api.resources import CONFIG_MAP, SECRET, Key
from helmrunner.errors import InputError
from helmrunner.files import substitution
from helmrunner.files.read import read as read_files
from helmrunner.files.read import read_below
from helmrunner.files.variables import load
from helmrunner.formats import yaml
from helmrunner.sources.lookup import StaticLookup

RELEASE = """\
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: web
spec:
  interval: 5m
  chart:
    spec:
      chart: web
      sourceRef: {kind: HelmRepository, name: charts}
  values:
    greeting: Grüße
"""
SOURCE = """\
apiVersion: source.toolkit.fluxcd.io/v1beta2
kind: HelmRepository
metadata: {name: charts}
spec: {url: "http://127.0.0.1:1", secretRef: {name: login}}
"""
CIPHERTEXT = "ENC[AES256_GCM,data:abcd,iv:abcd,tag:abcd,type:str]"
FROM_SECRET = "  valuesFrom: [{kind: Secret, name: values}]\n"


def encrypted(name):
    return (
        f"apiVersion: v1\nkind: Secret\nmetadata: {{name: {name}}}\n"
        f"data:\n  values.yaml: {CIPHERTEXT}\nsops:\n  mac: {CIPHERTEXT}\n"
    )


@pytest.fixture
def read(tmp_path, monkeypatch, tools):
    monkeypatch.chdir(tmp_path)

    async def read(files, *paths, **variables):
        for name, content in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        return await read_files(
            list(paths or ["."]),
            namespace="apps",
            variables=variables,
            kustomize=tools / "kustomize",
        )

    return read


@pytest.mark.parametrize(
    "content",
    [
        f"# comment\n---\n---\n{RELEASE}---\n",
        "\ufeff" + RELEASE.replace("\n", "\r\n"),
        RELEASE.encode("utf-16"),
        json.dumps(yaml.load(RELEASE), indent="\t"),
        json.dumps({"apiVersion": "v1", "kind": "List", "items": [yaml.load(RELEASE)]}),
        RELEASE.replace("name: web", "name: &app web").replace("chart: web", "chart: *app"),
        RELEASE.replace("/v2", "/v2beta1") + "  install:\nstatus: {lastAppliedRevision: '1'}\n",
        RELEASE.replace("name: web", "name: web\n  uid: a\n  resourceVersion: '7'"),
        RELEASE + "---\napiVersion: batch/v1\nkind: Job\nmetadata: {generateName: a}\n",
        f"{RELEASE}---\n{RELEASE}",
    ],
)
async def test_every_way_of_saving_gives_the_same_object(read, content):
    expected = yaml.load(RELEASE)
    expected["metadata"]["namespace"] = "apps"
    assert (await read({"a.yaml": content})).objects == [expected]


async def test_a_repository_is_read_past_what_is_unrelated(read):
    given = await read(
        {
            "base/kustomization.yaml": "resources: [release.yaml]",
            "base/release.yaml": RELEASE,
            "prod/kustomization.yaml": "namespace: prod\nresources: [../base]",
            "source.yml": SOURCE,
            "playbook.yaml": "- hosts: all",
            "tsconfig.json": "{ // a comment\n}",
            "chart/Chart.yaml": "name: x",
            "chart/templates/a.yaml": "kind: Secret\n{{ end }}",
            "s3.yaml": "apiVersion: s3.aws.upbound.io/v1beta1\nkind: Bucket\nmetadata: {name: b}",
        }
    )
    assert [release.key for release in given.releases] == [Key("prod", "web")]
    assert given.objects[0]["apiVersion"] == "source.toolkit.fluxcd.io/v1"
    assert [obj["kind"] for obj in given.passed_over] == ["Bucket"]


async def test_standard_input_and_a_missing_file(read, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(RELEASE.encode("utf-16"))))
    assert len((await read({}, "-")).releases) == 1
    with pytest.raises(InputError, match=r"nope\.yaml: cannot be read"):
        await read({}, "nope.yaml")


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("  values:", "  valeus:", 11, "spec.valeus is not a field; did you mean 'values'?"),
        ("  interval: 5m", "  interval: 5m\n  version: '1'", 7, "'spec.chart.spec.version'?"),
        ("  name: web", "  name: web\n  namespce: a", 5, "did you mean 'namespace'?"),
        ("5m", "5 minutes", 6, "spec.interval is not a valid duration"),
        ("5m", "300", 6, "spec.interval must be a duration with a unit"),
        ("  interval: 5m\n", "", 5, "spec.interval is missing"),
        ("chart: web", "chart: web\n      version: 1.10", 10, "put it in quotes"),
        ("greeting: Grüße", "- a", 11, "spec.values must be a mapping, not a list"),
        ("greeting: Grüße", "a: 1\n    a: 2", 13, "repeats the key of line 12"),
        ("kind: HelmRepository", "kind: Repo", 10, "must be one of HelmRepository"),
        ("kind: HelmRelease", "kind: \uff28elmrelease", 2, "did you mean 'HelmRelease'?"),
        ("/v2", "/v3", 1, "use 'helm.toolkit.fluxcd.io/v2'"),
        (
            "  values:",
            "  postRenderers: [kustomize: {patchesJson6902: []}]\n  values:",
            11,
            "use 'patches'",
        ),
    ],
)
async def test_a_mistake_is_placed_and_named(read, old, new, line, message):
    with pytest.raises(InputError, match=rf"^a\.yaml:{line}: .*{re.escape(message)}"):
        await read({"a.yaml": RELEASE.replace(old, new)})


async def test_two_definitions_that_differ_are_refused(read):
    with pytest.raises(InputError, match=r"b\.yaml:1: .* differently, at a\.yaml:1"):
        await read({"a.yaml": RELEASE, "b.yaml": RELEASE.replace("5m", "6m")})


async def test_retired_fields_are_converted(read):
    text = RELEASE.replace("/v2", "/v2beta2")
    text = text.replace("chart: web", "chart: web\n      valuesFile: a\n      valuesFiles: [b]")
    text += """\
  postRenderers:
    - kustomize:
        patchesJson6902: [{target: {kind: Pod}, patch: [{op: remove, path: /a}]}]
        patches: [patch: middle]
        patchesStrategicMerge: [kind: Pod]
"""
    (release,) = (await read({"a.yaml": text})).releases
    assert release.spec.chart.spec.values_files == ["a", "b"]
    assert [patch.dump() for patch in release.spec.post_renderers[0].kustomize.patches] == [
        {"patch": "kind: Pod\n"},
        {"patch": "middle"},
        {"patch": "- op: remove\n  path: /a\n", "target": {"kind": "Pod"}},
    ]


@pytest.mark.parametrize(
    "files",
    [
        {"s.yaml": encrypted("values")},
        {"s/s.yaml": encrypted("values"), "s/kustomization.yaml": "resources: [s.yaml]"},
        {
            "s/values.yaml": f"a: {CIPHERTEXT}",
            "s/kustomization.yaml": "generatorOptions: {disableNameSuffixHash: true}\n"
            "secretGenerator: [{name: values, files: [values.yaml]}]",
        },
        {"s.yaml": encrypted(f"'{CIPHERTEXT}'").replace("Secret", CIPHERTEXT)},
    ],
)
async def test_ciphertext_troubles_only_the_release_that_needs_it(read, files):
    other = RELEASE.replace("name: web", "name: other")
    given = await read({"a.yaml": RELEASE + FROM_SECRET, "b.yaml": other, **files})
    (problem,) = given.problems_of(given.releases[0])
    assert re.match(r"s[./].*encrypted with SOPS", problem)
    assert given.problems_of(given.releases[1]) == []
    assert await given.lookup(None).config(SECRET, Key("apps", "values")) is None


async def test_credentials_are_found_through_the_source(read):
    given = await read({"a.yaml": RELEASE, "b.yaml": SOURCE, "c.yaml": encrypted("login")})
    (release,) = given.releases
    assert given.problems_of(release) == ["c.yaml:1: Secret 'apps/login' is encrypted with SOPS"]
    assert given.problems_of(release, credentials=False) == []


async def test_the_files_come_before_the_fallback(read):
    def config(name, value):
        metadata = {"name": name, "namespace": "apps"}
        return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"v": value}}

    given = await read({"a.json": json.dumps(config("a", "file"))})
    lookup = given.lookup(StaticLookup([config("a", "live"), config("b", "live")]))
    assert await lookup.config(CONFIG_MAP, Key("apps", "a")) == config("a", "file")
    assert await lookup.config(CONFIG_MAP, Key("apps", "b")) == config("b", "live")


async def test_placeholders_are_filled_named_or_left_alone(read):
    text = RELEASE.replace("Grüße", "${n}") + "  suspend: ${off}\n"
    (release,) = (await read({"a.yaml": text}, n="3", off="true")).releases
    assert (release.spec.values, release.spec.suspend) == ({"greeting": 3}, True)

    given = await read({"a.yaml": text})
    assert "has no value for ${n}, ${off}" in given.problems_of(given.releases[0])[0]

    opt_out = f"name: web\n  annotations: {{{substitution.OPT_OUT}: disabled}}"
    given = await read(
        {"a.yaml": RELEASE.replace("Grüße", "${n}").replace("name: web", opt_out)}, n="3"
    )
    assert (given.releases[0].spec.values, given.problems) == ({"greeting": "${n}"}, {})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("${a} $a $${a} pa$$ ${{ a }} ${a.b}", "eu-west-1 $a ${a} pa$$ ${{ a }} ${a.b}"),
        ("${b:=x} ${a:=x} ${empty:-x} ${b:=${a}} [${b:=}${empty}]", "x eu-west-1 x eu-west-1 []"),
        ("${a:3} ${a:0:2} ${a^^} ${#a}", "west-1 eu EU-WEST-1 9"),
        (
            "${a/-/_} ${a//-/} ${a#*-} ${a##*-} ${a%-*} ${a%%-*}",
            "eu_west-1 euwest1 west-1 1 eu-west eu",
        ),
    ],
)
def test_string_functions(text, expected):
    unfilled = []
    assert substitution.fill(text, {"a": "eu-west-1", "empty": ""}, unfilled) == expected
    assert unfilled == []


def test_variables_come_from_dotenv_manifests_and_assignments(tmp_path):
    dotenv, manifest = tmp_path / "env", tmp_path / "secret.yaml"
    dotenv.write_text(
        "# c\r\nexport A=\"x # y\"\r\nB = 'b' # c\r\nC=c#d\r\nD=\r\nE=1\r\n", "utf-16"
    )
    data = base64.b64encode(b"hunter2\n").decode()
    manifest.write_text(f"apiVersion: v1\nkind: Secret\nmetadata: {{name: v}}\ndata: {{P: {data}}}")
    loaded = load(["E=a=b"], [dotenv, manifest])
    assert loaded.values == {
        "A": "x # y",
        "B": "b",
        "C": "c#d",
        "D": "",
        "E": "a=b",
        "P": "hunter2",
    }
    assert loaded.secrets == {"hunter2"}

    for content, message in [('A=1\nB="open', "env:2: expected"), (f"A={CIPHERTEXT}", "SOPS")]:
        dotenv.write_text(content)
        with pytest.raises(InputError, match=message):
            load([], [dotenv])
    with pytest.raises(InputError, match="not NAME=VALUE"):
        load(["A"], [])


@pytest.mark.parametrize("text", ["${a}" * 600, "${a//x/${a}}"], ids=["repeated", "squared"])
async def test_variables_cannot_blow_a_file_up(tmp_path, tools, text):
    (tmp_path / "a.yaml").write_text(
        f"apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: a}}\ndata:\n  a: '{text}'\n"
    )
    with pytest.raises(InputError, match=r"a\.yaml:1: larger than 32 MiB once"):
        await read_below(
            [(tmp_path, ".")],
            namespace="default",
            variables={"a": "x" * 2**16},
            kustomize=tools / "kustomize",
        )
