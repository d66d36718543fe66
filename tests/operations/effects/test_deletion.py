"""The server's dry run of a deletion says whether the Helm release goes, and is right."""

import asyncio

import yaml

from helmrunner.api.resources import CONFIG_MAP, HELM_RELEASE, SECRET, SERVICE_ACCOUNT
from helmrunner.release import record
from tests.support import charts
from tests.support.browser import unreconciled
from tests.support.server import rule

PASSWORD = "tr0ub4dor-and-three"
SOURCE = {"kind": "HelmRepository", "name": "charts"}
NAMED_BY_A_SECRET = """\
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Values.password }}, finalizers: [example.com/backup]}
"""


async def test_a_helm_release_that_stays(server, users, releases, kube, namespace):
    await releases.publish()
    everything = [rule("*", "*", group="*")]
    admin, limited, *_ = await asyncio.gather(
        users.token("admin"),
        users.token(rules=[rule("get delete", "helmreleases")]),
        *(users.token(name=name, rules=everything) for name in ("gone", "weak")),
    )
    await asyncio.gather(
        *(releases.install(name, serviceAccountName=name) for name in ("gone", "weak")),
        *(releases.install(name) for name in ("first", "taken")),
    )
    await kube.delete(SERVICE_ACCOUNT, namespace, "gone")
    await users.revoke("weak")
    await releases.apply("second", releaseName="first")
    await kube.create(HELM_RELEASE, unreconciled(namespace, "heir", releaseName="taken"))
    labels = {record.OWNER_NAME_LABEL: "heir", record.OWNER_UID_LABEL: "another"}
    name = record.secret_name("taken", 1)
    await kube.patch(SECRET, namespace, name, {"metadata": {"labels": labels}})
    await releases.stalled("ReleaseNameTaken", "second")

    expected = {
        "gone": ("keep", f"ServiceAccount '{namespace}/gone' does not exist"),
        "second": ("keep", f"it belongs to HelmRelease {namespace}/first"),
        "taken": ("keep", f"it belongs to HelmRelease {namespace}/heir"),
        "weak": ("uninstall", "until then the HelmRelease stays"),
    }
    for name, (action, saying) in expected.items():
        path = f"/releases/{namespace}/{name}"
        for token in (admin, limited):
            plan = (await server.api(token).call("DELETE", f"{path}?dryRun=true")).expect(200)
            [fate] = [each for each in plan["effects"] if each["action"] in ("keep", "uninstall")]
            assert (fate["action"], saying in fate["message"]) == (action, True), plan
            assert plan["plan"][1].startswith("uninstall") == (action == "uninstall")
        done = (await server.api(admin).call("DELETE", path)).expect(200)
        assert done["plan"] == plan["plan"]
    await releases.not_ready(None, "weak", saying="forbidden")
    await kube.delete(SERVICE_ACCOUNT, namespace, "weak")
    await releases.annotate({"helmrunner.io/cascade": "false"}, "weak")
    for name in expected:
        await releases.gone(name)
    for name in ("gone", "first", "taken", "weak"):
        assert await releases.find(name, CONFIG_MAP)


async def test_children_finalizers_and_secret_names(server, users, releases, kube, namespace):
    children = {"idle": {"suspend": True}, "busy": {}}
    templates = {"a.yaml": NAMED_BY_A_SECRET}
    for name, spec in children.items():
        child = releases.manifest(
            HELM_RELEASE, name, **unreconciled(namespace, name)["spec"] | spec
        )
        child["metadata"]["finalizers"] = ["finalizers.fluxcd.io"]
        child["spec"]["chart"]["spec"] |= {"chart": "leaf", "sourceRef": SOURCE}
        templates[f"{name}.yaml"] = yaml.safe_dump(child)
    await releases.publish({"a.yaml": charts.CONFIG_MAP}, name="leaf")
    await releases.publish(templates)
    secret = releases.manifest(SECRET, "values") | {"stringData": {"password": PASSWORD}}
    await kube.create(SECRET, {key: value for key, value in secret.items() if key != "spec"})
    reference = {"kind": "Secret", "name": "values", "valuesKey": "password"}
    no_wait = {"disableWait": True}
    await releases.install(
        valuesFrom=[reference | {"targetPath": "password"}], install=no_wait, uninstall=no_wait
    )
    await releases.ready("busy")

    api = server.api(await users.token("admin"))
    answer = await api.call("DELETE", f"/releases/{namespace}/web?dryRun=true")
    effects = answer.expect(200)["effects"]
    assert PASSWORD not in str(effects)

    def said(name):
        return " ".join(e["message"] for e in effects if any(name in o for o in e["objects"]))

    assert "can uninstall objects that are not listed" in said("/busy")
    assert "left running: the HelmRelease is suspended" in said("/idle")
    assert "a finalizer may hold these up" in said("ConfigMap/")
    await kube.patch(CONFIG_MAP, namespace, PASSWORD, {"metadata": {"finalizers": None}})
    await releases.delete()
    await releases.gone("busy", CONFIG_MAP)
