"""Installs a user's files in a temporary sandbox."""

import contextlib
from collections.abc import AsyncGenerator, Iterator
from pathlib import Path

from helmrunner.api.resources import CRD, HELM_RELEASE, HELM_REPOSITORY, NAMESPACE, Key, Object
from helmrunner.errors import InputError
from helmrunner.files.kinds import RESOURCES
from helmrunner.files.read import InputFiles, identity
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient
from helmrunner.kube.config import ClusterConfig
from helmrunner.operations.follow import ReleaseOutcome, Step, Update
from helmrunner.operations.write import apply
from helmrunner.release import annotations, dependencies, requests
from helmrunner.sandbox import programs, remote_ban
from helmrunner.sandbox.charts import SKIPPING
from helmrunner.sandbox.cluster import Sandbox

_LOCAL_CHARTS = (HELM_REPOSITORY.kind, Key("default", "local"))
_IGNORED_FIELDS = {
    "kubeConfig": "it is installed in the sandbox, not in its own cluster",
    "serviceAccountName": "the rights of its ServiceAccount are not checked",
    "suspend": "it is installed although it is suspended",
}


async def check(
    given: InputFiles, *, charts: Path | None = None, timeout: float | None
) -> AsyncGenerator[Update]:
    """Yields progress, and one outcome per release. `timeout` starts when the sandbox is ready."""
    if not given.releases:
        raise InputError("the files hold no HelmRelease")
    failed = _known_failures(given)
    for key, cause in failed.items():
        yield ReleaseOutcome(key, "failed", cause)
    keys = [release.key for release in given.releases if release.key not in failed]
    if not keys:
        return
    excluded = {*given.problems, *((HELM_RELEASE.kind, key) for key in failed)}
    excluded |= {_LOCAL_CHARTS} if charts else set()
    objects = apply.in_order(obj for obj in given.objects if identity(obj) not in excluded)
    for obj in objects:
        for warning in _adapt(obj):
            yield Step(Key.of(obj), "Adapted", warning, warning=True)
    async with (
        Sandbox.temporary(charts=charts) as sandbox,
        KubeClient(ClusterConfig.load(sandbox.kubeconfig)) as kube,
    ):
        for line in sandbox.log(programs.CHARTS) if charts else []:
            if line.startswith(SKIPPING):
                yield Step(_LOCAL_CHARTS[1], "ChartSkipped", line, warning=True)
        await remote_ban.impose(kube)
        await _create_namespaces(kube, objects)
        await _create_crds(kube, given)
        for obj in objects:
            try:
                await kube.apply(RESOURCES[obj["kind"]], obj, manager=requests.MANAGER)
            except errors.ApiError as error:
                raise InputError(apply.describe_rejection(obj, error, given.secrets)) from None
        updates = apply.with_children(kube, keys, timeout=timeout)
        async with contextlib.aclosing(updates):
            async for update in updates:
                yield update


def _known_failures(given: InputFiles) -> dict[Key, str]:
    """The releases that are known to fail without trying them, with the cause.

    A missing dependency is not among the causes, as another release may still create it.
    """
    releases = {release.key: release for release in given.releases}
    failed = {}
    for key, release in releases.items():
        local = release.replace(spec=release.spec.replace(kube_config=None))
        if problems := given.problems_of(local):
            failed[key] = "\n".join(["cannot be installed from these files:", *problems])
        elif cycle := dependencies.cycle_from(key, releases.get):
            failed[key] = f"dependency cycle {' -> '.join(map(str, cycle))}"
    queue = list(failed)
    for cause in queue:
        for key, release in releases.items():
            if key not in failed and cause in dependencies.keys_of(release):
                failed[key] = f"dependency '{cause}' has failed"
                queue.append(key)
    return failed


def _adapt(obj: Object) -> Iterator[str]:
    """Removes what would block an install or send it to another cluster. Yields warnings."""
    spec = obj.get("spec") or {}
    if obj["kind"] != HELM_RELEASE.kind:
        spec.pop("suspend", None)
        return
    given = obj["metadata"].get("annotations") or {}
    for name in (annotations.SYNC, annotations.WINDOW, requests.HOLD, requests.REQUEST):
        given.pop(name, None)
    yield from (warning for name, warning in _IGNORED_FIELDS.items() if spec.pop(name, None))


async def _create_namespaces(kube: KubeClient, objects: list[Object]) -> None:
    names = {Key.of(obj).namespace for obj in objects}
    for obj in objects:
        if obj["kind"] == HELM_RELEASE.kind:
            names |= {obj["spec"].get(name, "") for name in ("targetNamespace", "storageNamespace")}
    for name in sorted(names - {""}):
        try:
            with contextlib.suppress(errors.Conflict):
                await kube.create(NAMESPACE, {"metadata": {"name": name}})
        except errors.ApiError as error:
            raise InputError(f"namespace '{name}': {error}") from None


async def _create_crds(kube: KubeClient, given: InputFiles) -> None:
    """Creates the CRDs among the files, which the releases' charts often need."""
    for obj in given.passed_over:
        if (obj["apiVersion"], obj["kind"]) != (CRD.api_version, CRD.kind):
            continue
        # No webhook runs here, and none elsewhere may be called.
        spec = {**(obj.get("spec") or {}), "conversion": None}
        metadata = {name: obj["metadata"].get(name) for name in ("name", "annotations")}
        definition = {"apiVersion": CRD.api_version, "kind": CRD.kind, "metadata": metadata}
        try:
            with contextlib.suppress(errors.Conflict):  # Flux's own, which the sandbox has.
                await kube.create(CRD, definition | {"spec": spec})
        except errors.ApiError as error:
            raise InputError(apply.describe_rejection(obj, error, given.secrets)) from None
