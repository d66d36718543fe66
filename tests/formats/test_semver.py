import itertools
import random

import pytest

from helmrunner.formats.semver import Range, Version, newest
from tests.support import helm_eval

OPERATORS = ["", "=", "!=", ">", "<", ">=", "=>", "<=", "=<", "~", "~>", "^"]


def some_version(rng, numbers="0012"):
    return (
        rng.choice(["", "v"])
        + ".".join(rng.choices(numbers, k=rng.choice([1, 2, 3, 3])))
        + rng.choice(["", "", "", "", "", "-0", "-rc.2", "-rc.10"])
        + rng.choice(["", "", "", "+build-1"])
    )


def some_alternative(rng):
    low, high = (some_version(rng, "000112xX*") for _ in range(2))
    first = rng.choice(OPERATORS) + rng.choice(["", " "]) + low
    second = rng.choice([" ", ",", " , "]) + rng.choice(OPERATORS) + high
    return rng.choice([first, first, first, first + second, f"{low} - {high}"])


def test_ranges_match_what_helm_matches(tools, tmp_path):
    rng = random.Random(1)
    cases = [
        (" || ".join(some_alternative(rng) for _ in range(rng.randint(1, 2))), some_version(rng))
        for _ in range(6000)
    ]
    answers = helm_eval.evaluate(tools, tmp_path, cases, "semverCompare (first .) (last .)")
    assert 1000 < sum(answers) < 5000
    for (text, version), answer in zip(cases, answers, strict=True):
        assert Range.parse(text).matches(Version.parse(version)) == answer, (text, version)


@pytest.mark.parametrize(
    ("text", "normalised"), [("v1", "1.0.0"), ("1.02", "1.2.0"), ("1.2-rc.1+a", "1.2.0-rc.1+a")]
)
def test_parsing_is_lenient(text, normalised):
    version = Version.parse(text)
    assert (str(version), version.original) == (normalised, text)


@pytest.mark.parametrize(
    "text", ["", "latest", "V1", "1.2.3.4", "1.x", "1.0.0-01", "1.0.0+", "1\n", "٣", str(2**64)]
)
def test_bad_versions(text):
    with pytest.raises(ValueError):
        Version.parse(text)


def test_order():
    ascending = ["1.0.0-2", "1.0.0-10", "1.0.0-a", "1.0.0-a.1", "1.0.0-a.b", "1", "1.9", "1.10"]
    for low, high in itertools.combinations(map(Version.parse, ascending), 2):
        assert low < high
        assert not high <= low
    assert len({Version.parse("v1.2"), Version.parse("1.2.0+a")}) == 1


def test_with_metadata():
    version = Version.parse("v1.2+old")
    assert str(version.with_metadata("abc.1")) == "1.2.0+abc.1"
    assert version.with_metadata("").original == "v1.2.0"
    with pytest.raises(ValueError, match="build metadata"):
        version.with_metadata("a_b")


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("", "missing"),
        ("1 ||", "missing"),
        (">=1,", "missing"),
        ("latest", "expected a version at 'latest'"),
        ("==1", "expected a version at '==1'"),
        (">1<2", "unexpected '<2'"),
        ("1.2x", "not a semantic version"),
        ("1 " * 300, "longer than"),
        ("1||" * 32 + "1", "alternatives"),
    ],
)
def test_bad_ranges_name_the_fault(text, fault):
    with pytest.raises(ValueError, match=fault):
        Range.parse(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "v1.10.0"),
        (">=0.0.0-0", "2.0.0-rc.1"),
        ("~1.2", "1.2.5"),
        ("1.2", "1.2"),
        ("1.0.0+b", "1.0.0+b"),
        ("1.10.0", "v1.10.0"),
        ("3.x", None),
    ],
)
def test_newest(text, expected):
    candidates = ["latest", "", "1.0.0+a", "1.0.0+b", "1.2", "v1.10.0", "1.2.5", "2.0.0-rc.1"]
    assert newest(iter(candidates), text) == expected
