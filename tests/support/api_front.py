"""What a proxy needs to pass for an API server: TLS on loopback, and a kubeconfig."""

import base64
import contextlib
import json
import ssl
from dataclasses import dataclass

from aiohttp import web

from helmrunner.kube import certificates, tls


@dataclass(frozen=True)
class Front:
    url: str
    certificate: bytes

    def kubeconfig(self, token):
        authority = base64.b64encode(self.certificate).decode()
        cluster = {"server": self.url, "certificate-authority-data": authority}
        config = {
            "current-context": "proxy",
            "clusters": [{"name": "proxy", "cluster": cluster}],
            "users": [{"name": "proxy", "user": {"token": token}}],
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy", "user": "proxy"}}],
        }
        return json.dumps(config)


@contextlib.asynccontextmanager
async def serve(handler):
    pair = certificates.self_signed(["127.0.0.1"])
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_key_pair(context, pair.certificate, pair.key)
    server = web.Server(handler, handler_cancellation=True, access_log=None)
    runner = web.ServerRunner(server, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=context).start()
        yield Front(f"https://127.0.0.1:{runner.addresses[0][1]}", pair.certificate)
    finally:
        await runner.cleanup()
