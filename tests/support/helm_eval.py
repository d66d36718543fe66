"""Asks real Helm a question, without a cluster."""

import base64
import json

from tests.support.programs import Program


def evaluate(tools, folder, cases, expression):
    """The value of a template expression for each case, which it sees as the dot."""
    (folder / "templates").mkdir()
    (folder / "Chart.yaml").write_text("apiVersion: v2\nname: judge\nversion: 1.0.0\n")
    (folder / "cases.json").write_text(json.dumps(cases))
    (folder / "templates" / "answers.yaml").write_text(
        '{{ range .Files.Get "cases.json" | mustFromJson }}\n'
        f"# answer {{{{ {expression} | toJson | b64enc }}}}\n"
        "{{ end }}\nkind: Answers\n"
    )
    output = Program([str(tools / "helm")], {"HOME": str(folder)})("template", folder)
    answers = [line.split()[2] for line in output.split("\n") if line.startswith("# answer ")]
    assert len(answers) == len(cases)
    return [json.loads(base64.b64decode(answer)) for answer in answers]
