"""Installs conda-forge packages, with progress on standard error."""

import asyncio
import sys
from pathlib import Path

import rattler

from helmrunner.sandbox.errors import SandboxError


def fetch(specs: list[str], prefix: Path) -> None:
    """Blocks, so call it in a thread where an event loop is running."""
    print(f"Fetching {', '.join(specs)} from conda-forge", file=sys.stderr, flush=True)
    asyncio.run(_fetch(specs, prefix))
    print(f"Installed in {prefix}", file=sys.stderr, flush=True)


async def _fetch(specs: list[str], prefix: Path) -> None:
    try:
        records = await rattler.solve(
            ["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect()
        )
        # A terminal gets rattler's progress bars, and a log one line for each package.
        terminal = sys.stderr.isatty()
        await rattler.install(
            records,
            prefix,
            show_progress=terminal,
            reporter=None if terminal else _Lines(len(records)),  # type: ignore[abstract]
        )
    except Exception as error:  # rattler's errors share no narrower base.
        raise SandboxError(
            f"cannot fetch programs from conda-forge: {error}\n"
            "To use programs that you already have, set HELMRUNNER_TOOLS_DIR to their folder."
        ) from error


class _Lines(rattler.InstallerReporter):
    """Inherits callbacks that do nothing, which mypy takes for abstract."""

    def __init__(self, total: int) -> None:
        self._total = total
        self._linked = 0

    def on_link_start(self, operation: int, package_name: str) -> int:
        self._linked += 1
        sys.stderr.write(f"  [{self._linked}/{self._total}] {package_name}\n")
        return operation
