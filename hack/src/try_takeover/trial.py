"""A sandbox with Flux's CRDs, the programs that run against it, and the report."""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from helmrunner.api.resources import Object
from helmrunner.sandbox.cluster import Sandbox
from helmrunner.tools import pinned
from tests.support import takeover
from tests.support.ports import free_port

LISTENERS = ["--health-addr=127.0.0.1:0", "--metrics-addr=127.0.0.1:0"]
PATIENCE_SECONDS = 120
_COMPONENTS = "source-controller,helm-controller,kustomize-controller,notification-controller"

T = TypeVar("T")
Running = contextlib.AbstractContextManager[Path]


class Trial:
    def __init__(self, sandbox: Sandbox, scratch: Path, programs: dict[str, Path]) -> None:
        self.sandbox = sandbox
        self.scratch = scratch
        self.programs = programs
        self.registry = f"127.0.0.1:{free_port()}"
        self.charts = scratch / "charts"
        """The folder that is served at `charts_url`."""
        self.charts_url = f"http://127.0.0.1:{sandbox.state.ports['charts']}"
        self.faults = 0
        self.log = scratch / "none"
        self.environment = {"KUBECONFIG": str(sandbox.kubeconfig), "HOME": str(scratch)}
        self.environment["HELMRUNNER_TOOLS_DIR"] = str(pinned.ensure())
        # Nothing listens there, and loopback bypasses a proxy, so no program reaches further.
        self.environment |= dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), "http://127.0.0.1:1")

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
    def running(self, *command: str | Path) -> Iterator[Path]:
        """Yields the file of its log."""
        self.log = self.scratch / f"{time.time_ns()}.log"
        with (
            self.log.open("wb") as log,
            subprocess.Popen(command, env=self.environment, stdout=log, stderr=log) as process,
        ):
            try:
                yield self.log
            finally:
                process.terminate()
                try:
                    process.wait(30)
                finally:
                    process.kill()

    def helmrunner(self, sources: str, *flags: str) -> Running:
        command = [sys.executable, "-m", "helmrunner", "run", "--http-retry=0"]
        return self.running(*command, f"--sources={sources}", *LISTENERS, *flags)

    def flux(self, name: str, *flags: str) -> Running:
        return self.running(self.programs[name].absolute(), *LISTENERS, *flags)

    def helm_controller(self, *flags: str) -> Running:
        return self.flux("helm", "--requeue-dependency=2s", *flags)

    def source_controller(self, *flags: str) -> Running:
        """It starts with no artifacts, as a new Pod does."""
        address = f"127.0.0.1:{free_port()}"
        storage = [f"--storage-addr={address}", f"--storage-adv-addr={address}"]
        storage.append(f"--storage-path={tempfile.mkdtemp(dir=self.scratch)}")
        return self.flux("source", *storage, *flags)

    def doctor(self, *flags: str) -> tuple[int, Object]:
        """The exit code and the report. It starts with an empty cache."""
        command = [sys.executable, "-m", "helmrunner", "doctor", "-ojson", *flags]
        environment = self.environment | {"HOME": tempfile.mkdtemp(dir=self.scratch)}
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        if done.returncode > 1 or not done.stdout:
            sys.exit(f"doctor: {done.stderr}")
        return done.returncode, json.loads(done.stdout)

    def prepare(self, demo: Path) -> None:
        exported = self.run("flux", "install", "--export", f"--components={_COMPONENTS}")
        crds = takeover.flux_crds(exported)
        self.run("kubectl", "apply", "--server-side", "--force-conflicts", "-f-", stdin=crds)
        self.run("kubectl", "replace", "-f-", stdin=crds)  # Drops what only our CRDs have.
        self.run("kubectl", "wait", "crd", "--all", "--for=condition=Established")
        for name in (takeover.NAMESPACE, takeover.TARGET, takeover.STORAGE):
            self.run("kubectl", "create", "namespace", name)
        self.run("helm", "push", str(demo), f"oci://{self.registry}/charts", "--plain-http")
        layer = {"mediaType": "application/vnd.cncf.helm.chart.content.v1.tar+gzip"}
        image = {
            "url": f"oci://{self.registry}/charts/demo",
            "insecure": True,
            "ref": {"tag": "0.1.0"},
            "layerSelector": layer | {"operation": "copy"},
        }
        sources = [
            source("HelmRepository", "charts", {"url": self.charts_url}),
            source("OCIRepository", "demo", image),
        ]
        self.apply([*takeover.SETTINGS, *sources])

    def until(self, what: str, found: Callable[[], T | None]) -> T:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (result := found()):
            if time.monotonic() > deadline:
                states = self.run("kubectl", "get", "hr,ks,ocirepo,helmrepo,receivers", "-A")
                sys.exit(f"{self.log.read_text()[-4000:]}\n{states}Gave up waiting for {what}")
            time.sleep(0.3)
        return result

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
