"""The limits of the tar extractor, and what the writer leaves out."""

import io
import tarfile

import pytest

from helmrunner.tools import tar


class TooFar(Exception):
    pass


def check_offset(offset):
    if offset > 4096:
        raise TooFar


def header(kind=tarfile.REGTYPE, size=0):
    member = tarfile.TarInfo("a")
    member.type, member.size = kind, size
    return member.tobuf(tarfile.GNU_FORMAT)


@pytest.mark.parametrize(
    ("content", "error"),
    [
        (header(tarfile.XHDTYPE, 2**30), tar.HeaderTooLarge),
        (header(size=2**30), TooFar),
        (header() * 20, TooFar),
    ],
    ids=["large header", "large file", "many members"],
)
def test_reading_stops_at_a_limit(content, error):
    with pytest.raises(error):
        list(tar.Extractor(io.BytesIO(content + bytes(1024)), check_offset))


def test_a_negative_size_does_not_restart_the_archive():
    content = header() * 2 + header(size=-1024) + bytes(1024)
    names = []
    with pytest.raises(tarfile.TarError):
        for member in tar.Extractor(io.BytesIO(content), check_offset):
            names.append(member.name)
            assert len(names) <= 3


def test_what_is_written_is_extracted(tmp_path):
    (program := tmp_path / "program").write_text("run")
    program.chmod(0o700)
    tar.write(stream := io.BytesIO(), [("a/b", b"text"), ("c", program)], pax_headers={"k": "v"})
    stream.seek(0)
    extractor, found = tar.Extractor(stream, lambda _: None), []
    for member in extractor:
        extractor.extract(member, path := tmp_path / "out" / member.name, overwrite=False)
        found.append((member.name, member.mode, member.mtime, path.read_text()))
    assert found == [("a/b", 0o644, 0, "text"), ("c", 0o755, 0, "run")]
    assert extractor.pax_headers == {"k": "v"}
