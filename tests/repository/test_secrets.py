"""Secrets that the files do not show: decrypted copies, live Secrets and placeholders."""

import asyncio
import re

import pytest
import yaml

from helmrunner.api.resources import SECRET
from tests.support.fleet import (
    ciphertext,
    config_map,
    encrypted,
    kustomization,
    obj,
    release,
    secret,
    source,
)

PLACEHOLDER = r"placeholder-{}-[0-9a-f]{{6}}"
FROM_SECRET = {"substituteFrom": [{"kind": "Secret", "name": "vars"}]}
LOGIN = [{"kind": "Secret", "name": "login"}]


@pytest.fixture
def sops(fleet):
    fleet.apps(postBuild=FROM_SECRET)
    fleet.commit(
        {
            "clusters/main/vars.yaml": encrypted("vars", "flux-system", DOMAIN="1", OTHER="1"),
            "apps/web.yaml": release("web", values={"host": "web.${DOMAIN}"}),
            "apps/db.yaml": release("db", valuesFrom=LOGIN),
            "apps/login.yaml": encrypted("login", **{"values.yaml": "1"}),
        }
    )
    return fleet


def test_ciphertext_becomes_a_marked_placeholder(sops):
    result = sops.render()
    assert re.fullmatch("web." + PLACEHOLDER.format("domain"), result.data["shop/web"]["host"])
    assert result.data["shop/db"] == {}
    assert (
        "shop/web: Secret 'flux-system/vars' is encrypted with SOPS (clusters/main/" in result.err
    )
    assert "shop/db: Secret 'shop/login' is encrypted with SOPS (apps/login.yaml:1)" in result.err


def test_a_decrypted_copy_is_used_and_masked_and_hides_no_change(sops, tmp_path):
    copies = [secret("vars", "flux-system", DOMAIN="inner.example.test", OTHER="x")]
    copies.append(secret("login", **{"values.yaml": "word: correct-horse"}))
    (tmp_path / "copies.yaml").write_text(yaml.safe_dump_all(copies))
    result = sops.render("-f", tmp_path / "copies.yaml")
    assert result.data == {"shop/db": {"word": "<secret>"}, "shop/web": {"host": "web.<secret>"}}
    assert result.err == ""

    sops.write({"apps/login.yaml": encrypted("login", **{"values.yaml": "2"})})
    sops.write(
        {"apps/web.yaml": release("web", values={"host": "www.${DOMAIN}", "a": "${DOMAIN^^}"})}
    )
    result = sops.diff("-f", tmp_path / "copies.yaml")
    assert "content is unknown" in result.objects["Secret/login"]["note"]
    assert result.releases["db"]["unknown"] == ["the content of Secret 'shop/login'"]
    assert "+  host: 'www.<secret: after>'" in result.objects["ConfigMap/web"]["diff"]
    assert not re.search("(?i)inner.example|correct-horse", result.out + result.err)


def test_changed_ciphertext_reaches_only_what_uses_it(sops):
    rekeyed = encrypted("vars", "flux-system", DOMAIN="1", OTHER="1") | {"sops": {"mac": "new"}}
    sops.write({"clusters/main/vars.yaml": rekeyed})
    assert sops.diff(code=0).releases == {}
    sops.write({"clusters/main/vars.yaml": encrypted("vars", "flux-system", DOMAIN="1", OTHER="2")})
    assert sops.diff().actions == {"Secret/vars": "change"}
    sops.write({"clusters/main/vars.yaml": encrypted("vars", "flux-system", DOMAIN="2", OTHER="1")})
    result = sops.diff()
    assert list(result.releases) == ["web"]
    assert "placeholder-domain" in result.releases["web"]["unknown"][0]


def test_secrets_that_operators_make_or_that_are_made_by_hand(fleet):
    def external(key):
        data = [{"secretKey": "token", "remoteRef": {"key": key}}]
        spec = {"target": {"name": "login"}, "data": data}
        return obj("external-secrets.io/v1", "ExternalSecret", "vault", spec=spec)

    references = [{**LOGIN[0], "valuesKey": "token", "targetPath": "token"}]
    references.append({"kind": "Secret", "name": "absent", "optional": True})
    fleet.apps(postBuild=FROM_SECRET)
    web = release("web", values={"a": "${A}", "b": "${B:=default}"}, valuesFrom=references)
    fleet.commit({"apps/web.yaml": web, "apps/vault.yaml": external("one")})
    result = fleet.render()
    assert re.fullmatch(PLACEHOLDER.format("a"), result.data["shop/web"]["a"])
    assert result.data["shop/web"].keys() == {"a", "b", "token"}
    assert result.data["shop/web"]["b"] == "default"
    assert "Secret 'shop/login' is made from ExternalSecret/shop/vault" in result.err
    assert "Secret 'flux-system/vars' is not among the files" in result.err
    assert "shows the default of ${B}, since Secret 'flux-system/vars'" in result.err
    assert "absent" not in result.err
    fleet.write({"apps/vault.yaml": external("two")})
    assert fleet.diff().releases["web"]["unknown"] == ["the content of Secret 'shop/login'"]


def test_an_encrypted_values_file_of_a_generator_keeps_its_keys(fleet):
    generator = {
        "name": "login",
        "files": ["values.yaml"],
        "options": {"disableNameSuffixHash": True},
    }
    fleet.write(
        {
            "apps/kustomization.yaml": {"resources": ["web.yaml"], "secretGenerator": [generator]},
            "apps/values.yaml": {"token": ciphertext("1"), "sops": {"mac": ciphertext("2")}},
            "apps/web.yaml": release("web", valuesFrom=LOGIN),
        }
    )
    assert list(fleet.render().data["shop/web"]) == ["token"]


def test_a_placeholder_is_neither_a_credential_nor_an_address(sops, git_repository):
    git_repository.commit({"team/api.yaml": yaml.safe_dump(release("api", "team"))})
    team = source("GitRepository", "team", None, **git_repository.spec(secretRef={"name": "git"}))
    hidden = source("HelmRepository", "hidden", None, url="http://127.0.0.1:1/${DOMAIN}")
    sops.write(
        {
            "apps/git.yaml": encrypted("git", username="1", password="2"),
            "apps/team.yaml": [
                team,
                kustomization(
                    "team", "./team", sourceRef={"kind": "GitRepository", "name": "team"}
                ),
            ],
            "apps/web.yaml": [
                hidden,
                release("web", source={"kind": "HelmRepository", "name": "hidden"}),
            ],
        }
    )
    result = sops.render(code=2)
    assert "team/api" in result.data
    assert "GitRepository 'shop/team' is read without it" in result.err
    assert not any(headers["Authorization"] for _, headers in git_repository.server.requests)
    assert "'shop/hidden' cannot be fetched, since its address depends on a secret" in result.err


async def test_the_live_secret_comes_between_and_apply_writes_nothing(
    fleet, cluster, kube, namespace, tmp_path
):
    fleet.apps(targetNamespace=namespace)
    fleet.write({"apps/web.yaml": release("web", valuesFrom=LOGIN)})
    fleet.write({"apps/login.yaml": encrypted("login", **{"values.yaml": "1"})})
    live = "--kubeconfig", cluster.kubeconfig

    async def run(*arguments, code=0):
        return await asyncio.to_thread(fleet.run, *arguments, *live, code=code)

    refused = await run(
        "apply", "-f", "apps", "-f", "clusters/main/apps.yaml", "-n", namespace, code=2
    )
    assert "apply does not follow Kustomizations (apps)" in refused.err
    assert "is encrypted with SOPS" in refused.err
    assert "placeholders stand" in (await run("diff", "-f", "clusters/main", code=1)).err
    assert await kube.find(SECRET, namespace, "login") is None

    await kube.create(SECRET, secret("login", namespace, **{"values.yaml": "live: correct-horse"}))
    result = await run("render", "-f", "clusters/main")
    assert "live: <secret>" in result.out
    assert "its live content is used" in result.err
    (tmp_path / "copy.yaml").write_text(
        yaml.safe_dump(secret("login", **{"values.yaml": "copy: 1"}))
    )
    result = await run("render", "-f", "clusters/main", "-f", tmp_path / "copy.yaml")
    assert "copy:" in result.out
    assert "live:" not in result.out
    assert result.err == ""


def test_a_folder_of_copies_and_secrets_in_names_numbers_and_patches(sops):
    def settings(value):
        return config_map("settings", conn=value)

    sops.commit({"apps/settings.yaml": settings(ciphertext("1")) | {"sops": {"mac": "1"}}})
    variables = secret("vars", "flux-system", DOMAIN="inner-name", OTHER="918273645")
    sops.write({"plain/all.yaml": [variables, settings("db://correct-horse")]})
    assert sops.diff("-f", "plain", code=0).actions == {}

    patch = {"patch": yaml.safe_dump(secret("login", extra="patched-horse-9"))}
    sops.apps(postBuild=FROM_SECRET, patches=[patch])
    sops.write({"apps/new.yaml": release("new-${DOMAIN}", values={"id": "${OTHER}"})})
    result = sops.diff("-f", "plain")
    assert result.releases["new-<secret>"]["presence"] == "added"
    shown = result.out + result.err + sops.render("-f", "plain").out
    assert not re.search("inner-name|horse|18273645", shown)
