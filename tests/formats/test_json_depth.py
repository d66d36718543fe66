import json

from hypothesis import given, settings
from hypothesis import strategies as st

from helmrunner.formats import json_depth
from helmrunner.formats.yaml import MAX_DEPTH

TRICKY = st.text('[]{}"\\a', max_size=6)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(MAX_DEPTH - 3, MAX_DEPTH + 60), st.lists(TRICKY, min_size=1, max_size=4))
def test_cutting_text_and_cutting_data_agree_and_never_hide_the_depth(depth, texts):
    value = 1
    for level in range(depth):
        text = texts[level % len(texts)]
        value = {text: value, "after": text} if level % 3 else [text, value, text]
    cut = json.loads(json_depth.shallow(json.dumps(value).encode()))
    assert cut == json_depth.cut(value)
    assert json_depth.is_too_deep(cut) == (depth > MAX_DEPTH)
    assert cut == value or depth > MAX_DEPTH
