"""Temporary folders that threads work in."""

import asyncio
import contextlib
import shutil
import tempfile
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import ParamSpec, TypeVar

from helmrunner.sources import errors

P = ParamSpec("P")
T = TypeVar("T")


@contextlib.asynccontextmanager
async def folder() -> AsyncIterator[Path]:
    """Empty and private. It is removed off the event loop."""
    try:
        path = Path(tempfile.mkdtemp(prefix="helmrunner-")).resolve()
    except OSError as error:
        message = f"cannot make a temporary folder: {error.strerror}"
        raise errors.TransientError(errors.STORAGE_OPERATION_FAILED, message) from error
    try:
        yield path
    finally:
        await run_in_thread(shutil.rmtree, path, ignore_errors=True)


async def run_in_thread(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Like `to_thread`, but a cancelled caller waits, so that no thread outlives its folder."""
    thread = asyncio.ensure_future(asyncio.to_thread(work, *args, **kwargs))
    try:
        return await asyncio.shield(thread)
    except asyncio.CancelledError:
        await asyncio.gather(thread, return_exceptions=True)
        raise
