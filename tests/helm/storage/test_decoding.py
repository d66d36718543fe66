"""What an action spends on reading its records."""

import collections

from helmrunner.release import record


async def test_an_upgrade_decodes_each_record_that_it_writes_once(bench, monkeypatch):
    chart = bench.chart()
    await bench.install(chart)
    decoded, decode = collections.Counter(), record.decode

    def counting(secret):
        body = decode(secret)
        decoded[body["version"], body["info"]["status"]] += 1
        return body

    monkeypatch.setattr(record, "decode", counting)
    outcome = await bench.upgrade(chart, {"message": "new"})
    del decoded[1, "deployed"]
    assert decoded == {(2, "pending-upgrade"): 1, (1, "superseded"): 1, (2, "deployed"): 1}
    assert [each.status for each in outcome.records] == ["deployed", "superseded"]
    assert all(each.resource_version and each.owner for each in outcome.records)
