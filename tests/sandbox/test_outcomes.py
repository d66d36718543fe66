import pytest

from helmrunner.sandbox import outcomes
from helmrunner.sandbox.outcomes import Stage


@pytest.mark.parametrize(
    ("command", "code"),
    [
        ([], 0),
        (["/bin/false"], 1),
        (["echo", "-c", "exit 1"], 0),
        (["sh", "-c"], 0),
        (["sh", "-c", "exit 0"], 0),
        (["/bin/bash", "-euc", "exit 7"], 7),
        (["sh", "-e", "-c", "echo broken; exit 2\n"], 2),
        (["sh", "-c", "sleep 1 && false"], 1),
        (["sh", "-c", "curl app || exit 1"], 0),
        (["sh", "-c", "curl app ||\n  exit 1"], 0),
        (["sh", "-c", "if ! curl app; then\n  exit 1\nfi"], 0),
        (["sh", "-c", "for i in 1 2; do curl app && exit 0; done; exit 1"], 0),
    ],
)
def test_only_commands_that_plainly_fail_do(command, code):
    assert outcomes.exit_code(command) == code


@pytest.mark.parametrize(
    ("policy", "outcome", "delay", "command", "expected"),
    [
        ("Always", "fail", "", [], (Stage.CRASHING, None)),
        ("Always", "hang", "", [], (Stage.CREATING, None)),
        ("Always", "", "", ["false"], (Stage.CRASHING, None)),
        ("OnFailure", "", "", ["false"], (Stage.CRASHING, None)),
        ("OnFailure", "fail", "", [], (Stage.FAILED, None)),
        ("Never", "unready", "", ["false"], (Stage.UNREADY, None)),
        ("Never", "fail", "1m", [], (Stage.READY, 50)),
        ("Always", "", "12.5", [], (Stage.CREATING, 2.5)),
        ("Always", "", "10s", [], (Stage.READY, None)),
        ("Always", "", "soon", [], (Stage.MISCONFIGURED, None)),
    ],
)
def test_outcome_after_ten_seconds(policy, outcome, delay, command, expected):
    pod = {
        "metadata": {"annotations": {outcomes.OUTCOME: outcome, outcomes.DELAY: delay}},
        "spec": {"restartPolicy": policy, "containers": [{"name": "app", "args": command}]},
    }
    predicted, again = outcomes.predict(pod, age=10)
    assert (predicted.stage, again) == expected
