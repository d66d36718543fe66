"""A denial is the release's own failure, in the denier's words, whatever it looks like."""

import contextlib

import pytest

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import CONFIG_MAP, Resource
from helmrunner.helm.errors import ActionError
from helmrunner.kube import errors
from tests.support import charts
from tests.support.applying import Applying, define
from tests.support.waiting import eventually
from tests.support.webhooks import Deny

POLICY, BINDING = (
    Resource("admissionregistration.k8s.io", "v1", plural, kind, namespaced=False)
    for plural, kind in (
        ("validatingadmissionpolicies", "ValidatingAdmissionPolicy"),
        ("validatingadmissionpolicybindings", "ValidatingAdmissionPolicyBinding"),
    )
)
MAP = "{apiVersion: v1, kind: ConfigMap, metadata: {name: map}, data: {v: %s}}"
FREEZE = "config cannot be changed during the release freeze"
IMMUTABLE = {"reason": "FieldValueInvalid", "field": "data", "message": "field is immutable"}


async def failure_with_recreate(applying, text):
    bench = applying.bench
    dumped = bench.helm_release(**applying.spec).dump()
    dumped["metadata"]["annotations"] = {"helmrunner.io/recreate": "true"}
    with pytest.raises(ActionError) as caught:
        async with bench.runner.hold(bench.cluster, HelmRelease.parse(dumped)) as release:
            await release.upgrade(bench.chart({"all.yaml": text}))
    return caught.value


async def assert_denied(applying, *words):
    uid = (await applying.bench.find("map"))["metadata"]["uid"]
    failure = await failure_with_recreate(applying, MAP % "two")
    assert (failure.immutable, failure.transient) == (False, False), failure
    assert (await applying.bench.find("map"))["metadata"]["uid"] == uid
    (warning,) = (await applying.diff(MAP % "two")).warnings
    (drift,) = await applying.drift(MAP % "two")
    assert not drift.transient
    for text in (failure.cause, warning, drift.cause):
        assert all(each in text for each in words), text
        assert "data is immutable" not in text


@contextlib.asynccontextmanager
async def frozen(kube, namespace):
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"]}
    where = {
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "resourceRules": [rule | {"operations": ["UPDATE"]}],
    }
    policy = {
        "matchConstraints": where,
        "validations": [{"expression": "false", "message": FREEZE}],
    }
    metadata = {"name": f"freeze-{namespace}"}
    binding = {"policyName": metadata["name"], "validationActions": ["Deny"]}
    await kube.create(POLICY, {"metadata": metadata, "spec": policy})
    await kube.create(BINDING, {"metadata": metadata, "spec": binding})

    async def in_force():
        try:
            await kube.replace(
                CONFIG_MAP, await kube.get(CONFIG_MAP, namespace, "map"), dry_run=True
            )
        except errors.ApiError as error:
            return FREEZE in str(error)

    try:
        await eventually(in_force)
        yield metadata["name"]
    finally:
        await kube.delete(BINDING, "", metadata["name"])
        await kube.delete(POLICY, "", metadata["name"])


async def test_a_policy_is_no_immutable_field(bench):
    applying = Applying(bench, server_side=True)
    await applying.install(MAP % "one")
    async with frozen(bench.kube, bench.namespace) as name:
        await assert_denied(applying, name, FREEZE)


async def test_a_webhook_may_choose_any_code_and_words(bench, webhook):
    applying = Applying(bench, server_side=True)
    await applying.install(MAP % "one")
    hook = await webhook(lambda _: None, operations=["UPDATE"])
    for denial in (
        Deny(FREEZE, 422, "Invalid", {"kind": "ConfigMap", "causes": [IMMUTABLE]}),
        Deny("come back later", 429, "TooManyRequests", {"retryAfterSeconds": 1}),
        Deny("context deadline exceeded", 503, "ServiceUnavailable"),
        Deny("no such thing", 404, "NotFound"),
        Deny("someone else's", 409, "Conflict"),
    ):
        hook.handler = lambda _, denial=denial: denial
        await assert_denied(applying, "policy.example.test", denial.message)


@pytest.mark.parametrize(
    ("operation", "denial"),
    [("CREATE", Deny("no new ones", 409, "AlreadyExists")), ("DELETE", Deny("it stays", 404))],
)
async def test_a_denial_keeps_an_immutable_object(bench, webhook, operation, denial):
    sealed = MAP.replace(" data:", " immutable: true, data:")
    applying = Applying(bench, server_side=True)
    await applying.install(sealed % "one")
    await webhook(lambda _: denial, operations=[operation])
    failure = await failure_with_recreate(applying, sealed % "two")
    assert failure.immutable
    assert denial.message in failure.cause
    assert "field is immutable when `immutable` is set" in failure.cause
    assert (await bench.find("map"))["data"] == {"v": "one"}


@pytest.mark.parametrize("server_side", [True, False])
async def test_only_a_transition_rule_of_a_crd_is_immutable(bench, crd_group, server_side):
    crd = charts.crd(crd_group, ["size", "zone"])
    spec = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    for name, rule, message in (
        ("size", "self != 'huge'", "size is immutable and cannot be changed to huge"),
        ("zone", "self == oldSelf", "pick a zone once"),
    ):
        spec["properties"][name]["x-kubernetes-validations"] = [{"rule": rule, "message": message}]
    await define(bench, crd)
    gizmo = f"apiVersion: {crd_group}/v1\nkind: Gizmo\nmetadata: {{name: gizmo}}\nspec: "
    applying = Applying(bench, server_side=server_side)
    await applying.install(gizmo + "{size: small, zone: a}")

    failure = await failure_with_recreate(applying, gizmo + "{size: huge, zone: a}")
    assert not failure.immutable
    assert "cannot be changed to huge" in failure.cause
    failure = await failure_with_recreate(applying, gizmo + "{size: small, zone: b}")
    assert failure.immutable
    assert "spec.zone is immutable" in failure.cause
    assert "pick a zone once" in failure.cause


async def test_a_denial_is_shown_beside_an_immutable_field(bench, webhook):
    sealed = "\n---\n" + MAP.replace("map}, data:", "sealed}, immutable: true, data:")
    applying = Applying(bench, server_side=True)
    await applying.install((MAP + sealed) % ("one", "one"))
    await webhook(lambda _: FREEZE, operations=["UPDATE"])
    with pytest.raises(ActionError, match=FREEZE) as caught:
        await applying.upgrade((MAP + sealed) % ("two", "two"))
    assert "sealed: data is immutable" in caught.value.cause
