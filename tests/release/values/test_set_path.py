import base64
import copy
import json
import random

import pytest

from helmrunner.release.values import ValuesError, set_path
from tests.support.programs import Program

BASE = {"m": {"x": 1}, "l": ["s", {"x": 1}, [1], None], "s": "text", "n": None}
STEPS = [".a", ".m", ".l", ".s", ".n", ".x", ".", r".d\.e", "[0]", "[1]", "[2]", "[3]", "[5]"]
WORDS = [
    *("", "a", "é", " ", "\n", "0", "7", "-07", "+1", "010", "1.5", "TRUE", "false", "Null"),
    *("9223372036854775807", "9223372036854775808", "{a,1}", "{}", ",k=v", ",j[1]", ",j[0][0]="),
    *(r"\,", "\\", *",={}[]."),
]


@pytest.fixture
def template(tools, tmp_path):
    """Real Helm's values after these flags, or None if it refuses them."""
    (tmp_path / "templates").mkdir()
    (tmp_path / "Chart.yaml").write_text("apiVersion: v2\nname: judge\nversion: 1.0.0\n")
    (tmp_path / "templates" / "v.yaml").write_text("v: {{ toJson .Values | b64enc }}\n")
    helm = Program([str(tools / "helm")], {"HOME": str(tmp_path)})

    def run(values, *flags):
        result = helm.run("template", tmp_path, "-f", "-", *flags, input=json.dumps(values) + "\n")
        if result.returncode:
            assert "failed parsing --set" in result.stderr
            return None
        return json.loads(base64.b64decode(result.stdout.split()[-1]))

    return run


@pytest.mark.parametrize(("flag", "convert"), [("--set", set_path.typed), ("--set-string", str)])
def test_random_assignments_mean_what_they_mean_to_helm(template, flag, convert):
    chance = random.Random(flag)
    start, ours, accepted, refused = {}, {}, [], {}
    for number in range(1500):
        name = f"c{number}"
        path = name + "".join(chance.choices(STEPS, k=chance.randint(1, 3)))
        text = "".join(chance.choices(WORDS, k=chance.randint(1, 3)))
        # A comma leads to keys at the top level, so each case gets its own.
        text = text.replace(",k", f",k{number}").replace(",j", f",j{number}")
        data = {name: copy.deepcopy(BASE)}
        try:
            set_path.assign(data, path, text, convert=convert)
        except ValuesError as error:
            refused.setdefault(str(error), []).append((name, f"{flag}={path}={text}"))
            continue
        if not data.keys() & ours.keys():
            start[name] = BASE
            ours |= data
            accepted.append(f"{flag}={path}={text}")

    assert len(accepted) > 300
    theirs = template(start, *accepted)
    assert theirs.keys() == ours.keys()
    for name, value in ours.items():
        assert json.dumps(value, sort_keys=True) == json.dumps(theirs[name], sort_keys=True), name
    assert len(refused) >= 5
    for name, argument in (case for cases in refused.values() for case in cases[:2]):
        assert template({name: BASE}, argument) is None, argument


@pytest.mark.parametrize(
    ("path", "text", "cause"),
    [
        ("a", "x,hunter2", "no value"),
        ("a", "{hunter2", "does not end"),
        ("a", "x,b[hunter2]=1", "not a number"),
        ("a", "x,b[0]hunter2=1", "followed by"),
        ("a", "x,b[-1]=hunter2", "negative"),
        ("a[65537]", "hunter2", "greater than 65536"),
        ("a" + ".a" * 31, "hunter2", "more than 30 dots"),
        ("a", "x,b" + "[0]" * 5000 + "=hunter2", "levels deep"),
        ("a", "x,b" + "[65536]" * 20 + "=hunter2", "ask for more than"),
    ],
    ids=lambda value: value[:20],
)
def test_errors_name_the_cause_and_not_the_input(path, text, cause):
    with pytest.raises(ValuesError, match=cause) as raised:
        set_path.assign({}, path, text)
    assert "hunter2" not in str(raised.value)
