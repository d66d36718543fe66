"""The import hook serves old paths and names, and the project itself uses none."""

import ast
import dataclasses
import importlib
import importlib.util
import inspect
import subprocess
import sys
from unittest import mock

import pytest

from helmrunner._compat import table


def python(program):
    return subprocess.check_output([sys.executable, "-c", program], text=True).split()


def successor(module):
    return "helmrunner." + table.MODULES.get(module, module)


def test_every_form_of_import_gives_todays_module():
    program = """
import helmrunner.api.yaml
from helmrunner.api import yaml
from helmrunner.api.yaml import load
import helmrunner.formats.yaml as today
print(helmrunner.api.yaml is today, yaml is today, load is today.load)
"""
    assert python(program) == ["True"] * 3


def test_a_star_import_includes_renamed_names():
    assert python("from helmrunner.release.policy import *; print(FailurePolicy.__name__)") == [
        "RemediationPolicy"
    ]


def test_patching_an_old_name_patches_the_new_one():
    from helmrunner.release import remediation

    real = remediation.RemediationPolicy
    with mock.patch("helmrunner.release.policy.FailurePolicy", "patched"):
        assert remediation.RemediationPolicy == "patched"
    assert remediation.RemediationPolicy is real


def test_a_renamed_member_answers_to_its_old_name():
    from helmrunner.api.helmrelease import HelmRelease

    old = importlib.import_module("helmrunner.release.policy")
    spec = {"spec": {"interval": "1h"}, "status": {"lastAttemptedReleaseAction": "install"}}
    policy = old.FailurePolicy.active(HelmRelease.parse({"metadata": {"name": "web"}} | spec))
    assert policy.exhaustion == policy.stall_message != ""


@pytest.mark.parametrize("path", table.PARAMETERS)
async def test_a_renamed_parameter_is_accepted_by_its_old_name(path):
    module, name = path.split(":")
    function = importlib.import_module(f"helmrunner.{module}")
    for part in name.split("."):
        function = getattr(function, part)
    for old, new in table.PARAMETERS[path].items():
        assert new in inspect.signature(function).parameters
        # Python names the first keyword that it does not know, which is `old` without the hook.
        with pytest.raises(TypeError, match="unexpected keyword argument 'unknown'"):
            await function(**{old: None}, unknown=None)


def test_a_renamed_field_can_be_given_read_and_replaced():
    old = importlib.import_module("helmrunner.operations.verdicts")
    outcome = old.Verdict("failed", "no chart", patience=5)
    assert (outcome.patience, outcome.grace_seconds) == (5, 5)
    assert dataclasses.replace(outcome, patience=7).grace_seconds == 7


def test_a_moved_program_still_runs_by_its_old_name(tmp_path):
    index = tmp_path / "index.yaml"
    index.write_text("apiVersion: v1\nentries:\n  web:\n  - {version: 1.2.3, urls: [web.tgz]}\n")
    command = [sys.executable, "-m", "helmrunner.sources.index_parser", index]
    assert b"web" in subprocess.check_output(command)


def test_the_hook_loads_nothing_else():
    loaded = python("import sys, helmrunner; print(*(m for m in sys.modules if 'helmrunner' in m))")
    assert all(name == "helmrunner" or "._compat" in name for name in loaded)


def test_no_module_defines_an_old_name():
    """The module's own definition would hide the table's."""
    for old in table.NAMES:
        module, name = old.split(":")
        loaded = importlib.import_module(successor(module))
        if hasattr(loaded, "__path__"):
            assert not importlib.util.find_spec(f"{loaded.__name__}.{name}"), old
        if name in vars(loaded):
            target, new = table.NAMES[old].split(":")
            assert vars(loaded)[name] is getattr(
                importlib.import_module(f"helmrunner.{target}"), new
            )


@pytest.mark.parametrize("folder", ["helmrunner", "tests", "hack"])
def test_the_project_imports_no_old_path_or_name(pytestconfig, folder):
    old = {f"helmrunner.{module}" for module in table.MODULES}
    for path in table.NAMES:
        module, name = path.split(":")
        old.add(f"{successor(module)}.{name}")
    found = [
        f"{path}: {node.module}.{alias.name}"
        for path in (pytestconfig.rootpath / folder).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
        if {node.module, f"{node.module}.{alias.name}"} & old
    ]
    assert not found
