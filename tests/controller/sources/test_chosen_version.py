"""A HelmChart whose status an earlier process wrote."""

from helmrunner.api.sources import HelmChart
from tests.support import sources
from tests.support.controller import DEDICATED


async def test_version_that_the_index_does_not_select_is_replaced(scene):
    scene.server.publish("app", "3.0.0+zz", created="2030-01-01T00:00:00Z")
    scene.server.publish("app", "3.0.0+aa", created="2031-01-01T00:00:00Z")
    await scene.apply(sources.repository(scene.server.url))
    await scene.apply(sources.chart(name="named", chart="app", version="3.0.0+zz"))
    named = await scene.until("named", "ChartPullSucceeded", "'3.0.0+zz'")

    # The controller sees it only once it is labelled.
    kube, resource = scene.kube, HelmChart.resource
    unseen = await kube.create(resource, sources.chart(namespace=scene.namespace, version="3.x"))
    status = {"status": named.status.dump()}
    await kube.patch(resource, scene.namespace, "app", status, subresource="status")
    labels = {"metadata": {"labels": {DEDICATED: scene.namespace}}}
    await kube.patch(resource, scene.namespace, unseen["metadata"]["name"], labels)
    await scene.until("app", "ChartPullSucceeded", "'3.0.0+aa'")
