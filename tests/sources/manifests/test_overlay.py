import asyncio
import json
import socket

import pytest

from helmrunner.formats import yaml
from helmrunner.sources.manifests import folder
from tests.support.manifests import CIPHERTEXT, config_map
from tests.support.programs import Program


def builtin(kind, **fields):
    return json.dumps({"apiVersion": "builtin", "kind": kind, "metadata": {"name": "x"}} | fields)


def every_field(reference):
    """Kustomizations that each name a file in another way."""
    for key in ("resources", "Resources", "bases", "components", "crds", "configurations"):
        yield {key: [reference]}
    for key in ("patchesStrategicMerge", "generators", "transformers", "validators"):
        yield {key: [reference]}
    for key in ("patches", "patchesJson6902", "replacements"):
        yield {key: [{"path": reference}]}
        yield {key: [{"PATH": reference}]}
    yield {"openapi": {"path": reference}}
    for key in ("configMapGenerator", "secretGenerator"):
        for sources in ({"files": [reference]}, {"files": [f"key={reference}"]}):
            yield {key: [{"name": "x"} | sources]}
        for sources in ({"envs": [reference]}, {"env": reference}):
            yield {key: [{"name": "x"} | sources]}
    yield {"generators": [builtin("SecretGenerator", files=[reference])]}
    yield {"transformers": [builtin("PatchTransformer", path=reference)]}
    yield {"transformers": [builtin("PatchStrategicMergeTransformer", paths=[reference])]}
    yield {"transformers": [builtin("ReplacementTransformer", replacements=[{"path": reference}])]}
    yield {"transformers": [builtin("ValueAddTransformer", targetFilePath=reference)]}


def assert_refused_everywhere(source, reference, message):
    source.kustomize = source.root / "never-started"
    for kustomization in every_field(reference):
        source.write({"kustomization.yaml": json.dumps(kustomization)})
        assert message in str(source.refusal()), kustomization


def test_builds_what_kustomize_builds(source, tools):
    overlay = {
        "resources": ["../../base", "me@home.yaml"],
        "components": ["../../component"],
        "namespace": "prod",
        "buildMetadata": ["originAnnotations"],
        "patches": [
            {"path": "../../patch.yaml"},
            {"target": {"name": "b"}, "patch": "- {op: add, path: /data/b, value: '1'}"},
        ],
        "patchesStrategicMerge": [config_map("a").replace("key", "inline")],
        "configMapGenerator": [{"name": "g", "files": ["blob", "k=kustomization.yaml"]}],
        "secretGenerator": [{"name": "s", "envs": [".env"], "literals": ["url=https://x"]}],
    }
    source.write(
        {
            "base/kustomization.yml": "resources: [a.yaml]\ntransformers: [prefix.yaml]",
            "base/a.yaml": config_map("a"),
            "base/prefix.yaml": builtin(
                "PrefixTransformer", prefix="p-", fieldSpecs=[{"path": "metadata/name"}]
            ),
            "component/kustomization.yaml": "kind: Component\ncommonAnnotations: {c: d}",
            "patch.yaml": config_map("a").replace("key", "patched"),
            "env/prod/kustomization.yaml": yaml.dump(overlay),
            "env/prod/me@home.yaml": config_map("b"),
            "env/prod/blob": b"\xff\xfe\x00\r\n",
            "env/prod/.env": "A=1\r\nB=2\r\n",
        }
    )
    expected = Program([str(tools / "kustomize")])(
        "build", "--load-restrictor=LoadRestrictionsNone", source.root / "env/prod"
    )
    assert len(yaml.load_all(expected)) == 4
    assert source.build("env/prod") == yaml.load_all(expected)


@pytest.mark.parametrize(
    "separator",
    ["\r---\r", "\x85---\n", "\n---\x85", "\n...\n---\n", "\n--- # b\n", "\n---\n---\n---\n"],
)
def test_loses_no_document(source, separator):
    text = config_map("a").rstrip() + separator + config_map("b")
    source.write({"kustomization.yaml": "resources: [a.yaml]", "a.yaml": text})
    assert source.names() == ["a", "b"]


def test_reads_nothing_outside_the_source(source):
    source.write({"../outside.yaml": config_map("outside")})
    (source.root / "link.yaml").symlink_to("../outside.yaml")
    (source.root / "up").symlink_to("..")
    absolute = str(source.root.parent / "outside.yaml")
    for reference in ("../outside.yaml", absolute, "link.yaml", "up/outside.yaml"):
        assert_refused_everywhere(source, reference, "leads outside the source")


@pytest.mark.parametrize(
    "url",
    ["http://{}/a.yaml", "HTTPS://u:hunter2@{}/a?ref=b", "ssh://git@{}/a", "git::http://{}/a"],
)
def test_refuses_what_is_remote(source, url):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
        assert_refused_everywhere(source, url.format(address), "is remote")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):  # No connection is waiting.
            server.accept()


def test_refuses_sops_in_every_field(source):
    source.write({"secret": f"A={CIPHERTEXT}\n"})
    assert_refused_everywhere(source, "secret", "secret: encrypted with SOPS")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("helmCharts: [{name: x}]", ":2: helmCharts is not allowed"),
        (f"generators: ['{builtin('HelmChartInflationGenerator')}']", "is a plugin"),
        ("transformers: [a.yaml]", ":2: transformers[0] is a plugin"),
        ("transformers: [.]", "is a folder"),
        ("resources: []", ":2: repeats the key of line 1"),
        ("patchs: []", ":2: not a field of a kustomization; did you mean 'patches'?"),
        ("bases:\n- gone.yaml", ":3: bases[0] does not exist: gone.yaml"),
        ("bases: [.]", "cycle"),
        ("bases: [kustomization.yaml]", "name its folder"),
        ("bases: [twins.yaml]", "twins.yaml:7: repeats the key"),
        ("bases: [a.yaml]", "already registered id: ConfigMap.v1.[noGrp]/a.[noNs]"),
        ("patches: [{path: b.yaml}]", "ConfigMap.v1.[noGrp]/b.[noNs]"),
        ("patches: [{patch: 'x: hunter2'}]", "unable to parse SM or JSON patch"),
        ("secretGenerator: [{name: s, literals: [hunter2]}]", "invalid literal source"),
    ],
)
def test_refuses_a_bad_kustomization(source, text, message):
    source.write({"a.yaml": config_map("a"), "b.yaml": config_map("b")})
    source.write({"twins.yaml": config_map("c") + config_map("d")})
    source.write({"kustomization.yaml": f"resources: [a.yaml]\n{text}"})
    assert message in str(source.refusal())


def test_stops_kustomize_at_the_time_limit(source, monkeypatch):
    source.write({"kustomization.yaml": "resources: [a.yaml]", "a.yaml": config_map("a")})
    monkeypatch.setattr(folder, "KUSTOMIZE_SECONDS", 0)
    assert "did not finish" in str(source.refusal())


def test_a_users_own_overlay_may_leave_the_root(source):
    source.write({"kustomization.yaml": "resources: [../a.yaml]", "../a.yaml": config_map("a")})
    (found,) = asyncio.run(folder.read(source.root, "", kustomize=source.kustomize, confined=False))
    assert (found.body["metadata"], found.file) == ({"name": "a"}, "kustomization.yaml")
