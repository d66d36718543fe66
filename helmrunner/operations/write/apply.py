"""Applies a user's files to the cluster, and follows their releases."""

import asyncio
import base64
import contextlib
import copy
import time
from collections.abc import AsyncGenerator, Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Literal

from helmrunner.api import meta
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import HELM_CHART, HELM_RELEASE, NAMESPACE, SECRET, Key, Object
from helmrunner.api.sources import SOURCE_KINDS
from helmrunner.errors import InputError
from helmrunner.files.kinds import RESOURCES
from helmrunner.files.read import InputFiles, identity
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient
from helmrunner.masking.masker import Masker
from helmrunner.operations import follow
from helmrunner.operations.write import audit
from helmrunner.release import conditions, inventory, requests
from helmrunner.release.chart import from_folder, outdated
from helmrunner.release.rollout.choice import PASSED
from helmrunner.release.rollout.runs import RUNS
from helmrunner.release.values import Values

ApplyAction = Literal["created", "configured", "unchanged"]

_POLL_SECONDS = 0.2
# These are never applied, so that a file saved from a cluster cannot repeat an old rollback.
ONE_TIME_ANNOTATIONS = (
    *(requests.REQUEST, requests.HOLD, meta.REQUESTED_AT, meta.FORCE_AT, meta.RESET_AT),
    *(RUNS, PASSED, outdated.ANNOTATION),
    "kubectl.kubernetes.io/last-applied-configuration",
)


@dataclass(frozen=True)
class ObjectChange:
    kind: str
    key: Key
    action: ApplyAction
    obj: Object = field(repr=False)
    warning: str = ""


async def plan(kube: KubeClient, given: InputFiles) -> list[ObjectChange]:
    """Finds by a dry run what applying would do. Raises one InputError with all problems."""
    if problems := [problem for each in given.problems.values() for problem in each]:
        raise InputError("\n  ".join(["nothing was applied:", *problems]))
    if not given.objects:
        raise InputError("the files hold no HelmRelease, source, ConfigMap, Secret or Namespace")
    changes: list[ObjectChange] = []
    for obj in in_order(given.objects):
        new = [c.key.name for c in changes if (c.kind, c.action) == (NAMESPACE.kind, "created")]
        try:
            changes.append(ObjectChange(*identity(obj), await _dry_run(kube, obj, new), obj))
        except errors.ApiError as error:
            problems.append(describe_rejection(obj, error, given.secrets))
    if problems:
        raise InputError("\n  ".join(["nothing was applied:", *problems]))
    return changes


async def write(
    kube: KubeClient, changes: Sequence[ObjectChange], *, secrets: Collection[str] = ()
) -> AsyncGenerator[ObjectChange]:
    """Yields each change once it is made."""
    user = await audit.who(kube)
    for change in changes:
        resource = RESOURCES[change.kind]
        try:
            written = await kube.apply(resource, change.obj, manager=requests.MANAGER)
        except errors.ApiError as error:
            cause = describe_rejection(change.obj, error, secrets)
            raise InputError(f"{cause}\nThe objects after it were not applied.") from None
        warning = None
        if resource == HELM_RELEASE:
            release, message = HelmRelease.parse(written), f"Applied ({change.action})"
            warning = await audit.record(kube, release, "Applied", message, by=user)
        yield replace(change, warning=warning or "")


async def outcomes(
    kube: KubeClient, changes: Sequence[ObjectChange], *, timeout: float | None
) -> AsyncGenerator[follow.Update]:
    """Follows the releases among changes that were written."""
    time_left = _countdown(timeout)
    keys = [change.key for change in changes if change.kind == HELM_RELEASE.kind]
    # Request a reconcile of each existing release once its changed sources are fetched, so that
    # an earlier Ready is not mistaken for the outcome.
    existing = [c for c in changes if c.kind == HELM_RELEASE.kind and c.action != "created"]
    for kind, key, token in await _stale_sources(kube, changes, existing):
        yield follow.Step(key, "Fetching", f"waiting for the {kind}")
        while time_left() != 0 and not await _is_reconciled(kube, kind, key, token):
            await asyncio.sleep(_POLL_SECONDS)
    for change in existing:
        await _request_reconcile(kube, change.kind, change.key)
    updates = with_children(kube, keys, timeout=time_left())
    async with contextlib.aclosing(updates):
        async for update in updates:
            yield update


async def with_children(
    kube: KubeClient, keys: Sequence[Key], *, timeout: float | None
) -> AsyncGenerator[follow.Update]:
    """Follows the releases, and then their child HelmReleases."""
    time_left, seen = _countdown(timeout), set(keys)
    while keys:
        children: list[Key] = []
        updates = follow.follow(kube, keys, timeout=time_left())
        async with contextlib.aclosing(updates):
            async for update in updates:
                yield update
                if isinstance(update, follow.ReleaseOutcome) and update.kind == "ready":
                    children += _children(await kube.find(HELM_RELEASE, *update.key))
        keys = [key for key in children if key not in seen]
        seen.update(keys)


async def masked(
    updates: AsyncGenerator[follow.Update], secrets: Collection[str]
) -> AsyncGenerator[follow.Update]:
    """Masks messages, since the controller cannot know which inline values came from a Secret."""
    masker = Masker.given(secrets)
    async with contextlib.aclosing(updates):
        async for update in updates:
            key = Key(*masker.fields(update.key))
            yield replace(update, key=key, message=masker.message(update.message))


def in_order(objects: Iterable[Object]) -> list[Object]:
    """Copies that are ready to apply, each sorted after the kinds that it can refer to."""
    kinds = list(RESOURCES)
    return sorted(map(_prepared, objects), key=lambda obj: kinds.index(obj["kind"]))


def describe_rejection(obj: Object, error: errors.ApiError, secrets: Collection[str]) -> str:
    kind, key = identity(obj)
    stated = Values({name: obj[name] for name in ("spec", "data") if name in obj})
    masker = Masker.of(None, stated, objects=[obj], secrets=secrets)
    cause = masker.message(str(error))
    # A NotFound has details for a missing namespace, and none for a missing CRD.
    if isinstance(error, errors.NotFound) and not error.status.get("details"):
        cause = f"the cluster does not serve {kind}; see `helmrunner crds`"
    return f"{kind} '{key}': {cause}"


def _prepared(original: Object) -> Object:
    obj = copy.deepcopy(original)
    for name in ONE_TIME_ANNOTATIONS:
        obj["metadata"].get("annotations", {}).pop(name, None)
    # Send stringData as data, or the server would keep a key that was removed from it.
    if obj["kind"] == SECRET.kind and (plain := obj.pop("stringData", None)):
        encoded = {key: base64.b64encode(text.encode()).decode() for key, text in plain.items()}
        obj["data"] = obj.get("data", {}) | encoded
    return obj


async def _dry_run(kube: KubeClient, obj: Object, new_namespaces: Collection[str]) -> ApplyAction:
    resource, key = RESOURCES[obj["kind"]], Key.of(obj)
    if key.namespace in new_namespaces:
        # A dry run needs a namespace that exists. Any will do to validate the object.
        substitute = {**obj, "metadata": {**obj["metadata"], "namespace": "kube-public"}}
        try:
            await kube.apply(resource, substitute, manager=requests.MANAGER, dry_run=True)
        except errors.ApiError as error:
            # Ignore other errors, which may be about the substitute namespace.
            if error.reason in ("Invalid", "NotFound"):
                raise
        return "created"
    live = await kube.find(resource, *key)
    desired = await kube.apply(resource, obj, manager=requests.MANAGER, dry_run=True)
    if live is None:
        return "created"
    return "unchanged" if _content(live) == _content(desired) else "configured"


def _content(obj: Object) -> Object:
    metadata = {name: obj["metadata"].get(name) for name in ("labels", "annotations")}
    return {**obj, "metadata": metadata, "status": None}


async def _stale_sources(
    kube: KubeClient, changes: Sequence[ObjectChange], releases: Sequence[ObjectChange]
) -> list[tuple[str, Key, str]]:
    """The changed sources, then their HelmCharts, each with its `requestedAt` token."""
    sources = [change for change in changes if change.kind in SOURCE_KINDS]
    changed = [(each.kind, each.key) for each in sources if each.action != "unchanged"]
    stale = [(kind, key, "") for kind, key in changed] if releases else []
    for release in (HelmRelease.parse(change.obj) for change in releases):
        if chart := release.spec.chart:
            source, key = chart.spec.source_ref, release.helm_chart_key
            if (source.kind, Key(key.namespace, source.name)) in changed:
                token = await _request_reconcile(kube, HELM_CHART.kind, key)
                stale.append((HELM_CHART.kind, key, token))
    return stale


async def _request_reconcile(kube: KubeClient, kind: str, key: Key) -> str:
    token = datetime.now(UTC).isoformat()
    patch = {"metadata": {"annotations": {meta.REQUESTED_AT: token}}}
    try:
        await kube.patch(RESOURCES[kind], *key, patch, manager=requests.MANAGER)
    except (errors.NotFound, errors.Forbidden):
        if kind == HELM_RELEASE.kind:
            raise
        return ""
    return token


async def _is_reconciled(kube: KubeClient, kind: str, key: Key, token: str) -> bool:
    try:
        found = await kube.find(RESOURCES[kind], *key)
    except errors.Forbidden:
        return True
    # An OCI HelmRepository is never fetched, and we do not reconcile ExternalArtifacts.
    spec = found.get("spec", {}) if found else {}
    if not found or spec.get("suspend") or spec.get("type") == "oci" or kind == "ExternalArtifact":
        return True
    status = found.get("status", {})
    return token in ("", status.get("lastHandledReconcileAt")) and any(
        condition["type"] == conditions.READY
        and condition["status"] != "Unknown"
        and condition.get("observedGeneration") == found["metadata"]["generation"]
        for condition in status.get("conditions", [])
    )


def _children(found: Object | None) -> Iterator[Key]:
    release = HelmRelease.parse(found) if found else None
    if release and not release.spec.kube_config:
        for id_ in filter(from_folder.is_child, inventory.objects_in(release.status.inventory)):
            yield Key(id_.namespace, id_.name)


def _countdown(timeout: float | None) -> Callable[[], float | None]:
    start = time.monotonic()
    return lambda: None if timeout is None else max(0, round(timeout - (time.monotonic() - start)))
