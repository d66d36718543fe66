"""The diff of a chart upgrade with its findings, against the same diff with fewer or none."""

import argparse
import asyncio
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

import stage
from stage import NAMESPACE, Stage

from helmrunner.api.resources import HELM_REPOSITORY, Object
from helmrunner.formats import yaml
from helmrunner.helm.chart import Chart

_NAME = "bench"
_WHOLE = "diff"
_MAIN = "from helmrunner.cli.main import main; main()"
_WITHOUT_VALUES = f"""\
from helmrunner.preview.findings import values
async def nothing(*_): return []
values.lost_since_running = values.lost_since_base = nothing
{_MAIN}"""


async def findings(options: argparse.Namespace) -> dict[str, float]:
    old, new, file = options.upgrade
    values, version = yaml.load(file.read_bytes()), Chart.read(new).version
    async with stage.fresh(old, new) as on:
        async with on.helmrunner():
            await on.roll_out([on.manifest(_NAME, values, on.chart.version)])
        with tempfile.TemporaryDirectory() as folder:
            await _checkout(on, Path(folder), values, version)
            modes = {
                "cluster": [_NAME, f"--revision={version}"],
                "--base": ["-f", "release.yaml", "--base=HEAD"],
            }
            figures = {}
            for mode, arguments in modes.items():
                took = await asyncio.to_thread(_contest, options, arguments, folder, on.environment)
                whole = took.pop(_WHOLE)
                figures[f"{mode}: diff, s"] = whole
                figures |= {f"{mode}: diff / {name}": whole / each for name, each in took.items()}
    return figures


async def _checkout(on: Stage, root: Path, values: Object, version: str) -> None:
    """Commits the release at its running version, and then changes the version in the file."""
    live = await on.kube.get(HELM_REPOSITORY, NAMESPACE, "local")
    source = {key: live[key] for key in ("apiVersion", "kind", "spec")}
    source["metadata"] = {"name": "local", "namespace": NAMESPACE}

    def write(wanted: str) -> None:
        objects = [source, on.manifest(_NAME, values, wanted)]
        (root / "release.yaml").write_text(yaml.dump_all(objects))

    def commit() -> None:
        write(on.chart.version)
        who = "-c", "user.name=Bench", "-c", "user.email=bench@example.test"
        for arguments in ("init",), ("add", "."), (*who, "commit", "-m", "Release"):
            command = ["git", *arguments]
            subprocess.run(command, cwd=root, env=on.environment, check=True, capture_output=True)
        write(version)

    await asyncio.to_thread(commit)


def _contest(
    options: argparse.Namespace, arguments: list[str], folder: str, environment: Mapping[str, str]
) -> dict[str, float]:
    contenders = {
        _WHOLE: (stage.CHECKOUT, _MAIN),
        "no check of values": (stage.CHECKOUT, _WITHOUT_VALUES),
    }
    if options.against:
        contenders["other checkout"] = options.against.absolute(), _MAIN
    names, took = list(contenders), {}
    first = options.round % len(names)
    for name in names[first:] + names[:first]:
        checkout, program = contenders[name]
        command = [sys.executable, "-c", program, "diff", "-n", NAMESPACE, "-o", "json", *arguments]
        # A new home has no chart in its cache.
        with tempfile.TemporaryDirectory() as home:
            own = {**environment, "PYTHONPATH": str(checkout), "HOME": home}
            started = time.monotonic()
            ran = subprocess.run(command, cwd=folder, env=own, capture_output=True, text=True)
            took[name] = time.monotonic() - started
        if ran.returncode != 1 or not ran.stdout:
            raise RuntimeError(f"{name} exited {ran.returncode}: {ran.stderr}{ran.stdout[-2000:]}")
        if name == _WHOLE:
            _check(json.loads(ran.stdout))
    return {name: took[name] for name in names}


def _check(report: Object) -> None:
    """Raises if the check of the values gave up, which would be quicker than finishing it."""
    for each in report["findings"]:
        if each["kind"] == "ValuesUnchecked":
            raise RuntimeError(each["message"])
    lost = [each["value"] for each in report["findings"] if each["kind"] == "ValueIgnored"]
    print(f"  {len(report['findings'])} findings; lost: {', '.join(lost)}", file=sys.stderr)
