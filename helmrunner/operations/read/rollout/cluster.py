"""Reads the releases that may lead or follow, as far as a command's user may."""

import contextlib
from collections.abc import Iterable

import pydantic

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import HELM_RELEASE
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient
from helmrunner.operations.read import listing
from helmrunner.operations.read.rollout.graph import Visible
from helmrunner.operations.read.rollout.participant import Participant


async def read(kube: KubeClient, namespace: str, *, no_cross_namespace: bool = False) -> Visible:
    """All namespaces, since a leader may be in any. An empty `namespace` insists on that.

    A user without that right gets `namespace`, and those that its followers name.
    """
    try:
        return Visible(await _list(kube, ""), None, no_cross_namespace)
    except errors.Forbidden:
        if not namespace:
            raise
    found, tried, allowed = await _list(kube, namespace), {namespace}, {namespace}
    while others := leaders_namespaces(found) - tried:
        tried |= others
        for other in sorted(others):
            with contextlib.suppress(errors.Forbidden):
                found += await _list(kube, other)
                allowed.add(other)
    return Visible(found, allowed, no_cross_namespace)


def leaders_namespaces(participants: Iterable[Participant]) -> set[str]:
    """The namespaces of the leaders that they name."""
    return {
        leader.namespace
        for each in participants
        if each.member.follows
        for leader in each.member.follows.keys(each.key.namespace)
    }


async def _list(kube: KubeClient, namespace: str) -> list[Participant]:
    try:
        objects = await kube.list(HELM_RELEASE, namespace)
    except errors.NotFound:
        raise listing.missing_crd() from None
    found = []
    for obj in objects:
        with contextlib.suppress(pydantic.ValidationError):  # The controller cannot read it either.
            release = HelmRelease.parse(obj)
            found.append(Participant.of(release, listing.summarize(release)))
    return [each for each in found if each]
