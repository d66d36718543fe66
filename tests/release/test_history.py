import pytest

from helmrunner.api import actions, status
from helmrunner.release import history
from helmrunner.release.record import Record


def record(version=1, state="deployed", *, info=None, **body):
    chart = {"metadata": {"name": "web", "version": "1.0.0", "appVersion": "7"}}
    info = {"status": state, **(info or {})}
    names = {"name": "web", "namespace": "apps"}
    return Record({**names, "version": version, "info": info, "chart": chart, **body})


def snapshot(version=1, state="deployed", phases=None):
    hooks = phases and {f"t{i}": status.TestHookStatus(phase=p) for i, p in enumerate(phases)}
    return history.snapshot_of(record(version, state)).replace(test_hooks=hooks)


def test_a_snapshot_describes_its_record():
    info = {"last_deployed": "2024-05-01T12:00:00.123456789+02:00", "deleted": ""}
    made = history.snapshot_of(record(info=info, config={"foo": "bar"})).dump()
    assert made["apiVersion"] == "v2"
    assert made["configDigest"].startswith("sha256:1dabc4e3cbbd6a08")
    assert (made["lastDeployed"], made["appVersion"]) == ("2024-05-01T10:00:00Z", "7")
    assert not made.keys() & {"deleted", "testHooks"}


def test_a_superseded_record_is_hashed_again_and_keeps_its_details():
    first = history.snapshot_of(record(), oci_digest="sha256:a", action="install")
    written = [record(3), record(2, "failed"), record(1, "superseded")]
    new, old = history.with_records(
        [first.replace(test_hooks={})], written, action="upgrade", oci_digest="sha256:b"
    )
    assert (new.version, new.action, new.oci_digest) == (3, "upgrade", "sha256:b")
    assert (old.status, old.action, old.test_hooks) == ("superseded", "install", {})
    assert history.matches(old, history.snapshot_of(written[2], oci_digest="sha256:a"))
    assert not history.matches(old, first)


@pytest.mark.parametrize(
    ("entries", "ignore_tests", "expected"),
    [
        ([], False, None),
        ([(1, "deployed")], False, None),
        ([(1, "superseded"), (2, "deployed"), (3, "failed")], False, 2),
        ([(3, "deployed"), (2, "failed"), (1, "superseded")], False, 1),
        ([(2, "failed"), (1, "uninstalled")], False, None),
        ([(3, "failed"), (2, "superseded", ["Failed"]), (1, "superseded")], False, 1),
        ([(3, "failed"), (2, "superseded", ["Failed"]), (1, "superseded")], True, 2),
    ],
)
def test_rollback_target(entries, ignore_tests, expected):
    target = history.rollback_target([snapshot(*e) for e in entries], ignore_tests=ignore_tests)
    assert (target and target.version) == expected


@pytest.mark.parametrize(
    ("phases", "tested", "failed"),
    [
        (None, False, False),
        ({}, True, False),
        (["Succeeded"], True, False),
        (["Succeeded", ""], False, False),
        (["Running"], False, False),
        (["Failed", ""], True, True),
    ],
)
def test_results_of_tests(phases, tested, failed):
    given = snapshot(phases=phases)
    assert (history.is_tested(given), history.has_failed_test(given)) == (tested, failed)


@pytest.mark.parametrize(
    ("filters", "names"),
    [({}, "ab"), ({"a": False}, "a"), ({"a": True}, "b"), ({"c": False}, "")],
)
def test_filters_select_test_hooks(filters, names):
    events = {"a": "test", "b": "test", "c": "pre-install"}
    stored = record(hooks=[{"name": name, "events": [event]} for name, event in events.items()])
    chosen = [actions.TestFilter(name=name, exclude=out) for name, out in filters.items()]
    assert "".join(history.test_hooks_of(stored, chosen)) == names
