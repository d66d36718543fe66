import pytest

from helmrunner.release.objects import merge


def service(*ports, owners=None):
    entries = [
        {
            "manager": manager,
            "fieldsV1": {
                "f:spec": {
                    "f:ports": {f'k:{{"port":{n},"protocol":"TCP"}}': {".": {}} for n in numbers}
                }
            },
        }
        for manager, numbers in (owners or {}).items()
    ]
    items = [{"port": port} | ({"protocol": "TCP"} if owners else {}) for port in ports]
    metadata = {"managedFields": entries} if owners else {}
    return {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"ports": items}}


def numbers(obj):
    return [item["port"] for item in obj["spec"]["ports"]]


LIVE = service(1, 2, 3, 4, owners={"helm": [1, 3, 4], "eve": [2, 4]})


@pytest.mark.parametrize(
    ("wanted", "applied", "patched"),
    [
        ((1, 3, 4), [1, 2, 3, 4], [1, 2, 3, 4]),
        ((1,), [1, 2, 4], [1, 2]),
        ((5, 3), [5, 2, 3, 4], [5, 2, 3]),
        ((1, 1), [1, 1], [1, 1]),
    ],
)
def test_a_keyed_list_keeps_others_items_in_their_places(wanted, applied, patched):
    assert numbers(merge.applied(LIVE, service(*wanted))) == applied
    assert numbers(merge.patched(LIVE, service(1, 3, 4), service(*wanted))) == patched


def test_what_a_manifest_lacks_is_found_by_key():
    assert merge.unstated(LIVE, service(4, 1, 3)) == [
        ("spec", "ports", "0", "protocol"),
        ("spec", "ports", "1"),
        ("spec", "ports", "2", "protocol"),
        ("spec", "ports", "3", "protocol"),
    ]
