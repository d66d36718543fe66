"""These keep the Dockerfile in step with the rest. hack/try-image builds and runs it."""

import re
import tomllib

import pytest
import yaml

from helmrunner.tools import pinned


@pytest.fixture
def root(pytestconfig):
    return pytestconfig.rootpath


@pytest.fixture
def dockerfile(root):
    return (root / "Dockerfile").read_text()


def test_the_programs_are_those_that_the_tests_use(dockerfile):
    arguments = dict(re.findall(r"^ARG (\w+)=(.*)", dockerfile, re.MULTILINE))
    fetched = re.findall(r'"([\w-]+)==\$\{(\w+)\}"', dockerfile)
    assert {package: arguments[name] for package, name in fetched} == pinned.COSIGN | {
        package: pinned.PACKAGES[package] for package in ("kubernetes-helm", "kustomize")
    }
    assert f"{pinned.OVERRIDE}=" in dockerfile


def test_the_build_gets_what_it_copies_and_no_more(dockerfile, root):
    lines = re.findall(r"^COPY (?!--from)(.*) \S+$", dockerfile, re.MULTILINE)
    copied = set(" ".join(lines).split())
    assert copied == set(re.findall(r"^!(.*)", (root / ".dockerignore").read_text(), re.MULTILINE))
    assert all((root / name).exists() for name in copied)


def test_the_chart_matches_the_image(dockerfile, root, chart):
    user = yaml.safe_load((chart / "values.yaml").read_text())["user"]
    assert f"\nUSER {user}:{user}\n" in dockerfile
    assert f"useradd --uid {user} " in dockerfile
    version = tomllib.loads((root / "pyproject.toml").read_text())["project"]["version"]
    assert yaml.safe_load((chart / "Chart.yaml").read_text())["appVersion"] == version
