"""Runs the Action's last step in a real checkout, against a mock of GitHub's API."""

import asyncio
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from aiohttp import web

from tests.support import http_server

ACTION = Path(__file__).parents[2] / ".github/actions/diff"
DEFINITION = yaml.safe_load((ACTION / "action.yml").read_text())
BOT, PERSON = {"login": "github-actions[bot]", "type": "Bot"}, {"login": "ann", "type": "User"}
COMMENTS = "/repos/shop/fleet/issues/7/comments"
# Most tests replace helmrunner with this, since the real one is slow to start.
STAND_IN = """#!/bin/sh
printf '%s\\n' "$@" "token=$INPUT_TOKEN" > "$RUNNER_TEMP/arguments"
printf %s "$OUTPUT"
exit "$STATUS"
"""


def git(folder, *arguments):
    identity = "-c", "user.name=Test", "-c", "user.email=test@example.com"
    command = ["git", "-C", folder, *identity, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def commit(folder, name, colour):
    body = {"apiVersion": "v1", "kind": "ConfigMap", "data": {"colour": colour}}
    body["metadata"] = {"name": name, "namespace": "shop"}
    (folder / "apps" / f"{name}.yaml").write_text(yaml.dump(body))
    git(folder, "add", ".")
    git(folder, "commit", "-m", colour)
    return git(folder, "rev-parse", "HEAD")


@pytest.fixture
def checkout(tmp_path):
    """One commit of a branch, as actions/checkout fetches it. The base has moved on since."""
    origin, folder = tmp_path / "origin", tmp_path / "checkout"
    (origin / "apps").mkdir(parents=True)
    git(origin, "init", "-b", "main")
    commit(origin, "web", "red")
    git(origin, "switch", "-c", "topic")
    head = commit(origin, "web", "blue")
    git(origin, "switch", "main")
    commit(origin, "later", "green")
    git(tmp_path, "clone", "--depth=1", "--branch=topic", origin.as_uri(), folder)
    return SimpleNamespace(folder=folder, head=head)


@pytest.fixture
async def github():
    state = SimpleNamespace(comments=[], user=BOT, write_status=200)

    async def user(request):
        return web.json_response(state.user, status=403 if state.user is BOT else 200)

    async def comments(request):
        assert request.headers["Authorization"] == "Bearer the-token"
        if request.method == "GET":
            size, page = int(request.query["per_page"]), int(request.query["page"])
            return web.json_response(state.comments[(page - 1) * size : page * size])
        if state.write_status == 200 and request.method == "POST":
            state.add((await request.json())["body"], state.user)
        elif state.write_status == 200 and request.method == "PATCH":
            state.comments[int(request.path.rpartition("/")[2]) - 1] |= await request.json()
        return web.json_response({}, status=state.write_status)

    def add(body, author):
        state.comments.append({"id": len(state.comments) + 1, "body": body, "user": author})
        server.files[f"/repos/shop/fleet/issues/comments/{len(state.comments)}"] = comments

    async with http_server.serve() as server:
        server.files |= {"/user": user, COMMENTS: comments}
        state.url, state.add = server.url, add
        yield state


@pytest.fixture
def action(checkout, github, tmp_path):
    programs = tmp_path / "helmrunner-venv/bin"
    programs.mkdir(parents=True)
    (programs / "python").symlink_to(sys.executable)
    (programs / "helmrunner").write_text(STAND_IN)
    (programs / "helmrunner").chmod(0o755)
    step = DEFINITION["runs"]["steps"][-1]
    summary, outputs = tmp_path / "summary", tmp_path / "outputs"

    async def run(output="a diff", status=1, *, real=False, number="7", **inputs):
        if real:
            (programs / "helmrunner").unlink()
            (programs / "helmrunner").symlink_to(Path(sys.executable).with_name("helmrunner"))
        context = {
            "github.base_ref": "main",
            "github.token": "the-token",
            "github.event.pull_request.number": number,
            "github.event.pull_request.head.sha": checkout.head,
        }

        def evaluate(text):
            return re.sub(r"\${{ (\S+) }}", lambda match: context[match[1]], text)

        for name, declared in DEFINITION["inputs"].items():
            context[f"inputs.{name}"] = inputs.get(name, evaluate(declared.get("default", "apps")))
        environment = {name: evaluate(value) for name, value in step["env"].items()} | {
            "RUNNER_TEMP": str(tmp_path),
            "GITHUB_ACTION_PATH": str(ACTION),
            "GITHUB_API_URL": github.url,
            "GITHUB_SERVER_URL": github.url,
            "GITHUB_REPOSITORY": "shop/fleet",
            "GITHUB_RUN_ID": "1",
            "GITHUB_STEP_SUMMARY": str(summary),
            "GITHUB_OUTPUT": str(outputs),
            "OUTPUT": output,
            "STATUS": str(status),
        }
        summary.write_text("")
        outputs.write_text("")
        ran = await asyncio.to_thread(
            subprocess.run,
            ["bash", "-eo", "pipefail", "-c", step["run"]],
            cwd=checkout.folder,
            env=os.environ | environment,
            capture_output=True,
            text=True,
        )
        assert "Traceback" not in ran.stderr, ran.stderr
        seen = {"summary": summary.read_text(), "outputs": outputs.read_text()}
        return SimpleNamespace(code=ran.returncode, log=ran.stdout + ran.stderr, **seen)

    return run


async def test_a_shallow_checkout_is_compared_with_its_merge_base(action, github, tools):
    ran = await action(real=True)
    assert (ran.code, ran.outputs) == (0, "differs=true\n"), ran.log
    (comment,) = github.comments
    assert "-  colour: red\n+  colour: blue" in comment["body"]
    assert "later" not in comment["body"]
    assert comment["body"].endswith(ran.summary)


@pytest.mark.parametrize("user", [BOT, {"login": "robot", "type": "User"}])
async def test_only_its_own_comment_is_updated_on_any_page(action, github, user):
    github.user = user
    await action()
    first = github.comments.pop()["body"]
    for _ in range(120):
        github.add(first, PERSON)
    github.add(f"> {first}", user)
    github.add(first, user)
    ran = await action("no differences", 0)
    assert (ran.code, ran.outputs) == (0, "differs=false\n")
    updated = [each["id"] for each in github.comments if "no differences" in each["body"]]
    assert updated == [len(github.comments)] == [122]


async def test_each_path_or_id_has_its_comment(action, github):
    for inputs in {}, {"path": "apps/web"}, {"id": "live"}, {"id": "live", "path": "other"}:
        await action(**inputs)
    assert len(github.comments) == 3


@pytest.mark.parametrize(("status", "code", "level"), [(403, 0, "warning"), (500, 2, "error")])
async def test_only_a_read_only_token_may_fail_to_comment(action, github, status, code, level):
    github.write_status = status
    ran = await action()
    assert ran.code == code
    assert f"::{level}::The diff is only in the job summary" in ran.log
    assert "a diff" in ran.summary


async def test_a_failure_replaces_the_comment_and_fails_the_job(action, github):
    ran = await action("half a diff", 2)
    assert (ran.code, ran.outputs) == (2, "")
    assert "half a diff" in github.comments[0]["body"]
    crashed = await action("", 1)
    assert crashed.code == 2
    (comment,) = github.comments
    assert "The diff failed" in comment["body"]


async def test_a_gate_fails_the_job_after_the_comment(action, github):
    gate = {"fail-on": "critical"}
    assert (await action("harmless", 0, **gate)).code == 0
    ran = await action("a finding", 1, **gate)
    assert (ran.code, ran.outputs) == (1, "")
    assert "a finding" in github.comments[0]["body"]
    assert (await action(arguments="--fail-on critical")).code == 2


async def test_history_that_cannot_be_fetched_is_refused(action, checkout, tmp_path):
    git(checkout.folder, "remote", "set-url", "origin", tmp_path / "gone")
    ran = await action()
    assert ran.code == 2
    assert "`fetch-depth: 0`" in ran.log


async def test_a_checkout_of_the_base_is_refused(action, checkout):
    git(checkout.folder, "fetch", "origin", "main")
    git(checkout.folder, "switch", "--detach", "FETCH_HEAD")
    ran = await action()
    assert ran.code == 2
    assert "does not contain the pull request's commit" in ran.log


async def test_inputs_stay_text_and_the_token_stays_here(action, github, tmp_path):
    path = "$(echo a) <b>"
    await action(path=path, server=github.url, arguments="--var 'a=$HOME b'")
    assert (tmp_path / "arguments").read_text().splitlines() == [
        *("diff", "-f", path, f"--server={github.url}", "--yes", "--var", "a=$HOME b"),
        *("-o", "markdown", "token="),
    ]
    assert "$(echo a) &lt;b&gt;" in github.comments[0]["body"]
    assert "${{" not in json.dumps([each.get("run") for each in DEFINITION["runs"]["steps"]])


async def test_without_a_pull_request_there_is_only_the_summary(action, github):
    ran = await action(number="")
    assert (ran.code, github.comments) == (0, [])
    assert "a diff" in ran.summary
