"""Causes, through the real controller. Each test runs its releases side by side."""

import asyncio
import functools
import json

import pytest

from helmrunner.api import resources
from helmrunner.compare import diagnosis
from helmrunner.helm.context import ReleaseOptions
from helmrunner.helm.errors import ActionError
from helmrunner.release.objects.manifest import ObjectId
from tests.support import charts, sources
from tests.support.releases import condition

pytestmark = pytest.mark.simulated_node

LEGACY = {"name": "legacy"}
TOKEN = "tok-3f9a1c77"
HOOK = (
    charts.job_hook("pre-install,pre-rollback")
    .replace("  annotations:\n", "  annotations:\n    helm.sh/hook-delete-policy: hook-failed\n", 1)
    .replace(
        "      annotations:\n",
        "      annotations:\n"
        '        sandbox.helmrunner.io/log: "migrating\\nlogin {{ .Values.token }} refused"\n',
    )
)
HELD = charts.CONFIG_MAP.replace("data:\n  m", "  finalizers: [example.com/hold]\ndata:\n  m")
UNADMITTED = charts.DEPLOYMENT + "      serviceAccountName: nobody\n"


def only_if(value, template):
    return f"{{{{ if .Values.{value} }}}}\n{template}{{{{ end }}}}"


async def test_failed_and_slow_actions_say_why(releases, controller):
    kube, namespace = releases.kube, releases.namespace
    await releases.publish(
        {
            "app.yaml": only_if("image", charts.DEPLOYMENT),
            "hook.yaml": only_if("hookOutcome", HOOK),
            "test.yaml": charts.TEST_POD,
        }
    )
    secret = sources.secret({"values.yaml": f"token: {TOKEN}"}, name="s", namespace=namespace)
    await kube.apply(resources.SECRET, secret, manager="test")
    from_secret = [{"kind": "Secret", "name": "s"}]

    async def cause(name, type_, reason):
        obj = await releases.has(type_, "False", reason, name)
        message = condition(obj, type_)["message"]
        assert (await releases.event(reason, name))["message"].startswith(message)
        return message

    async def slow():
        values = {"image": f"example.invalid/{TOKEN}:1", "outcome": "no-image"}
        await releases.apply("slow", values=values, valuesFrom=from_secret, timeout="10m")
        obj = await releases.has("Ready", "Unknown", name="slow", saying="waiting for")
        message = condition(obj, "Ready")["message"]
        assert message == condition(obj, "Reconciling")["message"]
        assert message.startswith(
            "Running 'install' action with timeout of 10m0s, waiting for:\n"
            f"Deployment/{namespace}/slow: Pod slow-"
        )
        assert "cannot pull image example.invalid/<secret>:1" in message
        await kube.patch(
            resources.DEPLOYMENT, namespace, "slow", {"spec": {"replicas": 0}}, manager="test"
        )
        assert "waiting" not in json.dumps((await releases.ready("slow"))["status"])

    async def hook_that_helm_deletes():
        await releases.apply("hook", values={"hookOutcome": "fail"}, valuesFrom=from_secret)
        message = await cause("hook", "Released", "InstallFailed")
        assert f"Job/{namespace}/hook-hook: Pod hook-hook-" in message
        assert "container hook exited with code 1" in message
        assert message.endswith("  Log:\n    migrating\n    login <secret> refused")
        assert await releases.find("hook-hook", resources.JOB) is None

    async def upgrade_that_is_rolled_back():
        await releases.install("web", values={"image": "example.invalid/app:1"})
        upgrade = {"timeout": "12s", "remediation": {"remediateLastFailure": True}}
        values = {"image": "example.invalid/app:2", "outcome": "no-image"}
        await releases.patch("web", values=values, upgrade=upgrade)
        await releases.has("Remediated", "True")
        message = await cause("web", "Released", "UpgradeFailed")
        assert "cannot pull image example.invalid/app:2 (ImagePullBackOff)" in message
        assert 'Last warning: Failed: Failed to pull image "example.invalid/app:2"' in message

    async def failing_test():
        values = {"testOutcome": "fail", "testLog": "got 503"}
        await releases.apply("tested", values=values, test={"enable": True})
        message = await cause("tested", "TestSuccess", "TestFailed")
        assert message.endswith(
            f"Pod/{namespace}/tested-test: container test exited with code 1\n  Log:\n    got 503"
        )

    await asyncio.gather(
        slow(), hook_that_helm_deletes(), upgrade_that_is_rolled_back(), failing_test()
    )
    assert TOKEN not in controller.log


async def test_no_timeout_is_bare(bench):
    namespace = bench.namespace

    async def cause(name, action, *arguments, **spec):
        options = ReleaseOptions(examine=functools.partial(diagnosis.examine, bench.cluster))
        async with bench.hold(name, options=options, **{"timeout": "10s"} | spec) as release:
            with pytest.raises(ActionError) as caught:
                await getattr(release, action)(*arguments)
        assert "context deadline" not in caught.value.cause
        return caught.value.cause

    async def finalizer(name, **spec):
        await bench.install(bench.chart({"held.yaml": HELD}), name=name)
        assert await cause(name, "uninstall", **spec) == (
            f"timeout waiting for ConfigMap/{namespace}/{name} "
            "(it is being deleted, but is held by finalizer example.com/hold)"
        )
        patch = {"metadata": {"finalizers": None}}
        await bench.kube.patch(resources.CONFIG_MAP, namespace, name, patch)

    async def hanging_hook():
        chart, values = bench.chart({"hook.yaml": HOOK}), {"hookOutcome": "hang"}
        said = await cause("hangs", "install", chart, values, waitStrategy=LEGACY)
        assert said.startswith(f"failed pre-install: timeout waiting for Job/{namespace}/hangs-")
        assert "  Log:\n    migrating" in said

    async def no_pod():
        chart = bench.chart({"app.yaml": UNADMITTED})
        said = await cause("podless", "install", chart, waitStrategy=LEGACY)
        assert f"Deployment/{namespace}/podless: cannot create Pods: " in said
        assert 'serviceaccount "nobody" not found' in said

    async def unready_only_to_the_legacy_waiter():
        finished = charts.TEST_POD.replace("    helm.sh/hook: test\n", "")
        chart = bench.chart({"pod.yaml": finished})
        said = await cause("once", "install", chart, waitStrategy=LEGACY)
        assert said.startswith(f"timeout waiting for Pod/{namespace}/once-test (the legacy wait")

    async def cleaned_up():
        await bench.install(bench.chart(), name="clean")
        chart, upgrade = bench.chart({"app.yaml": charts.DEPLOYMENT}), {"cleanupOnFail": True}
        said = await cause("clean", "upgrade", chart, {"outcome": "crash"}, upgrade=upgrade)
        assert "container app is in CrashLoopBackOff: it exited with code 1" in said
        assert await bench.find("clean", resources.DEPLOYMENT) is None

    async def rollback():
        chart = bench.chart({"hook.yaml": HOOK})
        values, install = {"hookOutcome": "fail", "token": "earlier-token"}, {"disableHooks": True}
        await bench.install(chart, values, name="back", install=install)
        said = await cause("back", "rollback", 1, timeout="30s")
        assert said.endswith("login <value of token> refused")

    async def image_of_an_earlier_revision():
        chart, install = bench.chart({"app.yaml": charts.DEPLOYMENT}), {"disableWait": True}
        values = {"image": "example.invalid/maybe-secret", "outcome": "no-image"}
        await bench.install(chart, values, name="earlier", install=install)
        said = await cause("earlier", "rollback", 1)
        assert "cannot pull image <value of image>" in said
        assert "maybe-secret" not in said

    await asyncio.gather(
        image_of_an_earlier_revision(),
        finalizer("held"),
        finalizer("held-legacy", waitStrategy=LEGACY),
        hanging_hook(),
        no_pod(),
        unready_only_to_the_legacy_waiter(),
        cleaned_up(),
        rollback(),
    )


async def test_success_costs_no_examination_and_missing_rights_are_named(bench):
    hook = HOOK.replace("hook-failed", "hook-succeeded")
    chart = bench.chart({"app.yaml": charts.DEPLOYMENT, "hook.yaml": hook})
    examined = []

    async def examine(id_, *, with_log):
        examined.append(id_)

    async with bench.hold(options=ReleaseOptions(examine=examine)) as release:
        await release.install(chart)
        stranger = bench.cluster.impersonating("stranger")
        id_ = ObjectId("apps", "v1", "Deployment", bench.namespace, "web")
        found = await diagnosis.examine(stranger, id_, with_log=True)
        assert 'User "stranger" cannot get resource "deployments"' in found.obstacle
        await release.uninstall()
    assert examined == []
