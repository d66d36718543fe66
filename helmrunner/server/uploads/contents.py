"""What an unpacked upload holds, and which releases it is about."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import HELM_RELEASE, Key, ObjectRef
from helmrunner.errors import InputError
from helmrunner.files.read import InputFiles, read_below
from helmrunner.files.selection import FileSelection
from helmrunner.kube.client import KubeClient
from helmrunner.kube.errors import Forbidden
from helmrunner.operations.preview import run
from helmrunner.operations.upload.archive import CHART, FILES, LOOSE, UploadOptions, UploadTooLarge
from helmrunner.preview import local_source
from helmrunner.preview.merge_files import LocalFiles, normalize
from helmrunner.release import annotations
from helmrunner.repository.cluster import listed
from helmrunner.server.uploads import encrypted
from helmrunner.sources.files import temp_dirs

MAX_RELEASES = 500


@dataclass(frozen=True)
class Upload:
    options: UploadOptions
    given: InputFiles
    overlay: LocalFiles
    chart_root: Path
    releases: list[HelmRelease]
    named: bool
    """Whether the caller named a release of the cluster, so that the files are its source's."""
    notes: tuple[str, ...] = ()
    encrypted: Mapping[ObjectRef, str] = field(default_factory=dict)
    """A warning for each Secret that could not be taken from the files."""

    def warnings_of(self, release: HelmRelease) -> tuple[str, ...]:
        needed = self.given.needed_by(release) if self.encrypted else []
        own = [self.encrypted[ref] for ref in needed if ref in self.encrypted]
        return (*own, _not_followed(self.given)) if self.given.kustomizations else tuple(own)


async def read(
    folder: Path, options: UploadOptions, wanted: Key, *, kube: KubeClient, kustomize: Path
) -> Upload:
    """Reads an upload with the caller's `kube`. `wanted` may lack a name. Raises InputError."""
    whole, spared = (tuple(map(normalize, each)) for each in (options.whole, options.spared))
    overlay = LocalFiles(folder / FILES, FileSelection(options.include), whole, spared)
    places = await temp_dirs.run_in_thread(_places, folder, options, overlay)
    found = await kube.find(HELM_RELEASE, *wanted) if wanted.name else None
    live = HelmRelease.parse(found) if found else None
    notes = []
    try:
        given = await read_below(
            places, namespace=wanted.namespace, variables=options.variables, kustomize=kustomize
        )
    except InputError as error:
        if live is None or annotations.folder(live) is None:
            raise
        # Part of a folder of manifests may be invalid until it is merged with the rest.
        notes.append(f"The files count only as the source of '{live.key}': {error}")
        given = InputFiles([], [], {}, [])
    releases = run.select_releases(given, wanted.name or None, wanted.namespace)
    if given.kustomizations and not (releases or wanted.name):
        raise InputError(_not_followed(given))
    named = not releases and live is not None
    if live and named:
        releases = [live]
    elif not (releases or wanted.name or options.chart):
        releases = await _affected(overlay, wanted.namespace, kube)
        if not releases:
            raise InputError(
                f"the files hold no HelmRelease, and none in namespace '{wanted.namespace}' takes "
                "its chart or folder from their path. Name a release, and give --chart"
            )
    elif not (wanted.name or options.chart):
        # A change to one HelmRelease must not hide a change to another's chart.
        with contextlib.suppress(Forbidden):
            keys = {each.key for each in releases}
            affected = await _affected(overlay, wanted.namespace, kube)
            for other in (each for each in affected if each.key not in keys):
                if annotations.folder(other) is None:
                    releases.append(other)
                else:  # It may just be the parent of the uploaded HelmReleases.
                    notes.append(f"Files lie in the folder of '{other.key}'; name it to preview it")
    if not releases:
        raise InputError(f"the files hold no HelmRelease {wanted.name}".rstrip())
    if len(releases) > MAX_RELEASES:
        raise UploadTooLarge(f"the upload holds more than {MAX_RELEASES} HelmReleases")
    run.check_choice(options.revision, options.chart is not None, releases)
    given, hidden = await encrypted.replaced(
        replace(given, secrets=frozenset(options.secrets)), kube
    )
    return Upload(options, given, overlay, folder / CHART, releases, named, tuple(notes), hidden)


def _not_followed(given: InputFiles) -> str:
    problem = f"the server does not follow Kustomizations ({listed(given.kustomizations)})"
    return f"{problem}; to follow them, leave out --server, or use --base"


def _places(folder: Path, options: UploadOptions, overlay: LocalFiles) -> list[tuple[Path, str]]:
    loose = sorted(path for path in folder.glob(f"{LOOSE}/*/*") if path.is_file())
    inputs = dict.fromkeys(options.inputs if overlay.names else ())
    return [*((overlay.root, name) for name in inputs), *((p.parent, p.name) for p in loose)]


async def _affected(overlay: LocalFiles, namespace: str, kube: KubeClient) -> list[HelmRelease]:
    """The cluster's releases whose chart or folder the files lie in."""
    if not overlay.names:
        return []
    releases = map(HelmRelease.parse, await kube.list(HELM_RELEASE, namespace))
    return [r for r in releases if (path := local_source.path_of(r)) and overlay.reaches(path)]
