"""Running the Helm actions that render a chart."""

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING

import orjson

from helmrunner.api import yaml
from helmrunner.api.resources import Object
from helmrunner.helm import postrender
from helmrunner.helm.command import HelmFailed
from helmrunner.helm.errors import Refusal
from helmrunner.helm.outcome import Notice
from helmrunner.helm.schema_guard import Argument
from helmrunner.release import manifest

if TYPE_CHECKING:
    from helmrunner.helm.attempt import Attempt

_NEWLINES_UNCHECKED = Notice(
    "NewlinesUnchecked",
    "the chart cannot be installed without its post-renderers, so a block scalar at the end of "
    "a document may have lost its last newline; Helm 4.2.4 and later do not have this fault",
)


async def run(attempt: "Attempt", arguments: Sequence[Argument]) -> None:
    """An install or an upgrade, with the values and the post-renderers."""
    arguments = [*arguments, *(f"--set={each}" for each in attempt.values.integers)]
    if not postrender.is_needed(attempt.helm_release.spec):
        return await attempt.run_helm(arguments)

    async def transform(stream: bytes) -> bytes:
        rendered = await _rendered_objects(attempt, arguments, stream)
        spec = attempt.helm_release.spec
        changed = await postrender.chain(attempt.programs.kustomize, spec, rendered)
        return await asyncio.to_thread(postrender.as_stream, changed)

    async with postrender.serve(transform) as plugin:
        await attempt.helm(
            [*arguments, *postrender.PLUGIN_ARGUMENTS, "--debug"],
            log=attempt.log,
            capture_stdout=False,
            plugin=plugin,
        )
    return None


async def _rendered_objects(
    attempt: "Attempt", arguments: Sequence[Argument], stream: bytes
) -> list[Object]:
    try:
        if postrender.may_have_lost_newlines(await attempt.programs.helm.known_version(), stream):
            try:
                printed = await attempt.helm([*arguments, "--dry-run=server", "--output=json"])
            except HelmFailed:
                # The chart works only once it is patched, so plain Helm cannot judge it.
                attempt.notices.append(_NEWLINES_UNCHECKED)
            else:
                release = orjson.loads(printed)
                return await asyncio.to_thread(postrender.objects_of_dry_run, release)
        return await asyncio.to_thread(manifest.parse, stream)
    except yaml.YAMLError as error:
        raise Refusal(f"the rendered manifest is not valid YAML: {error}") from None
