"""A release's Pods: their logs, and deleting one."""

import contextlib
from collections.abc import AsyncGenerator
from typing import Annotated

from fastapi import APIRouter, Path, Query

from helmrunner.operations.effects.pods import of_delete
from helmrunner.operations.read import logs
from helmrunner.operations.write.delete_pod import delete, find
from helmrunner.server.auth.authorization import Permission
from helmrunner.server.context import NAME, RELEASE, Grant, requires
from helmrunner.server.http import sse
from helmrunner.server.models import Body
from helmrunner.server.models.operations import Done, DryRun
from helmrunner.server.models.releases import LogLines, LogNote

router = APIRouter(prefix=RELEASE, tags=["pods"])


class LogsOpened(Body):
    containers: list[str]
    """Those of the selected Pods, whether or not they are streamed."""


@router.get("/logs", **sse.route_options("`open`, then `lines` and `note` events, then `end`."))
async def stream_logs(
    grant: Annotated[Grant, requires(Permission.LOGS)],
    pod: Annotated[str, Query(description="Default: all.")] = "",
    container: Annotated[str, Query(description="Default: all.")] = "",
    follow: bool = False,
    tail: Annotated[int | None, Query(ge=0, le=2**31, description="Lines per container.")] = None,
    since: Annotated[int | None, Query(ge=1, le=2**31, description="Seconds.")] = None,
    previous: bool = False,
    timestamps: bool = False,
) -> sse.EventStream:
    query = logs.Query(pod, container, tail, since, previous, timestamps)

    async def events() -> AsyncGenerator[sse.StreamEvent]:
        async with grant.open_view() as view:
            yield "open", LogsOpened(containers=await logs.check(view, query, following=follow))
            reading = (logs.follow if follow else logs.read)(view, query)
            async with contextlib.aclosing(reading):
                async for item in reading:
                    if isinstance(item, logs.Lines):
                        yield "lines", LogLines(**vars(item))
                    else:
                        yield "note", LogNote(**vars(item))
        yield "end", None

    return sse.EventStream.under(grant, events())


@router.delete("/pods/{pod}")
async def delete_pod(
    grant: Annotated[Grant, requires(Permission.DELETE_POD)],
    pod: Annotated[str, Path(pattern=NAME)],
    pod_namespace: Annotated[
        str, Query(alias="podNamespace", description="Needed only if the name is ambiguous.")
    ] = "",
    dry_run: DryRun = False,
) -> Done:
    """Deletes a Pod that is an object of the release, or is owned by one."""
    if dry_run:
        await grant.require(Permission.GET)
    async with grant.open_view() as view:
        if dry_run:
            effects = of_delete(view.release, await find(view, pod, namespace=pod_namespace))
            return Done(changed=False, message=f"Pod {pod} would be deleted", effects=effects)
        message = f"Pod {await delete(view, pod, namespace=pod_namespace)} deleted"
    warnings = await grant.audit(view.release, "PodDeleted", message)
    return Done(changed=True, message=message, warnings=warnings)
