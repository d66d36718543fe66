"""Tries the custom resources of releases against the CRDs that a change has altered."""

import json
import re
from collections.abc import Collection

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import CRD, Object
from helmrunner.concurrency.tasks import run_all
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient
from helmrunner.masking.masker import Masker
from helmrunner.masking.objects import mask
from helmrunner.operations.follow import Step
from helmrunner.preview.render import PreviewError
from helmrunner.release.objects import manifest, rejection
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.sandbox.check import kinds, providers, updates
from helmrunner.sandbox.check.objects import Objects
from helmrunner.sandbox.check.plan import Plan
from helmrunner.sandbox.check.updates import Report

Definitions = dict[tuple[str, str], list[Object]]
"""The versions of each CRD, by its group and kind."""

_UNDECLARED = re.compile(r"([\w-]+): field not declared in schema")


async def definitions(kube: KubeClient) -> Definitions:
    specs = (each["spec"] for each in await kube.list(CRD))
    return {(spec["group"], spec["names"]["kind"]): spec["versions"] for spec in specs}


async def altered(objects: Objects, before: Definitions) -> Definitions:
    """The earlier definitions of the CRDs that have changed or gone, once discovery agrees."""
    now = await definitions(objects.kube)
    found = {name: versions for name, versions in before.items() if now.get(name) != versions}
    for (group, kind), versions in found.items():
        served = {each["name"] for each in now.get((group, kind), ()) if each["served"]}
        for name in {each["name"] for each in versions} - served:
            await kinds.wait_until_gone(objects.kube, kinds.Kind(group, name, kind))
    objects.discovery.invalidate()
    return found


async def check(
    objects: Objects,
    plan: Plan,
    releases: Collection[HelmRelease],
    old: Definitions,
    report: Report,
) -> None:
    """Renders each release, and gives its objects of the `old` kinds a dry run."""
    async with providers.previews_of(plan) as (renderer, _):

        async def one(release: HelmRelease) -> None:
            try:
                async with renderer.plan(release) as planned:
                    values, rendered = (
                        planned.preview.values,
                        (await planned.preview.render()).objects,
                    )
            except PreviewError as error:
                message = (
                    f"it does not render, so it is not tried against the changed CRDs: {error}"
                )
                report(Step(release.key, "NotChecked", message, warning=True))
                return
            masker = Masker.of(release, values, objects=rendered)
            for obj in rendered:
                id_ = ObjectId.of(obj)
                versions, namespace = (
                    old.get((id_.group, id_.kind)),
                    id_.namespace or release.target_namespace,
                )
                placed = obj | {"metadata": manifest.metadata_of(obj) | {"namespace": namespace}}
                if (
                    versions
                    and id_.name
                    and (cause := await _why_refused(objects, placed, versions))
                ):
                    message = (
                        f"HelmRelease '{release.key}' has it, and its CRD has changed: {cause}"
                    )
                    report(
                        updates.failure(ObjectId.of(mask(placed, masker)), masker.message(message))
                    )

        await run_all(one, releases)


async def _why_refused(objects: Objects, obj: Object, old: list[Object]) -> str:
    kind = kinds.Kind.of(obj)
    try:
        await objects.apply(obj, None, dry_run=True)
    except errors.UnknownKind:
        was_served = any(each["name"] == kind.version and each["served"] for each in old)
        return f"{kind} is not served any more" if was_served else ""
    except errors.ApiError as error:
        cause = rejection.message(error.status) or str(error)
        # A field that the old CRD did not know either is not the change's fault.
        unknown = _UNDECLARED.findall(cause)
        is_old = unknown and not any(f'"{name}"' in json.dumps(old) for name in unknown)
        return "" if is_old else cause
    return ""
