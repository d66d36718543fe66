"""hack/src/install.py must take packages from where pip would."""

import runpy
from pathlib import Path

import pytest

INSTALL = runpy.run_path(str(Path(__file__).parents[1] / "hack/src/install.py"))
LISTED = r"""
:env:.cert='/variable.pem'
:env:.find-links='/one /two'
download.no-index='true'
global.extra-index-url="\nhttps://a.invalid\nhttps://me:it's@b.invalid"
global.index-url='https://global.invalid/simple'
global.progress-bar='off'
install.cert='/install.pem'
install.index-url='https://install.invalid/simple'
"""


def test_uv_gets_the_settings_that_pip_would_use():
    assert INSTALL["uv_variables"](LISTED).items() >= {
        ("UV_INDEX_URL", "https://install.invalid/simple"),
        ("UV_EXTRA_INDEX_URL", "https://a.invalid https://me:it's@b.invalid"),
        ("UV_FIND_LINKS", "/one,/two"),
        ("SSL_CERT_FILE", "/variable.pem"),
    }


@pytest.mark.parametrize("setting", ["global.no-index", "install.proxy", ":env:.constraint"])
def test_a_setting_without_a_translation_leaves_the_work_to_pip(setting):
    with pytest.raises(INSTALL["Untranslatable"], match=setting.partition(".")[2]):
        INSTALL["uv_variables"](f"{setting}='x'")
