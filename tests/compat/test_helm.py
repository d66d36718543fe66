"""Programs that configure the Helm runner as release 447a852 did keep working."""

from unittest import mock

import pytest

from helmrunner.helm.actions.concurrency import Capacity
from helmrunner.helm.options import ReleaseOptions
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
