import asyncio
import random
import shutil
import socket

import pytest

from helmrunner.sources.errors import SourceError
from helmrunner.sources.git import checkout, program


async def test_references_have_fluxs_precedence_and_revisions(git_repository, client):
    repository = git_repository
    first = repository.commit({"n": "1"})
    repository.tag("v1.0.0")
    repository.git("branch", "master")
    second = repository.commit({"n": "2"})
    repository.tag("v1.1.0", message="annotated")
    third = repository.commit({"n": "3"})
    for name in ("v1.2.0-rc.1", "v7", "nightly"):
        repository.tag(name)
    repository.git("update-ref", "refs/pull/7/head", second)
    numbers = {first: "1", second: "2", third: "3"}
    for ref, label, commit in [
        (None, "master@", first),
        ({"branch": "main"}, "main@", third),
        ({"branch": "main", "tag": "v1.0.0"}, "v1.0.0@", first),
        ({"tag": "v1.0.0", "semver": ">=1.0.0"}, "v1.1.0@", second),
        ({"semver": ">=1.0.0-0"}, "v1.2.0-rc.1@", third),
        ({"semver": "1.0.x", "name": "refs/pull/7/head"}, "refs/pull/7/head@", second),
        ({"name": "refs/tags/v1.1.0"}, "refs/tags/v1.1.0@", second),
        ({"name": "refs/heads/main", "commit": first}, "", first),
        ({"branch": "main", "commit": second}, "main@", second),
    ]:
        source = await client.fetch(repository.spec(ref=ref))
        assert source.status.artifact.revision == f"{label}sha1:{commit}"
        assert await client.files(source) == {"n": numbers[commit]}

    for ref, saying in [
        ({"branch": "gone"}, "has no branch 'gone'"),
        ({"tag": "main"}, "has no tag 'main'"),
        ({"semver": "9.x"}, "matches '9.x'"),
        ({"semver": "one"}, "spec.ref.semver"),
        ({"commit": "0123" * 10}, "has no commit"),
        ({"commit": "main"}, "not a commit hash"),
        ({"branch": "master", "commit": third}, "on the branch 'master'"),
        ({"branch": "main:other"}, "not a valid Git reference"),
    ]:
        with pytest.raises(SourceError, match=saying):
            await client.fetch(repository.spec(ref=ref))


async def test_equal_versions_go_to_the_latest_commit(git_repository, client):
    for day, build in (("01", "z"), ("02", "a")):
        git_repository.git.environment["GIT_COMMITTER_DATE"] = f"2024-01-{day}T00:00:00Z"
        commit = git_repository.commit({"n": build})
        git_repository.tag(f"1.0.0+{build}")
    source = await client.fetch(git_repository.spec(ref={"semver": "*"}))
    assert source.status.artifact.revision == f"1.0.0+a@sha1:{commit}"


async def test_one_fetch_serves_all_until_something_changes(
    git_repository, client, new_client, tmp_path
):
    server, spec = git_repository.server, git_repository.spec()
    git_repository.commit({"n": "1"}, message="First")
    source, _ = await asyncio.gather(client.fetch(spec), client.fetch(spec, name="twin"))
    assert client.pulled.summary == "stored artifact for commit 'First'"
    restarted = new_client(tmp_path / "cache")
    assert (await restarted.fetch(spec, status=source.status)).status == source.status
    assert server.fetches == 1

    changed = await restarted.fetch(spec | {"ignore": "n"}, status=source.status)
    assert await restarted.files(changed) == {}
    server.stop()
    assert await client.files(source) == {"n": "1"}
    with pytest.raises(SourceError, match="cannot fetch"):
        await client.fetch(spec)


@pytest.mark.parametrize("by_hash", [True, False])
async def test_another_process_gets_exactly_the_artifact(git_repository, new_client, by_hash):
    git_repository.server.protocol_v2 = by_hash
    git_repository.commit({"n": "1\n", "x": "$Id$", ".gitattributes": "* text eol=crlf ident"})
    source = await new_client().fetch(git_repository.spec())
    git_repository.commit({"n": "2"})
    edited = source.replace(spec=source.spec.replace(ignore="n"))
    assert await new_client().files(edited) == {"n": "1\n", "x": "$Id$"}


async def test_another_revision_leaves_the_object_alone(git_repository, client):
    old = git_repository.commit({"n": "1"})
    git_repository.tag("v1")
    git_repository.git("branch", "topic/a")
    git_repository.commit({"n": "2"})
    source = await client.fetch(git_repository.spec())
    for text in ("v1", "topic/a", "refs/tags/v1", old, old[:8], f"main@sha1:{old}"):
        moved = await client.artifacts.at_revision(source, text)
        assert moved.status.artifact.revision.endswith(f"sha1:{old}")
        assert await client.files(moved) == {"n": "1"}
    git_repository.git("branch", "v1")
    for text, saying in (("v1", "both a branch and a tag"), ("nope", "no branch, tag or commit")):
        with pytest.raises(SourceError, match=saying):
            await client.artifacts.at_revision(source, text)


async def test_ignore_rules_and_sparse_checkout(git_repository, client):
    git_repository.commit({"a/pack.zip": "abc", "a/x": "", "ab/x": "", "top": ""})
    for fields, names in [
        ({}, {"a/x", "ab/x", "top"}),
        ({"ignore": "!*.zip\n/top"}, {"a/pack.zip", "a/x", "ab/x"}),
        ({"sparseCheckout": ["./a/"]}, {"a/x"}),
    ]:
        assert set(await client.files(await client.fetch(git_repository.spec(**fields)))) == names
    with pytest.raises(SourceError, match="has no 'b'"):
        await client.fetch(git_repository.spec(sparseCheckout=["a", "b"]))


async def test_submodules(git_server, git_repository, client):
    inner, library = git_server.repository("inner"), git_server.repository("library")
    library.submodule("inner", inner.url, inner.commit({"deep": "1"}))
    git_repository.submodule("vendor/library", "../library", library.commit({"file": "pinned"}))
    library.commit({"file": "later"})
    git_repository.commit({"own": ""})
    assert await client.files(await client.fetch(git_repository.spec())) == {"own": ""}
    spec = git_repository.spec(recurseSubmodules=True)
    deep = {"vendor/library/inner/deep": "1"}
    everything = {"own": "", "vendor/library/file": "pinned"} | deep
    assert await client.files(await client.fetch(spec)) == everything
    sparse = await client.fetch(spec | {"sparseCheckout": ["vendor/library/inner"]})
    assert await client.files(sparse) == deep

    for url in (f"file://{inner.folder}", str(inner.folder), "ext::true"):
        git_repository.submodule("local", url, inner.commit({}))
        git_repository.commit({})
        with pytest.raises(SourceError, match=r"submodule 'local'.*only http://"):
            await client.fetch(spec)


async def test_includes(git_server, git_repository, client, tmp_path):
    shared = git_server.repository("shared")
    shared.commit({"base/a": "1", "other": ""})
    (git_repository.folder / "link").symlink_to("folder")
    git_repository.git("add", "link")
    git_repository.commit({"folder/own": ""})

    def including(**paths):
        return git_repository.spec(include=[{"repository": {"name": "shared"}, **paths}])

    with pytest.raises(SourceError, match="'team/shared' was not found"):
        await client.fetch(including())
    await client.fetch(shared.spec(), name="shared")
    assert "shared/base/a" in await client.files(await client.fetch(including()))
    source = await client.fetch(including(fromPath="base", toPath="./lib"))
    shared.commit({"base/a": "2"})
    await client.fetch(shared.spec(), name="shared")
    shutil.rmtree(tmp_path / "cache")
    assert await client.files(source) == {"folder/own": "", "link/own": "", "lib/a": "1"}

    for paths, saying in [
        ({"fromPath": "nope"}, "has no 'nope'"),
        ({"fromPath": ".."}, "outside"),
        ({"toPath": "../out"}, "leaves the repository"),
        ({"toPath": "link"}, "follows a link"),
    ]:
        with pytest.raises(SourceError, match=saying):
            await client.fetch(including(**paths))
    with pytest.raises(SourceError, match="includes itself"):
        await client.fetch(shared.spec(include=[{"repository": {"name": "fleet"}}]), name="shared")


async def test_a_link_out_of_the_repository_is_refused(git_repository, client):
    (git_repository.folder / "out").symlink_to("../elsewhere")
    git_repository.git("add", "out")
    git_repository.commit({})
    with pytest.raises(SourceError, match="'out' points outside"):
        await client.fetch(git_repository.spec())


async def test_limits_count_one_commit_and_no_history(git_repository, client, monkeypatch):
    monkeypatch.setattr(program, "MAX_DOWNLOAD_BYTES", 50_000)
    monkeypatch.setattr(checkout, "MAX_BYTES", 200_000)
    monkeypatch.setattr(checkout, "MAX_FILES", 2)
    for files, saying in [
        ({"a": random.Random(1).randbytes(100_000)}, "the download .* exceeds"),
        ({"a": "0" * 300_000}, "MiB of files"),
        ({"a": "", "b": "", "c": ""}, "more than 2 files"),
    ]:
        git_repository.commit(files)
        with pytest.raises(SourceError, match=saying):
            await client.fetch(git_repository.spec())
    git_repository.commit({"c": None})
    assert set(await client.files(await client.fetch(git_repository.spec()))) == {"a", "b"}


async def test_a_silent_server_meets_the_timeout(git_repository, client):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/fleet"
        with pytest.raises(SourceError, match="within the timeout of 200ms"):
            await client.fetch(git_repository.spec(url=url, timeout="200ms"))


async def test_what_cannot_work_is_final(git_repository, client):
    for fields, saying in [
        ({"url": f"file://{git_repository.folder}"}, "only http://"),
        ({"url": "ssh://git@127.0.0.1:org/fleet"}, "port is malformed"),
        ({"provider": "github"}, "needs an https:// URL and a secretRef"),
        ({"provider": "azure"}, "does not support the provider 'azure'"),
        ({"provider": "aws"}, "does not support the provider 'aws'"),
    ]:
        with pytest.raises(SourceError, match=saying) as caught:
            await client.fetch(git_repository.spec(**fields))
        assert not caught.value.retryable
    assert not git_repository.server.requests
