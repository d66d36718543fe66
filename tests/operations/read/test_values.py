"""Where each value comes from, and which may be shown."""

import base64
import json
from dataclasses import replace

import pytest

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.cli.output import data
from helmrunner.helm.actions import arguments
from helmrunner.operations.read import history, secret_values
from helmrunner.operations.read.release_view import ReleaseView
from helmrunner.operations.read.values import versions
from helmrunner.operations.read.values.reader import ValuesReader
from helmrunner.preview.render import PreviewError
from helmrunner.release.record import Record
from helmrunner.release.values import compose
from helmrunner.release.values.coalesce import StoredChart, coalesce
from helmrunner.release.values.secret_paths import SecretPaths
from helmrunner.sources import values as referenced

SECRET, HIDDEN = "<secret>", "<hidden>"


def secret(content, name="s", **reference):
    return {"kind": "Secret", "name": name, **reference}, content


def config(content, name="c", **reference):
    return {"kind": "ConfigMap", "name": name, **reference}, content


def no_chart():
    raise PreviewError("the source is gone")


class Release:
    """Stores each revision as the controller and Helm would."""

    def __init__(self):
        self.records = []
        self.ask()

    def ask(self, *references, inline=None, preserve=False):
        spec = {"interval": "1h", "values": inline, "valuesFrom": [r for r, _ in references]}
        spec["upgrade"] = {"preserveValues": preserve}
        metadata = {"name": "web", "namespace": "shop"}
        self.release = HelmRelease.parse({"metadata": metadata, "spec": spec})
        self.objects = {}
        for reference, content in references:
            text = content if isinstance(content, str) else json.dumps(content)
            if reference["kind"] == "Secret":
                text = base64.b64encode(text.encode()).decode()
            found = None if content is None else {"data": {"values.yaml": text}}
            self.objects[reference["kind"], reference["name"]] = found

    def run(self, *references, defaults=None, labelled=True, subcharts=(), **spec):
        self.ask(*references, **spec)
        values = referenced.assemble(self.release, self.objects)
        last, given = self.records[0] if self.records else None, values.data
        if preserves := bool(last and spec.get("preserve")):
            given = compose.preserved(given, last.values)
            defaults = coalesce(last.values, last.body["chart"]["values"])
        label = arguments.secret_paths(values, last, preserves=preserves).rpartition("=")[2]
        metadata = {
            "name": "demo",
            "version": "1",
            "dependencies": [{"name": n} for n in subcharts],
        }
        number = last.version + 1 if last else 1
        body = {"name": "web", "version": number, "info": {"status": "deployed"}}
        body["info"]["description"] = "Upgrade complete" if last else "Install complete"
        body |= {"config": given, "chart": {"metadata": metadata, "values": defaults or {}}}
        self.records.insert(0, Record(body, owner=self.release.key, secret_paths=label * labelled))

    def roll_back(self, number):
        (target,) = [each for each in self.records if each.version == number]
        info = {"status": "deployed", "description": f"Rollback to {number}"}
        body = target.body | {"version": self.records[0].version + 1, "info": info}
        self.records.insert(0, replace(target, body=body))

    async def reader(self, refused=(), withheld=()):
        objects = self.objects | dict.fromkeys(refused)
        read = secret_values.from_objects(self.release, objects, [r.values for r in self.records])
        read = replace(read, objects=objects, refused=frozenset(refused))
        view = ReleaseView(None, self.release, None, None, tuple(self.records), read)
        return await ValuesReader.of(view, no_chart, withheld)

    async def listing(self, which=None, path="", **rights):
        return await (await self.reader(**rights)).listing(which, defaults=True, path=path)

    async def values(self, which=None, **options):
        return {e.path: e.value for e in (await self.listing(which, **options)).values}

    async def changes(self, before, after, **rights):
        found = await (await self.reader(**rights)).diff(before, after)
        return {
            e.path: (e.cause, e.before and e.before.value, e.after and e.after.value)
            for e in found.changes
        }

    async def everything(self, **rights):
        """All that any listing or comparison says."""
        reader, every = await self.reader(**rights), ["desired", *(r.version for r in self.records)]
        found = [await reader.listing(each, defaults=True) for each in every]
        found += [await reader.diff(one, other) for one in every for other in every]
        return json.dumps(data.of(found))


@pytest.fixture
def web(monkeypatch):
    async def of_record(view, stored):
        chart, secrets = StoredChart.of(stored.body), versions.secret_paths(view, stored)
        return versions.Version(stored, stored.values, chart, secrets)

    monkeypatch.setattr(versions, "of_record", of_record)
    return Release()


def told(value):
    chain = [(value.origin, value.value), *((e.origin, e.value) for e in value.overrides)]
    return [(origin.name or origin.kind, shown) for origin, shown in chain]


@pytest.mark.parametrize(
    ("references", "inline", "expected"),
    [
        ([], {}, [("Default", 0)]),
        ([], {"a": {"b": 0}}, [("Inline", 0), ("Default", 0)]),
        ([config({"a": {"b": 1}})], {"a": {"b": 2}}, [("Inline", 2), ("c", 1), ("Default", 0)]),
        ([config({"a": {"b": 1}}), config({"a": {"b": 1}}, "d")], {}, [("d", 1), ("c", 1)]),
        ([secret({"a": {"b": 1}})], {"a": {"b": 2}}, [("Inline", 2), ("s", SECRET)]),
        ([config({"a": {"b": 1}}), secret({"a": {"b": 1}})], {}, [("s", SECRET), ("c", 1)]),
        ([secret(None, optional=True), config("3", targetPath="a.b")], {}, [("c", 3)]),
        # As in Flux, a targetPath wins over an inline value within a map, even an equal one.
        ([config("3", targetPath="a.b")], {"a": {"b": 2}}, [("c", 3), ("Inline", 2)]),
        ([secret("2", targetPath="a.b")], {"a": {"b": 2}}, [("s", SECRET), ("Inline", 2)]),
        ([secret("x", targetPath="a.b[0]")], {"a": {"b": [1]}}, [("s", SECRET), ("Inline", [1])]),
        ([secret({"a": {"b": [1, 2]}}), config("3", targetPath="a.b[0]")], {}, [("c", SECRET)]),
    ],
)
async def test_the_origin_and_what_it_overrides(web, references, inline, expected):
    web.run(*references, inline=inline, defaults={"a": {"b": 0}})
    listing = await web.listing()
    (value,) = listing.values
    assert told(value)[: len(expected)] == expected
    assert (listing.subject.current, listing.pending, listing.notes) == (True, False, [])


@pytest.mark.parametrize("given", ["x", "", 7, 0.5, True, False, None, [], {}, ["a", {"b": 1}]])
async def test_whatever_a_secret_gives_is_masked_with_its_copies(web, given):
    defaults = {"a": False, "sub": {"global": {}}}
    web.run(defaults=defaults, subcharts=["sub"])
    web.run(secret({"a": given, "global": {"b": given}}), defaults=defaults, subcharts=["sub"])
    masked = dict.fromkeys(["a", "global.b", "sub.global.b"], SECRET)
    assert await web.values() == masked
    assert not any(each.removed for each in (await web.listing()).values)
    # Even where it equals the default, since its absence would tell that.
    assert (await web.changes(1, 2))["a"] == ("release", False, SECRET)
    web.run(inline={"other": 1})
    assert await web.values(2) == masked


LATER = {
    "rotated": [secret({"db": {"word": "new-word", "code": 4343}})],
    "deleted": [secret(None, optional=True)],
    "dropped": [],
    "replaced by a ConfigMap": [config({"db": {"word": "public", "code": 1}})],
}


@pytest.mark.parametrize("later", LATER)
@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize("preserve", [False, True])
async def test_earlier_secrets_stay_masked(web, later, labelled, preserve):
    how = {"labelled": labelled, "preserve": preserve, "defaults": {"db": {"word": ""}}}
    web.run(secret({"db": {"word": "abc", "code": 4242}}), inline={"size": 1}, **how)
    web.run(*LATER[later], inline={"size": 2}, **how)
    for pruned in (False, True):
        del web.records[2 - pruned :]
        said = await web.everything()
        assert not [each for each in ("abc", "4242", "new-word", "4343") if each in said]
        assert (await web.values())["size"] == 2


@pytest.mark.parametrize("labelled", [True, False])
async def test_a_secret_that_helm_keeps_as_a_default_stays_masked(web, labelled):
    web.run(secret({"word": "abc"}), labelled=labelled)
    web.run(inline={"word": None}, preserve=True, labelled=labelled)
    web.ask()
    assert (await web.values())["word"] in (SECRET, HIDDEN)
    assert "abc" not in await web.everything()


@pytest.mark.parametrize("given", [None, "public"])
@pytest.mark.parametrize("then", ["nothing", "reuse", "rollback", "takeover"])
async def test_a_secret_that_plain_helm_reused_never_shows_as_a_default(web, given, then):
    plain = {"labelled": False, "defaults": {"size": 1}}
    web.run(secret({"word": "abc"}), **plain)
    web.run(inline={"word": given}, preserve=True, **plain)
    if then == "rollback":
        web.run(**plain)
        web.roll_back(2)
    elif then != "nothing":
        web.run(preserve=True, labelled=then == "takeover")
    assert (await web.values(2))["size"] == 1
    while web.records:
        for preserve in (False, True):
            web.ask(inline={"word": given}, preserve=preserve)
            assert "abc" not in await web.everything()
        web.records.pop()


async def test_unlabelled_defaults_are_shown_once_they_are_known_to_be_a_charts(web, monkeypatch):
    for tag in (1, 2, 3, 4):
        web.run(inline={"size": tag}, defaults={"tag": tag, "port": 80}, labelled=False)
    del web.records[-1]
    assert await web.values(3) == {"size": HIDDEN, "tag": 3, "port": 80}
    # Nothing tells how the oldest was made, so only what its successor has too is shown.
    assert await web.values(2) == {"size": HIDDEN, "tag": HIDDEN, "port": 80}
    assert "some defaults are hidden" in (await web.listing(2)).notes[0]

    async def todays_chart(*_):
        return StoredChart(defaults={"tag": 4, "port": 80})

    del web.records[1:]
    monkeypatch.setattr(versions, "todays_chart", todays_chart)
    assert await web.values() == {"size": 4, "tag": 4, "port": 80}


async def test_a_rollback_to_a_rollback_is_as_well_known_as_the_original(web):
    web.run(secret({"word": "abc"}), inline={"size": 1})
    web.run()
    web.roll_back(1)
    web.roll_back(3)
    assert await web.values() == {"size": 1, "word": SECRET}


@pytest.mark.parametrize("inline", [{}, {"word": "public"}])
@pytest.mark.parametrize("copied", [False, True])
async def test_manifests_mask_what_a_dropped_secret_gave(web, inline, copied):
    web.run(secret({"word": "mellon"}), inline={"region": "north"})
    if copied:  # By `helm upgrade --reuse-values`.
        web.records[0].body["version"] = 2
    web.run(inline=inline)
    masker = (await web.reader()).view.masker
    assert masker.field("mellon north public") == "<secret> north public"


async def test_manifests_mask_a_secret_that_is_left_only_as_a_default(web):
    web.run(secret({"word": "mellon"}), defaults={"region": "north"})
    web.run(inline={"word": None}, preserve=True)
    web.records[0].body["manifest"] = "{apiVersion: v1, kind: A, data: mellon north}"
    web.records.pop()
    (shown,) = await history.manifests((await web.reader()).view)
    assert shown["data"] == "<secret> north"


async def test_an_earlier_value_is_shown_only_if_its_label_clears_it(web):
    web.run(inline={"size": 1, "same": 1}, labelled=False)
    web.run(secret({"word": "abc"}), inline={"size": 2, "same": 1})
    web.run(inline={"size": 3, "same": 1})
    assert await web.values(2) == {"size": 2, "same": 1, "word": SECRET}
    first = await web.listing(1)
    assert [told(each) for each in first.values] == [[("Inline", 1)], [("Unknown", HIDDEN)]]
    assert not first.subject.current
    assert "may have come from a Secret" in first.notes[0]
    web.records[1] = replace(web.records[1], owner=web.release.key._replace(name="other"))
    assert await web.values(2) == {"size": HIDDEN, "same": 1, "word": HIDDEN}


@pytest.mark.parametrize(
    ("label", "description", "expected"),
    [
        ("3.n0", "", SecretPaths(0, False)),
        ("3.pf0", "", SecretPaths(0xF0, True)),
        ("3.p", "", SecretPaths(None, True)),
        ("3.u1", "", SecretPaths(1, True, unknown_defaults=True)),
        ("2.n0", "Upgrade complete", SecretPaths()),
        ("1.n0", "Rollback to 1", SecretPaths(0, False)),
        ("1.n0", "Rollback to 2", SecretPaths()),
        ("3.n0x", "", SecretPaths()),
    ],
)
def test_a_label_counts_only_for_the_revision_that_it_names(label, description, expected):
    stored = Record({"version": 3, "info": {"description": description}}, secret_paths=label)
    assert SecretPaths.of(stored) == expected


@pytest.mark.parametrize("labelled", [True, False])
async def test_a_secret_that_cannot_be_read_masks_what_it_may_have_set(web, labelled):
    web.run(config({"on": False}), secret({"on": True}), inline={"size": 1}, labelled=labelled)
    listing = await web.listing(refused=[("Secret", "s")])
    mask = SECRET if labelled else HIDDEN
    assert [told(each) for each in listing.values] == [[("Unknown", mask)], [("Inline", 1)]]
    assert "you may not read Secret 's'" in listing.notes[0]
    assert not listing.pending


async def test_credentials_are_masked_wherever_they_are_set(web):
    env = [{"name": "API_TOKEN", "value": "t"}, {"name": "MODE", "value": "fast"}]
    inline = {"password": "p", "pin": 12, "env": env, "url": "pg://u:hunter2@db"}
    web.run(config({"password": "q"}), inline=inline, defaults={"password": "r", "token": "d"})
    listing = await web.listing()
    assert {each.path: each.value for each in listing.values} == {
        **dict.fromkeys(["password", "pin", "token"], SECRET),
        "env": [env[0] | {"value": SECRET}, env[1]],
        "url": "pg://u:<value of url>@db",
    }
    assert told(listing.values[1]) == [("Inline", SECRET), ("c", SECRET), ("Default", SECRET)]


@pytest.mark.parametrize("labelled", [True, False])
async def test_what_a_secret_has_after_a_comma_is_no_key(web, labelled):
    web.run(secret("ab,cdx=ef", targetPath="word"), labelled=labelled)
    assert await web.values() == {"word": SECRET, HIDDEN: SECRET}
    assert "cdx" not in await web.everything(refused=[("Secret", "s")])
    web.run(secret("ab,cdx=ef", targetPath="word", literal=True), preserve=labelled)
    assert "cdx" not in await web.everything()


async def test_a_null_that_may_leave_a_subcharts_default_is_marked(web):
    defaults = {"sub": {"global": {}, "size": None, "limits": None}, "unset": None}
    for inline, expected in [
        ({}, ["sub.limits", "sub.size"]),
        ({"sub": {"limits": {"cpu": 1}}}, ["sub.limits"]),
    ]:
        web.run(inline=inline, defaults=defaults, subcharts=["sub"])
        assert [each.path for each in (await web.listing()).values if each.uncertain] == expected


async def test_a_secret_that_is_valid_only_beside_other_values_stays_masked(web):
    web.run(config({"a": {"b": 1}}), secret("x,word=abc", targetPath="a."))
    assert "abc" not in await web.everything()
    assert "valid only together" in (await web.listing()).notes[0]


async def test_an_integer_that_helm_rounds_is_no_pending_change(web):
    web.run(inline={"id": 2**53})
    web.ask(inline={"id": 2**53 + 1})
    listing = await web.listing()
    assert (told(listing.values[0]), listing.pending) == ([("Inline", 2**53)], False)
    assert not await web.changes(1, "desired")


async def test_an_error_quotes_no_value(web):
    web.run(inline={"size": 1})
    for broken in ("word: [hunter2", "word: !!int hunter2", "word: *hunter2", "hunter2"):
        web.ask(secret(broken), inline={"size": 1})
        assert "Secret chart values reference" in (await web.listing()).notes[0]
        assert "hunter2" not in await web.everything()


async def test_naming_an_object_does_not_show_it_to_who_may_not_read_it(web):
    web.run(config({"size": 1}), inline={"mode": "a"})
    theirs = config({"size": 1, "mode": "theirs", "plan": {"first": 1, "second": 2}})
    web.ask(theirs, secret({"confidential": 1}), inline={"mode": "a"})
    withheld = [("ConfigMap", "c"), ("Secret", "s")]
    assert (await web.values("desired", withheld=withheld)).keys() == {"size", "mode", HIDDEN}
    said = await web.everything(withheld=withheld)
    assert not [each for each in ("theirs", "plan", "first", "confidential") if each in said]
    assert "you may not read ConfigMap 'c'" in said
    assert (await web.values("desired"))["plan.first"] == 1


async def test_changes_of_the_release_are_told_from_those_of_the_chart(web):
    old = {"tag": "1", "gone": 1, "size": 1, "limits": {}, "probe": {"port": 1}, "set": 1}
    new = {"tag": "2", "new": 1, "size": 1, "limits": {}, "probe": {"port": 1}, "set": 2}
    web.run(secret({"word": "a", "kept": 1}), inline={"set": 5, "flag": 1}, defaults=old)
    inline = {"set": 5, "flag": True, "size": 2, "limits": {"cpu": 1}, "probe": None}
    web.run(secret({"word": "b", "kept": 1}), inline=inline, defaults=new)
    assert await web.changes(1, 2) == {
        "flag": ("release", 1, True),
        "limits.cpu": ("release", None, 1),
        "probe.port": ("release", 1, None),
        "size": ("release", 1, 2),
        "word": ("release", "<secret: before>", "<secret: after>"),
        "gone": ("chart", 1, None),
        "new": ("chart", None, 1),
        "tag": ("chart", "1", "2"),
    }
    web.ask(secret({"word": "b", "kept": 1}), inline=inline | {"size": 3})
    assert (await web.listing()).pending
    assert await web.changes(2, "desired") == {"size": ("release", 2, 3)}


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("image", ["image.tag"]),
        (".Values.image.tag", ["image.tag"]),
        ("env[0].name", ["env"]),
        ("labels.a\\.b", ["labels.a\\.b"]),
        ("labels.a.b", ["labels.a\\.b"]),
        ("ima", []),
    ],
)
async def test_a_path_selects_whole_keys(web, path, expected):
    web.run(inline={"image": {"tag": 1}, "images": 1, "env": [{"name": 1}], "labels": {"a.b": 1}})
    assert list(await web.values(path=path)) == expected
