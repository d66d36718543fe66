import jsonpatch
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helmrunner.release.objects import fields

NAMES = st.sampled_from(["a", "b/c", "~1", "0"])
VALUES = st.recursive(
    st.sampled_from([None, "", "x", 2]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=8,
)
OBJECTS = st.dictionaries(NAMES, VALUES)


@settings(derandomize=True, deadline=None)
@given(OBJECTS, OBJECTS)
def test_patching_the_differences_gives_the_new_object(old, new):
    paths = list(fields.differences(old, new))
    assert jsonpatch.apply_patch(old, fields.patch(old, new, paths)) == new
    assert [fields.parse(fields.pointer(path)) for path in paths] == paths


@pytest.mark.parametrize(
    ("new", "old", "pointers", "expected"),
    [
        ({"a": 1, "b": 1}, {"a": 2, "b": 2}, ["/a", "/nowhere/0"], {"a": 2, "b": 1}),
        ({"a": {"b": 1}}, {}, ["/a/b"], {}),
        ({"a": {"b": 1}}, {"a": {}}, ["/a/b"], {"a": {}}),
        ({}, {"a": {"b": 1, "c": 2}}, ["/a/b"], {"a": {"b": 1}}),
        ({"a": [1, 2, 3]}, {"a": [0]}, ["/a/1", "/a/2"], {"a": [1]}),
        ({"a": [1]}, {"a": [0, 2]}, ["/a/1"], {"a": [1, 2]}),
        ({"a": [{"b": 1}, 5]}, {"a": [{"b": 2}]}, ["/a/0/b"], {"a": [{"b": 2}, 5]}),
    ],
)
def test_keeping(new, old, pointers, expected):
    assert fields.keeping(new, old, map(fields.parse, pointers)) == expected


def test_managers_are_found_through_keyed_and_atomic_lists():
    entries = [
        {"manager": "mesh", "fieldsV1": {"f:pods": {'k:{"name":"b"}': {"f:image": {}}}}},
        {"manager": "hand", "fieldsV1": {"f:args": {}}},
    ]
    pods = [{"name": "a", "image": "x"}, {"name": "b", "image": "y"}]
    obj = {"metadata": {"managedFields": entries}, "pods": pods, "args": ["z"]}
    owners = {
        "/pods/0/image": [],
        "/pods/1/image": ["mesh"],
        "/pods": ["mesh"],
        "/args/0": ["hand"],
    }
    assert {text: fields.managers(obj, fields.parse(text)) for text in owners} == owners
