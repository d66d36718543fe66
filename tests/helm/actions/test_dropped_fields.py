"""What a chart no longer says goes, and `diff` says so first."""

import base64

import pytest

from helmrunner.api.resources import CONFIG_MAP, SECRET
from helmrunner.helm.errors import ActionError
from tests.support import charts
from tests.support.applying import Applying, define

SECRETS = """\
{apiVersion: v1, kind: Secret, metadata: {name: dropped}, %s}
---
{apiVersion: v1, kind: Secret, metadata: {name: emptied}, %s}
---
{apiVersion: v1, kind: Secret, metadata: {name: moved}, %s}
"""
BEFORE = SECRETS % (
    "stringData: {stay: s, revoked: r}",
    "stringData: {revoked: r}",
    "stringData: {toData: a}, data: {toText: Yg==, revoked: cg==}",
)
AFTER = SECRETS % (
    "stringData: {stay: s}",
    "type: Opaque",
    "data: {toData: YQ==}, stringData: {toText: b}",
)


async def data(applying):
    return {
        name: {key: base64.b64decode(v).decode() for key, v in obj.get("data", {}).items()}
        for name, obj in (await applying.live(AFTER)).items()
    }


@pytest.mark.parametrize("server_side", [True, False])
@pytest.mark.parametrize("made_by", ["helmrunner", "helm", "helm-controller"])
async def test_a_key_dropped_from_string_data_goes(bench, helm, tmp_path, server_side, made_by):
    applying, kube = Applying(bench, server_side=server_side), bench.kube
    if made_by == "helmrunner":
        await applying.install(BEFORE)
    else:
        chart = charts.package(tmp_path / "plain", templates={"all.yaml": BEFORE})
        result = helm.run("install", "web", chart, f"--server-side={str(server_side).lower()}")
        assert result.returncode == 0, result.stderr
    for name in ("dropped", "emptied", "moved"):
        if made_by == "helm-controller":
            rename = {"op": "replace", "path": "/metadata/managedFields/0/manager"}
            await kube.patch(
                SECRET, bench.namespace, name, [rename | {"value": made_by}], kind="json"
            )
        theirs = {"apiVersion": "v1", "kind": "Secret", "stringData": {"theirs": "t"}}
        theirs["metadata"] = {"name": name, "namespace": bench.namespace}
        await kube.apply(SECRET, theirs, manager="operator")
    wanted = {
        "dropped": {"stay": "s", "theirs": "t"},
        "emptied": {"theirs": "t"},
        "moved": {"toData": "a", "toText": "b", "theirs": "t"},
    }

    await applying.upgrade_as_predicted(AFTER)
    assert await data(applying) == wanted
    assert await applying.drift(AFTER) == []

    if made_by == "helmrunner":
        await applying.rollback(1)
        assert all(keys["revoked"] == "r" for keys in (await data(applying)).values())
        await applying.rollback(2)
        assert await data(applying) == wanted


FIELDS = """\
{apiVersion: v1, kind: ConfigMap, metadata: {name: map}, data: {%s}}
---
{apiVersion: v1, kind: Secret, metadata: {name: secret}, stringData: {%s}}
---
{apiVersion: GROUP/v1, kind: Gizmo, metadata: {name: gizmo}, spec: {%s}}
"""
GATE = """\
---
apiVersion: v1
kind: ConfigMap
metadata: {name: gate, annotations: {helm.sh/hook: post-upgrade}}
data: {not a key: x}
"""


@pytest.mark.parametrize("server_side", [True, False])
async def test_the_fields_of_failed_revisions_go(bench, crd_group, server_side):
    await define(bench, charts.crd(crd_group, ["size", "extra", "other"]))
    text = FIELDS.replace("GROUP", crd_group)
    good, bad = text % (("size: small",) * 3), text % (("size: big, extra: x",) * 3)
    applying = Applying(bench, server_side=server_side)
    await applying.install(good)
    await bench.kube.patch(
        CONFIG_MAP, bench.namespace, "map", {"data": {"theirs": "t"}}, manager="eve"
    )
    first = await applying.live(good)

    async def fail(text):
        with pytest.raises(ActionError, match="gate"):
            await applying.upgrade(text + GATE)

    await fail(bad)
    assert (await applying.live(good))["gizmo"]["spec"] == {"size": "big", "extra": "x"}
    await applying.upgrade_as_predicted(good)
    assert await applying.live(good) == first

    await fail(bad)
    await fail(bad.replace("extra: x", "other: z"))
    await applying.rollback(3)
    assert await applying.live(good) == first


@pytest.mark.parametrize("server_side", [True, False])
async def test_a_hook_that_becomes_an_object_loses_the_hooks_fields(bench, server_side):
    plain = "{apiVersion: v1, kind: ConfigMap, metadata: {name: map%s}, data: {%s}}"
    applying = Applying(bench, server_side=server_side)
    await applying.install(plain % (", annotations: {helm.sh/hook: pre-install}", "a: a, b: b"))
    await applying.upgrade_as_predicted(plain % ("", "a: a"))
    live = await bench.find("map")
    assert live["data"] == {"a": "a"}
    assert "helm.sh/hook" not in live["metadata"]["annotations"]


async def test_a_former_hook_without_its_annotation_loses_the_hooks_fields(bench):
    plain = "{apiVersion: v1, kind: ConfigMap, metadata: {name: map%s}, data: {%s}}"
    applying = Applying(bench, server_side=False)
    await applying.install(plain % (", annotations: {helm.sh/hook: pre-install}", "a: a, b: b"))
    unmarked = {"metadata": {"annotations": {"helm.sh/hook": None}}}
    await bench.kube.patch(CONFIG_MAP, bench.namespace, "map", unmarked, manager="eve")
    await applying.upgrade_as_predicted(plain % ("", "a: a"))
    assert (await bench.find("map"))["data"] == {"a": "a"}


@pytest.mark.parametrize("force", [False, True])
async def test_a_diff_predicts_client_side_apply(bench, crd_group, force):
    gizmos = await define(bench, charts.crd(crd_group, ["size", "extra", "other"]))
    text = FIELDS.replace("GROUP", crd_group)
    applying = Applying(bench, server_side=False, force=force)
    await applying.install(text % (("size: small, extra: x",) * 3))
    edit = {"size": "edited", "extra": "edited", "other": "theirs"}
    await bench.kube.patch(CONFIG_MAP, bench.namespace, "map", {"data": edit}, manager="eve")
    await bench.kube.patch(gizmos, bench.namespace, "gizmo", {"spec": edit}, manager="eve")

    await applying.upgrade_as_predicted(text % (("size: small",) * 3))
    live = await applying.live(text % ("", "", ""))
    theirs = {} if force else {"other": "theirs"}
    assert live["map"]["data"] == {"size": "small"} | theirs
    # Helm's patch for a custom resource holds only what differs between the manifests.
    assert live["gizmo"]["spec"] == {"size": "small" if force else "edited"} | theirs


async def test_a_diff_counts_the_objects_of_failed_revisions(bench):
    def maps(*names):
        head = "apiVersion: v1\nkind: ConfigMap\nmetadata:"
        return "".join(f"---\n{head} {{name: {name}}}\n" for name in names)

    applying = Applying(bench, server_side=True)
    await applying.install(maps("base", "pinned"))
    with pytest.raises(ActionError, match="gate"):
        await applying.upgrade(maps("base", "pinned", "extra") + GATE)
    keep = {"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}}
    await bench.kube.patch(CONFIG_MAP, bench.namespace, "pinned", keep, manager="eve")
    diffs = (await applying.diff(maps("base"))).diffs
    assert {each.id.name: each.action.value for each in diffs} == {
        "extra": "prune",
        "pinned": "keep",
    }


@pytest.mark.parametrize("server_side", [True, False])
async def test_a_kept_object_that_is_taken_back_loses_its_old_fields(bench, server_side):
    def kept(data):
        metadata = "{name: kept, annotations: {helm.sh/resource-policy: keep}}"
        claim = "{accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"
        return (
            f"apiVersion: v1\nkind: ConfigMap\nmetadata: {metadata}\ndata: {data}\n---\n"
            f"apiVersion: v1\nkind: PersistentVolumeClaim\nspec: {claim}\n"
            f"metadata: {metadata.replace('kept', 'claim')}\n"
        )

    applying = Applying(bench, server_side=server_side)
    await applying.install(kept("{a: one, b: two, c: three}"))
    await bench.kube.patch(CONFIG_MAP, bench.namespace, "kept", {"data": {"e": "e"}}, manager="eve")
    await bench.uninstall()
    await applying.install(kept("{a: one, b: two}"))
    assert (await bench.find("kept"))["data"] == {"a": "one", "b": "two", "e": "e"}

    await applying.upgrade("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: other}\n")
    await applying.upgrade(kept("{a: one}"))
    assert (await bench.find("kept"))["data"] == {"a": "one", "e": "e"}
