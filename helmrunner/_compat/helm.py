"""Released names of the Helm runner that it does not use itself."""

import functools
import inspect
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from helmrunner.helm.actions import crds, install, prechecks, removed_apis, result, uninstall
from helmrunner.helm.actions.render import Rendering
from helmrunner.helm.actions.run import ActionRun
from helmrunner.helm.dry_run.render import DryRun
from helmrunner.helm.storage import Storage, record_size
from helmrunner.release.record import FAILED, Record


def _option(name: str) -> property:
    """An attribute of `Release` that is a field of its `ReleaseOptions` today."""

    def assign(release: Any, value: Any) -> None:
        release.options = replace(release.options, **{name: value})

    return property(lambda release: getattr(release.options, name), assign)


def _renamed(function: Any, **new_names: str) -> Any:
    """The function with its released parameter names, each given as `old="new"`."""

    @functools.wraps(function)
    def released(*arguments: Any, **named: Any) -> Any:
        return function(*arguments, **{new_names.get(k, k): v for k, v in named.items()})

    old = {new: old for old, new in new_names.items()}
    parameters = inspect.signature(function).parameters.values()
    renamed = [each.replace(name=old.get(each.name, each.name)) for each in parameters]
    vars(released)["__signature__"] = inspect.Signature(renamed)
    return released


def _assign_admit(capacity: Any, admit: Any) -> None:
    vars(capacity)["admit"] = admit
    capacity.slot = lambda _=None: type(capacity).slot(capacity, admit)


admit, why_keep, examine = map(_option, ("admit", "why_keep", "examine"))
source_revision, pinned = map(_option, ("source_revision", "pinned"))
capacity_admit = property(lambda capacity: vars(capacity).get("admit", lambda: None), _assign_admit)


class Preview(DryRun):
    __init__ = _renamed(DryRun.__init__, facilities="context")


class Attempt(ActionRun):
    __init__ = _renamed(
        ActionRun.__init__, store="storage", opening="endpoint", inquiry="diagnoser"
    )
    conclude = _renamed(result.conclude, self="run")

    def also_mask(self, stored: dict[str, Any]) -> None:
        self.storage.seen[-len(self.storage.seen)] = Record({"config": stored})

    def redact(self, text: str, names: Iterable[str] = ()) -> str:
        return self.masker.message(text, names)

    async def run_rendering_helm(self, arguments: Any) -> None:
        integers = (f"--set={each}" for each in self.values.integers)
        await Rendering(self, [*arguments, *integers]).run()


async def drop_failed(self: Storage, *, keep: int) -> None:
    for revision in (await self.revisions())[keep:]:
        if revision.status == FAILED:
            await self.delete(revision.version)


_with_attempt = functools.partial(_renamed, attempt="run")
mending = _with_attempt(removed_apis.retry_after_mapping, run="run_helm")
find_crds, apply_crds, finding_crds = map(_with_attempt, (crds.find, crds.apply, crds.finding))
check = _with_attempt(prechecks.before_writing)
check_ahead = _with_attempt(record_size.check_estimate)
create_namespace = _with_attempt(install.create_namespace)
hooks_cannot_run = _with_attempt(uninstall.skips_hooks)
before_rollback = _with_attempt(removed_apis.map_before_rollback)
before_uninstall = _with_attempt(removed_apis.map_before_uninstall)
