import asyncio
from types import SimpleNamespace
from unittest import mock

import pytest

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.controller.releases.requests.cancel import RunningActions


@pytest.mark.parametrize("is_read_since", [False, True])
async def test_input_that_changes_before_an_action_counts_unless_it_was_read(is_read_since):
    spec = {"interval": "1h", "chartRef": {"kind": "OCIRepository", "name": "web"}}
    release = HelmRelease.parse({"metadata": {"namespace": "a", "name": "web"}, "spec": spec})
    gates = SimpleNamespace(cancel_health_check_on_new_revision=True)
    store, settings = {release.key: release}, SimpleNamespace(feature_gates=gates)
    actions = RunningActions(SimpleNamespace(store=lambda _: store, settings=settings))
    ended = []

    actions.reconsider(release.key)
    if is_read_since:
        actions.forget_changes(release.key)
    helm, why = SimpleNamespace(end_wait=ended.append), mock.AsyncMock(return_value="of values")
    with actions.cancellable(release, helm, why):
        await asyncio.sleep(0)  # The check is a task that needs one turn of the loop.
    assert ended == ([] if is_read_since else ["the wait was ended because of values"])
