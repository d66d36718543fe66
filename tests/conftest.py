import gc
import math
import os

import hypothesis
import pytest

pytest.register_assert_rewrite("tests.support.loopback")

from tests.support import loopback  # noqa: E402

# Before any SDK is imported, and for every child process.
loopback.hide_clouds()
# No preview may find the developer's own Docker and Helm logins. Helm refuses an empty file.
for _name in ("DOCKER_CONFIG", "HELM_REGISTRY_CONFIG", "HELM_REPOSITORY_CONFIG"):
    os.environ[_name] = "/proc/nonexistent"

# The same examples each time, and no verdict on the machine's speed.
hypothesis.settings.register_profile(
    "steady",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("steady")

# A plugin comes before those that import it.
pytest_plugins = [
    "tests.support.loopback",
    "tests.support.programs",
    "tests.support.cluster",
    "tests.support.clouds",
    "tests.support.controller",
    "tests.support.projects",
    "tests.support.browser",
    "tests.support.fleet",
    "tests.support.git_server",
    "tests.support.logins",
    "tests.support.registry",
    "tests.support.repository",
    "tests.support.runner",
    "tests.support.releases",
    "tests.support.s3",
    "tests.support.server",
    "tests.support.sigstore",
    "tests.support.source_scene",
    "tests.support.webhooks",
]


@pytest.fixture(scope="session", autouse=True)
def no_progress_lines():
    """Progress would make a command's standard error depend on the machine's speed."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("helmrunner.cli.output.counter._LOG_SECONDS", math.inf)
        yield


def pytest_addoption(parser):
    parser.addoption(
        "--cluster",
        choices=["sandbox", "k3s"],
        default="sandbox",
        help="the cluster that tests share; k3s needs Docker and testcontainers",
    )
    parser.addoption("--quick", action="store_true", help="only the tests that need no cluster")


def _needs_cluster(item):
    return "cluster" in item.fixturenames or item.get_closest_marker("own_sandbox")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keeps the garbage collector away from the collected tests, which live until the end."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_collection_modifyitems(config, items):
    if config.getoption("--quick"):
        config.hook.pytest_deselected(items=[item for item in items if _needs_cluster(item)])
        items[:] = [item for item in items if not _needs_cluster(item)]
    if config.getoption("--cluster") == "k3s":
        for item in items:
            if item.get_closest_marker("simulated_node"):
                item.add_marker(pytest.mark.skip(reason="needs the sandbox's simulated node"))


def pytest_configure(config):
    config.addinivalue_line("markers", "simulated_node: relies on the sandbox's Pod outcomes")
    config.addinivalue_line("markers", "own_sandbox: starts a cluster without the shared fixture")
