"""Waiting on conditions instead of sleeping."""

import ast
import asyncio
import inspect
import textwrap
import time


async def eventually(check, timeout=60):
    """Repeats `check` until it returns something truthy, and returns that.

    `check` may be async. An AssertionError counts as "not yet". None counts as "not yet" too,
    unless `check` is a function that only asserts: one with no `return` of a value.
    """
    deadline = time.monotonic() + timeout
    delay = 0.02
    while True:
        try:
            value = check()
            if inspect.isawaitable(value):
                value = await value
        except AssertionError as error:
            if time.monotonic() > deadline:
                raise AssertionError(f"still failing after {timeout}s: {error}") from error
        else:
            if value or (value is None and _only_asserts(check)):
                return value
            if time.monotonic() > deadline:
                raise AssertionError(f"{_describe(check)} still gave {value!r} after {timeout}s")
        await asyncio.sleep(delay)
        delay = min(delay * 1.5, 0.3)


def _only_asserts(check):
    # `lambda: kube.find(...)` gives None for "not yet", and must not pass at once.
    if not inspect.isfunction(check) or check.__name__ == "<lambda>":
        return False
    tree = ast.parse(textwrap.dedent(inspect.getsource(check)))
    return not any(isinstance(node, ast.Return) and node.value for node in ast.walk(tree))


def _describe(check):
    if inspect.isfunction(check):
        return f"{check.__name__} ({check.__code__.co_filename}:{check.__code__.co_firstlineno})"
    return repr(check)
