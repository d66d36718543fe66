"""Gets the chart that a release runs: from Helm's record, and its subcharts from the source."""

import asyncio
import base64
import codecs
import re
from dataclasses import replace

from helmrunner.api.resources import SECRET, Object
from helmrunner.formats import yaml
from helmrunner.helm import chart as charts
from helmrunner.helm.chart import Files, absent_dependencies, content
from helmrunner.kube.errors import KubeError
from helmrunner.preview.findings.values.lost import OldChart
from helmrunner.preview.findings.values.prober import Unchecked
from helmrunner.preview.render import ChartChoice, PreviewError, Renderer, RenderPlan, storage_of
from helmrunner.release import record
from helmrunner.release.chart.source import revision_of
from helmrunner.release.record import Record
from helmrunner.release.rollout.charts import ChartId, without_values
from helmrunner.release.values import Values

_FETCH_SECONDS = 30
_OTHER_CHART = "the source has another chart under that version"
_FROM_SUBCHART = re.compile(r"^# Source: [^/\n]+/charts/", re.MULTILINE)
_COMMIT = re.compile(r"(?:^|[_+])([0-9a-f]{12})(?:\.\d+)?$")


def is_known_same(plan: RenderPlan, current: Record) -> bool:
    """Whether the record's labels already show that the chart is the same. It blocks."""
    if plan.origin is None or not _has_same_version(plan, current):
        return False
    if labelled := ChartId.of(current).content:
        return labelled == content.digest(plan.preview.chart.path)
    # Flux and Helm record no content.
    revision = revision_of(plan.origin.source)
    return not revision or current.source_revision in ("", record.revision_label(revision))


async def chart_of(renderer: Renderer, plan: RenderPlan, current: Record, new: Files) -> OldChart:
    """`new` are the files of the plan's chart. Raises Unchecked."""
    stored, values = await _stored(plan, current), Values(current.values)
    declared = current.chart.get("dependencies") or ()
    if not (declared or _subcharts(new) or _FROM_SUBCHART.search(current.manifest)):
        return OldChart(stored, values)
    try:
        fetched = await _fetched(renderer, plan, current)
        if _templates(fetched) != _templates(stored):
            raise Unchecked(_OTHER_CHART)
    except (PreviewError, Unchecked) as error:
        name = f"{current.chart.get('name')} {current.chart.get('version')}"
        why = f"the subcharts of the running chart {name} cannot be had: {error}"
        files = await asyncio.to_thread(_with_subcharts_of, new, stored)
        names = {str(each.get("alias") or each.get("name")) for each in declared}
        return OldChart(files, values, why, frozenset({"global", *names}))
    return OldChart(fetched, values)


def _has_same_version(plan: RenderPlan, current: Record) -> bool:
    chart, running = plan.preview.chart, current.chart
    return (running.get("name"), running.get("version")) == (chart.name, chart.version)


async def _stored(plan: RenderPlan, current: Record) -> Files:
    cluster = plan.preview.cluster
    assert cluster is not None
    storage = storage_of(cluster, plan.preview.release, plan.replacement)
    try:
        name = record.secret_name(current.name, current.version)
        secret = await cluster.kube.get(SECRET, storage.namespace, name)
        return await asyncio.to_thread(_files_in, secret)
    except (KubeError, ValueError, KeyError, TypeError):
        raise Unchecked(f"the chart of revision {current.version} cannot be read") from None


def _files_in(secret: Object) -> Files:
    chart = record.decode(secret)["chart"]
    listed = [*(chart.get("templates") or ()), *(chart.get("files") or ())]
    files = {each["name"]: base64.b64decode(each["data"] or "") for each in listed}
    documents = {"Chart.yaml": chart["metadata"], "values.yaml": chart.get("values") or {}}
    return files | {name: yaml.dump(each).encode() for name, each in documents.items()}


async def _fetched(renderer: Renderer, plan: RenderPlan, current: Record) -> Files:
    offline = replace(renderer, clusters=None, served=None)
    choice = ChartChoice(revision=_revision(plan, current))
    try:
        async with (
            asyncio.timeout(_FETCH_SECONDS),
            offline.plan(plan.preview.release, choice) as old,
        ):
            # A record has no subcharts, so only its label tells whether those have changed.
            if labelled := ChartId.of(current).content:
                fetched = await asyncio.to_thread(content.digest, old.preview.chart.path)
                if without_values(fetched) != without_values(labelled):
                    raise Unchecked(_OTHER_CHART)
            return await asyncio.to_thread(old.preview.chart.files)
    except TimeoutError:
        raise Unchecked(f"the source has not answered in {_FETCH_SECONDS} seconds") from None


def _revision(plan: RenderPlan, current: Record) -> str:
    """What selects the running chart in its source: a digest, a commit or a version."""
    release, version = plan.preview.release, str(current.chart.get("version"))
    snapshots = (each for each in release.status.history if each.version == current.version)
    if digest := next((each.oci_digest for each in snapshots), ""):
        return digest
    if commit := _COMMIT.search(current.source_revision) or _COMMIT.search(version):
        return commit[1]
    is_rebuilt = release.spec.chart and release.spec.chart.spec.values_files
    return version.partition("+")[0] if is_rebuilt else version


def _templates(files: Files) -> Files:
    own = (name for name in files if name.startswith("templates/"))
    return {name: files[name].removeprefix(codecs.BOM_UTF8) for name in own}


def _with_subcharts_of(new: Files, stored: Files) -> Files:
    declared = absent_dependencies.declaration(new, charts.metadata_of(new))[2]
    metadata = yaml.dump(charts.metadata_of(stored) | {"dependencies": declared}).encode()
    own = {name: data for name, data in stored.items() if name != "requirements.yaml"}
    return own | _subcharts(new) | {"Chart.yaml": metadata}


def _subcharts(files: Files) -> Files:
    return {name: data for name, data in files.items() if name.startswith("charts/")}
