import pytest

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.formats.semver import Version
from helmrunner.release.chart import outdated
from helmrunner.release.chart.outdated import Versions

PUBLISHED = "0.9.0 1.2.3 1.2.9 1.2.10 1.2.11-rc.1 1.3.0 1.10.2 2.0.0 3.1.0 4.0.0-beta.1 latest"


@pytest.mark.parametrize(
    ("current", "published", "allowed", "expected"),
    [
        ("1.2.3", PUBLISHED, "", ("1.2.10", "1.10.2", "3.1.0", "major")),
        ("3.1.0", PUBLISHED, "", ("", "", "", "none")),
        ("5.0.0", PUBLISHED, "", ("", "", "", "none")),
        ("1.2.10-rc.1", PUBLISHED, "", ("1.2.11-rc.1", "1.10.2", "4.0.0-beta.1", "major")),
        ("4.0.0-alpha.1", "4.0.0 4.0.0-beta.1", "", ("4.0.0", "", "", "patch")),
        ("3.1.0", PUBLISHED, "4.0.0-beta.1", ("", "", "", "major")),
        ("1.2.3", "1.2.3 1.3.0", "1.2.3", ("", "1.3.0", "", "minor")),
        ("1.2.3+abc", "1.2.3 1.2.3+def v1.2.3", "", ("", "", "", "none")),
        ("v1.2.3", "v1.2.4 1.2.4", "", ("v1.2.4", "", "", "patch")),
        ("1.2.3", "1.2.4 v1.2.4", "", ("1.2.4", "", "", "patch")),
    ],
)
def test_the_newest_patch_minor_and_major(current, published, allowed, expected):
    found = outdated.compare(Version.parse(current), published.split(), allowed)
    assert (found.patch, found.minor, found.major, found.behind) == expected


def test_the_newest_version_is_the_one_that_it_is_behind():
    found = outdated.compare(Version.parse("3.1.0"), ["3.1.1", "4.0.0-rc.1"], "4.0.0-rc.1")
    assert (found.behind, found.newest) == ("major", "4.0.0-rc.1")


@pytest.mark.parametrize(
    ("running", "allowed", "expected"),
    [
        ("1.0.0+1", "1.0.0", False),
        ("1.0.0", "v1.0.0_up.1", False),
        ("1.0.0", "", False),
        ("1.0.0+1", "1.0.1", True),
        ("web_1.0.0", "web_1.1.0", True),
    ],
)
def test_another_spelling_is_no_upgrade(running, allowed, expected):
    assert Versions(running=running, allowed=allowed).allows_another is expected


def test_a_long_message_is_cut_to_fit_an_annotation():
    assert Versions(note="x" * 5000).note == "x" * 2000


def release_with(*history, annotation=None):
    blank = ["digest", "name", "namespace", "chartName", "configDigest", "firstDeployed"]
    snapshots = [
        dict.fromkeys([*blank, "lastDeployed"], "")
        | {"version": number, "chartVersion": version, "status": status}
        | {"ociDigest": f"sha256:{'a' * 64}"}
        for number, (version, status) in enumerate(history, 1)
    ]
    annotations = {} if annotation is None else {outdated.ANNOTATION: annotation}
    return HelmRelease.parse(
        {"metadata": {"annotations": annotations}, "status": {"history": snapshots[::-1]}}
    )


@pytest.mark.parametrize(
    ("history", "expected"),
    [
        ([], ""),
        ([("1.0.0", "superseded"), ("1.1.0", "deployed")], "1.1.0"),
        ([("1.0.0", "deployed"), ("1.1.0", "failed")], "1.0.0"),
        ([("1.0.0", "uninstalled")], ""),
        ([("1.0.0+aaaaaaaaaaaa", "deployed")], "1.0.0"),
        ([("1.0.0+build", "deployed")], "1.0.0+build"),
    ],
)
def test_the_running_version(history, expected):
    assert outdated.running_version(release_with(*history)) == expected


def test_an_annotation_counts_only_for_the_version_that_it_was_written_for():
    old, found = ("1.0.0", "deployed"), Versions(running="1.0.0", major="2.0.0", behind="major")
    text = outdated.annotation_for(release_with(old), found)
    assert outdated.recorded(release_with(old, annotation=text)) == found
    assert outdated.recorded(release_with(("2.0.0", "deployed"), annotation=text)) is None
    assert outdated.annotation_for(release_with(old), Versions(behind="none")) is None
    for damaged in ("", "[]", "{}", '{"chartVersion": "1.0.0", "behind": "far"}'):
        assert outdated.recorded(release_with(old, annotation=damaged)) is None
