"""Checks the versions of many releases, in little memory and without holding up the event loop."""

import asyncio
import marshal
from collections import defaultdict
from collections.abc import Mapping

from helmrunner.api.resources import HELM_RELEASE, Key
from helmrunner.concurrency.tasks import cancel_and_wait
from helmrunner.concurrency.turns import Turns
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient
from helmrunner.operations.read import listing
from helmrunner.operations.read.listing import Summary
from helmrunner.operations.read.outdated import Permit, Row, Survey


async def read(
    kube: KubeClient, wanted: Mapping[Key, Summary], namespace: str
) -> list[list[bytes]]:
    """The releases as they are now, packed, and grouped by their source and chart."""
    alike = defaultdict(list)
    try:
        async for page in kube.pages(HELM_RELEASE, namespace):
            for obj in page.items:
                if summary := wanted.get(Key.of(obj)):
                    alike[summary.source, summary.wanted_chart].append(marshal.dumps(obj))
    except errors.NotFound:
        raise listing.missing_crd() from None
    return list(alike.values())


async def check(survey: Survey, groups: list[list[bytes]], permit: Permit) -> list[Row]:
    """The groups run side by side, so that a slow source delays no other.

    Within a group, the first release asks the source, and the others then find its answer.
    """
    turns, rows, tasks = Turns(), list[Row](), []

    async def check_group(group: list[bytes]) -> None:
        while group:
            await turns.wait()
            rows.append(await survey.of_object(marshal.loads(group.pop()), permit))

    try:
        for group in groups:
            await turns.wait()
            tasks.append(asyncio.create_task(check_group(group)))
        while tasks:
            await tasks[-1]
            tasks.pop()
    finally:
        await cancel_and_wait(*tasks)
    return sorted(rows, key=lambda row: (row.namespace, row.name))
