"""A chart with more objects of one kind than the API server should be sent at once."""

import contextlib

from helmrunner.api.resources import CONFIG_MAP
from helmrunner.helm.gateway import channel, listener

MAPS = """
{{- range until 40 }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: map-{{ . }} }
{{- end }}
"""


async def test_writes_take_turns(bench, monkeypatch):
    stream, running, most = bench.kube.stream, 0, 0

    @contextlib.asynccontextmanager
    async def counting(method, target, **options):
        nonlocal running, most
        running += method == "PATCH"
        most = max(most, running)
        try:
            async with stream(method, target, **options) as response:
                yield response
        finally:
            running -= method == "PATCH"

    monkeypatch.setattr(channel, "WRITES_AT_ONCE", 2)
    monkeypatch.setattr(bench.kube, "stream", counting)
    await bench.install(bench.chart({"a.yaml": MAPS}))
    assert most == 2
    assert len(await bench.kube.list(CONFIG_MAP, bench.namespace)) >= 40


async def test_helm_needs_one_connection(bench, monkeypatch):
    accepted, accept = [], listener._Negotiation.connection_made

    def counting(self, transport):
        accepted.append(transport)
        accept(self, transport)

    monkeypatch.setattr(listener._Negotiation, "connection_made", counting)
    await bench.install(bench.chart({"a.yaml": MAPS}))
    await bench.uninstall()
    assert len(accepted) == 2
