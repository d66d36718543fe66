import json

import pytest

from helmrunner.api.resources import Key
from helmrunner.sources.credentials import Secret
from helmrunner.sources.errors import SourceError
from helmrunner.sources.oci import pull_secrets, reference

DIGEST = "sha256:" + "a" * 64


@pytest.mark.parametrize(
    ("url", "repository", "version"),
    [
        ("oci://docker.io/nginx", "registry-1.docker.io/library/nginx", ""),
        ("oci://index.docker.io/team/app:1.0.0+a", "registry-1.docker.io/team/app", "1.0.0_a"),
        ("oci://Registry.invalid:5000/a/b/", "registry.invalid:5000/a/b", ""),
        (f"oci://[::1]:5000/app:1.0.0@{DIGEST}", "[::1]:5000/app", DIGEST),
    ],
)
def test_references(url, repository, version):
    found = reference.split(url)
    assert (str(found[0]), found[1]) == (repository, version)


@pytest.mark.parametrize(
    ("url", "saying"),
    [
        ("file:///charts", "must start with oci://"),
        ("oci://host.invalid/app:1.0.0", "must not contain a tag"),
        ("oci://host.invalid", "needs a repository name"),
        ("oci://host.invalid/a/../b", "needs a repository name"),
        ("oci://user:hush@host.invalid/app", "credentials belong in a Secret"),
    ],
)
def test_bad_urls(url, saying):
    with pytest.raises(SourceError, match=saying) as raised:
        reference.repository(url)
    assert (raised.value.reason, raised.value.retryable) == ("URLInvalid", False)
    assert "hush" not in str(raised.value)


@pytest.mark.parametrize(
    ("url", "entry"),
    [
        ("oci://docker.io/team/app", "https://index.docker.io/v1/"),
        ("oci://r.invalid/team/app", "r.invalid/team"),
        ("oci://r.invalid/teams/app", "r.invalid"),
        ("oci://eu.r.invalid/app", "*.r.invalid"),
        ("oci://r.invalid:5000/app", None),
        ("oci://r.invalid.other.invalid/app", None),
    ],
)
def test_the_most_specific_entry_of_a_docker_configuration(url, entry):
    names = ["https://index.docker.io/v1/", "r.invalid", "r.invalid/team", "*.r.invalid"]
    auths = {name: {"username": name, "password": "p"} for name in names}
    secret = Secret(
        Key("team", "login"), {".dockerconfigjson": json.dumps({"auths": auths}).encode()}
    )
    found = pull_secrets.identity_in(secret, reference.repository(url))
    assert (found and found.access.login[0]) == entry


@pytest.mark.parametrize(
    "config", [b"hush", b"[]", b'{"auths": {"r.invalid": {"auth": "aHVzaA"}}}']
)
def test_a_malformed_docker_configuration_is_named_and_not_quoted(config):
    secret = Secret(Key("team", "login"), {".dockerconfigjson": config})
    with pytest.raises(SourceError, match=r"^Secret 'team/login' has a malformed Docker \w+$"):
        pull_secrets.identity_in(secret, reference.repository("oci://r.invalid/app"))
