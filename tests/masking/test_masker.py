import base64
import html
import json
import random
import shlex
from urllib import parse

import pytest
import yaml

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.compare import unified
from helmrunner.masking.masker import Masker
from helmrunner.masking.search import Strings
from helmrunner.release.record import Record
from helmrunner.release.values import Values


def release(**spec):
    metadata = {"name": "web", "namespace": "apps"}
    return HelmRelease.parse({"metadata": metadata, "spec": {"interval": "1h", **spec}})


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def secret(**data):
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": data}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("pw=hunt3r.", "pw=<secret>."),
        (r'"user: a\nhunt3r\n"', r'"user: a\n<secret>\n"'),
        ("xhunt3rx", "x<secret>x"),
        (f"auth: {encoded('app:hunt3r@db')}", "auth: <secret>"),
        (rf"a\n{encoded('app:hunt3r@db')}", r"a\n<secret>"),
        ("map[pw:[104 117 110 116 51 114]]", "map[pw:<secret>]"),
        ("port [80 81 82 83]", "port [80 81 82 83]"),
    ],
)
def test_a_secrets_value_is_masked_wherever_it_stands(text, expected):
    masker = Masker.of(release(), Values({"a": "hunt3r"}, frozenset({"hunt3r"})))
    assert masker.message(text) == masker.field(text) == expected


AWKWARD = "Tr0ub'4<d>&r/$x=\xe9 \"q\\z%41!\U0001f511"


@pytest.mark.parametrize(
    "spelling",
    [
        json.dumps(json.dumps(json.dumps(AWKWARD)[1:-1])[1:-1])[1:-1],
        json.dumps(AWKWARD)[1:-1].replace("/", r"\/"),
        json.dumps(AWKWARD.replace("'", "''"))[1:-1],
        yaml.dump(AWKWARD).strip()[1:-1],
        repr(AWKWARD.encode())[2:-1],
        AWKWARD.replace(" ", "\n    "),
        parse.quote(AWKWARD),
        parse.quote(AWKWARD, safe="$&+,;=").replace("&", r"\u0026"),
        html.escape(AWKWARD),
        shlex.quote(AWKWARD)[1:-1],
        AWKWARD.replace("'", "'\\''"),
        "{" + ", ".join(map(hex, AWKWARD.encode())) + "}",
        encoded(f"auth: {encoded(f'a:{AWKWARD}')}"),
    ],
)
def test_a_password_is_masked_whichever_of_its_characters_are_escaped(spelling):
    text = 'a\\"b\\n Basic%20{} \\"%41'
    assert Masker.given({AWKWARD}).message(text.format(spelling)) == text.format("<secret>")


def test_what_is_left_of_a_long_secret_is_masked():
    key = random.Random(1).randbytes(600).hex()
    masker = Masker.given({key})
    assert masker.message(f"a {key} b") == "a <secret> b"
    assert masker.message(f"a {key[:509]}") == "a <secret>"


def test_secrets_that_overlap_share_a_mask():
    assert Masker.given({"pass", "ssword12"}).message("a password12 b") == "a <secret> b"


@pytest.mark.parametrize(
    ("values", "text", "expected"),
    [
        ({"auth": {"password": "blue"}}, r"a\nblue, blues", r"a\n<value of auth.password>, blues"),
        ({"dbPass": "x9"}, "x9 ax9", "<value of dbPass> ax9"),
        ({"API_KEY": "k-12"}, "ak-12", "a<value of API_KEY>"),
        ({"pin": 48291374}, "got 4.8291374e+07", "got <value of pin>"),
        ({"env": [{"name": "DB_PASSWORD", "value": "tulip"}]}, "tulip", "<value of env[0].value>"),
        ({"url": "pg://app:s3cret@db"}, "pg://app:s3cret@db", "pg://app:<value of url>@db"),
        ({"args": ["--token=abcd"]}, "bad --token=abcd", "bad --token=<value of args[0]>"),
        ({"url": "pg://app:p@ssw0rd@db/a@b"}, "app:p@ssw0rd@db", "app:<value of url>@db"),
        ({"url": "pg://app:p%40ssw0rd@db"}, "bad p@ssw0rd", "bad <value of url>"),
        ({"args": ["--db-password", "tulip"]}, "bad tulip", "bad <value of args[1]>"),
        ({"SECRET_KEY_BASE": "ab12cd34"}, "ab12cd34", "<value of SECRET_KEY_BASE>"),
        ({"header": "Bearer abcdefgh"}, "abcdefgh", "<value of header>"),
        ({"seed": "q8Zr1LmN0oPx7Tq2"}, "q8Zr1LmN0oPx7Tq2", "<value of seed>"),
        ({"a": "ghp_" + "a" * 20}, "ghp_" + "a" * 20, "<value of a>"),
    ],
)
def test_an_inline_credential_is_replaced_by_its_path(values, text, expected):
    assert Masker.of(release(values=values), None).message(text) == expected


@pytest.mark.parametrize(
    "values",
    [
        {"type": "Loadbalancer", "note": "supported", "scope": "namespace"},
        {"existingSecret": "db-login", "secretName": "web-tls", "passwordKey": "postgres-password"},
        {"imagePullSecrets": [{"name": "registry"}], "tlsSecret": "wildcard"},
        {"topologyKey": "kubernetes.io/hostname", "tolerations": [{"key": "dedicated"}]},
        {"tokenPath": "/var/run/token", "token": "${TOKEN}", "usePassword": "true"},
        {"tag": "2024-RC1-a1B2c3D4", "digest": "sha256:" + "0a" * 32, "policy": "IfNotPresent"},
        {"args": ["--use-token=true", "--auth", "--verbose"], "a": "serviceAccountToken: false"},
        {"memory": "512Mi", "cipher": "ECDHE-RSA-AES128-GCM-SHA256", "gate": "ServiceTrafficV2"},
    ],
)
def test_other_values_stay_readable(values):
    text = json.dumps(values)
    stored = Record({"config": values})
    assert Masker.of(release(), Values(values), records=[stored]).message(text) == text


def test_the_charts_own_secrets_are_known_from_its_records():
    manifest = json.dumps(secret(password="Xk29dLq0", seed="abc12", username="shop"))
    hook = {"manifest": json.dumps(secret(token="made-by-a-hook"))}
    masker = Masker.of(
        release(), Values(), records=[Record({"manifest": manifest, "hooks": [hook]})]
    )
    said = f"pg://shop:Xk29dLq0@db abc12 made-by-a-hook {encoded('shop')}"
    assert masker.message(said) == "pg://shop:<secret>@db <secret> <secret> <secret>"


def test_a_stored_value_is_plain_only_where_a_plain_one_stands_today():
    stored = Record({"config": {"db": "rotated", "gone": "dropped", "type": "Loadbalancer"}})
    now = Values({"db": "current", "type": "ClusterIP"}, frozenset({"current"}))
    masker = Masker.of(release(), now, records=[stored])
    assert masker.field("rotated dropped Loadbalancer") == "<secret> <secret> Loadbalancer"


def test_without_todays_values_a_placeholder_does_not_make_a_secrets_value_plain():
    reference = {"kind": "Secret", "name": "s", "targetPath": "db.login"}
    spec = release(values={"db": {"login": "unset", "host": "north"}}, valuesFrom=[reference])
    stored = Record({"config": {"db": {"login": "open-sesame", "host": "north"}}})
    assert Masker.of(spec, None, records=[stored]).message("open-sesame north") == "<secret> north"


def test_binary_data_of_a_secret_is_masked():
    key = base64.b64encode(b"\xff" + random.Random(1).randbytes(31)).decode()
    masker = Masker.of(release(), Values(), objects=[secret() | {"data": {"key": key}}])
    assert masker.message(f"denied: {key}") == "denied: <secret>"


def test_a_masker_is_built_once_and_only_when_used():
    reads = []

    def records():
        reads.append(1)
        yield Record({"config": {"password": "earlier"}})

    masker = Masker.of(release(), Values(), records=records())
    assert not reads
    assert [masker.message("earlier") for _ in "ab"] == ["<value of password>"] * 2
    assert reads == [1]


def test_a_search_finds_what_a_plain_one_does():
    chance = random.Random(7)

    def word(longest):
        return "".join(chance.choices("abc", k=chance.randint(1, longest)))

    for _ in range(200):
        words, text = {word(7) for _ in range(6)}, word(60)
        places = range(len(text))
        expected = {(i, i + len(w), w) for w in words for i in places if text.startswith(w, i)}
        assert set(Strings(words).find(text)) == expected


def env(*entries):
    spec = {"env": [dict(zip(("name", "value"), each, strict=True)) for each in entries]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": spec}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (env(("URL", "pg://a:first1@db"), ("OLD", "1")), env(("URL", "pg://a:second@db"))),
        (env(("URL", "pg://a:first1@db")), env(("NEW", "1"), ("URL", "pg://a:second@db"))),
        (env(("A", "pg://a:first1@db"), ("B", "1")), env(("C", "pg://a:second@db"))),
        (env(("A", "pg://a:first1@db"), ("B", "1")), env(("B", "1"), ("A", "pg://a:second@db"))),
        (
            env() | {"args": ["-v", "pg://a:first1@db"]},
            env() | {"args": ["pg://a:second@db"]},
        ),
    ],
)
def test_a_changed_password_is_marked_whatever_changes_around_it(before, after):
    lines = unified.of(before, after, {"first1", "second"}).lines
    assert [line[0] for line in lines if "a:<secret: before>@db" in line] == ["-"]
    assert [line[0] for line in lines if "a:<secret: after>@db" in line] == ["+"]


def test_an_unchanged_password_is_not_marked_when_its_neighbour_goes():
    before, after = env(("OLD", "1"), ("URL", "first1")), env(("URL", "first1"))
    assert [line[0] for line in unified.of(before, after, {"first1"}).lines if "<s" in line] == [
        " "
    ]
