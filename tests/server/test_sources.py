"""Who sees and fetches which source. tests/operations/read/test_sources.py has what a row says."""

import contextlib
import json
from dataclasses import replace
from types import SimpleNamespace

import pytest

from helmrunner.api import meta
from helmrunner.api.resources import EVENT, HELM_RELEASE, HELM_REPOSITORY, SOURCE_GROUP
from helmrunner.concurrency.tasks import background
from helmrunner.kube.client import KubeClient
from helmrunner.kube.config import ClusterConfig
from helmrunner.operations.read import listing
from helmrunner.operations.read.sources import states, usage
from helmrunner.projects.watch import ProjectWatch
from helmrunner.release.projects import ProjectSet
from helmrunner.server import source_cache, watch_outage
from helmrunner.server.auth.authentication import User
from helmrunner.server.auth.authorization import Authorizer, Permission
from helmrunner.server.http.errors import HttpError
from helmrunner.server.release_cache import ReleaseCache
from helmrunner.server.settings import Settings
from helmrunner.server.source_access import Access, Restrictions
from tests.support import faulty_proxy
from tests.support.projects import project_set
from tests.support.reported_sources import (
    CHANGED,
    URL,
    chart_of,
    create,
    failed,
    fetched,
    source,
    user_of,
)
from tests.support.server import rule
from tests.support.waiting import eventually

REPO = "HelmRepository"
OWN, SHARED = source(REPO, "own", namespace="team"), source(REPO, "shared")
REGISTRY = source(REPO, "shared", type="oci", url="oci://example.invalid/all")
ABSENT, CHART = source(REPO, "absent"), source("HelmChart", "chart")
CHART["spec"]["sourceRef"] = {"kind": REPO, "name": "shared"}
NONE, PERMITS, FORBIDS = ProjectSet(), project_set(sources=[URL]), project_set(sources=["x://y"])


@pytest.mark.parametrize(
    ("named", "projects", "no_cross_namespace", "seen", "fetches"),
    [
        (SHARED, NONE, False, {"shared"}, True),
        (SHARED, NONE, True, set(), False),
        (SHARED, PERMITS, False, {"shared"}, True),
        (SHARED, FORBIDS, False, set(), False),
        (SHARED, None, False, set(), False),
        (ABSENT, NONE, False, {"absent"}, True),
        (ABSENT, PERMITS, False, set(), False),
        (CHART, PERMITS, False, {"chart", "shared"}, True),
        (CHART, FORBIDS, False, set(), False),
        (CHART, NONE, True, set(), False),
        (
            REGISTRY,
            project_set(sources=["oci://example.invalid/all/demo"]),
            False,
            {"shared"},
            True,
        ),
        (REGISTRY, project_set(sources=["oci://example.invalid/all/other"]), False, set(), False),
        (OWN, FORBIDS, True, {"own"}, False),
    ],
)
def test_naming_a_source_grants_only_what_the_controller_would(
    named, projects, no_cross_namespace, seen, fetches, tmp_path
):
    objects = [OWN, SHARED, CHART, *[named] * (named is not ABSENT)]
    known = [states.of_object(each["kind"], each) for each in objects]
    release = listing.summary_of(user_of(named, "web", namespace="team"))
    every = usage.of({each.ref: each for each in known}, [release])
    settings = Settings(
        cache_dir=tmp_path, tools=tmp_path, no_cross_namespace_refs=no_cross_namespace
    )
    restrictions = Restrictions(settings, every, {} if projects is None else {"team": projects})
    visible = Access(restrictions, every.sources, (), {"team"}, {"team"}).visible()
    assert {ref.key.name for ref in visible.sources} == seen
    assert restrictions.permits(every.uses[usage.parse_ref(release.source)][0]) == fetches


async def test_each_caller_sees_and_fetches_by_their_rights(
    server, users, kube, namespace, neighbour, project
):
    login = "https://me:hunter2@charts.example.invalid"
    status = failed(f"cannot get {login}", after=fetched())
    shared = source(REPO, "shared", status, namespace=neighbour, url=login)
    private = source("GitRepository", "private", fetched(), namespace=neighbour)
    paused = source("Bucket", "paused", fetched(), namespace=namespace, suspend=True)
    theirs = user_of(shared, "theirs", blocked=True)
    relayed = user_of(shared, "shared", namespace=namespace)
    relayed["status"] = failed(f"it is not ready: cannot get {login}", "SourceNotReady")
    stored = {"metadata": {"namespace": neighbour, "name": "stored"}, "message": f"got '{login}'"}
    about = {key: shared[key] for key in ("apiVersion", "kind")}
    about |= {"namespace": neighbour, "name": "shared"}
    await kube.create(EVENT, stored | {"involvedObject": about})
    await create(
        *(kube, shared, private, paused, theirs),
        chart_of(theirs, failed("no such version", "InvalidChartReference")),
        *(relayed, user_of(paused, "paused")),
    )
    lists_sources = rule("list", "*", group=SOURCE_GROUP)
    viewer, operator = [server.api(await users.token(role)) for role in ("viewer", "operator")]
    owner = server.api(await users.token(rules=[lists_sources], namespace=neighbour))
    admin = server.api(
        await users.token(rules=[rule("list", "helmreleases"), lists_sources], namespace=neighbour)
    )
    by_name = rule("create", "helmreleases/sync", resourceNames=["shared"])
    blind = server.api(await users.token(rules=[by_name]))

    async def seen(api, **query):
        answer = await api.get("/sources", **query)
        assert "hunter2" not in json.dumps(answer)
        return {each["name"]: each for each in answer["items"]}

    async def is_current():
        assert list(await seen(viewer)) == ["shared", "paused"]
        assert (await seen(admin))["shared"]["failingCharts"] == 1

    async def fetch(api, name="shared", kind=REPO, where=neighbour):
        return await api.call("POST", f"/sources/{kind}/{where}/{name}/fetch?timeout=1")

    await eventually(is_current)
    row = (await seen(viewer))["shared"]
    assert (row["limited"], row["url"], row["updated"], row["mayFetch"]) == (
        True,
        "",
        CHANGED,
        False,
    )
    assert (row["releases"], row["failingCharts"], row["message"]) == (1, 0, f"cannot get {URL}")
    assert "theirs" not in json.dumps(row)
    for path in ("", f"/{namespace}/shared", f"/{namespace}/shared/events"):
        text = json.dumps(await viewer.get(f"/releases{path}"))
        assert (URL in text, "hunter2" in text) == (True, False)
    for query in ({"search": "theirs"}, {"source": f"GitRepository/{neighbour}/private"}):
        assert await seen(viewer, **query) == {}
    assert list(await seen(viewer, failing="true", namespace=namespace)) == ["shared"]
    assert list(await seen(admin, search="theirs")) == ["shared"]
    row = (await seen(owner))["shared"]
    assert (row["url"], row["updated"], row["usedBy"], row["failingCharts"]) == (
        URL,
        CHANGED,
        [],
        0,
    )
    first = await owner.get("/sources", limit=1)
    assert (first["total"], first["failing"], len(first["items"])) == (2, 1, 1)
    assert list(await seen(owner, limit=1, **{"continue": first["continue"]})) == ["private"]
    (await owner.call("GET", "/sources?source=shared")).expect(422, "Kind/namespace/name")

    assert (await seen(operator))["shared"]["mayFetch"]
    for api in (viewer, owner):
        (await fetch(api)).expect(403, "may not patch helmrepositories 'shared'")
    exists, absent = [await fetch(operator, name, "GitRepository") for name in ("private", "none")]
    assert (exists.status, exists.text.replace("private", "none")) == (403, absent.text)
    (await fetch(operator, "paused", "Bucket", namespace)).expect(409, "it is suspended")
    (await fetch(operator, kind="Secret")).expect(422, "kind must be one of")
    answer = (await fetch(operator)).expect(200, "no controller has answered within 1s")
    assert (answer["outcome"], answer["previousRevision"]) == ("TimedOut", "r1")
    answer = (await fetch(blind)).expect(200)
    assert (answer["outcome"], answer["previousRevision"]) == ("TimedOut", "")
    asked = f"fetch asked for by {users.full_name('operator')}"
    assert asked in [each["message"] for each in await kube.list(EVENT, neighbour)]
    assert asked in server.log

    async def is_hidden():
        assert list(await seen(operator)) == ["paused"]

    async def request():
        return (await kube.get(HELM_REPOSITORY, neighbour, "shared"))["metadata"]["annotations"]

    await project(sources=["https://elsewhere.example.invalid"])
    await eventually(is_hidden)
    before = (await request())[meta.REQUESTED_AT]
    (await fetch(operator)).expect(403)
    assert (await request())[meta.REQUESTED_AT] == before
    for each in (namespace, neighbour):
        await kube.request("DELETE", HELM_RELEASE.path(each))


async def test_callers_share_one_list_and_a_kind_may_be_absent(kube, namespace, monkeypatch):
    web = listing.summary_of(user_of(source("Bucket", "b"), "web"))
    releases = SimpleNamespace(releases={"web": web}, changed=None)
    lists, pages = [], kube.pages

    def counted(resource, *arguments, **options):
        lists.append(resource.kind)
        absent = {"plural": "absent"} if resource.kind == "Bucket" else {}
        return pages(replace(resource, **absent), *arguments, **options)

    monkeypatch.setattr(kube, "pages", counted)
    monkeypatch.setattr(source_cache, "_RETRY_SECONDS", 600)
    cache, added = source_cache.SourceCache(kube), usage.parse_ref(f"{REPO}/{namespace}/new")
    try:
        first = await cache.usage(releases)
        await create(kube, source(REPO, "new", namespace=namespace))

        async def has_it():
            return added in (await cache.usage(releases)).sources

        await eventually(has_it)
    finally:
        await cache.aclose()
    assert "does not serve the kind" in first.sources[usage.parse_ref("Bucket/shop/b")].message
    assert (sorted(lists), cache.notes) == (sorted(usage.SOURCE_KINDS), [])


async def test_a_watch_that_is_down_gives_its_cause_and_no_old_state(
    kube, namespace, tmp_path, monkeypatch
):
    monkeypatch.setattr(watch_outage, "_GRACE_SECONDS", 0)
    monkeypatch.setattr(source_cache, "_USAGE_SECONDS", 0)
    files = source("Bucket", "files", fetched(), namespace=namespace)
    await create(kube, files, user_of(files, "web"))
    ref = usage.parse_ref(f"Bucket/{namespace}/files")

    async def shows(expected):
        async def check():
            try:
                found = (await sources.usage(releases)).sources[ref].state, *sources.notes
            except HttpError as error:
                found = error.status_code, error.detail
            assert found == expected

        await eventually(check)

    async with contextlib.AsyncExitStack() as stack:
        proxy = await stack.enter_async_context(faulty_proxy.serve(kube, tmp_path))
        own = await stack.enter_async_context(KubeClient(ClusterConfig.load(proxy.kubeconfig)))
        releases = ReleaseCache(own, await stack.enter_async_context(ProjectWatch(own)))
        sources = source_cache.SourceCache(own)
        stack.push_async_callback(sources.aclose)
        no_releases = 503, "cannot watch the releases: injected fault"
        no_buckets = "Unknown", "the server cannot watch Bucket: injected fault"
        await stack.enter_async_context(background(releases.run()))
        for plural, expected, is_ready in (
            ("helmreleases", no_releases, False),
            ("buckets", no_buckets, True),
            ("helmreleases", no_releases, True),
        ):
            fault = proxy.fail(plural)
            proxy.cut_watches()
            await shows(expected)
            assert (not releases.why_not_ready) == is_ready
            fault.end()
            await shows(("Ready",))

        monkeypatch.setattr("helmrunner.server.http.errors._REVIEW_SECONDS", 0.05)
        proxy.fail("reviews", faulty_proxy.SILENCE)
        with pytest.raises(HttpError, match=r"503.*is not available: it has not answered"):
            await Authorizer(own, seconds=0).require(
                User.of({"username": "ann"}), Permission.LIST, ref.key
            )
    await kube.request("DELETE", HELM_RELEASE.path(namespace))
