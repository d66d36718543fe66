"""What the client gathers and whom it tells its token, and what the server agrees to unpack."""

import gzip
import subprocess
import tarfile

import pytest

from helmrunner.errors import InputError
from helmrunner.operations.upload import archive, collect
from helmrunner.operations.upload.archive import BadUpload, UploadOptions, UploadTooLarge
from helmrunner.operations.upload.client import Connection

REPOSITORY = {
    ".git/config": "",
    ".gitmodules": '[submodule "v"]\n\tpath = vendor\n',
    ".github/ci.yaml": "",
    "README.md": "",
    "apps/web.YAML": "",
    "apps/.env": "",
    "base/kustomization.yaml": "configMapGenerator: [{name: a, files: [app.conf]}]",
    "base/app.conf": "",
    "live/kustomization.yaml": "resources: [../base]\npatches: [path: more.yaml]",
    "live/more.yaml": "",
    "charts/web/Chart.yaml": "dependencies: [{name: lib, repository: 'file://../lib'}]",
    "charts/web/.helmignore": "docs/",
    "charts/web/.env": "",
    "charts/web/docs/manual.pdf": "",
    "charts/web/files/.htaccess": "",
    "charts/lib/Chart.yaml": "",
}
OVERLAY = "base/app.conf base/kustomization.yaml live/kustomization.yaml live/more.yaml"
CHART = (
    "charts/lib/Chart.yaml charts/web/.helmignore charts/web/Chart.yaml charts/web/files/.htaccess"
)


@pytest.fixture
def repository(tmp_path, monkeypatch):
    root = tmp_path / "repository"
    for name, text in REPOSITORY.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    (root / "vendor").mkdir()
    monkeypatch.chdir(root)
    return root


@pytest.mark.parametrize(
    ("path", "include", "sent", "inputs"),
    [
        (".", [], f"apps/web.YAML {OVERLAY} {CHART}", ["."]),
        ("live", [], OVERLAY, ["live"]),
        ("charts/web", [], CHART, ["charts/web"]),
        ("charts/web/files/.htaccess", [], "charts/web/files/.htaccess", []),
        ("README.md", ["*.yaml"], "README.md", ["README.md"]),
        (".", ["./live/more.yaml", "*.md"], f"{OVERLAY} README.md", ["."]),
        (".", ["!charts/", "!*.conf", "!apps"], OVERLAY.partition(" ")[2], ["."]),
        ("apps", ["gone.yaml"], "", []),
    ],
)
def test_what_is_gathered(repository, path, include, sent, inputs):
    gathered = collect.collect_files([path], include=include)
    assert sorted(gathered.entries) == sorted(f"files/{name}" for name in sent.split())
    assert gathered.inputs == inputs


def test_only_a_checkout_is_whole_and_nothing_outside_it_is_picked_up(repository, tmp_path):
    everything = collect.collect_files(["."])
    assert (everything.whole, everything.spared) == (["."], ["vendor"])
    assert collect.collect_files(["."], whole=False).whole == []
    rooted = collect.collect_files(["apps"], root=repository / "apps")
    assert (list(rooted.entries), rooted.whole) == (["files/web.YAML"], [])

    (tmp_path / "key").write_text("private")
    (repository / "base/kustomization.yaml").write_text("configMapGenerator: [files: [../../key]]")
    assert b"private" not in collect.collect_files(["live"]).entries.values()
    assert collect.collect_files(["apps", "../key"]).entries["loose/1/key"] == b"private"
    (repository / "apps/link.yaml").symlink_to(tmp_path / "key")
    with pytest.raises(InputError, match=r"apps/link\.yaml: a link that leads outside"):
        collect.collect_files(["apps"])


def test_what_git_ignores_is_sent_only_if_it_is_named(repository):
    def sent(*paths):
        return {name.removeprefix("files/") for name in collect.collect_files(paths).entries}

    before = sent(".")
    (repository / "build").mkdir()
    (repository / ".gitignore").write_text("*.json\nbuild/\nweb.YAML\n")
    for name in ("cloud-key.json", "build/out.yaml"):
        (repository / name).write_text("private")
    (repository / "apps/link.yaml").symlink_to("../cloud-key.json")
    for command in (["init", "-q"], ["add", "-f", "apps/web.YAML"]):
        subprocess.run(["git", *command], check=True)
    assert sent(".") == before
    ignored = collect.collect_files(["."]).ignored
    assert ignored == ["apps/link.yaml", "build/out.yaml", "cloud-key.json"]
    assert sent("build", "cloud-key.json") == {"build/out.yaml", "cloud-key.json"}


def test_gits_own_folder_is_never_sent(repository):
    (repository / "charts/web/files/token").symlink_to("../../../.git/config")
    (repository / "base/kustomization.yaml").write_text(
        "configMapGenerator: [files: [../.git/config]]"
    )
    for paths, chart in ((["charts"], None), (["live"], None), ([], repository / "charts/web")):
        with pytest.raises(InputError, match="leads into Git's own folder"):
            collect.collect_files(paths, chart=chart)


@pytest.mark.parametrize("pattern", ["[z-a]", "!"])
def test_a_broken_pattern_is_a_mistake_of_the_user(repository, pattern):
    with pytest.raises(InputError, match="--include: "):
        collect.collect_files(["."], include=[pattern])


def entry(name, kind=tarfile.REGTYPE, content=b"", **fields):
    member = tarfile.TarInfo(name)
    member.type, member.size = kind, len(content)
    for field, value in fields.items():
        setattr(member, field, value)
    return member.tobuf() + content + bytes(-len(content) % 512)


@pytest.mark.parametrize(
    ("tar", "kind", "saying"),
    [
        (entry("files/../../x"), BadUpload, "leads outside"),
        (entry("/files/x"), BadUpload, "leads outside"),
        (entry("files/x", tarfile.SYMTYPE, linkname=".."), BadUpload, "is a link"),
        (entry("files/x", tarfile.LNKTYPE, linkname="files/y"), BadUpload, "is a link"),
        (entry("files/x", tarfile.FIFOTYPE), BadUpload, "special file"),
        (entry("files/x") + entry("files/x/y"), BadUpload, "clashes"),
        (entry("files/x") * 2, BadUpload, "clashes"),
        (entry("files"), BadUpload, "clashes"),
        (entry("apps/x"), BadUpload, "is not below files/"),
        (entry("files/" + "x" * 256), BadUpload, "too long"),
        (entry("options.json", content=b'{"chart": "../x"}'), BadUpload, "leads outside"),
        (entry("options.json", content=b'{"whole": ["/"]}'), BadUpload, "leads outside"),
        (entry("options.json", content=b'{"revison": "x"}'), BadUpload, "revison: Extra"),
        (entry("options.json", content=b'{"chart": "%s"}' % (b"x" * 256)), BadUpload, "too long"),
        (b"not a tar" * 100, BadUpload, "not a tar.gz"),
        (entry("files/x", size=2**27 + 1), UploadTooLarge, "more than 128 MiB"),
        (entry("x", tarfile.XHDTYPE, size=2**30), UploadTooLarge, "a header of more than"),
        (entry("files", tarfile.DIRTYPE) * 101, UploadTooLarge, "more than 100 files"),
        (
            b"".join(entry(f"files/{n}/{'a/' * 60}b") for n in range(2)),
            UploadTooLarge,
            "more than 100",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_unpacked(tmp_path, monkeypatch, tar, kind, saying):
    monkeypatch.setattr(archive, "MAX_ENTRIES", 100)
    (tmp_path / "packed").write_bytes(gzip.compress(tar + bytes(1024)))
    with pytest.raises(BadUpload, match=saying) as caught:
        archive.unpack(tmp_path / "packed", tmp_path / "out")
    assert caught.type is kind
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "packed"]


def test_an_archive_unpacks_only_if_it_is_complete(tmp_path):
    options = UploadOptions(inputs=[], variables={"a": "ü"}, whole=["apps"])
    body, _ = archive.pack(options, {"files/größe.yaml": b"a: b"})
    (tmp_path / "packed").write_bytes(body)
    assert archive.unpack(tmp_path / "packed", tmp_path / "out") == options
    assert (tmp_path / "out/files/größe.yaml").read_bytes() == b"a: b"
    for size in (5, len(body) // 2, len(body) - 1):
        (tmp_path / "packed").write_bytes(body[:size])
        with pytest.raises(BadUpload, match=f"cut off after {size} bytes"):
            archive.unpack(tmp_path / "packed", tmp_path / str(size))


@pytest.mark.parametrize(
    ("url", "token", "saying"),
    [
        ("http://helmrunner.invalid", "t", "over plain HTTP"),
        ("http://127.0.0.1.invalid", "t", "over plain HTTP"),
        ("https://me:hush@helmrunner.invalid", "t", "takes no login"),
        ("helmrunner.invalid", "t", "only http:// and https://"),
        ("https://helmrunner.invalid", " ", "set HELMRUNNER_TOKEN"),
        ("https://helmrunner.invalid", "hush\nhush", "a token and nothing else"),
    ],
)
def test_a_connection_is_refused_before_anything_is_sent(monkeypatch, url, token, saying):
    monkeypatch.setenv("HELMRUNNER_TOKEN", token)
    with pytest.raises(InputError, match=saying) as caught:
        Connection.of(url, None, None)
    assert "hush" not in str(caught.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_token_file_wins_however_it_was_saved(tmp_path, monkeypatch, encoding):
    monkeypatch.setenv("HELMRUNNER_TOKEN", "other")
    (tmp_path / "token").write_text("a.b.c\r\n", encoding)
    assert Connection.of("http://[::1]:8484/", tmp_path / "token", None).token == "a.b.c"
