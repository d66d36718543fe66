"""The unmasked values and defaults of a Helm revision, or of what the spec asks for."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field, replace
from typing import Any

from helmrunner.api.resources import SECRET, Object
from helmrunner.formats import json_depth
from helmrunner.helm.dry_run import defaults
from helmrunner.operations.read.listing import LookupFailed
from helmrunner.operations.read.release_view import ReleaseView
from helmrunner.operations.read.values.inputs import Inputs
from helmrunner.preview.render import ChartChoice, PreviewError, Renderer, fetches_nothing
from helmrunner.release import record, target
from helmrunner.release.record import Record
from helmrunner.release.target import Target
from helmrunner.release.values import Values, compose
from helmrunner.release.values.coalesce import StoredChart, coalesce
from helmrunner.release.values.secret_paths import SecretPaths

OpenRenderer = Callable[[], AbstractAsyncContextManager[Renderer]]
"""It may raise PreviewError."""

_NO_SECRETS = SecretPaths(0, preserved=False)
"""Today's inputs tell which of today's values are secret, so no label is needed."""
_IDENTITY = ("name", "version", "config", "manifest")


@dataclass(frozen=True)
class Version:
    stored: Record | None
    """None for what the spec asks for."""
    values: dict[str, Any] = field(repr=False)
    chart: StoredChart
    secrets: SecretPaths
    chart_error: str = ""
    """Why the chart, and so its defaults, cannot be had."""
    public: tuple[dict[str, Any], ...] = field(default=(), repr=False)
    """Defaults known to be a chart's own, for judging stored ones that may be earlier values."""


def secret_paths(view: ReleaseView, stored: Record) -> SecretPaths:
    """What another HelmRelease released is not known to be public to this one's readers."""
    found = SecretPaths.of(stored) if stored.owner == view.release.key else SecretPaths()
    return replace(found, preserved=False) if stored.version == 1 else found


async def of_record(view: ReleaseView, stored: Record) -> Version:
    """Reads the record again, since a view keeps none of its chart but the metadata."""
    assert view.cluster is not None
    where = Target.current(view.release) or Target.desired(view.release)
    name = record.secret_name(where.name, stored.version)
    secret = await view.cluster.kube.find(SECRET, where.storage_namespace, name)
    chart = await asyncio.to_thread(_chart_in, secret, stored)
    return Version(stored, stored.values, chart, secret_paths(view, stored))


async def of_spec(view: ReleaseView, inputs: Inputs, open_renderer: OpenRenderer) -> Version:
    found = Version(None, inputs.values.data, StoredChart(), _NO_SECRETS)
    conditions, kept = inputs.values, None
    if base := _preserved_from(view):
        old = await of_record(view, base)
        kept = await asyncio.to_thread(coalesce, old.values, old.chart.defaults)
        values = compose.preserved(found.values, old.values)
        found = Version(
            None, values, StoredChart(defaults=kept), replace(old.secrets, preserved=True)
        )
        conditions = Values(compose.merge(kept, values))
    try:
        chart = await todays_chart(
            view, inputs, open_renderer, conditions, only_subcharts=bool(base)
        )
    except PreviewError as error:
        return replace(found, chart_error=str(error))
    merged = compose.merge(chart.defaults, kept or {})
    return replace(found, chart=replace(chart, defaults=merged))


async def todays_chart(
    view: ReleaseView,
    inputs: Inputs,
    open_renderer: OpenRenderer,
    conditions: Values,
    *,
    only_subcharts: bool = False,
) -> StoredChart:
    """The spec's chart, with the subcharts that `conditions` enable. Raises PreviewError."""
    release = view.release
    if not inputs.is_complete:  # The chart can be had without the values.
        release = release.replace(spec=release.spec.replace(values=None, values_from=[]))
    async with (
        open_renderer() as renderer,
        renderer.plan(release, ChartChoice(), as_fetched=fetches_nothing(release)) as plan,
    ):
        run = plan.preview
        return await defaults.of(run.context, run.chart, conditions, only_subcharts=only_subcharts)


def _preserved_from(view: ReleaseView) -> Record | None:
    """The revision whose values an upgrade with `preserveValues` would keep."""
    release, records = view.release, view.records
    if not (release.spec.upgrade.preserve_values and records) or records[0].was_uninstalled:
        return None
    if target.change_of(release, records[0].chart.get("name", "")):
        return None
    return next((each for each in records if each.status == record.DEPLOYED), records[0])


def _chart_in(secret: Object | None, stored: Record) -> StoredChart:
    try:
        body = record.decode(secret) if secret else None
    except record.CorruptRecord as error:
        raise LookupFailed(str(error)) from None
    if not (secret and body) or any(body.get(k) != stored.body.get(k) for k in _IDENTITY):
        raise LookupFailed(f"revision {stored.version} was replaced while it was read; try again")
    if json_depth.is_too_deep((body.get("chart") or {}).get("values")):
        raise LookupFailed(f"the defaults of revision {stored.version} are nested too deeply")
    return StoredChart.of(body)
