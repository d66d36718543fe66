import pytest

from helmrunner.helm import log_capture


def fed(text, size=7):
    action_log, data = log_capture.ActionLog(), text.encode()
    for start in range(0, len(data), size):
        action_log.feed(data[start : start + size])
    return action_log


@pytest.mark.parametrize(
    ("stderr", "lines", "error"),
    [
        ('level=DEBUG msg="creating it" count=2\n', ["creating it count=2"], ""),
        ("level=WARN msg=careful\r\n", ["warn: careful"], ""),
        ('level=DEBUG msg="getting release history" name=web\n\n', [], ""),
        ("a\nb\na\n", ["b", "a (x2)"], ""),
        ("éééééééé\n", ["éééééééé"], ""),
        ("Error: INSTALLATION FAILED: no\n", [], "no"),
        ("a\nError: UPGRADE FAILED: no\n- cause\nlevel=INFO msg=b\n", ["a", "b"], "no\n- cause"),
        ("Error: no\n\nUse --debug flag to render out invalid YAML\n", [], "no"),
    ],
)
def test_the_error_is_kept_apart_from_the_log(stderr, lines, error):
    action_log = fed(stderr)
    assert (action_log.lines(), action_log.error) == (lines, error)


def test_the_log_keeps_its_end_and_the_error_its_start_and_last_line():
    numbers = [str(n) for n in range(200)]
    action_log = fed("\n".join([*numbers, "Error: no", *numbers, ""]))
    assert action_log.lines() == numbers[-log_capture.MAX_LINES :]
    assert action_log.error.splitlines() == [
        "no",
        *numbers[: log_capture.MAX_CAUSE_LINES - 2],
        numbers[-1],
    ]


def test_a_huge_line_is_cut():
    action_log = fed("x" * 3 * log_capture.MAX_LINE_BYTES + "\nnext\n", size=5000)
    assert action_log.lines() == ["x" * log_capture.MAX_LINE_BYTES, "next"]
