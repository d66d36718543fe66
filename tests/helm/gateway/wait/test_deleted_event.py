"""Helm may be told that an object is gone only when that ends its wait rightly."""

import json

import pytest

from helmrunner.helm.gateway.messages import Request
from helmrunner.helm.gateway.wait.deletions import DeletedEvent

JOBS = "/apis/batch/v1/namespaces/apps/jobs"
ROLES = "/apis/rbac.authorization.k8s.io/v1/clusterroles"
DELETE = Request("DELETE", f"{JOBS}/hook")


def listing(*names, **metadata):
    items = [{"metadata": {"name": name}} for name in names]
    metadata = {"resourceVersion": "7", **metadata}
    return {"apiVersion": "batch/v1", "kind": "JobList", "metadata": metadata, "items": items}


def event_after(*steps):
    events = DeletedEvent()
    for step in steps:
        if isinstance(step, Request):
            events.note_write(step)
        else:
            events.note_list(Request("GET", JOBS), step)
    return events.take_event(Request("GET", JOBS, {"watch": "true"}))


def test_the_one_deleted_object_is_reported_gone():
    assert json.loads(event_after(DELETE, listing("other"))) == {
        "type": "DELETED",
        "object": {
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"name": "hook", "namespace": "apps", "resourceVersion": "7"},
        },
    }


@pytest.mark.parametrize(
    "steps",
    [
        pytest.param([DELETE, listing("hook")], id="it is still there"),
        pytest.param([DELETE, listing(**{"continue": "x"})], id="it may be on the next page"),
        pytest.param([Request("DELETE", f"{ROLES}/r"), DELETE, listing()], id="there is another"),
        pytest.param([Request("DELETE", f"{ROLES}/hook"), listing()], id="another kind"),
        pytest.param([DELETE, Request("POST", JOBS), listing()], id="made before the list"),
        pytest.param([DELETE, listing(), Request("POST", JOBS)], id="made before the watch"),
    ],
)
def test_nothing_is_reported(steps):
    assert event_after(*steps) is None
