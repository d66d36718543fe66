"""Index entries whose versions differ in nothing that counts."""

import json

import pytest

from helmrunner.sources.helm_repository.index import Index

EARLY, LATE = "2030-01-01T00:00:00Z", "2031-01-01T00:00:00Z"


@pytest.mark.parametrize(
    ("listed", "wanted", "expected"),
    [
        ([("3.0.0+zz", EARLY), ("3.0.0+aa", LATE)], "3.x", 1),
        ([("3.0.0+aa", LATE), ("3.0.0+zz", EARLY)], "", 0),
        ([("3.0.0+zz", EARLY), ("3.0.0+aa", LATE)], "3.0.0", 1),
        ([("3.0.0+zz", EARLY), ("3.0.0+aa", LATE)], "3.0.0+zz", 0),
        ([("3.0.0", EARLY), ("3.0.0+aa", LATE)], "3.0.0", 0),
        ([("3.0.0", EARLY), ("v3.0.0", LATE), ("2.9.0", "2040-01-01T00:00:00Z")], "*", 1),
        ([("3.0.0", EARLY), ("3.0.0", LATE)], "3.x", 1),
        ([("3.0.0+a", "2030-01-01T00:00:00.000000002Z"), ("3.0.0+b", EARLY)], "3.x", 0),
        ([("3.0.0+a", "2029-12-31T23:00:00-02:00"), ("3.0.0+b", EARLY)], "3.x", 0),
        ([("3.0.0+a", EARLY), ("3.0.0+b", None), ("3.0.0+c", "soon")], "3.x", 0),
        ([("3.0.0+z", EARLY), ("3.0.0+a", EARLY)], "3.x", 1),
    ],
)
async def test_latest_created_wins_unless_one_is_named(tmp_path, listed, wanted, expected):
    entries = [
        {"version": version, "created": created, "urls": [f"{n}.tgz"]}
        for n, (version, created) in enumerate(listed)
    ]
    path = tmp_path / "index.yaml"
    path.write_text(json.dumps({"apiVersion": "v1", "entries": {"demo": entries}}))
    entry = await (await Index.read(path)).choose("demo", wanted)
    assert entry == (listed[expected][0], f"{expected}.tgz", "")
