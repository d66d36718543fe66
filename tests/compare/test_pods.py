import pytest

from helmrunner.api import resources
from helmrunner.compare import diagnosis, pods
from helmrunner.release.health.pods import container_at_fault, trouble
from tests.support.waiting import eventually

PROBE = {"exec": {"command": ["true"]}}
RUNNING = {"running": {"startedAt": "2031-01-01T00:00:00Z"}}


def pod(state=None, *, spec=None, last=None, ready=False, started=True, **status):
    container = {"name": "app", "state": state, "ready": ready, "started": started}
    container["lastState"] = {"terminated": last} if last else {}
    return {
        "spec": {"containers": [{"name": "app", "image": "app:1"} | (spec or {})]},
        "status": {"containerStatuses": [container] if state else []} | status,
    }


def waiting(reason, message=""):
    return {"waiting": {"reason": reason, "message": message}}


UNSCHEDULED = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (pod(), None),
        (pod(waiting("ContainerCreating")), None),
        (pod(RUNNING, ready=True, spec={"readinessProbe": PROBE}), None),
        (pod({"terminated": {"exitCode": 0}}, phase="Succeeded"), None),
        (pod(waiting("ErrImagePull")), "container app cannot pull image app:1 (ErrImagePull)"),
        (
            pod(waiting("CrashLoopBackOff"), last={"exitCode": 3, "reason": "Error"}),
            "container app is in CrashLoopBackOff: it exited with code 3",
        ),
        (
            pod(waiting("CrashLoopBackOff"), last={"exitCode": 137, "reason": "OOMKilled"}),
            "container app is in CrashLoopBackOff: it ran out of memory (OOMKilled, exit code 137)",
        ),
        (
            pod(waiting("CreateContainerConfigError", 'secret "db" not found')),
            'container app cannot start: CreateContainerConfigError: secret "db" not found',
        ),
        (
            pod(RUNNING, spec={"readinessProbe": PROBE}),
            "container app is not passing its readiness probe",
        ),
        (
            pod(RUNNING, started=False, spec={"startupProbe": PROBE, "readinessProbe": PROBE}),
            "container app has not passed its startup probe",
        ),
        (pod({"terminated": {"exitCode": 2}}, phase="Failed"), "container app exited with code 2"),
        (pod(phase="Failed", reason="Evicted", message="low on disk"), "Evicted: low on disk"),
        (pod(conditions=[UNSCHEDULED | {"message": "no cpu"}]), "Unschedulable: no cpu"),
    ],
)
def test_trouble(given, expected):
    assert trouble(given) == expected


def test_an_init_container_is_blamed_before_those_that_wait_for_it():
    failed = {"name": "setup", "state": {"terminated": {"exitCode": 1}}}
    given = pod(waiting("PodInitializing"), initContainerStatuses=[failed])
    given["spec"]["initContainers"] = [{"name": "setup"}]
    assert trouble(given) == "init container setup exited with code 1"
    assert container_at_fault(given) is failed


def test_the_last_warning_is_the_one_that_says_why():
    messages = ["old", "Failed to pull: denied", "Error: ErrImagePull", "Error: ImagePullBackOff"]
    events = [
        {"reason": "Failed", "message": message, "lastTimestamp": f"2031-01-01T00:00:0{second}Z"}
        for second, message in enumerate(messages)
    ]
    events.append(
        {
            "reason": "BackOff",
            "message": "older, though listed last",
            "metadata": {"creationTimestamp": "2030-01-01T00:00:00Z"},
        }
    )
    assert diagnosis.last_warning(events) == "Failed: Failed to pull: denied"


async def test_pods_are_found_by_owner_and_not_by_label(kube, namespace):
    template = {
        "metadata": {"labels": {"app": "shared"}},
        "spec": {"containers": [{"name": "app", "image": "example.invalid/app:1"}]},
    }
    selector = {"matchExpressions": [{"key": "app", "operator": "In", "values": ["shared", "b"]}]}

    async def deploy(name, replicas):
        spec = {"replicas": replicas, "selector": selector, "template": template}
        obj = {"metadata": {"name": name, "namespace": namespace}, "spec": spec}
        return await kube.create(resources.DEPLOYMENT, obj)

    one, two = await deploy("one", 1), await deploy("two", 2)

    async def all_exist():
        return len(await kube.list(resources.POD, namespace)) == 3

    await eventually(all_exist)
    for owner, expected in ((one, ["one"]), (two, ["two", "two"])):
        found = await pods.pods_of(kube, owner)
        assert [each["metadata"]["name"][:3] for each in found] == expected
