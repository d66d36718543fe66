import base64

import pytest

from helmrunner.cli.output import diff as output
from helmrunner.compare import unified
from helmrunner.compare.unified import DiffAction, ObjectDiff
from helmrunner.masking import objects
from helmrunner.preview import random_values
from helmrunner.preview.diff import ReleaseDiff
from helmrunner.release.objects.manifest import ObjectId


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def made(kind="ConfigMap", name="web", annotations=None, **data):
    metadata = {"name": name, "annotations": annotations or {}}
    return {"apiVersion": "v1", "kind": kind, "metadata": metadata, "data": data}


def changed(before, after, secrets=()):
    (diff,) = unified.between([before], [after], secrets)
    return [line for line in diff.lines if line[0] in "+-"]


def test_only_the_changed_key_of_a_secret_shows_and_none_of_its_data():
    before = made("Secret", user=encoded("admin"), password=encoded("old"))
    after = made("Secret", user=encoded("admin"), password=encoded("new"))
    assert changed(before, after) == [
        "-  password: '<secret: before>'",
        "+  password: '<secret: after>'",
    ]
    assert encoded("admin") not in str(unified.between([before], [after], ()))


@pytest.mark.parametrize(
    "copy", ["hunter22", "db://u:hunter22@h", encoded("hunter22"), encoded("u:hunter22"), 12345678]
)
def test_a_copy_of_a_secret_value_is_masked(copy):
    shown = objects.mask(made(copy=copy, plain="hello"), {"hunter22", "12345678"})["data"]
    assert shown["copy"] in ("<secret>", "db://u:<secret>@h")
    assert shown["plain"] == "hello"


def test_a_rotated_secret_shows_on_its_own_line():
    before, after = (made(file=f"a=same-one\nb={word}\nc=1\n") for word in ("first", "second"))
    assert changed(before, after, {"first", "second", "same-one"}) == [
        "-    b=<secret: before>",
        "+    b=<secret: after>",
    ]


def test_objects_are_added_pruned_and_kept():
    kept = made(name="kept", annotations={"helm.sh/resource-policy": "keep"})
    diffs = unified.between([made(), made(name="old"), kept], [made(), made(name="new")], ())
    assert {d.id.name: d.action for d in diffs} == {"new": "add", "old": "prune", "kept": "keep"}


@pytest.mark.parametrize(
    ("first", "second", "stored", "carried"),
    [
        ("abX1", "abY2", "Q9zz", True),
        ("db://u:aaa@one", "db://u:bbb@one", "db://u:ccc@one", True),
        ("db://u:aaa@two", "db://u:bbb@two", "db://u:ccc@one", False),
        ("a=x1\nport=2\nb=x2", "a=y1\nport=2\nb=y2", "a=z1\nport=2\nb=z2", True),
        ("a=x1\nport=2\nb=x2", "a=y1\nport=2\nb=y2", "a=z1\nport=1\nb=z2", False),
        (encoded("k=aa; port=2"), encoded("k=bb; port=2"), encoded("k=cc; port=1"), False),
        ("2026-01-02T10:00:01Z", "2026-01-02T10:00:02Z", "2025-11-30T09:15:40Z", True),
        ("a=x1;port=2;b=x2", "a=y1;port=2;b=y2", "a=z1;port=2;b=z2", True),
        ("a=x1;port=2;b=x2", "a=y1;port=2;b=y2", "a=z1;port=1;b=z2", False),
        ("10:00:01 CET m=+0.1", "10:00:02 CET m=+0.2", "09:15:40 UTC m=+7.3", True),
        ("new", "new", "old", False),
    ],
)
def test_only_what_is_generated_is_carried_over(first, second, stored, carried):
    (result,) = random_values.carry_over([made(x=first)], [made(x=second)], [made(x=stored)])
    assert result["data"]["x"] == (stored if carried else first)


def test_an_object_with_a_generated_name_is_the_stored_one():
    first, second, stored = ([made(name=f"job-{end}")] for end in ("aaa", "bbb", "ccc"))
    assert random_values.carry_over(first, second, stored) == stored


def test_markdown_fits_a_comment_and_its_content_cannot_end_a_fence():
    objects = [made(name="small", text="```"), made(name="huge", text="a line\n" * 20_000)]
    text = output.markdown([ReleaseDiff("apps/web", tuple(unified.between([], objects, ())))])
    assert "````diff\n" in text
    assert "`add ConfigMap/huge` (" in text
    assert len(text) < 1000


def test_only_the_pruning_of_an_object_can_be_turned_into_keeping_it():
    id_ = ObjectId("", "v1", "ConfigMap", "apps", "web")
    pruned = ObjectDiff(id_, DiffAction.PRUNE, ("-line",))
    assert pruned.kept("why") == ObjectDiff(id_, DiffAction.KEEP, note="why")
    assert pruned.kept("") == pruned
    for other in ObjectDiff(id_, DiffAction.ADD), ObjectDiff(id_, DiffAction.PRUNE, hook=True):
        assert other.kept("why") == other
