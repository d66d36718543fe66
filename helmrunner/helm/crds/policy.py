"""The CRD policy: Skip, Create or CreateReplace. No policy deletes a CRD."""

import asyncio
import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from helmrunner.api.actions import CRDPolicy
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import CRD, Object
from helmrunner.concurrency.backoff import Backoff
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
_MIGRATION_ADVICE = (
    "which status.storedVersions still lists, so no CRD was changed. Either use a chart that keeps "
    "the version, or migrate: with a CRD that has both versions and stores the new one, rewrite "
    "every object (kubectl get NAME -A -o json | kubectl replace -f -), then remove the old "
    "version from status.storedVersions (kubectl edit crd NAME --subresource=status)"
)


def for_install(release: HelmRelease) -> CRDPolicy:
    options = release.spec.install
    return options.crds or ("Skip" if options.skip_crds else "Create")


def for_upgrade(release: HelmRelease, default: CRDPolicy) -> CRDPolicy:
    return release.spec.upgrade.crds or default


async def check_replacing(
    kube: KubeClient, definitions: Sequence[Object], *, labels: dict[str, str], server_side: bool
) -> None:
    """Raises if any of the CRDs cannot be applied, so that either all are replaced or none."""
    changing, dropped = [], []
    for definition in definitions:
        name = definition["metadata"]["name"]
        with _aborting_on_rejection(name):
            live = await kube.find(CRD, "", name)
        if live and (versions := _dropped_versions(definition, live)):
            dropped.append(f"CRD {name} drops {', '.join(versions)}")
        if not live or await asyncio.to_thread(_changes, definition, live):
            changing.append((definition, live))
    if dropped:
        raise ActionAborted(f"{'; '.join(dropped)}, {_MIGRATION_ADVICE}")
    if len(definitions) > 1:  # A single write is its own check.
        for definition, live in changing:
            with _aborting_on_rejection(definition["metadata"]["name"]):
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
        with _aborting_on_rejection(name):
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
    versions = _without_zeros(definition["spec"].get("versions"))
    return bool(versions != _without_zeros(live["spec"]["versions"]))


def _changes(definition: Object, live: Object) -> bool:
    others = {name: value for name, value in definition["spec"].items() if name != "versions"}
    return differs(definition, live) or not _is_within(others, live["spec"])


def _is_within(wanted: Any, live: Any) -> bool:
    """Whether the values are equal, apart from the defaults that the server adds."""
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
def _aborting_on_rejection(name: str) -> Iterator[None]:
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


def _without_zeros(value: Any) -> Any:
    """Drops zero values, as the API server does."""
    if isinstance(value, dict):
        return {k: kept for k, v in value.items() if (kept := _without_zeros(v))}
    return [_without_zeros(item) for item in value] if isinstance(value, list) else value


def _for_writing(definition: Object, labels: dict[str, str]) -> Object:
    desired = manifest.with_metadata(definition, labels=labels)
    desired.pop("status", None)
    for server_field in ("creationTimestamp", "namespace", "resourceVersion", "uid"):
        desired["metadata"].pop(server_field, None)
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
    except errors.Conflict:  # Another release of the same chart created it first.
        return await kube.get(CRD, "", name)


async def _wait_until_served(kube: KubeClient, definitions: list[Object]) -> None:
    """Waits until discovery lists the kinds. Helm needs that, and it lags behind `Established`."""
    try:
        async with asyncio.timeout(ESTABLISH_SECONDS):
            for delay in Backoff(_POLL_SECONDS, 1.0).delays(factor=1.1):
                served = _served(await kube.request("GET", "/apis", accept=_AGGREGATED))
                definitions = [d for d in definitions if not _wanted(d) <= served]
                if not definitions:
                    return
                if delay > _POLL_SECONDS * 2:  # Name conflicts are rare, and CRDs can be large.
                    await _check_names(kube, definitions[0]["metadata"]["name"])
                await asyncio.sleep(delay)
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
