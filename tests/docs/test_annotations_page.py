"""docs/reference/annotations.md must list every annotation and label that the code uses."""

import importlib
import re
from pathlib import Path
from types import SimpleNamespace

import pytest

from helmrunner.controller.releases import events

ROOT = Path(__file__).parents[2]
KEY = re.compile(
    r"(?<![\w./-])(?:[a-z]+\.)*(?:helmrunner\.io|fluxcd\.io|helm\.sh|kubernetes\.io)/[\w-]+"
)
# API versions and the types of Secrets are written like keys.
NOT_A_KEY = re.compile(r".*/v\d\w*|helm\.sh/release|kubernetes\.io/(dockerconfigjson|tls)")


def keys_in(text):
    return {key for key in KEY.findall(text) if not NOT_A_KEY.fullmatch(key)}


@pytest.fixture(scope="module")
def used():
    """The keys that are spelt out in the code, or that it builds from a prefix."""
    texts = [(ROOT / "charts/helmrunner/values.yaml").read_text()]
    for file in ROOT.glob("helmrunner/**/*.py"):
        if "_compat" in file.parts:
            continue
        texts.append(source := file.read_text())
        if re.search(r'(?m)^\w+ = f"', source):
            parts = file.relative_to(ROOT).with_suffix("").parts
            module = importlib.import_module(".".join(parts).removesuffix(".__init__"))
            texts += [value for value in vars(module).values() if isinstance(value, str)]
        texts += [
            f"source.toolkit.fluxcd.io/{n}" for n in re.findall(r"{SOURCE_GROUP}/(\w+)", source)
        ]
    snapshot = SimpleNamespace(chart_version=1, config_digest=1, app_version=1, oci_digest=1)
    return keys_in("\n".join([*texts, *events.annotations(snapshot)]))


@pytest.fixture(scope="module")
def documented():
    """The keys in the first column of the page's tables."""
    page = (ROOT / "docs/reference/annotations.md").read_text()
    return keys_in("\n".join(re.findall(r"(?m)^\|([^|]*)\|", page)))


def test_the_page_lists_every_key_in_the_code(used, documented):
    assert used - documented == set()


def test_the_page_lists_no_other_key(used, documented):
    assert documented - used == set()
