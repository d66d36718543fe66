"""`helm uninstall`, which ends only when our own reads find each object deleted or kept.

Until then the record stays `uninstalling`: the gateway defers Helm's last changes to it.
"""

import asyncio
import contextlib
import functools
import time
from dataclasses import replace

from helmrunner.api import actions
from helmrunner.api.resources import NAMESPACE, Object
from helmrunner.concurrency.backoff import Backoff
from helmrunner.helm.actions import arguments, prechecks, removed_apis
from helmrunner.helm.actions.base import HelmAction
from helmrunner.helm.actions.run import ActionRun
from helmrunner.helm.command import HelmFailed
from helmrunner.helm.errors import ActionAborted, StorageError
from helmrunner.helm.outcome import Notice, Outcome
from helmrunner.helm.project_rules import ProjectRules
from helmrunner.helm.storage import edited, hooks_for, read
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient
from helmrunner.release import projects, record
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.record import Record

AWAITING_DELETION = "Waiting for the objects to be deleted"
"""The record's description once Helm has finished, delete hooks included."""

_REPEATED_WAIT_SECONDS = 30.0
"""The longest wait of a repeated uninstall, so that a change to the HelmRelease is soon seen."""
_OBJECTS_NAMED = 10
_DELETE_EVENTS = {"pre-delete", "post-delete"}


class Uninstall(HelmAction):
    name = "uninstall"
    defers_deletions = True
    _last: Record
    _uninstalled: tuple[Record, ...] = ()
    _runs_pre_delete_hooks = False
    _helm_deletes = False
    """Whether Helm has begun to delete the manifest's objects."""
    _waiting_since: float | None = None

    async def execute(self) -> Outcome:
        return replace(await super().execute(), records=self._uninstalled)

    async def steps(self) -> None:
        last = await self.run.last_record()
        if last is None or (last.status == record.UNINSTALLED and self._options.keep_history):
            return
        prechecks.check_namespace(self.release.target, last)
        self._last = last
        self._uninstalled = (await self._uninstall(last),)

    def waiting_since(self) -> float | None:
        # A repeated uninstall waits without having run Helm.
        return self._waiting_since or super().waiting_since()

    @property
    def _options(self) -> actions.Uninstall:
        return self.release.helm_release.spec.uninstall

    async def _uninstall(self, last: Record) -> Record:
        """Returns the uninstalled record, even if the history is not kept."""
        if last.status == record.UNINSTALLED:
            await self.run.storage.purge()
            return last
        *later, oldest = await self.pruner.load(last)
        if later and oldest.succeeded and oldest.status != record.DEPLOYED:
            # A failed rollback superseded the last successful revision. A retry must still find it.
            await self._edit(oldest.version, {"status": record.DEPLOYED})
        deadline = time.monotonic() + self.run.helm_release.timeout("uninstall")
        if last.status == record.UNINSTALLING:
            deadline = min(deadline, time.monotonic() + _REPEATED_WAIT_SECONDS)
        helm_is_done = last.info.get("description") == AWAITING_DELETION
        failure = None if helm_is_done else await self._run_helm()
        try:
            await self._wait_for_deletion(0 if failure else deadline, failure)
            uninstalled = await self._finish()
        except (ActionAborted, errors.KubeError):
            await self._mark_helm_done()
            raise
        if failure:
            raise failure
        return uninstalled

    async def _run_helm(self) -> HelmFailed | None:
        """Returns Helm's error if Helm still reached its last step, and raises any other."""
        run, last = self.run, self._last
        flags = arguments.uninstall(run.helm_release)
        if "--keep-history" not in flags:
            flags.append("--keep-history")
        if not self._options.disable_hooks and await skips_hooks(run, last):
            flags.append("--no-hooks")
        await removed_apis.map_before_uninstall(run, last)
        self.defers_update = lambda update: update.status != record.UNINSTALLING
        if _has_run_pre_delete_hooks(last):
            name = record.secret_name(last.name, last.version)
            self.edit_listed = functools.partial(_without_pre_delete_hooks, name)
            self.defers_update = lambda _: True
        elif "--no-hooks" not in flags:
            self._runs_pre_delete_hooks = bool(hooks_for(last, "pre-delete"))
        command = ["uninstall", last.name, *flags]
        try:
            await removed_apis.retry_after_mapping(run, lambda: run.run_helm(command))
        except HelmFailed as failure:
            if self._final_update or run.records.deferred_deletions:
                return failure
            if self._helm_deletes:
                # Repeat the deletions, as Helm does not say which one was refused, or why.
                await self.pruner.delete((await self.pruner.recorded()).values())
            raise
        return None

    @property
    def _final_update(self) -> Record | None:
        update = self.run.records.deferred_updates.get(self._last.version)
        return update if update and update.status == record.UNINSTALLED else None

    async def before_deletion(self) -> None:
        """Deletes leftovers first, since their Pods may use a claim that Helm will wait for."""
        if self._helm_deletes or await self._is_in_pre_delete_hooks():
            return
        self._helm_deletes = True
        recorded = (await self.pruner.recorded()).values()
        with contextlib.suppress(errors.KubeError):  # It is tried again after Helm.
            await self.pruner.delete(each for each in recorded if each.stated.leftover)

    async def _is_in_pre_delete_hooks(self) -> bool:
        """Whether the hooks are still running. Helm stores their results when they have ended."""
        if not self._runs_pre_delete_hooks:
            return False
        name = record.secret_name(self._last.name, self._last.version)
        secret = self.run.records.stored.get(name)
        return secret is None or not _has_run_pre_delete_hooks(await read(secret))

    async def _wait_for_deletion(self, deadline: float, failure: HelmFailed | None) -> None:
        deleting = await self.pruner.delete((await self.pruner.recorded()).values())
        if not self.run.helm_release.spec.kube_config:
            # The HelmRelease's own Namespace cannot go until the uninstall has ended.
            own = ObjectId("", "v1", "Namespace", "", self.run.helm_release.metadata.namespace)
            deleting = [each for each in deleting if each.located.id != own]
        delays = Backoff(0.1, 2.0).delays()
        while deleting and not self._options.disable_wait:
            # An object without a deletionTimestamp has been recreated by someone else.
            found = await self.pruner.find(deleting)
            found = [each for each in found if each[1]["metadata"].get("deletionTimestamp")]
            if not (deleting := [each for each, _ in found]):
                return
            if time.monotonic() >= deadline:
                raise ActionAborted(self._describe([live for _, live in found], failure))
            if self._waiting_since is None:
                self._waiting_since = time.monotonic()
                await self._mark_helm_done()
            await asyncio.sleep(min(next(delays), deadline - time.monotonic()))

    def _describe(self, remaining: list[Object], failure: HelmFailed | None) -> str:
        named = [_with_finalizers(live) for live in remaining[:_OBJECTS_NAMED]]
        if more := len(remaining) - len(named):
            named.append(f"{more} more")
        cause = f"timeout waiting for {', '.join(named)}"
        update = self._final_update
        hooks = hooks_for(update, "post-delete") if update else []
        return f"{cause}; {failure}" if any(_phase(hook) == "Failed" for hook in hooks) else cause

    async def _finish(self) -> Record:
        storage, last = self.run.storage, self._last
        info = {"status": record.UNINSTALLED, "description": "Uninstallation complete"}
        final = self._final_update or last
        unstored = replace(final, body=final.body | {"info": final.info | info})
        if not self._options.keep_history:
            await storage.purge()
            return unstored
        for revision in await storage.revisions():
            if revision.status == record.DEPLOYED and revision.version != last.version:
                await self._edit(revision.version, {"status": record.SUPERSEDED})
        return await self._edit(last.version, info) or unstored

    async def _mark_helm_done(self) -> None:
        noted = self.run.edited.get(self._last.version, self._last)
        if noted.info.get("description") != AWAITING_DELETION:
            info = {"status": record.UNINSTALLING, "description": AWAITING_DELETION}
            with contextlib.suppress(errors.KubeError, StorageError):  # Helm runs once more then.
                await self._edit(self._last.version, info)

    async def _edit(self, version: int, info: dict[str, str]) -> Record | None:
        """Stores `info` and Helm's deferred update. None if the record has been deleted."""
        storage, update = self.run.storage, self.run.records.deferred_updates.get(version)

        def change(body: Object) -> None:
            if update and not self.edit_listed:
                body.update(info=update.info, **({"hooks": update.hooks} if update.hooks else {}))
            body["info"].update(info)

        if (stored := await storage.get(version)) is None:
            return None
        return await self.run.edit_record(stored, change)


async def skips_hooks(run: ActionRun, last: Record) -> bool:
    """Whether the delete hooks cannot be created, so that the uninstall would never end."""
    if not hooks_for(last, *_DELETE_EVENTS):
        return False
    if why := await why_hooks_are_skipped(run.cluster.kube, await run.project_rules(), last):
        run.notices.append(Notice("HooksSkipped", f"the delete hooks were not run: {why}"))
    return bool(why)


async def why_hooks_are_skipped(kube: KubeClient, rules: ProjectRules | None, last: Record) -> str:
    if rules and (why := projects.describe(await rules.of_hooks(last, _DELETE_EVENTS))):
        return why
    with contextlib.suppress(errors.Forbidden):
        live = await kube.find(NAMESPACE, "", last.namespace)
        if not live or live["metadata"].get("deletionTimestamp"):
            return f"namespace {last.namespace} has been deleted"
    return ""


def _phase(hook: Object) -> str:
    return str((hook.get("last_run") or {}).get("phase", ""))


def _has_run_pre_delete_hooks(stored: Record) -> bool:
    phases = {_phase(hook) for hook in hooks_for(stored, "pre-delete")}
    return stored.status == record.UNINSTALLING and phases == {"Succeeded"}


def _without_pre_delete_hooks(name: str, secret: Object) -> Object:
    """Hides hooks that have run, as a second run might need objects that are gone by now."""

    def change(body: Object) -> None:
        for hook in body.get("hooks") or ():
            hook["events"] = [event for event in hook.get("events") or () if event != "pre-delete"]

    return edited(secret, change) if secret["metadata"]["name"] == name else secret


def _with_finalizers(live: Object) -> str:
    id_, finalizers = ObjectId.of(live), live["metadata"].get("finalizers") or []
    if id_.kind == "Namespace":
        finalizers = [*finalizers, *(live.get("spec", {}).get("finalizers") or ())]
    held = f", but is held by finalizer {', '.join(finalizers)}" if finalizers else ""
    return f"{id_} (it is being deleted{held})"
