import pytest
from aiohttp import web

from helmrunner.kube.errors import Forbidden
from helmrunner.sources import http
from helmrunner.sources.artifacts import Artifacts
from helmrunner.sources.errors import SourceError
from helmrunner.sources.logins import files, helpers
from helmrunner.sources.logins.registries import RegistryLogins
from helmrunner.sources.lookup import ClusterLookup, LayeredLookup, StaticLookup
from helmrunner.sources.oci import reference
from helmrunner.sources.oci.identity import Identity
from tests.support import sources
from tests.support.certificates import self_signed
from tests.support.logins import answer
from tests.support.registry import COPY

LOGIN = {"secretRef": {"name": "login"}}


def source(front, **spec):
    return sources.oci_repository(front, **COPY | spec)


@pytest.fixture
def front(registry, laptop):
    registry.put_layer()
    return registry.front(login="user:hush", tokens=set())


@pytest.mark.parametrize(
    "variable", ["", "XDG_CONFIG_HOME", "HELM_CONFIG_HOME", "HELM_REGISTRY_CONFIG"]
)
async def test_helms_login_is_found_where_helm_puts_it(
    front, laptop, process, monkeypatch, variable
):
    variables = {variable: str(laptop.home / "elsewhere")} if variable else {}
    await laptop.registry_login(front, **variables)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    artifact = await process(user_logins=True).fetch(source(front))
    stored = source(front).replace(status=source(front).status.replace(artifact=artifact))
    with pytest.raises(SourceError, match=r"no credentials were given for \S+$"):
        async with process().open(stored):
            pass


def test_the_folders_of_macos_and_docker(laptop, monkeypatch):
    monkeypatch.setattr(files.sys, "platform", "darwin")
    monkeypatch.setenv("DOCKER_CONFIG", "/docker")
    helm = laptop.home / "Library/Preferences/helm/registry/config.json"
    assert list(map(str, files.registry_configs())) == [str(helm), "/docker/config.json"]


async def test_a_refusal_says_what_was_tried(front, laptop, process):
    await laptop.registry_login(front)
    laptop.docker({"127.0.0.1:1": "user:new", f"*.0.0.{front.host[8:]}": "user:new"})
    front.login, artifacts = "user:new", process(user_logins=True)
    tried = r"'team/login' was not found.*your credentials in \S+/registry/config.json are wrong"
    with pytest.raises(SourceError, match=rf"{tried}.*no login for \S+ in \S+/.docker/") as raised:
        await artifacts.fetch(source(front, **LOGIN))
    assert raised.value.reason == "AuthenticationFailed"
    assert "hush" not in str(raised.value)

    laptop.docker({f"https://{front.host}/v1/": "user:new"})
    laptop.docker_config.write_text(f"{laptop.docker_config.read_text()}\r\n", "utf-8-sig")
    await artifacts.fetch(source(front, **LOGIN))


async def test_a_secret_that_is_wrong_fails_as_the_release_would(front, laptop, registry, process):
    laptop.docker({front.host: front.login})
    for data in (front.docker_config("user:old"), registry.front().docker_config("a:b"), {"a": ""}):
        with pytest.raises(SourceError, match=r"are wrong|no credentials|has neither"):
            await process(sources.secret(data), user_logins=True).fetch(source(front, **LOGIN))


async def test_a_secret_that_a_cluster_hides_or_lacks(front, laptop, tmp_path):
    class Kube:
        async def find(self, resource, namespace, name):
            if name != "missing":
                raise Forbidden(403, {})

    laptop.docker({front.host: front.login})
    lookup = LayeredLookup(StaticLookup([]), ClusterLookup(Kube()))
    async with Artifacts(lookup, tmp_path, user_logins=True) as artifacts:
        await artifacts.fetch(source(front, **LOGIN, certSecretRef={"name": "ca"}))
        await artifacts.fetch(source(front, serviceAccountName="puller"))
        with pytest.raises(SourceError, match=r"^Secret 'team/missing' was not found"):
            await artifacts.fetch(source(front, secretRef={"name": "missing"}))


async def test_a_helper_is_asked_once_and_only_for_a_private_chart(
    front, laptop, registry, process
):
    asked = laptop.helper("own", answer("user", "hush"))
    store = laptop.helper("store", answer("<token>", "user:hush"))
    laptop.docker(credsStore="store", credHelpers={front.host: "own"})
    artifacts = process(user_logins=True)
    public = registry.front(login="user:hush", tokens=set(), public=True)
    await artifacts.fetch(source(public))
    for stranger in (public, registry.front()):
        with pytest.raises(SourceError, match=r"404 Not Found$"):
            await artifacts.fetch(source(stranger, ref={"tag": "gone"}))
    assert asked() == store() == []

    registry.put_layer("other")
    other = registry.front(login="user:hush", tokens=set())
    for private in (front, other):
        for name in ("app", "other"):
            await artifacts.fetch(source(private, url=f"{private.url}/{name}"))
    assert (asked(), store(), other.count("/token", "POST")) == ([front.host], [other.host], 2)


@pytest.mark.parametrize("status", [404, 429])
async def test_a_stranger_who_is_put_off_logs_in(front, laptop, process, status):
    def put_off(request):
        if request.path == "/token" and "Authorization" not in request.headers:
            return web.json_response({"token": "stranger"})
        is_stranger = request.headers.get("Authorization") == "Bearer stranger"
        return web.Response(status=status, headers={"Retry-After": "999"}) if is_stranger else None

    front.intercept = put_off
    laptop.docker({front.host: front.login})
    await process(user_logins=True).fetch(source(front))


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (None, "cannot start docker-credential-broken"),
        ("echo hush; exit 3", "docker-credential-broken get` ended with status 3"),
        ("echo hush", "docker-credential-broken gave a malformed answer"),
        ("echo credentials not found in native keychain; exit 1", "no login for .* in docker-cred"),
        ("exec tail -f /dev/null", "docker-credential-broken did not answer within 0.1s"),
    ],
)
async def test_a_broken_helper_is_named(front, laptop, process, monkeypatch, script, message):
    if script:
        laptop.helper("broken", script)
    if "did not answer" in message:
        monkeypatch.setattr(helpers, "TIMEOUT_SECONDS", 0.1)
    laptop.docker(credsStore="broken")
    with pytest.raises(SourceError, match=message) as raised:
        await process(user_logins=True).fetch(source(front))
    assert "hush" not in str(raised.value)
    front.public = True
    await process(user_logins=True).fetch(source(front))


@pytest.mark.parametrize("text", ["{hush", "[]", '{"auths": [1]}', '{"credsStore": "../hush/x"}'])
async def test_a_malformed_file_is_named(front, laptop, process, text):
    laptop.docker()
    laptop.docker_config.write_text(text)
    where = ": line 1: Expecting" if text == "{hush" else ""
    with pytest.raises(SourceError, match=rf"config\.json is malformed{where}|is not the name of"):
        await process(user_logins=True).fetch(source(front))


async def test_docker_hub_has_its_old_name(laptop):
    asked = laptop.helper("store", answer("user", "hush"))
    laptop.docker(credsStore="store")
    hub = RegistryLogins(reference.repository("oci://docker.io/a/b"), http.ANONYMOUS)
    assert [each.access.login async for each in hub.after(Identity(), [])] == [("user", "hush")]
    assert asked() == ["https://index.docker.io/v1/"]


@pytest.mark.parametrize("bearer", [False, True])
async def test_a_login_goes_nowhere_that_others_can_read_it(
    front, laptop, process, monkeypatch, bearer
):
    front.tokens = set() if bearer else None
    laptop.docker({front.host: front.login})
    secret = sources.secret({"address": front.base, "ca.crt": self_signed("proxy")[0]})
    proxy = {"proxySecretRef": {"name": "login"}}
    for spec, message in [
        (proxy, "not sent over plain HTTP"),
        (proxy | {"certSecretRef": {"name": "login"}}, "not sent with both certSecretRef"),
    ]:
        with pytest.raises(SourceError, match=message):
            await process(secret, user_logins=True).fetch(source(front, **spec))
    monkeypatch.setattr(http, "is_loopback", lambda _: False)
    with pytest.raises(SourceError, match="not sent over plain HTTP"):
        await process(user_logins=True).fetch(source(front))
    assert {each.authorization for each in front.requests} == {None}
    laptop.docker({f"http://{front.host}": front.login})
    await process(user_logins=True).fetch(source(front))
