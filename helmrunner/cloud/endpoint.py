"""Where a provider says that one of its clusters is."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import yarl

from helmrunner.cloud.errors import CloudError


@dataclass(frozen=True)
class Endpoint:
    server: str
    ca: bytes | None
    """None for the system's authorities."""


@dataclass(frozen=True)
class ClusterLogin:
    endpoint: Endpoint
    token: str = field(repr=False)


def url_of(address: str) -> yarl.URL:
    try:
        url = yarl.URL(address if "://" in address else f"https://{address}")
        if url.scheme == "https" and url.host:
            return url.origin()
    except ValueError:
        pass
    raise CloudError("the cluster's address is not an https URL")


def choose(known: Sequence[Endpoint], address: str) -> Endpoint:
    """The one at `address`, or else the first. A tenant's word alone directs no token anywhere."""
    if not known:
        raise CloudError("the cluster has no address yet")
    for each in known:
        url = url_of(each.server)
        if not address or (url.host, url.port) == (url_of(address).host, url_of(address).port):
            return Endpoint(str(url), each.ca)
    servers = ", ".join(each.server for each in known)
    raise CloudError(f"the address is not one of the cluster's ({servers}), so it gets no token")
