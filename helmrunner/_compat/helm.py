"""Released names of the Helm runner that it does not use itself."""

import functools
import inspect
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from helmrunner.helm.actions import (
    crds,
    install,
    prechecks,
    removed_apis,
    render,
    result,
    uninstall,
)
from helmrunner.helm.actions.run import ActionRun
from helmrunner.helm.dry_run.render import DryRun
from helmrunner.helm.storage import Storage, record_size
from helmrunner.release.record import FAILED, Record


def _option(name: str) -> property:
    """An attribute of `Release` that is a field of its `ReleaseOptions` today."""

    def assign(release: Any, value: Any) -> None:
        release.options = replace(release.options, **{name: value})

    return property(lambda release: getattr(release.options, name), assign)


def _with_attempt(function: Any) -> Any:
    """The function with its first parameter, `run`, under the name `attempt`."""

    @functools.wraps(function)
    def released(attempt: ActionRun, *arguments: Any, **named: Any) -> Any:
        return function(attempt, *arguments, **named)

    first, *rest = inspect.signature(function).parameters.values()
    vars(released)["__signature__"] = inspect.Signature([first.replace(name="attempt"), *rest])
    return released


def _assign_admit(capacity: Any, admit: Any) -> None:
    vars(capacity)["admit"] = admit
    capacity.slot = lambda _=None: type(capacity).slot(capacity, admit)


admit, why_keep, examine = map(_option, ("admit", "why_keep", "examine"))
source_revision, pinned = map(_option, ("source_revision", "pinned"))
capacity_admit = property(lambda capacity: vars(capacity).get("admit", lambda: None), _assign_admit)


class Preview(DryRun):
    facilities = property(lambda self: self.context)

    # `dataclasses.replace` passes today's names, so each old parameter needs a default.
    def __init__(  # type: ignore[no-untyped-def]
        self,
        facilities=None,
        release=None,
        chart=None,
        values=None,
        cluster=None,
        last=None,
        kube_version="",
        **new,
    ):
        context = new.pop("context", facilities)
        super().__init__(context, release, chart, values, cluster, last, kube_version, **new)


class Attempt(ActionRun):
    store = property(lambda self: self.storage)
    opening = property(lambda self: self.endpoint)
    inquiry = property(lambda self: self.diagnoser)

    def __init__(  # type: ignore[no-untyped-def]
        self, action, programs, cluster, helm_release, namespace, store, opening, values,
        inquiry=None, log=None, notices=None, crds=(), edited=None,
    ):  # fmt: skip
        super().__init__(action, programs, cluster, helm_release, namespace, store, opening, values)
        given = {"diagnoser": inquiry, "log": log, "notices": notices, "edited": edited}
        self.crds = crds
        vars(self).update({name: value for name, value in given.items() if value is not None})

    async def conclude(self, failure: Exception | None) -> Any:
        return await result.conclude(self, failure)

    def also_mask(self, stored: dict[str, Any]) -> None:
        self.storage.seen[-len(self.storage.seen)] = Record({"config": stored})

    def redact(self, text: str, names: Iterable[str] = ()) -> str:
        return self.masker.message(text, names)

    async def run_rendering_helm(self, arguments: Any) -> None:
        integers = (f"--set={each}" for each in self.values.integers)
        await render.Rendering(self, [*arguments, *integers]).run()


async def drop_failed(self: Storage, *, keep: int) -> None:
    for revision in (await self.revisions())[keep:]:
        if revision.status == FAILED:
            await self.delete(revision.version)


async def mending(attempt: ActionRun, run: Any) -> None:
    await removed_apis.retry_after_mapping(attempt, run)


find_crds, apply_crds, finding_crds = map(_with_attempt, (crds.find, crds.apply, crds.finding))
check = _with_attempt(prechecks.before_writing)
check_ahead = _with_attempt(record_size.check_estimate)
create_namespace = _with_attempt(install.create_namespace)
hooks_cannot_run = _with_attempt(uninstall.skips_hooks)
before_rollback = _with_attempt(removed_apis.map_before_rollback)
before_uninstall = _with_attempt(removed_apis.map_before_uninstall)
