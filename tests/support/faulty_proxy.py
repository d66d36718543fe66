"""A proxy on loopback in front of the tests' API server, which fails the requests it is told to."""

import asyncio
import contextlib
import json
import math
import re
import secrets
from dataclasses import dataclass

from aiohttp import web

from helmrunner.kube import errors
from tests.support import api_front

DROP = 0
"""In place of a status: the connection is closed without an answer."""
SILENCE = 1
"""The answer begins, and nothing follows."""
EXPIRY = 2
"""A watch begins, and its only event is a 410."""


@dataclass
class Fault:
    pattern: str
    status: int
    times: float
    body: bytes
    retry_after: int = 0
    hits: int = 0

    def end(self):
        self.times = 0


class FaultyProxy:
    def __init__(self, kube, kubeconfig):
        self.kubeconfig = kubeconfig
        self.token = secrets.token_hex(16)
        self._kube = kube
        self._faults = []
        self._watches = set()

    def fail(self, pattern, status=503, *, times=math.inf, body=b"", retry_after=0):
        """Fails requests whose `METHOD /path?query` matches, and whose body contains `body`."""
        self._faults.append(Fault(pattern, status, times, body, retry_after))
        return self._faults[-1]

    def cut_watches(self):
        for transport in list(self._watches):
            transport.abort()

    async def handle(self, request):
        if request.headers.get("Authorization") != f"Bearer {self.token}":
            return web.Response(status=401)
        body, line = await request.content.read(), f"{request.method} {request.raw_path}"
        for fault in self._faults:
            if fault.hits < fault.times and re.search(fault.pattern, line) and fault.body in body:
                fault.hits += 1
                return await _failure(request, fault.status, fault.retry_after)
        transport = request.transport
        if "watch" in request.query and transport:
            self._watches.add(transport)
        try:
            return await self._pass_on(request, body)
        finally:
            self._watches.discard(transport)

    def _target(self, request):
        return request.raw_path

    async def _pass_on(self, request, body):
        headers = {
            k: request.headers[k] for k in ("Accept", "Content-Type") if k in request.headers
        }
        answer = web.StreamResponse()
        with contextlib.suppress(ConnectionError, errors.Unreachable):
            async with self._kube.stream(
                request.method, self._target(request), headers=headers, body=body or None
            ) as response:
                answer.set_status(response.status)
                answer.headers["Content-Type"] = response.headers.get("Content-Type", "")
                await answer.prepare(request)
                async for chunk in response.content.iter_any():
                    await answer.write(chunk)
        return answer


async def _failure(request, code, retry_after):
    status = {"kind": "Status", "apiVersion": "v1", "status": "Failure"}
    status |= {"code": code, "message": "injected fault"}
    if code == DROP:
        request.transport.abort()
    elif code == SILENCE:
        await web.StreamResponse().prepare(request)
        await asyncio.Event().wait()
    elif code == EXPIRY:
        event = {"type": "ERROR", "object": status | {"code": 410}}
        return web.Response(text=json.dumps(event) + "\n", content_type="application/json")
    headers = {"Retry-After": str(retry_after)} if retry_after else None
    return web.json_response(status, status=code or 503, headers=headers)


@contextlib.asynccontextmanager
async def serve(kube, directory):
    proxy = FaultyProxy(kube, directory / "faulty-kubeconfig")
    async with api_front.serve(proxy.handle) as front:
        proxy.kubeconfig.write_text(front.kubeconfig(proxy.token))
        yield proxy
