import base64
import copy

import pytest

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.release.values import ValuesError
from helmrunner.sources import values
from helmrunner.sources.lookup import StaticLookup


def release(inline, references):
    spec = {"interval": "1h", "values": inline, "valuesFrom": references}
    return HelmRelease.parse({"metadata": {"namespace": "team", "name": "web"}, "spec": spec})


def holder(kind="ConfigMap", name="v", **fields):
    return {"kind": kind, "metadata": {"namespace": "team", "name": name}, **fields}


def at(path, text, kind="ConfigMap", **options):
    return {"kind": kind, "targetPath": path, **options}, text


def document(text, kind="ConfigMap", **options):
    return {"kind": kind, **options}, text


async def load(inline, *entries):
    objects, references = [], []
    for number, (reference, text) in enumerate(entries):
        if reference["kind"] == "Secret":
            text = base64.b64encode(text.encode(errors="surrogateescape")).decode()
        objects.append(holder(reference["kind"], f"v{number}", data={"values.yaml": text}))
        references.append(reference | {"name": f"v{number}"})
    obj = release(copy.deepcopy(inline), references)
    loaded = await values.load(obj, StaticLookup(objects))
    assert obj.spec.values == inline
    return loaded


@pytest.mark.parametrize(
    ("inline", "entries", "expected"),
    [
        (
            {"m": {"c": None}, "l": [3]},
            [document("m: {a: 1, c: 1}\nl: [1, 2]"), document("m: {b: y}\n---\nz: 1")],
            {"m": {"a": 1, "b": True, "c": None}, "l": [3]},
        ),
        (None, [document(""), document("null")], {}),
        (
            {"a": {"one": 0, "two": 0}},
            [at("a.one", "1"), at("a.two", "2")],
            {"a": {"one": 1, "two": 0}},
        ),
        ({"top": 0}, [at("top", "1")], {"top": 0}),
        ({"b": {"k": 0}}, [document("b: {j: 1}"), at("b.k", "1")], {"b": {"j": 1, "k": 0}}),
        ({"l": [0]}, [at("l[0]", "1"), at("l[1]", "2")], {"l": [1]}),
        (None, [at("a", "'\"1'"), at("b", '"1,c=2"')], {"a": "1", "b": "1", "c": "2"}),
        (None, [at("a", "5\n"), at("b", "{1,null}")], {"a": "5\n", "b": [1, None]}),
        (None, [at(r"a\.b", r"'{1,\n}=[", literal=True)], {"a.b": r"'{1,\n}=["}),
        (None, [at("a", "1", literal=True), at("b", "", literal=True)], {"a": "1", "b": ""}),
        (None, [at("a", "\udce2\udc82", "Secret")], {"a": "\ufffd\ufffd"}),
    ],
)
async def test_merging(inline, entries, expected):
    assert (await load(inline, *entries)).data == expected


async def test_only_surviving_integers_of_config_maps_become_assignments():
    loaded = await load(
        {"lost": 1},
        at("lost", "2"),
        at(r"a\.b.c[1]", "{x,52428800}"),
        at("replaced", "3"),
        document("replaced: 3"),
        at("pin", "4"),
        at("pin", "4", "Secret"),
        at("flag", "true"),
    )
    assert loaded.integers == (r"a\.b.c[1][1]=52428800",)
    assert type(loaded.data["a.b"]["c"][1][1]) is int


async def test_everything_that_came_from_a_secret_is_known():
    loaded = await load(
        {"token": "inline"},
        document("token: overridden\ndb: [{pin: 12345678, port: 5432, tls: true}]", "Secret"),
        at("password", r"left\,over,middle=right", "Secret"),
        at("open", "public"),
    )
    assert loaded.secrets == {
        *("overridden", "12345678", "1.2345678e+07"),
        *(r"left\,over,middle=right", "left,over", "middle", "right"),
    }


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        (document("a: *hunter2", "Secret", optional=True), "not valid YAML: line 1"),
        (document("hunter2", "Secret"), "not a YAML mapping"),
        (at("a", "x,hunter2", "Secret"), "targetPath 'a'.*literal: true"),
        (at("s.a", "hunter2", "Secret"), "needs a map"),
        (document("a: hunter2", "Secret", valuesKey="other"), "key 'other': key not found"),
    ],
)
async def test_errors_name_the_reference_and_not_its_content(entry, cause):
    with pytest.raises(ValuesError, match=f"Secret chart values reference 'team/v0'.*{cause}") as e:
        await load({"s": "text"}, entry)
    assert "hunter2" not in str(e.value)


async def test_optional_forgives_a_missing_object_or_key():
    lookup = StaticLookup([holder(binaryData={"values.yaml": "YTogMQ=="})])
    for name, cause in [("v", "binaryData is not read"), ("gone", '"gone" not found')]:
        reference = {"kind": "ConfigMap", "name": name}
        with pytest.raises(ValuesError, match=cause):
            await values.load(release(None, [reference]), lookup)
        forgiven = await values.load(release(None, [reference | {"optional": True}]), lookup)
        assert forgiven.data == {}


async def test_secrets_from_files():
    obj = release(None, [{"kind": "Secret", "name": "v"}])
    broken = holder("Secret", data={"values.yaml": "a: 1"})
    with pytest.raises(ValuesError, match="not base64"):
        await values.load(obj, StaticLookup([broken]))
    plain = broken | {"stringData": {"values.yaml": "a: 2"}}
    assert (await values.load(obj, StaticLookup([plain]))).data == {"a": 2}
