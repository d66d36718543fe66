"""Costly expressions hold up neither the event loop, nor its threads, nor cheap expressions."""

import asyncio
import contextlib
import threading

from helmrunner.api.helmrelease import HealthCheckExpression
from helmrunner.cel import Expression, threads
from helmrunner.helm.wait import health_checks
from helmrunner.release.health import HealthChecks, Status

COSTLY = "[[1]]" + ".map(a, [a, a, a, a, a, a, a, a])" * 14 + ".all(a, a == a)"


def gizmo(namespace):
    metadata = {"name": "a", "namespace": namespace}
    return {"apiVersion": "a.io/v1", "kind": "Gizmo", "metadata": metadata}


async def checks_of(text):
    entry = {"apiVersion": "a.io/v1", "kind": "Gizmo", "current": text}
    return await health_checks.compile([HealthCheckExpression.parse(entry)])


async def test_the_loop_runs_while_a_costly_expression_is_evaluated():
    costly = asyncio.create_task(health_checks.compute(gizmo("loop"), await checks_of(COSTLY)))
    turns = 0
    while not costly.done():
        await asyncio.sleep(0)
        turns += 1
    assert "it needs more than" in costly.result().message
    assert turns > 100  # It would be one, had the task evaluated it itself.


async def test_other_work_ends_before_most_of_many_costly_expressions():
    many = [await checks_of(f"{COSTLY} && {n} > 0") for n in range(40)]
    cheap = await checks_of("kind == 'Gizmo'")
    costly = [asyncio.create_task(health_checks.compute(gizmo("many"), each)) for each in many]
    await asyncio.sleep(0)
    try:
        await asyncio.to_thread(int)
        assert not any(task.done() for task in costly)
        for _ in range(40):
            assert (await health_checks.compute(gizmo("many"), cheap)).status is Status.CURRENT
        assert sum(task.done() for task in costly) < 20
    finally:
        for task in costly:
            task.cancel()
        await asyncio.wait(costly)


async def test_endless_cheap_expressions_leave_the_quick_thread():
    began, other_done = threading.Event(), threading.Event()

    def endless():
        began.set()
        while not other_done.is_set():
            Expression("true").is_true({})

    long = asyncio.create_task(threads.run(endless))
    await asyncio.to_thread(began.wait)
    try:
        await asyncio.wait_for(threads.run(other_done.set), 30)
    finally:
        other_done.set()
        await long


async def test_namespaces_take_turns():
    gate, order = threading.Event(), []
    works = [threads.run(gate.wait)]
    works += [threads.run(lambda n=n: order.append(n), namespace=n) for n in "aaab"]
    together = asyncio.gather(*works)
    await asyncio.sleep(0)
    gate.set()
    await together
    assert "".join(order) == "abaa"


def test_without_an_expression_nothing_suspends():
    for work in health_checks.compile([]), health_checks.compute(gizmo("a"), HealthChecks()):
        with contextlib.suppress(StopIteration):
            raise AssertionError(f"it waits for {work.send(None)}")
