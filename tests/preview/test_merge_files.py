import pytest

from helmrunner.api.sources import Bucket, GitRepository
from helmrunner.files.selection import FileSelection
from helmrunner.preview import merge_files
from helmrunner.preview.merge_files import LocalFiles

SOURCE = {"a/one.yaml": "1", "a/two.yaml": "2", "a/notes.txt": "", "b/three.yaml": "3"}


def git(**spec):
    return GitRepository.parse({"spec": {"url": "", "interval": "1h", **spec}})


def write(folder, files):
    folder.mkdir()
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def read(folder):
    return {str(p.relative_to(folder)): p.read_text() for p in folder.rglob("*") if p.is_file()}


BUCKET = Bucket.parse({"spec": {"bucketName": "", "endpoint": "", "interval": "", "ignore": "/c"}})
NEW = {"a/logo.png": "", "c/new.yaml": ""}
WHOLE = {"whole": (".",)}


@pytest.mark.parametrize(
    ("sent", "options", "source", "missing", "said"),
    [
        ({"a/one.yaml": "1"}, {}, None, "", ""),
        ({"a/one.yaml": "9"}, {}, None, "", "1 changed"),
        ({"a/one.yaml": "1"}, {"whole": ("a",)}, None, "a/two.yaml", "1 deleted"),
        ({}, WHOLE | {"selection": FileSelection(["*.txt"])}, None, "a/notes.txt", "1 deleted"),
        ({}, WHOLE | {"spared": ("a",)}, None, "b/three.yaml", "1 deleted"),
        ({}, WHOLE, git(include=[{"repository": {"name": "a"}}]), "b/three.yaml", "1 deleted"),
        (NEW, {}, git(), "a/logo.png", "1 added"),
        (NEW, {}, git(ignore="*.md", sparseCheckout=["./a"]), "c/new.yaml", "1 added"),
        (NEW | {".sourceignore": "new.*"}, {}, git(), "c/new.yaml", "2 added"),
        (NEW, {}, BUCKET, "c/new.yaml", "1 added"),
        ({"b": "", "a/one.yaml/x": ""}, {}, None, "b/three.yaml a/one.yaml", "2 added"),
    ],
)
def test_files_are_laid_over_a_copy(tmp_path, sent, options, source, missing, said):
    original, tree = write(tmp_path / "original", SOURCE), tmp_path / "tree"
    merge_files.copy(original, tree)
    overlay = LocalFiles(write(tmp_path / "sent", sent), **options)
    assert str(merge_files.merge(overlay, tree, source=source)) == said
    assert read(tree) == {k: v for k, v in (SOURCE | sent).items() if k not in missing.split()}
    assert read(original) == SOURCE
