"""The orders of events that a cluster cannot be made to produce on demand."""

import json

import pytest

from helmrunner.helm.gateway import expiry
from helmrunner.helm.gateway.messages import Address, Request
from helmrunner.helm.gateway.wait import Criteria, Wait
from helmrunner.kube import errors
from helmrunner.release.health import HealthChecks

JOBS = Address("batch", "v1", "apps", "jobs")


def job(ended="", *, name="once", ttl=None, hook=False):
    annotations = {"helm.sh/hook": "post-install"} if hook else {}
    conditions = [{"type": ended, "status": "True"}] if ended else []
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name, "namespace": "apps", "annotations": annotations},
        "spec": {"ttlSecondsAfterFinished": ttl},
        "status": {"conditions": conditions},
    }


def after(*steps, jobs=True):
    wait = Wait(Criteria(HealthChecks(), jobs=jobs))
    wait.note_record()
    for method, obj in steps:
        wait.note(Request(method, f"{JOBS.path}/{obj['metadata']['name']}"), obj)
    return wait


def event(type_, obj):
    return json.dumps({"type": type_, "object": obj}).encode()


def listed(wait, *items, **metadata):
    body = json.dumps({"metadata": metadata, "items": items}).encode()
    return json.loads(wait.review_list(Request("GET", JOBS.path), body))["items"]


def condition_types(obj):
    return {each["type"] for each in obj["status"]["conditions"]}


@pytest.mark.parametrize(
    ("steps", "ends"),
    [
        ([("PATCH", job())], True),
        ([("GET", job()), ("GET", job())], True),
        ([("GET", job(hook=True)), ("PATCH", job(hook=True))], True),
        ([("PATCH", job()), ("GET", job(name="old")), ("DELETE", job(name="old"))], True),
        ([("PATCH", job(name="other")), ("GET", job())], False),
        ([("PATCH", job(hook=True))], False),
        ([("PATCH", job()), ("DELETE", job(name="old-hook"))], False),
    ],
)
def test_only_an_object_of_the_manifest_ends_the_wait_for_health(steps, ends):
    wait = after(*steps)
    listed(wait, job("Failed"))
    assert (wait.refusal is not None) is ends


def test_a_job_that_is_not_waited_for_does_not_end_the_wait():
    wait = after(("PATCH", job()), jobs=False)
    listed(wait, job("Failed"))
    assert wait.refusal is None


def test_what_needs_no_change_is_not_encoded_again():
    wait = after(("PATCH", job()))
    line = event("MODIFIED", job())
    assert wait.review_event(JOBS.collection, line) is line
    body = json.dumps({"metadata": {}, "items": [job()]}).encode()
    assert wait.review_list(Request("GET", JOBS.path), body) is body


@pytest.mark.parametrize("hook", [False, True])
def test_a_job_that_expired_before_the_list_is_shown_as_complete(hook):
    wait = after(("PATCH", job(ttl=0, hook=hook)))
    assert listed(wait, **{"continue": "more"}) == []
    assert "Complete" in condition_types(listed(wait)[0])
    assert wait.awaited() == {}


def test_a_hook_that_was_seen_failing_stays_failed_once_it_has_expired():
    wait = after(("PATCH", job(ttl=0, hook=True)))
    line = wait.review_event(JOBS.collection, event("DELETED", job("Failed", ttl=0)))
    assert "Failed" in condition_types(json.loads(line)["object"])
    assert "Failed" in condition_types(listed(wait)[0])


def test_a_job_that_is_deleted_while_running_has_not_succeeded():
    wait = after(("PATCH", job(ttl=0)))
    line = event("DELETED", job(ttl=0))
    assert wait.review_event(JOBS.collection, line) is line
    assert listed(wait) == []
    assert [health.message for health in wait.awaited().values()] == ["it does not exist"]


def test_an_interruption_spares_an_action_with_nothing_to_wait_for():
    wait = after(("PATCH", job()))
    wait.interrupt("changed")
    listed(wait, job("Complete"))
    assert wait.refusal is None


async def test_a_job_whose_end_is_lost_has_not_succeeded():
    class Forgetful:
        async def watch(self, *_, **__):
            raise errors.from_status(410, {"message": "too old resource version"})
            yield

    running = job(ttl=0)
    running["metadata"]["resourceVersion"] = "1"
    wait = after(("PATCH", running))
    (gone,) = wait.gone_unseen(Request("GET", JOBS.path), b'{"metadata": {}, "items": []}')
    wait.review_event(JOBS.collection, await expiry.deletion_event(Forgetful(), gone))
    assert listed(wait) == []
    assert [health.message for health in wait.awaited().values()] == ["it does not exist"]
