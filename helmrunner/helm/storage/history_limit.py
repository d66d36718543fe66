"""Applies `maxHistory` without losing track of what a failed revision created.

After a failed revision, the gateway defers Helm's deletions of records until the action has ended.
"""

from collections.abc import Collection

from helmrunner.helm.actions.run import ActionRun
from helmrunner.helm.gateway import messages
from helmrunner.helm.objects.pruning import Pruner
from helmrunner.helm.storage import revisions
from helmrunner.helm.storage.revisions import RecordedObject
from helmrunner.release import record
from helmrunner.release.objects import keep_policy

MOST_EXTRA_RECORDS = 10
"""The most records kept over the limit, for charts that use new names in each failed revision."""


async def enforce(run: ActionRun, pruner: Pruner) -> None:
    """Deletes the records that are over the limit, unless one is the only record of an object."""
    storage = run.storage
    if not (excess := await _excess(run)):
        return
    storage.newest = None  # Helm has written since it was read.
    if (last := await storage.last()) is None:
        return
    records = await revisions.since_good(storage, last)
    recorded = (await pruner.recorded_in(records)).values() if len(records) > 1 else ()
    staying = {each.version for each in records}
    good = {each.version for each in records if each.succeeded}
    needed: dict[int, list[RecordedObject]] = {}
    for version in sorted(excess - good - {last.version}):
        others = staying - {version}
        own = [each for each in recorded if version in each.versions]
        alone = [each for each in own if not others & each.versions.keys()]
        created = [each for each, live in await pruner.find(alone) if keep_policy.is_marked(live)]
        patched = () if last.server_side else own
        if created or any(_may_have_fields_of(run, each, version, others) for each in patched):
            needed[version] = created
        else:
            await storage.delete(version)
            staying = others
    for version in list(needed)[:-MOST_EXTRA_RECORDS]:
        await pruner.delete(needed[version])
        await storage.delete(version)


async def _excess(run: ActionRun) -> set[int]:
    storage, limit = run.storage, run.helm_release.max_history
    if run.action == "install":
        # Helm limits the history in an upgrade, but not in an install.
        wrote = run.records.stored
        older = (await storage.revisions())[limit:] if wrote and limit > 0 else []
        return {each.version for each in older if each.status == record.FAILED}
    if run.action == "rollback" and limit > 0:
        # A repeated rollback runs without a limit, so apply it here once one has succeeded.
        stored = await storage.revisions()
        if stored and stored[0].status == record.DEPLOYED:
            return {each.version for each in stored[limit:]}
    return {record.version_in(name) for name in run.records.deferred_deletions}


def _may_have_fields_of(
    run: ActionRun, recorded: RecordedObject, version: int, others: Collection[int]
) -> bool:
    """Whether the object may have fields that client-side apply knows only from `version`."""
    resource, id_ = recorded.located.resource, recorded.located.id
    rest = [each.body for other, each in recorded.versions.items() if other in others]
    if resource is None or not rest or recorded.versions[version].body in rest:
        return False
    collection = messages.Collection(resource.group, resource.plural, id_.namespace)
    return run.seen_objects.last_seen(collection, id_.name) is None
