"""Backoff delays, and which outcomes are retried."""

import asyncio
import itertools
import subprocess
import sys

import pytest

from helmrunner.concurrency.backoff import Backoff
from helmrunner.concurrency.retry import retry
from helmrunner.kube import errors
from helmrunner.kube.retry import retry_on_conflict

CONFLICT, GONE = errors.Conflict(409, {}), errors.NotFound(404, {})


@pytest.mark.parametrize(
    ("backoff", "attempts", "factor", "seconds"),
    [
        (Backoff(1, 60), 0, 2, 0),
        (Backoff(1, 60), 1, 2, 1),
        (Backoff(1, 60), 4, 2, 8),
        (Backoff(1, 60), 4, 3, 27),
        (Backoff(0.75, 60), 100_000, 2, 60),
        (Backoff(5, 2), 1, 2, 2),
        (Backoff(0, 60), 100_000, 2, 0),
        (Backoff(), 3, 2, 0),
    ],
)
def test_delay(backoff, attempts, factor, seconds):
    assert backoff.delay(attempts, factor) == seconds


def test_delays_and_after_give_the_same_series():
    backoff, series = Backoff(0.5, 3), [0.5, 1, 2, 3, 3]
    assert list(itertools.islice(backoff.delays(), 5)) == series
    assert [backoff.after(previous) for previous in [0, *series[:-1]]] == series


def test_backoff_does_not_load_asyncio():
    code = "import sys, helmrunner.concurrency.backoff; sys.exit('asyncio' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


async def play(outcomes, run):
    """Gives `run` a call that has these outcomes. Returns its outcome and the number of calls."""
    left = list(outcomes)

    async def call():
        if isinstance(outcome := left.pop(0), BaseException):
            raise outcome
        return outcome

    try:
        outcome = await run(lambda: call())
    except BaseException as error:
        outcome = error
    return outcome, len(outcomes) - len(left)


@pytest.mark.parametrize(
    ("outcomes", "calls"),
    [
        (["written"], 1),
        ([CONFLICT, CONFLICT, None], 3),
        ([CONFLICT] * 4, 3),
        ([CONFLICT, GONE, "written"], 2),
    ],
)
async def test_retry_on_conflict(outcomes, calls):
    played = await play(outcomes, lambda call: retry_on_conflict(call, attempts=3))
    assert played == (outcomes[calls - 1], calls)


@pytest.mark.parametrize(
    ("outcomes", "options", "calls"),
    [
        ([409, 200], {"if_result": lambda code: code == 409}, 2),
        ([409] * 4, {"if_result": lambda code: code == 409}, 3),
        ([GONE, 200], {"if_result": lambda _: True}, 1),
        ([GONE, 200], {"if_error": lambda _: True, "seconds": 0}, 1),
        ([asyncio.CancelledError(), 200], {"if_error": lambda _: True}, 1),
    ],
)
async def test_retry(outcomes, options, calls):
    played = await play(outcomes, lambda call: retry(call, attempts=3, **options))
    assert played == (outcomes[calls - 1], calls)
