"""An uninstall that is over only when our own reads find each object gone or kept.

Until then the record stays, as `uninstalling`, whatever Helm meant to do with it.
"""

import asyncio
import contextlib
import functools
import time
from dataclasses import replace
from typing import Any

from helmrunner.api.resources import Object
from helmrunner.helm import storage
from helmrunner.helm.actions import arguments, preparation, removed_apis
from helmrunner.helm.actions.attempt import Attempt
from helmrunner.helm.command import HelmFailed
from helmrunner.helm.errors import ActionAborted, StorageError
from helmrunner.helm.objects.pruning import Propagation, Pruner
from helmrunner.kube import errors
from helmrunner.release import record
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.record import Record

AWAITING_DELETION = "Waiting for the objects to be deleted"
"""The description of a record that Helm has done with, delete hooks included."""

_REPEATED_WAIT_SECONDS = 30.0
"""A repeat waits no longer, so that a change to the HelmRelease is soon acted on."""
_OBJECTS_NAMED = 10
_PROPAGATION: dict[str, Propagation] = {"foreground": "Foreground", "orphan": "Orphan"}


class Uninstall:
    def __init__(self, attempt: Attempt, pruner: Pruner, last: Record) -> None:
        self._attempt = attempt
        self._pruner = pruner
        self._last = last
        self._records = attempt.opening.channel.records
        self._options = attempt.helm_release.spec.uninstall
        self._hooks_come_first = False
        self._helm_deletes = False
        """Whether Helm has begun to delete the manifest's objects."""
        self.waiting_since: float | None = None

    async def run(self) -> Record:
        """Returns the newest record as it is kept, or as it would have been."""
        last = self._last
        if last.status == record.UNINSTALLED:
            await self._attempt.store.purge()
            return last
        *later, oldest = await self._pruner.begin("uninstall", last)
        if later and oldest.succeeded and oldest.status != record.DEPLOYED:
            # A failed rollback superseded it. A repeat must still see that it is the last good one.
            await self._edit(oldest.version, {"status": record.DEPLOYED})
        self._pruner.propagation = _PROPAGATION.get(
            self._options.deletion_propagation, "Background"
        )
        deadline = time.monotonic() + self._attempt.helm_release.timeout("uninstall")
        if last.status == record.UNINSTALLING:
            deadline = min(deadline, time.monotonic() + _REPEATED_WAIT_SECONDS)
        failure = None
        if last.info.get("description") != AWAITING_DELETION:
            failure = await self._run_helm()
        try:
            await self._see_objects_go(0 if failure else deadline, failure)
            uninstalled = await self._conclude()
        except (ActionAborted, errors.KubeError):
            await self._note_that_helm_is_done()
            raise
        if failure:
            raise failure
        return uninstalled

    async def _run_helm(self) -> HelmFailed | None:
        """Returns Helm's failure if it went on to the end all the same, and raises any other."""
        attempt, last, records = self._attempt, self._last, self._records
        flags = arguments.uninstall(attempt.helm_release)
        if "--keep-history" not in flags:
            flags.append("--keep-history")
        if not self._options.disable_hooks and await preparation.hooks_cannot_run(attempt, last):
            flags.append("--no-hooks")
        await removed_apis.before_uninstall(attempt, last)
        records.defers_deletions = True
        records.defers_update = lambda update: update.status != record.UNINSTALLING
        if _has_run_pre_delete_hooks(last):
            name = record.secret_name(last.name, last.version)
            records.edit_listed = functools.partial(_without_pre_delete_hooks, name)
            records.defers_update = lambda _: True
        elif "--no-hooks" not in flags:
            self._hooks_come_first = bool(_hooks_of(last, "pre-delete"))
        self._pruner.before_deletion = self._delete_leftovers
        command = ["uninstall", last.name, *flags]
        try:
            await removed_apis.retry_after_api_mapping(attempt, lambda: attempt.run_helm(command))
        except HelmFailed as failure:
            if self._helms_last_update or records.deferred_deletions:
                return failure
            if self._helm_deletes:
                # Helm does not say which deletion was refused, or why. Ours does.
                await self._pruner.delete((await self._pruner.held()).values())
            raise
        return None

    @property
    def _helms_last_update(self) -> Record | None:
        update = self._records.deferred_updates.get(self._last.version)
        return update if update and update.status == record.UNINSTALLED else None

    async def _delete_leftovers(self) -> None:
        """A leftover Pod may hold a claim that Helm is going to wait for."""
        if self._helm_deletes or await self._is_in_pre_delete_hooks():
            return
        self._helm_deletes = True
        held = (await self._pruner.held()).values()
        with contextlib.suppress(errors.KubeError):  # It is tried again after Helm.
            await self._pruner.delete(each for each in held if each.stated.leftover)

    async def _is_in_pre_delete_hooks(self) -> bool:
        """Helm stores their results before it deletes the manifest's objects."""
        if not self._hooks_come_first:
            return False
        secret = self._records.stored.get(record.secret_name(self._last.name, self._last.version))
        return secret is None or not _has_run_pre_delete_hooks(await storage.read(secret))

    def _holds_helm_release(self, id_: ObjectId) -> bool:
        """Its Namespace cannot go before the HelmRelease, which stays until the uninstall ends."""
        release = self._attempt.helm_release
        own = ObjectId("", "v1", "Namespace", "", release.metadata.namespace)
        return id_ == own and not release.spec.kube_config

    async def _see_objects_go(self, deadline: float, failure: HelmFailed | None) -> None:
        going = await self._pruner.delete((await self._pruner.held()).values())
        going = [each for each in going if not self._holds_helm_release(each.located.id)]
        delay = 0.1
        while going and not self._options.disable_wait:
            # One that is not being deleted has been made anew, by someone else.
            found = await self._pruner.find(going)
            found = [each for each in found if each[1]["metadata"].get("deletionTimestamp")]
            if not (going := [each for each, _ in found]):
                return
            if time.monotonic() >= deadline:
                raise ActionAborted(self._describe([live for _, live in found], failure))
            if self.waiting_since is None:
                self.waiting_since = time.monotonic()
                await self._note_that_helm_is_done()
            await asyncio.sleep(min(delay, deadline - time.monotonic()))
            delay = min(delay * 2, 2.0)

    def _describe(self, remaining: list[Object], failure: HelmFailed | None) -> str:
        named = [_with_finalizers(live) for live in remaining[:_OBJECTS_NAMED]]
        if more := len(remaining) - len(named):
            named.append(f"{more} more")
        cause = f"timeout waiting for {', '.join(named)}"
        update = self._helms_last_update
        hooks = _hooks_of(update, "post-delete") if update else []
        return f"{cause}; {failure}" if any(_phase(hook) == "Failed" for hook in hooks) else cause

    async def _conclude(self) -> Record:
        store, last = self._attempt.store, self._last
        info = {"status": record.UNINSTALLED, "description": "Uninstallation complete"}
        final = self._helms_last_update or last
        unstored = replace(final, body=final.body | {"info": final.info | info})
        if not self._options.keep_history:
            await store.purge()
            return unstored
        for revision in await store.revisions():
            if revision.status == record.DEPLOYED and revision.version != last.version:
                await self._edit(revision.version, {"status": record.SUPERSEDED})
        return await self._edit(last.version, info) or unstored

    async def _note_that_helm_is_done(self) -> None:
        noted = self._attempt.edited.get(self._last.version, self._last)
        if noted.info.get("description") != AWAITING_DELETION:
            info = {"status": record.UNINSTALLING, "description": AWAITING_DELETION}
            with contextlib.suppress(errors.KubeError, StorageError):  # Helm runs once more then.
                await self._edit(self._last.version, info)

    async def _edit(self, version: int, info: dict[str, str]) -> Record | None:
        """None if the record has gone, as it does with its namespace."""
        store, update = self._attempt.store, self._records.deferred_updates.get(version)

        def change(body: dict[str, Any]) -> None:
            if update and not self._records.edit_listed:
                body.update(info=update.info, **({"hooks": update.hooks} if update.hooks else {}))
            body["info"].update(info)

        if (stored := await store.get(version)) is None:
            return None
        edited = self._attempt.edited[version] = await store.edit(stored, change)
        self._records.note_edited(edited)
        return edited


def _hooks_of(stored: Record, event: str) -> list[dict[str, Any]]:
    return [hook for hook in stored.hooks if event in (hook.get("events") or ())]


def _phase(hook: dict[str, Any]) -> str:
    return str((hook.get("last_run") or {}).get("phase", ""))


def _has_run_pre_delete_hooks(stored: Record) -> bool:
    phases = {_phase(hook) for hook in _hooks_of(stored, "pre-delete")}
    return stored.status == record.UNINSTALLING and phases == {"Succeeded"}


def _without_pre_delete_hooks(name: str, secret: Object) -> Object:
    """Run again, they might miss the objects that have been deleted since."""
    if secret["metadata"]["name"] != name:
        return secret
    body = record.decode(secret)
    for hook in body.get("hooks") or ():
        hook["events"] = [event for event in hook.get("events") or () if event != "pre-delete"]
    return record.encode(secret, body)


def _with_finalizers(live: Object) -> str:
    id_, finalizers = ObjectId.of(live), live["metadata"].get("finalizers") or []
    if id_.kind == "Namespace":
        finalizers = [*finalizers, *(live.get("spec", {}).get("finalizers") or ())]
    held = f", but is held by finalizer {', '.join(finalizers)}" if finalizers else ""
    return f"{id_} (it is being deleted{held})"
