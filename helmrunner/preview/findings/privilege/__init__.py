"""More privilege: rights in the API, access to nodes, ways in from outside, and webhooks."""

from collections.abc import Iterator, Sequence

from helmrunner.preview.findings import Finding
from helmrunner.preview.findings.privilege import exposure, pods, rbac, webhooks
from helmrunner.preview.findings.transition import Transition


def of(transitions: Sequence[Transition]) -> Iterator[Finding]:
    for group in (rbac, pods, exposure, webhooks):
        yield from group.of(transitions)
