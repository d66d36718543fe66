import gzip
import hashlib
import io
import os
import tarfile

import pytest

from helmrunner.sources.errors import SourceError
from helmrunner.sources.files import archive, ignore


def lay_out(directory, files):
    """Text that starts with "->" makes a link."""
    for name, content in files.items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(content[2:]) if content.startswith("->") else path.write_text(content)
    return directory


def contents(directory):
    assert not any(path.is_symlink() for path in directory.rglob("*"))
    files = (path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_text() for path in files}


def through_artifact(tmp_path, files, spec_ignore=None):
    tree = lay_out(tmp_path / "tree", files)
    archive.pack(tree, tmp_path / "artifact", ignored=ignore.for_tree(tree, spec_ignore))
    archive.extract(tmp_path / "artifact", tmp_path / "out")
    return contents(tmp_path / "out")


def entry(name, type_=tarfile.REGTYPE, **fields):
    member = tarfile.TarInfo(name)
    member.type = type_
    for field, value in fields.items():
        setattr(member, field, value)
    return member


def link(name, target, type_=tarfile.SYMTYPE):
    return entry(name, type_, linkname=target)


def extract(tmp_path, members):
    headers = b"".join(member.tobuf(tarfile.GNU_FORMAT) for member in members)
    (tmp_path / "in.tgz").write_bytes(gzip.compress(headers + bytes(1024)))
    archive.extract(tmp_path / "in.tgz", tmp_path / "deep" / "out")


def test_the_same_files_give_the_same_bytes(tmp_path):
    files = {"b/ü.txt": "x" * 200_000, "a" * 120: "long name"}
    first = lay_out(tmp_path / "first", files)
    second = lay_out(tmp_path / "second", dict(reversed(files.items())))
    os.utime(second / "b/ü.txt", (1, 1))
    (second / "b/ü.txt").chmod(0o600)
    digests = set()
    for tree in (first, second):
        archive.pack(tree, tmp_path / "packed")
        packed = (tmp_path / "packed").read_bytes()
        digests.add(hashlib.sha256(packed).hexdigest())
    # Were this to change, artifacts that an older helmrunner stored could not be restored.
    assert digests == {"eb70d9018b393731d6b14a86c3b5eb13d1848fd10704879747a9277dade913ea"}
    with tarfile.open(fileobj=io.BytesIO(gzip.decompress(packed))) as tar:
        assert {member.name: tar.extractfile(member).read().decode() for member in tar} == files


def test_links_within_the_tree_become_copies(tmp_path):
    files = {
        ".git/config": "token",
        "common/a": "shared",
        "app/file": "->../common/a",
        "app/folder": "->../common",
        "app/up": "->..",
        "app/dangling": "->nothing",
        "app/loop": "->loop",
        "app/git": "->../.git/config",
        "venv": "->../elsewhere",
    }
    assert through_artifact(tmp_path, files, "/venv") == dict.fromkeys(
        ["common/a", "app/file", "app/folder/a"], "shared"
    )


@pytest.mark.parametrize("absolute", [False, True])
def test_packing_refuses_a_link_that_points_outside(tmp_path, absolute):
    (tmp_path / "private").write_text("hush")
    target = tmp_path / "private" if absolute else "../../private"
    with pytest.raises(SourceError, match="the link 'a/b' points outside"):
        through_artifact(tmp_path, {"a/b": f"->{target}"})


def test_links_in_an_archive_become_copies(tmp_path):
    members = [link("l/soft", "../d"), entry("./d/f"), link("l/hard", "d/f", tarfile.LNKTYPE)]
    extract(tmp_path, members)
    assert set(contents(tmp_path / "deep/out")) == {"d/f", "l/soft/f", "l/hard"}


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ([entry("../escaped")], "'../escaped' leads outside"),
        ([entry("a/../../escaped")], "leads outside"),
        ([link("a", "..")], "'a' points outside"),
        ([link("a", "../x", tarfile.LNKTYPE)], "'a' points outside"),
        ([link("a", "."), link("b", "a/..")], "'b' points outside"),
        ([link("a", ".."), entry("a/escaped")], "conflicting entries at 'a'"),
        ([link("a", ".."), link("a/escaped", "x")], "conflicting entries at 'a'"),
        ([entry("pipe", tarfile.FIFOTYPE)], "'pipe' is neither a file"),
        ([entry("big", size=2**30)], "limit of 512 MiB"),
        ([entry("header", tarfile.XHDTYPE, size=2**30)], "header of more than 1 MiB"),
        ([entry("a/" * 101 + "f")], "limit of 100 folders"),
        ([entry("cut", size=5000)], "not a sound tar"),
    ],
)
def test_extracting_refuses(tmp_path, members, cause):
    with pytest.raises(SourceError, match=cause):
        extract(tmp_path, members)
    assert {path.name for path in tmp_path.glob("deep/*")} <= {"out"}


def test_links_that_multiply_count_against_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "MAX_ENTRIES", 200)
    members = [link(f"{level}/{n}", f"../{level + 1}") for level in range(30) for n in "ab"]
    with pytest.raises(SourceError, match="limit of 200 files"):
        extract(tmp_path, members)


FILES = ["a.yaml", "app/a.yaml", "app/x.png", "app/x.zip", ".github/ci", ".gitignore", ".sops.yaml"]
UNASKED = {"app/x.png", "app/x.zip", ".github/ci", ".sops.yaml"}


@pytest.mark.parametrize(
    ("ignore_files", "spec", "dropped"),
    [
        ({}, None, UNASKED),
        ({}, "# only a comment\n", UNASKED),
        ({}, "!*.zip", set()),
        ({}, "/a.yaml\n[z-a]", {"a.yaml"}),
        ({}, "/*\n!/app/\n*.png", {"a.yaml", "app/x.png", ".github/ci", ".sops.yaml"}),
        ({}, "app/\n!app/a.yaml", {"app/x.png", "app/x.zip"}),
        ({"app/.sourceignore": "*.yaml\r\n"}, None, {"app/a.yaml"}),
        ({".sourceignore": "a.yaml"}, "!/a.yaml", {"app/a.yaml"}),
    ],
)
def test_ignore_rules(tmp_path, ignore_files, spec, dropped):
    kept = through_artifact(tmp_path, dict.fromkeys(FILES, "") | ignore_files, spec)
    assert set(FILES) - set(kept) == dropped | {".gitignore"}
    noted = ["app/x.png", "app/x.zip"] if dropped is UNASKED else []
    assert archive.excluded_by_default(tmp_path / "artifact") == noted


@pytest.mark.filterwarnings("ignore:Possible nested set")
def test_a_pattern_that_cannot_be_compiled_leaves_the_others_in_force():
    ignored = ignore.Rules([("", "[[:alpha:]]x\n*.md")])
    assert (ignored("a.md"), ignored("a.yaml")) == (True, False)
