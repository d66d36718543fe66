import asyncio
import signal
from collections.abc import AsyncGenerator, Collection
from pathlib import Path
from typing import TYPE_CHECKING

from helmrunner.cli import options, output
from helmrunner.cli.command import command
from helmrunner.cli.options import operate
from helmrunner.cli.options.files import Base, ClusterName, FileOptions
from helmrunner.cli.output import progress

if TYPE_CHECKING:
    from helmrunner.operations.follow import Update
    from helmrunner.repository.change import Change
    from helmrunner.repository.cluster import ClusterFiles


@command
def check(
    files: FileOptions,
    charts: options.Charts = None,
    timeout: operate.Timeout = operate.DEFAULT_TIMEOUT,
    namespace: options.Namespace = None,
    base: Base = None,
    cluster: ClusterName = "",
    allow_schema_urls: options.AllowSchemaUrls = None,
) -> int:
    """Install the files in a throw-away sandbox, and say which releases fail and why.

    With --base, install that state first, and upgrade what has changed since.
    """
    from helmrunner.sandbox.check import NO_RELEASE

    seconds, urls = operate.parse_timeout(timeout), allow_schema_urls or []

    async def run() -> list[bool]:
        async with files.open(namespace or "default") as repository:
            if base is not None:
                changes = await repository.changes(base, whole=True, only=cluster)
                return [await _check_change(each, charts, seconds, urls) for each in changes]
            clusters = await repository.clusters(only=cluster)
            if not any(each.files.releases or each.errors for each in clusters):
                raise output.CommandError(NO_RELEASE)
            return [await _check_cluster(each, charts, seconds, urls) for each in clusters]

    # Treat SIGTERM, which cancels a CI job, as Ctrl-C, so that the sandbox is removed.
    previous = signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        return int(not all(asyncio.run(run())))
    finally:
        signal.signal(signal.SIGTERM, previous)


async def _check_cluster(
    files: "ClusterFiles", charts: Path | None, seconds: float | None, urls: list[str]
) -> bool:
    from helmrunner.sandbox.check import check_cluster

    _introduce(files)
    output.note(f"Checking {len(files.files.releases)} release(s) in a throw-away sandbox")
    updates = check_cluster(files, charts=charts, timeout=seconds, schema_urls=urls)
    return await _show(updates, files, files.files.secrets)


async def _check_change(
    change: "Change", charts: Path | None, seconds: float | None, urls: list[str]
) -> bool:
    from helmrunner.sandbox.check import check_change
    from helmrunner.sandbox.check.scope import Scope

    before, after = change.before, change.after
    _introduce(after)
    if not (scope := Scope(change, urls)):
        print(f"Nothing {'else ' * bool(after.errors)}has changed, so there is nothing to install")
        return not after.errors
    counts = f"{len(scope.changed)} changed and {len(scope.removed)} removed release(s)"
    output.note(f"Checking {counts} in a throw-away sandbox")
    updates = check_change(scope, charts=charts, timeout=seconds)
    return await _show(updates, after, before.files.secrets | after.files.secrets)


def _introduce(files: "ClusterFiles") -> None:
    if files.name:
        print(f"Cluster {files.name}:", flush=True)
    for warning in files.warnings:
        output.warning(warning)
    for error in files.errors:
        output.error(error)


async def _show(
    updates: AsyncGenerator["Update"], files: "ClusterFiles", secrets: Collection[str]
) -> bool:
    """Prints the progress and a summary. Returns whether the cluster has passed."""
    from helmrunner.operations.write import apply
    from helmrunner.sandbox.check.updates import PASSED, ObjectOutcome

    outcomes = await progress.show(apply.masked(updates, secrets))
    kinds = [each.kind for each in outcomes if not isinstance(each, ObjectOutcome)]
    removed = kinds.count("succeeded")
    counts = {
        "were removed": removed,
        "other object(s) failed": len(outcomes) - len(kinds),
        "error(s) in the files": len(files.errors),
    }
    summary = [f"{kinds.count('ready')} of {len(kinds) - removed} release(s) are ready"]
    output.note("; ".join(summary + [f"{n} {what}" for what, n in counts.items() if n]))
    return not files.errors and not progress.exit_code(outcomes, wanted=PASSED)
