"""What a sync or a rollback would change."""

from dataclasses import replace

from helmrunner.operations.read import history
from helmrunner.operations.read.release_view import ReleaseView
from helmrunner.preview.diff import ReleaseDiff
from helmrunner.projects import checks


def of_sync(diff: ReleaseDiff, *, prune: bool) -> ReleaseDiff:
    why = "" if prune else "--no-prune"
    return replace(diff, objects=tuple(each.kept(why) for each in diff.objects))


async def of_rollback(view: ReleaseView, version: int) -> ReleaseDiff:
    diff = await between(view, view.revision().version, version)
    notes = list(diff.warnings)
    rules = await view.project_rules(notes)
    found = await checks.of_revision(rules, view.revision(version)) if rules else []
    violations = checks.masked(found, view.secret_values.strings)
    return replace(diff, warnings=tuple(notes), violations=violations)


async def between(view: ReleaseView, before: int, after: int) -> ReleaseDiff:
    diffs = await history.difference(view, before, after)
    return ReleaseDiff(view.release.key, tuple(diffs), warnings=tuple(view.notes))
