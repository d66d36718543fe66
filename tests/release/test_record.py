import base64
import gzip
import json

import pytest

from helmrunner.release import record
from helmrunner.release.record import CorruptRecord, Record

BODY = {
    "name": "web",
    "version": 2,
    "info": {"status": "pending-upgrade"},
    "chart": {"metadata": {"name": "web"}, "templates": [{"name": "a.yaml"}]},
    "config": {"password": "hunter2"},
}
JSON = json.dumps(BODY).encode()


def secret(content=JSON, **labels):
    metadata = {"namespace": "apps", "name": record.secret_name("web", 2), "labels": labels}
    twice = base64.b64encode(base64.b64encode(content)).decode()
    return {"metadata": metadata, "data": {"release": twice}}


@pytest.mark.parametrize("content", [JSON, gzip.compress(JSON)], ids=["plain", "gzip"])
def test_reading(content):
    stored = Record.from_secret(secret(content))
    assert (stored.name, stored.version, stored.status) == ("web", 2, "pending-upgrade")
    assert (stored.values, stored.hooks, stored.manifest) == (BODY["config"], [], "")
    assert stored.body["chart"] == {"metadata": {"name": "web"}}
    assert (stored.server_side, stored.owner) == (False, None)
    assert "hunter2" not in repr(stored)


def test_the_owner_comes_from_labels():
    labels = {record.OWNER_NAMESPACE_LABEL: "team", record.OWNER_NAME_LABEL: "site"}
    assert Record.from_secret(secret(**labels)).owner == ("team", "site")


@pytest.mark.parametrize(
    "given",
    [
        secret(b""),
        secret(b"[]"),
        secret(b'{"name": "web", "version": "2", "info": {}}'),
        secret(b'{"name": "web", "version": 2, "info": null}'),
        secret(gzip.compress(JSON)[:-12]),
        secret(b"\x1f\x8bnot gzip at all"),
        secret() | {"data": None},
        secret() | {"data": {"release": "x"}},
    ],
)
def test_a_corrupt_record_is_named(given):
    with pytest.raises(CorruptRecord, match=r"apps/sh\.helm\.release\.v1\.web\.v2"):
        Record.from_secret(given)


def test_rewriting_keeps_the_chart_and_moves_the_status_label():
    before = secret(owner="helm", status="pending-upgrade")
    failed = {"info": {"status": "failed"}}
    after = record.encode(before, record.decode(before) | failed)
    packed = base64.b64decode(base64.b64decode(after["data"]["release"]))
    assert json.loads(gzip.decompress(packed)) == BODY | failed
    assert after["metadata"]["labels"] == {"owner": "helm", "status": "failed"}
    assert before == secret(owner="helm", status="pending-upgrade")
