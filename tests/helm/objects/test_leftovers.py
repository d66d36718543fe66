"""What failed revisions leave in the cluster."""

import pytest

from helmrunner.api import resources
from helmrunner.api.resources import CONFIG_MAP, PERSISTENT_VOLUME_CLAIM
from helmrunner.helm.context import ReleaseOptions
from helmrunner.helm.errors import ActionError
from helmrunner.helm.storage import history_limit
from helmrunner.release import transitions
from tests.support import charts
from tests.support.runner import recording
from tests.support.waiting import eventually

TEMPLATE = """
{{- range .Values.maps }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ . }} }
{{- end }}
{{- if .Values.claim }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}
{{- end }}
{{- if .Values.hook }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Values.hook }}
  annotations: {helm.sh/hook: post-upgrade}
{{- end }}
{{- if .Values.fail }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: Not_A_Name
  annotations: {helm.sh/hook: "{{ .Values.fail }}-install,{{ .Values.fail }}-upgrade"}
{{- end }}
"""
NO_WAIT = {action: {"disableWait": True} for action in ("install", "upgrade", "rollback")}


class App:
    """A release of ConfigMaps, whose revisions fail in a `pre` or a `post` hook."""

    def __init__(self, bench):
        self.bench = bench
        self.chart = bench.chart({"all.yaml": TEMPLATE})
        self.spec = dict(NO_WAIT)

    async def run(self, action, maps, **values):
        run = getattr(self.bench, action)
        running = run(self.chart, {"maps": maps.split(), **values}, **self.spec)
        if not values.get("fail"):
            return await running
        with pytest.raises(ActionError, match="Not_A_Name"):
            await running
        return None

    async def maps(self):
        found = await self.bench.kube.list(CONFIG_MAP, self.bench.namespace)
        return " ".join(sorted({each["metadata"]["name"] for each in found} - {"kube-root-ca.crt"}))

    async def create(self, name, **metadata):
        metadata |= {"name": name, "namespace": self.bench.namespace}
        return await self.bench.kube.create(CONFIG_MAP, {"metadata": metadata}, manager="someone")


@pytest.fixture
def app(bench):
    return App(bench)


@pytest.mark.parametrize(
    ("ending", "left"), [("upgrade", "a"), ("rollback", "a"), ("uninstall", "")]
)
async def test_objects_of_failed_revisions_go_but_a_claim_is_named(app, bench, ending, left):
    await app.run("install", "a")
    await app.run("upgrade", "b", claim=True, fail="post")
    await app.run("upgrade", "c", fail="post")
    assert await app.maps() == "b c"
    if ending == "upgrade":
        outcome = await app.run("upgrade", "a")
    else:
        outcome = await (bench.rollback(1) if ending == "rollback" else bench.uninstall())
    assert await app.maps() == left
    claim = await bench.find("data", PERSISTENT_VOLUME_CLAIM)
    assert "deletionTimestamp" not in claim["metadata"]
    [warning] = [each.message for each in outcome.notices if each.warning]
    assert f"PersistentVolumeClaim/{bench.namespace}/data was not deleted" in warning


async def test_uninstall_removes_what_only_the_deployed_revision_holds(app, bench):
    await app.run("install", "a")
    await app.run("upgrade", "b", fail="pre")
    await bench.uninstall()
    assert await app.maps() == ""


async def test_install_over_failed_installs(app, bench):
    app.spec["maxHistory"] = 1
    await app.run("install", "a", fail="post")
    await app.run("install", "b", fail="post")
    await app.run("install", "c")
    assert (await app.maps(), bench.history()) == ("c", ["deployed"])


@pytest.mark.parametrize("ending", ["upgrade", "rollback", "uninstall"])
async def test_objects_of_others_stay(app, bench, ending):
    await app.run("install", "a")
    await app.run("upgrade", "a moved", fail="post")
    await bench.install(app.chart, {"maps": ["moved"]}, name="other")
    await app.create("named")
    await app.run("upgrade", "a named", fail="pre")
    if ending == "upgrade":
        await app.run("upgrade", "a")
    else:
        await (bench.rollback(1) if ending == "rollback" else bench.uninstall())
    assert (await app.maps()).removeprefix("a ") == "moved named"


async def test_object_that_a_failed_revision_took_over_stays(app):
    older = (await app.create("older"))["metadata"]["creationTimestamp"]
    await app.run("install", "a")

    async def a_second_has_passed():
        probe = await app.create("probe")
        await app.bench.kube.delete(CONFIG_MAP, app.bench.namespace, "probe")
        return probe["metadata"]["creationTimestamp"] > older

    await eventually(a_second_has_passed)
    await app.run("upgrade", "a older", fail="post")
    await app.run("upgrade", "a")
    assert await app.maps() == "a older"


async def test_history_limit_forgets_no_object(app, bench, monkeypatch):
    monkeypatch.setattr(history_limit, "MOST_EXTRA_RECORDS", 2)
    app.spec["maxHistory"] = 2
    await app.run("install", "a")
    for maps in ("a b", "a b"):
        await app.run("upgrade", maps, fail="post")
    assert bench.history() == ["deployed", "failed"], "a record that tells nothing new goes"
    for maps in ("a c", "a d", "a e"):
        await app.run("upgrade", maps, fail="post")
    assert (await app.maps(), len(bench.history())) == ("a c d e", 4)
    await app.run("upgrade", "a")
    assert (await app.maps(), bench.history()) == ("a", ["superseded", "deployed"])


async def test_failed_rollback_does_not_make_a_failed_revision_good(app, bench, faulty):
    await app.run("install", "a")
    await app.run("upgrade", "b")
    for target, maps in ((1, "b c"), (1, "b d")):
        fault = faulty.fail("PATCH .*/configmaps/a", 403)
        with pytest.raises(ActionError, match="injected"):
            await bench.rollback(target)
        fault.end()
        await app.run("upgrade", maps, fail="post")
    assert "deployed" not in bench.history()
    await app.run("upgrade", "e")
    assert await app.maps() == "e"


async def test_repeated_uninstall_remembers_the_revision_before_a_failed_rollback(
    app, bench, faulty
):
    await app.run("install", "a")
    await app.run("upgrade", "b")
    faults = [faulty.fail("PATCH .*/configmaps/a", 403), faulty.fail("DELETE .*/configmaps/b", 403)]
    for action in (lambda: bench.rollback(1), bench.uninstall):
        with pytest.raises(ActionError, match="injected"):
            await action()
    for fault in faults:
        fault.end()
    await bench.uninstall()
    assert (await app.maps(), bench.history()) == ("", [])


@pytest.mark.parametrize(
    ("pattern", "status"), [("DELETE .*/configmaps/b", 403), ("GET .*/configmaps/b", 503)]
)
async def test_revision_is_not_deployed_before_its_leftovers_have_gone(
    app, bench, faulty, pattern, status
):
    await app.run("install", "a")
    await app.run("upgrade", "a b", fail="post")
    fault = faulty.fail(pattern, status)
    with pytest.raises(ActionError, match=f"ConfigMap/{bench.namespace}/b.*injected") as caught:
        await app.run("upgrade", "a")
    assert caught.value.transient == (status == 503)
    assert bench.history() == ["deployed", "failed", "failed"]
    fault.end()
    await app.run("upgrade", "a")
    assert await app.maps() == "a"


async def test_removed_object_that_helm_could_not_read_is_not_forgotten(app, faulty):
    await app.run("install", "a b")
    fault = faulty.fail("GET .*/configmaps/b", 500)
    with pytest.raises(ActionError, match="injected"):
        await app.run("upgrade", "a")
    fault.end()
    await app.run("upgrade", "a")
    assert await app.maps() == "a"


async def test_removed_object_whose_read_was_refused_once_goes(app, faulty):
    await app.run("install", "a b")
    fault = faulty.fail("GET .*/configmaps/b", 403, times=1)
    await app.run("upgrade", "a")
    assert (fault.hits, await app.maps()) == (1, "a")


async def test_leftover_that_has_become_a_hook_or_is_asked_for_stays(app, bench):
    async def why_keep(live):
        return "asked" if live["metadata"]["name"] == "c" else None

    await app.run("install", "a")
    await app.run("upgrade", "a b c d", fail="post")
    async with bench.hold(options=ReleaseOptions(why_keep=why_keep)) as release:
        await release.upgrade(app.chart, {"maps": ["a"], "hook": "b"})
    assert await app.maps() == "a b c"


async def test_ordinary_upgrade_reads_no_older_record(bench, monkeypatch):
    chart = bench.chart({"cm.yaml": charts.CONFIG_MAP})
    await bench.install(chart)
    await bench.upgrade(chart)
    with recording(bench.kube, monkeypatch) as sent:
        await bench.upgrade(chart, {"message": "new"})
    first = resources.SECRET.path(bench.namespace, "sh.helm.release.v1.web.v1")
    assert sent
    assert not [target for _, target in sent if target.startswith(first)]


async def test_max_history_applies_once_a_repeated_rollback_has_succeeded(bench):
    chart = bench.chart({"cm.yaml": charts.CONFIG_MAP, "hook.yaml": charts.job_hook("pre-upgrade")})
    await bench.install(chart)
    with pytest.raises(ActionError):
        await bench.upgrade(chart, {"hookOutcome": "fail"})
    release = bench.helm_release(maxHistory=2)
    release = transitions.marked(release, "Remediated", "False", "RollbackFailed", "denied")
    async with bench.runner.hold(bench.cluster, release) as helm:
        await helm.rollback(1)
    assert bench.history() == ["failed", "deployed"]
