import pytest

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.helm.actions import arguments
from helmrunner.helm.crds import policy
from helmrunner.release.record import Record

SERVER = "--server-side=true --force-conflicts"


def release(**spec):
    metadata = {"name": "web", "namespace": "apps"}
    return HelmRelease.parse({"metadata": metadata, "spec": {"interval": "1m", **spec}})


def flags(action, given, apply_method="ssa"):
    stored = [Record({"apply_method": apply_method})] if action in ("upgrade", "rollback") else []
    return set(getattr(arguments, action)(given, *stored))


@pytest.mark.parametrize(
    ("action", "options", "present", "absent"),
    [
        ("install", {}, f"{SERVER} --take-ownership --skip-crds --timeout=5m0s", "--replace"),
        ("install", {"replace": True, "createNamespace": True}, "--replace", "--create-namespace"),
        ("install", {"serverSideApply": False}, "--server-side=false", SERVER),
        ("install", {"disableTakeOwnership": True}, "", "--take-ownership"),
        ("install", {"disableSchemaValidation": True}, "--skip-schema-validation", ""),
        ("upgrade", {}, "--reset-values --history-max=5 --skip-crds", "--install --no-hooks"),
        ("upgrade", {"preserveValues": True}, "--reuse-values", "--reset-values"),
        (
            "upgrade",
            {"cleanupOnFail": True, "disableHooks": True},
            "--cleanup-on-fail --no-hooks",
            "",
        ),
        ("rollback", {"timeout": "90s"}, "--timeout=1m30s --history-max=5", "--cleanup-on-fail"),
        ("uninstall", {}, "--wait=watcher --cascade=background", "--ignore-not-found"),
        (
            "uninstall",
            {"keepHistory": True, "disableWait": True},
            "--keep-history --wait=hookOnly",
            "",
        ),
        ("uninstall", {"deletionPropagation": "orphan"}, "--cascade=orphan", "--keep-history"),
        ("test", {"filters": [{"name": "a"}]}, "--filter=name=a", ""),
        ("test", {"filters": [{"name": "a", "exclude": True}]}, "--filter=!name=a", ""),
    ],
)
def test_options(action, options, present, absent):
    given = flags(action, release(**{action: options}))
    assert given >= set(present.split())
    assert not given & set(absent.split())


@pytest.mark.parametrize("action", ["install", "upgrade", "rollback"])
@pytest.mark.parametrize(
    ("options", "strategy", "expected"),
    [
        ({}, None, "--wait=watcher --wait-for-jobs"),
        ({}, {"name": "legacy"}, "--wait=legacy --wait-for-jobs"),
        ({"disableWaitForJobs": True}, {"name": "poller"}, "--wait=watcher"),
        ({"disableWait": True}, {"name": "legacy"}, "--wait=hookOnly"),
    ],
)
def test_waiting(action, options, strategy, expected):
    given = flags(action, release(waitStrategy=strategy, **{action: options}))
    assert {flag for flag in given if flag.startswith("--wait")} == set(expected.split())


@pytest.mark.parametrize("action", ["upgrade", "rollback"])
@pytest.mark.parametrize(
    ("options", "apply_method", "expected"),
    [
        ({"force": True}, "ssa", SERVER),
        ({"serverSideApply": "auto"}, None, "--server-side=false"),
        ({"force": True}, "csa", "--server-side=false --force-replace"),
        ({"serverSideApply": "enabled"}, "csa", SERVER),
        ({"serverSideApply": "disabled"}, "ssa", "--server-side=false"),
    ],
)
def test_apply_mode(action, options, apply_method, expected):
    given = flags(action, release(**{action: options}), apply_method)
    assert {f for f in given if f.startswith(("--server", "--force"))} == set(expected.split())


def test_general_settings_reach_helm_and_values_do_not():
    given = flags("upgrade", release(timeout="10s", maxHistory=0, values={"a": "hunter2"}))
    assert given >= {"--timeout=10s", "--history-max=0", "--values=-"}
    assert "hunter2" not in " ".join(given)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "Create"),
        ({"skipCRDs": True}, "Skip"),
        ({"skipCRDs": True, "crds": "Create"}, "Create"),
    ],
)
def test_crd_policy(options, expected):
    assert policy.for_install(release(install=options)) == expected
