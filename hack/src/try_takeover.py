"""Lets a real Flux make releases, moves them to helmrunner, and moves them back.

Exits 0 if no move made a revision, touched an object or changed Ready, and if every field that
an upgrade dropped after a move has gone.
"""

import argparse
import asyncio
import contextlib
import json
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from helmrunner.api import meta
from helmrunner.api.resources import Object
from helmrunner.helm.chart import Chart
from helmrunner.sandbox.cluster import Sandbox
from helmrunner.tools import pinned
from tests.support import takeover
from tests.support.ports import free_port

CRANE = {"crane": "0.21.6"}
LISTENERS = ["--health-addr=127.0.0.1:0", "--metrics-addr=127.0.0.1:0"]
PATIENCE_SECONDS = 120


class Trial:
    def __init__(self, sandbox: Sandbox, scratch: Path, extras: list[Chart]) -> None:
        self.sandbox = sandbox
        self.scratch = scratch
        self.extras = {f"extra-{chart.name}": chart.name for chart in extras}
        self.names = [*takeover.SPECS, *self.extras]
        self.faults = 0
        self.log = scratch / "none"
        self.environment = {"KUBECONFIG": str(sandbox.kubeconfig), "HOME": str(scratch)}
        self.environment["HELMRUNNER_TOOLS_DIR"] = str(pinned.ensure())

    def run(self, program: str, *arguments: str, stdin: str = "") -> str:
        command = [pinned.ensure() / program, *arguments]
        done = subprocess.run(
            command, env=self.environment, input=stdin, capture_output=True, text=True
        )
        if done.returncode:
            sys.exit(f"{program} {' '.join(arguments)}: {done.stderr}")
        return done.stdout

    def get(self, kinds: str, *flags: str) -> list[Object]:
        text = self.run("kubectl", "get", kinds, "-A", "-ojson", "--show-managed-fields", *flags)
        return list(json.loads(text)["items"])

    def apply(self, objects: list[Object]) -> None:
        listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        self.run("kubectl", "apply", "--server-side", "--force-conflicts", "-f-", stdin=listed)

    @contextlib.contextmanager
    def running(self, *command: str | Path) -> Iterator[None]:
        self.log = self.scratch / f"{time.time_ns()}.log"
        with (
            self.log.open("wb") as log,
            subprocess.Popen(command, env=self.environment, stdout=log, stderr=log) as process,
        ):
            try:
                yield
            finally:
                process.terminate()
                try:
                    process.wait(30)
                finally:
                    process.kill()

    def helmrunner(self, sources: str) -> contextlib.AbstractContextManager[None]:
        command = [sys.executable, "-m", "helmrunner", "run", "--http-retry=0"]
        return self.running(*command, f"--sources={sources}", *LISTENERS)

    def prepare(self, registry: int, demo: Path) -> None:
        exported = self.run("flux", *takeover.EXPORT)
        self.run("kubectl", "replace", "-f-", stdin=takeover.flux_crds(exported))
        for name in (takeover.NAMESPACE, takeover.TARGET, takeover.STORAGE):
            self.run("kubectl", "create", "namespace", name)
        self.run("helm", "push", str(demo), f"oci://127.0.0.1:{registry}/charts", "--plain-http")
        repository = {"url": f"http://127.0.0.1:{self.sandbox.state.ports['charts']}"}
        layer = {"mediaType": "application/vnd.cncf.helm.chart.content.v1.tar+gzip"}
        image = {
            "url": f"oci://127.0.0.1:{registry}/charts/demo",
            "insecure": True,
            "ref": {"tag": "0.1.0"},
            "layerSelector": layer | {"operation": "copy"},
        }
        sources = [
            source("HelmRepository", "charts", repository),
            source("OCIRepository", "demo", image),
        ]
        self.apply([*takeover.SETTINGS, *sources])

    def wanted(self, name: str, letters: str, *, failing: bool) -> Object:
        fields = takeover.fields(letters)
        if name in self.extras:  # Nothing is known of their values.
            common = {"annotations": dict.fromkeys(fields, "present")}
            spec = {"chart": {"spec": {"chart": self.extras[name]}}, "commonMetadata": common}
            return dict(takeover.release(name, spec))
        values = takeover.FAILING if failing else {}
        return dict(takeover.release(name, takeover.SPECS[name], fields=fields, **values))

    def settle(self, done: Callable[[Object], bool] = lambda _: True) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while busy := [r for r in self.releases() if not (is_settled(r) and done(r))]:
            if time.monotonic() > deadline:
                states = [f"{r['metadata']['name']}: {r['status'].get('conditions')}" for r in busy]
                sys.exit("\n".join([self.log.read_text()[-4000:], "Not settled:", *states]))
            time.sleep(0.5)

    def release(self, title: str, letters: str) -> None:
        """Gives every release just these fields."""
        self.apply([self.wanted(name, letters, failing=False) for name in self.names])
        self.settle()
        faults = [f"{n} is {ready}" for n, ready in self.readiness().items() if ready[0] != "True"]
        found: dict[str, set[str]] = {name: set() for name in self.names}
        for obj in self.released():
            found[obj["metadata"]["labels"][meta.ORIGIN_NAME_LABEL]] |= {*takeover.fields_in(obj)}
        faults += [f"{n} has fields {sorted(f)}" for n, f in found.items() if f != set(letters)]
        self.report(title, faults)

    def stall(self, name: str, letters: str) -> None:
        self.apply([self.wanted(name, letters, failing=True)])
        self.settle()
        ready = self.readiness()[name]
        stalled = ready == ("False", "RollbackSucceeded", "RetriesExceeded")
        self.report(f"and rolls {name} back", [] if stalled else [f"it is {ready}"])

    def carry_on(self, title: str, before: Object) -> None:
        """Forces a reconcile, then another on a new generation, which makes more digests count."""
        token = secrets.token_hex(4)
        everything = ["--all", "-n", takeover.NAMESPACE, "--overwrite"]
        kinds = "helmrepositories,helmcharts,helmreleases"
        self.run("kubectl", "annotate", kinds, *everything, f"{meta.REQUESTED_AT}={token}")
        self.settle(lambda r: r["status"].get("lastHandledReconcileAt") == token)
        patch = json.dumps({"spec": {"maxHistory": 10 + self.generation()}})
        ready = [name for name, state in self.readiness().items() if state[0] == "True"]
        self.run("kubectl", "patch", "hr", *ready, *everything[1:3], "--type=merge", "-p", patch)
        self.settle()
        after = self.observe()
        changed = sorted(k for k in before | after if before.get(k) != after.get(k))
        faults = [f"{key}: {before.get(key)} became {after.get(key)}" for key in changed]
        self.report(f"{title} ({len(before)} things compared)", faults)

    def generation(self) -> int:
        return int(max(r["metadata"]["generation"] for r in self.releases()))

    def releases(self) -> list[Object]:
        return [r for r in self.get("helmreleases") if r["metadata"]["name"] in self.names]

    def readiness(self) -> dict[str, tuple[str, str, str]]:
        return {r["metadata"]["name"]: readiness(r) for r in self.releases()}

    def released(self) -> list[Object]:
        kinds = self.run("kubectl", "api-resources", "--verbs=list", "-oname").split()
        kinds = [k for k in kinds if "fluxcd.io" not in k and k != "componentstatuses"]
        return self.get(",".join(kinds), "-l", meta.ORIGIN_NAME_LABEL)

    def observe(self) -> Object:
        """What a move must leave as it is."""
        seen: Object = {f"Ready of {name}": state for name, state in self.readiness().items()}
        for obj in [*self.released(), *self.get("pods"), *self.get("secrets", "-lowner=helm")]:
            seen[label(obj)] = obj["metadata"]["resourceVersion"]
        for obj in self.get("helmcharts"):
            seen[label(obj)] = obj["metadata"]["uid"], obj["metadata"]["generation"]
        return seen

    def record(self, path: Path) -> None:
        """Keeps what the tests need: everything of the releases that are not extras."""
        objects = [r for r in self.releases() if r["metadata"]["name"] in takeover.SPECS]
        for obj in objects:
            del obj["metadata"]["managedFields"]
        for secret in self.get("secrets", "-lowner=helm"):
            if secret["metadata"]["labels"]["name"] not in self.extras:
                del secret["metadata"]["managedFields"]
                objects.append(secret)
        for obj in self.get("configmaps,deployments,helmcharts", "-l", meta.ORIGIN_NAME_LABEL):
            if obj["metadata"]["labels"][meta.ORIGIN_NAME_LABEL] in takeover.SPECS:
                obj.pop("status", None)
                owners = obj["metadata"]["managedFields"]
                owners[:] = [each for each in owners if each.get("subresource") != "status"]
                objects.append(obj)
        for obj in objects:
            for key in ("uid", "resourceVersion", "creationTimestamp"):
                del obj["metadata"][key]
        path.write_text("".join(json.dumps(o, separators=(",", ":")) + "\n" for o in objects))

    def report(self, title: str, faults: list[str]) -> None:
        self.faults += len(faults)
        print(f"{'FAILED' if faults else 'ok':6} {title}", *faults, sep="\n    ", flush=True)


def source(kind: str, name: str, spec: Object) -> Object:
    return {
        "apiVersion": "source.toolkit.fluxcd.io/v1",
        "kind": kind,
        "metadata": {"namespace": takeover.NAMESPACE, "name": name},
        "spec": spec | {"interval": "1h"},
    }


def label(obj: Object) -> str:
    return f"{obj['kind']} {obj['metadata'].get('namespace', '')}/{obj['metadata']['name']}"


def readiness(release: Object) -> tuple[str, str, str]:
    """The status and reason of Ready, and the reason of Stalled."""
    conditions = {c["type"]: c for c in release["status"].get("conditions", [])}
    ready, stalled = conditions.get("Ready", {}), conditions.get("Stalled", {})
    return ready.get("status", ""), ready.get("reason", ""), stalled.get("reason", "")


def is_settled(release: Object) -> bool:
    status = release["status"]
    busy = any(c["type"] == "Reconciling" for c in status.get("conditions", []))
    return not busy and status["observedGeneration"] == release["metadata"]["generation"]


def source_controller(trial: Trial, binary: Path) -> contextlib.AbstractContextManager[None]:
    """It starts with no artifacts, as a new Pod does."""
    address = f"127.0.0.1:{free_port()}"
    storage = [f"--storage-addr={address}", f"--storage-adv-addr={address}"]
    storage.append(f"--storage-path={tempfile.mkdtemp(dir=trial.scratch)}")
    return trial.running(binary.absolute(), *LISTENERS, *storage)


def move(trial: Trial, options: argparse.Namespace) -> None:
    flux = [options.helm_controller.absolute(), *LISTENERS, "--requeue-dependency=2s"]
    with source_controller(trial, options.source_controller):
        with trial.running(*flux):
            trial.release(f"Flux installs {len(trial.names)} releases", "ab")
            trial.stall("stalled", "ab")
        if options.record:
            trial.record(options.record)
        before = trial.observe()
        with trial.helmrunner("external"):
            trial.carry_on("helmrunner takes over", before)
            trial.release("helmrunner upgrades, dropping a field of Flux's", "bc")
            trial.stall("stalled-later", "bc")
        before = trial.observe()
        with trial.running(*flux):
            trial.carry_on("Flux takes back", before)
            trial.release("Flux upgrades, dropping a field of each controller's", "d")
    before = trial.observe()
    with trial.helmrunner("builtin"):
        trial.carry_on("helmrunner takes over the sources too", before)
    with source_controller(trial, options.source_controller), trial.running(*flux):
        trial.carry_on("Flux takes back releases and sources", before)


async def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("helm_controller", type=Path, help="the helm-controller binary")
    parser.add_argument("source_controller", type=Path, help="the source-controller binary")
    parser.add_argument("charts", nargs="*", type=Path, help="more chart archives to release")
    parser.add_argument("--record", type=Path, help="write what Flux made to this file")
    options = parser.parse_args()
    for path in (options.helm_controller, options.source_controller, *options.charts):
        if not path.is_file():
            parser.error(f"{path} is not a file")
    extras = [Chart.read(path.resolve()) for path in options.charts]
    crane = pinned.install(CRANE, programs=["crane"]) / "crane"
    with tempfile.TemporaryDirectory() as scratch:
        served = Path(scratch, "charts")
        demo, _ = takeover.package(served)
        for chart in extras:
            shutil.copy(chart.path, served)
        async with Sandbox.temporary(controller=False, charts=served) as sandbox:
            trial, port = Trial(sandbox, Path(scratch), extras), free_port()
            with trial.running(crane, "registry", "serve", f"--address=127.0.0.1:{port}"):
                trial.prepare(port, demo)
                move(trial, options)
    return int(trial.faults > 0)


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
