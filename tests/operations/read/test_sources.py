import pytest

from helmrunner.operations.read import listing
from helmrunner.operations.read.sources import rows, states, usage
from tests.support.reported_sources import (
    BEGAN,
    CHANGED,
    chart_of,
    failed,
    fetched,
    ready,
    source,
    user_of,
)

REPO, GIT, EXTERNAL = "HelmRepository", "GitRepository", "ExternalArtifact"
DIGEST = f"sha256:{'a' * 64}"
UNSEEN = "no controller has seen this spec yet"


def state_of(obj):
    return states.of_object(obj["kind"], obj)


def rows_of(*objects, names=None):
    releases = [listing.summary_of(o) for o in objects if o["kind"] == "HelmRelease"]
    known = [state_of(o) for o in objects if o["kind"] != "HelmRelease"]
    found = usage.of({each.ref: each for each in known}, releases)
    return {row.name: row for row in rows.of(found, found.sources, names=names)}


def with_ready(*arguments, **options):
    return fetched() | {"conditions": [ready(*arguments, **options)]}


@pytest.mark.parametrize(
    ("obj", "state", "message"),
    [
        *((source(kind, "s", fetched()), "Ready", "") for kind in usage.SOURCE_KINDS),
        *((source(kind, "s", failed("no")), "Failed", "no") for kind in usage.SOURCE_KINDS),
        *((source(kind, "s"), "Progressing", UNSEEN) for kind in usage.SOURCE_KINDS),
        (source(GIT, "s", fetched(), generation=2), "Progressing", UNSEEN),
        (source(GIT, "s", failed(), generation=2), "Progressing", UNSEEN),
        (source(EXTERNAL, "s", fetched(), generation=2), "Progressing", UNSEEN),
        (source(EXTERNAL, "s", with_ready(generation=0)), "Ready", ""),
        (source(GIT, "s", with_ready("Unknown", message="building")), "Progressing", "building"),
        (source(GIT, "s", fetched() | {"artifact": None}), "Progressing", "it has no artifact yet"),
        (source(GIT, "s", fetched(), suspend=True, generation=2), "Suspended", ""),
        (source(GIT, "s", suspend=True), "Suspended", "it has no artifact"),
        (
            source(GIT, "s", failed("no", after=fetched()), suspend=True, generation=2),
            "Suspended",
            "its last fetch failed: no",
        ),
        (source(REPO, "s", type="oci"), "Static", ""),
        (source(REPO, "s", failed(), type="oci"), "Static", ""),
    ],
)
def test_a_state_claims_only_what_the_status_knows(obj, state, message):
    assert (state_of(obj).state, state_of(obj).message) == (state, message)


def test_an_unreadable_source_is_unknown():
    found = state_of(source(REPO, "s", type="other"))
    assert (found.state, found.message[:29]) == ("Unknown", "it cannot be read: spec.type:")


@pytest.mark.parametrize(
    ("url", "message", "shown"),
    [
        ("https://me:hunter2@a.io/x", 'Get "{}/i.yaml": EOF', 'Get "https://a.io/x/i.yaml": EOF'),
        ("https://a.io/x?sig=hunter2", "cannot get {}: 403", "cannot get https://a.io/x: 403"),
        ("https://me:hunter2@a.io/x", "bad password hunter2", "bad password <secret>"),
        ("https://hunter2-token@a.io/x", "no user hunter2-token", "no user <secret>"),
        ("https://a.io/x", "moved to 'https://b.io/y?s=hunter2'", "moved to 'https://b.io/y'"),
        ("https://me:hunter2@[a.io/x", "parse {}", "parse https://[a.io/x"),
        ("oci://me:hunter2@a.io/x", f"no {{}}@{DIGEST}", f"no oci://a.io/x@{DIGEST}"),
    ],
)
def test_credentials_are_removed_from_urls_and_messages(url, message, shown):
    found = state_of(source(REPO, "s", failed(message.format(url)), url=url))
    assert found.message == shown
    assert "hunter2" not in repr(found)


def test_a_failing_repository_is_the_one_cause_and_tells_the_blocked_from_the_running():
    repo = source(REPO, "charts", failed(after=fetched()))
    new, old = user_of(repo, "new", blocked=True), user_of(repo, "old", namespace="other")
    shared = source("HelmChart", "shared", failed("no artifact", "NoSourceArtifact"))
    found = rows_of(
        *(repo, source(GIT, "unused", fetched()), shared, user_of(shared, "third", blocked=True)),
        *(new, chart_of(new, failed("refused", "ChartPullError")), old, chart_of(old, fetched())),
    )
    assert [(name, row.failing, row.releases) for name, row in found.items()] == [
        ("charts", True, 3),
        ("shared", False, 1),
        ("unused", False, 0),
    ]
    row = found["charts"]
    running = "1 release still runs on the last artifact"
    assert row.effect == f"2 releases cannot get their charts; {running}"
    assert (row.revision, row.updated, row.since) == ("r1", CHANGED, BEGAN)
    assert [each.name for each in row.used_by] == ["new", "third", "old"]
    assert (row.via, row.failing_charts) == (("HelmChart/shop/shared",), 0)
    assert (found["shared"].caused_by, found["shared"].effect) == (f"{REPO}/shop/charts", "")


@pytest.mark.parametrize(
    ("repo", "reason"),
    [
        (source(REPO, "charts", fetched()), "InvalidChartReference"),
        (source(REPO, "charts", fetched()), "ChartPullError"),
        (source(REPO, "charts", type="oci"), "AuthenticationFailed"),
        (source(REPO, "charts", failed(after=fetched())), "InvalidChartReference"),
    ],
)
def test_a_charts_own_failure_is_shown_and_not_blamed_on_its_repository(repo, reason):
    web = user_of(repo, "web", blocked=True)
    (row,) = rows_of(repo, web, chart_of(web, failed("no such version", reason))).values()
    assert (row.failing, row.blocked, row.effect) == (row.state == "Failed", 0, "")
    assert [(each.name, each.message) for each in row.chart_failures] == [
        ("web", "no such version")
    ]
    assert row.needs_attention


@pytest.mark.parametrize(
    ("obj", "exists", "state", "failing", "effect"),
    [
        (source("OCIRepository", "s"), False, "Missing", True, "1 release cannot get its chart"),
        (source("Bucket", "s", suspend=True), True, "Suspended", True, "1 release cannot get"),
        (source(EXTERNAL, "s"), True, "Progressing", False, "1 release waits for it"),
        (source(GIT, "s", fetched()), True, "Ready", False, ""),
    ],
)
def test_what_keeps_a_release_from_its_chart(obj, exists, state, failing, effect):
    row = rows_of(*[obj] * exists, user_of(obj, "web", blocked=True))["s"]
    assert (row.state, row.failing, row.blocked) == (state, failing, bool(effect))
    assert row.effect.startswith(effect)


def test_an_included_repository_is_used_and_a_cycle_hides_no_failure():
    def including(name, other):
        status = failed("no artifact", "NoArtifact")
        return source(GIT, name, status, include=[{"repository": {"name": other}}])

    top = including("top", "base")
    found = rows_of(top, source(GIT, "base", failed()), user_of(top, "web", blocked=True))
    assert [(name, row.failing, row.blocked) for name, row in found.items()] == [
        ("base", True, 1),
        ("top", False, 0),
    ]
    assert all(row.failing for row in rows_of(including("a", "b"), including("b", "a")).values())


def test_a_helmchart_that_a_release_installs_is_a_row():
    chart = chart_of(user_of(source(REPO, "charts"), "web"), fetched())
    assert not rows_of(chart)
    chart["metadata"]["name"] = "installed"
    assert list(rows_of(chart)) == ["installed"]


def test_a_row_counts_all_releases_and_names_the_worst():
    repo = source(REPO, "charts", fetched())
    releases = [user_of(repo, f"r{n:02}", blocked=n == 40) for n in range(50)]
    row = rows_of(repo, *releases, names=2)["charts"]
    assert (row.releases, [each.name for each in row.used_by]) == (50, ["r40", "r00"])
