import ssl

import pytest

from helmrunner.api.sources import HelmChart
from helmrunner.helm import chart as packaged
from helmrunner.kube import tls
from helmrunner.sources.errors import SourceError
from tests.support import charts, http_server, sources
from tests.support import fleet as objects
from tests.support.certificates import self_signed
from tests.support.logins import answer

CHART = HelmChart.parse(sources.chart())
LOGIN = {"secretRef": {"name": "login"}}
USER = ("--username=user", "--password=hush")


async def test_the_entry_of_the_same_url_stands_in_for_a_secret(server, laptop, process):
    server.login = "user:hush"
    server.publish("app", "1.0.0")
    named = sources.repository(server.url, **LOGIN)
    with pytest.raises(SourceError, match=r"401.*'team/login' was not found; no login for .*yaml"):
        await process(named, user_logins=True).fetch(CHART)
    await laptop.helm("repo", "add", "own", f"{server.url}/", *USER)
    await process(named, user_logins=True).fetch(CHART)

    wrong = sources.secret({"username": "user", "password": "old"})
    for artifacts in (
        process(named, wrong, user_logins=True),
        process(sources.repository(f"{server.url}/other"), user_logins=True),
        process(sources.repository(server.url)),
    ):
        with pytest.raises(SourceError, match="401"):
            await artifacts.fetch(CHART)
    server.login = "user:new"
    with pytest.raises(SourceError, match=r"401.*your entry 'own' in \S+ was used"):
        await process(named, user_logins=True).fetch(CHART)


async def test_what_was_cached_without_logins_still_opens(server, laptop, process):
    content = server.publish("app", "1.0.0")
    repository = sources.repository(server.url)
    artifact = await process(repository).fetch(CHART)
    server.files.clear()
    stored = CHART.replace(status=CHART.status.replace(artifact=artifact))
    async with process(repository, user_logins=True).open(stored) as path:
        assert path.read_bytes() == content


@pytest.mark.parametrize("passed", [False, True])
async def test_only_the_entry_passes_its_login_on(server, other, laptop, process, passed):
    server.publish("app", "1.0.0", urls=[f"{other.url}/app-1.0.0.tgz"])
    other.publish("app", "1.0.0")
    await laptop.helm("repo", "add", "own", server.url, *USER, f"--pass-credentials={passed}")
    repository = sources.repository(server.url, passCredentials=not passed)
    await process(repository, user_logins=True).fetch(CHART)
    assert ["Authorization" in request.headers for request in other.requests] == [passed]


async def test_the_entrys_certificates(laptop, process):
    (authority, server_key), (certificate, key) = self_signed("server"), self_signed("client")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_verify_locations(cadata=certificate)
    context.verify_mode = ssl.CERT_REQUIRED
    tls.load_key_pair(context, authority.encode(), server_key.encode())
    pems = {"ca-file": authority, "cert-file": certificate, "key-file": key}
    for name, pem in pems.items():
        (laptop.home / name).write_text(pem)
    async with http_server.serve(tls=context) as server:
        server.publish("app", "1.0.0")
        await laptop.helm(
            "repo", "add", "own", server.url, *(f"--{n}={laptop.home / n}" for n in pems)
        )
        repository = sources.repository(server.url, certSecretRef={"name": "absent"})
        await process(repository, user_logins=True).fetch(CHART)
        (laptop.home / "ca-file").unlink()
        with pytest.raises(SourceError, match=r"not trusted.*cannot read the caFile of 'own'"):
            await process(repository, user_logins=True).fetch(CHART)


async def test_a_malformed_file_does_not_break_a_public_chart(server, laptop, process):
    server.publish("app", "1.0.0")
    (folder := laptop.home / ".config" / "helm").mkdir(parents=True)
    (folder / "repositories.yaml").write_text("repositories: [hush")
    await process(sources.repository(server.url), user_logins=True).fetch(CHART)
    server.login = "user:hush"
    with pytest.raises(
        SourceError, match=r"repositories\.yaml is malformed: line \d: (?!.*hush).*\)$"
    ):
        await process(sources.repository(server.url), user_logins=True).fetch(CHART)


async def test_dependencies(server, registry, laptop, process, tmp_path):
    server.login, front = "user:hush", registry.front(login="user:hush")
    server.publish("db", "1.0.0")
    registry.push_chart(charts.package(tmp_path, "queue", "1.0.0"))
    await laptop.helm("repo", "add", "own", server.url, *USER)
    await laptop.registry_login(front)
    (folder := tmp_path / "app").mkdir()
    (folder / "Chart.yaml").write_text(
        "apiVersion: v2\nname: app\nversion: 1.0.0\ndependencies:\n"
        f"- {{name: db, version: 1.x, repository: '{server.url}'}}\n"
        f"- {{name: queue, version: 1.x, repository: '{front.url}'}}\n"
    )

    async def known(namespace):
        plain = sources.repository(front.url, type="oci", insecure=True)
        return [sources.HelmRepository.parse(plain)]

    await process(list_repositories=known, user_logins=True).package(folder, tmp_path / "app.tgz")
    found = packaged.unpack((tmp_path / "app.tgz").read_bytes())
    assert {"charts/db-1.0.0/Chart.yaml", "charts/queue-1.0.0/Chart.yaml"} <= found.keys()


def test_a_repositorys_preview_with_an_encrypted_secret(fleet, registry, laptop, tmp_path):
    front = registry.front(login="user:hush")
    asked = laptop.helper("store", answer("user", "hush"))
    laptop.docker(credsStore="store")
    registry.push_chart(
        charts.package(tmp_path, "demo", "1.0.0", templates={"a.yaml": objects.VALUES})
    )
    access = {"insecure": True, **LOGIN}
    private = [
        objects.encrypted("login", "flux-system", username="1", password="2"),
        objects.source("HelmRepository", "charts", url=front.url, type="oci", **access),
    ]
    for name in ("one", "two"):
        text = objects.yaml.safe_dump(objects.release(name, "shop"))
        registry.push_files(name, "latest", {"release.yaml": text})
        private += [
            objects.source("OCIRepository", name, url=f"{front.url}/{name}", **access),
            objects.kustomization(name, "./", sourceRef={"kind": "OCIRepository", "name": name}),
        ]
    fleet.write({"clusters/main/charts.yaml": private})
    assert {"shop/web", "shop/one", "shop/two"} <= fleet.render().data.keys()
    assert asked() == [front.host]
