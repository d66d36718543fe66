import html
import re

import pytest
from markdown_it import MarkdownIt

from helmrunner.api.resources import Key
from helmrunner.cli.output.markdown import of_report
from helmrunner.compare import unified
from helmrunner.operations.preview.run import parse_diff
from helmrunner.preview.diff import ReleaseDiff, Report
from helmrunner.server import models

WEB = Key("apps", "web")


def workload(version="1", *, kind="Deployment", checksum="a", **spec):
    labels = {"helm.sh/chart": f"web-{version}", "app.kubernetes.io/version": version}
    template = {"metadata": {"annotations": {"checksum/config": checksum}}}
    metadata = {"name": "web", "labels": labels}
    spec = {"template": template, **spec}
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": metadata, "spec": spec}


def config(name="web", **data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}


def release(before, after, key=WEB, secrets=(), **others):
    return ReleaseDiff(key, tuple(unified.between(before, after, secrets)), **others)


def page(text):
    return MarkdownIt("commonmark").enable("table").render(text)


def rows(text):
    found = (re.findall("<td>(.*)</td>", row) for row in page(text).split("<tr>")[2:])
    return [[html.unescape(re.sub("<.*?>", "", cell)) for cell in row] for row in found]


def hunks(text):
    return "".join(re.findall("```diff\n(.*?)```", text, re.DOTALL))


def test_it_opens_with_a_table_whose_first_rows_matter_most():
    releases = [
        release([], [config()], Key("apps", "new"), presence="added", cluster="staging"),
        ReleaseDiff(Key("apps", "db"), unknown=("Secret db",), warnings=("w",), cluster="staging"),
        ReleaseDiff(Key("apps", "same"), cluster="staging"),
        release([config()], [], presence="removed", cluster="production"),
        ReleaseDiff(Key("apps", "bad"), errors=("no chart",), cluster="staging"),
    ]
    plain = [release([config(a="1")], [config(a="2")], Key("flux", "apps"), cluster="staging")]
    text = of_report(Report(releases, plain, base="main"))
    assert text.startswith("| Cluster |")
    assert rows(text) == [
        ["staging", "apps/bad", "not compared", ""],
        ["production", "apps/web", "to be removed, 1 to remove", ""],
        ["staging", "apps/new", "new, 1 to add", ""],
        ["staging", "apps/db", "1 change of unknown effect", "1 warning"],
        ["staging", "Kustomization flux/apps", "1 to change", ""],
    ]
    assert "1 Kustomization and 3 releases: 1 to add, 1 to change, 1 to remove" in text
    assert "- **Changed, with an unknown effect:** `Secret db`" in text
    assert "prune" not in text


def test_no_differences_are_claimed_only_if_everything_was_compared():
    assert of_report(Report(base="main")) == "There are no differences from `main`."
    text = of_report(Report(errors=["a cycle"], warnings=["careful"], base="main"))
    assert text.startswith("> [!CAUTION]\n> - **Error:** `a cycle`\n\n> [!WARNING]\n")
    assert "no differences" not in text
    assert "no differences" not in of_report(Report([ReleaseDiff(WEB, errors=("no chart",))]))


def test_version_labels_are_folded_but_counted():
    diff = release([workload("1")], [workload("2")])
    text = of_report(Report([diff]))
    assert rows(text) == [["apps/web", "1 to change", "only version labels and checksums"]]
    assert not hunks(text)
    assert "<details><summary>Version labels and checksums of 1 object" in text
    assert "helm.sh/chart: web-1 -> web-2" in text
    assert "+    helm.sh/chart: web-2\n" in diff.dump()["objects"][0]["diff"]


def test_a_real_change_is_shown_without_the_labels_and_a_checksum_restarts_pods():
    diff = release([workload("1", replicas=1)], [workload("2", checksum="b", replicas=2)])
    text = of_report(Report([diff]))
    assert re.findall("^[-+].*", hunks(text), re.MULTILINE) == ["-  replicas: 1", "+  replicas: 2"]
    assert rows(text) == [["apps/web", "1 to change", "Pods restart"]]
    assert "- Pods restart: `Deployment/web`" in text
    from_server = parse_diff(models.Diff.model_validate(diff.dump()).model_dump())
    assert of_report(Report([from_server])) == text


def test_pods_that_are_replaced_by_hand_do_not_restart():
    manual = {"kind": "StatefulSet", "updateStrategy": {"type": "OnDelete"}}
    diff = release([workload(**manual)], [workload(checksum="b", **manual)])
    assert "restart" not in of_report(Report([diff]))


@pytest.mark.parametrize(
    "make",
    [
        lambda labels: workload(selector={"matchLabels": labels}),
        lambda labels: workload(kind="Service", selector=labels),
        lambda labels: workload(volumeClaimTemplates=[{"metadata": {"labels": labels}}]),
        lambda labels: workload(kind="Job", template={"metadata": {"labels": labels}}),
        lambda labels: config(**labels),
    ],
)
def test_a_version_that_selects_or_cannot_change_is_not_folded(make):
    text = of_report(Report([release([make({"chart": "web-1"})], [make({"chart": "web-2"})])]))
    assert "chart: web-2" in hunks(text)
    assert "labels and checksums" not in text


def test_folded_values_are_masked():
    before, after = workload(checksum="old-password"), workload(checksum="new-password")
    diff = release([before], [after], secrets={"old-password", "new-password"})
    assert "-password" not in of_report(Report([diff])) + str(diff.dump())


@pytest.mark.parametrize("name", ["a|b\\|c", "`` <img src=x> *a*", "|\n\n# [a](b) <b> _c_ `"])
def test_text_stays_text(name):
    diff = release([], [config(name, text=f"```\n{name}")], Key("", name), cluster=name)
    text = of_report(Report([diff], errors=[name], warnings=[name], base=name))
    shown = " ".join(name.split())
    assert rows(text) == [[shown, shown, "1 to add", ""]]
    tags = set(re.findall(r"<(\w+)", page(text)))
    assert not tags & {"img", "b", "a", "em", "h1"}


def test_500_releases_fit_one_comment_and_the_removed_one_stays_in_it():
    objects = release([config(a="1")], [config(a="ü" * 300)]).objects * 5
    many = [ReleaseDiff(Key("a" * 40, f"app-{n}"), objects) for n in range(499)]
    gone = release([config()], [], presence="removed")
    messages = ["é" * 5000] * 100
    text = of_report(Report([*many, gone], errors=messages, warnings=messages, base="main"))
    assert 50_000 < len(text.encode()) <= 60_000
    assert rows(text)[0][0] == "apps/web"
    assert "500 releases: 2495 to change, 1 to remove" in text
    assert f"**Left out:** {500 - len(rows(text))} more rows" in text
    assert f"**Left out:** the details of {500 - text.count('### ')} more" in text
    assert f"**Left out:** {100 - text.count('**Error:**')} more errors" in text
    assert "[3500 characters left out]" in text
    assert hunks(text)


def test_one_huge_release_leaves_room_for_the_next():
    huge = ReleaseDiff(Key("apps", "huge"), release([], [config()]).objects * 5000)
    text = of_report(Report([huge, release([config(a="1")], [config(a="2")])]))
    assert len(text.encode()) <= 60_000
    assert re.search(r"\*\*Left out:\*\* \d+ more items", text)
    assert "### `apps/web`: 1 to change" in text
    assert "+  a: " in hunks(text)
