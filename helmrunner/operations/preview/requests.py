"""What a sync or a rollback would change."""

from dataclasses import replace

from helmrunner.operations.read import history
from helmrunner.operations.read.release_view import ReleaseView
from helmrunner.preview.diff import ReleaseDiff
from helmrunner.projects import checks


def of_sync(diff: ReleaseDiff, *, prune: bool) -> ReleaseDiff:
    why = "" if prune else "--no-prune"
    return replace(diff, objects=tuple(each.kept(why) for each in diff.objects))


async def of_rollback(subject: ReleaseView, version: int) -> ReleaseDiff:
    diff = await between(subject, subject.revision().version, version)
    notes = list(diff.warnings)
    rules = await subject.project_rules(notes)
    found = await rules.of_record(subject.revision(version)) if rules else []
    violations = checks.masked(found, subject.secrecy.strings)
    return replace(diff, warnings=tuple(notes), violations=violations)


async def between(subject: ReleaseView, before: int, after: int) -> ReleaseDiff:
    diffs = await history.difference(subject, before, after)
    return ReleaseDiff(subject.release.key, tuple(diffs), warnings=tuple(subject.notes))
