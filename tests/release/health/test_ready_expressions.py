"""Each result is that of Flux's own compiler, fluxcd/pkg/runtime 0.110.1."""

import pytest

from helmrunner.cel import Expression, InvalidExpression
from helmrunner.release import dependencies


@pytest.mark.parametrize(
    "text",
    [
        "has(dep.status.x) && self.metadata.labels['v'] == dep.metadata.labels['v']",
        "dep.status.conditions.filter(e, e.type == 'Ready').all(e, e.status == 'True')",
        "dep.?status.?x.orValue(false) == true",
        "!dep.spec.suspend",
        "dep.status.history.size() < 1.5",
        "size(dep.status.history) >= 1u",
        "timestamp(dep.status.t) > timestamp('2020-01-01T00:00:00Z')",
        "sets.contains([1, 2], [dep.status.count])",
        "dep.a != \"duration('1d')\" // duration('1d')",
        r"dep.a.matches(r'^\d+\.\d+$')",
        "dep.a.matches('(' + 'a)')",
    ],
)
def test_what_flux_accepts(text):
    assert dependencies.compile_ready_expr(text) == Expression(text)


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("other.metadata.name == 'base'", "undeclared reference to 'other"),
        ("dep.status.conditions.exists(e, f.type == 'Ready')", "undeclared reference to 'f"),
        ("dep.nope()", "undeclared reference to 'nope'"),
        ("dep.metadata.name.startsWith(1)", "no matching overload for 'startsWith'"),
        ("'a' < 1", "no matching overload"),
        ("1 + 1", "its type is int, not bool"),
        ("dep.spec.suspend", "its type is dyn, not bool; compare a field"),
    ],
)
def test_types_are_checked_in_a_ready_expression_and_not_in_a_health_check(text, why):
    with pytest.raises(InvalidExpression, match=why):
        dependencies.compile_ready_expr(text)
    assert Expression.compile(text) == Expression(text)


@pytest.mark.parametrize("compile_", [dependencies.compile_ready_expr, Expression.compile])
@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("dep.a.matches('(?=a)')", "invalid regular expression"),
        ("duration('1d') > duration('1h')", "Duration conversion failed"),
        ("int('x') == 1", "cannot convert"),
    ],
)
def test_a_constant_that_can_never_work_is_refused_in_both(compile_, text, why):
    with pytest.raises(InvalidExpression, match=why):
        compile_(text)
