import json
import os

import pytest

from helmrunner.sources.manifests import documents, folder, source_files
from tests.support.manifests import CIPHERTEXT, config_map

A = config_map("a")
OBJECT = {
    "apiVersion": "v1",
    "kind": "ConfigMap",
    "metadata": {"name": "a"},
    "data": {"text": "{{ é }} ${x} 😀\n"},
}
TEXT = """\
# comment
---
---
apiVersion: v1
kind: ConfigMap
metadata: {<<: &base {name: a}}
data:
  text: |
    {{ é }} ${x} 😀
---
"""
SAVED = {
    "plain": TEXT,
    "crlf": TEXT.replace("\n", "\r\n"),
    "bom": TEXT.encode("utf-8-sig"),
    "utf-16": TEXT.encode("utf-16"),
    "utf-16 without a bom": TEXT.encode("utf-16-be"),
    "json": json.dumps(OBJECT, indent="\t"),
    "list": json.dumps({"apiVersion": "v1", "kind": "List", "items": [OBJECT]}),
}


@pytest.mark.parametrize("kustomized", [False, True])
@pytest.mark.parametrize("form", SAVED)
def test_reads_files_as_people_save_them(source, form, kustomized):
    source.write({"a.yaml": SAVED[form]})
    if kustomized:
        source.write({"kustomization.yaml": "resources: [a.yaml]".encode("utf-16")})
    assert source.build() == [OBJECT]


@pytest.mark.parametrize("path", ["apps", "./apps/", "/apps", "other/../apps"])
def test_walks_in_order_and_skips_what_is_unrelated(source, path):
    local = "  annotations: {config.kubernetes.io/local-config: 'true'}\ndata:"
    source.write(
        {
            "outside.yaml": config_map("outside"),
            "apps/z.YML": config_map("z"),
            "apps/deep/er/b.yaml": config_map("b"),
            "apps/a.yaml": A,
            "apps/.hidden.yaml": "[",
            "apps/.github/ci.yaml": "[",
            "apps/README.md": "[",
            "apps/values.yaml": "replicas: 2\nversion: 1\n",
            "apps/empty.yaml": "",
            "apps/local.yaml": config_map("local").replace("data:\n  key", f"{local}\n  key"),
            "apps/chart/Chart.yaml": "apiVersion: v2",
            "apps/chart/templates/x.yaml": "{{ x }}",
            "apps/k/kustomization.yaml": "resources: [k.yaml]\nnamePrefix: built-",
            "apps/k/k.yaml": config_map("k"),
            "apps/k/unlisted.yaml": "[",
        }
    )
    (source.root / "apps/again").symlink_to(".")
    assert source.names(path) == ["a", "b", "z", "built-k"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (A + "x: [hunter2\ny: 1", "8: invalid YAML"),
        (A + "<<<<<<< HEAD\n", "7: an unresolved merge conflict"),
        (A + config_map("b"), "7: repeats the key of line 1"),
        (A + "---\n" + A, "8: ConfigMap/a is already defined at apps/x.yaml:1"),
        (A + "---\nstringData: {a: hunter2}", "8: apiVersion is missing"),
        (A.replace("kind", "Kind"), "2: kind is missing; is this a misspelling"),
        (A.replace("name", "nmae"), "4: metadata.name is missing; is this a misspelling"),
        (A.replace("name: a", "name: 1"), "4: metadata.name must be a string"),
        ("apiversion: v1", "1: apiVersion is missing"),
        ("metdata: {name: a}", "1: apiVersion is missing"),
        ("apiVersion: v1\nkind: list\nitems: []", "2: has items and no metadata"),
        ("spec: {}", "1: apiVersion is missing"),
        ("hunter2", "1: expected a Kubernetes object, found a single value"),
        ("- hunter2", "1: expected a Kubernetes object, found a list"),
        ("apiVersion: v1\nkind: List\nitem: []", "1: a List needs"),
        ("apiVersion: v1\nkind: List\nitems:\n- kind: A", "4: apiVersion is missing"),
        ("apiVersion: v1\nkind: List\nitems:\n- kind: A\n  kind: B", "5: repeats the key"),
        (A.encode() + b"# \xe9\n", "7: not valid text"),
    ],
)
def test_refuses_a_doubtful_file(source, content, message):
    source.write({"apps/good.yaml": config_map("good"), "apps/x.yaml": content})
    error = source.refusal("apps")
    assert str(error).startswith(f"apps/x.yaml:{message}")
    assert not error.absent


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("s.yaml", A.replace("hunter2", CIPHERTEXT)),
        ("s.yaml", A + "sops: {mac: x}"),
        ("s.json", json.dumps({"data": CIPHERTEXT}).encode("utf-16")),
        ("s.env", f"A={CIPHERTEXT}"),
    ],
)
def test_refuses_sops(source, name, content):
    source.write({"good.yaml": config_map("good"), name: content})
    assert str(source.refusal()).startswith(f"{name}: encrypted with SOPS")


@pytest.mark.parametrize(
    ("path", "absent"),
    [("gone", True), ("empty", True), ("chart", True), ("..", False), ("a.yaml", False)],
)
def test_says_whether_the_folder_is_absent(source, path, absent):
    source.write({"a.yaml": A, "empty/a.yaml": "# none", "chart/Chart.yaml": "name: x"})
    assert source.refusal(path).absent is absent


@pytest.mark.parametrize("target", ["../outside.yaml", "gone", "x.yaml", ".loop/../.out", ".pipe"])
def test_refuses_a_link_that_it_cannot_follow(source, target):
    source.write({"a.yaml": A, "../outside.yaml": config_map("outside")})
    os.mkfifo(source.root / ".pipe")
    for name, to in {".loop": ".loop", ".out": "../outside.yaml", "x.yaml": target}.items():
        (source.root / name).symlink_to(to)
    assert str(source.refusal()).startswith("x.yaml: ")


@pytest.mark.parametrize(
    ("module", "limit"),
    [
        (documents, "MAX_FILE_BYTES"),
        (source_files, "MAX_FILES"),
        (source_files, "MAX_TOTAL_BYTES"),
        (folder, "MAX_OBJECTS"),
    ],
)
def test_limits(source, monkeypatch, module, limit):
    source.write({"a.yaml": A, "b.yaml": config_map("b")})
    monkeypatch.setattr(module, limit, 1)
    assert " than " in str(source.refusal())


@pytest.mark.parametrize(
    ("content", "remark"),
    [
        (A.replace("  name", "\tname"), "line 4 is indented with a tab"),
        (A.replace(": v1", ":\xa0v1"), "line 1 has a no-break space"),
        (f"```yaml\n{A}```", "line 1 is a Markdown fence"),
        ('// note\n{"a":1}', "line 1 is a // comment"),
    ],
)
def test_names_a_typo_that_is_hard_to_see(source, content, remark):
    source.write({"a.yaml": content})
    assert remark in str(source.refusal())


def test_finds_the_line_of_a_field(tmp_path):
    (tmp_path / "f").write_text(
        f"{A}---\n---\n# note\nspec:\n  list:\n  - a: 1\n  - a: 2\n    b: 3"
    )
    first, second = documents.read(tmp_path / "f", "name")
    assert (first.place, second.place) == ("name:1", "name:10")
    assert first.line_of("metadata", "name") == 4
    assert second.line_of("spec", "list", 1, "b") == 14
    assert second.line_of("spec", "list", 0, "missing") == 12
