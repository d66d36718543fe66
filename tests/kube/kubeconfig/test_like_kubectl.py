"""kubectl and our client get the same kubeconfig. Both present the same, or both refuse it."""

import json
import os

import pytest
import yaml
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from helmrunner.kube.client import KubeClient
from helmrunner.kube.config import ClusterConfig
from helmrunner.kube.errors import KubeError
from tests.support import tunnels
from tests.support.kubeconfigs import (
    EXPIRED,
    FRESH,
    MIDDLE,
    ROOT,
    SERVER,
    STRANGER,
    V1BETA1,
    ask,
    encoded,
    issue,
    key_pair,
)

CA = "certificate-authority-data"
TOKEN, BEARER = {"token": "hunter2"}, {"authorization": "Bearer hunter2"}
ANN, AS_ANN = issue("ann", ROOT), {"certificate": "ann"}
BASIC, AS_BASIC = {"username": "mé", "password": "a:b"}, {"authorization": "Basic bcOpOmE6Yg=="}
PLUGIN_PAIR = {
    "clientCertificateData": ANN.certificate.decode(),
    "clientKeyData": ANN.key().decode(),
}
P256 = b"-----BEGIN EC PARAMETERS-----\nBggqhkjOPQMBBw==\n-----END EC PARAMETERS-----\n"
BROKEN = b"-----BEGIN CERTIFICATE-----\naGk=\n-----END CERTIFICATE-----\n"


async def agree(scene, expected):
    """`expected` is what the server sees, or a part of our refusal. kubectl goes second."""
    if not scene.path.exists():
        scene.write()
    written, refresh_token = scene.path.read_bytes(), scene.refresh_token
    try:
        async with KubeClient(ClusterConfig.load()) as kube:
            await ask(kube)
        ours = scene.seen[-1]
    except KubeError as error:
        ours = str(error)
    scene.path.write_bytes(written)
    scene.refresh_token = refresh_token
    theirs = scene.seen[-1] if await scene.kubectl() else None
    if isinstance(expected, dict):
        assert (ours, theirs) == (expected, expected)
    else:
        assert theirs is None
        assert expected in ours
        assert "hunter2" not in ours


def table(names, cases):
    return pytest.mark.parametrize(names, cases.values(), ids=cases)


@table(
    ("cluster", "expected"),
    {
        "root": ({}, BEARER),
        "intermediate": ({CA: encoded(MIDDLE.certificate)}, BEARER),
        "the server's own": ({CA: encoded(SERVER.certificate)}, BEARER),
        "untidy bundle": (
            {
                CA: encoded(
                    "# Büro\n".encode() + BROKEN + P256 + ROOT.certificate.replace(b"\n", b"\r\n")
                )
            },
            BEARER,
        ),
        "another CA": ({CA: encoded(STRANGER.certificate)}, "certificate is not trusted"),
        "no CA": ({CA: None}, "certificate is not trusted"),
        "no PEM": ({CA: encoded(b"hunter2")}, "holds no PEM certificate"),
        "insecure": ({CA: None, "insecure-skip-tls-verify": True}, BEARER),
        "insecure as text": ({CA: None, "insecure-skip-tls-verify": "false"}, "not a boolean"),
        "wrong name": ({"tls-server-name": "other.invalid"}, "mismatch"),
        "other fields": ({"disable-compression": True, "unknown": 1}, BEARER),
        "socks4": ({"proxy-url": "socks4://me:hunter2@127.0.0.1:1"}, "proxy-url is not"),
    },
)
async def test_clusters(scene, cluster, expected):
    scene.cluster |= cluster
    scene.user |= TOKEN
    await agree(scene, expected)


async def test_the_system_roots_count_only_without_a_ca(scene):
    scene.user |= TOKEN
    scene.set("SSL_CERT_FILE", str(scene.folder / scene.file("roots", ROOT.certificate)))
    for ca, expected in [(None, BEARER), (encoded(STRANGER.certificate), "is not trusted")]:
        scene.cluster[CA] = ca
        scene.write()
        await agree(scene, expected)


@table(
    ("hosts", "expected"),
    {"in the names": (["named.invalid"], BEARER), "only the common name": ([], "mismatch")},
)
async def test_tls_server_name(scene, hosts, expected):
    await scene.serve(issue("named.invalid", MIDDLE, hosts=hosts))
    scene.cluster["tls-server-name"] = "named.invalid"
    scene.user |= TOKEN
    await agree(scene, expected)


@table(
    ("server", "expected"),
    {
        "prefix": ("https://{}/k8s/clusters/c-1/", BEARER | {"prefix": "/k8s/clusters/c-1"}),
        "query": ("https://{}/a%20b?x=1#y", BEARER | {"prefix": "/a b"}),
        "capitals": ("HTTPS://{}", BEARER),
        "login": ("https://m%C3%A9:a%3Ab@{}", AS_BASIC),
        "plain HTTP": ("http://{}", {}),
        "no scheme": ("{}", {}),
        "no scheme and a path": ("{}/a", "not an http or https URL"),
        "another scheme": ("ftp://{}", "not an http or https URL"),
    },
)
async def test_servers(scene, server, expected):
    if not server.lower().startswith("https"):
        await scene.serve(None)
    scene.cluster["server"] = server.format(f"127.0.0.1:{scene.port}")
    scene.user |= TOKEN
    await agree(scene, expected)


async def test_plain_http_needs_no_user(scene):
    await scene.serve(None)
    scene.file("config", json.dumps(scene.document() | {"users": None}))
    await agree(scene, {})


@table(
    ("user", "expected"),
    {
        "basic": (BASIC, AS_BASIC),
        "number": ({"token": 123}, "token is not a string"),
        "line break": ({"token": "hunter2\n"}, "control character"),
        "token file": ({"tokenFile": "secrets/token"}, BEARER),
        "token file first": ({"tokenFile": "secrets/token", "token": "old"}, BEARER),
        "token for a lost file": (TOKEN | {"tokenFile": "gone"}, BEARER),
        "lost token file": ({"tokenFile": "gone"}, "cannot read the token file"),
        "certificate": (key_pair(ANN), AS_ANN),
        "certificate and token": (key_pair(ANN) | TOKEN, AS_ANN | BEARER),
        "chain": (key_pair(issue("ann", MIDDLE), chain=MIDDLE.certificate), AS_ANN),
        "SEC 1": (key_pair(ANN, P256 + ANN.key("TraditionalOpenSSL")), AS_ANN),
        "one file": ({"client-certificate": "gone/../both", "client-key": "./both"}, AS_ANN),
        "encrypted key": (key_pair(ANN, ANN.key(password=b"hunter2")), "key is encrypted"),
        "another key": (key_pair(ANN, ROOT.key()), "unusable"),
        "no key": ({"client-certificate": "both"}, "has no client-key"),
        "only a key": (TOKEN | {"client-key": "gone"}, BEARER),
        "impersonation": (
            TOKEN
            | {"as": "bé", "as-uid": "7", "as-groups": ["a", "b,c"]}
            | {"as-user-extra": {"acme.test/x y%": ["1", "2"]}},
            BEARER
            | {"impersonate-user": "bé", "impersonate-uid": "7", "impersonate-group": "a|b,c"}
            | {"impersonate-extra-acme.test%2fx%20y%25": "1|2"},
        ),
        "groups alone": (TOKEN | {"as-groups": ["a"]}, "as-groups needs a user"),
        "groups as text": (TOKEN | {"as": "b", "as-groups": "a"}, "not a list"),
        "gcp": ({"auth-provider": {"name": "gcp"}}, "gke-gcloud-auth-plugin"),
    },
)
async def test_users(scene, user, expected):
    scene.file("secrets/token", " hunter2\r\n")
    scene.file("both", b"Bag Attributes\n" + ANN.key() + ANN.certificate)
    scene.user |= user
    await agree(scene, expected)


@table(
    ("generate", "form"),
    {
        "RSA": (lambda: rsa.generate_private_key(65537, 2048), "TraditionalOpenSSL"),
        "short RSA": (lambda: rsa.generate_private_key(65537, 1024), "PKCS8"),
        "P-384": (lambda: ec.generate_private_key(ec.SECP384R1()), "PKCS8"),
        "Ed25519": (ed25519.Ed25519PrivateKey.generate, "PKCS8"),
    },
)
async def test_keys(scene, generate, form):
    issued = issue("ann", ROOT, key=generate())
    scene.user |= key_pair(issued, issued.key(form))
    await agree(scene, AS_ANN)


async def test_a_key_with_the_label_ed25519(scene):
    issued = issue("ann", ROOT, key=ed25519.Ed25519PrivateKey.generate())
    scene.user |= key_pair(issued, issued.key().replace(b"PRIVATE", b"ED25519 PRIVATE"))
    await agree(scene, AS_ANN)


@table(
    ("cluster", "user", "plugin"),
    {
        "data before a file": ({"certificate-authority": "stranger"}, TOKEN, ""),
        "insecure before a CA": (
            {CA: encoded(STRANGER.certificate), "insecure-skip-tls-verify": True},
            TOKEN,
            "",
        ),
        "a token before a password": ({}, TOKEN | BASIC, ""),
        "a plugin before a provider": ({}, {"auth-provider": {"name": "gcp"}}, V1BETA1),
        "an alpha plugin": ({}, {}, "client.authentication.k8s.io/v1alpha1"),
    },
)
async def test_what_worked_with_earlier_releases_although_kubectl_refuses_it(
    scene, cluster, user, plugin
):
    scene.file("stranger", STRANGER.certificate)
    scene.cluster |= cluster
    scene.user |= user
    if plugin:
        scene.plugin(TOKEN, version=plugin)
    async with scene.client() as kube:
        await ask(kube)
    assert not await scene.kubectl()
    assert scene.seen == [BEARER]


async def test_a_pair_in_the_data_is_not_renewed_from_files(scene):
    both = scene.file("both", (other := issue("other", ROOT)).certificate + other.key())
    scene.user |= key_pair(ANN) | {"client-certificate": both, "client-key": both}
    async with scene.client() as kube:
        await ask(kube)
    assert scene.seen == [AS_ANN]


@table(
    ("dump", "encoding"),
    {
        "JSON": (lambda d: json.dumps(d, indent="\t"), "utf-8"),
        "JSON with a BOM": (json.dumps, "utf-8-sig"),
        "BOM": (yaml.safe_dump, "utf-8-sig"),
        "UTF-16": (yaml.safe_dump, "utf-16"),
        "two documents": (lambda d: yaml.safe_dump_all([d, {"current-context": "b"}]), "utf-8"),
        "no kind": (lambda d: yaml.safe_dump(d | {"kind": None, "apiVersion": None}), "utf-8"),
    },
)
async def test_files_as_they_are_saved(scene, dump, encoding):
    scene.user |= TOKEN
    scene.file("config", dump(scene.document()).replace("\n", "\r\n").encode(encoding))
    await agree(scene, BEARER)


async def test_the_first_definition_wins_whole_and_has_its_own_folder(scene):
    scene.cluster |= {CA: None, "certificate-authority": "ca"}
    scene.file("two/ca", ROOT.certificate)
    scene.file("token", "hunter2")
    first = {"current-context": "a", "users": [{"name": "a", "user": {"tokenFile": "token"}}]}
    scene.file("config", json.dumps(first))
    scene.user |= {"token": "shadowed", "as": "shadowed"}
    scene.file("two/config", json.dumps(scene.document() | {"current-context": "b"}))
    names = ["gone", scene.file("empty", ""), "config", "two/config", "config"]
    scene.set("KUBECONFIG", os.pathsep.join(["", *(str(scene.folder / name) for name in names)]))
    await agree(scene, BEARER)


@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
@table(
    ("login", "works"),
    {"open": ("", True), "login": (tunnels.LOGIN, True), "wrong login": ("me:hunter2@", False)},
)
async def test_proxy_url(scene, scheme, login, works):
    await scene.serve(issue("server", MIDDLE, hosts=[tunnels.HOST]))
    address = await scene.proxy(scheme, login=bool(login))
    scene.cluster["proxy-url"] = f"{scheme}://{login}{address}"
    scene.set("NO_PROXY", "*")
    scene.user |= key_pair(ANN)
    await agree(scene, AS_ANN if works else f"through the proxy {scheme}://{address}")


@pytest.mark.parametrize("scheme", ["http", "socks5"])
async def test_tls_server_name_through_a_proxy(scene, scheme):
    await scene.serve(issue("server", MIDDLE, hosts=["named.invalid"]))
    address = await scene.proxy(scheme)
    scene.cluster |= {"proxy-url": f"{scheme}://{address}", "tls-server-name": "named.invalid"}
    scene.user |= TOKEN
    await agree(scene, BEARER)


@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
async def test_the_server_is_verified_through_a_proxy(scene, scheme):
    await scene.serve(issue("server", STRANGER, hosts=[tunnels.HOST]))
    scene.cluster["proxy-url"] = f"{scheme}://{await scene.proxy(scheme)}"
    scene.user |= TOKEN
    await agree(scene, "certificate is not trusted")


@pytest.mark.parametrize(
    ("variable", "scheme", "prefix"),
    [
        ("HTTPS_PROXY", "http", ""),
        ("https_proxy", "socks5", "socks5h://"),
        ("HTTP_PROXY", "http", "http://"),
        ("HTTP_PROXY", "socks5", "socks5://"),
    ],
)
async def test_proxies_of_the_environment(scene, variable, scheme, prefix):
    if plain := variable == "HTTP_PROXY":
        await scene.serve(None)
    scene.set(variable, prefix + tunnels.LOGIN + await scene.proxy(scheme, login=True))
    scene.set("NO_PROXY", "10.0.0.0/8,.other.invalid")
    scene.user |= TOKEN
    await agree(scene, {} if plain else BEARER)


async def test_loopback_is_not_proxied(scene):
    scene.set("HTTPS_PROXY", await scene.proxy("http"))
    scene.cluster["server"] = scene.url
    scene.user |= TOKEN
    await agree(scene, BEARER)
    assert not scene.tunnels[0].targets


@table(
    ("status", "options", "expected"),
    {
        "token": (TOKEN, {}, BEARER),
        "v1beta1": (TOKEN, {"version": V1BETA1, "interactiveMode": None}, BEARER),
        "certificate": (PLUGIN_PAIR, {}, AS_ANN),
        "both": (PLUGIN_PAIR | TOKEN, {}, AS_ANN | BEARER),
        "already expired": (TOKEN | {"expirationTimestamp": "2001-01-01T00:00:00Z"}, {}, BEARER),
        "nanoseconds": (
            TOKEN | {"expirationTimestamp": "2999-01-01T00:00:00.123456789+02:00"},
            {},
            BEARER,
        ),
        "bad expiry": (TOKEN | {"expirationTimestamp": "soon"}, {}, "expirationTimestamp"),
        "args and env": (
            {"token": "$1$2$PART"},
            {"args": ["hun", "ter"], "env": [{"name": "PART", "value": "2"}]},
            BEARER,
        ),
        "no status": (None, {}, "gave no token"),
        "half a pair": (TOKEN | {"clientKeyData": "hunter2"}, {}, "only one of"),
        "bad pair": (PLUGIN_PAIR | {"clientKeyData": "hunter2"}, {}, "not a pair"),
        "chatter": (TOKEN, {"before": "echo hunter2"}, "printed no ExecCredential"),
        "failure": (TOKEN, {"before": "exit 3"}, "exit code 3"),
        "another version": (TOKEN, {"apiVersion": V1BETA1}, "did not answer in"),
        "v2": (TOKEN, {"version": "client.authentication.k8s.io/v2"}, "apiVersion"),
        "no terminal": (TOKEN, {"interactiveMode": "Always"}, "no terminal"),
        "unknown mode": (TOKEN, {"interactiveMode": "Maybe"}, "interactiveMode"),
        "absent": (
            TOKEN,
            {"command": "absent", "installHint": "Get \x1bit"},
            "not found\n\nGet it",
        ),
    },
)
async def test_plugins(scene, status, options, expected):
    scene.plugin(status, **options)
    await agree(scene, expected)


async def test_a_plugin_is_found_on_our_path(scene):
    scene.set("PATH", f"{scene.folder}/bin:/usr/bin:/bin")
    scene.plugin(TOKEN, command="login", env=[{"name": "PATH", "value": "/usr/bin:/bin"}])
    await agree(scene, BEARER)


@table(("user", "expected"), {"token": (TOKEN, BEARER), "certificate": (key_pair(ANN), AS_ANN)})
async def test_other_credentials_keep_a_plugin_from_running(scene, user, expected):
    scene.plugin(before="exit 1")
    scene.user |= user
    await agree(scene, expected)


@pytest.mark.parametrize("provide", [True, False])
async def test_what_a_plugin_is_told(scene, provide):
    scene.cluster |= {
        CA: None,
        "certificate-authority": scene.file("ca", ROOT.certificate),
        "proxy-url": f"http://{await scene.proxy('http')}",
        "tls-server-name": tunnels.HOST,
        "disable-compression": True,
        "extensions": [{"name": "client.authentication.k8s.io/exec", "extension": {"a": [1]}}],
    }
    before = f'printf %s "$KUBERNETES_EXEC_INFO" > {scene.folder}/told$RUN'
    scene.plugin(TOKEN, before=before, provideClusterInfo=provide, interactiveMode="IfAvailable")
    await agree(scene, BEARER)
    ours, theirs = (json.loads((scene.folder / f"told{run}").read_text()) for run in (1, 2))
    assert ours == theirs
    assert ("cluster" in ours["spec"]) == provide


@table(
    ("settings", "expected"),
    {
        "valid": ({"id_token": FRESH}, None),
        "expired": ({"id_token": EXPIRED, "refresh_token": "hunter2-0"}, None),
        "no id-token": ({"refresh_token": "hunter2-0"}, None),
        "no refresh-token": ({"id_token": EXPIRED}, "no refresh-token"),
        "spent": ({"refresh_token": "hunter2"}, "400 with invalid_grant"),
        "no JWT": ({"id_token": "hunter2"}, "not a JWT"),
        "no client": ({"id_token": FRESH, "client_id": ""}, "has no client-id"),
        "another CA": (
            {
                "refresh_token": "hunter2-0",
                "idp_certificate_authority_data": encoded(STRANGER.certificate),
            },
            "certificate is not trusted",
        ),
    },
)
async def test_oidc(scene, settings, expected):
    scene.oidc(**settings)
    await agree(scene, expected or {"authorization": f"Bearer {FRESH}"})


async def test_oidc_with_the_client_in_the_form(scene):
    scene.client_in_form = True
    scene.oidc(refresh_token="hunter2-0")
    await agree(scene, {"authorization": f"Bearer {FRESH}"})
