"""The promises, each with what broke it."""

import asyncio
import base64
import contextlib
import json
import signal
import time
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path

from fleet import Fleet, patiently
from proxy import Request
from world import NAMESPACE, World

from helmrunner.api import resources
from helmrunner.api.resources import Object, Resource
from helmrunner.release import record

_RELEASED = (resources.CONFIG_MAP, resources.DEPLOYMENT, resources.PERSISTENT_VOLUME_CLAIM)


async def check(world: World, fleet: Fleet, patience: float) -> dict[str, list[str]]:
    """Waits for the fleet to converge, then deletes it and stops the replicas."""
    await fleet.mend()
    started = time.monotonic()
    astray = await _until_none(lambda: _astray(world, fleet), patience)
    if not astray:
        print(f"converged {time.monotonic() - started:.0f}s after the last fault")
    (world.folder / "releases.json").write_text(
        json.dumps(await _named(world, resources.HELM_RELEASE), indent=1)
    )
    await fleet.note_claims()
    await world.scrape()
    for desired in list(fleet.wishes):
        await fleet.retire(desired)
    stuck = await _until_none(lambda: _remains(world), patience / 3)
    stuck += [*await world.replicas.stop(), *world.replicas.orphans]
    stuck += await _until_none(lambda: asyncio.to_thread(_leftovers, world), 10)
    return {
        "every release converged on its last spec, and none is locked": astray,
        "no defective spec was ever Ready, and no sound one stalled": [
            *_misjudgements(world, fleet)
        ],
        "no two actions overlapped on one release": [
            *world.programs.overlaps(),
            *_interleavings(world.proxy.writes),
        ],
        "no release was uninstalled unasked, and every claim kept its UID": [*_lost(world, fleet)],
        "no finalizer is stuck, and no object, process or temporary file is left": stuck,
        "no controller crashed or met an unexpected error": [*_crashes(world)],
        "the marker is in no log, event, status, metric or argument": list(_leaks(world, fleet)),
    }


async def _until_none(find: Callable[[], Awaitable[list[str]]], seconds: float) -> list[str]:
    deadline = time.monotonic() + seconds
    while (found := await find()) and time.monotonic() < deadline:
        await asyncio.sleep(0.5)
    return found


async def _named(world: World, resource: Resource) -> dict[str, Object]:
    listed = await patiently(lambda: world.kube.list(resource, NAMESPACE))
    return {each["metadata"]["name"]: each for each in listed}


async def _astray(world: World, fleet: Fleet) -> list[str]:
    releases, secrets, config_maps, deployments = [
        await _named(world, resource)
        for resource in (resources.HELM_RELEASE, resources.SECRET, *_RELEASED[:2])
    ]
    found = []
    for desired in fleet.wishes:
        release, name = releases[desired.name], desired.name
        conditions = {c["type"]: c for c in release.get("status", {}).get("conditions", [])}
        ready = conditions.get("Ready", {})
        labels = [each["metadata"].get("labels", {}) for each in secrets.values()]
        records = sorted((int(x["version"]), x["status"]) for x in labels if x.get("name") == name)
        if (ready.get("status"), ready.get("observedGeneration")) != (
            "True",
            release["metadata"]["generation"],
        ) or "Reconciling" in conditions:
            found.append(f"{name}: {ready.get('reason')}: {ready.get('message')}")
            continue
        if [r for r in records if r[1] == record.DEPLOYED or record.is_pending(r[1])] != [
            (max(records, default=[0])[0], record.DEPLOYED)
        ]:
            found.append(f"{name} is Ready, but its records are {records}")
            continue
        live = {
            **config_maps[name]["data"],
            "pods": deployments[name]["spec"]["template"]["metadata"]["annotations"]["round"],
            "password": base64.b64decode(secrets[name]["data"]["password"]).decode(),
        }
        wanted = {
            "round": str(desired.round),
            "version": desired.version,
            "pods": str(desired.round),
        }
        if live != wanted | {"password": fleet.marker}:
            found.append(f"{name} is Ready with {live}, not {wanted}")
    return found


def _misjudgements(world: World, fleet: Fleet) -> Iterator[str]:
    """The next change hides either, so they are looked for in every status that was sent."""
    for write in world.proxy.writes:
        if "/helmreleases/" in write.path and write.path.endswith("/status"):
            for condition in json.loads(write.body).get("status", {}).get("conditions") or ():
                spec = write.release, condition.get("observedGeneration")
                wrong = "Ready" if spec in fleet.defective else "Stalled"
                if (condition["type"], condition["status"]) == (wrong, "True"):
                    causes = {c["message"] for c in json.loads(write.body)["status"]["conditions"]}
                    yield f"{spec[0]} was {wrong} at generation {spec[1]}: {' / '.join(causes)}"


def _interleavings(writes: list[Request]) -> Iterator[str]:
    """A controller never leads twice, so it may not write to a release after its successor."""
    turns: dict[str, list[int]] = {}
    for write in writes:
        if write.acts and write.release:
            senders = turns.setdefault(write.release, [])
            if write.sender in senders[:-1]:
                yield f"controller {write.sender} after {senders[-1]}: {write.method} {write.path}"
            elif write.sender not in senders:
                senders.append(write.sender)


def _lost(world: World, fleet: Fleet) -> Iterator[str]:
    for number, run in enumerate(world.programs.runs()):
        if run.verb == "uninstall" and number < fleet.retired[run.release][0]:
            yield f"{run.release} was uninstalled by Helm process {run.pid}"
    for number, write in enumerate(world.proxy.writes):
        deletes_claim = write.method == "DELETE" and "/persistentvolumeclaims/" in write.path
        if deletes_claim and number < fleet.retired[write.release][1]:
            yield f"controller {write.sender} deleted the claim {write.release}"
    for name, uids in fleet.claims.items():
        if len(uids) > 1:
            yield f"the claim {name} has had the UIDs {sorted(uids)}"
    if not fleet.claims:
        yield "no claim was seen"


async def _remains(world: World) -> list[str]:
    return [
        f"{resource.kind} {name} is still there"
        for resource in (resources.HELM_RELEASE, resources.HELM_CHART, resources.SECRET, *_RELEASED)
        for name in await _named(world, resource)
        if "app-" in name
    ]


def _leftovers(world: World) -> list[str]:
    """Programs are known by their id, and any others by naming this round's folder."""
    found = [f"{path} is still there" for path in world.replicas.temporary.glob("*/*")]
    found += [f"{run} is still running" for run in world.programs.runs() if run.is_alive]
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            command = (process / "cmdline").read_text(errors="replace").replace("\0", " ")
            if str(world.folder) in command:
                found.append(f"process {process.name} is still running: {command[:200]}")
    return found


def _crashes(world: World) -> Iterator[str]:
    for number, life in world.replicas.lives.items():
        # 2 is for a lost Lease. SIGTERM itself ends only a process that is still loading.
        if life.process.returncode not in (0, 2, -signal.SIGKILL, -signal.SIGTERM):
            yield f"controller {number} exited with {life.process.returncode}"
        for line in life.log.read_text().splitlines():
            if '"stacktrace":' in line or line.startswith("Traceback"):
                yield f"controller {number}: {line[:400]} ... {line[-300:]}"


def _leaks(world: World, fleet: Fleet) -> Iterator[str]:
    writes = world.proxy.writes
    places = {
        "logs": [path.read_bytes() for path in world.replicas.logs.iterdir()],
        "events": [write.body for write in writes if "/events" in write.path],
        "statuses": [write.body for write in writes if write.path.endswith("/status")],
        "metrics": [line.encode() for line in world.series],
        "arguments": [world.programs.arguments.read_bytes()],
    }
    marker = fleet.marker.encode()
    for place, texts in places.items():
        if not any(b"app-0" in text for text in texts):
            yield f"the {place} were not seen"
        for text in texts:
            for form in (marker, base64.b64encode(marker).rstrip(b"=")):
                if (at := text.find(form)) >= 0:
                    yield f"in the {place}: {text[max(0, at - 200) : at + 60]!r}"
