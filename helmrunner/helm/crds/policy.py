"""Carrying out a CRD policy. Nothing here deletes anything."""

import asyncio
import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from helmrunner.api.actions import CRDPolicy
from helmrunner.api.resources import CRD, Object
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.errors import ActionAborted
from helmrunner.helm.gateway import retries, rewrites
from helmrunner.helm.log_capture import ActionLog
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient
from helmrunner.release.objects import manifest

ESTABLISH_SECONDS = 60
_POLL_SECONDS = 0.05
_AGGREGATED = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
_WAY_OUT = (
    "which status.storedVersions still lists, so no CRD was changed. Either use a chart that keeps "
    "the version, or migrate: with a CRD that has both versions and stores the new one, rewrite "
    "every object (kubectl get NAME -A -o json | kubectl replace -f -), then remove the old "
    "version from status.storedVersions (kubectl edit crd NAME --subresource=status)"
)


async def check_replacing(
    kube: KubeClient, definitions: Sequence[Object], *, labels: dict[str, str], server_side: bool
) -> None:
    """Refuses all of them if one cannot be applied, so that none is left ahead of the others."""
    changing, dropped = [], []
    for definition in definitions:
        name = definition["metadata"]["name"]
        with _refusing(name):
            live = await kube.find(CRD, "", name)
        if live and (versions := _dropped_versions(definition, live)):
            dropped.append(f"CRD {name} drops {', '.join(versions)}")
        if not live or await asyncio.to_thread(_changes, definition, live):
            changing.append((definition, live))
    if dropped:
        raise ActionAborted(f"{'; '.join(dropped)}, {_WAY_OUT}")
    if len(definitions) > 1:  # A single write is its own check.
        for definition, live in changing:
            with _refusing(definition["metadata"]["name"]):
                await _dry_run(kube, _for_writing(definition, labels), live, server_side)


async def apply(
    cluster: Cluster,
    definitions: Sequence[Object],
    policy: CRDPolicy,
    *,
    labels: dict[str, str],
    server_side: bool,
    wait: bool,
    log: ActionLog,
) -> None:
    if policy == "Skip" or not definitions:
        return
    written = []
    for definition in definitions:
        name = definition["metadata"]["name"]
        desired = _for_writing(definition, labels)
        with _refusing(name):
            live = await cluster.kube.find(CRD, "", name, metadata_only=True)
            if live and policy == "Create":
                continue
            result = await _write(cluster.kube, desired, live, policy, server_side=server_side)
        log.add(f"{'replaced' if live else 'created'} CRD {name}")
        if not live or result["metadata"]["generation"] != live["metadata"]["generation"]:
            written.append(result)
    if written:
        if wait:
            await _wait_until_served(cluster.kube, written)
        cluster.discovery.invalidate()


async def stale(kube: KubeClient, definitions: Sequence[Object]) -> list[str]:
    """Describes each CRD that is missing from the cluster or differs from it."""
    found = []
    for definition in definitions:
        name = definition["metadata"]["name"]
        try:
            live = await kube.find(CRD, "", name)
        except errors.Forbidden:
            continue
        if live is None:
            found.append(f"{name} (missing)")
        elif await asyncio.to_thread(differs, definition, live):
            found.append(f"{name} (differs)")
    return found


def differs(definition: Object, live: Object) -> bool:
    return bool(_essence(definition["spec"].get("versions")) != _essence(live["spec"]["versions"]))


def _changes(definition: Object, live: Object) -> bool:
    spec = definition["spec"]
    others = (name for name in spec if name != "versions")
    return differs(definition, live) or any(
        not _is_within(spec[name], live["spec"].get(name)) for name in others
    )


def _is_within(wanted: Any, live: Any) -> bool:
    """Equal, but for the defaults that the server adds."""
    if isinstance(wanted, dict) and isinstance(live, dict):
        return all(_is_within(value, live.get(name)) for name, value in wanted.items())
    return bool(wanted == live or not (wanted or live))


def _dropped_versions(definition: Object, live: Object) -> list[str]:
    versions = definition["spec"].get("versions")
    if not isinstance(versions, list):
        return []  # The server will say what is wrong with it.
    kept = [version.get("name") for version in versions if isinstance(version, dict)]
    return [name for name in live.get("status", {}).get("storedVersions") or [] if name not in kept]


@contextlib.contextmanager
def _refusing(name: str) -> Iterator[None]:
    try:
        yield
    except errors.ApiError as error:
        if retries.is_transient(error):
            raise
        raise ActionAborted(f"cannot apply CRD {name}: {error}") from error


async def _dry_run(
    kube: KubeClient, desired: Object, live: Object | None, server_side: bool
) -> None:
    with contextlib.suppress(errors.Conflict):  # Someone else has just written it.
        if server_side:
            await kube.apply(CRD, desired, dry_run=True)
        elif live:
            await kube.replace(CRD, _replacing(desired, live), dry_run=True)
        else:
            await kube.request("POST", CRD.path(""), query={"dryRun": "All"}, body=desired)


def _replacing(desired: Object, live: Object) -> Object:
    kept = {"resourceVersion": live["metadata"]["resourceVersion"]}
    return {**desired, "metadata": desired["metadata"] | kept}


def _essence(value: Any) -> Any:
    """Without the zero values, which the server drops."""
    if isinstance(value, dict):
        return {k: essence for k, v in value.items() if (essence := _essence(v))}
    return [_essence(item) for item in value] if isinstance(value, list) else value


def _for_writing(definition: Object, labels: dict[str, str]) -> Object:
    desired = manifest.with_metadata(definition, labels=labels)
    desired.pop("status", None)
    for left_by_generators in ("creationTimestamp", "namespace", "resourceVersion", "uid"):
        desired["metadata"].pop(left_by_generators, None)
    return desired


async def _write(
    kube: KubeClient, desired: Object, live: Object | None, policy: CRDPolicy, *, server_side: bool
) -> Object:
    name = desired["metadata"]["name"]
    if policy == "CreateReplace" and server_side:
        if live and (patch := rewrites.ownership_patch(live)):
            await kube.patch(CRD, "", name, patch, kind="json")
        return await kube.apply(CRD, desired)
    if live:
        return await kube.replace(CRD, _replacing(desired, live))
    try:
        return await kube.create(CRD, desired)
    except errors.Conflict:  # Another release of the same chart was quicker.
        return await kube.get(CRD, "", name)


async def _wait_until_served(kube: KubeClient, definitions: list[Object]) -> None:
    """Helm learns of a kind from discovery, which lags a little behind `Established`."""
    try:
        async with asyncio.timeout(ESTABLISH_SECONDS):
            delay = _POLL_SECONDS
            while True:
                served = _served(await kube.request("GET", "/apis", accept=_AGGREGATED))
                definitions = [d for d in definitions if not _wanted(d) <= served]
                if not definitions:
                    return
                if delay > _POLL_SECONDS * 2:  # A large CRD is costly to read, and clashes rare.
                    await _check_names(kube, definitions[0]["metadata"]["name"])
                await asyncio.sleep(delay)
                delay = min(delay * 1.1, 1.0)
    except TimeoutError:
        names = ", ".join(definition["metadata"]["name"] for definition in definitions)
        raise ActionAborted(f"not established after {ESTABLISH_SECONDS}s: CRD {names}") from None


async def _check_names(kube: KubeClient, name: str) -> None:
    live = await kube.get(CRD, "", name)
    for condition in live.get("status", {}).get("conditions") or []:
        if (condition["type"], condition["status"]) == ("NamesAccepted", "False"):
            raise ActionAborted(f"CRD {name} was not accepted: {condition.get('message')}")


def _wanted(definition: Object) -> set[tuple[str, str, str]]:
    spec = definition["spec"]
    served = (version["name"] for version in spec["versions"] if version.get("served"))
    return {(spec["group"], version, spec["names"]["plural"]) for version in served}


def _served(discovery: Mapping[str, Any]) -> set[tuple[str, str, str]]:
    return {
        (group["metadata"].get("name", ""), version["version"], resource["resource"])
        for group in discovery.get("items") or []
        for version in group.get("versions") or []
        for resource in version.get("resources") or []
    }
