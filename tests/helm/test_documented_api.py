import re
import sys
from pathlib import Path

from tests.support import charts
from tests.support.programs import Program

PAGE = Path(__file__).parents[2] / "docs" / "python-api.md"


def test_example_runs_as_written(program_environment, namespace, helm, tmp_path):
    example = re.search(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)[1]
    python = Program([sys.executable, "-c", example], program_environment)
    assert python(charts.package(tmp_path), namespace) == "revision 1 is deployed\n"
    assert helm("list", "--short") == ""
