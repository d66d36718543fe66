import pytest

from helmrunner.api import meta, resources
from helmrunner.helm.errors import ActionError
from tests.support import charts


def config_map(name, data="", annotations="{}"):
    metadata = f"{{name: {name}, annotations: {annotations}}}"
    return f"apiVersion: v1\nkind: ConfigMap\nmetadata: {metadata}\ndata:\n{data}"


def patching(patch, kind="ConfigMap"):
    return {"kustomize": {"patches": [{"patch": patch, "target": {"kind": kind}}]}}


LABEL_ALL = patching("{kind: ConfigMap, metadata: {name: any, labels: {patched: 'yes'}}}")

AWKWARD = {
    "blocks.yaml": "---\n".join(
        [
            config_map("a", "  rules: |\n    allow all\n"),
            config_map("b", "  rules: |+\n    allow all\n\n"),
            config_map("c", "  rules: |-\n    allow all\n"),
            config_map("d", "  text: >\n    one\n      two\n    three\n"),
            config_map("e", "  rules: |+\n    allow all\n\n"),
        ]
    ),
    "dup.yaml": config_map("dup", "  mode: slow\n  mode: fast\n"),
    "odd.yaml": config_map("odd", "  a: '0089'\n  b: 'on'\n  c: 2031-02-03\n  d: \"é 😀\\t \"\n"),
    "anchor.yaml": config_map("anchor", "  a: &x same\n  b: *x\n"),
    "hook.yaml": config_map("hook", "  rules: |\n    allow\n", "{helm.sh/hook: pre-install}"),
    "list.yaml": "apiVersion: v1\nkind: List\nitems:\n"
    "- {apiVersion: v1, kind: ConfigMap, metadata: {name: listed}, data: {a: b}}\n",
    "empty.yaml": "# nothing here\n---\n",
}


@pytest.mark.parametrize("server_side", [True, False])
async def test_data_is_what_plain_helm_gives(bench, helm, server_side):
    async def take_data():
        found = await bench.kube.list(resources.CONFIG_MAP, bench.namespace)
        helm("uninstall", "web")
        return {each["metadata"]["name"]: each["data"] for each in found}

    chart, install = bench.chart(AWKWARD), {"serverSideApply": server_side}
    helm("install", "web", chart.path, f"--server-side={server_side}")
    plain = await take_data()
    assert (plain["a"], plain["dup"]) == ({"rules": "allow all\n"}, {"mode": "fast"})

    await bench.install(chart, install=install)
    assert await take_data() == plain
    await bench.install(chart, install=install, postRenderers=[LABEL_ALL])
    assert (await bench.find("a"))["metadata"]["labels"]["patched"] == "yes"
    assert await take_data() == plain


@pytest.mark.simulated_node
async def test_chain_runs_in_order_and_ends_with_common_metadata(bench, helm):
    chart = bench.chart({"cm.yaml": charts.CONFIG_MAP, "app.yaml": charts.DEPLOYMENT})
    await bench.install(
        chart,
        postRenderers=[
            patching("- {op: add, path: /data/first, value: '1'}"),
            patching("- {op: move, from: /data/first, path: /data/second}"),
            LABEL_ALL,
            {"kustomize": {"images": [{"name": "example.invalid/app", "newTag": "2"}]}},
        ],
        commonMetadata={"labels": {"patched": "last"}, "annotations": {"team": "a"}},
    )
    assert (await bench.find())["data"].keys() == {"message", "version", "second"}
    deployment = await bench.find("web", resources.DEPLOYMENT)
    template = deployment["spec"]["template"]
    assert template["spec"]["containers"][0]["image"] == "example.invalid/app:2"
    assert template["metadata"]["labels"] == {"app": "web"}
    for obj in (deployment, await bench.find()):
        assert obj["metadata"]["labels"]["patched"] == "last"
        assert obj["metadata"]["labels"][meta.ORIGIN_NAME_LABEL] == "web"
        assert not [key for key in obj["metadata"]["annotations"] if "helmrunner" in key]
        assert obj["metadata"]["annotations"]["team"] == "a"
    assert "# Source: demo/templates/app.yaml" in helm("get", "manifest", "web")


@pytest.mark.parametrize("strategy", ["nohooks", "separate", "combined"])
async def test_hook_and_template_may_share_a_name(bench, strategy):
    hook = "{helm.sh/hook: pre-install%s}"
    templates = {
        "seed-hook.yaml": config_map(
            "seed", "", hook % ", helm.sh/hook-delete-policy: hook-succeeded"
        ),
        "seed.yaml": config_map("seed"),
        "extra.yaml": config_map("extra", "", hook % ""),
    }
    await bench.install(
        bench.chart(templates), postRenderers=[LABEL_ALL], postRenderStrategy=strategy
    )
    assert "patched" in (await bench.find("seed"))["metadata"]["labels"]
    assert ("patched" in (await bench.find("extra"))["metadata"]["labels"]) == (
        strategy != "nohooks"
    )


async def test_patch_can_remove_a_kind_that_the_cluster_lacks(bench):
    unknown = "apiVersion: absent.test/v1\nkind: Absent\nmetadata: {name: x}\ntext: |\n  a\n"
    chart = bench.chart({"absent.yaml": unknown})
    remove = patching("{$patch: delete, kind: Absent, metadata: {name: x}}", "Absent")
    outcome = await bench.install(chart, postRenderers=[remove])
    assert (outcome.record.status, outcome.objects) == ("deployed", ())


async def test_bad_patch_is_named_and_stores_nothing(bench):
    with pytest.raises(ActionError, match=r"postRenderers\[1\].*/data/absent") as caught:
        await bench.install(
            bench.chart(),
            postRenderers=[LABEL_ALL, patching("- {op: test, path: /data/absent, value: a}")],
        )
    assert caught.value.outcome.records == ()
    assert bench.history() == []
