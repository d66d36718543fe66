"""Past a limit an action fails with the cause, before it has changed anything."""

import asyncio
import os
import sys

import pytest

from helmrunner.helm.errors import ActionError
from helmrunner.release import record
from helmrunner.release.values import ValuesError, compose
from helmrunner.tools import limits, process
from helmrunner.tools.resource_limits import Budget, MemoryPool
from tests.support import charts

SPINNING = "{{ range until 99999 }}{{ range until 99999 }}{{ end }}{{ end }}"
GREEDY = (
    '{{ $all := list }}{{ range until 999 }}{{ $all = append $all (repeat 9999999 "x") }}{{ end }}'
)
LARGE = charts.CONFIG_MAP + '  filler: {{ repeat 2000000 "x" }}\n'
PATCHED = {"postRenderers": [{"kustomize": {"images": [{"name": "a", "newTag": "b"}]}}]}


@pytest.mark.parametrize(
    ("limit", "value", "template", "spec", "cause"),
    [
        ("PROGRAM_PROCESSOR_SECONDS", 0.5, SPINNING, {}, "helm was stopped.* 0.5s of processor"),
        ("PROGRAM_MEMORY_BYTES", 200 * 2**20, GREEDY, {}, "helm was stopped.* 200 MiB of memory"),
        ("RELEASE_BYTES", 2**20, LARGE, {}, "rendered manifest.* larger than 1 MiB"),
        ("RELEASE_BYTES", 2**20, LARGE, PATCHED, "rendered manifest is larger than 1 MiB"),
    ],
    ids=["time", "memory", "manifest", "post-rendered manifest"],
)
async def test_past_a_limit(bench, monkeypatch, limit, value, template, spec, cause):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(ActionError, match=cause) as failure:
        await bench.install(bench.chart({"cm.yaml": template}), **spec)
    assert not failure.value.transient
    assert bench.history() == []


def test_a_record_is_not_unpacked_without_end(monkeypatch):
    body = {"name": "web", "version": 1, "info": {"status": "deployed"}, "manifest": "x" * 2**22}
    secret = record.encode({"metadata": {"name": "web", "namespace": "apps"}, "data": {}}, body)
    assert record.decode(secret) == body
    monkeypatch.setattr(limits, "RELEASE_BYTES", 2**20)
    with pytest.raises(record.CorruptRecord, match="apps/web is larger than 2 MiB"):
        record.decode(secret)


async def test_large_programs_share_what_one_may_use(monkeypatch):
    monkeypatch.setattr(limits, "PROGRAM_MEMORY_BYTES", 200 * 2**20)

    def holding(mib):
        script = f"import time; held = b'x' * ({mib} << 20); time.sleep(60)"
        run = process.run([sys.executable, "-c", script], environment=os.environ, budget=Budget())
        return asyncio.create_task(run)

    smaller, larger = holding(80), holding(180)
    with pytest.raises(process.ProcessError, match="while other large ones were running"):
        await asyncio.wait_for(larger, 30)
    assert smaller.cancel()
    await asyncio.wait([smaller])


def test_a_pool_forgets_a_program_that_has_ended():
    pool, large = MemoryPool(), limits.PROGRAM_MEMORY_BYTES * 3 // 4
    assert pool.charge(1, large) == MemoryPool().charge(2, large) == ""
    assert "while other large ones were running" in pool.charge(2, large)
    pool.release(1)
    assert pool.charge(2, large) == ""


def test_values_have_a_bounded_number_of_entries():
    with pytest.raises(ValuesError, match="more than 100,000 entries"):
        compose.compose({"a": [[0] * 1000] * 100}, [], namespace="apps")
