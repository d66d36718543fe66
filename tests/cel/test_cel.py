import os
import signal

import pytest

from helmrunner import cel
from helmrunner.cel import EvaluationError, Expression, InvalidExpression

OBJECT = {
    "kind": "Gizmo",
    "status": {"count": 1, "none": None, "conditions": [{"type": "Ready", "status": "True"}]},
}


@pytest.mark.parametrize(
    "text",
    [
        "status.conditions.filter(e, e.type == 'Ready').all(e, e.status == 'True')",
        "has(status.count) && !has(status.other)",
        "status.?other.orValue(2) == 2",
        "kind.lowerAscii().split('z') == ['gi', 'mo']",
        "sets.contains([1, 2], [status.count])",
        "base64.encode(b'a') == 'YQ=='",
        "status.count < 1.5 && status.none == null",
        "status.other == 1 || true",
    ],
)
def test_what_flux_enables_works(text):
    assert Expression.compile(text).is_true(OBJECT) is True
    assert Expression.compile(f"!({text})").is_true(OBJECT) is False


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("status.other == 1", '"other"'),
        ("spec.size == 1", '"spec"'),
        ("status.count", "type int, not a boolean"),
        ("status.?count", "failed to evaluate"),
        ("kind.nope()", "nope"),
    ],
)
def test_anything_but_a_boolean_is_an_error(text, reason):
    with pytest.raises(EvaluationError, match=reason):
        Expression.compile(text).is_true(OBJECT)


def test_a_runaway_expression_is_stopped():
    expression = Expression.compile("n.all(a, n.all(b, n.all(c, true)))")
    with pytest.raises(EvaluationError, match="budget"):
        expression.is_true({"n": list(range(1000))})


def test_a_syntax_error_says_where():
    with pytest.raises(InvalidExpression, match=r"'a ==': 1:5: Syntax error[^\n]*$"):
        Expression.compile("a ==")


DOUBLING = "[text]" + ".map(a, a + a + a + a)" * 12 + "[0].contains('b')"
SQUARING = "text.replace('a', text).replace('a', text).size() > 0"
COMPARING = "[[1]]" + ".map(a, [a, a, a, a, a, a, a, a])" * 14 + ".all(a, a == a)"


@pytest.mark.parametrize("text", [DOUBLING, SQUARING, COMPARING])
def test_a_costly_expression_fails_alone(text):
    with pytest.raises(EvaluationError, match=r"needs more than (256 MiB of memory|0.5s of proc)"):
        Expression.compile(text).is_true({"text": "a" * 10_000})
    assert Expression.compile("kind == 'Gizmo'").is_true(OBJECT)


def test_a_costly_expression_is_not_tried_again_in_its_namespace():
    expression = Expression.compile(SQUARING)
    for text in ("a" * 10_000, "a"):
        with pytest.raises(EvaluationError, match="needs more than"):
            expression.is_true({"text": text}, namespace="greedy")
    assert expression.is_true({"text": "a"}, namespace="modest")

    cel._barred._entries.expire(cel.time.monotonic() + 601)
    assert expression.is_true({"text": "a"}, namespace="greedy")


def test_the_largest_object_is_within_the_limits():
    items = [{"name": f"item-{n}", "ready": True, "note": "x" * 120} for n in range(9000)]
    assert Expression.compile("items.all(i, i.ready)").is_true({"items": items})


def test_a_killed_worker_is_replaced():
    expression = Expression.compile("kind == 'Gizmo'")
    assert expression.is_true(OBJECT)
    os.kill(cel._worker._process.pid, signal.SIGKILL)
    assert expression.is_true(OBJECT)


def test_a_python_without_the_library_says_so(monkeypatch):
    monkeypatch.setattr(cel.client, "_is_installed", lambda: False)
    with pytest.raises(InvalidExpression, match=r"needs Python 3\.14 or older"):
        Expression.compile("'only here' != ''")
    with pytest.raises(EvaluationError, match=r"needs Python 3\.14 or older"):
        Expression("true").is_true({})
