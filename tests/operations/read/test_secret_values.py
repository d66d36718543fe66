import base64

import pytest

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.operations.read import secret_values

DOCUMENT = {"kind": "Secret", "name": "s"}
AT_PATH = DOCUMENT | {"targetPath": "db.password"}
OLD = {"db": {"password": "old-password", "host": "old-host"}, "region": "north"}


def secrets_of(reference, content, stored):
    spec = {
        "interval": "1h",
        "values": {"db": {"host": "new-host"}},
        "valuesFrom": [{"kind": "ConfigMap", "name": "c"}, reference],
    }
    objects = {
        ("ConfigMap", "c"): {"data": {"values.yaml": "region: north\ndb: {password: placeholder}"}},
        ("Secret", "s"): content and {"data": {"values.yaml": base64.b64encode(content).decode()}},
    }
    return secret_values.from_objects(HelmRelease.parse({"spec": spec}), objects, [stored])


@pytest.mark.parametrize(
    ("reference", "content", "stored", "masked"),
    [
        (DOCUMENT, b"db: {password: new-password}", OLD, {"new-password", "old-password"}),
        (AT_PATH, b"new-password", OLD, {"new-password", "old-password"}),
        (DOCUMENT, b"{}", {"dropped": ["old-token"], "region": "south"}, {"old-token"}),
        (DOCUMENT, b"pin: 1", {"pin": 12345678}, {"12345678", "1.2345678e+07"}),
        (AT_PATH, None, OLD, {"old-password"}),
        (DOCUMENT, None, OLD, {"old-password", "old-host"}),
        (DOCUMENT | {"optional": True}, None, OLD, {"old-password", "old-host"}),
        (DOCUMENT, b"not: [yaml", OLD, {"old-password", "old-host"}),
    ],
)
def test_what_is_masked(reference, content, stored, masked):
    assert secrets_of(reference, content, stored).strings == masked
