"""`outdated -f`. tests/controller/test_outdated.py has it against a cluster."""

import asyncio
import json

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.sources import revisions
from helmrunner.sources.artifacts import Artifacts
from helmrunner.sources.lookup import StaticLookup
from tests.support import charts, http_server
from tests.support.fleet import config_map, encrypted, release, secret, source
from tests.support.ports import free_port

FIELDS = ("running", "patch", "minor", "major", "deprecated")


def using(name, repository, version="*", *, chart="demo", kind="HelmRepository", **options):
    found = release(name, "shop", chart=chart, source={"kind": kind, "name": repository}, **options)
    found["spec"]["chart"]["spec"]["version"] = version
    return found


def referring(name, kind):
    found = release(name, "shop", chartRef={"kind": kind, "name": name})
    del found["spec"]["chart"]
    return found


async def outdated(fleet, *arguments, code=0):
    return await asyncio.to_thread(
        fleet.run, "outdated", "-f", "clusters/main", *arguments, code=code
    )


async def rows_of(fleet, *arguments, code=0):
    result = await outdated(fleet, "-o", "json", *arguments, code=code)
    return {each["name"]: each for each in json.loads(result.out)["releases"]}


async def test_an_index_is_read_once_and_one_that_is_down_hides_nothing(fleet):
    async with http_server.serve() as server:
        for version in ("1.0.0", "1.0.1", "1.1.0", "2.0.0", "3.0.0-rc.1"):
            server.publish("demo", version)
        server.publish("old", "1.0.0")
        server.publish("old", "1.0.1", deprecated=True)
        server.publish("revived", "1.0.0", deprecated=True)
        server.publish("revived", "1.0.1")
        server.login = "me:hunter2"
        private, own = {"secretRef": {"name": "login"}}, {"kind": "HelmRepository", "name": "up"}
        labelled = using("pinned", "up", "1.0.0", valuesFrom=[{"kind": "Secret", "name": "sops"}])
        labelled["metadata"]["labels"] = {"tier": "web"}
        objects = [
            source("HelmRepository", "up", "shop", url=server.url, **private),
            source("HelmRepository", "down", "shop", url=f"http://127.0.0.1:{free_port()}"),
            source("HelmChart", "by-ref", "shop", chart="demo", version="~1.0", sourceRef=own),
            source("Bucket", "files", "shop", bucketName="b", endpoint="127.0.0.1:1"),
            secret("login", "shop", username="me", password="hunter2"),
            encrypted("sops", "shop", values="x"),
            labelled,
            referring("by-ref", "HelmChart"),
            using("range", "up", "1.x"),
            using("newest", "up"),
            using("candidate", "up", ">=3.0.0-0"),
            using("withdrawn", "up", "0.9.0"),
            using("unpublished", "up", "9.0.0"),
            using("old", "up", "1.0.0", chart="old"),
            using("revived", "up", "1.0.0", chart="revived"),
            using("bucket", "files", kind="Bucket"),
            using("misspelt", "up", chart="dmeo"),
            using("long", "up", chart="x" * 2000),
            using("no-match", "up", "0.5"),
            using("odd", "up", "one|<b>"),
            *(using(name, "down") for name in ("down-1", "down-2")),
        ]
        local = {"kind": "GitRepository", "name": "flux-system", "namespace": "flux-system"}
        fleet.write({"apps/web.yaml": [*objects, release("local", source=local)]})

        rows = await rows_of(fleet, code=2)
        assert server.count("/index.yaml") == len(server.requests) == 1
        known = {n: tuple(map(r.get, FIELDS)) for n, r in rows.items() if r["behind"] != "unknown"}
        assert known == {
            "pinned": ("1.0.0", "1.0.1", "1.1.0", "2.0.0", False),
            "by-ref": ("1.0.1", "", "1.1.0", "2.0.0", False),
            "range": ("1.1.0", "", "", "2.0.0", False),
            "newest": ("2.0.0", "", "", "", False),
            "candidate": ("3.0.0-rc.1", "", "", "", False),
            "withdrawn": ("0.9.0", "", "", "2.0.0", False),
            "old": ("1.0.0", "1.0.1", "", "", True),
            "revived": ("1.0.0", "1.0.1", "", "", False),
        }
        assert "no version that matches '0.9.0'" in rows["withdrawn"]["note"]
        assert "no version that matches '9.0.0'" in rows["unpublished"]["note"]
        assert rows["bucket"]["note"] == "Bucket 'shop/files' has no versions to choose from"
        assert "in the checkout" in rows["local"]["note"]
        assert "no chart named 'dmeo'" in rows["misspelt"]["error"]
        assert "no chart named 'xxx" in rows["long"]["error"]
        assert "no version that matches '0.5'" in rows["no-match"]["error"]
        assert "invalid version range" in rows["odd"]["error"]

        table = await outdated(fleet, "-n", "shop", "old", "newest", "down-1", "down-2", code=2)
        assert [line.split() for line in table.out.splitlines()] == [
            ["NAME", "CHART", "SELECTED", "PATCH", "MINOR", "MAJOR", "STATUS"],
            ["down-1", "demo", "-", "-", "-", "-", "failed"],
            ["down-2", "demo", "-", "-", "-", "-", "failed"],
            ["newest", "demo", "2.0.0", "-", "-", "-", "up", "to", "date"],
            ["old", "old", "1.0.0", "1.0.1", "-", "-", "outdated,", "deprecated"],
        ]
        assert table.err.count("Error:") == 1
        assert "shop/down-1, shop/down-2: " in table.err

        text = (await outdated(fleet, "-o", "markdown", "-l", "tier=web")).out
        assert text.startswith("**1 release: 1 outdated.**")
        assert (
            "| `shop/pinned` | `demo` | `1.0.0` | `1.0.1` | `1.1.0` | `2.0.0` | outdated |" in text
        )
        assert "no HelmRelease 'nope' in the files" in (await outdated(fleet, "nope", code=2)).err


async def test_tags_of_registries_and_git(fleet, registry, git_repository, tmp_path):
    front, git = registry.front(), git_repository
    first = registry.push_chart(charts.package(tmp_path, version="1.0.0"))
    registry.push_chart(charts.package(tmp_path, version="2.1.0", metadata={"deprecated": True}))
    for tag in ("1.0.1", "1.1.0_build.1", "v1.2.0", "2.0.0", "3.0.0-rc.1", "latest", "20240131"):
        registry.tag("demo", first, tag)
    metadata = "apiVersion: v2\nname: demo\nversion: 0.1.0\n"
    git.commit({"chart/Chart.yaml": metadata, "plain/map.yaml": json.dumps(config_map("map"))})
    for tag in ("v1.0.0", "v1.0.1", "web-1.0.0", "web-1.5.0", "db-9.0.0", "v3", "v3.0.0-rc.1"):
        git.tag(tag)
    git.commit({"chart/Chart.yaml": f"{metadata}deprecated: true\n"})
    git.tag("v2.0.0", message="annotated")

    def in_registry(name, **ref):
        spec = {"url": f"{front.url}/demo", "insecure": True, "ref": ref}
        return [source("OCIRepository", name, "shop", **spec), referring(name, "OCIRepository")]

    def in_git(name, /, **ref):
        chart = using(name, name, chart="./chart", kind="GitRepository")
        return [source("GitRepository", name, "shop", url=git.url, ref=ref), chart]

    folder = {"helmrunner.io/manifests": "true"}
    objects = [
        source("HelmRepository", "oci", "shop", url=front.url, type="oci", insecure=True),
        using("helm-range", "oci", "1.x"),
        using("helm-exact", "oci", "1.0.0"),
        *in_registry("oci-range", semver="1.x"),
        *in_registry("oci-filter", semver="~1.0", semverFilter=r"^[12]\.0\."),
        *in_registry("oci-tag", tag="1.0.1"),
        *in_registry("oci-both", tag="1.0.0", digest=first),
        *in_registry("oci-digest", digest=first),
        *in_registry("oci-latest"),
        *in_git("git-range", semver="1.x"),
        *in_git("git-name", name="refs/tags/v1.0.0"),
        *in_git("git-prefix", tag="web-1.0.0"),
        *in_git("git-branch", branch="main"),
        using("folder", "git-range", chart="plain", kind="GitRepository", annotations=folder),
    ]
    fleet.write({"apps/web.yaml": objects})

    rows, floating = await rows_of(fleet), "follows the tag 'latest', which is no version"
    assert (front.count("/tags/list"), front.count("/blobs/")) == (1, 2)
    assert git.server.fetches == 3, "the folder, and the newest tag of each series"
    assert {name: row["note"] or tuple(map(row.get, FIELDS)) for name, row in rows.items()} == {
        "helm-range": ("1.1.0+build.1", "", "v1.2.0", "2.1.0", True),
        "helm-exact": ("1.0.0", "1.0.1", "v1.2.0", "2.1.0", True),
        "oci-range": ("v1.2.0", "", "", "2.1.0", True),
        "oci-filter": ("1.0.1", "", "", "2.0.0", False),
        "oci-tag": ("1.0.1", "", "v1.2.0", "2.1.0", True),
        "oci-both": ("1.0.0", "1.0.1", "v1.2.0", "2.1.0", True),
        "oci-digest": "OCIRepository 'shop/oci-digest' is pinned to a digest",
        "oci-latest": f"OCIRepository 'shop/oci-latest' {floating}",
        "git-range": ("v1.0.1", "", "", "v2.0.0", True),
        "git-name": ("v1.0.0", "v1.0.1", "", "v2.0.0", True),
        "git-prefix": ("web-1.0.0", "", "web-1.5.0", "", False),
        "git-branch": "GitRepository 'shop/git-branch' follows the branch 'main'",
        "folder": "a folder of manifests has no chart versions",
    }

    absent = using("absent", "git-range", chart="absent", kind="GitRepository", annotations=folder)
    fleet.write({"apps/absent.yaml": absent})
    assert "'shop/absent' cannot be read" in (await outdated(fleet, "git-name", code=2)).err

    async with Artifacts.for_objects(objects, tmp_path / "fetched") as artifacts:
        for each in objects:
            if each["kind"] == "HelmRelease" and (name := each["metadata"]["name"]).endswith(
                "-range"
            ):
                found = await revisions.source_at(
                    artifacts, StaticLookup(objects), HelmRelease.parse(each), ""
                )
                built_from = getattr(found.status, "observed_source_artifact_revision", "")
                revision = built_from or found.status.artifact.revision
                assert revision.partition("@")[0] == rows[name]["allowed"]
