import sys

import pytest

from tests.support.loopback import LeftLoopback


@pytest.mark.parametrize(
    "event",
    [
        ("socket.connect", None, ("192.0.2.1", 80)),
        ("socket.getaddrinfo", "host.invalid", 443, 0, 0, 0),
        ("socket.gethostbyname", "host.invalid"),
    ],
)
def test_the_guard_refuses_other_addresses(only_loopback, event):
    """Only the event that precedes such a call is raised, so no socket is involved."""
    sys.audit("socket.connect", None, ("127.0.0.1", 80))
    with pytest.raises(LeftLoopback):
        sys.audit(*event)
    assert only_loopback.pop()
