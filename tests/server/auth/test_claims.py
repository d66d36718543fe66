"""From a provider's claims to the names that RBAC sees, and the flags that say how."""

import pytest

from helmrunner.errors import InputError
from helmrunner.server.auth.oidc.identity import ClaimError, ClaimMapping, Identity
from helmrunner.server.auth.oidc.settings import OidcSettings, read_lines, read_secret

ADA = {"email": "ada@example.com"}
NAME = "oidc:ada@example.com"
BARE = {"username_prefix": "", "groups_prefix": ""}
RESERVED = [
    "system:masters",
    "system:serviceaccount:kube-system:default",
    "System:masters",
    "\N{FULLWIDTH LATIN SMALL LETTER S}ystem:masters",
    " system:masters",
    "\tsystem:masters",
    "\N{ZERO WIDTH SPACE}system:masters",
    "x\r\nImpersonate-Group: system:masters",
]


@pytest.mark.parametrize(
    ("flags", "claims", "user", "groups"),
    [
        ({}, ADA, NAME, ()),
        ({}, ADA | {"email_verified": "true", "groups": None}, NAME, ()),
        ({}, ADA | {"groups": "a, b"}, NAME, ("oidc:a, b",)),
        ({}, ADA | {"groups": ["a", "a", "", 7, ["b"], "c ", "\ud800"]}, NAME, ("oidc:a",)),
        ({}, {"email": "zoë@例.jp", "groups": ["運用 A"]}, "oidc:zoë@例.jp", ("oidc:運用 A",)),
        ({}, ADA | {"groups": ["system:masters"]}, NAME, ("oidc:system:masters",)),
        (BARE, ADA | {"groups": [*RESERVED, "ops"]}, ADA["email"], ("ops",)),
        ({"groups_prefix": "sys"}, ADA | {"groups": ["tem:masters", "op"]}, NAME, ("sysop",)),
        ({"groups_claim": ""}, ADA | {"groups": ["a"], "": ["a"]}, NAME, ()),
        ({"groups_claim": "realm.roles"}, ADA | {"realm": {"roles": ["a"]}}, NAME, ("oidc:a",)),
        ({"groups_claim": "https://a.b/c"}, ADA | {"https://a.b/c": ["a"]}, NAME, ("oidc:a",)),
        ({"only_groups": {"b"}}, ADA | {"groups": ["a", "b"]}, NAME, ("oidc:b",)),
        ({"username_claim": "sub"}, {"sub": "1", "email_verified": False}, "oidc:1", ()),
    ],
)
def test_claims_become_names(flags, claims, user, groups):
    mapping = ClaimMapping(**flags)
    assert mapping.names(mapping.identity(claims)) == (user, groups)


@pytest.mark.parametrize(
    ("flags", "claims", "saying"),
    [
        *((BARE, {"email": name}, "cannot be a user's name") for name in RESERVED),
        ({"username_prefix": "system"}, {"email": ":admin"}, "Kubernetes reserves"),
        ({}, {}, "no claim 'email'"),
        ({}, {"email": ""}, "is empty"),
        ({}, {"email": ["a"]}, "is not text"),
        ({}, {"email": "admin "}, "ends with a space"),
        ({}, {"email": "a" * 600}, "is longer than"),
        *(({}, ADA | {"email_verified": no}, "not verified") for no in (False, "false", None)),
        ({}, ADA | {"groups": {"a": 1}}, "not a list of groups"),
        ({}, ADA | {"_claim_names": {"groups": "src1"}}, "left out your groups"),
    ],
)
def test_claims_that_name_nobody_are_refused(flags, claims, saying):
    with pytest.raises(ClaimError, match=saying):
        ClaimMapping(**flags).identity(claims)


def test_a_cookie_from_before_the_prefixes_were_removed_gives_no_reserved_name():
    mapping = ClaimMapping(**BARE)
    assert mapping.names(Identity("ada", ("system:masters", "a"))) == ("ada", ("a",))
    with pytest.raises(ClaimError, match="Kubernetes reserves"):
        mapping.names(Identity("system:admin"))


@pytest.mark.parametrize(
    ("change", "saying"),
    [
        ({"issuer": "http://id.invalid"}, "--oidc-issuer must be an https:// URL"),
        ({"issuer": "id.invalid"}, "--oidc-issuer must be"),
        ({"issuer": "https://id.invalid:port"}, "--oidc-issuer must be"),
        ({"issuer": "https://id.invalid?a=b"}, "cannot have a login, a query"),
        ({"client_id": ""}, "needs --oidc-client-id"),
        ({"client_secret": ""}, "needs --oidc-client-secret-file"),
        ({"client_secret": "short"}, "or give --oidc-session-key-file"),
        ({"session_keys": ("short",)}, "needs 32 characters"),
        ({"external_url": "http://page.invalid"}, "--oidc-external-url must be"),
        ({"external_url": "https://page.invalid/helm"}, "cannot have a path"),
        ({"parameters": (("state", "x"),)}, "cannot set state"),
        ({"parameters": (("prompt", ""),)}, "NAME=VALUE"),
        ({"authority": b"nonsense"}, "no PEM certificate"),
    ],
)
def test_settings_that_cannot_work_are_named(change, saying):
    good = {"issuer": "https://id.invalid", "client_id": "a", "client_secret": "b" * 16}
    with pytest.raises(InputError, match=saying):
        OidcSettings(**good | change)


def test_files_are_read_as_editors_save_them(tmp_path):
    (path := tmp_path / "file").write_bytes("\ufeffa secret é \r\n\r\n".encode())
    assert read_secret("--flag", path) == "a secret é"
    path.write_bytes(b"\xef\xbb\xbfa new key\r\n \r\nold")
    assert read_lines("--flag", path) == ("a new key", "old")
    for content, saying in [
        (b"", "is empty"),
        (b"\xef\xbb\xbf\r\n", "is empty"),
        *(("sé".encode(each), "save it as UTF-8") for each in ("utf-16", "utf-16-le", "cp1252")),
        (b"# The newest key comes first\nkey", "cannot have comments"),
        (b"-----BEGIN OPENSSH PRIVATE KEY-----\nkey", "or PEM blocks"),
        (b"id\nsecret", "has 2 lines"),
    ]:
        path.write_bytes(content)
        with pytest.raises(InputError, match=f"--flag .*{saying}"):
            read_secret("--flag", path)


def test_a_reserved_prefix_is_refused():
    with pytest.raises(InputError, match=r"--oidc-groups-prefix.* starts with system:"):
        ClaimMapping(groups_prefix="system:")
