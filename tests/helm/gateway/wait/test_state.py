"""The orders of events that a cluster cannot be made to produce on demand."""

import json

import pytest

from helmrunner.helm.gateway.messages import Address, Request
from helmrunner.helm.gateway.wait import deletions
from helmrunner.helm.gateway.wait.health import Criteria
from helmrunner.helm.gateway.wait.state import Wait
from helmrunner.kube import errors
from helmrunner.release import record
from helmrunner.release.health import HealthChecks

JOBS = Address("batch", "v1", "apps", "jobs")
LIST = Request("GET", JOBS.path)
RUNNING = {"phase": "Running", "started_at": "2030-01-01T00:00:00Z"}


def job(ended="", *, name="once", ttl=None, hook=False):
    annotations = {"helm.sh/hook": "post-install"} if hook else {}
    conditions = [{"type": ended, "status": "True"}] if ended else []
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name, "namespace": "apps", "uid": "1", "annotations": annotations},
        "spec": {"ttlSecondsAfterFinished": ttl},
        "status": {"conditions": conditions},
    }


def pending(names, **runs):
    """A record with Jobs of these names in its manifest, and hooks with these last runs."""
    body = {
        "name": "web",
        "namespace": "apps",
        "version": 1,
        "info": {"status": "pending-install"},
        "manifest": "\n---\n".join(json.dumps(job(name=name)) for name in names),
        "hooks": [{"kind": "Job", "name": name, "last_run": run} for name, run in runs.items()],
    }
    return record.encode({"metadata": {"creationTimestamp": "2030"}, "data": {}}, body)


async def after(*steps, jobs=True):
    """Each step is a record that Helm stores, or a request with the object in its reply."""
    wait = Wait(Criteria(HealthChecks(), jobs=jobs))
    for step in steps:
        if isinstance(step, tuple):
            method, obj = step
            wait.note(Request(method, f"{JOBS.path}/{obj['metadata']['name']}"), obj)
        else:
            await wait.note_record(step)
    return wait


async def applied(obj, *, hook=False, **options):
    records = [pending([], once={}), pending([], once=RUNNING)] if hook else [pending(["once"])]
    return await after(*records, ("PATCH", obj), **options)


async def shown(wait, type_, obj):
    return await wait.review_event(JOBS, {"type": type_, "object": obj})


async def listed(wait, *items, **metadata):
    return (await wait.review_list(LIST, {"metadata": metadata, "items": list(items)}))["items"]


def condition_types(obj):
    return {each["type"] for each in obj["status"]["conditions"]}


ONCE, OLD = pending(["once"]), job(name="old")
TWINS = [pending(["once"], once={}), pending(["once"], once=RUNNING), ("PATCH", job(hook=True))]


@pytest.mark.parametrize(
    ("steps", "ends"),
    [
        ([ONCE, ("PATCH", job())], True),
        ([ONCE, ("GET", job())], True),
        ([ONCE, ("PATCH", job(hook=True))], True),
        ([ONCE, ("PATCH", job()), ("DELETE", OLD)], True),
        ([ONCE, ("PATCH", job()), ("PATCH", OLD), ("GET", OLD), ("DELETE", OLD)], True),
        ([pending(["once"], once=RUNNING), ("PATCH", job())], True),
        ([*TWINS, ("PATCH", job())], True),
        (TWINS, False),
        ([pending(["old"]), ("PATCH", OLD), ("GET", job()), ("GET", job())], False),
        ([("GET", job()), pending(["once"], old={}), ("DELETE", OLD)], False),
        ([pending(["once"], old={}), ("PATCH", job()), pending(["once"], old=RUNNING)], False),
    ],
)
async def test_only_an_object_of_the_manifest_ends_the_wait_for_health(steps, ends):
    wait = await after(*steps)
    await listed(wait, job("Failed"))
    assert (wait.refusal is not None) is ends


async def test_once_all_were_healthy_helm_is_shown_nothing_else():
    wait = await after(pending(["once", "old"]), ("PATCH", job()), ("PATCH", OLD))
    await shown(wait, "MODIFIED", job("Complete"))
    assert "Reconciling" in condition_types((await shown(wait, "MODIFIED", job()))["object"])
    await listed(wait, job("Complete"), job("Complete", name="old"))
    for type_ in ("MODIFIED", "DELETED"):
        event = await shown(wait, type_, job("Failed"))
        assert (event["type"], wait.refusal) == ("MODIFIED", None)
        assert "Complete" in condition_types(event["object"])


async def test_a_job_that_is_not_waited_for_does_not_end_the_wait():
    wait = await applied(job(), jobs=False)
    await listed(wait, job("Failed"))
    assert wait.refusal is None


async def test_what_needs_no_change_is_not_encoded_again():
    wait = await applied(job(), hook=True)
    event = {"type": "MODIFIED", "object": job()}
    assert await wait.review_event(JOBS, event) is event
    listing = {"metadata": {}, "items": [job(), OLD]}
    assert await wait.review_list(LIST, listing) is listing


@pytest.mark.parametrize("hook", [False, True])
async def test_a_job_that_expired_before_the_list_is_shown_as_complete(hook):
    wait = await applied(job(ttl=0), hook=hook)
    assert await listed(wait, **{"continue": "more"}) == []
    assert "Complete" in condition_types((await listed(wait))[0])
    assert wait.awaited() == {}


async def test_a_hook_that_was_seen_failing_stays_failed_once_it_has_expired():
    wait = await applied(job(ttl=0), hook=True)
    event = await shown(wait, "DELETED", job("Failed", ttl=0))
    assert "Failed" in condition_types(event["object"])
    assert "Failed" in condition_types((await listed(wait))[0])


async def test_a_job_that_is_deleted_while_running_has_not_succeeded():
    wait = await applied(job(ttl=0))
    assert (await shown(wait, "DELETED", job(ttl=0)))["type"] == "DELETED"
    assert await listed(wait) == []
    assert [health.message for health in wait.awaited().values()] == ["it does not exist"]


async def test_an_interruption_spares_an_action_with_nothing_to_wait_for():
    wait = await applied(job())
    wait.interrupt("changed")
    await listed(wait, job("Complete"))
    assert wait.refusal is None


async def test_a_job_whose_end_is_lost_has_not_succeeded():
    class Forgetful:
        async def watch(self, *_, **__):
            raise errors.from_status(410, {"message": "too old resource version"})
            yield

    running = job(ttl=0)
    running["metadata"]["resourceVersion"] = "1"
    wait = await applied(running)
    (gone,) = wait.expired_jobs(LIST, {"metadata": {}, "items": []})
    await wait.review_event(JOBS, await deletions.deletion_event(Forgetful(), gone))
    assert await listed(wait) == []
    assert [health.message for health in wait.awaited().values()] == ["it does not exist"]
