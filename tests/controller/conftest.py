import pytest

from helmrunner.api.resources import HELM_REPOSITORY
from tests.support.controller import DEDICATED


@pytest.fixture
def create_repository(kube, namespace):
    """Creates a HelmRepository that no controller process sees. Returns it as a dictionary."""

    async def create(name, *, labels=None, **metadata):
        labels = {DEDICATED: "nobody", **(labels or {})}
        return await kube.create(
            HELM_REPOSITORY,
            {
                "apiVersion": HELM_REPOSITORY.api_version,
                "kind": HELM_REPOSITORY.kind,
                "metadata": {"namespace": namespace, "name": name, "labels": labels, **metadata},
                "spec": {"url": "http://127.0.0.1:1", "interval": "1h"},
            },
        )

    return create
