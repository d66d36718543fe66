from helmrunner.release.drift.backoff import DriftBackoff


def test_pauses_grow_while_a_field_keeps_changing_and_then_reset():
    backoff, now, pauses = DriftBackoff(), 0.0, []
    for _ in range(11):
        backoff.corrected("field", now)
        paused = backoff.paused("field", now)
        pauses.append(paused.pause if paused else 0)
        assert not backoff.paused("another", now)
        now += pauses[-1] + 1
        assert not backoff.paused("field", now)
    assert pauses == [0, 0, 0, 0, 30, 60, 120, 240, 480, 900, 900]
    backoff.corrected("field", now + 60)
    assert not backoff.paused("field", now + 60)
