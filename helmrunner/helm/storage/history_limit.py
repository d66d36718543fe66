"""Applying `maxHistory` without losing track of what a failed revision made.

While revisions have failed, Helm's pruning of their records is put off until the action is over.
"""

import contextlib
from collections.abc import AsyncIterator, Collection

from helmrunner.formats import yaml
from helmrunner.helm.actions.attempt import Attempt
from helmrunner.helm.errors import ActionAborted, StorageError
from helmrunner.helm.gateway import messages
from helmrunner.helm.objects.pruning import Pruner
from helmrunner.helm.storage import revisions
from helmrunner.helm.storage.revisions import RecordedObject
from helmrunner.kube import errors
from helmrunner.release import record
from helmrunner.release.objects import keep_policy

MOST_EXTRA_RECORDS = 10
"""A chart that names an object anew in each failing revision must not fill the storage."""


@contextlib.asynccontextmanager
async def enforced(attempt: Attempt, pruner: Pruner) -> AsyncIterator[None]:
    """Around an action, whether it fails or not."""
    try:
        yield
    except ActionAborted:
        await _try_to_enforce(attempt, pruner)
        raise
    await _try_to_enforce(attempt, pruner)


async def _try_to_enforce(attempt: Attempt, pruner: Pruner) -> None:
    if attempt.opening.channel.records.defers_deletions and attempt.action != "uninstall":
        # The next action drops whatever this one cannot.
        with contextlib.suppress(errors.KubeError, StorageError, yaml.YAMLError):
            await _enforce(attempt, pruner)


async def _enforce(attempt: Attempt, pruner: Pruner) -> None:
    """Deletes the records that are over the limit, except those that alone know of an object."""
    store = attempt.store
    if not (excess := await _excess(attempt)):
        return
    store.newest = None  # Helm has written since it was read.
    if (last := await store.last()) is None:
        return
    records = await revisions.since_good(store, last)
    held = (await pruner.held_by(records)).values() if len(records) > 1 else ()
    staying = {each.version for each in records}
    good = {each.version for each in records if each.succeeded}
    needed: dict[int, list[RecordedObject]] = {}
    for version in sorted(excess - good - {last.version}):
        others = staying - {version}
        own = [each for each in held if version in each.versions]
        alone = [each for each in own if not others & each.versions.keys()]
        made = [each for each, live in await pruner.find(alone) if keep_policy.is_marked(live)]
        patched = () if last.server_side else own
        if made or any(_may_have_fields_of(attempt, each, version, others) for each in patched):
            needed[version] = made
        else:
            await store.delete(version)
            staying = others
    for version in list(needed)[:-MOST_EXTRA_RECORDS]:
        await pruner.delete(needed[version])
        await store.delete(version)


async def _excess(attempt: Attempt) -> set[int]:
    store, limit = attempt.store, attempt.helm_release.max_history
    if attempt.action == "install":
        # Helm limits the history in an upgrade, but not in an install.
        wrote = attempt.opening.channel.records.stored
        older = (await store.revisions())[limit:] if wrote and limit > 0 else []
        return {each.version for each in older if each.status == record.FAILED}
    if attempt.action == "rollback" and limit > 0:
        # Helm is given no limit for a repeated rollback, so it applies once that has succeeded.
        stored = await store.revisions()
        if stored and stored[0].status == record.DEPLOYED:
            return {each.version for each in stored[limit:]}
    return {record.version_in(name) for name in attempt.opening.channel.records.deferred_deletions}


def _may_have_fields_of(
    attempt: Attempt, held: RecordedObject, version: int, others: Collection[int]
) -> bool:
    """Client-side apply knows which fields to remove only from the records."""
    resource, id_ = held.located.resource, held.located.id
    rest = [each.body for other, each in held.versions.items() if other in others]
    if resource is None or not rest or held.versions[version].body in rest:
        return False
    collection = messages.Collection(resource.group, resource.plural, id_.namespace)
    return attempt.opening.channel.seen_objects.last_seen(collection, id_.name) is None
