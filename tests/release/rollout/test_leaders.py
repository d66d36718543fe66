import random

import pytest

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.meta import ObjectMeta
from helmrunner.api.resources import Key
from helmrunner.release import annotations
from helmrunner.release.rollout import choice, follows
from helmrunner.release.rollout.charts import ChartId
from helmrunner.release.rollout.leaders import Member, Members
from helmrunner.release.rollout.runs import RUNS, Run, Runs
from tests.support.rollout import FOLLOWS, SOAK, VERIFY_FOR

CHART = ChartId(name="demo", version="1.1.0", content="files.values")
NEXT = ChartId(name="demo", version="1.2.0", content="next.values")
WEB, SINCE = Key("prod", "web"), "2031-01-01T00:00:00Z"

BAD_TIMES = [
    Runs(release="staging/web", runs=[Run(chart=CHART, healthy_since=SINCE)])
    .text()
    .replace(SINCE, each)
    for each in ("2031-01-01T00:00:00", "9999-12-31T23:59:59Z", "2Z")
]


def member(name, given=None, *runs, labels=None, chart="demo", of=None):
    key, given = Key(*name.split("/")), dict(given or {})
    if runs:
        given[RUNS] = Runs(release=of or name, chart=chart, runs=runs).text()
    return Member.of(ObjectMeta(**key._asdict(), annotations=given, labels=labels or {}))


def run(chart=CHART, **fields):
    return Run(chart=chart, **fields)


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("web", ["prod/web"]),
        (" staging/web ,\n db.v2, web,prod/web", ["staging/web", "prod/db.v2", "prod/web"]),
        ("wave=1", None),
        ("example.com/wave in (1, 2),!canary", None),
    ],
)
def test_names_and_selectors(text, keys):
    parsed = follows.parse(text)
    assert [str(each) for each in parsed.keys("prod")] == (keys or [])
    assert (parsed.selector is None) == bool(keys)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({FOLLOWS: ""}, "'' is not the name of a HelmRelease"),
        ({FOLLOWS: "a,,b"}, "'' is not the name"),
        ({FOLLOWS: "a b"}, "'a b' is not the name"),
        ({FOLLOWS: "a/b/c"}, "NAMESPACE/NAME"),
        ({FOLLOWS: "wave: 1"}, "a label selector such as wave=1"),
        ({FOLLOWS: "wave in (1"}, "is not a label requirement"),
        ({FOLLOWS: "a", SOAK: "1d"}, "write it like 30s, 5m or 1h30m"),
        ({FOLLOWS: "a", SOAK: "-1h"}, "is negative"),
        ({SOAK: "1h"}, "belongs on a follower"),
        ({VERIFY_FOR: "15"}, "helmrunner.io/verify-for: invalid duration"),
        ({"helmrunner.io/follow": "a"}, "did you mean helmrunner.io/follows"),
    ],
)
def test_a_bad_annotation_is_named(given, cause):
    metadata = {"name": "web", "namespace": "prod", "annotations": given}
    with pytest.raises(annotations.InvalidAnnotation, match=cause):
        annotations.check(HelmRelease.parse({"metadata": metadata, "spec": {"interval": "1m"}}))


@pytest.mark.parametrize(
    ("runs", "cause"),
    [
        ([run(seconds=3600)], None),
        ([run(NEXT, healthy_since=SINCE), run(seconds=3600)], None),
        ([run(CHART.replace(version="1.1.0+0123", content="files"), seconds=3600)], None),
        (
            [run(seconds=3599, healthy_since=SINCE)],
            "soaks on staging/web until 2031-01-01T01:00:01Z",
        ),
        ([run(seconds=10)], "has yet to be Ready and Healthy with it for 1h0m0s"),
        ([run(NEXT), run(seconds=10)], "moved on before"),
        ([run(seconds=3600, degraded=True)], "turned Degraded on staging/web"),
        ([run(NEXT), run(CHART.replace(content=""), failed="so")], "failed on staging/web: so"),
        ([run(CHART.replace(content="files.other"), seconds=3600)], "other files"),
        ([run(CHART.replace(content=""), seconds=3600)], "are not known"),
        ([run(NEXT, seconds=3600)], "has not run it"),
        ([], "no controller has reported"),
    ],
)
def test_what_counts_as_passed(runs, cause):
    follower = member("prod/web", {FOLLOWS: "staging/web", SOAK: "1h"})
    members = Members([follower, member("staging/web", {}, *runs)])
    said = [each.message for each in members.waits(WEB, CHART)]
    assert [cause in each for each in said] == [True] * bool(cause), said
    assert any(map(CHART.has_content_of, members.passed(WEB, "demo"))) == (cause is None)


@pytest.mark.parametrize(
    "text", ["{", '{"release": "staging/web", "runs": [{}]}', None, *BAD_TIMES]
)
def test_an_unreadable_or_copied_record_has_passed_nothing(text):
    leader = member("staging/web", {}, run(seconds=1), of="other/web")
    leader = member("staging/web", {RUNS: text}) if text else leader
    members = Members([leader, member("prod/web", {FOLLOWS: "staging/web"})])
    assert [each.kind for each in members.waits(WEB, CHART)] == ["not run"]


@pytest.mark.parametrize(("given", "soak"), [({}, 900), ({SOAK: "0s"}, 0), ({SOAK: "1h"}, 3600)])
def test_the_soak_is_by_default_the_leaders_verification(given, soak):
    leader = member("staging/web", {VERIFY_FOR: "15m"})
    members = Members([leader, member("prod/web", {FOLLOWS: "staging/web"} | given)])
    assert members.soaks_on(leader.key) == {soak}


@pytest.mark.parametrize(
    ("restricted", "leaders"),
    [(False, ["prod/a", "prod/new", "staging/b"]), (True, ["prod/a", "prod/new"])],
)
def test_a_wave_has_the_releases_of_the_chart(restricted, leaders):
    wave = {"labels": {"wave": "1"}}
    every = [
        member("prod/a", {}, run(healthy_since=SINCE), **wave),
        member("prod/web", {FOLLOWS: "wave=1"}, **wave),
        member("staging/b", {}, run(failed="so"), **wave),
        member("prod/db", {}, run(), chart="db", **wave),
        member("prod/new", **wave),
    ]
    members = Members(every, no_cross_namespace=restricted)
    assert [str(each) for each in members.leaders_of(WEB, "demo")] == leaders
    assert [str(each.leader) for each in members.waits(WEB, CHART)] == leaders[::-1]
    assert members.followers_of(Key("staging", "b")) == (set() if restricted else {WEB})


def test_a_leaders_unreadable_verification_is_not_taken_for_none():
    leader = member("staging/web", {VERIFY_FOR: "1d"}, run(seconds=1, healthy_since=SINCE))
    members = Members([leader, member("prod/web", {FOLLOWS: "staging/web"})])
    assert [each.kind for each in members.waits(WEB, CHART)] == ["misconfigured"]
    assert members.soaks_on(leader.key) == set()


def test_a_failure_in_an_earlier_wave_stops_the_later_ones():
    first = member("prod/a", {}, run(failed="so"), run(NEXT, healthy_since=SINCE))
    second = member("prod/b", {FOLLOWS: "a"}, run(seconds=1), run(NEXT, healthy_since=SINCE))
    members = Members([first, second, member("prod/web", {FOLLOWS: "b"})])
    assert [each.message for each in members.waits(WEB, CHART)] == ["it failed on prod/a: so"]
    assert members.passed(WEB, "demo") == []
    assert members.passed(WEB, "demo", or_under_way=True) == [NEXT]


def test_a_wave_that_follows_itself_is_a_cycle():
    wave = [member(name, {FOLLOWS: "w=1"}, labels={"w": "1"}) for name in ("prod/web", "prod/a")]
    (wait,) = Members(wave).waits(WEB, CHART)
    assert wait.message.endswith("cycle: prod/web -> prod/a -> prod/web")


def test_changes_leave_the_same_members_as_a_fresh_start():
    rng, members, now = random.Random(16), Members(), {}
    keys = [Key(namespace, name) for namespace in "xy" for name in "abc"]
    for _ in range(300):
        key = rng.choice(keys)
        given = rng.choice([{}, *({FOLLOWS: e} for e in ("a", "x/b,y/c", "w=1", "w!=1", "?"))])
        now[key] = member(str(key), given, labels={"w": rng.choice("12")})
        members.put(now[key])
        if rng.random() < 0.3:
            members.remove(now.pop(key).key)
        fresh = Members(now.values())
        for each in keys:
            assert members.leaders_of(each) == fresh.leaders_of(each)
            led = {other for other in now if each in fresh.leaders_of(other)} - {each}
            assert members.followers_of(each) == led


@pytest.mark.parametrize(
    ("running", "passed", "expected"),
    [
        ("1.0.0", "1.1.0 1.3.0 1.2.0 2.0.0", "1.3.0 1.2.0 1.1.0 1.0.0"),
        ("1.2.0", "1.2.0 1.1.0", "1.2.0"),
        ("1.0.0", "1.6.0", "1.0.0"),
        ("1.6.0", "1.1.0", ""),
        ("2.0.0", "1.1.0", "1.1.0"),
        ("0.9.0", "1.1.0", "1.1.0"),
        ("0.9.0", "", ""),
        ("1.5.0-rc.1", "1.4.0", ""),
        (None, "1.1.0", "1.1.0"),
    ],
)
def test_the_candidates_of_a_range(running, passed, expected):
    def chart(version):
        return version and ChartId(name="demo", version=version, content=version.replace(".", ""))

    def in_range(each):
        return [each.version] if each.version.startswith("1.") and "-" not in each.version else []

    found = choice.candidates(
        chart("1.5.0"), chart(running), [*map(chart, passed.split())], in_range
    )
    assert [each.version for each in found] == expected.split()
