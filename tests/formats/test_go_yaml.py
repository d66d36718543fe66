"""Each expected text was written by Flux's encoder (fluxcd/pkg/chartutil, go-yaml v2.4.4)."""

import pytest

from helmrunner.formats import go_yaml


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("word " * 20 + "end", "word " * 15 + "word\n  word word word word end"),
        ("it's: " * 16 + "x", "'" + "it''s: " * 11 + "it''s:\n  " + "it''s: " * 4 + "x'"),
        (
            "tab\t" + "ab  cd " * 14,
            '"tab\\t' + "ab  cd " * 10 + 'ab\n  \\ cd ab  cd ab  cd ab  cd "',
        ),
        ("a\nb", "|-\n  a\n  b"),
        (" a\n\n", "|2+\n   a\n"),
        ("a \nb", r'"a \nb"'),
        ("a\u2028b", "'a\u2028  b'"),
        ("\ufeffa b", r'"\uFEFF\x61\x20\x62"'),
        ("é😀\x00\x85", r'"é\U0001F600\0\N"'),
        *[(text, text) for text in ("2021-02-29", "0x1G", "<<", "=", "a#b", "1e999")],
        *[(text, f"'{text}'") for text in ("-", "- a", "a #b")],
        *[(text, f'"{text}"') for text in ("2020-02-29", "2020-1-2 3:4:5", "1:30")],
        *[(text, f'"{text}"') for text in ("0o17", "1_0", "y", "")],
        (1.0, "1"),
        (1e-5, "1e-05"),
        (0.0001, "0.0001"),
        (1234567.5, "1.2345675e+06"),
        (2**53 + 1, "9007199254740992"),
        (2**63, "9223372036854775808"),
        (2**64, "1.8446744073709552e+19"),
        (1e21, "1e+21"),
    ],
)
def test_scalars(value, text):
    assert go_yaml.encode({"a": value}).decode() == f"a: {text}\n"


@pytest.mark.parametrize(
    ("values", "text"),
    [
        (
            {"a": [[], {}, [[None]], [{"b": [True], "a": {}}]]},
            "a:\n- []\n- {}\n- - - null\n- - a: {}\n    b:\n    - true\n",
        ),
        (
            {"k" * 129: [1, 2], "a\nb": {"c": 1}},
            f"? |-\n  a\n  b\n: c: 1\n? {'k' * 129}\n: - 1\n  - 2\n",
        ),
        ({"a10": 1, "a2": 1, "B": 1, "_": 1, "1": 1}, '"1": 1\nB: 1\n_: 1\na10: 1\na2: 1\n'),
    ],
)
def test_collections(values, text):
    assert go_yaml.encode(values).decode() == text
