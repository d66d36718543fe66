import asyncio
import signal

from helmrunner.cli import options, output
from helmrunner.cli.command import command
from helmrunner.cli.options import operate
from helmrunner.cli.options.files import FileOptions
from helmrunner.cli.output import progress


@command
def check(
    files: FileOptions,
    charts: options.Charts = None,
    timeout: operate.Timeout = operate.DEFAULT_TIMEOUT,
    namespace: options.Namespace = None,
) -> int:
    """Install the files in a throw-away sandbox, and say which releases fail and why."""
    from helmrunner.operations.write import apply
    from helmrunner.sandbox import check

    seconds = operate.parse_timeout(timeout)
    given = files.read(namespace or "default")
    output.note(f"Checking {len(given.releases)} release(s) in a throw-away sandbox")
    updates = check.check(given, charts=charts, timeout=seconds)
    # Treat SIGTERM, which cancels a CI job, as Ctrl-C, so that the sandbox is removed.
    previous = signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        outcomes = asyncio.run(progress.show(apply.masked(updates, given.secrets)))
    finally:
        signal.signal(signal.SIGTERM, previous)
    ready = sum(outcome.kind == "ready" for outcome in outcomes)
    output.note(f"{ready} of {len(outcomes)} release(s) are ready")
    return progress.exit_code(outcomes, wanted=progress.APPLIED)
