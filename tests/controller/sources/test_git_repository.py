"""GitRepositories in the controller, against the real API server."""

import itertools

import pytest

from helmrunner.api import resources
from helmrunner.release import conditions
from helmrunner.sources.artifacts import Artifacts
from helmrunner.sources.errors import VerificationError
from tests.support import gnupg, sources
from tests.support.source_scene import holding
from tests.support.waiting import eventually

KIND = "GitRepository"
CHART = "apiVersion: v2\nname: app\nversion: 1.0.0\n"
_requests = itertools.count()


async def reconcile(scene, spec, reason, message="", *, name="fleet"):
    manifest = sources.manifest(KIND, spec, name=name)
    request = str(next(_requests))
    manifest["metadata"]["annotations"] = {"reconcile.fluxcd.io/requestedAt": request}
    await scene.apply(manifest)

    async def handled():
        assert (await scene.get(name, KIND)).status.last_handled_reconcile_at == request

    await eventually(handled)
    return await scene.until(name, reason, message, kind=KIND)


async def test_an_included_repository_enqueues_its_includer(scene, git_server, git_repository):
    shared = git_server.repository("shared")
    commit = git_repository.commit({"a": "1"})
    spec = git_repository.spec(include=[{"repository": {"name": "shared"}}], ignore="*.md")
    await reconcile(scene, spec, "NotFound", "shared")

    async def includes(revision):
        status = (await scene.get("fleet", KIND)).status
        assert [artifact.revision for artifact in status.included_artifacts] == [revision]
        return status.artifact.digest

    digests = set()
    for content in ("1", "2"):
        revision = f"main@sha1:{shared.commit({'b': content})}"
        await reconcile(scene, shared.spec(), "Succeeded", revision, name="shared")
        digests.add(await eventually(lambda revision=revision: includes(revision)))
    assert len(digests) == 2
    source = await scene.until("fleet", "Succeeded", f"revision 'main@sha1:{commit}'", kind=KIND)
    assert holding(source) == {"Ready", "ArtifactInStorage"}
    assert source.status.observed_ignore == "*.md"
    assert source.status.observed_include == source.spec.include

    git_server.stop()
    down = await reconcile(scene, spec, "GitOperationFailed", "cannot fetch")
    assert down.status.artifact == source.status.artifact


async def test_only_a_verified_revision_is_the_artifact(scene, git_repository, tmp_path):
    async def trust(key):
        metadata = {"name": "keys", "namespace": scene.namespace}
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata}
        secret["stringData"] = {"key.asc": ring.public(key)}
        await scene.kube.apply(resources.SECRET, secret, manager="test")

    def verified(source):
        return conditions.find(source.status.conditions, "SourceVerified").status

    async def open_chart():
        async with (
            Artifacts.for_cluster(scene.kube, tmp_path / "cache") as artifacts,
            artifacts.open(await scene.get("app")) as path,
        ):
            assert path.is_file()

    with gnupg.keyring() as ring:
        ring.lend(git_repository)
        key, successor = ring.generate("Key"), ring.generate("Successor")
        await trust(key)
        spec = git_repository.spec(verify={"secretRef": {"name": "keys"}})
        signed = git_repository.commit({"app/Chart.yaml": CHART}, sign=key)
        good = await reconcile(scene, spec, "Succeeded", signed)
        assert (verified(good), good.status.source_verification_mode) == ("True", "HEAD")
        await scene.apply(sources.chart(sourceRef={"kind": KIND, "name": "fleet"}))
        await scene.until("app", "ChartPackageSucceeded")

        git_repository.commit({"a": "2"})
        refused = await reconcile(scene, spec, "InvalidCommitSignature", "is unsigned")
        assert (verified(refused), refused.status.artifact) == ("False", good.status.artifact)
        await open_chart()

        git_repository.git("reset", "--hard", signed)
        await trust(successor)
        withdrawn = await reconcile(scene, spec, "InvalidCommitSignature", "wrong key")
        assert withdrawn.status.artifact is None
        with pytest.raises(VerificationError, match="not verified"):
            await open_chart()

    unchecked = await reconcile(scene, git_repository.spec(), "Succeeded", signed)
    assert not conditions.find(unchecked.status.conditions, "SourceVerified")
    assert not unchecked.status.source_verification_mode

    unsigned = git_repository.commit({"app/Chart.yaml": CHART.replace("1.0.0", "2.0.0")})
    await reconcile(scene, git_repository.spec(), "Succeeded", unsigned)
    await scene.until("app", "ChartPackageSucceeded", "'2.0.0'")
    await reconcile(scene, spec, "InvalidCommitSignature", "is unsigned")
    with pytest.raises(VerificationError, match="not verified"):
        await open_chart()
