import pytest

from helmrunner.release.chart import version as chart_version_module

DIGEST = "sha256:" + "0123456789abcdef" * 4


@pytest.mark.parametrize(
    ("chart", "revision", "version", "recorded"),
    [
        ("1.2.3", f"1.2.3@{DIGEST}", "1.2.3+0123456789ab", DIGEST),
        ("v1.2.3", f"v1.2.3@{DIGEST}", "1.2.3+0123456789ab", DIGEST),
        ("2.3.0+site.4", f"2.3.0_site.4@{DIGEST}", "2.3.0+0123456789ab", DIGEST),
        ("1.2.3", f"latest@{DIGEST}", "1.2.3+0123456789ab", f"latest@{DIGEST}"),
        ("1.2.3", DIGEST, "1.2.3+0123456789ab", DIGEST),
    ],
)
def test_digest_replaces_build_metadata(chart, revision, version, recorded):
    assert chart_version_module.with_digest(chart, revision) == version
    assert chart_version_module.digest_in(revision) == recorded


@pytest.mark.parametrize(
    ("chart", "revision"),
    [("1.2.3", f"1.2.4@{DIGEST}"), ("one", DIGEST), ("1.2.3", "sha256:short"), ("1.2.3", "main")],
)
def test_mismatch(chart, revision):
    with pytest.raises(chart_version_module.RevisionMismatch):
        chart_version_module.with_digest(chart, revision)
