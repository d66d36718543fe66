"""Lists many objects of one kind, in place of a request for each.

A list only saves reads. If it fails, as without the right to list, callers read each object.
"""

import contextlib
from collections.abc import Callable, Iterable, Mapping

from helmrunner.api.resources import CRD, Object, Resource
from helmrunner.concurrency.tasks import run_all
from helmrunner.helm.objects import Located
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient
from helmrunner.release.objects.manifest import ObjectId

MANY = 16
"""A list pays off from this many objects of one kind in one namespace."""
NAMES_PER_READ = 50
"""How many names a list may return for each read that it should save."""
_LISTS_AT_ONCE = 8
_NAMES_PER_PAGE = 500
_OBJECTS_PER_PAGE = 100

_Groups = dict[tuple[Resource, str], list[ObjectId]]


async def names(kube: KubeClient, resource: Resource, namespace: str, most: int) -> set[str] | None:
    """The names of all objects. None if there are more than about `most`, or the list fails."""
    found: set[str] = set()
    size = min(most, _NAMES_PER_PAGE)
    pages = kube.without_waiting().pages(resource, namespace, metadata_only=True, size=size)
    try:
        async with contextlib.aclosing(pages):
            async for page in pages:
                found.update(item["metadata"]["name"] for item in page.items)
                if len(found) >= most:
                    return None
    except errors.KubeError:
        return None
    return found


async def missing(kube: KubeClient, located: Iterable[Located]) -> set[ObjectId]:
    """The objects that a list shows not to exist. The others may or may not."""
    found: set[ObjectId] = set()

    async def find(group: tuple[Resource, str]) -> None:
        ids = groups[group]
        if (existing := await names(kube, *group, len(ids) * NAMES_PER_READ)) is not None:
            found.update(id_ for id_ in ids if id_.name not in existing)

    if groups := _large_groups(located):
        await run_all(find, groups, _LISTS_AT_ONCE)
    return found


async def labelled(
    kube: KubeClient,
    located: Iterable[Located],
    labels: Mapping[str, str],
    *,
    metadata_only: Callable[[ObjectId], bool],
) -> dict[ObjectId, Object]:
    """The live objects that a list by `labels` finds. The others may or may not exist."""
    found: dict[ObjectId, Object] = {}
    selector = ",".join(f"{name}={value}" for name, value in labels.items())

    async def find(group: tuple[Resource, str]) -> None:
        ids = {id_.name: id_ for id_ in groups[group]}
        brief = metadata_only(groups[group][0])
        size = _NAMES_PER_PAGE if brief else _OBJECTS_PER_PAGE
        pages = kube.without_waiting().pages(
            *group, labels=selector, metadata_only=brief, size=size
        )
        with contextlib.suppress(errors.KubeError):
            async for page in pages:
                items = {item["metadata"]["name"]: item for item in page.items}
                found.update({ids[name]: items[name] for name in items.keys() & ids.keys()})

    # A page of CRDs can be so large that parsing it would block the event loop.
    if groups := _large_groups(each for each in located if each.id.kind != CRD.kind):
        await run_all(find, groups, _LISTS_AT_ONCE)
    return found


def _large_groups(located: Iterable[Located]) -> _Groups:
    groups: _Groups = {}
    for each in located:
        if each.resource and each.id.name:
            groups.setdefault((each.resource, each.id.namespace), []).append(each.id)
    return {group: ids for group, ids in groups.items() if len(ids) >= MANY}
