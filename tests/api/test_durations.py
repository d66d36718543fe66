import re

import pytest
from hypothesis import given, settings, strategies

from helmrunner.api import durations

CANONICAL = {
    "0s": 0,
    "1ns": 1e-9,
    "1.5\N{MICRO SIGN}s": 1.5e-6,
    "750ms": 0.75,
    "2.000001ms": 0.002000001,
    "1.05s": 1.05,
    "5m0s": 300,
    "-1m30s": -90,
    "1h0m0s": 3600,
    "8760h0m0.1s": 31536000.1,
}


@pytest.mark.parametrize(("text", "seconds"), CANONICAL.items())
def test_reads_and_prints_as_go_does(text, seconds):
    assert durations.parse(text) == seconds
    assert durations.format(seconds) == text


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("0", 0), ("+.5h", 1800), ("5.s", 5), ("1s1h1s", 3602), ("1m5ms", 60.005), ("3us", 3e-6)],
)
def test_other_spellings(text, seconds):
    assert durations.parse(text) == seconds


@pytest.mark.parametrize("text", ["", "5", "1d", "s", ".s", "1m 5s", "1s\n", "1e3s", "2562048h"])
def test_error_names_the_text(text):
    with pytest.raises(ValueError, match=re.escape(f"invalid duration {text!r}")):
        durations.parse(text)


@settings(derandomize=True, deadline=None)
@given(strategies.integers(-(10**14), 10**14))
def test_printed_duration_reads_back(nanoseconds):
    seconds = nanoseconds / 10**9
    assert durations.parse(durations.format(seconds)) == seconds
