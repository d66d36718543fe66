"""Holding a simulated Pod in one state until the test moves it on."""

from helmrunner.api.resources import POD
from helmrunner.sandbox.outcomes import OUTCOME
from tests.support.waiting import eventually


async def find(kube, namespace, outcome):
    """Waits for a Pod that has this outcome, and returns its name."""

    async def named():
        for pod in await kube.list(POD, namespace):
            if pod["metadata"].get("annotations", {}).get(OUTCOME) == outcome:
                return pod["metadata"]["name"]
        return None

    return await eventually(named)


async def change(kube, namespace, outcome, *, to=None):
    """Gives that Pod another outcome, by default success."""
    name = await find(kube, namespace, outcome)
    await kube.patch(POD, namespace, name, {"metadata": {"annotations": {OUTCOME: to}}})
