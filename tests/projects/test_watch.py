"""Reading projects from a cluster that may lack their CRD, or the right to list them."""

import pytest

from helmrunner.api import crds
from helmrunner.api.resources import CRD, RELEASE_PROJECT
from helmrunner.kube import errors
from helmrunner.projects import watch as projects_watch
from helmrunner.projects.reader import ProjectReader, ProjectsUnreadable
from helmrunner.projects.watch import ProjectWatch
from tests.support.projects import manifest
from tests.support.runner import recording
from tests.support.waiting import eventually


async def test_a_missing_crd_means_no_projects_until_it_appears(
    kube, namespace, project, monkeypatch
):
    monkeypatch.setattr(projects_watch, "POLL_SECONDS", 0.1)
    definition, nobody = crds.project_definition(), kube.impersonating("nobody")
    name, notified = definition["metadata"]["name"], []

    async def is_absent():
        assert await kube.find(CRD, "", name) is None
        try:
            assert not await ProjectReader(nobody).of(namespace)
        except ProjectsUnreadable as error:
            raise AssertionError(error) from None

    async def is_created():
        try:
            return await project()
        except errors.NotFound:
            return None

    async with ProjectWatch(kube) as watch:
        watch.subscribe(notified.append)
        await kube.delete(CRD, "", name)
        try:
            await eventually(is_absent)
            assert not await watch.of(namespace)
        finally:
            await kube.create(CRD, definition)
        await eventually(is_created)
        await eventually(lambda: notified == [namespace])
        with recording(kube, monkeypatch) as sent:
            assert (await watch.of(namespace)).names == (namespace,)
            assert not await watch.of("default")
        assert sent == []

    async with ProjectWatch(nobody) as watch:
        with pytest.raises(
            ProjectsUnreadable, match=r"cannot read the ReleaseProjects: .* forbidden"
        ):
            await watch.of("default")


@pytest.mark.parametrize(
    ("spec", "complaint"),
    [
        ({"namespaces": {}}, "set names, selector or both"),
        ({"sources": ["charts.test"]}, r"spec.sources\[0\]"),
        ({"destinations": [{"cluster": "staging"}]}, r"destinations\[0\].cluster"),
        ({"deniedKinds": [{"group": "apps/v1", "kind": "Deployment"}]}, r"deniedKinds\[0\].group"),
        ({"signingKeys": [{"name": "a", "publicKey": "4AEE18F83AFDEB23"}]}, "publicKey"),
    ],
)
async def test_a_rule_that_could_never_match_is_refused(kube, spec, complaint):
    with pytest.raises(errors.ApiError, match=complaint):
        await kube.apply(RELEASE_PROJECT, manifest("bad", **spec), dry_run=True)
