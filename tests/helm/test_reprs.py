"""The objects that carry a Secret or values do not print them."""

from unittest.mock import Mock

from helmrunner.helm.gateway.project_check import ProjectWriteCheck
from helmrunner.helm.objects import conflicts
from helmrunner.helm.objects.pruning import Pruner


def test_a_conflict_search_does_not_print_its_object() -> None:
    search = conflicts._Search({"kind": "Secret", "stringData": {"password": "hunter2"}}, Mock())
    search.best = conflicts.Resolution({}, {})
    assert "hunter2" not in repr(search)


def test_a_pruner_does_not_print_its_release() -> None:
    assert "hunter2" not in repr(Pruner(Mock(name="hunter2"), None, Mock()))


def test_a_project_check_does_not_print_its_unmasked_violations() -> None:
    assert "hunter2" not in repr(ProjectWriteCheck(None, Mock(), Mock(), [Mock(name="hunter2")]))
