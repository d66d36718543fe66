import asyncio
import io
import json
import shutil
import ssl
import tarfile

import pytest
from aiohttp import web

from helmrunner.kube import tls
from helmrunner.sources.errors import SourceError
from helmrunner.sources.oci import repositories
from tests.support import sources
from tests.support.certificates import self_signed
from tests.support.registry import INDEX, MANIFEST
from tests.support.sources import oci_repository as source

FILES = {"app.yaml": "a: 1\n", "docs/notes.md": "hello\n"}
LOGIN = {"secretRef": {"name": "login"}}


def with_artifact(found, artifact):
    return found.replace(status=found.status.replace(artifact=artifact))


async def files_of(artifacts, found):
    async with artifacts.extracted(found) as root:
        return {str(p.relative_to(root)): p.read_text() for p in root.rglob("*") if p.is_file()}


def image(registry, *layers):
    config = registry.put_blob("app", b"{}")
    layers = [registry.put_blob("app", content, media_type) for media_type, content in layers]
    manifest = {"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": layers}
    return registry.put_manifest("app", "latest", manifest)


async def test_the_event_has_no_login_of_the_origin(registry, process):
    manifest = {"schemaVersion": 2, "mediaType": MANIFEST, "layers": []}
    manifest["layers"].append(registry.put_blob("app", b"a"))
    manifest["config"] = registry.put_blob("app", b"{}")
    manifest["annotations"] = {
        "org.opencontainers.image.source": "https://ci:hush@example.invalid/app.git",
        "org.opencontainers.image.revision": "main",
    }
    registry.put_manifest("app", "latest", manifest)
    found = source(registry.front(), layerSelector={"operation": "copy"})
    pulled = await process().pull(found)
    assert "origin source 'https://example.invalid/app.git'" in pulled.summary


async def test_tag_semver_and_digest_give_flux_revisions(registry, process):
    front = registry.front(page_size=2)
    old = registry.push_files("app", "latest", FILES)
    new = registry.push_files("app", "1.10.0_site.4", {"app.yaml": "a: 2\n"})
    for tag in ("1.2.0", "1.9.0", "2.0.0-rc.1", "2.0.0-test.1", "20240131"):
        registry.tag("app", old, tag)
    artifacts = process()
    for ref, revision in [
        (None, f"latest@{old}"),
        ({"tag": "1.10.0_site.4"}, f"1.10.0_site.4@{new}"),
        ({"tag": "latest", "semver": ">=1.0.0"}, f"1.10.0_site.4@{new}"),
        ({"semver": ">=1.0.0-0", "semverFilter": "-rc"}, f"2.0.0-rc.1@{old}"),
        ({"semver": "1.2.0", "digest": new}, new),
    ]:
        artifact = await artifacts.fetch(source(front, ref=ref))
        assert artifact.revision == revision
    assert artifact.metadata["org.opencontainers.image.revision"] == "main@sha1:abc"
    assert front.count("/blobs/") == 2
    assert front.count("/tags/list") == 2 * 4

    for ref, reason, saying in [
        ({"tag": "gone"}, "OCIArtifactPullFailed", "app:gone.*404"),
        ({"semver": "3.x"}, "ReadOperationFailed", "no match found for semver '3.x' among 7"),
        ({"semver": "*", "semverFilter": "("}, "ReadOperationFailed", "not a valid regular"),
        ({"tag": "../x"}, "Failed", "not a valid tag"),
    ]:
        with pytest.raises(SourceError, match=saying) as raised:
            await artifacts.fetch(source(front, ref=ref))
        assert raised.value.reason == reason


async def test_another_process_gets_the_same_bytes_after_the_tag_moved(registry, process, tmp_path):
    front = registry.front()
    registry.push_files("app", "latest", FILES)
    found = source(front, ignore="*.md")
    found = with_artifact(found, await process().fetch(found))
    assert await process().fetch(found) == found.status.artifact
    assert front.count("/blobs/") == 1

    registry.push_files("app", "latest", {"app.yaml": "a: 2\n"})
    shutil.rmtree(tmp_path / "cache")
    assert await files_of(process(), found) == {"app.yaml": "a: 1\n"}


async def test_layers_are_selected_through_an_index(registry, process):
    front = registry.front()
    other = image(registry, ("text/other", b"arm"))
    child = image(registry, ("text/first", b"one"), ("text/second", b"two"))
    children = [
        {"mediaType": MANIFEST, "digest": digest, "size": 1, "platform": platform}
        for digest, platform in [
            (other, {"os": "linux", "architecture": "arm64"}),
            (child, {"os": "linux", "architecture": "amd64"}),
        ]
    ]
    index = registry.put_manifest("app", "latest", {"mediaType": INDEX, "manifests": children})
    artifacts = process()
    found = source(front, layerSelector={"mediaType": "text/second", "operation": "copy"})
    found = with_artifact(found, await artifacts.fetch(found))
    assert found.status.artifact.revision == f"latest@{index}"
    async with artifacts.open(found) as path:
        assert path.read_bytes() == b"two"

    with pytest.raises(SourceError, match="'text/none'; the artifact has text/first, text/second"):
        await artifacts.fetch(source(front, layerSelector={"mediaType": "text/none"}))
    with pytest.raises(SourceError, match="not a sound tar") as raised:
        await artifacts.fetch(source(front))
    assert raised.value.reason == "OCIArtifactLayerOperationFailed"


async def test_what_is_altered_too_large_or_escaping_is_refused(registry, process, monkeypatch):
    registry.push_files("app", "latest", FILES)
    for part in ("/manifests/", "/blobs/"):
        with pytest.raises(SourceError, match="digest mismatch"):
            await process().fetch(source(registry.front(tamper={part: lambda body: body + b" "})))
    with pytest.raises(SourceError, match="larger than the limit of 4 MiB"):
        await process().fetch(source(registry.front(tamper={"/manifests/": lambda b: b * 10**5})))

    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as tar:
        tar.addfile(tarfile.TarInfo("../escaped"))
    image(registry, ("application/gzip", content.getvalue()))
    with pytest.raises(SourceError, match="leads outside"):
        await process().fetch(source(registry.front()))
    monkeypatch.setattr(repositories, "MAX_LAYER_BYTES", 10)
    with pytest.raises(SourceError, match="larger than the limit"):
        await process().fetch(source(registry.front()))


@pytest.mark.parametrize("scheme", ["Basic", "Bearer"])
async def test_logins_stay_with_their_registry_and_their_tenant(registry, process, scheme):
    storage = registry.front()
    tokens = set() if scheme == "Bearer" else None
    front = registry.front(login="user:hush", tokens=tokens, blobs_at=storage)
    registry.push_files("app", "latest", FILES)
    wrong = sources.secret(front.docker_config("user:guess"), namespace="rival")
    artifacts = process(sources.secret(front.docker_config()), wrong)
    artifact = await artifacts.fetch(source(front, **LOGIN))
    assert front.requests[-1].authorization.startswith(scheme)
    assert [request.authorization for request in storage.requests] == [None]

    if tokens:
        assert front.count("/token") == 1
        tokens.clear()
        await artifacts.fetch(source(front, **LOGIN))
        assert front.count("/token") == 2

    for spec, saying in [({}, "no credentials were given"), (LOGIN, "credentials are wrong")]:
        rival = source(front, namespace="rival", **spec)
        with pytest.raises(SourceError, match=saying) as raised:
            await artifacts.fetch(rival)
        assert raised.value.reason == "AuthenticationFailed"
        assert "guess" not in str(raised.value)
        with pytest.raises(SourceError, match=saying):
            await files_of(artifacts, with_artifact(rival, artifact))


async def test_a_service_account_lends_its_pull_secrets(registry, process):
    front = registry.front(login="refresh", tokens=set())
    digest = registry.push_files("app", "latest", FILES)
    configs = {
        "far": {"far.invalid": {"auth": "YTpi"}},
        "near": {front.host: {"identitytoken": "refresh"}},
    }
    secrets = [
        sources.secret({".dockerconfigjson": json.dumps({"auths": auths})}, name=name)
        for name, auths in configs.items()
    ]
    account = {
        "kind": "ServiceAccount",
        "metadata": {"namespace": "team", "name": "puller"},
        "imagePullSecrets": [{"name": name} for name in configs],
    }
    artifacts = process(account, *secrets)
    assert digest in (await artifacts.fetch(source(front, serviceAccountName="puller"))).revision
    with pytest.raises(SourceError, match="ServiceAccount 'team/nobody' was not found"):
        await artifacts.fetch(source(front, serviceAccountName="nobody"))


async def test_tls_with_a_private_authority_and_a_client_certificate(registry, process):
    (served, served_key), (client, client_key) = self_signed("registry"), self_signed("client")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_key_pair(context, served.encode(), served_key.encode())
    context.load_verify_locations(cadata=client)
    context.verify_mode = ssl.CERT_REQUIRED
    front = registry.front(tls=context, tokens=set())
    digest = registry.push_files("app", "latest", FILES)
    secret = sources.secret({"ca.crt": served, "tls.crt": client, "tls.key": client_key})
    for insecure in (False, True):
        found = source(front, insecure=insecure, certSecretRef={"name": "login"})
        assert digest in (await process(secret).fetch(found)).revision
        with pytest.raises(SourceError, match="certificate is not trusted"):
            await process().fetch(source(front, insecure=insecure))

    plain = registry.front()
    front.base = plain.base
    with pytest.raises(SourceError, match=r"token service .* does not use HTTPS"):
        await process(secret).fetch(found)
    with pytest.raises(SourceError, match=r"plain HTTP needs spec\.insecure"):
        await process().fetch(source(plain, insecure=False))
    assert plain.requests == []


async def test_a_proxy_carries_every_request(registry, process):
    front, proxy = registry.front(), registry.front()
    registry.push_files("app", "latest", FILES)
    secret = sources.secret({"address": proxy.base, "username": "u", "password": "p@ss"})
    await process(secret).fetch(source(front, proxySecretRef={"name": "login"}))
    assert (front.requests, proxy.count("/blobs/")) == ([], 1)
    assert {request.proxy_authorization for request in proxy.requests} == {"Basic dTpwQHNz"}


async def test_a_silent_registry_and_a_list_that_leads_elsewhere(server, other, process):
    async def elsewhere(request):
        return web.json_response({"tags": None}, headers={"Link": f'<{other.url}/x>; rel="next"'})

    server.files["/v2/app/tags/list"] = elsewhere
    server.files["/v2/app/manifests/latest"] = lambda request: asyncio.Event().wait()
    url = f"{server.url.replace('http', 'oci')}/app"
    with pytest.raises(SourceError, match="continues a list on another host"):
        await process().fetch(source(server, url=url, ref={"semver": "*"}))
    assert other.requests == []
    with pytest.raises(SourceError, match=r"timed out after 0\.2s"):
        await process().fetch(source(server, url=url, timeout="200ms"))
