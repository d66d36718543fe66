"""A program that was written against a release keeps working."""

import importlib
import json
import re
from pathlib import Path

import pytest

from helmrunner._compat import table
from tests.compat import surface

RELEASES = {
    path.stem: json.loads(path.read_text())
    for path in sorted(Path(__file__).with_name("releases").glob("*.json"))
}
# No program can use these packages' classes without the running controller.
CLASSES_MAY_CHANGE = ("helmrunner.controller.releases", "helmrunner.helm.gateway")
MISSING = object()


def accepts(now, before):
    """Whether every call that fits the signature `before` also fits `now`."""
    (kind, *new), (old_kind, *old) = now.split(), before.split()
    new_positions = [word for word in new if word[0] not in ":*"]
    for index, word in enumerate(word for word in old if word[0] not in ":*"):
        if word.rstrip("=") != "".join(new_positions[index : index + 1]).rstrip("="):
            return False
    is_optional = {word.strip(":="): word.endswith("=") or word[0] == "*" for word in new}
    was_optional = {word.strip(":="): word.endswith("=") or word[0] == "*" for word in old}
    return (
        kind == old_kind
        and was_optional.keys() <= is_optional.keys()
        and all(is_optional[name] or was_optional.get(name) is False for name in is_optional)
    )


def breaks(name, now, before):
    if now is MISSING:
        yield f"{name} is gone"
    elif isinstance(before, dict) and isinstance(now, dict):
        for member, was in before.items():
            yield from breaks(f"{name}.{member}", now.get(member, MISSING), was)
    elif isinstance(before, list):
        yield from (f"{name} no longer a {base}" for base in before if base not in now)
    elif now != before:
        are_functions = all(str(each).startswith(("def", "async")) for each in (now, before))
        renamed = table.PARAMETERS.get(name.removeprefix("helmrunner.").removesuffix(".()"), {})
        translated = re.sub(r"\w+", lambda word: renamed.get(word[0], word[0]), str(before))
        if not (are_functions and accepts(now, translated)):
            yield f"{name} was `{before}`, and is `{now}`"


@pytest.mark.parametrize("release", RELEASES)
def test_modules_names_and_signatures_remain(release):
    found = []
    for path, names in RELEASES[release]["modules"].items():
        try:
            module = importlib.import_module(path)
        except ModuleNotFoundError as error:
            found.append(f"{path}: {error}")
            continue
        for name, before in names.items():
            if not (isinstance(before, dict) and path.startswith(CLASSES_MAY_CHANGE)):
                now = surface.describe(getattr(module, name)) if hasattr(module, name) else MISSING
                found += breaks(f"{path}:{name}", now, before)
    assert not found, "\n".join(found)


@pytest.mark.parametrize("release", RELEASES)
def test_commands_keep_their_flags_and_require_no_new_one(release):
    now = surface.commands()
    for command, before in RELEASES[release]["commands"].items():
        for flag, was in before.items():
            assert now[command].get(flag) in (was, was.replace(" required", "")), (command, flag)
        added = now[command].keys() - before.keys()
        assert not [flag for flag in added if "required" in now[command][flag]], command


@pytest.mark.parametrize("release", RELEASES)
def test_routes_keep_their_parameters_and_require_no_new_one(release):
    now = surface.routes()
    for route, before in RELEASES[release]["routes"].items():
        assert before.keys() <= now[route].keys(), route
        assert not [name for name in now[route] if now[route][name] > before.get(name, False)]


@pytest.mark.parametrize(
    ("before", "now", "accepted"),
    [
        ("def a b=", "def a b= c= :d=", True),
        ("def a :b", "def a= b=", True),
        ("def a", "async a", False),
        ("def a b", "def b a", False),
        ("def a b", "def a :b", False),
        ("def a b=", "def a b", False),
        ("def a", "def a :b", False),
        ("def a :b=", "def a", False),
        ("def *rest", "def", False),
    ],
)
def test_a_changed_signature_is_noticed(before, now, accepted):
    assert accepts(now, before) is accepted
