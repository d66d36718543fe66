"""Refuses a release whose record would not fit into its Secret."""

import asyncio
import base64
import zlib

import orjson

from helmrunner.helm import chart as charts
from helmrunner.helm.actions.run import ActionRun
from helmrunner.helm.chart import Chart, Files
from helmrunner.helm.command import HelmFailed
from helmrunner.helm.errors import ActionAborted
from helmrunner.helm.gateway.records import secret_in
from helmrunner.release import record
from helmrunner.tools import limits

LIMIT_BYTES = 2**20
_STATUS_BYTES = 6 * 2**10
"""Room for the description of a failure. Without it, the record would stay pending."""
_HOOK_RUN_BYTES = 100
_SMALL_INPUT_BYTES = LIMIT_BYTES // 5
_ESTIMATE_ERROR = 0.02
"""A margin for the difference between Go's gzip and ours, so that nothing that fits fails."""
_BEST_COMPRESSION = 1032
_FILES_NAMED = 5


async def check_estimate(run: ActionRun, chart: Chart, *, rendering: bool) -> None:
    """Estimates the size before Helm starts. `rendering` adds the manifest of a large chart."""
    values = run.values.as_file()
    if chart.path.stat().st_size + len(values) < _SMALL_INPUT_BYTES:
        return
    files = await asyncio.to_thread(_stored_files, chart)
    parts = [*await asyncio.to_thread(_as_stored, files), values]
    if await asyncio.to_thread(_packed_size, parts, level=1) < LIMIT_BYTES // 2:
        return
    # A post-renderer may take away any part of the manifest.
    if rendering and not run.helm_release.spec.post_renderers:
        parts.append(await _manifest(run, chart))
    size = await asyncio.to_thread(_packed_size, parts, level=9)
    if size * (1 - _ESTIMATE_ERROR) > LIMIT_BYTES:
        raise ActionAborted(await asyncio.to_thread(_refusal, size, files))


async def why_too_large(chart: Chart, secret: bytes) -> str:
    """Checks the Secret that Helm is about to create. Helm has applied nothing by then."""
    if len(secret) < min(LIMIT_BYTES // 2, limits.RELEASE_BYTES // _BEST_COMPRESSION):
        return ""
    try:
        size = await asyncio.to_thread(_final_size, secret)
    except record.TooLarge as error:
        return f"the rendered manifest, with the chart and the values, {error}"
    if size <= LIMIT_BYTES:
        return ""
    return await asyncio.to_thread(lambda: _refusal(size, _stored_files(chart)))


async def _manifest(run: ActionRun, chart: Chart) -> bytes:
    flags = ["--skip-schema-validation", f"--namespace={run.namespace}", "--values=-"]
    helm, stdin = run.programs.helm, run.values.as_file()
    try:
        return await helm.run(["template", run.storage.name, chart, *flags], stdin)
    except HelmFailed:  # The chart may need a cluster to render; the real run checks again.
        return b""


def _final_size(secret: bytes) -> int:
    packed = base64.b64decode(secret_in(secret, "")["data"]["release"])
    if not packed:
        return 0
    content = record.unpack(base64.b64decode(packed), limit=limits.RELEASE_BYTES)
    hooks = orjson.loads(content).get("hooks") or ()
    return len(packed) + _STATUS_BYTES + _HOOK_RUN_BYTES * len(hooks)


def _stored_files(chart: Chart) -> Files:
    """The chart's files without its subcharts, of which Helm stores only the rendered manifest."""
    files = charts.unpack(chart.path.read_bytes())
    return {name: data for name, data in files.items() if not name.startswith("charts/")}


def _as_stored(files: Files) -> list[bytes]:
    # Helm stores these parsed, without their comments, so their size here says little.
    parsed = ("Chart.yaml", "Chart.lock", "values.yaml")
    return [base64.b64encode(data) for name, data in files.items() if name not in parsed]


def _packed_size(parts: list[bytes], *, level: int) -> int:
    return len(zlib.compress(b"".join(parts), level)) * 4 // 3


def _refusal(size: int, files: Files) -> str:
    shares = {name: _packed_size([base64.b64encode(data)], level=6) for name, data in files.items()}
    largest = sorted(shares, key=lambda name: -shares[name])[:_FILES_NAMED]
    named = ", ".join(f"{name} ({_kib(shares[name])})" for name in largest)
    advice = "Leave out what the release does not need with .helmignore, or split the chart"
    if sum(shares.values()) < size // 2:
        advice = "Most of it is the rendered manifest and the values, so split the release"
    return (
        f"the release record would take about {_kib(size)}, and a Secret holds at most 1 MiB "
        f"({_kib(LIMIT_BYTES)}). The chart's largest files, as stored: {named}. {advice}"
    )


def _kib(size: int) -> str:
    return f"{-(-size // 2**10)} KiB"
