"""Cuts overly deep JSON out of responses, because kopf parses them itself and would fail."""

from collections.abc import AsyncIterator
from typing import Any

import aiohttp
import orjson

from helmrunner.formats import json_depth
from helmrunner.kube import client


class ShallowResponse(aiohttp.ClientResponse):
    """A `response_class`. A watch is read with `content.iter_chunked`, and all else as JSON."""

    async def start(self, *arguments: Any, **options: Any) -> aiohttp.ClientResponse:
        await super().start(*arguments, **options)
        if "watch" in self.url.query:
            self.content = _Lines(self.content)  # type: ignore[assignment]
        return self

    async def json(self, **_: Any) -> Any:
        await super().json(loads=str)  # It checks the content type.
        return json_depth.loads(await self.read())


class _Lines:
    def __init__(self, content: aiohttp.StreamReader) -> None:
        self._content = content

    def __getattr__(self, name: str) -> Any:
        return getattr(self._content, name)

    async def iter_chunked(self, size: int) -> AsyncIterator[bytes]:
        async for line in client.split_lines(self._content.iter_chunked(size)):
            try:
                if not json_depth.has_few_brackets(line):
                    orjson.dumps(orjson.loads(line))  # orjson's depth limit is lower for writing.
            except (orjson.JSONDecodeError, orjson.JSONEncodeError):
                line = json_depth.shallow(line)
            yield line + b"\n"
