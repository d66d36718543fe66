import pytest

from helmrunner.api.resources import Key
from helmrunner.release.objects import keep_policy
from helmrunner.release.objects.keep_policy import Folder, Stated
from helmrunner.release.record import Record

WEB = Key("apps", "web")
OURS = {"meta.helm.sh/release-name": "web", "meta.helm.sh/release-namespace": "apps"}
PRUNED = OURS | {"helmrunner.io/prune": "true"}
CLAIM = "v1/PersistentVolumeClaim"
CHILD = "helm.toolkit.fluxcd.io/v2/HelmRelease"
EARLIER, CREATED, LATER = (f"2030-01-01T00:00:0{second}Z" for second in range(3))
LEFTOVER = Stated(leftover=True, failed_since=CREATED)


def live(kind="v1/ConfigMap", annotations=OURS, labelled=""):
    api_version, _, kind = kind.rpartition("/")
    origin = {"name": labelled, "namespace": "apps"} if labelled else {}
    metadata = {
        **WEB._asdict(),
        "creationTimestamp": CREATED,
        "annotations": annotations,
        "labels": {f"helm.toolkit.fluxcd.io/{key}": value for key, value in origin.items()},
    }
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata}


@pytest.mark.parametrize(
    ("obj", "stated", "folder", "why"),
    [
        (live(), None, None, ""),
        (live(annotations={}), Stated(), None, ""),
        (live(annotations={"helm.sh/resource-policy": " Keep"}), None, None, "resource-policy"),
        (live(), Stated(keep=True), None, "resource-policy"),
        (live(annotations=OURS | {"meta.helm.sh/release-name": "db"}), None, None, "apps/db"),
        (live(), LEFTOVER, None, ""),
        (live(annotations={}), Stated(failed_since=EARLIER), None, "never made"),
        (live(annotations={}), Stated(leftover=True), None, "never made"),
        (live(annotations={}, labelled="web"), LEFTOVER, None, ""),
        (live(annotations={}, labelled="db"), LEFTOVER, None, "never made"),
        (live(), Stated(leftover=True, failed_since=LATER), None, "took it over"),
        (live(CLAIM), Stated(), None, ""),
        (live(CLAIM), LEFTOVER, None, "can lose data"),
        (live("v1/Namespace"), LEFTOVER, None, "can lose data"),
        (live("apiextensions.k8s.io/v1/CustomResourceDefinition"), LEFTOVER, None, "can lose data"),
        (live(CLAIM, PRUNED), LEFTOVER, None, ""),
        (live(CLAIM), None, Folder(WEB), "only with the annotation"),
        (live(CLAIM, PRUNED), None, Folder(WEB), ""),
        (live(CLAIM, PRUNED), None, Folder(WEB, replacing=True), "change of target"),
        (live(CHILD), None, Folder(WEB), "itself"),
        (live(CHILD), None, Folder(None), ""),
    ],
)
def test_why_an_object_is_kept(obj, stated, folder, why):
    found = keep_policy.why_kept(obj, WEB, stated, folder=folder, origin=WEB)
    assert why in found if why else found == ""


@pytest.mark.parametrize(
    ("status", "description", "succeeded"),
    [
        ("deployed", "", True),
        ("superseded", "Upgrade complete", True),
        ("superseded", "Rollback to 1", True),
        ("superseded", 'Upgrade "web" failed: denied', False),
        ("superseded", "Rollback failed: terminated", False),
        ("superseded", "Release unlocked from stale 'pending-upgrade' state", False),
        ("superseded", "superseded by new release", False),
        ("failed", "", False),
        ("uninstalling", "", False),
    ],
)
def test_whether_a_revision_succeeded(status, description, succeeded):
    assert Record({"info": {"status": status, "description": description}}).succeeded == succeeded
