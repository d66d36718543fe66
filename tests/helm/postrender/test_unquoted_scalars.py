"""Charts that Helm and kustomize read differently."""

import secrets

import pytest
import yaml

from helmrunner.api import resources
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.dry_run.render import DryRun
from helmrunner.helm.postrender.field_types import FieldTypes
from helmrunner.release.objects import manifest
from helmrunner.release.values import Values
from helmrunner.tools import process
from tests.support import charts

BLOCK = "data:\n  x: left\n  y: top\n  no: Norge\n"
AS_FLUX = {"x": "left", "y": "top", "no": "Norge"}
AS_HELM = {"x": "left", "true": "top", "false": "Norge"}
PATCH = "{kind: ConfigMap, metadata: {name: any, labels: {patched: 'yes'}}}"
PATCHED = {
    "postRenderers": [
        {"kustomize": {"patches": [{"patch": PATCH, "target": {"kind": "ConfigMap"}}]}}
    ]
}


def config_map(rest=BLOCK, name="web"):
    return f"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n{rest}"


def hook(events, rest=BLOCK):
    return config_map(f"  annotations: {{helm.sh/hook: {events}}}\n{rest}", "hook")


async def install_as_previewed(bench, *templates, offline=True, files=None, **spec):
    """Installs, and checks that previews show what is then stored."""
    chart = bench.chart({"all.yaml": "---\n".join(templates)}, files=files)
    release = bench.helm_release(**spec)
    previews = [
        await DryRun(bench.runner.context, release, chart, Values(), cluster).render()
        for cluster in (bench.cluster, *([None] if offline else []))
    ]
    outcome = await bench.install(chart, **spec)
    hooks = [obj for each in outcome.record.hooks for obj in manifest.parse(each["manifest"])]
    for preview in previews:
        assert (preview.objects, preview.hooks) == (manifest.parse(outcome.record.manifest), hooks)
    assert bench.history() == ["deployed"]
    return outcome


def warnings(outcome):
    return [each.message for each in outcome.notices if each.reason == "AmbiguousYAML"]


@pytest.mark.parametrize(
    "spec",
    [
        {},
        PATCHED,
        {"commonMetadata": {"labels": {"a": "b"}}},
        {"install": {"serverSideApply": False}},
    ],
    ids=["plain", "patched", "labelled", "client-side"],
)
async def test_objects_and_hooks_are_what_flux_gives(bench, spec):
    flow = "data: {N: off, day: 2031-02-03, own: 'mine', <<: {own: merged}, empty: }\n"
    outcome = await install_as_previewed(
        bench,
        config_map(BLOCK + "  rules: |\n    allow\n"),
        config_map(flow, "flow"),
        hook("pre-install"),
        **spec,
    )
    assert (await bench.find())["data"] == AS_FLUX | {"rules": "allow\n"}
    assert (await bench.find("hook"))["data"] == AS_FLUX
    expected = {"N": "off", "day": "2031-02-03T00:00:00Z", "own": "mine", "empty": ""}
    assert (await bench.find("flow"))["data"] == expected
    assert outcome.notices == ()


async def test_second_rendering_loses_nothing_that_helm_drops_for_a_plugin(bench):
    shared = "  labels: &shared {team: a}\n  annotations: *shared\n"
    await install_as_previewed(bench, config_map(shared + BLOCK))
    assert (await bench.find())["metadata"]["annotations"]["team"] == "a"


async def test_words_in_metadata_are_text_though_helm_cannot_decode_them(bench):
    await install_as_previewed(bench, config_map("  labels:\n    country: no\n", "on"))
    assert (await bench.find("on"))["metadata"]["labels"]["country"] == "no"


async def test_kustomize_entries_keep_annotations_as_spelled(bench):
    annotations = "  annotations:\n    a: 1.10\n    b: 2031-02-03\n    c: Yes\n"
    await install_as_previewed(bench, config_map(annotations), **PATCHED)
    live = (await bench.find())["metadata"]["annotations"]
    assert [live[key] for key in "abc"] == ["1.10", "2031-02-03", "Yes"]


async def test_nohooks_leaves_hooks_to_helm(bench):
    await install_as_previewed(
        bench, config_map(), hook("pre-install"), postRenderStrategy="nohooks"
    )
    assert (await bench.find())["data"] == AS_FLUX
    assert (await bench.find("hook"))["data"] == AS_HELM


@pytest.mark.parametrize(
    ("other", "why", "spec"),
    [
        ("immutable: no\n", "immutable of ConfigMap/other", {}),
        ("immutable: no\n", "immutable of ConfigMap/other", PATCHED),
        ("  labels: {day: 2031-02-03}\n", "metadata.labels.day of", {}),
        ("data: {8080: web}\n", "a key is not text in demo/templates/all.yaml", {}),
    ],
)
async def test_chart_that_only_helm_installs_is_read_as_helm_does(bench, other, why, spec):
    outcome = await install_as_previewed(bench, config_map(other, "other"), config_map(), **spec)
    assert (await bench.find())["data"] == AS_HELM
    (warning,) = warnings(outcome)
    assert why in warning


async def test_hook_that_flux_would_not_run_does_not_decide(bench):
    await install_as_previewed(bench, config_map(), hook("test", "immutable: no\n"))
    await bench.test()
    assert (await bench.find())["data"] == AS_FLUX
    assert (await bench.find("hook"))["immutable"] is False


@pytest.mark.parametrize(("type_", "expected"), [("string", "on"), ("boolean", True)])
async def test_custom_resource_is_read_by_its_schema(bench, type_, expected):
    group = f"scalars-{secrets.token_hex(4)}.test"
    crd = charts.crd(group, ["mode"])
    schema = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    schema["properties"]["spec"]["properties"]["mode"]["type"] = type_
    gizmo = f"apiVersion: {group}/v1\nkind: Gizmo\nmetadata: {{name: NAME}}\nspec:\n  mode: on\n"
    kind = resources.Resource(group, "v1", "gizmos", "Gizmo")
    try:
        files = {"crds/gizmo.yaml": yaml.safe_dump(crd)}
        await install_as_previewed(bench, gizmo.replace("NAME", "brought"), files=files)
        await bench.upgrade(bench.chart({"gizmo.yaml": gizmo.replace("NAME", "found")}))
        assert (await bench.find("found", kind))["spec"] == {"mode": expected}
    finally:
        await bench.kube.delete(resources.CRD, "", crd["metadata"]["name"])


async def test_account_that_may_not_read_crds_asks_for_the_published_schema(bench):
    nobody = Cluster(bench.kube.impersonating("nobody"))
    release = {"apiVersion": resources.HELM_RELEASE.api_version, "kind": "HelmRelease"}
    types = FieldTypes([], nobody)
    assert await types.accepts_string(release, ("spec", "releaseName"), "no")
    assert not await types.accepts_string(release, ("spec", "valuesFrom", 0, "optional"), "no")


async def test_revision_of_plain_helm_is_corrected_and_can_be_rolled_back_to(bench, helm):
    chart = bench.chart({"cm.yaml": config_map()})
    helm("install", "web", chart.path, "--labels=release=stable")
    await bench.upgrade(chart)
    assert (await bench.find())["data"] == AS_FLUX
    for version, expected in ((1, AS_HELM), (2, AS_FLUX)):
        outcome = await bench.rollback(version)
        assert (await bench.find())["data"] == expected
        assert manifest.parse(outcome.record.manifest)[0]["data"] == expected


async def test_installs_again_over_kept_history(bench):
    chart = bench.chart({"cm.yaml": config_map()})
    await bench.install(chart)
    await bench.uninstall(uninstall={"keepHistory": True})
    await bench.install(chart)
    assert (await bench.find())["data"] == AS_FLUX
    assert bench.history() == ["superseded", "deployed"]


async def test_other_charts_take_one_run_of_helm(bench, monkeypatch):
    started, run = [], process.run

    async def spy(command, **options):
        started.append(command[1])
        return await run(command, **options)

    monkeypatch.setattr(process, "run", spy)
    data = "data:\n  'y': \"no\" # on: off\n  file: |\n    ssl: on\n    day: 2031-02-03\n"
    outcome = await bench.install(bench.chart({"cm.yaml": config_map(data)}))
    assert [each for each in started if each != "version"] == ["install"]
    assert data in outcome.record.manifest
