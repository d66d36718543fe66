"""The mutex and the options of a release, with no Helm process and no cluster."""

import asyncio
from unittest import mock

import pytest

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.helm.context import ReleaseOptions
from helmrunner.helm.errors import Terminated
from helmrunner.helm.runner import HelmRunner
from helmrunner.release.target import Target

WEB = HelmRelease.parse({"metadata": {"name": "web", "namespace": "a"}, "spec": {"interval": "1h"}})


@pytest.fixture
def unstarted(tmp_path):
    for name in "helm", "kustomize":
        (tmp_path / name).touch(0o755)
    return HelmRunner(tmp_path)


def cluster_at(server):
    return mock.Mock(**{"kube.config.server": server})


@pytest.mark.parametrize(
    ("server", "target", "waits"),
    [
        ("one", Target("web", "a", "a"), True),
        ("one", Target("web", "elsewhere", "a"), True),
        ("one", Target("web", "a", "elsewhere"), False),
        ("one", Target("other", "a", "a"), False),
        ("two", Target("web", "a", "a"), False),
    ],
)
async def test_the_mutex_is_by_server_storage_namespace_and_name(unstarted, server, target, waits):
    async def second():
        async with unstarted.without_dns_lookups().hold(cluster_at(server), WEB, target):
            pass

    async with unstarted.hold(cluster_at("one"), WEB):
        task = asyncio.create_task(second())
        await asyncio.sleep(0)
        assert task.done() is not waits
    await task


async def test_a_refused_action_raises_the_callers_own_error(unstarted):
    options = ReleaseOptions(may_start_action=lambda: 1 / 0)
    async with unstarted.hold(cluster_at("one"), WEB, options=options) as release:
        with pytest.raises(ZeroDivisionError):
            await release.uninstall()
    assert not any(unstarted.context.capacity.counts.values())


async def test_a_second_handle_has_its_own_options_and_is_terminated_with_the_first(unstarted):
    async with unstarted.hold(cluster_at("one"), WEB) as release:
        pinned = release.with_options(ReleaseOptions(pinned=True))
        assert (release.options.pinned, pinned.options.pinned) == (False, True)
        release.terminate("enough")
        with pytest.raises(Terminated, match="enough"):
            async with pinned.control.running(mock.Mock()):
                pass
