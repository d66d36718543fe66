"""The expected JSON was written by Go's encoding/json from Helm's and Flux's types."""

import copy
import hashlib

import pytest

from helmrunner.api import kustomize
from helmrunner.release import digests

RECORD = {
    "name": "web",
    "namespace": "apps",
    "version": 2,
    "info": {
        "first_deployed": "2024-01-02T03:04:05.123456789+01:00",
        "deleted": "",
        "status": "deployed",
        "notes": "<a> & é\u2028\b",
    },
    "chart": {
        "metadata": {
            "version": "1.0.0",
            "name": "web",
            "annotations": {"b": "", "a": "1"},
            "maintainers": [{"url": "u", "name": "n"}],
            "dependencies": [{"name": "db", "import-values": [{"parent": "p", "child": "c"}]}],
        }
    },
    "config": {"z": [1.0, 1e-7, 1e21, 2**53 + 1], "a": None},
    "manifest": "kind: A\n",
    "hooks": [
        {"name": "t", "events": ["test"]},
        {
            "name": "m",
            "weight": -1,
            "events": ["pre-install"],
            "last_run": {"started_at": "", "phase": ""},
        },
    ],
}
OBSERVED = (
    '{"name":"web","version":2,"info":{"first_deployed":"2024-01-02T03:04:05.123456789+01:00",'
    r'"status":"deployed","notes":"\u003ca\u003e \u0026 é\u2028\b"},'
    '"chartMetadata":{"name":"web","version":"1.0.0","maintainers":[{"name":"n","url":"u"}],'
    '"annotations":{"a":"1","b":""},"dependencies":[{"name":"db","repository":"",'
    '"import-values":[{"child":"c","parent":"p"}]}]},'
    r'"config":{"a":null,"z":[1,1e-7,1e+21,9007199254740992]},"manifest":"kind: A\n",'
    '"hooks":[{"name":"m","events":["pre-install"],"last_run":{"phase":""},"weight":-1}],'
    '"namespace":"apps"}'
)


def digest_of(line, algorithm="sha256"):
    return f"{algorithm}:" + hashlib.new(algorithm, f"{line}\n".encode()).hexdigest()


@pytest.mark.parametrize("values", [None, {}])
def test_no_values_hash_no_bytes(values):
    assert digests.values_digest(values) == "sha256:" + hashlib.sha256().hexdigest()


@pytest.mark.parametrize("algorithm", digests.ALGORITHMS)
def test_algorithms(algorithm):
    digest = digests.values_digest({"foo": "bar"}, algorithm)
    assert digest == digest_of("foo: bar", algorithm)
    assert digests.algorithm_of(digest) == algorithm
    assert digests.record_digest(RECORD, algorithm=algorithm) == digest_of(OBSERVED, algorithm)


@pytest.mark.parametrize("digest", ["", "sha256", "sha256:", "md5:00"])
def test_unusable_digests(digest):
    with pytest.raises(ValueError, match="digest"):
        digests.algorithm_of(digest)


@pytest.mark.parametrize("number", [10**400, float("nan")], ids=["huge", "nan"])
def test_numbers_that_helm_cannot_store(number):
    with pytest.raises(ValueError, match="outside the range"):
        digests.values_digest({"a": number})


def test_an_empty_record_has_the_digest_in_fluxs_tests():
    assert digests.record_digest({"name": "foo", "config": {}, "hooks": []}) == (
        "sha256:f1498f27a16a09cd7e1ee610d924df065c03d30035638babc95dd9a8d412ce4d"
    )


def test_the_oci_digest_comes_last():
    expected = OBSERVED[:-1] + ',"ociDigest":"sha256:ab"}'
    assert digests.record_digest(RECORD, "sha256:ab") == digest_of(expected)


def test_test_runs_zero_times_and_other_fields_do_not_count():
    record = copy.deepcopy(RECORD) | {"apply_method": "ssa"}
    record["hooks"][0]["last_run"] = {"phase": "Failed"}
    record["info"]["deleted"] = "0001-01-01T00:00:00Z"
    assert digests.record_digest(record) == digest_of(OBSERVED)


def test_post_renderers():
    patches = [
        {"target": {"name": "n", "kind": "K"}, "patch": "a > b"},
        {"patch": "p", "target": {}},
    ]
    spec = [
        {},
        {"kustomize": {}},
        {"kustomize": {"images": [{"newTag": "2", "name": "a"}], "patches": patches}},
    ]
    renderers = [kustomize.PostRenderer.model_validate(entry) for entry in spec]
    assert digests.post_renderers_digest(renderers) == digest_of(
        r'[{},{"kustomize":{}},{"kustomize":{"patches":[{"patch":"a \u003e b",'
        '"target":{"kind":"K","name":"n"}},{"patch":"p","target":{}}],'
        '"images":[{"name":"a","newTag":"2"}]}}]'
    )
    assert digests.post_renderers_digest([]) == digest_of("[]")
    assert digests.post_renderers_digest(None) == ""


def test_common_metadata():
    metadata = kustomize.CommonMetadata(labels={"b": "", "a": "1"}, annotations={"c": "&"})
    assert digests.common_metadata_digest(metadata) == digest_of(
        r'{"annotations":{"c":"\u0026"},"labels":{"a":"1","b":""}}'
    )
    assert digests.common_metadata_digest(kustomize.CommonMetadata()) == digest_of("{}")
    assert digests.common_metadata_digest(None) == ""
