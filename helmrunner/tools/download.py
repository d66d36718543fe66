"""A program that installs conda-forge packages. Its arguments are the prefix and the specs.

Progress goes to standard error, and the cause of a failure to standard output. It has a process
to itself because rattler's threads can abort an interpreter that is shutting down.
"""

import asyncio
import os
import sys
from pathlib import Path

import rattler


def main(prefix: str, *specs: str) -> int:
    print(f"Fetching {', '.join(specs)} from conda-forge", file=sys.stderr, flush=True)
    try:
        asyncio.run(_fetch(list(specs), Path(prefix)))
    except (KeyboardInterrupt, Exception) as error:  # rattler's errors share no narrower base.
        print("interrupted" if isinstance(error, KeyboardInterrupt) else error, flush=True)
        return 1
    print(f"Installed in {prefix}", file=sys.stderr, flush=True)
    return 0


async def _fetch(specs: list[str], prefix: Path) -> None:
    virtual = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=virtual)
    # A terminal gets rattler's progress bars, and a log one line for each package.
    terminal = sys.stderr.isatty()
    reporter = None if terminal else _Lines(len(records))  # type: ignore[abstract]
    await rattler.install(records, prefix, show_progress=terminal, reporter=reporter)


class _Lines(rattler.InstallerReporter):
    """Inherits callbacks that do nothing, which mypy takes for abstract."""

    def __init__(self, total: int) -> None:
        self._total = total
        self._linked = 0

    def on_link_start(self, operation: int, package_name: str) -> int:
        self._linked += 1
        sys.stderr.write(f"  [{self._linked}/{self._total}] {package_name}\n")
        return operation


if __name__ == "__main__":
    os._exit(main(*sys.argv[1:]))
