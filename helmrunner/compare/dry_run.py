"""Asks the API server, by dry run, what an object would become."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from helmrunner.api.resources import Key, Object, Resource
from helmrunner.helm.gateway import rewrites
from helmrunner.helm.objects import conflicts
from helmrunner.kube import errors
from helmrunner.kube.client import FIELD_MANAGER, PATCH_TYPES, KubeClient
from helmrunner.release.objects import fields, merge


@dataclass(frozen=True, repr=False)
class UpgradeBase:
    """What an upgrade of one object starts from, besides the live object."""

    baseline: Object
    """The object in the revision that Helm makes a client-side patch from, or empty."""
    earlier: Sequence[Object] = ()
    """The object in each revision since the last good one, also as a hook."""
    after_failure: bool = False
    force: bool = False

    def patched(self, live: Object, wanted: Object) -> Object:
        """What Helm's client-side patch makes of the live object."""
        if self.force:
            return wanted
        failed = self.after_failure
        return merge.client_side(live, self.baseline, self.earlier, wanted, after_failure=failed)


async def predict(
    kube: KubeClient,
    resource: Resource,
    wanted: Object,
    live: Object,
    *,
    ignored: Sequence[fields.Path],
    server_side: bool,
    upgrade: UpgradeBase | None = None,
) -> Object:
    """What `upgrade` would make of the object, or without one, a drift correction."""
    dry_runner = _DryRunner(kube, resource, live, server_side, upgrade)
    try:
        return await dry_runner.update(wanted)
    except errors.ApiError as error:
        failure = error
    # The server may reject an ignored field, such as the size of a claim that has grown. So retry
    # with those as they are live. That comes second, as an index may name another live item.
    keeping_ignored = fields.keeping(wanted, live, ignored)
    if not failure.transient and keeping_ignored != wanted:
        try:
            return await dry_runner.update(keeping_ignored)
        except errors.ApiError as error:
            failure = error
    replaces = upgrade and upgrade.force and not server_side
    if not live or replaces or not conflicts.may_be_conflict(failure):
        raise failure
    return await dry_runner.resolve(keeping_ignored)


@dataclass(frozen=True, repr=False)
class _DryRunner:
    kube: KubeClient
    resource: Resource
    live: Object
    server_side: bool
    upgrade: UpgradeBase | None

    async def update(self, wanted: Object) -> Object:
        if self.upgrade and not self.server_side:
            return await self._set(await asyncio.to_thread(self.upgrade.patched, self.live, wanted))
        wanted = merge.keeping_data(self.live, wanted)
        try:
            applied = await self.kube.apply(self.resource, wanted, dry_run=True)
        except errors.ApiError as error:
            if self.server_side or not error.malformed:
                raise
            # Client-side apply lets unknown fields and repeated list keys pass, and so does this.
            return await self._set(await asyncio.to_thread(merge.three_way, self.live, [], wanted))
        if not self.upgrade or rewrites.ownership_patch(self.live) is None:
            return applied
        # The gateway first merges our managedFields entries. A dry run cannot, so it is emulated.
        owners = {"managedFields": self.live["metadata"]["managedFields"]}
        owned = applied | {"metadata": applied["metadata"] | owners}
        target = await asyncio.to_thread(merge.without_dropped, owned, wanted)
        return applied if target == owned else await self._set(target)

    async def resolve(self, wanted: Object) -> Object:
        if self.server_side:
            merged = await asyncio.to_thread(merge.applied, self.live, wanted)
        else:
            earlier = self.upgrade.earlier if self.upgrade else ()
            merged = await asyncio.to_thread(merge.three_way, self.live, earlier, wanted)
        return (await conflicts.resolve(merged, wanted, self._set)).predicted

    async def _set(self, target: Object) -> Object:
        if not (patch := merge.json_patch(self.live, target)):
            return self.live
        return await self.kube.request(
            "PATCH",
            self.resource.path(*Key.of(self.live)),
            query={"fieldManager": FIELD_MANAGER, "dryRun": "All", "fieldValidation": "Ignore"},
            body=patch,
            content_type=PATCH_TYPES["json"],
        )
