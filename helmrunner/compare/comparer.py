"""Compares a release's objects with the cluster by dry run. Nothing is written."""

import asyncio
import functools
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace

import orjson

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key, Object, Resource
from helmrunner.compare import desired, dry_run
from helmrunner.compare.comparison import Comparison, ComparisonState, FieldChange
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.objects import Located
from helmrunner.kube import errors
from helmrunner.masking import api_errors
from helmrunner.masking.masker import Masker
from helmrunner.release.drift import ignore
from helmrunner.release.objects import fields, manifest
from helmrunner.release.objects.fields import Path
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.requests import HOLD, REQUEST
from helmrunner.release.values import Values

REQUESTS_AT_ONCE = 8

ComparisonCache = dict[ObjectId, tuple[bytes, Comparison]]
"""One release's earlier comparisons, without bodies, each with a digest of its inputs."""

_OUR_ANNOTATIONS = [("metadata", "annotations", name) for name in (REQUEST, HOLD)]


@dataclass(eq=False, repr=False)
class Comparer:
    """Compares objects. An API error goes into the result; a bad ignore rule raises InvalidRule.

    `server_side` is the release's apply method, and `masker` or else `values` masks messages.
    An object whose unversioned id is in `upgrades` is compared with what an upgrade makes of it.
    Labels and annotations that applying would remove count only with `prune_metadata`.
    Comparers that are given the same `requests` share one limit on concurrent requests.
    """

    cluster: Cluster
    release: HelmRelease
    _: KW_ONLY
    server_side: bool = True
    values: Values | None = None
    prune_metadata: bool = False
    requests: asyncio.Semaphore | None = None
    masker: Masker | None = None
    upgrades: Mapping[ObjectId, dry_run.UpgradeBase] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.kube = self.cluster.kube
        self._rules = ignore.IgnoreRules(self.release.spec.drift_detection.ignore)
        self._masker = self.masker or Masker.of(self.release, self.values)
        self._requests = self.requests or asyncio.Semaphore(REQUESTS_AT_ONCE)

    async def compare_all(
        self, objects: Sequence[Located], *, cache: ComparisonCache | None = None
    ) -> list[Comparison]:
        """Compares the objects in order. A result from `cache` lacks `live` and `predicted`."""
        if cache:
            for id_ in cache.keys() - {located.id for located in objects}:
                del cache[id_]
        return await asyncio.gather(*(self.compare(each, cache=cache) for each in objects))

    async def compare(
        self, located: Located, *, cache: ComparisonCache | None = None
    ) -> Comparison:
        async with self._requests:
            try:
                return await self._compare(located, cache)
            except errors.KubeError as error:
                return await self._failed(Comparison(located.id, ComparisonState.UNKNOWN), error)

    def new_object(self, located: Located) -> Object:
        return desired.of(located, self.release, blanks=True)

    def describe(self, error: errors.KubeError, id_: ObjectId) -> str:
        """The error's masked message. It blocks, so a coroutine calls `explain`."""
        return api_errors.describe(error, id_, self._masker)

    async def explain(self, error: errors.KubeError, found: Comparison) -> str:
        id_, live = found.id, found.live
        return await asyncio.to_thread(api_errors.describe, error, id_, self._masker, live=live)

    async def _compare(self, located: Located, cache: ComparisonCache | None) -> Comparison:
        id_, resource = located.id, located.resource
        # Helm's client-side patch sends nulls and empty strings like any other value.
        patches = not self.server_side and id_.unversioned in self.upgrades
        wanted = desired.of(located, self.release, blanks=patches)
        ignored = self._rules.paths(id_, wanted)
        if ignore.opts_out(wanted):
            return _excluded(id_, "the manifest opts out")
        if () in ignored:
            return _excluded(id_, "an ignore rule covers all of it")
        if not id_.name:
            return _excluded(id_, "its name is generated")
        if resource is None:
            raise errors.UnknownKind(id_.api_version, id_.kind)
        if cache is None:
            return await self._compare_live(located, resource, wanted, ignored)

        inputs = [wanted, ignored, self.kube.config.server, self.kube.user, self.server_side]
        digest = hashlib.sha256(orjson.dumps([*inputs, self.prune_metadata])).digest()
        known_digest, known = cache.get(id_, (b"", None))
        if known and known_digest == digest:
            now = await self.kube.find(resource, id_.namespace, id_.name, metadata_only=True)
            if now and now["metadata"].get("resourceVersion") == known.resource_version:
                return known
        found = await self._compare_live(located, resource, wanted, ignored)
        if found.resource_version and found.state is not ComparisonState.UNKNOWN:
            cache[id_] = digest, replace(found, live=None, predicted=None)
        return found

    async def _compare_live(
        self, located: Located, resource: Resource, wanted: Object, ignored: list[Path]
    ) -> Comparison:
        id_, upgrade = located.id, self.upgrades.get(located.id.unversioned)
        predict = functools.partial(dry_run.predict, server_side=self.server_side, upgrade=upgrade)
        for _ in range(3):
            live = await self.kube.find(resource, id_.namespace, id_.name)
            if live is None:
                return await self._absent(located, resource)
            found = self._present(id_, live)
            if found.state is ComparisonState.EXCLUDED:
                return found
            try:
                predicted = await predict(self.kube, resource, wanted, live, ignored=ignored)
            except errors.KubeError as error:
                return await self._failed(found, error)
            predicted = fields.keeping(predicted, live, [*ignored, *_OUR_ANNOTATIONS])
            changes = tuple(self._changes(located, live, predicted))
            # A write between the two requests would show as a difference of its own.
            if not changes or _version(predicted) == _version(live):
                state = ComparisonState.CHANGED if changes else ComparisonState.UNCHANGED
                return replace(found, state=state, changes=changes, predicted=predicted)
        return replace(found, cause="it kept changing while it was compared", transient=True)

    def _present(self, id_: ObjectId, live: Object) -> Comparison:
        entries = live["metadata"].get("managedFields") or []
        managers = frozenset(e.get("manager", "") for e in entries if not e.get("subresource"))
        found = Comparison(id_, ComparisonState.UNKNOWN, managers=managers)
        found = replace(found, live=live, resource_version=_version(live))
        owner = manifest.helm_release_of(live)
        if owner and owner != Key(self.release.target_namespace, self.release.release_name):
            cause = f"it belongs to the Helm release {owner}"
            return replace(found, state=ComparisonState.EXCLUDED, cause=cause, owner=owner)
        if ignore.opts_out(live):
            return replace(found, state=ComparisonState.EXCLUDED, cause="the live object opts out")
        return found

    async def _absent(self, located: Located, resource: Resource) -> Comparison:
        id_, wanted = located.id, self.new_object(located)
        if desired.expires(id_, wanted):
            return _excluded(id_, "a Job with a TTL is not run again")
        found = Comparison(id_, ComparisonState.MISSING, predicted=wanted)
        try:
            return replace(found, predicted=await self.kube.apply(resource, wanted, dry_run=True))
        except errors.KubeError as error:
            return await self._failed(found, error)

    async def _failed(self, found: Comparison, error: errors.KubeError) -> Comparison:
        cause = await self.explain(error, found)
        return replace(found, cause=cause, transient=error.transient, error=error)

    def _changes(self, located: Located, live: Object, predicted: Object) -> Iterator[FieldChange]:
        for path in fields.differences(_compared(live), _compared(predicted)):
            if fields.get(predicted, path) is fields.ABSENT:
                if path[0] == "metadata" and not self.prune_metadata:
                    continue
                if desired.is_stored_blank(path[-1], fields.get(live, path), located.body):
                    continue
            yield FieldChange.of(live, path)


def _excluded(id_: ObjectId, cause: str) -> Comparison:
    return Comparison(id_, ComparisonState.EXCLUDED, cause=cause)


def _compared(obj: Object) -> Object:
    metadata = {k: v for k, v in obj["metadata"].items() if k in ("labels", "annotations")}
    return {**obj, "metadata": metadata, "status": None}


def _version(obj: Object) -> str:
    return str(obj["metadata"].get("resourceVersion", ""))
