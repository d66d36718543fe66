"""Deletes one of a release's Pods."""

from helmrunner.api.resources import POD, Key, Object
from helmrunner.compare import owner_tree
from helmrunner.operations.read.listing import LookupFailed
from helmrunner.operations.read.release_view import ReleaseView
from helmrunner.operations.write.requests import OperationRefused


async def delete(view: ReleaseView, name: str, *, namespace: str = "") -> Key:
    pod = await find(view, name, namespace=namespace)
    assert view.observed is not None
    if not await view.observed.kube.delete(POD, *Key.of(pod), uid=pod["metadata"]["uid"]):
        raise LookupFailed(f"Pod '{Key.of(pod)}' is already gone")
    return Key.of(pod)


async def find(view: ReleaseView, name: str, *, namespace: str = "") -> Object:
    """Refuses a Pod that is neither an object of the release nor owned by one."""
    if view.observed is None:
        raise LookupFailed(view.obstacle)
    objects = await view.objects()
    tree = await owner_tree.build(view.observed, objects.all)
    pods = {
        key: pod
        for id_ in objects.all
        for pod in tree.pods(id_)
        if (key := Key.of(pod)).name == name and namespace in ("", key.namespace)
    }
    if not pods:
        raise LookupFailed("; ".join([f"'{view.release.key}' has no Pod '{name}'", *tree.notes]))
    if len(pods) > 1:
        found = ", ".join(sorted(map(str, pods)))
        raise OperationRefused(f"name the Pod's namespace: there are {found}")
    return next(iter(pods.values()))
