"""Puts the schemas that a chart refers to into a folder, so that Helm itself fetches nothing.

Each reference that leaves its document is replaced: by the file of the fetched schema, or by an
address that cannot be loaded. That fails the action only if Helm gets to it, and so not in an
example or a disabled subchart.
"""

import asyncio
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from helmrunner.errors import ExpectedError
from helmrunner.release.projects import patterns
from helmrunner.release.values import schema_refs

MAX_SCHEMAS = 100
MAX_BYTES = 16 * 2**20
FLAG = "--allow-schema-urls"
_MAX_REFUSED_URLS = 100
"""Later ones are not even matched, which can take milliseconds each."""
_SECONDS = 60
REFUSED = re.compile(r"helmrunner-refused:\d+")
_DISABLE = "set disableSchemaValidation under spec.install and spec.upgrade"


class SchemaUrls(Protocol):
    """The URLs that schemas may refer to."""

    def allows(self, url: str) -> bool: ...

    async def fetch(self, url: str) -> bytes:
        """Raises an ExpectedError that names the cause."""

    async def close(self) -> None: ...


@dataclass(frozen=True)
class _Schema:
    name: str
    """For messages."""
    document: Any
    references: list[schema_refs.Reference]


class LinkedSchemas:
    def __init__(self, folder: Path, urls: SchemaUrls | None) -> None:
        self._folder = folder
        self._urls = urls
        self.objections: dict[str, str] = {}
        """Why each reference was refused, by the address that replaced it."""
        self._fetched: dict[str, _Schema | str] = {}
        """By URL: the schema, or why it could not be had."""
        self._needed_flags: dict[str, str] = {}
        """By each URL that is not allowed."""
        self._paths: dict[str, Path] = {}
        self._bytes = 0

    async def link(self, schemas: dict[str, bytes]) -> dict[str, bytes]:
        """Takes a chart's schemas by path, and returns those that must be replaced."""
        read = await asyncio.to_thread(
            lambda: {path: _read(f"the chart's {path}", data) for path, data in schemas.items()}
        )
        pending = [each for each in read.values() if isinstance(each, _Schema)]
        deadline = asyncio.get_running_loop().time() + _SECONDS
        while wanted := await asyncio.to_thread(self._wanted, pending):
            found = await asyncio.gather(*(self._fetch(url, deadline) for url in wanted))
            self._fetched |= zip(wanted, found, strict=True)
            pending = [each for each in found if isinstance(each, _Schema)]
        return await asyncio.to_thread(self._rewrite, read)

    def origins(self) -> dict[str, str]:
        """The URL of each fetched schema, by the address that Helm knows it by."""
        return {path.as_uri(): patterns.shown(url).strip("'") for url, path in self._paths.items()}

    def _wanted(self, schemas: list[_Schema]) -> list[str]:
        wanted: list[str] = []
        for url in dict.fromkeys(each.url for schema in schemas for each in schema.references):
            is_full = len(self._fetched) + len(wanted) >= MAX_SCHEMAS
            if is_full or len(self._needed_flags) >= _MAX_REFUSED_URLS:
                break
            if not url or url in self._fetched or url in self._needed_flags:
                continue
            if self._urls and self._urls.allows(url):
                wanted.append(url)
            else:
                self._needed_flags[url] = _flag_for(url)
        return wanted

    async def _fetch(self, url: str, deadline: float) -> _Schema | str:
        assert self._urls
        name = f"the schema {patterns.shown(url)}"
        try:
            async with asyncio.timeout_at(deadline):
                content = await self._urls.fetch(url)
        except TimeoutError:
            return f"cannot fetch {name}: the chart's schemas take longer than {_SECONDS}s"
        except ExpectedError as error:
            return f"cannot fetch a schema that the chart refers to: {error}"
        self._bytes += len(content)
        if self._bytes > MAX_BYTES:
            return f"the schemas that the chart refers to are larger than {MAX_BYTES >> 20} MiB"
        if not content.strip():
            return f"{name} is empty"
        return await asyncio.to_thread(_read, name, content, url)

    def _rewrite(self, own: dict[str, _Schema | str]) -> dict[str, bytes]:
        usable = {url: each for url, each in self._fetched.items() if isinstance(each, _Schema)}
        self._paths = {url: self._folder / f"{n}.json" for n, url in enumerate(usable)}
        for url, schema in usable.items():
            self._paths[url].write_bytes(self._linked(schema, moved=True))
        return {
            path: self._linked(each) if isinstance(each, _Schema) else self._unloadable(each)
            for path, each in own.items()
            if isinstance(each, str) or each.references
        }

    def _linked(self, schema: _Schema, *, moved: bool = False) -> bytes:
        for each in schema.references:
            if path := self._paths.get(each.url):
                each.node[each.keyword] = path.as_uri() + "".join(each.text.partition("#")[1:])
            else:
                each.node[each.keyword] = self._refuse(self._why_refused(schema.name, each))
        # A schema's new address may change what a relative `$id` means, so check the result too.
        linked = {(id(each.node), each.keyword) for each in schema.references}
        address = [schema_refs.SOME_URL] if moved else []
        for each in schema_refs.outside_references(schema.document, *address):
            if (id(each.node), each.keyword) not in linked:
                return self._unloadable(_not_a_url(schema.name, each))
        try:
            return schema_refs.dump(schema.document)
        except schema_refs.Unreadable as error:
            return self._unloadable(f"{schema.name} is not valid JSON: {error}")

    def _why_refused(self, name: str, reference: schema_refs.Reference) -> str:
        if not (url := reference.url):
            return _not_a_url(name, reference)
        if not (flag := self._needed_flags.get(url)):
            return str(self._fetched.get(url, f"the chart refers to over {MAX_SCHEMAS} schemas"))
        shown = patterns.shown(url)
        return (
            f"{name} refers to {shown}, and a chart may fetch only the URLs that {FLAG} allows. "
            f"Give the controller and the previews {flag}, or {_DISABLE}"
        )

    def _refuse(self, why: str) -> str:
        reference = f"helmrunner-refused:{len(self.objections)}"
        self.objections[reference] = why
        return reference

    def _unloadable(self, why: str) -> bytes:
        return json.dumps({"$ref": self._refuse(why)}).encode()


def _read(name: str, content: bytes, *url: str) -> _Schema | str:
    try:
        document = schema_refs.parse(content)
    except schema_refs.Unreadable as error:
        return f"{name} is not valid JSON: {error}"
    return _Schema(name, document, schema_refs.outside_references(document, *url))


def _flag_for(url: str) -> str:
    pattern = re.sub(r"(?<=[^/:])(/[^/]*)?'$", "/**'", patterns.shown(url), count=1)
    return f"{FLAG}={pattern}" if patterns.matches_url(pattern.strip("'"), url) else FLAG


def _not_a_url(name: str, reference: schema_refs.Reference) -> str:
    return (
        f"{name} refers to {reference.text[:200]!r}, which may be a file, and a chart may not "
        f"read one. Bundle the schema into one file, or {_DISABLE}"
    )
