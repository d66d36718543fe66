"""The expectations follow source-watcher's builder."""

import io
import tarfile
from pathlib import Path

import pytest

from helmrunner.api.resources import Key, ObjectRef
from helmrunner.formats import globs, yaml
from helmrunner.repository import artifact_generator
from helmrunner.repository.tree import Tree
from helmrunner.sources.manifests import documents
from helmrunner.sources.manifests.errors import ManifestError


def tarball(name, *, link="", mode="w:gz"):
    stream, member = io.BytesIO(), tarfile.TarInfo(name)
    if link:
        member.type, member.linkname = tarfile.SYMTYPE, link
    with tarfile.open(fileobj=stream, mode=mode) as tar:
        tar.addfile(member)
    return stream.getvalue()


FILES = {
    "top.yaml": b"a: {b: 1, c: [1, 2]}\nkept: true\n",
    "over.yaml": b"a: {c: [3]}\n---\na: {d: null}\n",
    "list.txt": b"[secret]",
    "logo.png": b"",
    "apps/read.md": b"",
    "apps/Web/app.yaml": b"web: 1\n",
    "apps/Web/read.md": b"",
    "apps/db/app.yaml": b"db: 1\n",
    "packs/a.tgz": tarball("a/Chart.yaml"),
    "packs/deep/b.TAR.GZ": tarball("b.yaml"),
    "packs/notes.txt": b"",
    "bad/escape.tgz": tarball("../../escaped"),
    "bad/link.tgz": tarball("link", link="other"),
    "bad/plain.tgz": tarball("a", mode="w"),
}


@pytest.fixture(scope="module")
def trees(tmp_path_factory):
    root = tmp_path_factory.mktemp("source")
    for name, content in FILES.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    yield {"repo": Tree(root, "main@sha1:abc", {name: f"git/{name}" for name in FILES})}
    assert contents(root) == FILES


def contents(root: Path):
    return {str(p.relative_to(root)): p.read_bytes() for p in root.rglob("*") if p.is_file()}


def copy(source, target="", **fields):
    return {"from": f"@repo/{source}", "to": f"@artifact/{target}", **fields}


def generator(*operations, artifact=None, version="v1beta1", **spec):
    body = {
        "apiVersion": f"{artifact_generator.GROUP}/{version}",
        "kind": artifact_generator.KIND,
        "metadata": {"name": "split", "namespace": "flux"},
        "spec": {
            "sources": [{"alias": "repo", "kind": "GitRepository", "name": "main"}],
            "artifacts": [{"name": "out", "copy": list(operations), **(artifact or {})}],
            **spec,
        },
    }
    return artifact_generator.parse(documents.parse(yaml.dump(body), "split.yaml")[0])


@pytest.fixture
def build(trees, tmp_path):
    def build(*operations, name="out", **fields):
        destination = tmp_path / str(len(list(tmp_path.iterdir())))
        return artifact_generator.build(generator(*operations, **fields), name, trees, destination)

    return build


@pytest.mark.parametrize(
    ("operations", "expected"),
    [
        ([copy("top.yaml")], "top.yaml"),
        ([copy("./apps/../top.yaml", "a/b.yaml")], "a/b.yaml"),
        ([copy("top.yaml", "a/")], "a/top.yaml"),
        ([copy("top.yaml", "a/"), copy("over.yaml", "a")], "a/over.yaml a/top.yaml"),
        ([copy("apps/db", "a")], "a/db/app.yaml"),
        ([copy("apps/db/", "a/db/")], "a/db/db/app.yaml"),
        ([copy("apps/Web/**", "a")], "a/app.yaml a/read.md"),
        ([copy("apps/**", exclude=["*.md"])], "Web/app.yaml db/app.yaml"),
        ([copy("apps/**", exclude=["apps/Web/**"])], "db/app.yaml read.md"),
        ([copy("apps/", exclude=["Web/*.{md,yaml}"])], "apps/db/app.yaml apps/read.md"),
        ([copy("apps", exclude=["Web", "**/*.md"])], "apps/db/app.yaml"),
        ([copy("", "a", exclude=["*s", "bad", "[lo]*"])], "a/top.yaml"),
        ([copy("*.yaml", "a/")], "a/over.yaml a/top.yaml"),
        ([copy("./t?p.*")], "top.yaml"),
        ([copy("apps/*/app.yaml")], "apps/Web/app.yaml apps/db/app.yaml"),
        ([copy("apps/d*/**")], "apps/db/app.yaml"),
        ([copy("**/*.md")], "apps/read.md"),
        ([copy("top.yaml"), copy("over.yaml", exclude=["over.*"])], "top.yaml"),
        ([copy("top.yaml"), copy("logo.png")], "top.yaml"),
        ([copy("packs/a.tgz", "x", strategy="Extract")], "x/a/Chart.yaml"),
        ([copy("packs/**", strategy="Extract")], "a/Chart.yaml b.yaml"),
        ([copy("**/*.GZ", strategy="Extract")], "b.yaml"),
        ([copy("packs/**", strategy="Extract", exclude=["deep/**"])], "a/Chart.yaml"),
    ],
)
def test_what_is_copied_where(build, operations, expected):
    tree = build(*operations)
    found = contents(tree.root)
    assert sorted(found) == expected.split()
    extracted = operations[0].get("strategy") == "Extract"
    assert tree.origins.keys() == (set() if extracted else found.keys())
    for path, origin in tree.origins.items():
        assert found[path] == FILES[origin.removeprefix("git/")]


def test_a_later_copy_overwrites(build):
    tree = build(copy("top.yaml", "v.yaml"), copy("over.yaml", "v.yaml"))
    assert contents(tree.root) == {"v.yaml": FILES["over.yaml"]}
    assert tree.name("v.yaml") == "git/over.yaml"


def test_merge_joins_mappings_and_replaces_the_rest(build):
    tree = build(*(copy(name, "v.yaml", strategy="Merge") for name in ("top.yaml", "over.yaml")))
    merged = yaml.load(contents(tree.root)["v.yaml"])
    assert merged == {"a": {"b": 1, "c": [3], "d": None}, "kept": True}
    assert tree.name("v.yaml") == "ExternalArtifact flux/out: v.yaml"


@pytest.mark.parametrize(
    ("source", "target", "expected"),
    [("apps/db/**", "db", {"web": 1, "db": 1}), ("apps/db", "", {"db": 1})],
)
def test_merge_does_not_reach_into_a_folder(build, source, target, expected):
    tree = build(copy("apps/Web/**", "db"), copy(source, target, strategy="Merge"))
    assert yaml.load(contents(tree.root)["db/app.yaml"]) == expected


def test_the_revision_is_the_contents_digest_unless_a_source_is_named(build):
    first, same, other = (build(copy(n, "v")) for n in ("top.yaml", "top.yaml", "over.yaml"))
    assert first.revision.startswith("latest@sha256:")
    assert first.revision == same.revision != other.revision
    assert build(copy("top.yaml"), artifact={"revision": "@repo"}).revision == "main@sha1:abc"


def test_a_path_pattern_repeats_the_artifact_for_each_folder(build, trees):
    operation = copy("apps/{app}/*.yaml", "{app}/")
    fields = {"artifact": {"name": "app-{app}"}, "pathPattern": "@repo/apps/{app}"}
    assert artifact_generator.names(generator(operation, **fields), trees) == ["app-web", "app-db"]
    assert list(build(operation, name="app-web", **fields).origins) == ["Web/apps/Web/app.yaml"]


def test_a_source_is_in_the_generators_namespace_by_default():
    sources = [
        {"alias": "repo", "kind": "GitRepository", "name": "main"},
        {"alias": "b", "kind": "Bucket", "name": "b", "namespace": "other"},
    ]
    assert generator(copy("a"), sources=sources).sources == {
        "repo": ObjectRef("GitRepository", Key("flux", "main")),
        "b": ObjectRef("Bucket", Key("other", "b")),
    }


@pytest.mark.parametrize(
    ("operations", "fields", "message"),
    [
        ([copy("a", mode="x")], {}, "copy[0].mode is not a field"),
        ([copy("a", strategy="Append")], {}, "must be one of Overwrite, Merge, Extract"),
        ([copy("a")], {"version": "v9"}, "has no apiVersion"),
        ([{"from": "@other/a", "to": "@artifact/"}], {}, "no source has the alias 'other'"),
        ([{"from": "@repo/a", "to": "${TO}"}], {}, "must start with @artifact/"),
        ([copy("a")], {"artifact": {"revision": "@other"}}, "no source has the alias 'other'"),
        ([copy("a")], {"artifact": {"name": "Out"}}, "not a valid object name"),
        ([], {}, "copies nothing"),
        ([copy("{b}")], {"pathPattern": "@repo/{a}"}, "not a capture of pathPattern"),
        ([copy("a")], {"pathPattern": "@repo/{a}/{a}"}, "must be unique"),
        ([copy("a")], {"pathPattern": "@repo/apps/{a}"}, "both give the name 'out'"),
        ([copy("absent")], {}, "'@repo/absent': the source has no such file"),
        ([copy("*.json")], {}, "no file matches"),
        ([copy("../*")], {}, "outside"),
        ([copy("apps/../..")], {}, "outside"),
        ([copy("/etc")], {}, "outside"),
        ([copy("top.yaml", "../escaped")], {}, "outside"),
        ([copy("*.yaml", exclude=["*"])], {}, "every file that matches is excluded"),
        ([copy("top.yaml", exclude=["[a"])], {}, "'[a' is not a valid glob"),
        ([copy("top.yaml", "a"), copy("top.yaml", "a/")], {}, "a file and a folder conflict"),
        (
            [copy("top.yaml"), copy("list.txt", "top.yaml", strategy="Merge")],
            {},
            "git/list.txt: Merge needs a YAML mapping",
        ),
        ([copy("packs", strategy="Extract")], {}, "Extract needs a .tar.gz or .tgz file"),
        ([copy("bad/escape.tgz", strategy="Extract")], {}, "outside"),
        ([copy("bad/link.tgz", strategy="Extract")], {}, "has a link"),
        ([copy("bad/plain.tgz", strategy="Extract")], {}, "not compressed with gzip"),
    ],
)
def test_a_mistake_is_reported_with_its_file(build, tmp_path, operations, fields, message):
    with pytest.raises(ManifestError, match=r"^split\.yaml:\d+: ArtifactGenerator ") as raised:
        build(*operations, **fields)
    assert message in str(raised.value)
    assert not list(tmp_path.rglob("escaped"))


@pytest.mark.parametrize(
    ("pattern", "path", "by_go", "by_doublestar"),
    [
        ("a/**", "a", False, True),
        ("a/**/c", "a/c", False, True),
        ("a/**/c", "a/b/b/c", False, True),
        ("a**", "a/b", False, False),
        ("{a,b/**}", "b/c/d", False, True),
        ("[!a]", "b", False, True),
        ("[^a-c]", "d", True, True),
        (r"\*.+", "*.+", True, True),
        ("*a" * 30 + "b", "a" * 60, False, False),
    ],
)
def test_the_two_kinds_of_glob(pattern, path, by_go, by_doublestar):
    assert globs.matcher(pattern, "doublestar")(path) == by_doublestar
    assert globs.matcher(pattern, "path")(path) == by_go
