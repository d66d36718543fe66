"""Asking the server what an object would become."""

from collections.abc import Sequence

from helmrunner.api.resources import Key, Object, Resource
from helmrunner.kube import errors
from helmrunner.kube.client import FIELD_MANAGER, PATCH_TYPES, KubeClient
from helmrunner.release import fields

_NOT_APPLICABLE = "failed to create typed patch object"


async def predict(
    kube: KubeClient,
    resource: Resource,
    wanted: Object,
    live: Object,
    *,
    ignored: Sequence[fields.Path],
    server_side: bool,
) -> Object:
    try:
        return await _update(kube, resource, wanted, server_side=server_side)
    except errors.ApiError as error:
        # The objection may be to an ignored field, such as the size of a claim that has grown.
        # This is no first choice, since an index may mean another item in the live list.
        tolerant = fields.keeping(wanted, live, ignored)
        if error.transient or tolerant == wanted:
            raise
    return await _update(kube, resource, tolerant, server_side=server_side)


async def _update(
    kube: KubeClient, resource: Resource, wanted: Object, *, server_side: bool
) -> Object:
    try:
        return await kube.apply(resource, wanted, dry_run=True)
    except errors.ApiError as error:
        if server_side or _NOT_APPLICABLE not in str(error):
            raise
        has_duplicates = "duplicate entries" in str(error)
    # Client-side apply lets unknown fields and repeated list keys pass, and so does a patch.
    if not has_duplicates:
        try:
            return await _patch(kube, resource, wanted, "strategic")
        except errors.ApiError as error:
            if error.code != 415:  # Custom resources take no strategic patch.
                raise
    return await _patch(kube, resource, wanted, "merge")


async def _patch(kube: KubeClient, resource: Resource, wanted: Object, kind: str) -> Object:
    return await kube.request(
        "PATCH",
        resource.path(*Key.of(wanted)),
        query={"fieldManager": FIELD_MANAGER, "dryRun": "All", "fieldValidation": "Ignore"},
        body=wanted,
        content_type=PATCH_TYPES[kind],
    )
