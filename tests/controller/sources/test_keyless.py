from helmrunner.api.resources import OCI_REPOSITORY
from tests.controller.sources.test_oci import CHART_REF, apply, put_secret, shows
from tests.support import sigstore
from tests.support.sigstore import ISSUER, Sigstore


async def test_only_a_matching_identity_is_released(releases, registry):
    ours, front = Sigstore(), registry.front()
    digest = registry.push_chart(releases.package(version="1.0.0"))
    sigstore.attach(registry, "demo", digest, ours.classic(digest, subject="ada@example.test"))
    await put_secret(releases, "root", {"trusted_root.json": ours.trusted_root()})

    async def trust(subject, status, saying):
        verify = {
            "provider": "cosign",
            "matchOIDCIdentity": [{"issuer": ISSUER, "subject": subject}],
            "trustedRootSecretRef": {"name": "root"},
        }
        spec = {"url": f"{front.url}/demo", "insecure": True, "ref": {"tag": "1.0.0"}}
        await apply(releases, OCI_REPOSITORY, "demo", verify=verify, **spec)
        return await shows(releases, OCI_REPOSITORY, "demo", "SourceVerified", status, saying)

    await trust("^ada@", "True", digest)
    await releases.install(chartRef=CHART_REF)

    refused = await trust("^bob@", "False", "its subject is 'ada@example.test'")
    assert "artifact" not in refused["status"]
    await releases.apply("other", chartRef=CHART_REF)
    await releases.not_ready(None, "other", saying="does not accept")
    assert releases.history() == ["deployed"]

    sigstore.attach(registry, "demo", digest, ours.bundle(digest, subject="bob@example.test"))
    await trust("^bob@example", "True", digest)
