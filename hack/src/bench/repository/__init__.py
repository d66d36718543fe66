"""Previews of a generated Flux repository, against a shell loop and against flux-local."""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from helmrunner.api.resources import Object
from helmrunner.formats import yaml
from helmrunner.release.objects import manifest
from helmrunner.sandbox import charts
from helmrunner.tools import pinned
from repository import generate
from repository.generate import CLUSTER

_LOOP = "loop"
_RENDERED = {"Deployment", "Service", "ServiceAccount", "Ingress", "Monitor"}


async def repository(options: argparse.Namespace) -> dict[str, float]:
    tools, commands = pinned.ensure(), _commands(options)
    apps = generate.applications(options.applications, options.shape)
    with tempfile.TemporaryDirectory() as scratch:
        root, packed = Path(scratch, "checkout"), Path(scratch, "charts")
        environment = {
            "PATH": f"{tools}{os.pathsep}{os.environ['PATH']}",
            "HOME": scratch,
            "KUBECONFIG": f"{scratch}/kubeconfig",
            "API_VERSION": generate.API_VERSION,
            pinned.OVERRIDE: str(tools),
        }
        generate.charts(packed, options.shape, environment)
        listing = "".join(
            f"{e.name} {e.namespace} {packed}/{e.chart}-{generate.VERSION}.tgz {e.path}\n"
            for e in apps
        )
        with _served(packed, tools) as url:
            _write_kubeconfig(Path(environment["KUBECONFIG"]), url)
            generate.checkout(root, apps, options.shape, url, environment)
            names = list(commands)
            if options.round == 1:
                # An untimed run reads the programs from disk, and compiles Python's modules.
                for name in names:
                    _timed(commands[name], root, environment, listing)
            first = options.round % len(names)
            runs = {
                name: _timed(commands[name], root, environment, listing)
                for name in names[first:] + names[:first]
            }
    _check({name: output for name, (_, output) in runs.items()}, apps)
    loop = runs[_LOOP][0]
    ratios = {f"{name} / loop": runs[name][0] / loop for name in names if name != _LOOP}
    return {"loop, s": loop} | ratios


def _commands(options: argparse.Namespace) -> dict[str, list[str]]:
    loop, cores = ["bash", str(Path(__file__).with_name("loop.sh"))], os.cpu_count()
    ours = str(Path(sys.executable).with_name("helmrunner"))
    commands = {
        _LOOP: [*loop, "1"],
        f"loop, {cores} at once": [*loop, str(cores)],
        "helmrunner render": [ours, "render", "-f", CLUSTER, "--offline"],
        "helmrunner diff": [ours, "diff", "-f", CLUSTER, "--base", "main"],
    }
    if options.flux_local:
        theirs, apis = str(options.flux_local), f"--api-versions={generate.API_VERSION}"
        commands["flux-local build"] = [theirs, "build", "all", "--enable-helm", apis, CLUSTER]
        against = f"--path={CLUSTER}", "--branch-orig=main"
        commands["flux-local diff"] = [theirs, "diff", "helmrelease", "-A", apis, *against]
    return commands


def _timed(
    command: list[str], root: Path, environment: Mapping[str, str], listing: str
) -> tuple[float, str]:
    """Each run has a new home, so that it finds nothing that an earlier one has cached."""
    with tempfile.TemporaryDirectory() as home:
        started = time.monotonic()
        ran = subprocess.run(
            command,
            cwd=root,
            env={**environment, "HOME": home},
            input=listing,
            capture_output=True,
            text=True,
        )
        took = time.monotonic() - started
    if ran.returncode != int("--base" in command):
        raise RuntimeError(f"{' '.join(command)} exited {ran.returncode}: {ran.stderr}")
    return took, ran.stdout


def _check(outputs: Mapping[str, str], apps: list[generate.Application]) -> None:
    """Raises unless every render has the loop's objects, and every diff has just the change."""
    expected = _objects(outputs[_LOOP])
    if sum(kind == "Deployment" for kind, _ in expected) != len(apps):
        raise RuntimeError("the loop has not rendered every application")
    for name, output in outputs.items():
        if name.endswith("diff"):
            images = [line for line in output.splitlines() if line[:1] == "+" and "image:" in line]
            if len(images) != 1 or f"{apps[0].name}:{generate.NEW_TAG}" not in images[0]:
                raise RuntimeError(f"{name} does not show just the change:\n{output}")
        elif (found := _objects(output)) != expected:
            differing = sorted(
                key for key in found | expected if found.get(key) != expected.get(key)
            )
            raise RuntimeError(f"{name} and the loop disagree about {differing}")


def _objects(output: str) -> dict[tuple[str, str], Object]:
    """Without namespaces and annotations, which some tools add."""
    found = {}
    for obj in manifest.parse(output):
        if obj["kind"] in _RENDERED:
            metadata = obj["metadata"]
            found[obj["kind"], metadata["name"]] = obj | {"metadata": metadata.get("labels")}
    return found


@contextlib.contextmanager
def _served(folder: Path, tools: Path) -> Iterator[str]:
    with charts.server(charts.ChartFolder(folder, helm=tools / "helm"), 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def _write_kubeconfig(file: Path, url: str) -> None:
    """Names the chart server as the cluster, so that no tool falls back to a real one."""
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "none", "cluster": {"server": url}}],
        "contexts": [{"name": "none", "context": {"cluster": "none"}}],
        "current-context": "none",
    }
    file.write_text(yaml.dump(config))
