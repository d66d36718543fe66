"""The limits of the tar extractor, and what the writer leaves out."""

import gzip
import io
import tarfile

import pytest

from helmrunner.helm import chart
from helmrunner.tools import tar


class TooFar(Exception):
    pass


def check_offset(offset):
    if offset > 4096:
        raise TooFar


def header(kind=tarfile.REGTYPE, size=0):
    member = tarfile.TarInfo("demo/a")
    member.type, member.size = kind, size
    return member.tobuf(tarfile.GNU_FORMAT)


@pytest.mark.parametrize(
    ("content", "error"),
    [
        (header(tarfile.XHDTYPE, 2**30), tar.HeaderTooLarge),
        (header(tarfile.GNUTYPE_LONGNAME, 2**30), tar.HeaderTooLarge),
        (header(size=2**30), TooFar),
        (header() * 20, TooFar),
    ],
    ids=["large header", "long name", "large file", "many members"],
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


@pytest.mark.parametrize(
    "damaged", [b"x" + header()[1:] + header() + bytes(1024), header()[:100]], ids=["sum", "cut"]
)
def test_a_damaged_header_is_not_taken_for_the_end(damaged):
    with pytest.raises(tarfile.ReadError):
        list(tar.Extractor(io.BytesIO(header() + damaged), check_offset))
    with pytest.raises(chart.ChartError, match="not a gzipped tar archive"):
        chart.unpack(gzip.compress(header() + damaged))


@pytest.mark.parametrize("end", [b"", bytes(512), bytes(1024) + b"anything"])
def test_an_archive_ends_at_its_last_member_or_at_zeros(end):
    assert len(list(tar.Extractor(io.BytesIO(header() + end), check_offset))) == 1


def test_a_chart_has_the_same_limit_on_a_header():
    with pytest.raises(chart.ChartError, match="a header of more than 1 MiB"):
        chart.unpack(gzip.compress(header(tarfile.XHDTYPE, 2**30) + bytes(1024)))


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
