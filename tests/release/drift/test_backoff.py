from helmrunner.release.drift.backoff import Contests


def test_pauses_grow_while_the_fight_lasts_and_end_with_it():
    contests, now, pauses = Contests(), 0.0, []
    for _ in range(11):
        contests.corrected("field", now)
        contest = contests.paused("field", now)
        pauses.append(contest.pause if contest else 0)
        assert not contests.paused("another", now)
        now += pauses[-1] + 1
        assert not contests.paused("field", now)
    assert pauses == [0, 0, 0, 0, 30, 60, 120, 240, 480, 900, 900]
    contests.corrected("field", now + 60)
    assert not contests.paused("field", now + 60)
