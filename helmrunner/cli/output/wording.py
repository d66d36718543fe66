"""The words for a diff, which the terminal and Markdown share."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from helmrunner.compare.unified import DiffAction, ObjectDiff

if TYPE_CHECKING:  # It imports all that renders, which `rollout` does not need.
    from helmrunner.preview.diff import ReleaseDiff, Report

GENERATED = "generated afresh on each render, and not counted"
UNKNOWN = "changed, with an unknown effect"
_PRESENCE = {
    "added": "new",
    "removed": "to be removed",
    "kept": "leaves the files, but stays in the cluster",
}


@dataclass(frozen=True)
class Entry:
    """A release, or the plain objects of a Kustomization."""

    diff: "ReleaseDiff"
    plain: bool = False
    against_base: bool = False

    @property
    def name(self) -> str:
        """Without the cluster."""
        if not self.plain:
            return str(self.diff.key)
        return f"Kustomization {self.diff.key}" if self.diff.key.name else "plain objects"

    @property
    def full_name(self) -> str:
        return f"{self.diff.cluster}: {self.name}" if self.diff.cluster else self.name

    @property
    def presence(self) -> str:
        return _PRESENCE.get(self.diff.presence, "")

    @property
    def summary(self) -> str:
        diff = self.diff
        parts = [self.presence] if diff.presence else []
        parts += counts([self])
        parts += ["to be installed again"] if diff.reinstalled else []
        parts += ["not fully compared" if parts else "not compared"] if diff.errors else []
        summary = ", ".join(parts) or "no differences"
        if diff.violations:
            return f"{summary}; blocked by {plural(len(diff.violations), 'violation')}"
        return summary

    def title(self, diff: ObjectDiff) -> str:
        if diff.action is DiffAction.KEEP and not diff.hook:
            return f"{diff.id} is kept: {diff.note}"
        return f"{self.verb(diff)} {diff.id}" + (f" ({diff.note})" if diff.note else "")

    def verb(self, diff: ObjectDiff) -> str:
        """Hooks are not "pruned", since Helm deletes nothing when a chart drops one."""
        if diff.action is DiffAction.PRUNE:
            return "remove" if diff.hook or self.against_base else "prune"
        return "remove" if diff.hook and diff.action is DiffAction.KEEP else diff.action


def entries(report: "Report") -> list[Entry]:
    groups = (report.releases, False), (report.plain, True)
    return [Entry(diff, plain, bool(report.base)) for diffs, plain in groups for diff in diffs]


def counts(of: Iterable[Entry]) -> list[str]:
    objects, hooks, unknown = Counter[str](), Counter[str](), 0
    for entry in of:
        unknown += len(entry.diff.unknown)
        for each in entry.diff.objects:
            (hooks if each.hook else objects)[entry.verb(each)] += 1
    verbs = "add", "change", "prune", "remove", "keep"
    return [
        *(f"{objects[verb]} to {verb}" for verb in verbs if objects[verb]),
        *(f"{plural(count, 'hook')} to {verb}" for verb, count in hooks.items()),
        *([f"{plural(unknown, 'change')} of unknown effect"] if unknown else []),
    ]


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
