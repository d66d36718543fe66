"""The limits of a source count what its ignore rules keep."""

import pytest

from helmrunner.sources.errors import SourceError
from helmrunner.sources.files import archive
from helmrunner.sources.git import checkout

LARGE = "0" * 300_000
ONLY_APP = "/*\n!/app/"


@pytest.fixture
def shrink(monkeypatch):
    def apply():
        monkeypatch.setattr(checkout, "MAX_BYTES", 200_000)
        monkeypatch.setattr(checkout, "MAX_FILES", 12)
        monkeypatch.setattr(archive, "MAX_UNPACKED_BYTES", 200_000)

    return apply


def link(repository, name, target):
    (repository.folder / name).parent.mkdir(parents=True, exist_ok=True)
    (repository.folder / name).symlink_to(target)
    repository.git("add", name)


@pytest.mark.parametrize(
    ("files", "ignore"),
    [
        ({"data/large": LARGE}, ONLY_APP),
        ({f"data/{n}": "" for n in range(20)}, ONLY_APP),
        ({"data/large": LARGE, "data/.sourceignore": "*"}, None),
        ({"data/large.png": LARGE}, None),
    ],
    ids=["bytes", "files", "ignore file", "defaults"],
)
async def test_artifact_is_the_same_as_within_the_limits(
    git_repository, client, new_client, shrink, files, ignore
):
    link(git_repository, "app/lib", "../alias")
    link(git_repository, "alias", "shared")
    link(git_repository, "shared/note", "../note")
    link(git_repository, "app/up", "..")
    git_repository.commit({"app/a": "1", "shared/b": "2", "note": "3", **files})
    spec = git_repository.spec(**({"ignore": ignore} if ignore else {}))
    within = await client.fetch(spec)

    shrink()
    other = new_client()
    source = await other.fetch(spec)
    assert source.status.artifact.digest == within.status.artifact.digest
    kept = await other.files(source)
    assert [kept[f"app/{name}"] for name in ("a", "lib/b", "lib/note")] == ["1", "2", "3"]


async def test_ignored_file_counts_if_a_kept_link_leads_to_it(git_repository, client, shrink):
    shrink()
    link(git_repository, "app/data", "../data")
    git_repository.commit({"data/large": LARGE})
    with pytest.raises(SourceError, match=r"MiB of files to keep; .* spec\.ignore"):
        await client.fetch(git_repository.spec(ignore=ONLY_APP))


async def test_included_rules_and_files_have_their_say(git_server, git_repository, client, shrink):
    shrink()
    shared = git_server.repository("shared")
    shared.commit({".sourceignore": "large", "a": "included"})
    await client.fetch(shared.spec(), name="shared")
    git_repository.commit({"lib/large": LARGE, "lib/a": "own", "logo.png": "kept"})
    include = [{"repository": {"name": "shared"}, "toPath": "lib"}]
    files = await client.files(await client.fetch(git_repository.spec(include=include)))
    assert files == {"lib/.sourceignore": "large", "lib/a": "included", "logo.png": "kept"}
