"""Runs `helmrunner diff`, and keeps its output in one comment of the pull request."""

import hashlib
import html
import itertools
import json
import os
import secrets
import shlex
import subprocess
import sys
import urllib.request
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.error import HTTPError

EXIT_ERROR = 2
PAGE_SIZE = 100
# The token leaves the environment, so that neither helmrunner nor git gets it.
TOKEN = os.environ.pop("INPUT_TOKEN")


class DiffError(Exception):
    """There is no diff to show."""


def main() -> int:
    name = os.environ["INPUT_ID"] or os.environ["INPUT_PATH"]
    try:
        status, text = diff()
    except DiffError as error:
        annotate("error", str(error))
        # The comment is replaced all the same, since an earlier diff would pass for this one.
        status, text = EXIT_ERROR, "> [!CAUTION]\n> The diff failed. The job's log has the cause."
    body = f"{heading(name)}\n\n{text}\n\n{footer()}\n"
    append("GITHUB_STEP_SUMMARY", body)
    gate = os.environ["INPUT_FAIL_ON"]
    if status != EXIT_ERROR and not gate:
        append("GITHUB_OUTPUT", f"differs={json.dumps(bool(status))}\n")
    if number := os.environ["PULL_REQUEST"]:
        try:
            publish(number, name, body)
        except OSError as error:
            read_only = isinstance(error, HTTPError) and error.code == HTTPStatus.FORBIDDEN
            message = f"The diff is only in the job summary, since the comment failed: {error}."
            if not read_only:
                annotate("error", message)
                return EXIT_ERROR
            annotate("warning", f"{message} It needs `pull-requests: write`, which forks lack.")
    if gate and status == 1:
        annotate("error", f"A finding reaches the severity {gate}.")
    return status if gate or status == EXIT_ERROR else 0


def diff() -> tuple[int, str]:
    if not (path := os.environ["INPUT_PATH"]):
        raise DiffError("The input `path` is required.")
    try:
        arguments = shlex.split(os.environ["INPUT_ARGUMENTS"])
    except ValueError as error:
        raise DiffError(f"The input `arguments` is malformed: {error}.") from None
    if any(each.startswith("--fail-on") for each in arguments):
        raise DiffError("Give the input `fail-on`, since in `arguments` it would not fail the job.")
    arguments += [f"--fail-on={gate}"] if (gate := os.environ["INPUT_FAIL_ON"]) else []
    server = os.environ["INPUT_SERVER"]
    against = [f"--server={server}", "--yes"] if server else [f"--base={fetch_base()}"]
    program = Path(sys.executable).with_name("helmrunner")
    command = [str(program), "diff", "-f", path, *against, *arguments, "-o", "markdown"]
    # Messages quote the pull request's files, which the runner must not take for its commands.
    resume = secrets.token_hex()
    print(f"::stop-commands::{resume}", flush=True)
    ran = subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8")
    print(f"::{resume}::", flush=True)
    # A crash of Python exits 1 too, but prints no diff.
    if ran.returncode not in (0, 1, EXIT_ERROR) or not ran.stdout.strip():
        raise DiffError(f"helmrunner diff exited {ran.returncode} without a diff.")
    return ran.returncode, ran.stdout.strip()


def fetch_base() -> str:
    """Fetches what the merge base needs, unless the checkout has it. Returns the base's ref."""
    if not (branch := os.environ["INPUT_BASE"]):
        raise DiffError("Outside a pull request, the input `base` must name a branch.")
    asked = git("rev-parse", "--is-shallow-repository")
    if asked.returncode:
        raise DiffError(f"Run actions/checkout first: {asked.stderr}")
    shallow, ref = asked.stdout.strip() == "true", f"refs/remotes/origin/{branch}"
    if shallow or git("show-ref", "--verify", ref).returncode:
        depth = ["--unshallow"] if shallow else []
        fetched = git("fetch", "--no-tags", *depth, "origin", f"+refs/heads/{branch}:{ref}")
        if fetched.returncode:
            raise DiffError(
                f"The history of {branch} is not in the checkout, and cannot be fetched. "
                f"Give actions/checkout `fetch-depth: 0`. {fetched.stderr}"
            )
    # On pull_request_target the checkout is the base, which would never differ from itself.
    head = os.environ["HEAD_COMMIT"]
    if head and git("merge-base", "--is-ancestor", head, "HEAD").returncode:
        raise DiffError(f"The checkout does not contain the pull request's commit {head}.")
    return f"origin/{branch}"


def git(*arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(["git", *arguments], capture_output=True, text=True, errors="replace")


def heading(name: str) -> str:
    # Markdown is not read inside a line that starts with a block's tag.
    return f"<h2>helmrunner diff: <code>{html.escape(' '.join(name.split())[:200])}</code></h2>"


def footer() -> str:
    run = "{GITHUB_SERVER_URL}/{GITHUB_REPOSITORY}/actions/runs/{GITHUB_RUN_ID}"
    commit = os.environ["HEAD_COMMIT"] or os.environ["GITHUB_SHA"]
    return f"<sub>Commit {commit}, [log]({run.format_map(os.environ)})</sub>"


def publish(number: str, name: str, body: str) -> None:
    marker = f"<!-- helmrunner-diff {hashlib.sha256(name.encode()).hexdigest()[:16]} -->"
    issues = f"/repos/{os.environ['GITHUB_REPOSITORY']}/issues"
    comment = {"body": f"{marker}\n{body}"}
    if found := find_comment(f"{issues}/{number}/comments", marker):
        request("PATCH", f"{issues}/comments/{found}", comment)
    else:
        request("POST", f"{issues}/{number}/comments", comment)


def find_comment(path: str, marker: str) -> int | None:
    """Checks the author too, since the token could edit a person's copy of the comment."""
    login = own_login()
    for page in itertools.count(1):
        comments = request("GET", f"{path}?per_page={PAGE_SIZE}&page={page}")
        for each in comments:
            author = each["user"] or {}
            own = author.get("login") == login if login else author.get("type") == "Bot"
            if own and each["body"].startswith(marker):
                return int(each["id"])
        if len(comments) < PAGE_SIZE:
            break
    return None


def own_login() -> str:
    """Empty for the token of a workflow or an app, which may not ask and comments as a bot."""
    try:
        return str(request("GET", "/user")["login"])
    except HTTPError as error:
        if error.code != HTTPStatus.FORBIDDEN:
            raise
        return ""


def request(method: str, path: str, body: object = None) -> Any:
    url, data = os.environ["GITHUB_API_URL"] + path, json.dumps(body).encode() if body else None
    headers = {
        "Accept": "application/vnd.github+json",
        "Authorization": f"Bearer {TOKEN}",
        "Content-Type": "application/json",
    }
    asked = urllib.request.Request(url, data, headers, method=method)
    with urllib.request.urlopen(asked, timeout=60) as response:
        return json.load(response)


def append(variable: str, text: str) -> None:
    with Path(os.environ[variable]).open("a", encoding="utf-8") as file:
        file.write(text)


def annotate(level: str, message: str) -> None:
    print(f"::{level}::{' '.join(message.split()).replace('%', '%25')}", flush=True)


if __name__ == "__main__":
    sys.exit(main())
