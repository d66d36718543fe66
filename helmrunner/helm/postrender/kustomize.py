"""The `kustomize` post-renderer: patches and image changes."""

import asyncio
import tempfile
from collections import defaultdict
from pathlib import Path

import orjson

from helmrunner.api.kustomize import Kustomize
from helmrunner.api.resources import Object
from helmrunner.formats import yaml
from helmrunner.helm.errors import ActionAborted
from helmrunner.release.objects import manifest
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.tools import limits, process
from helmrunner.tools.kustomize import run_kustomize

_POSITION = "helmrunner.io/position"
_UNNAMED = "helmrunner-unnamed-"


async def apply(program: Path, changes: Kustomize, objects: list[Object]) -> list[Object]:
    """The objects after the patches and image changes, in their order."""
    tagged = [_tag(obj, position) for position, obj in enumerate(objects)]
    duplicates: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for position, obj in enumerate(tagged):
        id_ = ObjectId.of(obj)
        duplicates[id_.api_version, id_.kind, id_.namespace or "default", id_.name].append(position)
    # Helm lets a hook and a template share a name and kustomize does not, so each further
    # duplicate gets a run of its own, in which every patch still finds its target.
    results: list[tuple[int, Object]] = []
    for run in range(max(map(len, duplicates.values()), default=0)):
        batch = sorted(positions[min(run, len(positions) - 1)] for positions in duplicates.values())
        new = {positions[run] for positions in duplicates.values() if run < len(positions)}
        for obj in await _build(program, changes, [tagged[position] for position in batch]):
            position = _untag(obj, otherwise=len(objects))
            if run == 0 or position in new:
                results.append((position, obj))
    return [obj for _, obj in sorted(results, key=lambda result: result[0])]


async def _build(program: Path, changes: Kustomize, objects: list[Object]) -> list[Object]:
    # The objects go through a pipe, as some are Secrets. Patches are inline, so with the
    # restrictor off there is still no way to name another file.
    kustomization = {"resources": ["/dev/stdin"], "sortOptions": {"order": "fifo"}}
    stream = (await asyncio.to_thread(yaml.dump_all, objects, blocks=False)).encode()
    with tempfile.TemporaryDirectory(prefix="helmrunner-kustomize-") as directory:
        folder = Path(directory)
        (folder / "kustomization.yaml").write_bytes(orjson.dumps(kustomization | changes.dump()))
        try:
            finished = await run_kustomize(
                program, folder, environment={}, input=stream, max_output=limits.RELEASE_BYTES
            )
        except process.ProcessError as error:
            raise ActionAborted(str(error)) from error
    if finished.returncode:
        printed = finished.stderr.decode(errors="replace").partition("\ngoroutine ")[0].strip()
        raise ActionAborted(printed.removeprefix("Error: ") or "kustomize was ended by a signal")
    return await asyncio.to_thread(manifest.parse, finished.stdout)


def _tag(obj: Object, position: int) -> Object:
    """Annotates the object with its position, which a patch that renames it keeps."""
    tagged = manifest.with_metadata(obj, annotations={_POSITION: str(position)})
    if not tagged["metadata"].get("name"):  # It has a `generateName`, which kustomize refuses.
        tagged["metadata"]["name"] = f"{_UNNAMED}{position}"
    return tagged


def _untag(obj: Object, *, otherwise: int) -> int:
    metadata = manifest.metadata_of(obj)
    if str(metadata.get("name")).startswith(_UNNAMED):
        del metadata["name"]
    position = str(manifest.annotations_of(obj).pop(_POSITION, ""))
    if not metadata.get("annotations"):
        metadata.pop("annotations", None)
    return int(position) if position.isdecimal() else otherwise
