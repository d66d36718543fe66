import json

import pytest

from helmrunner.sources.errors import SourceError
from helmrunner.sources.helm_repository import index_parser
from helmrunner.sources.helm_repository.index import Entry, Index

HEX = "ab" * 32
WILD = f"""\ufeffapiVersion: v1
entries:
  nothing:
  text: oops
  app:
  - null
  - just text
  - {{version: 9.0.0}}
  - {{version: 9.1.0, urls: []}}
  - {{version: 9.2.0, urls: [null]}}
  - {{version: latest, urls: [latest.tgz]}}
  - {{version: [9], urls: [list.tgz]}}
  - {{version: 2.0.0-rc.1, urls: [rc.tgz]}}
  - &base {{version: 1.10, urls: &urls [a.tgz, b.tgz], digest: {HEX.upper()}, created: 2020-13-45}}
  - {{version: v1.9.0, urls: *urls, digest: unknown, description: "bell \x07"}}
  - {{<<: *base, version: 1.2.3+site.4}}
generated: now
"""


async def read(tmp_path, text):
    (tmp_path / "index").write_text(text)
    return await Index.read(tmp_path / "index")


@pytest.mark.parametrize("padding", [0, 300_000], ids=["thread", "process"])
async def test_good_entries_are_found_among_broken_ones(tmp_path, padding):
    index = await read(tmp_path, WILD + "#" * padding)
    assert await index.choose("app", "*") == Entry("1.10", "a.tgz", f"sha256:{HEX}")
    assert await index.choose("app", "1.9.x") == Entry("v1.9.0", "a.tgz", "")
    assert await index.choose("app", "1.2.3") == Entry("1.2.3+site.4", "a.tgz", f"sha256:{HEX}")
    assert (await index.choose("app", ">=0.0.0-0")).url == "rc.tgz"


@pytest.mark.parametrize("description", ["plain", "\N{ROCKET}"])
async def test_json(tmp_path, description):
    entry = {"description": description, "version": "1.0.0", "urls": ["a.tgz"]}
    text = json.dumps({"entries": {"app": [entry], "x": None}, "apiVersion": "v1"}, indent="\t")
    assert await (await read(tmp_path, text)).choose("app", "") == Entry("1.0.0", "a.tgz", "")


@pytest.mark.parametrize(
    ("name", "version", "message"),
    [
        ("app", "3.x", r"'3.x' found; the repository has 2.0.0-rc.1, 1.10, v1.9.0, 1.2.3\+site.4$"),
        ("apq", "*", "no chart named 'apq'; the repository has app$"),
        ("app", "newest", "cannot choose a version of 'app': .*newest"),
    ],
)
async def test_a_miss_says_what_exists(tmp_path, name, version, message):
    with pytest.raises(SourceError, match=message) as caught:
        await (await read(tmp_path, WILD)).choose(name, version)
    assert (caught.value.reason, caught.value.retryable) == ("InvalidChartReference", False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a Helm repository index"),
        ("<html>Sign in</html>", "not a Helm repository index"),
        ('{"error": "denied"}', "not a Helm repository index"),
        ("apiVersion: v1\nentries: {a: [", "invalid YAML at line"),
        ('{"apiVersion": "v1", "entries": {', "invalid JSON"),
        ("a: " + "[" * 60 + "]" * 60, "nested more than"),
        ("#" * 300_000 + "\n[1]", "not a Helm repository index"),
    ],
    ids=range(7),
)
async def test_what_is_no_index_is_refused(tmp_path, text, message):
    with pytest.raises(SourceError, match=message) as caught:
        await read(tmp_path, text)
    assert caught.value.reason == "IndexationFailed"


async def test_aliases_cannot_expand_without_bound(tmp_path):
    entry = f"&e {{version: 1.0.0, urls: [{'u' * 100_000}]}}"
    with pytest.raises(SourceError, match="expand to more than"):
        await read(tmp_path, f"apiVersion: v1\nentries: {{a: [{entry}{', *e' * 2000}]}}")


async def test_a_large_index_is_parsed_elsewhere_and_kept_small(tmp_path, monkeypatch):
    monkeypatch.delattr(index_parser, "parse")
    entries = "".join(
        f"  - {{version: 1.{n}.0, urls: [a-{n}.tgz], description: {'word ' * 200}}}\n"
        for n in range(2000)
    )
    index = await read(tmp_path, f"apiVersion: v1\nentries:\n  app:\n{entries}")
    assert (await index.choose("app", "*")).url == "a-1999.tgz"
    assert index.size < len(entries) / 50
