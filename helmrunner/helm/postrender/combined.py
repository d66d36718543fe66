"""The post-renderer chain, and the plugin through which Helm hands it the manifests."""

import asyncio
import contextlib
import re
import socket
import sys
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from helmrunner.api.helmrelease import HelmReleaseSpec
from helmrunner.api.resources import Object
from helmrunner.formats import yaml
from helmrunner.formats.semver import Version
from helmrunner.helm.errors import ActionAborted
from helmrunner.helm.postrender import kustomize
from helmrunner.release.objects import manifest
from helmrunner.tools import limits

PLUGIN_ARGUMENTS = ("--post-renderer", "helmrunner")
FILENAME_ANNOTATION = "postrenderer.helm.sh/postrender-filename"

_KEEPS_NEWLINES = Version.parse("4.2.4")
_BLOCK_SCALAR = re.compile(rb"[|>][-+0-9]*(?: +#.*)?$", re.MULTILINE)
_SOURCE = re.compile(r"^---\n# Source: (.*)\n", re.MULTILINE)
_SEPARATOR = re.compile(r"^---\n", re.MULTILINE)


@dataclass(frozen=True)
class Plugin:
    """What a Helm process needs in order to reach us."""

    environment: dict[str, str]
    descriptor: int


def is_needed(spec: HelmReleaseSpec) -> bool:
    common = spec.common_metadata
    return any(entry.kustomize for entry in spec.post_renderers or []) or bool(
        common and (common.labels or common.annotations)
    )


async def chain(program: Path, spec: HelmReleaseSpec, objects: list[Object]) -> list[Object]:
    """Each `kustomize` entry in order, then `commonMetadata`."""
    untouched: list[Object] = []
    if spec.post_render_strategy == "nohooks":
        untouched = [obj for obj in objects if manifest.is_hook(obj)]
        objects = [obj for obj in objects if not manifest.is_hook(obj)]
    for index, entry in enumerate(spec.post_renderers or []):
        if entry.kustomize:
            try:
                objects = await kustomize.apply(program, entry.kustomize, objects)
            except (ActionAborted, yaml.YAMLError) as error:
                raise ActionAborted(f"postRenderers[{index}].kustomize failed: {error}") from None
    if common := spec.common_metadata:
        objects = [
            manifest.with_metadata(obj, labels=common.labels, annotations=common.annotations)
            for obj in objects
        ]
    return objects + untouched


def may_have_lost_newlines(helm: Version, stream: bytes) -> bool:
    """Older Helms drop a block scalar's last newline before the plugin sees it."""
    return helm < _KEEPS_NEWLINES and _BLOCK_SCALAR.search(stream) is not None


class Document(NamedTuple):
    """One rendered YAML document."""

    text: str
    path: str = ""
    """Of its template, unless an annotation in the text names that."""

    def objects(self, parsed: list[Any]) -> list[Object]:
        """What was parsed from the text, marked with the path as Helm marks it for a plugin."""
        mark = {FILENAME_ANNOTATION: self.path} if self.path else None
        return [manifest.with_metadata(obj, annotations=mark) for obj in manifest.flatten(parsed)]


def documents_of_release(release: Mapping[str, Any]) -> list[Document]:
    """The manifest and the hooks of a record or a dry run, exactly as rendered."""
    _, *parts = _SOURCE.split(release.get("manifest", ""))
    documents = list(map(Document, parts[1::2], parts[::2]))
    return documents + [Document(h["manifest"], h["path"]) for h in release.get("hooks") or []]


def documents_of_stream(stream: bytes) -> list[Document]:
    return list(map(Document, _SEPARATOR.split(stream.decode(errors="replace"))))


def objects_of_dry_run(release: dict[str, Any]) -> list[Object]:
    """A release's objects and hooks as the plugin would get them, but exactly as rendered."""
    return objects_of(documents_of_release(release))


def objects_of(documents: list[Document]) -> list[Object]:
    """As Helm reads them."""
    return [obj for each in documents for obj in each.objects(yaml.load_all(each.text))]


def as_stream(objects: list[Object]) -> bytes:
    # Quoted strings pass through Helm unharmed, and it takes no output for a failure.
    return (yaml.dump_all(objects, blocks=False) if objects else "# no objects\n").encode()


@contextlib.asynccontextmanager
async def serve(transform: Callable[[bytes], Awaitable[bytes]]) -> AsyncIterator[Plugin]:
    """Answers one call of the plugin. The transform's error replaces Helm's, which says less."""
    ours, theirs = socket.socketpair()
    with ours, theirs, tempfile.TemporaryDirectory(prefix="helmrunner-plugin-") as cache:
        ours.setblocking(False)
        answering = asyncio.create_task(_answer(ours, transform))
        environment = {
            # Helm loads no plugin unless it can make a folder here, which stays empty.
            "HELM_CACHE_HOME": cache,
            "HELM_PLUGINS": str(Path(__file__).parent),
            "HELMRUNNER_PYTHON": sys.executable,
            "HELMRUNNER_SOCKET": str(theirs.fileno()),
        }
        try:
            yield Plugin(environment, theirs.fileno())
        finally:
            answering.cancel()
            await asyncio.wait([answering])
            if not answering.cancelled():
                answering.result()


async def _answer(
    connection: socket.socket, transform: Callable[[bytes], Awaitable[bytes]]
) -> None:
    loop = asyncio.get_running_loop()
    stream = bytearray()
    try:
        while chunk := await loop.sock_recv(connection, 2**20):
            stream += chunk
            if len(stream) > limits.RELEASE_BYTES:
                limit = limits.RELEASE_BYTES // limits.MIB
                raise ActionAborted(f"the rendered manifest is larger than {limit} MiB")
        await loop.sock_sendall(connection, await transform(bytes(stream)))
    finally:
        connection.shutdown(socket.SHUT_RDWR)
