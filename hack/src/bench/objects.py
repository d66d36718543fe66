"""One chart of many objects, under a limit of 1,024 open files, nearby and over a slow link."""

import argparse
import asyncio
import contextlib
import json
import resource
import tempfile
import time
from collections.abc import AsyncIterator
from pathlib import Path

import link
import psutil
import stage
import usage
from stage import NAMESPACE, Stage

from helmrunner.api.resources import HELM_RELEASE, Object
from helmrunner.concurrency.tasks import background
from helmrunner.helm import chart

KINDS = {
    # With more Deployments, stock Helm's time would be mostly its slow wait for each of them.
    "mixed": ["ConfigMap", "Secret", "ServiceAccount", "Service"] * 6 + ["Deployment"],
    "one": ["ConfigMap"],
}
_STEPS = ("install", "upgrade", "uninstall")
_OPEN_FILES = 1024
_REST_SECONDS = 30
_TEMPLATE = """\
{{- range $number := until (int .Values.count) }}
{{- $kind := index $.Values.kinds (mod $number (len $.Values.kinds)) }}
{{- $name := printf "%s-%d" $.Release.Name $number }}
---
apiVersion: {{ eq $kind "Deployment" | ternary "apps/v1" "v1" }}
kind: {{ $kind }}
metadata:
  name: {{ $name }}
  labels: {round: "{{ $.Values.round }}"}
{{- if eq $kind "ConfigMap" }}
data: {text: {{ repeat 16 (sha256sum $name) | quote }} }
{{- else if eq $kind "Secret" }}
stringData: {password: {{ sha256sum $name | quote }} }
{{- else if eq $kind "Service" }}
spec: {clusterIP: None, selector: {app: {{ $name }} }, ports: [{port: 80}]}
{{- else if eq $kind "Deployment" }}
spec:
  replicas: 0
  selector: {matchLabels: {app: {{ $name }} } }
  template:
    metadata: {labels: {app: {{ $name }} } }
    spec: {containers: [{name: app, image: app}]}
{{- end }}
{{- end }}
"""


async def objects(options: argparse.Namespace) -> dict[str, float]:
    values = {"count": options.objects, "kinds": KINDS[options.kinds]}
    names = [f"many-{number}" for number in range(options.copies)]
    with tempfile.TemporaryDirectory() as folder:
        archive = _package(Path(folder))
        async with stage.fresh(archive) as on:
            stock = await _stock(on, names, values, Path(folder, "values.json"))
        async with stage.fresh(archive) as on, _controller(on) as (process, peaks):
            before = _usage(process)
            near = await _life_cycle(on, names, values)
            await asyncio.sleep(_REST_SECONDS)
            later = _usage(process)
        figures = {f"stock {step}, s": took for step, took in stock.items()}
        figures |= {f"{step} / stock": near[step] / took for step, took in stock.items()}
        figures |= {f"before: {label}": value for label, value in before.items()}
        figures |= {f"peak: {label}": value for label, value in peaks.items()}
        figures |= {f"{_REST_SECONDS} s later: {label}": value for label, value in later.items()}
        if not options.round_trip:
            return figures
        async with (
            stage.fresh(archive) as on,
            link.in_front_of(on, options.round_trip / 1000),
            _controller(on) as (_, peaks),
        ):
            far = await _life_cycle(on, names, values)
    figures |= {f"link: {step}, s": far[step] for step in _STEPS}
    figures |= {f"link: {step} / nearby": far[step] / near[step] for step in _STEPS}
    return figures | {f"link: peak: {label}": value for label, value in peaks.items()}


def _package(folder: Path) -> Path:
    metadata = json.dumps({"apiVersion": "v2", "name": "many", "version": "1.0.0"})
    files = {"Chart.yaml": metadata.encode(), "templates/all.yaml": _TEMPLATE.encode()}
    archive = folder / "many.tgz"
    archive.write_bytes(chart.pack("many", files))
    return archive


async def _stock(on: Stage, names: list[str], values: Object, file: Path) -> dict[str, float]:
    took = {}
    for verb in _STEPS[:2]:
        await asyncio.to_thread(file.write_text, json.dumps(values | {"round": verb}))
        took[verb] = await on.stock(verb, names, file, at_once=len(names))
    return took


async def _life_cycle(on: Stage, names: list[str], values: Object) -> dict[str, float]:
    """The upgrade changes every object."""
    took = {}
    for verb in _STEPS[:2]:
        releases = [on.manifest(name, values | {"round": verb}, timeout="30m") for name in names]
        took[verb] = await on.roll_out(releases)
    started = time.monotonic()
    for name in names:
        await on.kube.delete(HELM_RELEASE, NAMESPACE, name)
    async with asyncio.timeout(1800):
        while await on.kube.list(HELM_RELEASE, NAMESPACE, metadata_only=True):
            await asyncio.sleep(0.1)
    return took | {"uninstall": time.monotonic() - started}


@contextlib.asynccontextmanager
async def _controller(on: Stage) -> AsyncIterator[tuple[psutil.Process, dict[str, float]]]:
    """Gives the process, and its peaks, which are complete after the block."""
    peaks: dict[str, float] = {}

    async def sample() -> None:
        while True:
            now = _usage(process) | {"open files of Helm": 0.0}
            for child in usage.children(pid):
                with contextlib.suppress(psutil.Error):
                    program = psutil.Process(child)
                    # A child has the controller's files until it has become Helm.
                    files = program.num_fds() if program.name() == "helm" else 0
                    now["open files of Helm"] = max(files, now["open files of Helm"])
            peaks.update({label: max(value, peaks.get(label, 0)) for label, value in now.items()})
            await asyncio.sleep(0.05)

    async with on.helmrunner() as pid:
        process = psutil.Process(pid)
        resource.prlimit(pid, resource.RLIMIT_NOFILE, (_OPEN_FILES, _OPEN_FILES))
        async with usage.loop_delays(on.health_addr) as delays, background(sample()):
            yield process, peaks
    peaks["block of the event loop, ms"] = max(delays) * 1000


def _usage(process: psutil.Process) -> dict[str, float]:
    return {"open files": process.num_fds(), "resident, MiB": process.memory_info().rss / 2**20}
