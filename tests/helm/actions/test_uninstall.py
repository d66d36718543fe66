"""When an uninstall is over, what it keeps, and the hooks that it finds."""

import asyncio
import shlex

import pytest

from helmrunner.api.resources import CONFIG_MAP, POD
from helmrunner.helm.errors import ActionError
from helmrunner.helm.runner import HelmRunner
from tests.support import charts
from tests.support.runner import recording
from tests.support.waiting import eventually

KEEP = {"helm.sh/resource-policy": "keep"}
BRIEF = {"timeout": "1s"}


def config_map(name, **annotations):
    notes = ", ".join(f"helm.sh/{key.replace('_', '-')}: {v}" for key, v in annotations.items())
    metadata = f"{{name: {name}, annotations: {{{notes}}}}}"
    return f"{{apiVersion: v1, kind: ConfigMap, metadata: {metadata}}}\n"


def templates(*documents):
    return {"all.yaml": "".join(f"---\n# One object\n{each}" for each in documents)}


def listed(item, annotations=""):
    return f"apiVersion: v1\nkind: List\nmetadata: {{{annotations}}}\nitems:\n- {item}"


HOOKED = templates(
    config_map("web"),
    config_map("before", hook="pre-delete"),
    config_map("after", hook="post-delete"),
)


async def edit(bench, name, **metadata):
    await bench.kube.patch(CONFIG_MAP, bench.namespace, name, {"metadata": metadata})


async def uid(bench, name):
    found = await bench.find(name)
    return found and found["metadata"]["uid"]


@pytest.mark.parametrize("keep_history", [False, True])
async def test_record_stays_until_the_object_has_gone(bench, keep_history):
    await bench.install(bench.chart(HOOKED))
    await edit(bench, "web", finalizers=["example.com/hold"])
    options, hooks = BRIEF | {"keepHistory": keep_history}, set()
    for _ in range(2):
        with pytest.raises(ActionError, match=r"ConfigMap/.*/web .*finalizer example.com/hold"):
            await bench.uninstall(uninstall=options)
        assert bench.history() == ["uninstalling"]
        hooks.add((await uid(bench, "before"), await uid(bench, "after")))
    await edit(bench, "web", finalizers=None)
    assert (await bench.uninstall(uninstall=options)).record.status == "uninstalled"
    assert bench.history() == (["uninstalled"] if keep_history else [])
    assert hooks == {(await uid(bench, "before"), await uid(bench, "after"))}, "each ran once"
    assert all(*hooks)


async def test_refused_deletion_is_named_and_repeats_no_hook(bench, faulty):
    await bench.install(bench.chart(HOOKED))
    fault = faulty.fail("DELETE .*/configmaps/web", 403)
    with pytest.raises(ActionError, match=r"cannot delete ConfigMap/.*/web: injected"):
        await bench.uninstall()
    before = await uid(bench, "before")
    assert before
    assert not await uid(bench, "after")
    fault.end()
    kept = (await bench.uninstall(uninstall={"keepHistory": True})).record
    assert (await uid(bench, "web"), await uid(bench, "before")) == (None, before)
    assert await uid(bench, "after")
    assert sorted(hook["events"] for hook in kept.hooks) == [["post-delete"], ["pre-delete"]]


async def test_helm_that_skips_an_object_and_deletes_the_record(bench, faulty, tools, tmp_path):
    await bench.install(bench.chart())
    record = f"/api/v1/namespaces/{bench.namespace}/secrets/sh.helm.release.v1.web.v1"
    helm, kubectl = (shlex.quote(str(tools / name)) for name in ("helm", "kubectl"))
    (tmp_path / "kustomize").symlink_to(tools / "kustomize")
    (tmp_path / "helm").write_text(
        f'#!/bin/sh\n[ "$1" = uninstall ] && exec {kubectl} delete --raw {record}\n'
        f'exec {helm} "$@"\n'
    )
    (tmp_path / "helm").chmod(0o755)
    async with HelmRunner(tmp_path) as bench.runner:
        fault = faulty.fail("GET .*/configmaps/web", 403)
        with pytest.raises(ActionError, match=r"whether ConfigMap/.*/web has gone"):
            await bench.uninstall()
        assert bench.history() == ["uninstalling"]
        fault.end()
        await bench.uninstall()
    assert (await bench.find(), bench.history()) == (None, [])


@pytest.mark.parametrize("ending", ["upgrade", "rollback", "uninstall"])
async def test_resource_policy_counts_wherever_it_is(bench, ending):
    empty = bench.chart(templates(config_map("web")))
    full = templates(
        config_map("live"),
        config_map("stated", resource_policy="keep"),
        listed(config_map("item", resource_policy="keep")),
        listed(config_map("in-list"), "annotations: {helm.sh/resource-policy: keep}"),
        config_map("other-policy", resource_policy="delete"),
        config_map("plain"),
    )
    await bench.install(empty)
    await bench.upgrade(bench.chart(full))
    await edit(bench, "live", annotations=KEEP)
    await edit(bench, "stated", annotations=dict.fromkeys(KEEP))
    if ending == "upgrade":
        await bench.upgrade(empty)
    else:
        await (bench.rollback(1) if ending == "rollback" else bench.uninstall())
    names = ["live", "stated", "item", "in-list", "other-policy", "plain"]
    assert [name for name in names if await bench.find(name)] == names[:4]


async def test_hook_with_the_resource_policy_runs_again(bench):
    hook = config_map("hook", hook='"pre-install,pre-upgrade"', resource_policy="keep")
    chart = bench.chart(templates(config_map("web"), hook))
    await bench.install(chart)
    first = await uid(bench, "hook")
    await bench.upgrade(chart)
    assert await uid(bench, "hook") not in (first, None)


@pytest.mark.simulated_node
@pytest.mark.parametrize("selection", [{"name": "web-test"}, {"name": "before", "exclude": True}])
async def test_record_is_never_stored_without_some_hooks(bench, monkeypatch, selection):
    await bench.install(
        bench.chart(HOOKED | {"test.yaml": charts.TEST_POD}), {"testOutcome": "hang"}
    )
    async with bench.hold(test={"filters": [selection]}) as release:
        with recording(bench.kube, monkeypatch) as sent:
            testing = asyncio.create_task(release.test())
            await eventually(lambda: bench.find("web-test", POD))
            release.terminate("enough")
            with pytest.raises(ActionError, match="enough"):
                await testing
    assert "PUT" not in {method for method, _ in sent}
    await bench.uninstall()
    assert await bench.find("before")


async def test_failed_pre_delete_hook_with_the_name_of_an_object_leaves_the_others(bench):
    failing = config_map("z_Invalid", hook="pre-delete")
    shared = config_map("shared"), config_map("shared", hook="pre-delete")
    await bench.install(bench.chart(templates(config_map("web"), *shared, failing)))
    with pytest.raises(ActionError, match="z_Invalid"):
        await bench.uninstall()
    assert await bench.find("web")


async def test_namespace_of_the_helm_release_is_not_waited_for(bench):
    own = f"{{apiVersion: v1, kind: Namespace, metadata: {{name: {bench.namespace}}}}}\n"
    spec = {"name": bench.namespace, "storageNamespace": "default", "uninstall": BRIEF}
    await bench.install(bench.chart(templates(own)), **spec)
    metadata = {"name": "held", "namespace": bench.namespace, "finalizers": ["example.com/hold"]}
    await bench.kube.create(CONFIG_MAP, {"metadata": metadata})
    with pytest.raises(ActionError, match="Namespace"):  # Helm's own wait, as in Flux.
        await bench.uninstall(**spec)
    await bench.uninstall(**spec)
    await edit(bench, "held", finalizers=None)


async def test_history_that_goes_with_the_charts_namespace(bench):
    name = f"{bench.namespace}-own"
    own = f"{{apiVersion: v1, kind: Namespace, metadata: {{name: {name}}}}}\n"
    spec = {"targetNamespace": name, "storageNamespace": name}
    await bench.install(bench.chart(templates(own)), install={"createNamespace": True}, **spec)
    outcome = await bench.uninstall(uninstall={"keepHistory": True}, **spec)
    assert outcome.record.status == "uninstalled"
