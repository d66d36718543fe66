from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helmrunner.release.window import Window

OFFICE = "Mon-Thu 09:00-16:00 Europe/Berlin"


@pytest.mark.parametrize(
    ("text", "now", "opening"),
    [
        (OFFICE, "2031-01-06T08:00Z", None),
        (OFFICE, "2031-01-06T07:59Z", "2031-01-06T08:00Z"),
        (OFFICE, "2031-01-09T15:00Z", "2031-01-13T08:00Z"),
        (OFFICE, "2031-03-28T12:00Z", "2031-03-31T07:00Z"),
        ("Fri 22:00-02:00", "2031-01-11T01:59Z", None),
        ("Fri 22:00-02:00", "2031-01-10T01:00Z", "2031-01-10T22:00Z"),
        ("sat-MON 00:00-24:00", "2031-01-06T23:59Z", None),
        ("Mon,Wed 09:00-10:00, 14:00 - 15:00", "2031-01-08T10:00Z", "2031-01-08T14:00Z"),
        ("Mon 09:00-10:00, Sunday 8:00-9:00 Asia/Tokyo", "2031-01-07T00:00Z", "2031-01-11T23:00Z"),
        ("Mon 09:00-10:00; 20:00-21:00", "2031-01-07T00:00Z", "2031-01-07T20:00Z"),
        # The clocks skip from 02:00 to 03:00, and in October show 02:00 to 03:00 twice.
        ("Sun 02:30-04:00 Europe/Berlin", "2031-03-30T00:00Z", "2031-03-30T01:00Z"),
        ("Sun 02:10-02:50 Europe/Berlin", "2031-03-29T00:00Z", "2031-04-06T00:10Z"),
        ("Sun 02:10-02:50 Europe/Berlin", "2031-10-26T00:55Z", "2031-10-26T01:10Z"),
    ],
)
def test_open_or_opening(text, now, opening):
    window, moment = Window.parse(text), datetime.fromisoformat(now)
    assert window.is_open(moment) == (opening is None)
    if opening:
        assert window.next_opening(moment).astimezone(UTC) == datetime.fromisoformat(opening)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "needs hours"),
        ("Mon-Fri", "needs hours"),
        ("Mon 09:00-10:00 Tue", "needs hours"),
        ("Mno 09:00-10:00", "'Mno'"),
        ("Mon 9-17", "'9-17'"),
        ("Mon 09:00-25:00", "09:00-25:00"),
        ("Mon 09:00-09:00", "whole day"),
        ("Mon 09:00-10:00 Europe/Berln", "'Europe/Berln'"),
        ("Mon 09:00-10:00 ../etc/passwd", "no time zone"),
    ],
)
def test_mistakes_are_named(text, said):
    with pytest.raises(ValueError, match=said):
        Window.parse(text)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    start=st.integers(0, 47),
    length=st.integers(1, 47),
    zone=st.sampled_from(["Europe/Berlin", "America/Santiago", "Australia/Lord_Howe"]),
    change=st.sampled_from(["03-29", "04-05", "09-06", "10-04", "10-25"]),
    hours=st.integers(0, 48),
)
def test_next_opening_is_what_watching_the_clock_finds(start, length, zone, change, hours):
    ends = [f"{half % 48 // 2}:{half % 2 * 30:02}" for half in (start, start + length)]
    window = Window.parse(f"Sat-Sun {'-'.join(ends)} {zone}")
    now = moment = datetime.fromisoformat(f"2031-{change}T00:00Z") + timedelta(hours=hours)
    while not window.is_open(moment):
        moment += timedelta(minutes=30)
    assert moment == now or window.next_opening(now).astimezone(UTC) == moment


def test_length_is_bounded():
    with pytest.raises(ValueError, match="longer than 1000 characters"):
        Window.parse("09:00-10:00" + " " * 1000)
