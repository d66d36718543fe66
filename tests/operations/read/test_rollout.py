from datetime import UTC, datetime

import pytest

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key
from helmrunner.api.selectors import Selector
from helmrunner.cli.output import rollout as printing
from helmrunner.operations.read import listing
from helmrunner.operations.read.rollout import rollouts
from helmrunner.operations.read.rollout.graph import Visible
from helmrunner.operations.read.rollout.participant import Participant
from helmrunner.release import holds, requests
from helmrunner.release.rollout import choice
from helmrunner.release.rollout.charts import ChartId
from helmrunner.release.rollout.leaders import Member, Members
from helmrunner.release.rollout.runs import RUNS, TURNED_DEGRADED, Run, Runs
from tests.support.rollout import FOLLOWS, SOAK, VERIFY_FOR

OLD, NEW = (ChartId(name="demo", version=v, content=f"{v[2]}.v") for v in ("1.0.0", "1.1.0"))
SINCE = "2031-01-01T00:00:00Z"
PASSED = Run(chart=NEW, healthy_since=SINCE, seconds=9999)
SOAKING = Run(chart=NEW, healthy_since=SINCE)
SETTLED = Run(chart=OLD, healthy_since=SINCE, seconds=9999)
FAILED = Run(chart=NEW, failed=TURNED_DEGRADED)


def release(name, given=None, *runs, labels=None, chart=None, wanted="", suspend=False, **said):
    """It runs the chart of its first run. `said` has a status, reason and message by condition."""
    key, chart = Key(*name.split("/")), chart or (runs[0].chart if runs else OLD)
    given = dict(given or {})
    if runs:
        given[RUNS] = Runs(release=name, chart=chart.name, runs=runs).text()
    said = {"Ready": ("True", "UpgradeSucceeded", ""), "Healthy": ("True", "Healthy", "")} | said
    common = {"observedGeneration": 1, "lastTransitionTime": SINCE}
    conditions = [
        {"type": type_, "status": status, "reason": reason, "message": message} | common
        for type_, (status, reason, message) in said.items()
    ]
    snapshot = dict.fromkeys(["name", "namespace", "digest", "configDigest"], "x")
    snapshot |= {"firstDeployed": SINCE, "lastDeployed": SINCE, "version": 1, "status": "deployed"}
    snapshot |= {"chartName": chart.name, "chartVersion": chart.version}
    status = {"history": [snapshot], "lastAttemptedRevision": wanted or chart.version}
    metadata = key._asdict() | {"generation": 1, "annotations": given, "labels": labels or {}}
    spec = {"interval": "1h", "suspend": suspend}
    return HelmRelease.parse(
        {"metadata": metadata, "spec": spec, "status": status | {"conditions": conditions}}
    )


def rolled_back(name, **options):
    cause = (
        f"Helm upgrade failed for release {name}.v2 with chart demo@1.1.0: Pod {name}-7b crashed"
    )
    return release(
        *(name, {}, SETTLED, FAILED),
        wanted=NEW.version,
        Ready=("False", "RollbackSucceeded", "Helm rollback succeeded"),
        Remediated=("True", "RollbackSucceeded", "Helm rollback succeeded"),
        Released=("False", "VerificationFailed", cause),
        **options,
    )


def offered(releases, *, no_cross_namespace=False):
    """Gives each follower that runs OLD the Synced that the controller writes when NEW appears."""
    every = (Member.of(each.metadata) for each in releases)
    members = Members(every, no_cross_namespace=no_cross_namespace)

    def told(each):
        is_old = each.status.history[0].chart_version == OLD.version
        if not (is_old and (waits := members.waits(each.key, NEW))):
            return each
        return holds.with_synced(each, holds.of_leaders(each, "abc", NEW.label, waits[0].message))

    return [told(each) for each in releases]


def shown(releases, *, visible=None, no_cross_namespace=False, **wanted):
    seen = [each for each in releases if visible is None or each.key.namespace in visible]
    participants = [Participant.of(each, listing.summarize(each)) for each in seen]
    return rollouts.of(
        Visible(participants, visible, no_cross_namespace), rollouts.Wanted(**wanted)
    )


def rows(rollout):
    return [
        (stage.number, " ".join(each.name for each in group.releases), group.state)
        for stage in rollout.stages
        for group in stage.groups
    ]


def last(rollout):
    return rollout.stages[-1].groups[0]


def waves(size):
    found = [rolled_back(f"w1/web-{n:03}", labels={"wave": "1"}) for n in range(size)]
    for wave in (2, 3):
        given, labels = {FOLLOWS: f"wave={wave - 1}", SOAK: "1h"}, {"wave": str(wave)}
        found += [
            release(f"w{wave}/web-{n:03}", given, SETTLED, labels=labels) for n in range(size)
        ]
    return found


def test_thirty_releases_in_three_waves_take_three_rows(capsys):
    found = shown(offered(waves(10)), namespace="w3")
    printing.print_rollouts(found)
    assert [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()] == [
        "demo 1.1.0 Stopped in stage 1, on 0 of 30 releases",
        "STAGE RELEASES VERSION HEALTH STATE LEFT MESSAGE",
        "1 w1/web-000 +9 1.0.0 -> 1.1.0 Healthy RolledBack - "
        "w1/web-000: Helm upgrade failed: Pod w1/web-000-7b crashed",
        "2 w2/web-000 +9 1.0.0 -> 1.1.0 Healthy Stopped - "
        f"it failed on w1/web-000: {TURNED_DEGRADED}",
        "3 w3/web-000 +9 1.0.0 -> 1.1.0 Healthy Stopped - "
        f"it failed on w1/web-000: {TURNED_DEGRADED}",
    ]
    printing.print_rollouts(found, each=True)
    assert len(capsys.readouterr().out.splitlines()) == 32


def test_a_wave_asks_about_its_leaders_once(monkeypatch):
    own_wave = [
        release(f"loop/web-{n}", {FOLLOWS: "wave=9"}, SETTLED, labels={"wave": "9"})
        for n in range(20)
    ]
    releases, asked, original = offered([*waves(20), *own_wave]), [], Members.waits
    monkeypatch.setattr(Members, "waits", lambda *given: asked.append(1) or original(*given))
    (found,) = shown(releases)
    assert sorted(state for _, _, state in rows(found)) == [
        *("Misconfigured", "RolledBack", "Stopped", "Stopped")
    ]
    assert len(asked) <= 4


def test_pairs_of_one_chart_share_their_rows_until_one_is_named():
    releases = [release(f"staging/{name}", {}, SOAKING) for name in "abc"]
    releases += [release(f"prod/{n}", {FOLLOWS: f"staging/{n}", SOAK: "1h"}) for n in "abc"]
    releases += [release("prod/alone"), release("staging/z", {}, PASSED, labels={"team": "z"})]
    releases = offered(releases)
    (found,) = shown(releases, name="demo")
    assert rows(found) == [
        (1, "staging/a staging/b staging/c", "Soaking"),
        (2, "prod/a prod/b prod/c", "Waiting"),
    ]
    assert last(found).message == "prod/a: it soaks on staging/a until 2031-01-01T01:00:01Z"
    assert {stage.groups[0].until for stage in found.stages} == {"2031-01-01T01:00:01Z"}
    assert (found.state, found.stage, found.reached, found.total) == ("Progressing", 1, 3, 6)
    (found,) = shown(releases, name="b", namespace="staging")
    assert rows(found) == [(1, "staging/b", "Soaking"), (2, "prod/b", "Waiting")]
    assert shown(releases, name="alone") == shown(releases, labels=Selector("team=z")) == []


HOLD = {requests.HOLD: requests.Hold(cause="rollback").text()}
FOLLOWING = {FOLLOWS: "staging/web"}


@pytest.mark.parametrize(
    ("given", "options", "state", "saying", "outcome"),
    [
        ({}, {"chart": NEW}, "Ready", "", "Complete"),
        ({}, {}, "Behind", "offer 1.1.0 yet, which its leaders have passed", "Waiting"),
        ({SOAK: "5h"}, {}, "Behind", "yet; it soaks on staging/web until", "Progressing"),
        ({}, {"suspend": True}, "Suspended", "until it is resumed", "Waiting"),
        ({}, {"suspend": True, "chart": NEW}, "Suspended", "until it is resumed", "Complete"),
        (HOLD, {"Synced": ("False", "Held", "rolled back by ann")}, "Held", "by ann", "Waiting"),
        (
            {},
            {"wanted": "1.1.0", "Synced": ("False", "AwaitingApproval", "change abc waits")},
            *("AwaitingApproval", "change abc waits", "Waiting"),
        ),
        (
            {"helmrunner.io/window": "Sun 03:00-03:01 UTC"},
            {"wanted": "1.1.0", "Synced": ("False", "OutsideWindow", "change abc waits")},
            *("OutsideWindow", "change abc waits", "Waiting"),
        ),
        (
            {VERIFY_FOR: "15m"},
            {"chart": NEW, "Verified": ("Unknown", "Verifying", "")},
            *("Verifying", "before 2031-01-01T00:15:01Z", "Progressing"),
        ),
        (
            {},
            {"wanted": "1.1.0", "Ready": ("Unknown", "Progressing", "Running 'upgrade'")},
            *("Upgrading", "Running 'upgrade'", "Progressing"),
        ),
        ({}, {"Ready": ("False", "DependencyNotReady", "db")}, "Waiting", "db", "Waiting"),
        ({}, {"Ready": ("False", "UpgradeFailed", "no image")}, "Failed", "no image", "Stopped"),
        ({}, {"Healthy": ("False", "Degraded", "crashes")}, "Degraded", "crashes", "Stopped"),
        (
            {},
            {"Ready": ("False", "AccessDenied", "blocked")},
            "Misconfigured",
            "blocked",
            "Stopped",
        ),
        (
            {FOLLOWS: "a b"},
            {"Ready": ("False", "InvalidAnnotation", "not the name")},
            *("Misconfigured", "not the name", "Stopped"),
        ),
    ],
)
def test_the_state_of_a_follower(given, options, state, saying, outcome):
    follower = release("prod/web", FOLLOWING | given, **options)
    (found,) = shown([release("staging/web", {}, PASSED), follower])
    assert (last(found).state, found.state) == (state, outcome)
    assert saying in last(found).message
    assert bool(last(found).until) == (SOAK in given or state in ("OutsideWindow", "Verifying"))


@pytest.mark.parametrize("is_offered", [True, False])
@pytest.mark.parametrize(
    ("follows", "first", "saying"),
    [
        ("staging/wbe", [(1, "staging/wbe", "NotFound")], "its leader staging/wbe was not found"),
        ("wave=7", [(1, "wave=7", "NotFound")], "matches 'wave=7'"),
        ("staging/other", [], "runs another chart, other"),
        ("web", [], "in a cycle: prod/web -> prod/web"),
    ],
)
def test_a_mistake_shows_even_before_a_change_waits(follows, first, saying, is_offered):
    other = release("staging/other", {}, Run(chart=NEW.replace(name="other", content="o.v")))
    releases = [other, release("prod/web", {FOLLOWS: follows})]
    (found,) = shown(offered(releases) if is_offered else releases)
    assert rows(found) == [*first, (len(first) + 1, "prod/web", "Misconfigured")]
    assert saying in last(found).message
    assert (found.state, found.total) == ("Stopped", 1)


def test_a_cycle_shares_a_stage_between_its_leaders_and_its_followers():
    follows = {"a": "first,b", "b": "a", "tail": "b"}
    releases = [release(f"x/{name}", {FOLLOWS: text}, SETTLED) for name, text in follows.items()]
    (found,) = shown(offered([release("x/first", {}, PASSED), *releases]))
    assert rows(found) == [
        (1, "x/first", "Passed"),
        (2, "x/a x/b", "Misconfigured"),
        (3, "x/tail", "Waiting"),
    ]


@pytest.mark.parametrize("follows", ["staging/web", "wave=1"])
def test_a_hidden_leader_is_not_called_missing(follows):
    leader = release("staging/web", {}, SOAKING, labels={"wave": "1"})
    releases = [leader, release("prod/web", {FOLLOWS: follows, SOAK: "1h"})]
    (found,) = shown(releases, visible={"prod"})
    assert rows(found) == [(1, follows, "NotVisible"), (2, "prod/web", "Ready")]
    assert bool(found.notes) == ("=" in follows)
    (found,) = shown(offered(releases), visible={"prod"})
    assert (last(found).state, last(found).until) == ("Waiting", "2031-01-01T01:00:01Z")
    assert shown(offered(releases), visible={"staging"}) == []


@pytest.mark.parametrize(
    ("follows", "run", "state"),
    [
        ("staging/web", FAILED, "Stopped"),
        ("wave=1", SOAKING.replace(degraded=True), "Stopped"),
        ("staging/wbe", PASSED, "Misconfigured"),
        ("wave=7", PASSED, "Misconfigured"),
        ("staging/web", SETTLED, "Waiting"),
    ],
)
def test_a_hidden_leader_stops_a_follower_as_a_visible_one_does(follows, run, state):
    leader = release("staging/web", {}, run, labels={"wave": "1"})
    releases = offered([leader, release("prod/web", {FOLLOWS: follows})])
    (found,), (whole,) = shown(releases, visible={"prod"}), shown(releases)
    assert last(found).state == last(whole).state == state
    assert found.state == ("Waiting" if state == "Waiting" else "Stopped")


def test_a_wave_that_selects_itself_is_looked_up_once(monkeypatch):
    def wave(size):
        given = {FOLLOWS: "app=web"}
        return [release(f"x/w{n}", given, SETTLED, labels={"app": "web"}) for n in range(size)]

    first = release("x/first", {}, SETTLED, labels={"app": "web"})
    assert rows(shown([first, *wave(1)])[0]) == [(1, "x/first", "Passed"), (2, "x/w0", "Ready")]
    asked, original = [], Members.leaders_of
    monkeypatch.setattr(Members, "leaders_of", lambda *given: asked.append(1) or original(*given))
    (found,) = shown([first, *wave(50)])
    assert [(stage, state) for stage, _, state in rows(found)] == [
        *((1, "Passed"), (2, "Misconfigured"))
    ]
    assert len(asked) < 10


def test_only_the_end_of_a_soak_is_counted_down():
    follower = release("prod/web", FOLLOWING)
    why = "staging/web has not run it; the registry is closed until 2031-13-01T00:00:00Z"
    follower = holds.with_synced(follower, holds.of_leaders(follower, "abc", NEW.label, why))
    assert last(shown([follower])[0]).until == ""


def test_a_soak_that_cannot_be_read_has_no_end():
    releases = [release("staging/web", {}, SOAKING), release("prod/web", FOLLOWING | {SOAK: "1d"})]
    (found,) = shown(offered(releases))
    assert rows(found) == [(1, "staging/web", "Ready"), (2, "prod/web", "Misconfigured")]


def test_the_controllers_message_wins():
    follower = release("prod/web", FOLLOWING)
    why = "staging/web ran other files under that version"
    follower = holds.with_synced(follower, holds.of_leaders(follower, "abc", NEW.label, why))
    (found,) = shown([release("staging/web", {}, PASSED), follower])
    assert (last(found).state, last(found).wanted, last(found).message) == ("Waiting", "1.1.0", why)


def test_lockdown_keeps_a_selector_in_its_namespace():
    leaders = [release(f"{each}/first", {}, PASSED, labels={"wave": "1"}) for each in "ab"]
    followers = [release(f"{each}/web", {FOLLOWS: "wave=1"}, chart=NEW) for each in "ac"]
    locked = {"no_cross_namespace": True}
    (found,) = shown([*leaders, *followers], namespace="a", visible={"a", "b"}, **locked)
    assert (rows(found), found.notes) == ([(1, "a/first", "Passed"), (2, "a/web", "Ready")], ())
    (found,) = shown([*leaders, *followers], namespace="c", **locked)
    assert "in namespace c matches" in last(found).message


def test_a_release_may_soak_one_version_while_the_next_waits():
    middle = release("b/web", {FOLLOWS: "a/web"}, Run(chart=OLD, healthy_since=SINCE))
    end = release("c/web", {FOLLOWS: "b/web", SOAK: "1h"}, chart=OLD.replace(version="0.9.0"))
    (found,) = shown(offered([rolled_back("a/web"), middle, end]))
    (group,) = found.stages[1].groups
    assert (group.state, group.until) == ("Soaking", "2031-01-01T01:00:01Z")
    assert "as for 1.1.0, it failed on a/web" in group.message


@pytest.mark.parametrize("has_range", [True, False])
def test_a_stopped_follower_with_a_range_shows_the_version_that_still_soaks(has_range):
    given = FOLLOWING | {SOAK: "1h"} | ({choice.PASSED: "{}"} if has_range else {})
    follower, why = release("prod/web", given), "it failed on dev/web: the release failed"
    follower = holds.with_synced(follower, holds.of_leaders(follower, "abc", "demo@1.2.0", why))
    group = last(shown([release("staging/web", {}, SOAKING), follower])[0])
    assert (group.state, group.until) == ("Stopped", "2031-01-01T01:00:01Z" * has_range)
    assert ("it takes 1.1.0 after" in group.message) == has_range


@pytest.mark.parametrize(
    ("until", "text"),
    [
        ("2031-01-01T00:00:00Z", "due"),
        ("2031-01-01T00:00:59Z", "59s"),
        ("2031-01-01T00:01:05Z", "1m05s"),
        ("2031-01-01T23:59:59Z", "23h59m"),
        ("2031-01-03T02:00:00Z", "2d02h"),
        ("", "-"),
    ],
)
def test_time_left(until, text):
    assert printing.time_left(until, datetime(2031, 1, 1, tzinfo=UTC)) == text
