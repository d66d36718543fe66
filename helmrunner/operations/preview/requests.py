"""What a sync or a rollback would change."""

import asyncio
from dataclasses import replace

from helmrunner.operations.read import history
from helmrunner.operations.read.release_view import ReleaseView, parse_record
from helmrunner.preview.diff import ReleaseDiff
from helmrunner.preview.findings.review import Action, Review
from helmrunner.projects import checks
from helmrunner.release.record import Record


def of_sync(diff: ReleaseDiff, *, prune: bool) -> ReleaseDiff:
    return diff.keeping(lambda _: "" if prune else "--no-prune")


async def of_rollback(view: ReleaseView, version: int) -> ReleaseDiff:
    diff = await between(view, view.revision().version, version)
    notes = list(diff.warnings)
    rules = await view.project_rules(notes)
    found = await checks.of_revision(rules, view.revision(version)) if rules else []
    violations = checks.masked(found, view.secret_values.strings)
    return replace(diff, warnings=tuple(notes), violations=violations)


async def between(view: ReleaseView, before: int, after: int) -> ReleaseDiff:
    diffs = await history.difference(view, before, after)
    diff = ReleaseDiff(view.release.key, tuple(diffs), warnings=tuple(view.notes))

    def reviewed(*pair: Record) -> ReleaseDiff:
        (old, old_hooks), (new, new_hooks) = map(parse_record, pair)
        action: Action = "upgrade" if after > before else "rollback"
        review = Review(view.release, action)
        review.add_manifests(old, new)
        review.add_hooks(old_hooks, new_hooks)
        return diff.with_findings(review, view.masker)

    if before == after:
        return diff
    return await asyncio.to_thread(reviewed, view.revision(before), view.revision(after))
