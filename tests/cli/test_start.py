"""What a command loads and reads before it answers. That, and not its requests, takes its time."""

import functools
import json
import os
import subprocess
import sys

import typer.main

from helmrunner.api.resources import HELM_RELEASE
from helmrunner.cli import index, main

COUNTING = """
import atexit, inspect, json, os, ssl, sys

sources, bundles = [], []
find_source, load_bundle = inspect.findsource, ssl.SSLContext.set_default_verify_paths
inspect.findsource = lambda obj: sources.append(str(obj)) or find_source(obj)
ssl.SSLContext.set_default_verify_paths = lambda context: (
    bundles.append(os.environ.get("SSL_CERT_FILE")) or load_bundle(context)
)
report = lambda: {"modules": list(sys.modules), "sources": sources, "bundles": bundles}
atexit.register(lambda: print(json.dumps(report()), file=sys.stderr))

if "-n" in os.environ.get("COMP_WORDS", ""):
    from helmrunner.cli import completion
    completion._TIMEOUT_SECONDS = 60  # A busy machine must not fail the test.
from helmrunner.cli.main import main
main()
"""
UNRELATED = {
    *("cryptography", "fastapi", "kopf", "kubernetes", "psutil", "pyhelm3", "rattler"),
    *("aiohttp.web", "helmrunner.controller", "helmrunner.preview.render", "helmrunner.sandbox"),
}


def check(*arguments, says, most, without, **variables):
    """`most` counts helmrunner's own modules, since the libraries' depend on Python's version."""
    command = [sys.executable, "-c", COUNTING, *arguments]
    result = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert says in result.stdout
    counted = json.loads(result.stderr.splitlines()[-1])
    modules = set(counted["modules"])
    assert not modules & (UNRELATED | without)
    assert len([name for name in modules if name.startswith("helmrunner")]) <= most
    assert len([name for name in modules if name.startswith("helmrunner.cli.commands.")]) <= 1
    assert not counted["sources"]
    assert len(counted["bundles"]) <= 2 * ("aiohttp" in modules), "only its import reads them"


def completing(*words):
    line = " ".join(["helmrunner", *words, ""])
    position = str(len(words) + 1)
    return {"_HELMRUNNER_COMPLETE": "complete_bash", "COMP_WORDS": line, "COMP_CWORD": position}


def test_listing_the_commands_loads_none_of_them():
    heavy = {"aiohttp", "asyncio", "pydantic", "helmrunner.cli.commands"}
    check("--help", says="rollback", most=15, without=heavy)
    check(says="rollback", most=15, without=heavy | {"rich"}, **completing())


def test_each_summary_is_how_the_command_s_own_help_begins():
    commands = typer.main.get_command(main._application()).commands
    assert {name: each.help.split("\n\n")[0] for name, each in commands.items()} == index.SUMMARIES


async def test_a_command_loads_only_what_it_uses(cluster, kube, namespace):
    spec = {"interval": "1h", "suspend": True, "chartRef": {"kind": "OCIRepository", "name": "web"}}
    type_ = {"apiVersion": HELM_RELEASE.api_version, "kind": HELM_RELEASE.kind}
    metadata = {"namespace": namespace, "name": "web"}
    await kube.create(HELM_RELEASE, type_ | {"metadata": metadata, "spec": spec})
    run = functools.partial(check, says="web", KUBECONFIG=str(cluster.kubeconfig))
    light = {"aiohttp", "rich", "tenacity", "helmrunner.masking", "helmrunner.api.sources.kinds"}
    run("get", "-n", namespace, most=90, without=light)
    run("status", "web", "-n", namespace, most=225, without={"helmrunner.sources.artifacts"})
    light.add("helmrunner.api.helmrelease")
    run(most=55, without=light, **completing("status", "-n", namespace))
