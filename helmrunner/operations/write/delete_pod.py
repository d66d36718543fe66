"""Deletes one of a release's Pods."""

from helmrunner.api.resources import POD, Key
from helmrunner.compare import owner_tree
from helmrunner.operations.read.listing import LookupFailed
from helmrunner.operations.read.release_view import ReleaseView
from helmrunner.operations.write.requests import OperationRefused


async def delete(view: ReleaseView, name: str, *, namespace: str = "") -> Key:
    """Refuses a Pod that is neither an object of the release nor owned by one."""
    if view.observed is None:
        raise LookupFailed(view.obstacle)
    objects = await view.objects()
    tree = await owner_tree.build(view.observed, objects.all)
    uids = {
        key: pod["metadata"]["uid"]
        for id_ in objects.all
        for pod in tree.pods(id_)
        if (key := Key.of(pod)).name == name and namespace in ("", key.namespace)
    }
    if not uids:
        raise LookupFailed("; ".join([f"'{view.release.key}' has no Pod '{name}'", *tree.notes]))
    if len(uids) > 1:
        found = ", ".join(sorted(map(str, uids)))
        raise OperationRefused(f"name the Pod's namespace: there are {found}")
    ((key, uid),) = uids.items()
    if not await view.observed.kube.delete(POD, *key, uid=uid):
        raise LookupFailed(f"Pod '{key}' is already gone")
    return key
