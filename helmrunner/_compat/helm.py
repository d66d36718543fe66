"""Released names of the Helm runner that it does not use itself."""

from dataclasses import replace
from typing import Any

from helmrunner.helm.dry_run.render import DryRun


def _option(name: str) -> property:
    """An attribute of `Release` that is a field of its `ReleaseOptions` today."""

    def assign(release: Any, value: Any) -> None:
        release.options = replace(release.options, **{name: value})

    return property(lambda release: getattr(release.options, name), assign)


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
