import pytest

from helmrunner.api.status import Inventory
from helmrunner.release import inventory
from helmrunner.release.objects.manifest import ObjectId

RBAC = "rbac.authorization.k8s.io"


def named(name, kind="Service", group="", namespace="apps"):
    return ObjectId(group, "v1", kind, namespace, name)


@pytest.mark.parametrize(
    ("obj", "id_"),
    [
        (named("web"), "apps_web__Service"),
        (named("web", "Deployment", "apps"), "apps_web_apps_Deployment"),
        (named("apps", "Namespace", namespace=""), "_apps__Namespace"),
        (named("system:web", "ClusterRole", RBAC, ""), f"_system__web_{RBAC}_ClusterRole"),
        (named("a_b", "Role", RBAC), f"apps_a_b_{RBAC}_Role"),
    ],
)
def test_entries_round_trip(obj, id_):
    assert inventory.of([obj]).dump() == {"entries": [{"id": id_, "v": "v1"}]}
    assert inventory.objects_in(inventory.of([obj])) == [obj]


def test_manifest_order_without_repeats():
    assert inventory.objects_in(inventory.of(map(named, "bab"))) == [named("b"), named("a")]


@pytest.mark.parametrize("given", [None, Inventory.parse({"entries": [{"id": "a_b", "v": "v1"}]})])
def test_nothing_readable(given):
    assert inventory.objects_in(given) == []


def test_a_rollback_keeps_only_the_crds():
    crd = named("things.example.com", "CustomResourceDefinition", "apiextensions.k8s.io", "")
    after = inventory.after_rollback(inventory.of([named("new"), crd]), [named("old")])
    assert inventory.objects_in(after) == [named("old"), crd]
