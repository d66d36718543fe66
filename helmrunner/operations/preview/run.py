"""Renders and diffs HelmReleases, for the command line and for the server."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key, Object
from helmrunner.api.sources import HelmRepository
from helmrunner.cloud.identities import Identities
from helmrunner.compare.unified import DiffAction, Folded, ObjectDiff
from helmrunner.concurrency.tasks import run_all
from helmrunner.errors import InputError
from helmrunner.files.read import InputFiles
from helmrunner.helm.clusters import AccessPolicy, Clusters
from helmrunner.helm.dry_run.render import RenderedManifests
from helmrunner.helm.runner import HelmRunner
from helmrunner.kube.client import KubeClient
from helmrunner.operations.read import secret_values
from helmrunner.preview.diff import ReleaseDiff, across_releases, as_applied
from helmrunner.preview.findings import Finding
from helmrunner.preview.live_diff import Differ
from helmrunner.preview.render import ChartChoice, PreviewError, Renderer
from helmrunner.projects.reader import ProjectReader
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.projects import Violation
from helmrunner.release.record import Record
from helmrunner.sources.artifacts import Artifacts
from helmrunner.sources.lookup import ClusterLookup

_RELEASES_AT_ONCE = 4


@dataclass(frozen=True)
class Rendering:
    """One release's manifests, masked."""

    key: Key
    objects: tuple[Object, ...] = ()
    warnings: tuple[str, ...] = ()
    errors: tuple[str, ...] = ()
    missing_right: str = field(default="", compare=False)
    """The right that the reader lacks, if that is the error."""

    @classmethod
    def parse(cls, data: Object) -> "Rendering":
        """Reads one entry of the server's answer."""
        key, objects = Key(data["namespace"], data["name"]), tuple(data.get("objects", ()))
        return cls(key, objects, tuple(data.get("warnings", ())), tuple(data.get("errors", ())))

    @classmethod
    def of(cls, key: Key, found: RenderedManifests, *, hooks: bool, crds: bool) -> "Rendering":
        templated = set(map(ObjectId.of, found.objects))
        applied = found.crds if crds and found.crd_policy != "Skip" else ()
        first = (crd for crd in applied if ObjectId.of(crd) not in templated)
        return cls(key, (*first, *found.objects, *(found.hooks if hooks else ())))


@contextlib.asynccontextmanager
async def renderer(
    runner: HelmRunner,
    cache: Path,
    kube: KubeClient | None,
    given: InputFiles | None = None,
    *,
    kube_version: str = "",
) -> AsyncIterator[Renderer]:
    """A renderer that takes sources and values from the files first, then from the cluster."""
    cluster = ClusterLookup(kube) if kube else None
    lookup = given.lookup(cluster) if given else cluster
    assert lookup is not None
    cloud = Identities.of_user(kube)

    async def repositories(namespace: str) -> list[HelmRepository]:
        keys = await repository_keys(kube, given, namespace)
        return [found for key in keys if (found := await lookup.source(HelmRepository, key))]

    async with (
        Artifacts(
            lookup,
            cache,
            list_repositories=repositories,
            external_retries=1,
            cloud=cloud,
            user_logins=True,
        ) as artifacts,
        Clusters(kube, AccessPolicy(), cloud) if kube else contextlib.nullcontext() as clusters,
    ):
        secrets = given.secrets if given else frozenset()
        yield Renderer(runner, artifacts, lookup, clusters, kube_version, secrets)


async def repository_keys(
    kube: KubeClient | None, given: InputFiles | None, namespace: str
) -> list[Key]:
    objects = [o for o in (given.objects if given else []) if o["kind"] == "HelmRepository"]
    objects += await kube.list(HelmRepository.resource, namespace) if kube else []
    return list(dict.fromkeys(key for key in map(Key.of, objects) if key.namespace == namespace))


def select_releases(given: InputFiles, name: str | None, namespace: str) -> list[HelmRelease]:
    """All HelmReleases of the files, or the named one. The namespace breaks a tie."""
    found = [each for each in given.releases if name in (None, each.metadata.name)]
    return [each for each in found if name and each.key.namespace == namespace] or found


def check_choice(revision: str, has_chart: bool, releases: Sequence[HelmRelease]) -> None:
    if revision and has_chart:
        raise InputError("--chart and --revision exclude each other")
    if has_chart and len(releases) > 1:
        names = ", ".join(each.metadata.name for each in releases)
        raise InputError(f"--chart is for one HelmRelease; name one of {names}")


async def find_live(release: HelmRelease, kube: KubeClient | None) -> HelmRelease | None:
    found = await kube.find(release.resource, *release.key) if kube else None
    return release.parse(found) if found else None


def differ(renderer: Renderer, kube: KubeClient, projects: ProjectReader | None = None) -> Differ:
    async def stored_secrets(release: HelmRelease, records: Sequence[Record]) -> frozenset[str]:
        return (await secret_values.of(kube, release, records)).strings

    return Differ(renderer, stored_secrets, projects)


def parse_diff(data: Object) -> ReleaseDiff:
    """The reverse of `ReleaseDiff.dump`."""

    def one(obj: Object) -> ObjectDiff:
        id_ = ObjectId.of({**obj, "metadata": obj})
        lines = tuple(obj["diff"].split("\n")[:-1])
        action, hook = DiffAction(obj["action"]), obj.get("hook", False)
        folded = Folded.parse(obj["folded"]) if obj.get("folded") else None
        return ObjectDiff(id_, action, lines, obj["note"], hook, folded)

    objects = tuple(map(one, data["objects"]))
    ids = [each.id for each in objects]
    return ReleaseDiff(
        Key(data["namespace"], data["name"]),
        objects=objects,
        generated=tuple(data["generated"]),
        warnings=tuple(data["warnings"]),
        errors=tuple(data["errors"]),
        reinstalled=data["reinstalled"],
        violations=tuple(map(Violation.parse, data["violations"])),
        change=data.get("change", ""),
        findings=tuple(Finding.parse(each, ids) for each in data.get("findings", ())),
        superseded=tuple(data.get("supersededWarnings", ())),
    )


async def diff_each(
    releases: Sequence[HelmRelease],
    given: InputFiles | None,
    compare: Callable[[HelmRelease], Awaitable[ReleaseDiff]],
    *,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> list[ReleaseDiff]:
    async def one(release: HelmRelease) -> ReleaseDiff:
        if given and (problems := given.problems_of(release, credentials=False)):
            return ReleaseDiff(release.key, errors=tuple(problems))
        return await compare(release)

    found = await run_all(one, releases, _RELEASES_AT_ONCE, on_progress=on_progress)
    return across_releases(found, releases)


async def render_each(
    releases: Sequence[HelmRelease],
    given: InputFiles | None,
    render: Callable[[HelmRelease], Awaitable[Rendering]],
) -> list[Rendering]:
    return [
        Rendering(release.key, errors=("; ".join(problems),))
        if given and (problems := given.problems_of(release))
        else await render(release)
        for release in releases
    ]


async def rendering(
    renderer: Renderer,
    release: HelmRelease,
    live: HelmRelease | None,
    choice: ChartChoice,
    *,
    hooks: bool,
    crds: bool,
) -> Rendering:
    try:
        found = await renderer.render(as_applied(release, live), choice)
    except PreviewError as error:
        return Rendering(release.key, errors=(str(error),), missing_right=error.missing_right)
    return Rendering.of(release.key, found, hooks=hooks, crds=crds)
