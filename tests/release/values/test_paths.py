import copy

from helmrunner.release.values import paths, set_path

VALUES = {"a.b": {"c": [{"d": 1}, None], "e": {}}, "f": False}


def test_each_leaf_is_spelt_as_set_reads_it():
    found = {paths.spelt(path): (path, value) for path, value in paths.leaves_in(VALUES)}
    assert list(found) == [r"a\.b.c[0].d", r"a\.b.c[1]", r"a\.b.e", "f"]
    for text, (path, value) in found.items():
        data = {}
        set_path.assign(data, text, "set")
        assert (paths.get(data, path), paths.get(VALUES, path)) == ("set", value)


def test_an_edit_makes_a_copy_whose_lists_keep_their_items():
    before = copy.deepcopy(VALUES)
    removed = [("a.b", "c", 0, "d"), ("a.b", "c", 1), ("f",)]
    edits = dict.fromkeys(removed, paths.ABSENT) | {("g", "h"): 2}
    assert paths.edited(VALUES, edits) == {"a.b": {"c": [{}, None], "e": {}}, "g": {"h": 2}}
    assert before == VALUES
