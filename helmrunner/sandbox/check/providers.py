"""Finds the releases that bring a CRD, among those that a check has left out."""

import asyncio
import contextlib
import difflib
from collections.abc import AsyncIterator, Collection

from helmrunner.api.resources import Key
from helmrunner.helm.dry_run.render import api_versions_of, kinds_of
from helmrunner.helm.runner import HelmRunner
from helmrunner.operations.follow import Step
from helmrunner.operations.preview.files import Previews
from helmrunner.preview.cluster_renderer import ClusterRenderer
from helmrunner.preview.offline.capabilities import Capabilities
from helmrunner.sandbox.check.kinds import Kind
from helmrunner.sandbox.check.plan import Plan, release_ref
from helmrunner.sandbox.check.updates import Report
from helmrunner.sources.schemas import AllowedSchemas
from helmrunner.tools import pinned


async def find(
    plan: Plan, wanted: Collection[Kind], among: Collection[Key], report: Report
) -> dict[Kind, Key]:
    """Reads the releases' charts, the likeliest first, until each kind has a release."""
    found: dict[Kind, Key] = {}
    names = ", ".join(sorted(map(str, wanted)))
    report(Step(Key("", "CRD"), "Searching", f"{len(among)} other release(s) for {names}"))
    async with previews_of(plan) as (_, offered):
        plain = await offered.of([])
        for key in sorted(among, key=lambda key: -_likeness(key, wanted)):
            folder_objects = (plan.plain[id_].body for id_ in plan.plain_of(release_ref(key)))
            brought = api_versions_of(kind for obj in folder_objects for kind in kinds_of(obj))
            brought |= await offered.of([plan.releases[key]]) - plain
            found = {kind: key for kind in wanted if kind.capability in brought} | found
            if len(found) == len(wanted):
                break
    return found


@contextlib.asynccontextmanager
async def previews_of(plan: Plan) -> AsyncIterator[tuple[ClusterRenderer, Capabilities]]:
    folder = await asyncio.to_thread(pinned.ensure, ["helm", "kustomize"])
    async with (
        HelmRunner(folder, schema_urls=AllowedSchemas(plan.schema_urls)) as runner,
        Previews(runner, pinned.cache_directory() / "previews").open(plan.cluster) as opened,
    ):
        yield opened


def _likeness(key: Key, wanted: Collection[Kind]) -> float:
    return max(difflib.SequenceMatcher(None, key.name, kind.group).ratio() for kind in wanted)
