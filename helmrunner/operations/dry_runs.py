"""What a sync or a rollback would change."""

from dataclasses import replace

from helmrunner.compare import compliance
from helmrunner.compare.diff import ReleaseDiff
from helmrunner.compare.unified import Action, ObjectDiff
from helmrunner.operations import history
from helmrunner.operations.subject import Subject


def of_sync(diff: ReleaseDiff, *, prune: bool) -> ReleaseDiff:
    objects = tuple(
        each
        if prune or each.hook or each.action is not Action.PRUNE
        else ObjectDiff(each.id, Action.KEEP, note="--no-prune")
        for each in diff.objects
    )
    return replace(diff, objects=objects)


async def of_rollback(subject: Subject, version: int) -> ReleaseDiff:
    diff = await between(subject, subject.revision().version, version)
    notes = list(diff.warnings)
    rules = await subject.admission(notes)
    found = await rules.of_record(subject.revision(version)) if rules else []
    violations = compliance.masked(found, subject.secrecy.strings)
    return replace(diff, warnings=tuple(notes), violations=violations)


async def between(subject: Subject, before: int, after: int) -> ReleaseDiff:
    diffs = await history.difference(subject, before, after)
    return ReleaseDiff(subject.release.key, tuple(diffs), warnings=tuple(subject.notes))
