import pytest

from helmrunner.release.objects import manifest
from helmrunner.release.objects.manifest import ObjectId


@pytest.mark.parametrize(
    ("text", "kinds"),
    [
        ("", []),
        ("---\n# Source: empty.yaml\n---\n{}\n---\nkind: A\n---\nkind: B\n", ["A", "B"]),
        ("kind: List\nitems: [{kind: A}, {kind: BList, items: [{kind: B}]}]", ["A", "B"]),
        ("kind: List\nitems:\n", []),
        ("kind: AllowList\nspec: {}", ["AllowList"]),
    ],
)
def test_parse(text, kinds):
    assert [each["kind"] for each in manifest.parse(text)] == kinds


@pytest.mark.parametrize(
    ("api_version", "metadata", "group", "text"),
    [
        ("apps/v1", {"name": "web", "namespace": "prod"}, "apps", "Thing/prod/web"),
        ("v1", {"name": "web", "namespace": None}, "", "Thing/web"),
        ("v1", None, "", "Thing"),
    ],
)
def test_identity(api_version, metadata, group, text):
    id_ = ObjectId.of({"apiVersion": api_version, "kind": "Thing", "metadata": metadata})
    assert (id_.group, id_.api_version, str(id_)) == (group, api_version, text)


@pytest.mark.parametrize(
    ("annotations", "expected"),
    [(None, False), ({"helm.sh/hook-weight": "1"}, False), ({"helm.sh/hook": "test"}, True)],
)
def test_hooks(annotations, expected):
    assert manifest.is_hook({"metadata": {"annotations": annotations}}) is expected


def test_added_metadata_wins_and_leaves_the_original():
    obj = {"metadata": {"labels": {"a": "1", "b": "1"}, "annotations": None}}
    after = manifest.with_metadata(obj, labels={"b": "2"}, annotations={"c": "3"})
    assert after == {"metadata": {"labels": {"a": "1", "b": "2"}, "annotations": {"c": "3"}}}
    assert obj == {"metadata": {"labels": {"a": "1", "b": "1"}, "annotations": None}}
