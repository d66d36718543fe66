import pytest

from helmrunner.release.cel import EvaluationError, Expression, InvalidExpression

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
