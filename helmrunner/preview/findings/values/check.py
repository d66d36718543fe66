"""One check of a release's values: its probes, its limits and the wording of its findings."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from helmrunner.helm.chart import ChartError
from helmrunner.helm.dry_run import probe
from helmrunner.helm.dry_run.render import DryRun, RenderedManifests
from helmrunner.helm.errors import ActionAborted
from helmrunner.masking.masker import Masker
from helmrunner.preview.findings import Finding, Severity
from helmrunner.preview.findings.values.chart_values import ChartValues
from helmrunner.preview.findings.values.prober import MAX_RENDERS, Prober, Unchecked
from helmrunner.preview.findings.values.subtrees import Subtree
from helmrunner.preview.render import RenderPlan
from helmrunner.release.values import Values, compose, paths
from helmrunner.release.values.paths import ValuePath
from helmrunner.sources.files import temp_dirs

IGNORED = "ValueIgnored"
UNCHECKED = "ValuesUnchecked"
SECONDS = 120
OUT_OF_RENDERS = f"the check needs more than {MAX_RENDERS} renders"
_MAX_NAMED = 5


class Check:
    def __init__(self, plan: RenderPlan, rendered: RenderedManifests, folder: Path) -> None:
        self.dry_run = run = plan.preview
        self.findings: list[Finding] = []
        self.values = run.values
        if run.last and run.release.spec.upgrade.preserve_values:
            self.values = replace(
                run.values, data=compose.preserved(run.values.data, run.last.values)
            )
        self._rendered = rendered
        self._archives = (folder / f"{number}.tgz" for number in itertools.count())
        self._offline: DryRun | None = None
        self._masker = Masker.given(run.values.secrets)

    def leaves(self) -> list[ValuePath]:
        """Each value that the release sets. It blocks."""
        return [path for path, _ in paths.leaves_in(self.dry_run.values.data)]

    async def prober(self, chart: ChartValues, values: Values | None = None) -> Prober:
        """Probes without the cluster, unless the chart cannot do without what it looks up."""
        if self._offline is None:
            archive = next(self._archives)
            self._offline = await probe.without_cluster(self.dry_run, self._rendered, archive)
        runs = [self._offline, *([self.dry_run] if self.dry_run.cluster else [])]
        return await Prober.start(chart, values or self.values, runs, next(self._archives))

    def ignored(self, subtree: Subtree, fate: str, guess: str) -> None:
        """`guess` has a `{}` for the replacement, and is said only if there is one."""
        value, replacement = self.spelt(subtree.path), self.spelt(subtree.replacement)
        message = f"The value {value} {fate}{guess.format(replacement) if replacement else '.'}"
        message = self._masker.field(message)
        self.findings.append(Finding(IGNORED, Severity.WARNING, message, None, value, replacement))

    def unchecked(self, why: str, left: Sequence[ValuePath] = ()) -> None:
        what = ", ".join(map(self.spelt, left[:_MAX_NAMED])) or "the values"
        what += f" and {len(left) - _MAX_NAMED} more" if len(left) > _MAX_NAMED else ""
        message = f"The effect of {what} could not be checked: {why.rstrip('.')}."
        self.findings.append(Finding(UNCHECKED, Severity.WARNING, message))

    def spelt(self, path: Iterable[str | int]) -> str:
        """Keys are masked first, as a secret would not be recognized once it is escaped."""
        keys = ((self._masker.field(k) or '""') if isinstance(k, str) else k for k in path)
        return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in paths.spelt(tuple(keys)))


async def run(
    plan: RenderPlan, rendered: RenderedManifests, work: Callable[[Check], Awaitable[None]]
) -> list[Finding]:
    """What the work finds. Whatever stops it becomes a finding too, and does not fail the diff."""
    async with temp_dirs.folder() as folder:
        check = Check(plan, rendered, folder)
        try:
            async with asyncio.timeout(SECONDS):
                await work(check)
        except TimeoutError:
            check.unchecked(f"the check had not finished after {SECONDS} seconds")
        except (Unchecked, ChartError) as error:
            check.unchecked(str(error))
        except ActionAborted:
            check.unchecked("Helm could not read the cluster's capabilities")
    return check.findings
