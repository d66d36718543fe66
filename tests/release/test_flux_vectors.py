"""Our digests and snapshots, against those that a real helm-controller wrote."""

import pytest

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.release import digests, history
from helmrunner.release.record import Record
from tests.support import takeover

RELEASES = {obj["metadata"]["name"]: obj for obj in takeover.recorded("HelmRelease")}
RECORDS = {(r.name, r.version): r for r in map(Record.from_secret, takeover.recorded("Secret"))}

each_release = pytest.mark.parametrize("name", takeover.SPECS)


@each_release
def test_each_snapshot_follows_from_its_record(name):
    snapshots = RELEASES[name]["status"]["history"]
    assert snapshots
    for theirs in snapshots:
        stored = RECORDS[theirs["name"], theirs["version"]]
        ours = history.snapshot_of(
            stored, oci_digest=theirs.get("ociDigest", ""), action=theirs["action"]
        )
        if "testHooks" in theirs:
            ours = ours.replace(test_hooks=history.test_hooks_of(stored, []))
        assert ours.dump() == theirs


@each_release
def test_the_digests_of_the_spec(name):
    release = HelmRelease.parse(RELEASES[name])
    spec, status = release.spec, release.status
    renderers = digests.post_renderers_digest(spec.post_renderers)
    assert renderers == status.observed_post_renderers_digest
    common = digests.common_metadata_digest(spec.common_metadata)
    assert common == status.observed_common_metadata_digest
    if not spec.values_from:
        assert digests.values_digest(spec.values) == status.last_attempted_config_digest


@each_release
def test_a_status_survives_being_read_and_written(name):
    assert HelmRelease.parse(RELEASES[name]).status.dump() == RELEASES[name]["status"]
