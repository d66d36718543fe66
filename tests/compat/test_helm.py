"""Programs that configure the Helm runner as release 447a852 did keep working."""

import dataclasses
import importlib
from unittest import mock

import pytest

from helmrunner.helm.actions.concurrency import Capacity
from helmrunner.helm.context import ReleaseOptions
from helmrunner.helm.release import Release


@pytest.mark.parametrize("name", ["admit", "examine", "pinned", "source_revision", "why_keep"])
def test_assigning_to_a_release_sets_its_option(name):
    release = Release(mock.Mock(), mock.Mock(), mock.Mock(), mock.Mock())
    assert getattr(release, name) == getattr(ReleaseOptions(), name)
    setattr(release, name, mock.sentinel.value)
    assert release.options == ReleaseOptions(**{name: mock.sentinel.value})


async def test_an_assigned_admit_refuses_a_slot():
    capacity = Capacity(working=1, waiting=1)
    capacity.admit = lambda: 1 / 0
    with pytest.raises(ZeroDivisionError):
        async with capacity.slot(None):
            pass


async def test_an_attempt_is_built_and_used_by_its_old_names():
    old = importlib.import_module("helmrunner.helm.attempt")
    preparation = importlib.import_module("helmrunner.helm.preparation")
    cluster, store, opening = mock.AsyncMock(), mock.Mock(), mock.Mock()
    cluster.kube.find.return_value = None
    attempt = old.Attempt("install", None, cluster, None, "apps", store, opening, values=None)
    await preparation.create_namespace(attempt=attempt)
    assert (attempt.store, attempt.opening) == (store, opening)
    assert attempt.log.lines() == ["created Namespace apps"]


def test_a_preview_takes_facilities_and_can_be_copied():
    old = importlib.import_module("helmrunner.helm.preview")
    preview = old.Preview(facilities="shared", release="web", chart=None, values=None)
    copied = dataclasses.replace(preview, kube_version="1.33")
    assert (copied.facilities, copied.context, copied.release) == ("shared", "shared", "web")
