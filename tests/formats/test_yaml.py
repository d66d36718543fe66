import json
import random
import traceback

import pytest
import yaml as pyyaml
from hypothesis import given, settings
from hypothesis import strategies as st

from helmrunner.formats import yaml
from tests.support import helm_eval

SCALARS = """
y N yes oN on OFF ~ null nULL = << 010 089 0o17 0x1F -0b11 0b-1 1_000 1e3 1.0 1.5 .5 ._5 1.
1e999 .inf .nan 2031-02-03 2031-02-03T04:05:06Z 1:30 +1 9223372036854775808
""".split()  # noqa: SIM905
PIECES = [*"0011789_.-+eE:", "0x", "0b", "0o", "f", "18446744073709551615"]
DOCUMENTS = [
    "a: 1\na: 2",
    "a: &x {p: 1, q: 1}\nb: {p: 2, <<: *x, q: 2}",
    "a: {<<: [{p: 1}, {p: 2, q: 2}], '<<': 3}",
    "a: {<<: 1}",
    "a: &n 1e7\n*n : *n",
    "a: &x [&x 1]\nb: *x",
    "a: &x [*x]",
    "? [a]\n: 1",
    "a: !!binary aGk=\nb: !!binary 4oI=",
    "a: !!binary '?'",
    "a: !x 1\nb: ! 1\nc: !!str 1\nd: !!int '1'\ne: !!float 1\nf: !x {g: 1}\nh: !!null",
    "a: !!int x",
    "a: !!timestamp 2031-02-03",
    "\ufeffa: 1\r\nb: é",
    r"""{é: "it\'s \\' \\\'", b: 'c:\', c: d\'e}""",
    "a: 1\n---\n[",
]


def as_floats(value):
    """Helm keeps every number as a float. Text tells true from 1, unlike `==`."""
    rounded = json.loads(json.dumps(value), parse_int=lambda text: float(text) or 0.0)
    return json.dumps(rounded, sort_keys=True)


def test_documents_are_read_as_helm_reads_them(tools, tmp_path):
    rng = random.Random(1)
    words = SCALARS + ["".join(rng.choices(PIECES, k=rng.randint(1, 5))) for _ in range(1500)]
    documents = DOCUMENTS + [f"a: {word}" for word in words] + [f"{word}: a" for word in words]
    answers = helm_eval.evaluate(tools, tmp_path, documents, "fromYaml .")
    for document, answer in zip(documents, answers, strict=True):
        if "Error" in answer:
            with pytest.raises(yaml.YAMLError):
                yaml.load(document)
        else:
            assert as_floats(yaml.load(document)) == as_floats(answer), document


def test_helm_reads_dumped_strings_unchanged(tools, tmp_path):
    rng = random.Random(2)
    pieces = [*PIECES, *" \n\n\t\r'\"\\#é😀\x85\u2028\ufeff", "---", "..."]
    words = SCALARS + ["".join(rng.choices(pieces, k=rng.randint(0, 5))) for _ in range(1500)]
    values = [{word: [word]} for word in words]
    documents = [yaml.dump(value) for value in values]
    assert helm_eval.evaluate(tools, tmp_path, documents, "fromYaml .") == values


TEXT = st.text() | st.text("a \n.-:#01") | st.sampled_from(SCALARS)
DATA = st.recursive(
    TEXT | st.booleans() | st.integers(-(2**63), 2**63) | st.floats(-1e15, 1e15) | st.just(1e21),
    lambda items: st.lists(items | st.none()) | st.dictionaries(TEXT, items),
    max_leaves=8,
)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(DATA, max_size=3), st.booleans())
def test_dumped_data_reads_back_here_and_as_yaml_1_1(values, blocks):
    text = yaml.dump_all(values, blocks=blocks)
    assert yaml.load_all(text) == values
    assert list(pyyaml.safe_load_all(text)) == values


def test_dump_keeps_order_and_neither_folds_nor_anchors():
    shared, long = [1], "word " * 40 + "end"
    value = {"z": shared, "a": shared, "long": long, "lines": "a\nb\n\n"}
    head = f"z:\n- 1\na:\n- 1\nlong: {long}\nlines: "
    assert yaml.dump(value) == head + "|+\n  a\n  b\n\n"
    assert yaml.dump(value, blocks=False) == head + '"a\\nb\\n\\n"\n'


@pytest.mark.parametrize("value", [float("nan"), b"bytes", "\ud800"], ids=ascii)
def test_dump_refuses_what_json_cannot_hold(value):
    with pytest.raises(yaml.YAMLError):
        yaml.dump({"a": value})


def test_empty_documents():
    assert yaml.load("") is None
    assert yaml.load("# nothing\n") is None
    assert yaml.load_all("---\n---\n# nothing\n---\n{}\n---\nfalse\n---\n") == [{}, False]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_encodings(encoding):
    assert yaml.load("a: é".encode(encoding)) == {"a": "é"}


@pytest.mark.parametrize(("text", "value"), [("1e3", 1000), ("n", False), ("1:30", "1:30")])
def test_resolve_plain(text, value):
    assert repr(yaml.resolve_plain(text)) == repr(value)


def test_aliases_are_independent_copies():
    data = yaml.load("a: &x {list: [1]}\nb: *x\nc: {<<: *x}")
    data["a"]["list"].append(2)
    assert data["b"] == data["c"] == {"list": [1]}
    assert data["b"]["list"] is not data["c"]["list"]


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        (b"b: *hunter2", "names no anchor"),
        (b"b: &hunter2 [*hunter2]", "alias to itself"),
        (b"b: !hunter2!x y", "undefined tag handle"),
        (b"b: !!int hunter2", "!!int"),
        (b"b: !!binary hunter2", "base64"),
        (b"b: hunter2: c", "mapping values"),
        (b"b: @hunter2", "cannot start any token"),
        (b'b: "\\hunter2"', "unknown escape"),
        (b"hunter2\n\nc: 1", "expected ':'"),
        (b"[hunter2]: 1", "a key must be"),
        (b"b: hunter2\xff", "UTF-8"),
        (b"b: hunter2\x00", "control characters"),
    ],
)
def test_errors_give_the_line_and_never_the_text(line, problem):
    with pytest.raises(yaml.YAMLError, match=problem) as caught:
        yaml.load(b"a: 1\n" + line)
    assert caught.value.line == 2
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


def chain(link, count):
    links = (f"a{n + 1}: &a{n + 1} " + link.replace("@", f"*a{n}") for n in range(count))
    return "\n".join(["a0: &a0 x", *links])


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        pytest.param("[" * 300 + "]" * 300, "levels deep", id="flow"),
        # Some builds of libyaml reach a limit of their own while looking ahead.
        pytest.param("[" * 100_000, "levels deep|nesting depth", id="endless flow"),
        pytest.param("- " * 100_000, "levels deep", id="block"),
        pytest.param(chain("[@]", 300), "levels deep", id="depth through aliases"),
        pytest.param(chain("[@, @, @, @, @, @]", 30), "too much", id="many nodes"),
        pytest.param(f"- &a {'x' * 100_000}\n" + "- *a\n" * 1000, "too much", id="long text"),
    ],
)
def test_size_is_bounded(text, problem):
    with pytest.raises(yaml.YAMLError, match=problem):
        yaml.load(text)


def test_the_deepest_document_allowed_round_trips():
    data = yaml.load("[" * yaml.MAX_DEPTH + "]" * yaml.MAX_DEPTH)
    assert yaml.load(yaml.dump(data)) == data
