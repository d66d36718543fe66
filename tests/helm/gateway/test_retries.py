"""Which transient error of the API server, if any, explains a failure of Helm."""

import pytest

from helmrunner.helm.gateway.messages import Reply, Request
from helmrunner.helm.gateway.retries import Retrier

TIMEOUT = "context deadline exceeded"
APPS = "/apis/apps/v1/namespaces/apps"
OK = Reply(200, b"{}")
BUSY = Reply(429, Reply.failure(429, "TooManyRequests", "busy").body, (("Retry-After", "5"),))


def awaits_deployments(address):
    return address.plural == "deployments"


async def met(request, *replies):
    retrier = Retrier()
    for reply in replies:

        async def once(reply=reply):
            return reply

        await retrier.send(request, once)
    return retrier


@pytest.mark.parametrize(
    ("request_", "replies", "cause"),
    [
        (Request("PATCH", f"{APPS}/deployments/web"), [BUSY, OK], ""),
        (Request("GET", f"{APPS}/deployments"), [BUSY, OK], ""),
        (Request("GET", f"{APPS}/replicasets"), [BUSY], ""),
        (Request("DELETE", "/api/v1/namespaces/apps/secrets/old"), [BUSY], ""),
        (Request("GET", f"{APPS}/deployments", {"watch": "true"}), [BUSY], "busy"),
    ],
)
async def test_only_a_blind_wait_excuses_unready_objects(request_, replies, cause):
    retrier = await met(request_, *replies)
    assert retrier.transient_cause(TIMEOUT, timed_out=True, awaits=awaits_deployments) == cause
    assert retrier.transient_cause(TIMEOUT, timed_out=True) == "busy"


async def test_a_quota_is_known_in_helms_words():
    said = 'pods "web" is forbidden: exceeded quota: small, requested: pods=1'
    retrier = await met(Request("POST", f"{APPS}/pods"), Reply.failure(403, "Forbidden", said))
    assert retrier.denied(f"failed to create resource: {said}")
    assert not retrier.denied(TIMEOUT)
