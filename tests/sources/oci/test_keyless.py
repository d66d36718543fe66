import copy
import json
from datetime import timedelta

import pytest

from helmrunner.api.project import SigningKey
from helmrunner.api.sources import HelmChart
from helmrunner.projects.signatures import why_untrusted_in_registry
from helmrunner.sources.errors import VerificationError
from helmrunner.sources.oci import keyless
from helmrunner.sources.oci.keyless import trusted_root
from helmrunner.tools import pinned
from helmrunner.tools import process as programs
from tests.support import charts, sigstore, sources
from tests.support.sigstore import ISSUER, SIGNED_AT, SUBJECT, Key, Sigstore, Tuf

OURS = {"issuer": r"^https://issuer\.invalid$", "subject": r"^https://git\.invalid/team/"}
OTHER_DIGEST = f"sha256:{'0' * 64}"
both_formats = pytest.mark.parametrize("form", [Sigstore.classic, Sigstore.bundle])


class Scene:
    """An artifact behind a login, and a process whose Secret `root` trusts `ours`."""

    def __init__(self, registry, process, folder):
        self.registry, self.ours = registry, Sigstore()
        self.front = registry.front(login="user:hush", tokens=set())
        self.digest = registry.push_chart(charts.package(folder, "app", "1.0.0"))
        roots = {"root": self.ours.trusted_root(), "other": Sigstore().trusted_root()}
        roots |= {"saved": "\ufeff" + roots["root"] + "\r\n", "broken": "hush", "empty": ""}
        self.artifacts = process(
            *(sources.secret({"trusted_root.json": v}, name=k) for k, v in roots.items()),
            sources.secret(self.front.docker_config()),
            sources.repository(
                self.front.url, type="oci", insecure=True, secretRef={"name": "login"}
            ),
        )

    def attach(self, *signatures):
        sigstore.attach(self.registry, "app", self.digest, *signatures)

    def source(self, *matchers, root="root"):
        verify = {"provider": "cosign", "matchOIDCIdentity": list(matchers)}
        verify |= {"trustedRootSecretRef": {"name": root}} if root else {}
        spec = {"ref": {"tag": "1.0.0"}, "secretRef": {"name": "login"}}
        return sources.oci_repository(self.front, verify=verify, **spec)

    async def verified(self, *matchers, **options):
        return (await self.artifacts.pull(self.source(*matchers, **options))).verified

    async def refused(self, saying, *matchers, **options):
        """The error. One that names the revision withdraws an artifact of that revision."""
        with pytest.raises(VerificationError, match=saying) as caught:
            await self.verified(*(matchers or [OURS]), **options)
        assert "hush" not in str(caught.value)
        return caught.value


@pytest.fixture
def app(registry, process, tmp_path):
    return Scene(registry, process, tmp_path / "chart")


@pytest.fixture
def runs(monkeypatch):
    commands, run = [], programs.run

    async def recorded(arguments, **options):
        commands.append(arguments[1])
        return await run(arguments, **options)

    monkeypatch.setattr(programs, "run", recorded)
    return commands


@both_formats
async def test_one_matcher_must_fit_both_issuer_and_subject(app, form, runs):
    await app.refused("is unsigned")
    app.attach(form(app.ours, app.digest))
    message = f"verified signature of revision 1.0.0@{app.digest}"
    assert await app.verified(OURS) == await app.verified(OURS) == message
    assert runs == ["verify-blob"]

    # None of these may be answered from the success above.
    subject, issuer = OURS | {"subject": "/rivals/"}, OURS | {"issuer": "^issuer"}
    error = await app.refused(f"does not accept: its subject is '{SUBJECT}'", subject, issuer)
    assert error.revision == f"1.0.0@{app.digest}"
    await app.refused(f"does not accept: its issuer is '{ISSUER}'", issuer)
    await app.refused("no trusted transparency log", root="other")

    assert await app.verified(subject, {"issuer": "", "subject": "team/app"}) == message
    assert "any signer is accepted" in await app.verified(root="saved")


@both_formats
async def test_what_the_root_does_not_vouch_for_is_refused(app, form):
    def with_another(part):
        forger = copy.copy(app.ours)
        setattr(forger, part, Key())
        return form(forger, app.digest)

    late = SIGNED_AT + timedelta(hours=1)
    for signature, saying in [
        (form(app.ours, OTHER_DIGEST), "made for another digest"),
        (form(app.ours, app.digest, logged=False), "no transparency log entry"),
        (form(app.ours, app.digest, at=late), "outside its certificate's validity"),
        (with_another("ca"), "no trusted authority"),
        (with_another("certificate_log"), "no trusted certificate log"),
        (with_another("rekor"), "no trusted transparency log"),
    ]:
        app.attach(signature)
        assert (await app.refused(saying)).revision


async def test_a_signature_cannot_be_moved_to_another_digest(app):
    payload, annotations = app.ours.classic(OTHER_DIGEST)
    bundle = app.ours.bundle(OTHER_DIGEST)
    moved = json.dumps(sigstore.statement(app.digest)).encode()
    bundle["dsseEnvelope"]["payload"] = sigstore.b64(moved)
    for signature, saying in [
        ((payload.replace(OTHER_DIGEST.encode(), app.digest.encode()), annotations), "bad sig"),
        (bundle, "bad signature"),
        (bundle | {"mediaType": "other"}, "it is damaged"),
        ((b"[]", annotations), "it is damaged"),
        (app.ours.bundle(app.digest, kind="https://slsa.dev/provenance/v1"), "is unsigned"),
    ]:
        app.attach(signature)
        await app.refused(saying)


async def test_the_time_may_come_from_a_timestamp_authority(app):
    forger = copy.copy(app.ours)
    forger.tsa = Key()
    app.attach(forger.bundle(app.digest, tsa=True))
    await app.refused("without a trusted timestamp")
    app.attach(app.ours.bundle(app.digest, tsa=True, subject="dev@example.test"))
    assert await app.verified(OURS | {"subject": r"^dev@example\.test$"})


async def test_other_signatures_are_passed_over_within_a_bound(app, runs, monkeypatch):
    others = [app.ours.classic(app.digest, subject=f"{n}@example.test") for n in range(2)]
    app.attach(app.ours.bundle(app.digest), (b"", {}), *others)
    monkeypatch.setattr(keyless, "MAX_RUNS", 2)
    await app.refused("gave up after 2 checks")
    assert len(runs) == 2
    monkeypatch.setattr(keyless, "MAX_RUNS", 3)
    assert await app.verified(OURS)


async def test_keys_and_keyless_signatures_do_not_stand_in_for_each_other(app, registry):
    for bundle in (False, True):
        app.attach()
        registry.sign("app", app.digest, "project", bundle=bundle)
        await app.refused("is signed with a key")

    app.attach(app.ours.classic(app.digest), app.ours.bundle(app.digest))
    assert "any signer is accepted" in await app.verified()
    remote = await app.artifacts.oci.connect(app.source())
    key = SigningKey(name="project", public_key=registry.public_key("project"))
    assert "is not signed by any" in await why_untrusted_in_registry(remote, app.digest, [key])


async def test_a_check_that_cannot_be_made_names_the_cause_and_recovers(app, monkeypatch, tmp_path):
    app.attach(app.ours.classic(app.digest))
    for pattern in ("(", "(?=a)", "a\0"):
        error = await app.refused(r"Identity\[1\].subject", OURS, OURS | {"subject": pattern})
        assert not error.retryable

    async def undecided(saying, **options):
        error = await app.refused(saying, **options)
        assert error.retryable
        assert not error.revision

    with monkeypatch.context() as patch:
        patch.setenv(pinned.OVERRIDE, str(tmp_path))
        await undecided("need the program cosign")
        (tmp_path / "cosign").write_text("#!/bin/sh\nkill -9 $$\n")
        (tmp_path / "cosign").chmod(0o755)
        await undecided("cosign ended with status -9")
        (tmp_path / "cosign").unlink()
        await undecided("cannot start")
    await undecided("Secret 'team/gone' was not found", root="gone")
    await undecided("Secret 'team/empty' has no 'trusted_root.json'", root="empty")
    await undecided("Secret 'team/broken' does not hold a valid trusted_root.json", root="broken")
    assert await app.verified(OURS)


async def test_a_helm_chart_with_the_operators_root(app, monkeypatch, tmp_path):
    def pull(matcher):
        verify = {"provider": "cosign", "matchOIDCIdentity": [matcher]}
        return app.artifacts.fetch(HelmChart.parse(sources.chart(verify=verify)))

    app.attach(app.ours.classic(app.digest))
    monkeypatch.setenv(trusted_root.FILE_VARIABLE, str(tmp_path / "root.json"))
    with pytest.raises(VerificationError, match=r"root\.json\): No such file"):
        await pull(OURS)
    (tmp_path / "root.json").write_text(app.ours.trusted_root())
    assert (await pull(OURS)).revision == "1.0.0"
    with pytest.raises(VerificationError, match="does not accept"):
        await pull(OURS | {"subject": "rivals"})
    await app.refused("no trusted transparency log", root="other")


async def test_the_root_from_a_tuf_repository(app, server, runs, monkeypatch, tmp_path):
    app.attach(app.ours.bundle(app.digest))
    await app.refused(r"cannot get the trusted root: http://127\.0\.0\.1.*refused", root=None)
    monkeypatch.setenv("TUF_MIRROR", server.url.replace("//", "//user:hush@"))
    await app.refused("must not contain a login", root=None)

    tuf = Tuf()
    (tmp_path / "first.json").write_bytes(tuf.root)
    monkeypatch.setenv("TUF_MIRROR", server.url)
    monkeypatch.setenv("TUF_ROOT_JSON", str(tmp_path / "first.json"))
    server.files = Tuf().files(app.ours.trusted_root())
    assert not (await app.refused("cannot get the trusted root.*signatures", root=None)).revision
    server.files = tuf.files(app.ours.trusted_root())
    runs.clear()
    assert await app.verified(OURS, root=None) == await app.verified(OURS, root=None)
    assert runs == ["initialize", "verify-blob"]

    server.files = tuf.files(Sigstore().trusted_root())
    monkeypatch.setattr(trusted_root, "REFRESH_SECONDS", 0)
    await app.refused("no trusted transparency log", root=None)
