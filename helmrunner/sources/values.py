"""Reads the ConfigMaps and Secrets that a release takes its values from."""

import asyncio
import base64
from collections.abc import Iterator

from helmrunner.api.helmrelease import HelmRelease, ValuesReference
from helmrunner.api.resources import CONFIG_MAP, SECRET, Key, Object
from helmrunner.kube.errors import KubeError
from helmrunner.release.values import Values, ValuesError, compose
from helmrunner.sources.lookup import Lookup

Referenced = dict[tuple[str, str], Object | None]
"""Objects by kind and name; None for one that does not exist."""


async def load(release: HelmRelease, lookup: Lookup) -> Values:
    """Raises ValuesError, or a KubeError that is transient."""
    return await asyncio.to_thread(assemble, release, await fetch(release, lookup))


async def fetch(release: HelmRelease, lookup: Lookup) -> Referenced:
    """Reads each object once, so that all references to it see the same version."""
    compose.check_references(len(release.spec.values_from))
    namespace = release.metadata.namespace
    objects: Referenced = {}
    for reference in release.spec.values_from:
        if (reference.kind, reference.name) in objects:
            continue
        resource = SECRET if reference.kind == SECRET.kind else CONFIG_MAP
        try:
            found = await lookup.config(resource, Key(namespace, reference.name))
        except KubeError as error:
            if error.transient:
                raise
            raise compose.unresolved(reference, str(error), namespace=namespace) from None
        objects[reference.kind, reference.name] = found
    return objects


def assemble(release: HelmRelease, objects: Referenced) -> Values:
    """Parses and merges the values. It blocks; call it in a thread."""
    compose.check_references(len(release.spec.values_from))
    try:
        inline = release.spec.inline_values
    except ValueError as error:
        raise ValuesError(str(error)) from None
    namespace = release.metadata.namespace

    def contents() -> Iterator[tuple[ValuesReference, bytes]]:
        for reference in release.spec.values_from:
            try:
                content = _content(reference, objects[reference.kind, reference.name])
            except ValuesError as error:
                raise compose.unresolved(reference, str(error), namespace=namespace) from None
            if content is not None:
                yield reference, content

    return compose.compose(inline, contents(), namespace=namespace)


def _content(reference: ValuesReference, obj: Object | None) -> bytes | None:
    """None if an optional reference finds nothing."""
    key = reference.values_key or compose.DEFAULT_KEY
    is_secret = reference.kind == SECRET.kind
    # Only a Secret that was read from a file still has stringData.
    for field in ("stringData", "data") if is_secret else ("data",):
        entries = (obj or {}).get(field) or {}
        if not isinstance(entries, dict):
            raise ValuesError(f"{field} is not a mapping")
        if key in entries:
            return _decode(entries[key], is_base64=is_secret and field == "data")
    if reference.optional:
        return None
    if obj is None:
        raise ValuesError(f'{reference.kind.lower()}s "{reference.name}" not found')
    if key in (obj.get("binaryData") or ()):
        raise ValuesError("key not found in data; binaryData is not read")
    raise ValuesError("key not found")


def _decode(entry: object, *, is_base64: bool) -> bytes:
    if entry is None:
        return b""
    if not isinstance(entry, str):
        raise ValuesError("the data is not a string")
    if not is_base64:
        return entry.encode(errors="replace")
    try:
        return base64.b64decode(entry.replace("\n", "").replace("\r", ""), validate=True)
    except ValueError:
        raise ValuesError("the data is not base64") from None
