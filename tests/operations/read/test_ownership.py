from helmrunner.api import meta
from helmrunner.api.resources import CONFIG_MAP, Key
from helmrunner.compare.unified import DiffAction, ObjectDiff
from helmrunner.helm.cluster import Cluster
from helmrunner.operations.read import ownership
from helmrunner.preview.diff import ComparedRecord, ReleaseDiff
from helmrunner.preview.findings import Finding, Severity
from helmrunner.release.objects.manifest import ObjectId


async def test_stored_hooks_show_only_from_a_record_of_ones_own(kube, namespace):
    labels = {meta.ORIGIN_NAME_LABEL: "web", meta.ORIGIN_NAMESPACE_LABEL: namespace}
    await kube.create(
        CONFIG_MAP, {"metadata": {"name": "a", "namespace": namespace, "labels": labels}}
    )
    stored = frozenset([ObjectId("", "v1", "ConfigMap", namespace, "a")])
    job = ObjectId("batch", "v1", "Job", namespace, "migrate")
    hook = ObjectDiff(job, DiffAction.PRUNE, ("-line",), hook=True)
    image = Finding("ImageChanged", Severity.INFO, "It changes image a to b.", job)

    for owner in (Key(namespace, "web"), None):
        for asker in ("web", "other"):
            key, baseline = Key(namespace, asker), ComparedRecord(owner, stored)
            diff = ReleaseDiff(key, (hook,), baseline=baseline, findings=(image,))
            shown = await ownership.hide_foreign_objects(diff, Cluster(kube), None)
            assert bool(shown.objects[0].lines) == (shown.findings == (image,)) == (asker == "web")
            assert not diff.out_of_sync
