import pytest

from helmrunner.api.helmrelease import DriftDetection
from helmrunner.release.drift import ignore
from helmrunner.release.objects.manifest import ObjectId

ID = ObjectId("apps", "v1", "Deployment", "shop", "web-1")
BODY = {"metadata": {"labels": {"tier": "front"}, "annotations": {"scaled": "yes"}}}


def rules(target, path="/spec/replicas"):
    spec = DriftDetection.model_validate({"ignore": [{"paths": [path], "target": target}]})
    return ignore.IgnoreRules(spec.ignore)


@pytest.mark.parametrize(
    ("target", "matches"),
    [
        (None, True),
        ({"group": "apps", "version": "v1", "kind": "Job|Deployment", "namespace": "s.*"}, True),
        ({"name": "web"}, False),
        ({"name": "web-[[:digit:]]"}, True),
        ({"kind": "Deployment", "namespace": "other"}, False),
        ({"labelSelector": "tier in (front,back)", "annotationSelector": "scaled"}, True),
        ({"labelSelector": "tier!=front"}, False),
        ({"annotationSelector": "!scaled"}, False),
    ],
)
def test_targets(target, matches):
    assert rules(target).paths(ID, BODY) == ([("spec", "replicas")] if matches else [])


@pytest.mark.parametrize(
    ("target", "path", "cause"),
    [
        ({"name": "*"}, "/a", "target.name '\\*' is not a regular expression"),
        ({"labelSelector": "a b"}, "/a", "not a label requirement"),
        (None, "spec", "not a JSON pointer"),
    ],
)
def test_a_bad_rule_is_named(target, path, cause):
    with pytest.raises(ignore.InvalidRule, match=rf"ignore\[0\].*{cause}"):
        rules(target, path)


@pytest.mark.parametrize("where", ["labels", "annotations"])
def test_opting_out(where):
    assert ignore.opts_out({"metadata": {where: {ignore.OPT_OUT: "disabled"}}})
    assert not ignore.opts_out({"metadata": {where: {ignore.OPT_OUT: "enabled"}}})
