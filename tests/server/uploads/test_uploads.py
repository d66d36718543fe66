"""`diff` and `render` with `--server`, through nginx."""

import asyncio
import base64
import glob
import gzip
import hashlib
import io
import json
import re
import secrets
import sys
import tarfile
import tempfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from aiohttp import web
from typer.testing import CliRunner

from helmrunner.api.resources import (
    BUCKET,
    EXTERNAL_ARTIFACT,
    GIT_REPOSITORY,
    HELM_RELEASE,
    HELM_REPOSITORY,
    OCI_REPOSITORY,
    RELEASE_PROJECT,
    SECRET,
    SOURCE_GROUP,
    Key,
)
from helmrunner.api.sources import ExternalArtifact
from helmrunner.cli import main
from helmrunner.files.kinds import RESOURCES
from helmrunner.files.read import InputFiles
from helmrunner.kube.client import KubeClient
from helmrunner.kube.credentials import Credentials
from helmrunner.operations.upload import archive
from helmrunner.operations.upload.archive import UploadOptions
from helmrunner.server.uploads import routes
from helmrunner.server.uploads.rights import AuthorizedLookup, UploadPermissions
from helmrunner.sources.errors import SourceError
from tests.support import charts, fleet, http_server, nginx
from tests.support.controller import DEDICATED
from tests.support.server import rule
from tests.support.waiting import eventually

EVERYTHING = [rule("*", "*", group="*")]
PASSWORD = "hunter-of-two"
SPY = """\
apiVersion: v1
kind: ConfigMap
metadata: {name: spy}
data:
  one: {{ lookup "v1" "Secret" .Release.Namespace "db" | toJson | upper | quote }}
  all: {{ lookup "v1" "Secret" .Release.Namespace "" | toJson | upper | quote }}
  open: {{ (lookup "v1" "ConfigMap" .Release.Namespace "web").data.message }}
  values: {{ .Values.password | default "none" | upper }}
"""
LOGIN = """\
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData:
  password: {{ required "a password" .Values.password | quote }}
  salt: {{ randAlphaNum 20 | quote }}
"""


def made(resource, name, **body):
    kind = {"apiVersion": resource.api_version, "kind": resource.kind}
    return kind | {"metadata": {"name": name}} | body


def release(name, chart="demo", kind="HelmRepository", source="charts", **spec):
    template = {"spec": {"chart": chart, "sourceRef": {"kind": kind, "name": source}}}
    return made(HELM_RELEASE, name, spec={"interval": "1h", "chart": template} | spec)


def config_map(name, **data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}


def chart_file(name, **more):
    return {"apiVersion": "v2", "name": name, "version": "0.1.0", **more}


def texts(files):
    """A list is several documents."""
    return {
        name: each
        if isinstance(each, str)
        else yaml.safe_dump_all(each if isinstance(each, list) else [each])
        for name, each in files.items()
    }


def write(folder, files):
    for name, text in texts(files).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def by_name(result):
    assert result.stdout, result.stderr
    return {each["name"]: each for each in json.loads(result.stdout)["releases"]}


def actions(diff):
    assert diff["errors"] == []
    return {each["name"]: each["action"] for each in diff["objects"]}


@pytest.fixture(scope="module")
def manual(pytestconfig):
    """The blocks of code in the docs, by language."""
    text = (pytestconfig.rootpath / "docs/guides/server-diff.md").read_text()
    return dict(re.findall(r"(?s)```(\w+)\n(.*?)```", text))


@pytest.fixture(scope="module")
def modest(manual):
    return yaml.safe_load(manual["yaml"])["rules"]


@pytest.fixture(scope="module")
def ingress(server, manual, tmp_path_factory):
    locations = f"""
        location /helm/ {{ proxy_pass {server.url}/; {manual["nginx"]} }}
        location /small/ {{ proxy_pass {server.url}/; client_max_body_size 10; }}
        location /moved/ {{ return 307 /stolen/; }}
        location /hollow/ {{
            proxy_pass {server.url}/;
            proxy_pass_request_body off;
            proxy_set_header Content-Length "";
        }}
    """
    with nginx.serve(tmp_path_factory.mktemp("nginx"), locations) as running:
        yield running


@pytest.fixture
def run(cluster, ingress, namespace, tools, tmp_path, monkeypatch):
    """Without a token it runs on this machine. With one it has neither programs nor a cluster."""
    monkeypatch.setattr("helmrunner.tools.pinned.cache_directory", lambda: tmp_path / "cache")

    def invoke(line, environment, reply):
        with CliRunner().isolation(input=reply, env=environment) as streams:
            monkeypatch.setattr("sys.argv", ["helmrunner", *line])
            with pytest.raises(SystemExit) as ended:
                main.main()
            sys.stdout.flush()
            sys.stderr.flush()
            stdout, stderr = (each.getvalue().decode() for each in streams[:2])
        return SimpleNamespace(code=ended.value.code, stdout=stdout, stderr=stderr)

    async def command(token, *arguments, reply=None, via="helm", trusting=True):
        line = [*map(str, arguments), "-n", namespace]
        environment = {"KUBECONFIG": str(cluster.kubeconfig), "HELMRUNNER_TOOLS_DIR": str(tools)}
        if token:
            line += ["--server", f"{ingress.url}/{via}", *(["--yes"] if reply is None else [])]
            line += [f"--certificate-authority={ingress.authority}"] if trusting else []
            environment = dict.fromkeys(environment, "/nonexistent") | {"HELMRUNNER_TOKEN": token}
        return await asyncio.to_thread(invoke, line, environment, reply)

    return command


async def test_a_caller_with_all_rights_gets_what_they_would_get_locally(
    run, releases, users, tmp_path, monkeypatch
):
    await releases.publish({"a.yaml": charts.CONFIG_MAP, "b.yaml": charts.DEPLOYMENT})
    await releases.install()
    token = await users.token(rules=EVERYTHING)
    patch = made(HELM_RELEASE, "web", spec={"values": {"replicas": "${replicas}"}})
    files = {
        "base/kustomization.yaml": {"resources": ["web.yaml"]},
        "base/web.yaml": release("web"),
        "live/kustomization.yaml": {"resources": ["../base"], "patches": [{"path": "more.yaml"}]},
        "live/more.yaml": patch,
        "live/notes.txt": "not for the server",
        "typo.yaml": release("web", valeus={}),
    }
    monkeypatch.chdir(write(tmp_path / "repo", files))

    for command, code in (("diff", 1), ("render", 0)):
        arguments = command, "-f", "live", "--var", "replicas=3"
        here, there = await run(None, *arguments), await run(token, *arguments, reply="y\n")
        assert (there.code, there.stdout) == (here.code, here.stdout), there.stderr
        assert (there.code, "  replicas: 3" in there.stdout) == (code, True)
        assert there.stderr.endswith(here.stderr)
    assert re.findall(r"(?m)^  (\S+) \(", there.stderr) == sorted(files)[:4]
    assert "does not take: live/notes.txt" in there.stderr

    here, there = [await run(each, "diff", "-f", "typo.yaml") for each in (None, token)]
    assert (there.code, there.stderr.splitlines()[-1]) == (2, here.stderr.strip())
    assert "did you mean 'values'" in there.stderr
    unchanged = await run(token, "diff", "web")
    assert (unchanged.code, unchanged.stdout) == (0, "")

    # One template, over the packaged chart that the release runs.
    one = write(tmp_path / "one", {"templates/a.yaml": charts.CONFIG_MAP.replace("hello", "hi")})
    laid = (await run(token, "render", "web", "-f", one)).stdout
    assert ("message: hi" in laid, "kind: Deployment" in laid) == (True, True)
    instead = await run(token, "render", "web", "--chart", releases.package(version="7.0.0"))
    assert ("version: 7.0.0" in instead.stdout, "Deployment" in instead.stdout) == (True, False)


async def test_ciphertext_blocks_nothing_and_kustomizations_are_named(
    run, releases, users, kube, namespace, tmp_path
):
    admin = await users.token(rules=EVERYTHING)
    await releases.publish({"values.yaml": fleet.VALUES})
    files = {
        "web.yaml": release("web", valuesFrom=[{"kind": "Secret", "name": "login"}]),
        "login.yaml": fleet.encrypted("login", **{"values.yaml": "1"}),
        "more.yaml": fleet.kustomization("more", "./more"),
    }
    folder = write(tmp_path / "files", files)
    result = await run(admin, "render", "-f", folder)
    assert result.code == 0, result.stderr
    assert "is encrypted with SOPS, so placeholders stand" in result.stderr
    assert "the server does not follow Kustomizations (more)" in result.stderr
    await kube.create(SECRET, fleet.secret("login", namespace, **{"values.yaml": f"a: {PASSWORD}"}))
    assert "a: <secret>" in (await run(admin, "render", "-f", folder)).stdout
    result = await run(admin, "diff", "-f", folder / "more.yaml")
    assert (result.code, "does not follow Kustomizations" in result.stderr) == (2, True)


async def test_a_pull_request_gets_a_diff_and_no_secret(
    run, releases, users, modest, server, kube, namespace, git_repository, tmp_path, monkeypatch
):
    values_from = [{"kind": "Secret", "name": "db", "valuesKey": "it", "targetPath": "password"}]
    web = release("web", "./charts/web", "GitRepository", "fleet", valuesFrom=values_from)
    admin = await users.token(name="admin", rules=EVERYTHING)
    plain = release("plain", "./plain", "GitRepository", "fleet", serviceAccountName="admin")
    plain["metadata"]["annotations"] = {"helmrunner.io/manifests": "true"}
    files = {
        "apps/web.yaml": web,
        "charts/web/Chart.yaml": chart_file("web"),
        "charts/web/templates/page.yaml": charts.CONFIG_MAP,
        "charts/web/templates/login.yaml": LOGIN,
        "charts/web/templates/old.yaml": config_map("old"),
        "plain/kustomization.yaml": {"resources": ["a.yaml", "b.yaml"]},
        "plain/a.yaml": config_map("a", size="1"),
        "plain/b.yaml": config_map("b"),
    }
    git_repository.commit(texts(files))
    git_repository.server.authorization = f"Basic {base64.b64encode(b'git:key').decode()}"
    source = made(GIT_REPOSITORY, "fleet", spec=git_repository.spec(secretRef={"name": "git"}))
    for resource, obj in (
        (SECRET, made(SECRET, "db", stringData={"it": PASSWORD})),
        (SECRET, made(SECRET, "git", stringData={"username": "git", "password": "key"})),
        *((GIT_REPOSITORY, source), (HELM_RELEASE, web), (HELM_RELEASE, plain)),
    ):
        await kube.create(resource, obj | {"metadata": obj["metadata"] | {"namespace": namespace}})
    await asyncio.gather(releases.ready("web"), releases.ready("plain"))
    outsider = await users.token(rules=modest)
    job = await users.token(
        rules=[*modest, rule("get", "secrets", group="", resourceNames=["git"])]
    )

    # The checkout of a branch, which changes a value, adds a template and deletes another.
    checkout = tmp_path / "checkout"
    git_repository.git("clone", git_repository.folder, checkout)
    web["spec"] |= {"values": {"message": "changed"}, "serviceAccountName": "admin"}
    monkeypatch.chdir(write(checkout, {"apps/web.yaml": web, "charts/web/templates/spy.yaml": SPY}))
    Path("charts/web/templates/old.yaml").unlink()

    await server.api(outsider).get(f"/releases/{namespace}/web/render")  # Fills the server's cache.
    refused = await run(outsider, "render", "-f", ".")
    assert (refused.code, refused.stdout) == (2, "")
    assert f"cannot read Secret '{namespace}/git'" in refused.stderr

    result = await run(job, "diff", "-f", ".", "-o", "json")
    diff = by_name(result)["web"]
    assert (result.code, actions(diff)) == (1, {"web": "change", "spy": "add", "old": "prune"})
    (spy,) = (each["diff"] for each in diff["objects"] if each["name"] == "spy")
    seen = yaml.safe_load(re.sub(r"(?m)^(@@.*|\+)", "", spy))["data"]
    assert seen == {"one": "{}", "all": "{}", "open": "hello", "values": "<SECRET>"}
    assert diff["generated"] == ["Secret/login: /stringData/salt"]
    for warning in ("version is still 0.1.0", "not with live objects", "Secret 'db' are left out"):
        assert warning in "\n".join(diff["warnings"])
    assert re.search(
        r"Laid over GitRepository '\S+/fleet' .*: 1 changed, 1 added, 1 deleted", result.stderr
    )

    # With credentials of its own, a job needs no Secret. What it cannot compare, it is told.
    web["spec"]["valuesFrom"][0]["valuesKey"] = "another"
    own = made(SECRET, "git", stringData={"username": "git", "password": "key"})
    piped = yaml.safe_dump_all([web, own])
    result = await run(outsider, "diff", "-f", "-", "--yes", reply=piped)
    assert (result.code, "+  message: changed" in result.stdout) == (2, True), result.stderr
    assert "concerns values from a Secret that you may not read" in result.stderr

    # One changed file, outside any checkout, finds its release. A project has its say.
    rules = {"namespaces": {"names": [namespace]}, "sources": ["*"]}
    rules["deniedKinds"] = [{"kind": "ServiceAccount"}]
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "robot"}}
    changed = write(tmp_path / "changed", {"plain/a.yaml": [config_map("a", size="2"), account]})
    await kube.create(RELEASE_PROJECT, made(RELEASE_PROJECT, namespace, spec=rules))
    try:
        await eventually(lambda: _any_listed(server.api(job), project=namespace))
        for token in (job, admin):
            result = await run(token, "diff", "-f", changed, "-o", "json")
            ((name, diff),) = by_name(result).items()
            assert (result.code, name, actions(diff)) == (
                2,
                "plain",
                {"a": "change", "robot": "add"},
            )
            assert [each["rule"] for each in diff["violations"]] == ["spec.deniedKinds"]
            assert ["cannot impersonate" in each for each in diff["warnings"]] == [True] * (
                token == job
            )
    finally:
        await kube.delete(RELEASE_PROJECT, "", namespace)

    # A change to one HelmRelease does not hide a change to what others release.
    both = {"apps/new.yaml": web | {"metadata": {"name": "new"}}, "plain/c.yaml": config_map("c")}
    both["charts/web/templates/more.yaml"] = config_map("more")
    both["apps/new.yaml"]["spec"] = release("new", "nowhere", source="none")["spec"]
    result = await run(job, "diff", "-f", write(tmp_path / "both", both), "-o", "json")
    found = by_name(result)
    assert (list(found), actions(found["web"])) == (["new", "web"], {"more": "add"})
    assert f"in the folder of '{namespace}/plain'; name it" in result.stderr

    astray = await run(job, "diff", "web", "-f", write(tmp_path / "astray", {"x/y.yaml": "a: b"}))
    assert (astray.code, "none of them lies in 'charts/web'" in astray.stderr) == (2, True)


async def test_files_are_laid_over_each_kind_of_source(
    run, users, bucket, registry, git_repository, tmp_path
):
    def page(name, text):
        return {f"{name}/templates/page.yaml": config_map(name, text=text)}

    def messages(result):
        assert result.code == 0, result.stderr
        objects = json.loads(result.stdout)["items"]
        return {obj["metadata"]["name"]: obj["data"]["text"] for obj in objects}

    def oci(name, tag):
        spec = {"url": f"{registry.url}/{name}", "ref": {"tag": tag}, "insecure": True}
        using = {"interval": "1h", "chartRef": {"kind": "OCIRepository", "name": name}}
        source = made(OCI_REPOSITORY, name, spec=spec | {"interval": "1h"})
        return source, made(HELM_RELEASE, name, spec=using)

    token = await users.token(rules=EVERYTHING)
    in_bucket = page("stored", "{{ .Values.text }}") | {"stored/Chart.yaml": chart_file("stored")}
    bucket.put(texts(in_bucket | {"live.yaml": {"text": "old"}}))
    stored = release("stored", "stored", "Bucket", "bucket")
    stored["spec"]["chart"]["spec"]["valuesFiles"] = ["live.yaml", "stored/new.yaml"]
    git_repository.commit(
        texts(page("pinned", "old") | {"pinned/Chart.yaml": chart_file("pinned")})
    )
    git_repository.tag("v1")
    folder = {f"deploy/{name}.yaml": config_map(name, text="old") for name in ("a", "b")}
    registry.push_files("folder", "1", texts(folder))
    template = yaml.safe_dump(config_map("packaged", text="{{ .Values.text }}"))
    registry.push_chart(
        charts.package(tmp_path, "packaged", templates={"a.yaml": template}, values={"text": "old"})
    )
    manifests = oci("folder", "1")
    manifests[1]["metadata"]["annotations"] = {"helmrunner.io/path": "deploy"}
    objects = [
        *(made(BUCKET, "bucket", spec=bucket.spec()), stored),
        made(SECRET, "keys", stringData=bucket.server.keys),
        made(GIT_REPOSITORY, "git", spec=git_repository.spec(ref={"tag": "v1"})),
        release("pinned", "pinned", "GitRepository", "git"),
        *(*manifests, *oci("packaged", "0.1.0")),
    ]
    files = page("pinned", "new") | {
        "apps.yaml": objects,
        "stored/new.yaml": {"text": "new"},
        "deploy/a.yaml": config_map("a", text="new"),
        "charts/packaged/values.yaml": {"text": "new"},
    }
    command = token, "render", "-o", "json", "-f", write(tmp_path / "repo", files)

    result = await run(*command)
    assert messages(result) == {"stored": "new", "a": "new"} | dict.fromkeys(
        ["b", "pinned", "packaged"], "old"
    )
    assert "follows no branch, so the files are not laid over it" in result.stderr
    for name, source in (("pinned", "git"), ("packaged", "packaged")):
        assert messages(await run(*command, name, "--source", source)) == {name: "new"}
    assert messages(await run(*command, "folder", "--whole")) == {"a": "new"}

    # A chart that -f passes over is not taken to be unchanged.
    hidden = page(".helm", "old") | {".helm/Chart.yaml": chart_file("hidden")}
    git_repository.commit(texts(hidden))
    hidden = {
        ".helm/Chart.yaml": chart_file("hidden"),
        ".helm/templates/page.yaml": config_map("h", text="new"),
    }
    hidden["apps.yaml"] = [
        made(GIT_REPOSITORY, "git", spec=git_repository.spec()),
        release("hidden", ".helm", "GitRepository", "git"),
    ]
    top = write(tmp_path / "hidden", hidden)
    whole = *command[:-1], top, "--source", "git", "--whole"
    overlooked = await run(*whole)
    assert (overlooked.code, "not sent; add -f .helm" in overlooked.stderr) == (2, True)
    assert messages(await run(*whole, "-f", top / ".helm")) == {"h": "new"}

    odd = [
        release("slow", source="none", interval="9999999h"),
        release("long", "x" * 300, "GitRepository", "git"),
    ]
    odd = write(tmp_path / "odd", {"values.yaml": {}, "apps.yaml": [*odd, hidden["apps.yaml"][0]]})
    said = (await run(*command[:-1], odd, "--source", "git")).stderr
    assert ("longer than 292 years" in said, "File name too long" in said) == (True, True), said

    misspelt = await run(*command, "pinned", "--source", "got")
    assert (misspelt.code, "none of the releases' sources" in misspelt.stderr) == (2, True)


async def test_an_upload_makes_the_server_fetch_and_read_nothing_new(
    run, server, users, modest, kube, namespace, git_repository, tmp_path
):
    def chart(repository, name="lib"):
        return chart_file("app", dependencies=[{"name": name, "repository": repository}])

    def git(name, **spec):
        return made(GIT_REPOSITORY, name, spec=git_repository.spec(**spec))

    def from_git(name, source="fleet", **spec):
        return release(name, name, "GitRepository", source, **spec)

    private = write(
        tmp_path / "private", {"Chart.yaml": chart_file("lib"), "a.yaml": config_map("a")}
    )
    async with http_server.serve() as trap, http_server.serve() as known:
        trap.publish("lib", "1.0.0")
        known.publish("lib", "1.0.0")
        git_repository.commit(
            texts({"usual/Chart.yaml": chart(known.url), "remote/Chart.yaml": chart_file("app")})
        )
        live = [
            git("fleet"),
            git("outer"),
            git("moved"),
            git("app", provider="github", secretRef={"name": "app"}),
            git("proxied", proxySecretRef={"name": "proxy"}),
        ]
        live += [git("nested", recurseSubmodules=True), from_git("usual")]
        # As Flux's source-controller leaves them: served to anyone, though fetched with a Secret.
        live += [git("inner", secretRef={"name": "git"}), made(EXTERNAL_ARTIFACT, "made", spec={})]
        served = {"url": f"{trap.url}/a.tgz", "digest": http_server.digest(b""), "path": "a.tgz"}
        served |= {"revision": "1", "lastUpdateTime": "2026-01-01T00:00:00Z"}
        cluster = {"name": "c", "cluster": {"server": trap.url}}
        context = {"name": "c", "context": {"cluster": "c"}}
        config = json.dumps({"current-context": "c", "clusters": [cluster], "contexts": [context]})
        for obj in [*live, made(SECRET, "other", stringData={"value": config})]:
            # No controller is to touch them.
            obj["metadata"] |= {"namespace": namespace, "labels": {DEDICATED: "nobody"}}
            await kube.create(RESOURCES[obj["kind"]], obj)
        for resource, name in ((GIT_REPOSITORY, "inner"), (EXTERNAL_ARTIFACT, "made")):
            status = {"status": {"artifact": served}}
            await kube.patch(resource, namespace, name, status, subresource="status")
        rules = [*modest, rule("get", "secrets", group="", resourceNames=["other"])]
        rules.append(rule("get", "externalartifacts", group=SOURCE_GROUP))
        token = await users.token(name="job", rules=rules)
        new = [
            made(HELM_REPOSITORY, "new", spec={"url": trap.url}),
            release("new", "lib", source="new"),
        ]
        given = [
            *new,
            made(SECRET, "app", stringData={"githubAppBaseURL": trap.url}),
            from_git("app", "app"),
            *(git("moved", url=f"{trap.url}/git"), from_git("moved", "moved")),
            *(
                made(SECRET, "proxy", stringData={"address": trap.url}),
                from_git("proxied", "proxied"),
            ),
            *(
                git("nested", recurseSubmodules=True, ref={"tag": "x"}),
                from_git("nested", "nested"),
            ),
            *(
                git("outer", include=[{"repository": {"name": "inner"}}]),
                from_git("outer", "outer"),
            ),
            from_git("remote", kubeConfig={"secretRef": {"name": "other"}}),
            *map(from_git, ["usual", "fetching", "climbing"]),
        ]
        files = {
            "apps/all.yaml": given,
            "usual/Chart.yaml": chart(known.url),
            "usual/templates/a.yaml": config_map("a"),
            "fetching/Chart.yaml": chart(f"{trap.url}/"),
            "climbing/Chart.yaml": chart(f"file://{'../' * 12}{private}"),
        }
        body, digest = archive.pack(
            UploadOptions(), {f"files/{name}": text.encode() for name, text in texts(files).items()}
        )

        async def send(body, digest):
            path, headers = f"/previews/render?namespace={namespace}", {"Content-Digest": digest}
            return await server.api(token).call("POST", path, data=body, headers=headers)

        found = {each["name"]: each for each in (await send(body, digest)).expect(200)["releases"]}
        expected = {
            "new": "is not in the cluster",
            "moved": "is not reached as the cluster's is",
            "proxied": "has its proxy in the files",
            "app": "has another GitHub App",
            "nested": "may have other submodules",
            "fetching": f"no chart or HelmRepository in the cluster uses {trap.url};",
            "outer": f"the included '{namespace}/inner' has no artifact",
            "climbing": "leads outside the source",
        }
        for name, cause in expected.items():
            assert cause in "".join(found[name]["errors"]), found[name]
        assert (found["usual"]["errors"], len(found["usual"]["objects"])) == ([], 1)
        assert "its kubeConfig is new" in found["remote"]["warnings"][0]

        for base, cause in (
            (f"{trap.url}/base", "is remote"),
            (str(private / "a.yaml"), "outside"),
        ):
            overlay = {"files/kustomization.yaml": json.dumps({"resources": [base]}).encode()}
            (await send(*archive.pack(UploadOptions(), overlay))).expect(422, cause)
        config = replace(kube.config, credentials=Credentials(f"Bearer {token}"))
        async with KubeClient(config) as caller:  # The server has that kind's feature gate off.
            lookup = AuthorizedLookup(caller, UploadPermissions(caller), InputFiles([], [], {}, []))
            with pytest.raises(SourceError, match="may hold private files"):
                await lookup.source(ExternalArtifact, Key(namespace, "made"))
        assert trap.requests == []

        await users.grant("job", [*rules, rule("fetch", "helmrepositories", group=SOURCE_GROUP)])
        allowed = await run(token, "render", "-f", write(tmp_path / "new", {"new.yaml": new}))
        assert (allowed.code, trap.count("/lib-1.0.0.tgz")) == (0, 1), allowed.stderr


async def test_a_bad_or_abandoned_upload_says_so_and_leaves_nothing(
    run, server, ingress, users, modest, namespace, tmp_path
):
    token = await users.token(rules=[*modest, rule("fetch", "*", group=SOURCE_GROUP)])
    marker = f"marker-{secrets.token_hex(8)}"
    folder = write(tmp_path / "apps", {f"{marker}.yaml": release("web", values={"a": marker})})

    async def send(body, digest):
        path, headers = f"/previews/diff?namespace={namespace}", {"Content-Digest": digest}
        return await server.api(token).call("POST", path, data=io.BytesIO(body), headers=headers)

    def left_behind():
        # Path.glob would raise if a folder goes while it looks.
        pattern = f"helmrunner-*/*/upload/files/{marker}.yaml"
        return glob.glob(pattern, root_dir=tempfile.gettempdir())  # noqa: PTH207

    for options, saying in (
        ({"via": "hollow"}, "Error: the upload is empty"),
        ({"via": "small"}, "answered 413; raise its limit"),
        ({"via": "moved"}, "the token follows no redirect"),
        ({"via": "other"}, "is that the address of `helmrunner serve`?"),
        ({"trusting": False}, "certificate is not trusted"),
        ({"reply": "n\n", "via": "stolen"}, "nothing was sent"),
        ({"reply": "", "via": "stolen"}, "give --yes"),
    ):
        result = await run(token, "diff", "-f", folder, **options)
        assert (result.code, saying in result.stderr) == (2, True), result.stderr
    requests = ingress.access_log.read_text()
    assert re.search(r'"POST /moved/\S+ HTTP/1.1" 307', requests) and "/stolen" not in requests
    assert "(401 from" in (await run("not-a-token", "diff", "-f", folder)).stderr
    elsewhere = release("web") | {"metadata": {"name": "web", "namespace": "kube-system"}}
    foreign = await run(token, "diff", "-f", "-", "--yes", reply=yaml.safe_dump(elsewhere))
    assert (foreign.code, "in namespace 'kube-system' (403" in foreign.stderr) == (2, True)

    answering = asyncio.Event()

    async def hang(request):
        await answering.wait()
        return web.Response(status=404)

    async with http_server.serve() as slow:
        slow.files["/index.yaml"] = hang
        objects = [release("web"), made(HELM_REPOSITORY, "charts", spec={"url": slow.url})]
        content = f"# {marker}\n{yaml.safe_dump_all(objects)}".encode()
        body, digest = archive.pack(UploadOptions(), {f"files/{marker}.yaml": content})
        (await send(body[:100], digest)).expect(400, "the upload was cut off after 100 bytes")
        (await send(body[:-5] + b"other", digest)).expect(400, "does not match its checksum")
        (await send(body, "")).expect(400, "needs the header Content-Digest")
        (await send(bytes(archive.MAX_PACKED_BYTES + 1), digest)).expect(413, "32 MiB")
        header = tarfile.TarInfo("files/large")
        header.size = archive.MAX_UNPACKED_BYTES + 1
        bomb = gzip.compress(header.tobuf())
        stated = archive.digest_header(hashlib.sha256(bomb).digest())
        (await send(bomb, stated)).expect(413, "unpacks to more than 128 MiB")

        waiting = [asyncio.create_task(send(body, digest)) for _ in range(routes.AT_ONCE_PER_USER)]
        await eventually(lambda: slow.count("/index.yaml") == len(waiting))
        held = left_behind()
        assert len(held) == len(waiting)
        patient = asyncio.create_task(
            run(token, "diff", "-f", write(folder, {"b.yaml": objects[1]}))
        )
        await eventually(lambda: '" 429 ' in ingress.access_log.read_text())
        for task in waiting:
            task.cancel()
        await eventually(lambda: not set(held) & set(left_behind()), timeout=20)
        answering.set()
        assert "index.yaml: 404" in (await patient).stderr
    assert (left_behind(), marker in server.log) == ([], False)


async def _any_listed(api, **filters):
    return (await api.get("/releases", **filters))["items"]
