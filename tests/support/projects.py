"""ReleaseProjects, as data and in the shared cluster."""

import pytest

from helmrunner.api.project import ReleaseProject
from helmrunner.api.resources import RELEASE_PROJECT
from helmrunner.release.projects import ProjectSet


def manifest(name, *, namespace="team", **spec):
    """By default it governs one namespace, and permits any source."""
    return {
        "apiVersion": RELEASE_PROJECT.api_version,
        "kind": RELEASE_PROJECT.kind,
        "metadata": {"name": name},
        "spec": {"namespaces": {"names": [namespace]}, "sources": ["*"]} | spec,
    }


def project_set(*others, labels=None, **spec):
    """Of the namespace `team`, with a project `shop` of this spec."""
    every = map(ReleaseProject.parse, [manifest("shop", **spec), *others])
    return ProjectSet.of(every, "team", labels or {})


@pytest.fixture
async def project(kube, namespace):
    """Sets the whole spec of a project that is named as the test's namespace and governs it."""

    async def apply(**spec):
        wanted = manifest(namespace, namespace=namespace, **spec)
        return await kube.apply(RELEASE_PROJECT, wanted, manager="test")

    yield apply
    await kube.delete(RELEASE_PROJECT, "", namespace)
