"""Each kind of fault. One that struck says what happened, and one that missed says nothing."""

import asyncio
import contextlib
import random
import shutil
import signal
from collections.abc import Awaitable, Callable, Iterator, Sequence

from proxy import Failure, Request
from replicas import LEASE_SECONDS, Life
from world import World

from helmrunner.sandbox import programs

Fault = Callable[[World, random.Random], Awaitable[str]]

_PATIENCE_SECONDS = 15
_QUIET_SECONDS = 1.5


def order(chance: random.Random, only: Sequence[str] | None) -> Iterator[str]:
    """Every kind once, and then the quick ones more often than the slow."""
    kinds = list(only or ALL)
    yield from chance.sample(kinds, len(kinds))
    while True:
        yield from chance.choices(kinds, [_WEIGHTS[ALL[kind]] for kind in kinds])


async def kill_controller(world: World, chance: random.Random) -> str:
    def strike(life: Life, _: Request) -> str:
        life.process.kill()
        return "SIGKILL of the leader"

    return await _at_some_step(world, chance, strike)


async def terminate_controller(world: World, chance: random.Random) -> str:
    def strike(life: Life, _: Request) -> str:
        life.process.terminate()
        # A kubelet's patience ends too.
        asyncio.get_running_loop().call_later(3, _signal, life, signal.SIGKILL)
        return "SIGTERM of the leader"

    return await _at_some_step(world, chance, strike)


async def kill_helm(world: World, chance: random.Random) -> str:
    def strike(life: Life, request: Request) -> str:
        run = world.programs.kill_action(life.process.pid, request.release)
        return f"SIGKILL of helm {run.verb}" if run else ""

    return await _at_some_step(world, chance, strike)


async def pause_leader(world: World, chance: random.Random) -> str:
    seconds = chance.choice([1, LEASE_SECONDS - 1, LEASE_SECONDS + 3, LEASE_SECONDS + 3])

    def strike(life: Life, _: Request) -> str:
        life.process.send_signal(signal.SIGSTOP)
        asyncio.get_running_loop().call_later(seconds, _signal, life, signal.SIGCONT)
        return f"SIGSTOP of the leader for {seconds}s"

    return await _at_some_step(world, chance, strike)


async def restart_api_server(world: World, chance: random.Random) -> str:
    return await _restart(world, chance, programs.API_SERVER)


async def restart_etcd(world: World, chance: random.Random) -> str:
    return await _restart(world, chance, programs.ETCD)


async def throttle(world: World, chance: random.Random) -> str:
    return await _failures(world, chance, [429], "429s")


async def server_errors(world: World, chance: random.Random) -> str:
    return await _failures(world, chance, [500, 502, 503, 504], "5xxs")


async def drop_requests(world: World, chance: random.Random) -> str:
    return await _failures(world, chance, ["drop the request", "drop the answer"], "drops")


async def cut_connections(world: World, chance: random.Random) -> str:
    return await _at_some_step(world, chance, lambda *_: f"{world.proxy.cut()} connections cut")


async def source_outage(world: World, chance: random.Random) -> str:
    source, before = world.source, world.source.refused
    source.down = True
    try:
        wiped = await wipe_cache(world, chance) if chance.random() < 0.5 else ""
        await asyncio.sleep(3)
    finally:
        source.down = False
    what = f"source down for {source.refused - before} requests"
    return f"{what}, {wiped or 'cache kept'}" if source.refused > before else ""


async def wipe_cache(world: World, chance: random.Random) -> str:
    def strike(life: Life, _: Request) -> str:
        shutil.rmtree(life.cache, ignore_errors=True)
        return "cache wiped"

    return await _at_some_step(world, chance, strike)


async def _restart(world: World, chance: random.Random, program: str) -> str:
    what = await _at_some_step(world, chance, lambda *_: f"restart of {program}")
    if what:
        await world.sandbox.restart(program)
    return what


async def _at_some_step(
    world: World, chance: random.Random, strike: Callable[[Life, Request], str]
) -> str:
    """Strikes while one of the next requests about a release is on its way."""
    loop, countdown = asyncio.get_running_loop(), chance.randint(1, 40)
    struck: asyncio.Future[str] = loop.create_future()

    def decide(request: Request) -> None:
        nonlocal countdown
        life = world.replicas.lives.get(request.sender)
        if struck.done() or not request.release or life not in world.replicas.running():
            return
        countdown -= 1
        if not waiting.expired():
            waiting.reschedule(loop.time() + _QUIET_SECONDS)
        if life and countdown <= 0 and (what := strike(life, request)):
            struck.set_result(f"{what} at {request.method} {request.path.partition('default/')[2]}")

    world.proxy.decide = decide
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS) as waiting:
            return await struck
    except TimeoutError:
        return ""
    finally:
        world.proxy.decide = lambda _: None


async def _failures(world: World, chance: random.Random, kinds: list[Failure], label: str) -> str:
    share, seconds, hits = chance.choice([0.1, 0.3, 1]), chance.choice([0.5, 1, 2, 6]), 0
    if not await _at_some_step(world, chance, lambda *_: label):
        return ""

    def decide(_: Request) -> Failure:
        nonlocal hits
        if chance.random() >= share:
            return None
        hits += 1
        return chance.choice(kinds)

    world.proxy.decide = decide
    await asyncio.sleep(seconds)
    world.proxy.decide = lambda _: None
    return f"{hits} {label}: {share:.0%} of requests for {seconds}s" if hits else ""


def _signal(life: Life, number: signal.Signals) -> None:
    with contextlib.suppress(ProcessLookupError):
        life.process.send_signal(number)


_WEIGHTS: dict[Fault, int] = {
    kill_controller: 3,
    terminate_controller: 1,
    kill_helm: 10,
    pause_leader: 2,
    restart_api_server: 1,
    restart_etcd: 1,
    throttle: 3,
    server_errors: 4,
    drop_requests: 4,
    cut_connections: 4,
    source_outage: 1,
    wipe_cache: 2,
}
ALL = {fault.__name__.replace("_", "-"): fault for fault in _WEIGHTS}
