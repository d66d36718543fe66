import ast
import re
import sys
from pathlib import Path

import pytest

import helmrunner
from tests.support import charts
from tests.support.programs import Program

PAGE = Path(__file__).parents[1] / "docs" / "python-api.md"


def test_example_runs_as_written(program_environment, namespace, helm, tmp_path):
    example = re.search(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)[1]
    python = Program([sys.executable, "-c", example], program_environment)
    assert python(charts.package(tmp_path), namespace) == "revision 1 is deployed\n"
    assert helm("list", "--short") == ""


def test_the_page_lists_exactly_the_exports():
    section = PAGE.read_text().split("## Public imports")[1].split("\n## ")[0]
    first_cells = "".join(re.findall(r"^\| (`.*?) \|", section, re.MULTILINE))
    assert sorted(re.findall(r"`(\w+)`", first_cells)) == sorted(helmrunner.__all__)


def test_type_checkers_see_the_same_objects_as_programs():
    module = ast.parse(Path(helmrunner.__file__).read_text())
    (typed,) = (each.body for each in module.body if isinstance(each, ast.If))
    seen = {}
    exec(ast.unparse(ast.Module(typed, [])), seen)
    for name in helmrunner.__all__:
        assert getattr(helmrunner, name) is seen[name]


def test_an_unknown_name_is_an_import_error():
    with pytest.raises(ImportError, match="Runner"):
        from helmrunner import Runner  # noqa: F401
