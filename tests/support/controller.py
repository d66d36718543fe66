"""The real controller, as a process of its own."""

import contextlib
import os
import re
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request

import pytest

from tests.support.ports import free_port

DEDICATED = "test.helmrunner.io/dedicated"
"""Objects with this label are left to the controller that their test has started."""

_QUICK_RETRIES = ["--min-retry-delay=200ms", "--max-retry-delay=2s", "--http-retry=1"]
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Controller:
    def __init__(self, flags, *, directory, kubeconfig, labels=None, environment=None):
        self.labels = labels or {}
        """What an object must carry for this controller to see it: sources and charts too."""
        self.health_addr = f"127.0.0.1:{free_port()}"
        self.metrics_addr = f"127.0.0.1:{free_port()}"
        self.cache_dir = directory / "cache"
        self._log_file = directory / f"{time.time_ns()}.log"
        command = [
            *(sys.executable, "-m", "helmrunner", "run"),
            f"--kubeconfig={kubeconfig}",
            f"--health-addr={self.health_addr}",
            f"--metrics-addr={self.metrics_addr}",
            f"--cache-dir={self.cache_dir}",
            "--log-encoding=console",
            "--log-level=debug",
            "--graceful-shutdown-timeout=5s",
            *_QUICK_RETRIES,
            *flags,  # Of a flag that is given twice, the last counts.
        ]
        with self._log_file.open("wb") as log:
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=os.environ | (environment or {}),
                start_new_session=True,
            )
        self.pid = self.process.pid

    @property
    def log(self):
        return self._log_file.read_text(errors="replace")

    def log_about(self, namespace):
        """The entries that name the namespace. An entry's further lines are indented."""
        return "\n".join(e for e in re.split(r"\n(?=\S)", self.log) if namespace in e)

    def wait_until_ready(self, timeout=60):
        deadline = time.monotonic() + timeout
        while probe(self.health_addr, "/readyz") != (200, "ok"):
            if self.process.poll() is not None or time.monotonic() > deadline:
                pytest.fail(f"the controller did not become ready:\n{self.log}", pytrace=False)
            time.sleep(0.05)

    def stop(self, timeout=30):
        """Sends SIGTERM, and returns the exit code."""
        self.process.terminate()
        try:
            return self.process.wait(timeout)
        finally:
            self.kill()

    @contextlib.contextmanager
    def paused(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def kill(self):
        """Sends SIGKILL to the process and its group, as happens when a Pod is lost."""
        if self.process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
            self.process.wait()


def probe(address, path):
    """The status and body, or None while nothing answers."""
    try:
        with _direct.open(f"http://{address}{path}", timeout=5) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()
    except OSError:
        return None


@pytest.fixture(scope="session")
def controller(cluster, tools, tmp_path_factory):
    """The controller that all tests share."""
    shared = Controller(
        [f"--watch-label-selector=!{DEDICATED}"],
        directory=tmp_path_factory.mktemp("controller"),
        kubeconfig=cluster.kubeconfig,
    )
    try:
        shared.wait_until_ready()
        yield shared
    finally:
        shared.stop()


@pytest.fixture
def start_controller(cluster, tools, namespace, tmp_path_factory):
    """Starts a controller that sees only objects with its `.labels`, and waits until it is ready.

    Those of one test share their labels and cache, so a second call is a restart.
    """
    directory = tmp_path_factory.mktemp("controller")

    def start(*flags, environment=None, wait=True):
        own = Controller(
            [f"--watch-label-selector={DEDICATED}={namespace}", *flags],
            directory=directory,
            kubeconfig=cluster.kubeconfig,
            labels=start.labels,
            environment=environment,
        )
        start.started.append(own)
        if wait:
            own.wait_until_ready()
        return own

    start.labels = {DEDICATED: namespace}
    start.started = []
    with contextlib.ExitStack() as stack:
        yield start
        for own in start.started:
            stack.callback(own.stop)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and report.when == "call":
        fixtures = getattr(item, "funcargs", {})
        if isinstance(shared := fixtures.get("controller"), Controller):
            exited = shared.process.poll() is not None
            lines = shared.log_about("" if exited else fixtures.get("namespace", ""))
            report.sections.append(("log of the controller", lines[-20_000:]))
        for own in getattr(fixtures.get("start_controller"), "started", []):
            report.sections.append((f"log of controller {own.pid}", own.log[-20_000:]))
    return report
