"""Packages the local files of a `sync --chart`, and diffs that very archive."""

import asyncio
import contextlib
from dataclasses import dataclass, field, replace
from pathlib import Path

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.helm import chart as charts
from helmrunner.helm.chart import Chart, ChartError
from helmrunner.preview import next_change
from helmrunner.preview.diff import ReleaseDiff, unrendered
from helmrunner.preview.live_diff import Differ
from helmrunner.preview.render import ChartChoice, PreviewError
from helmrunner.projects.reader import ProjectReader, ProjectsUnreadable
from helmrunner.release.chart import local, references
from helmrunner.release.projects import sources
from helmrunner.sources.files import temp_dirs

_FILES_NAMED = 3
_VALUES_FILES = "spec.chart.spec.valuesFiles is not applied to a local chart"


@dataclass(frozen=True)
class PackagedChart:
    diff: ReleaseDiff
    """It has a `change` only if the archive may be released."""
    archive: bytes = field(default=b"", repr=False)


async def package(
    differ: Differ, projects: ProjectReader, release: HelmRelease, choice: ChartChoice
) -> PackagedChart:
    """An error about the files or the release goes into the diff."""
    with contextlib.suppress(ProjectsUnreadable):  # The diff says so, and the controller checks.
        if denied := sources.of_local_files(await projects.of(release.key.namespace)):
            return PackagedChart(ReleaseDiff(release.key, violations=tuple(denied)))
    try:
        async with differ.renderer.plan(release, choice) as plan, temp_dirs.folder() as work:
            if why := references.why_not_local(release, plan.preview.chart.name):
                raise ChartError(why)
            copy = work / "chart.tgz"
            archive = await asyncio.to_thread(_repack, plan.preview.chart, copy)
            chart = replace(plan.preview.chart, path=copy)
            plan = replace(plan, preview=replace(plan.preview, chart=chart))
            upcoming = await next_change.of_local(plan, release, local.digest_of(archive))
            diff = await differ.of_plan(plan, release, choice, upcoming)
    except PreviewError as error:
        return PackagedChart(unrendered(release.key, str(error)))
    if release.spec.chart and release.spec.chart.spec.values_files:
        diff = replace(diff, warnings=(*diff.warnings, _VALUES_FILES))
    if diff.errors or diff.violations:
        return PackagedChart(replace(diff, change=""))
    return PackagedChart(diff, archive)


def _repack(chart: Chart, destination: Path) -> bytes:
    """Packs without times or owners, so that the same files always get the same digest."""
    files = charts.unpack(chart.path.read_bytes())
    archive = charts.pack(chart.name, files, level=6)
    if len(archive) > local.MAX_BYTES:
        largest = ", ".join(sorted(files, key=lambda name: -len(files[name]))[:_FILES_NAMED])
        raise ChartError(
            f"the chart takes {len(archive) / 2**20:.1f} MiB packed, and `sync --chart` sends at "
            f"most {local.MAX_BYTES >> 20} MiB. Its largest files: {largest}. Leave out what the "
            "release does not need with .helmignore"
        )
    destination.write_bytes(archive)
    return archive
