"""The writes that a reconciler makes to its own object: status and finalizer."""

from collections.abc import Callable
from typing import TypeVar

from helmrunner.api.base import Model
from helmrunner.api.meta import FINALIZER, KubeObject
from helmrunner.api.resources import Object
from helmrunner.controller.runtime.store import Store
from helmrunner.kube import errors
from helmrunner.kube.client import FIELD_MANAGER, KubeClient
from helmrunner.kube.retry import retry_on_conflict

T = TypeVar("T", bound=KubeObject)


async def write_status(
    kube: KubeClient, store: Store[T], obj: T, status: Model, *, manager: str = FIELD_MANAGER
) -> T:
    """Makes `status` the object's status, with no request if it is already.

    Returns the object's newest state, whose spec may be newer than that of `obj`. Raises
    `NotFound` if the object is gone, also if another has taken its name.
    """
    wanted = status.dump()

    def change(current: T) -> Object:
        present: Model | None = getattr(current, "status", None)
        difference = merge_patch({} if present is None else present.dump(), wanted)
        return {"status": difference} if difference else {}

    return await patch_guarded(kube, store, obj, change, manager=manager, subresource="status")


async def add_finalizer(
    kube: KubeClient, store: Store[T], obj: T, *, manager: str = FIELD_MANAGER
) -> T:
    """Returns the object's newest state. One that is being deleted can take no finalizer."""

    def change(current: T) -> Object:
        metadata = current.metadata
        if FINALIZER in metadata.finalizers or metadata.deletion_timestamp:
            return {}
        return {"metadata": {"finalizers": [*metadata.finalizers, FINALIZER]}}

    return await patch_guarded(kube, store, obj, change, manager=manager)


async def remove_finalizer(
    kube: KubeClient, store: Store[T], obj: T, *, manager: str = FIELD_MANAGER
) -> None:
    def change(current: T) -> Object:
        finalizers = current.metadata.finalizers
        if FINALIZER not in finalizers:
            return {}
        return {"metadata": {"finalizers": [f for f in finalizers if f != FINALIZER]}}

    try:
        await patch_guarded(kube, store, obj, change, manager=manager)
    except errors.NotFound:
        return
    # The answer to the patch does not say whether the object is gone now.
    await store.refresh(obj.key)


def merge_patch(old: Object, new: Object) -> Object:
    """The smallest JSON merge patch that turns `old` into `new`."""
    patch: Object = {name: None for name in old if name not in new}
    for name, value in new.items():
        if name in old and old[name] == value:
            continue
        nested = isinstance(value, dict) and isinstance(old.get(name), dict)
        patch[name] = merge_patch(old[name], value) if nested else value
    return patch


async def patch_guarded(
    kube: KubeClient,
    store: Store[T],
    obj: T,
    change: Callable[[T], Object],
    *,
    manager: str,
    subresource: str = "",
) -> T:
    """Patches with `change(object)`, and computes the patch again after a conflict.

    The guard is the resourceVersion, as the status subresource ignores a uid in a patch.
    """
    key, uid = obj.key, obj.metadata.uid
    stored = store.get(key)
    current = stored if stored is not None and stored.metadata.uid == uid else obj
    if not (patch := change(current)):
        return current
    conflicted = False

    async def attempt() -> T:
        nonlocal current, patch, conflicted
        if conflicted:
            current = store.remember(await kube.get(store.resource, *key))
            if current.metadata.uid != uid:
                message = f"{store.resource.kind} {key} was deleted and created again"
                raise errors.NotFound(404, {"message": message, "reason": "NotFound"})
            if not (patch := change(current)):
                return current
        conflicted = True  # Only a conflict leads to another attempt.
        patch.setdefault("metadata", {})["resourceVersion"] = current.metadata.resource_version
        return store.remember(
            await kube.patch(store.resource, *key, patch, manager=manager, subresource=subresource)
        )

    try:
        return await retry_on_conflict(attempt)
    except errors.NotFound:
        store.deleted(key, uid)
        raise
