import pytest

from helmrunner.helm import chart
from helmrunner.helm.chart import Chart, ChartError

METADATA = b"name: web\nversion: 1.0.0\n"


def archive(files=None, metadata=METADATA):
    return chart.pack("web", {"Chart.yaml": metadata, **(files or {})})


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "web.tgz").write_bytes(content)
        return Chart.read(tmp_path / "web.tgz")

    return read


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"crds/a.yaml": b""}, True),
        ({"charts/db/crds/deep/a.json": b""}, True),
        ({"charts/db.tgz": archive({"charts/x.tgz": archive({"crds/a.yml": b""})})}, True),
        ({"crds/README.md": b"", "templates/crds/a.yaml": b""}, False),
        ({"files/db.tgz": archive({"crds/a.yaml": b""})}, False),
    ],
)
def test_crds_are_found(read, files, expected):
    assert read(archive(files)).has_crds is expected


@pytest.mark.parametrize(("written", "expected"), [(b"", ""), (b"1.0", "1"), (b'"1.10"', "1.10")])
def test_the_app_version_reads_as_in_helm(read, written, expected):
    assert read(archive(metadata=METADATA + b"appVersion: " + written)).app_version == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"<html>Sign in</html>", "not a gzipped tar"),
        (archive()[:40], "not a gzipped tar"),
        (chart.pack("web", {"values.yaml": b""}), "no Chart.yaml"),
        (archive(metadata=b"name: ["), "Chart.yaml is invalid"),
        (archive(metadata=b"- a"), "no name"),
        (archive(metadata=b"name: web"), "no version"),
        (archive({"a/../../b": b""}), "outside its folder"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_archives(read, content, message):
    with pytest.raises(ChartError, match=message):
        read(content)


def test_a_missing_archive_is_named(tmp_path):
    with pytest.raises(ChartError, match=r"gone\.tgz: No such file"):
        Chart.read(tmp_path / "gone.tgz")


def test_size_and_depth_are_bounded(read, monkeypatch):
    nested = archive()
    for _ in range(12):
        nested = archive({"charts/a.tgz": nested})
    with pytest.raises(ChartError, match="nested"):
        read(nested)
    monkeypatch.setattr(chart, "MAX_UNPACKED_BYTES", 2**20)
    half = archive({"big": bytes(600_000)})
    for files in ({"big": bytes(2**20)}, {"charts/a.tgz": half, "charts/b.tgz": half}):
        with pytest.raises(ChartError, match="more than 1 MiB"):
            read(archive(files))


def test_a_new_version_changes_nothing_else(read, tmp_path):
    original = read(archive({"templates/a.yaml": b"\xff"}, METADATA + b'appVersion: "1.10"'))
    first, second = (original.with_version("1.0.0+abc", tmp_path / name) for name in "ab")
    assert Chart.read(first.path).metadata == {**original.metadata, "version": "1.0.0+abc"}
    assert first.files()["templates/a.yaml"] == b"\xff"
    assert first.path.read_bytes() == second.path.read_bytes()
