import pytest

from helmrunner._compat import masking
from helmrunner.release.values import Values


def redact(text, data=None, secrets=(), keep=()):
    return masking.redact(text, Values(data or {}, frozenset(secrets)), keep=keep)


@pytest.mark.parametrize(
    ("secret", "spelling"),
    [
        ("hunter2", "hunter2"),
        ("hunter2\n", "hunter2"),
        ("hunter2", "aHVudGVyMg=="),
        ("hunter2\n", "aHVudGVyMgo="),
        ('say "hi"', r"say \"hi\""),
        ('say "hi"', r"say \\\"hi\\\""),
        ("it's me", "it''s me"),
        ("a<b>&c", r"a\u003cb\u003e\u0026c"),
        ("first line\nsecond line", r"first line\nsecond line"),
        ("first line\nsecond line", "second line"),
    ],
)
def test_secrets_are_masked_in_every_spelling(secret, spelling):
    assert redact(f"got x{spelling}x", secrets=[secret]) == "got x<secret>x"


def test_the_longer_of_two_secrets_goes_whole():
    assert redact("pass-and-more", secrets=["pass", "pass-and-more"]) == "<secret>"


def test_a_secret_is_masked_even_as_a_name():
    assert redact("no hunter222", {"a": "hunter222"}, ["hunter222"], ["hunter222"]) == "no <secret>"


@pytest.mark.parametrize(
    ("text", "data", "keep", "expected"),
    [
        ("bad frontend", {"a": [{"b": "frontend"}]}, [], "bad <value of a[0].b>"),
        ("bad port 80: web", {"a": "web", "b": 80}, [], "bad port 80: web"),
        ("bad frontends", {"a": "frontend"}, [], "bad frontends"),
        ("bad frontend", {"a": "frontend"}, ["frontend"], "bad frontend"),
        ("a-frontend: frontend", {"a": "frontend"}, ["a-frontend"], "a-frontend: <value of a>"),
        (r'patch: Invalid value: "{\"a\":1}": no', {}, [], "patch: Invalid value: no"),
    ],
)
def test_values_become_their_paths(text, data, keep, expected):
    assert redact(text, data, keep=keep) == expected


def test_blank_secrets_leave_the_message_alone():
    assert redact("a     b", secrets=["", "     "]) == "a     b"
