"""An OCI layer that is past the limits until its ignore rules apply."""

import io
import tarfile

import pytest

from helmrunner.sources.errors import SourceError
from helmrunner.sources.files import archive, selection


@pytest.fixture
def layer(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "MAX_UNPACKED_BYTES", 100_000)
    files = {"./app/a": b"1", "common/b": b"2", "data/large.zip": bytes(300_000)}
    with tarfile.open(tmp_path / "layer.tgz", "w:gz") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
        for name, kind, target in [
            ("app/soft", tarfile.SYMTYPE, "../common"),
            ("app/hard", tarfile.LNKTYPE, "common/b"),
        ]:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = kind, target
            tar.addfile(member)
    return tmp_path / "layer.tgz"


@pytest.mark.parametrize(("ignore", "noted"), [("/*\n!/app/", []), (None, ["data/large.zip"])])
def test_only_what_is_kept_is_written(layer, tmp_path, ignore, noted):
    root, unwritten = archive.extract_kept(layer, tmp_path / "scratch", ignore)
    found = {str(p.relative_to(root)): p.read_text() for p in root.rglob("*") if p.is_file()}
    assert found == {"app/a": "1", "app/soft/b": "2", "app/hard": "2", "common/b": "2"}
    assert unwritten == noted


def test_what_is_kept_is_limited(layer, tmp_path):
    with pytest.raises(SourceError, match="larger than the limit"):
        archive.extract_kept(layer, tmp_path / "scratch", "/app")


@pytest.mark.parametrize(
    ("module", "name", "limit"),
    [
        (archive, "MAX_READ_BYTES", 200_000),
        (selection, "MAX_ENTRIES", 4),
        (selection, "MAX_NAME_BYTES", 30),
    ],
)
def test_what_is_ignored_is_limited_too(layer, tmp_path, monkeypatch, module, name, limit):
    monkeypatch.setattr(module, name, limit)
    with pytest.raises(SourceError, match="than the limit"):
        archive.extract_kept(layer, tmp_path / "scratch", "/data")
