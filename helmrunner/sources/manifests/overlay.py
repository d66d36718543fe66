"""Builds a kustomization with the kustomize program."""

import asyncio
import os
import re
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path

from helmrunner.sources.files import temp_dirs
from helmrunner.sources.manifests import documents, objects
from helmrunner.sources.manifests.documents import Document
from helmrunner.sources.manifests.errors import ManifestError
from helmrunner.sources.manifests.source_files import MAX_TOTAL_BYTES, SourceFiles
from helmrunner.sources.manifests.staging import StagingArea
from helmrunner.tools import process
from helmrunner.tools.kustomize import run_kustomize

# A patch makes kustomize load Kubernetes' schema, and half of that time goes to collecting garbage.
_QUICK = {"GOGC": "off", "GOMEMLIMIT": "192MiB", "GOMAXPROCS": "1"}
_ID = r"[\w.\[\]-]+/[\w.:\[\]-]+"
# kustomize quotes patches, literals and whole objects in its errors. These parts never do.
_SAFE_CAUSES = re.compile(
    "|".join(
        (
            rf"may not add resource with an already registered id: {_ID}",
            rf'no resource matches strategic merge patch "{_ID}"',
            rf"failed to find unique target for patch {_ID}",
            rf"no matches for Id {_ID}",
            rf"nothing selected by {_ID}",
            r"(?:add|remove|replace|move|copy) operation does not apply",
            r'doc is missing (?:path|key): "?/[\w./~-]*"?',
            r"testing value /[\w./~-]* failed",
            r'unknown field "\w+"',
            r"cannot unmarshal \w+ into Go struct field [\w.]+ of type [\w.\[\]]+",
            r'unable to find field "[\w./=\[\]-]+" in replacement target',
            r"fieldPath `[\w./=\[\]-]+` is missing for replacement source",
            r'mapping key "[\w./-]+" already defined',
            r"does not exist; cannot merge or replace",
            r"exists; (?:can not|cannot) use behavior|behavior must be merge or replace",
            r"illegally repeats the key",
            r"invalid literal source",
            r"is not a valid key name",
            r"must specify a target for JSON patch",
            r"unable to parse SM or JSON patch",
            r"namespace transformation produces ID conflict",
            r"kustomization\.yaml is empty",
            r"expected kind (?:!= )?'Component'",
            r"(?:apiVersion|kind) (?:for \w+ )?should be [\w./]+(?: or \w+)?",
            r"trouble configuring builtin \w+",
        )
    )
)


async def build(tree: SourceFiles, file: Path, *, kustomize: Path) -> list[Document]:
    """The objects of the kustomization in `file`, all placed at its first line."""
    name = tree.name(file)
    try:
        directory = tempfile.TemporaryDirectory(prefix="helmrunner-overlay-")
        try:
            staging = StagingArea(tree, Path(directory.name))
            folder = await temp_dirs.run_in_thread(staging.add, file)
            return await run(tree, file, folder, kustomize=kustomize, runner=run_kustomize)
        finally:
            await asyncio.to_thread(directory.cleanup)
    except OSError as error:
        raise ManifestError(f"{name}: cannot be copied for kustomize: {error.strerror}") from None


async def run(
    tree: SourceFiles,
    file: Path,
    staged: Path,
    *,
    kustomize: Path,
    runner: Callable[..., Awaitable[process.Finished]],
) -> list[Document]:
    """Like `build`, for the copy that a `StagingArea` has made of `file`."""
    name, environment = tree.name(file), os.environ | _QUICK if tree.remote_bases else {}
    try:
        finished = await runner(kustomize.absolute(), staged, environment=environment)
    except process.ProcessError as error:
        raise ManifestError(f"{name}: kustomize failed: {error}") from None
    if finished.returncode:
        causes = dict.fromkeys(_SAFE_CAUSES.findall(finished.stderr.decode(errors="replace")))
        cause = ": ".join(causes) or f"run 'kustomize build {tree.name(file.parent)}' to see why"
        raise ManifestError(f"{name}: kustomize failed: {cause}")
    if len(finished.stdout) > MAX_TOTAL_BYTES:
        raise ManifestError(f"{name}: builds more than {MAX_TOTAL_BYTES // 2**20} MiB")
    return await asyncio.to_thread(_parse, tree, finished.stdout, name)


def _parse(tree: SourceFiles, output: bytes, name: str) -> list[Document]:
    label = f"the output of {name}"
    found = objects.required(tree.parse(documents.decode(output, label), label))
    return [Document(document.body, name, 1) for document in found]
