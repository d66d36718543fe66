import random
import re

import pytest
from hypothesis import given, settings, strategies

from helmrunner.formats import durations
from tests.support import helm_eval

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


def test_random_texts_mean_what_they_mean_to_helm(tools, tmp_path):
    rng = random.Random(1)
    numbers = ["0", "1", "59", "007", "1.5", ".25", "3.", "0.000001", "", ".", "1e1", "-1", " 1"]
    units = ["ns", "us", "\N{MICRO SIGN}s", "ms", "s", "s", "m", "m", "h", "h", "d", "S", ""]
    texts = [
        rng.choice(["", "", "+", "-"])
        + "".join(rng.choice(numbers) + rng.choice(units) for _ in range(rng.randint(1, 3)))
        for _ in range(3000)
    ]
    # dateModify leaves the date as it is when Go refuses the duration.
    start = '(toDate "2006" "2000")'
    expression = f"((dateModify . {start}).Sub {start}).String"
    answers = helm_eval.evaluate(tools, tmp_path, texts, expression)
    assert 500 < answers.count("0s") < 2500
    for text, answer in zip(texts, answers, strict=True):
        try:
            seconds = durations.parse(text)
        except ValueError:
            seconds = 0
        assert durations.format(seconds) == answer, text
