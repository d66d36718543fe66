import json

import pydantic
import pytest

from helmrunner.api import crds, meta, sources
from helmrunner.api.helmrelease import HelmRelease, HelmReleaseSpec
from helmrunner.api.kustomize import CommonMetadata, PostRenderer
from helmrunner.api.resources import Key
from helmrunner.api.status import HelmReleaseStatus, Inventory

KINDS = {"HelmRelease": HelmRelease, **sources.SOURCE_KINDS}
SCHEMAS = {
    crd["spec"]["names"]["kind"]: crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    for crd in crds.definitions()
}


def release(name="web", **spec):
    metadata = {"name": name, "namespace": "apps"}
    return HelmRelease.parse({"metadata": metadata, "spec": {"interval": "1m", **spec}})


def filled(schema):
    """A value with every field of the schema set."""
    if "enum" in schema:
        return schema["enum"][-1]
    if "items" in schema:
        return [filled(schema["items"])]
    if "additionalProperties" in schema:
        return {"key": filled(schema["additionalProperties"])}
    if "properties" in schema:
        return {name: filled(child) for name, child in schema["properties"].items()}
    scalars = {"string": "text", "integer": 7, "boolean": True}
    return scalars.get(schema.get("type"), {"name": "text"})


@pytest.mark.parametrize("kind", KINDS)
def test_every_field_survives_parsing_and_dumping(kind):
    obj = filled(SCHEMAS[kind])
    assert KINDS[kind].parse(obj).dump() == obj


@pytest.mark.parametrize("kind", KINDS)
def test_object_without_spec_or_status_parses(kind):
    model = KINDS[kind]
    obj = {"apiVersion": model.resource.api_version, "kind": kind, "metadata": {"name": "a"}}

    parsed = model.parse(obj | {"addedLater": 1})

    assert parsed.status.observed_generation == -1
    assert parsed.dump() == obj
    assert model(metadata=meta.ObjectMeta(name="a")) == parsed


@pytest.mark.parametrize(
    "spec",
    [
        {"maxHistory": 0, "persistentClient": False},
        {"install": {"serverSideApply": False, "replace": True}},
        {"upgrade": {"remediation": {"remediateLastFailure": False, "ignoreTestFailures": False}}},
        {"postRenderers": [], "commonMetadata": {}, "values": {}},
        {"postRenderers": [{"kustomize": {"patches": [{"patch": "", "target": {}}]}}]},
        {"values": {"gone": None, "off": False, "list": [], "snake_case": {"empty": ""}}},
    ],
)
def test_empty_values_that_mean_something_are_kept(spec):
    assert release(**spec).spec.dump() == {"interval": "1m", **spec}


def test_empty_values_that_mean_nothing_are_left_out():
    spec = release(suspend=False, dependsOn=[], install={"remediation": {"retries": 0}}).spec
    assert spec.dump() == {"interval": "1m"}


def test_required_fields_are_dumped_even_when_empty():
    condition = meta.Condition(type="Ready", status="True", reason="Done", last_transition_time="t")
    assert condition.dump()["message"] == ""
    assert Inventory().dump() == {"entries": []}
    assert HelmReleaseStatus(observed_generation=0).dump() == {"observedGeneration": 0}


def test_digested_fields_are_dumped_in_the_order_of_flux():
    selector = "group version kind namespace name annotationSelector labelSelector"
    patch = {"patch": "p", "target": dict.fromkeys(selector.split(), "x")}
    image = dict.fromkeys(["name", "newName", "newTag", "digest"], "x")
    for model, ordered in [
        (PostRenderer, {"kustomize": {"patches": [patch], "images": [image]}}),
        (CommonMetadata, {"annotations": {"a": "b"}, "labels": {"a": "b"}}),
    ]:
        as_served = json.loads(json.dumps(ordered, sort_keys=True))
        assert json.dumps(model.parse(as_served).dump()) == json.dumps(ordered)


def test_values_that_are_no_mapping_parse_and_are_reported_on_use():
    spec = release(values="password: hunter2").spec
    with pytest.raises(ValueError, match=r"^spec\.values must be a mapping, not str$"):
        _ = spec.inline_values
    assert release().spec.inline_values == {}
    assert release(values={"a": 1}).spec.inline_values == {"a": 1}


def test_parse_error_names_the_field_and_hides_the_input():
    spec = {"values": {"p": "hunter2"}}
    with pytest.raises(pydantic.ValidationError, match="interval") as error:
        HelmReleaseSpec.parse(spec)
    assert "hunter2" not in str(error.value)


def test_replace_copies_and_refuses_unknown_fields():
    status = HelmReleaseStatus()
    assert (status.replace(failures=1).failures, status.failures) == (1, 0)
    with pytest.raises(TypeError, match="has no field failurs"):
        status.replace(failurs=1)


@pytest.mark.parametrize(
    ("name", "spec", "expected"),
    [
        ("web", {}, "web"),
        ("web", {"targetNamespace": "prod"}, "prod-web"),
        ("web", {"targetNamespace": "prod", "releaseName": "own"}, "own"),
        ("a" * 53, {}, "a" * 53),
        (
            "release-name-with-very-long-name-which-is-longer-than-53-characters",
            {},
            "release-name-with-very-long-name-which-i-788ca0d0d7b0",
        ),
    ],
)
def test_release_name(name, spec, expected):
    assert release(name, **spec).release_name == expected


def test_namespaces_default_to_that_of_the_object():
    targeted, stored = release(targetNamespace="prod"), release(storageNamespace="helm")
    assert (targeted.target_namespace, targeted.storage_namespace) == ("prod", "apps")
    assert (stored.target_namespace, stored.storage_namespace) == ("apps", "helm")
    assert targeted.origin_labels == {
        "helm.toolkit.fluxcd.io/name": "web",
        "helm.toolkit.fluxcd.io/namespace": "apps",
    }


@pytest.mark.parametrize(("given", "expected"), [({}, "apps"), ({"namespace": "flux"}, "flux")])
def test_helm_chart_lives_beside_its_source(given, expected):
    source = {"kind": "HelmRepository", "name": "charts", **given}
    chart = {"spec": {"chart": "nginx", "sourceRef": source}}
    assert release(chart=chart).helm_chart_key == Key(expected, "apps-web")


def test_timeout_is_that_of_the_action_then_the_spec_then_five_minutes():
    timed = release(timeout="1m", upgrade={"timeout": "90s"}, test={"timeout": "0s"})
    assert [timed.timeout(action) for action in ("upgrade", "test", "install")] == [90, 0, 60]
    assert release().timeout("rollback") == 300


def test_max_history_of_zero_is_not_the_default():
    assert (release().max_history, release(maxHistory=0).max_history) == (5, 0)
